"""What crowdppl raises and warns of."""

import csv
import difflib
import io
import shlex
from collections.abc import Iterable
from itertools import islice
from numbers import Real
from typing import Any, SupportsInt


class InputError(ValueError):
    """A mistake in the data or the arguments. The message says what to do."""


class DataWarning(UserWarning):
    """A reader dropped or merged something."""


class ConvergenceWarning(UserWarning):
    """An engine stopped before its answer had settled."""


def require_whole(name: str, value: Any, smallest: int, kind: type = int) -> None:
    """Refuse a count that is not a whole number, or is too small."""
    if not (isinstance(value, kind) and int(value) >= smallest):  # type: ignore[call-overload]
        raise InputError(f"{name} must be a whole number from {smallest} up, not {value!r}.")


def require_share(name: str, value: Any, *, closed: bool = False) -> None:
    """Refuse what does not lie between 0 and 1, which themselves pass only if `closed`."""
    if not (isinstance(value, Real) and (0 < float(value) < 1 or (closed and value in (0, 1)))):
        raise InputError(f"{name} must lie between 0 and 1, not {value!r}.")


def examples(values: Iterable[object], most: int = 5) -> str:
    """List the first few values for a message."""
    shown = [repr(str(value)[:40]) for value in islice(values, most + 1)]
    return ", ".join([*shown[:most], "..."] if len(shown) > most else shown)


def advice(**options: object) -> str:
    """Options for a message, as Python and then as the command takes them."""

    def flag(name: str, value: object) -> str:
        if isinstance(value, bool):
            return f"--{name}" if value else f"--no-{name}"
        names = io.StringIO()
        csv.writer(names, lineterminator="").writerow(value if isinstance(value, list) else [])
        text = names.getvalue() or str(value)
        return f"--{name}{'=' if text.startswith('-') else ' '}{shlex.quote(text)}"

    arguments = ", ".join(f"{name}={value!r}" for name, value in options.items())
    return f"{arguments} ({' '.join(flag(*option) for option in options.items())})"


def counted(number: SupportsInt, noun: str) -> str:
    """Write "1 item" or "2,000 items"."""
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{int(number):,} {noun}{ending}"


def choices(given: object, valid: Iterable[str]) -> str:
    """Say what may be chosen, the likely intent first."""
    names = list(valid)
    close = difflib.get_close_matches(str(given).lower(), names, n=1)
    guess = f"Did you mean {close[0]!r}? " if close else ""
    return f"{guess}Choose from: {', '.join(names)}."
