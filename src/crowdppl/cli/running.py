"""Running a command: its messages and its exit status."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from crowdppl.cli.parser import build_parser
from crowdppl.errors import InputError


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
