"""The commands that turn a fit into a decision, and their options."""

from argparse import ArgumentParser
from typing import Any

from crowdppl.cli.inputs import data_arguments


def add_decisions(commands: Any) -> None:
    """Add them to a parser's subcommands. Options that are left out keep Python's defaults."""

    def command(name: str, purpose: str) -> ArgumentParser:
        parser = commands.add_parser(
            name, parents=[data_arguments()], help=purpose, conflict_handler="resolve"
        )
        parser.add_argument("--model", metavar="NAME", help="a name from 'crowdppl models'")
        parser.add_argument("--method", metavar="NAME", help="one of that model's methods")
        parser.add_argument("--load", action="store_true", help="FILE is what 'fit --save' wrote")
        return parser

    explain = command("explain", "show each answer's weight in an item's label")
    explain.add_argument(
        "--items", nargs="+", metavar="NAME", help="the items (default: the 10 least certain)"
    )

    review = command("review", "list the labels that need a second look")
    review.add_argument("--below", type=float, metavar="P", help="this confidence (default: 0.8)")

    audit = command("audit", "find spammers, adversaries, biased workers and copies")
    audit.add_argument(
        "--certainty", type=float, metavar="P", help="needed for a verdict (default: 0.9)"
    )

    ask = command("next", "say what to label next, by whom, and whether it pays")
    ask.add_argument("-n", type=int, metavar="N", help="most answers to ask for (default: 100)")
    ask.add_argument("--by", choices=["gain", "information"], help="the ranking (default: gain)")
    ask.add_argument("--among", nargs="+", metavar="WORKER", help="ask only these workers")
    ask.add_argument(
        "--per-worker", type=int, metavar="N", help="most from one worker (default: a tenth)"
    )
    ask.add_argument(
        "--min-gain",
        type=float,
        metavar="P",
        help="an answer's price over that of a wrong label (default: 0.01)",
    )

    shares = command("shares", "estimate each class's share of the items, with an interval")
    shares.add_argument("--coverage", type=float, metavar="P", help="the interval's (default: 0.9)")
    shares.add_argument(
        "--population", action="store_true", help="of all the items that these are a sample of"
    )

    report = command("report", "write one HTML page on the labels and the workers")
    report.add_argument("--out", metavar="FILE", required=True, help="the page to write")
    report.add_argument("--title", metavar="TEXT", help="its heading")
