"""Running a command: its messages and its exit status."""

import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from crowdppl.cli.parser import build_parser
from crowdppl.errors import InputError
from crowdppl.files import WriteError


def say(message: object, *_: Any, **__: Any) -> None:
    """Write to standard error."""
    print(f"crowdppl: {message}", file=sys.stderr)


@contextmanager
def printing() -> Iterator[None]:
    """Flush what the block writes to standard output. A reader such as `head` may stop early."""
    try:
        try:
            yield
        finally:
            print(end="", flush=True)  # which allows for a closed stream
    except OSError as error:
        # What is left in the buffer would fail again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise WriteError("to standard output", error) from error


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    try:
        with printing():  # of --help and --version
            options = build_parser().parse_args(arguments)
        from crowdppl.cli import commands

        with warnings.catch_warnings():
            warnings.showwarning = say
            getattr(commands, options.command.replace("-", "_"))(options)
    except InputError as error:
        say(" ".join(str(error).split()))
        return 2
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    return 0
