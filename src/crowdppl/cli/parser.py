"""Arguments, messages and exit statuses."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from crowdppl.cli.decision_arguments import add_decisions
from crowdppl.cli.inputs import data_arguments, listed
from crowdppl.errors import InputError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if "expected one argument" in message:
            message += " (write a value that starts with - as --option=-1,0)"
        raise InputError(f"{message}. See '{self.prog} --help'.")


class Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version

        print(f"crowdppl {version('crowdppl')}")
        parser.exit()


def build_parser() -> Parser:
    parser = Parser(prog="crowdppl", description="Turn noisy votes into labels with probabilities.")
    parser.add_argument("--version", action=Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    fit = commands.add_parser("fit", parents=[data_arguments()], help="infer each item's label")
    fit.add_argument("--model", metavar="NAME", help="a name from 'crowdppl models'")
    fit.add_argument("--method", metavar="NAME", help="one of that model's methods")
    fit.add_argument("--workers", metavar="FILE", help="also write each worker's accuracy as CSV")
    fit.add_argument("--save", metavar="FILE", help="also save the fit, for cp.load")
    fit.add_argument("--init", metavar="FILE", help="start from a fit that --save wrote")
    fit.add_argument(
        "--changes",
        metavar="FILE",
        help="also write the labels that differ from --init's, or else from the crowd's alone",
    )
    fit.add_argument("--diagnose", action="store_true", help="also print findings and remedies")
    fit.add_argument(
        "--correlation", metavar="FILE", help="also write the tags' correlation as CSV"
    )
    fit.add_argument(
        "--tune-threshold", action="store_true", help="cut tags where the gold suggests"
    )
    engine = fit.add_argument_group("engine")
    engine.add_argument("--max-iter", type=int, metavar="N", help="most sweeps of an optimiser")
    engine.add_argument("--tol", type=float, help="its tolerance; 0 runs every sweep")
    engine.add_argument("--draws", type=int, metavar="N", help="draws a chain of a sampler")
    engine.add_argument("--warmup", type=int, metavar="N", help="steps a chain before them")
    engine.add_argument("--chains", type=int, metavar="N", help="number of chains")

    compare = commands.add_parser(
        "compare", parents=[data_arguments()], help="rank models by how they predict answers"
    )
    compare.add_argument(
        "--models",
        "--model",
        type=listed,
        nargs="+",
        action="extend",
        metavar="NAME[:METHOD]",
        help="the models to compare (default: the default model and two others)",
    )
    predict = commands.add_parser("predict", help="label new items with a saved fit")
    predict.add_argument("saved", metavar="FIT", help="a file that 'fit --save' wrote")
    predict.add_argument(
        "file", nargs="+", metavar="FILE", help="new answers, or new items' features"
    )
    predict.add_argument("--features", metavar="FILE", help="features, beside new answers")
    predict.add_argument("--out", metavar="FILE", help="write here, not to standard output")
    add_decisions(commands)
    commands.add_parser("models", help="list the models and their methods")
    return parser


def say(message: object, *_: Any, **__: Any) -> None:
    """Write to standard error."""
    print(f"crowdppl: {message}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    try:
        options = build_parser().parse_args(arguments)
        from crowdppl.cli import commands

        with warnings.catch_warnings():
            warnings.showwarning = say
            getattr(commands, options.command)(options)
        sys.stdout.flush()
    except InputError as error:
        say(" ".join(str(error).split()))
        return 2
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has all it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
