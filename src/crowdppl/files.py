"""Paths as users give them, and writing a file whole or not at all."""

import os
import shutil
import signal
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from crowdppl.errors import InputError

type PathLike = str | os.PathLike[str]

STANDARD_STREAM = "-"
SCRATCH_FOLDERS: deque[str] = deque(maxlen=64)  # the latest, for an exit that cannot unwind
UNWRITTEN = (".xls", ".xlsm", ".xlsb", ".ods", ".feather", ".zip", ".bz2", ".xz", ".zst")


class WriteError(InputError):
    """The system refused a write, as when the disk is full."""

    def __init__(self, path: PathLike, cause: OSError) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"Cannot write {self.path}: {self.cause.strerror or self.cause}."


def file_and_sheet(path: PathLike) -> tuple[Path, str | None]:
    """Split `book.xlsx#Sheet`, unless a file has that whole name."""
    whole = Path(path).expanduser()
    for at in (at for at, mark in enumerate(whole.name) if mark == "#" and at):
        if not os.path.lexists(whole) and (book := whole.with_name(whole.name[:at])).is_file():
            return book, whole.name[at + 1 :]
    return whole, None


def check_format(path: PathLike) -> None:
    """Refuse a name that promises a format which is not written."""
    if str(path).lower().endswith(UNWRITTEN):
        raise InputError(
            f"Cannot write {path}. Name a .csv, .tsv, .xlsx, .parquet, .jsonl or .json file, "
            "with .gz to compress it."
        )


def check_writable(path: PathLike) -> None:
    """Refuse a read-only file, which renaming another over it would replace all the same."""
    target = Path(path).expanduser()
    if target.is_file() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise InputError(f"Cannot write {path}: it is read-only.")


class _Terminated(BaseException):
    pass


@contextmanager
def unwound_before_termination() -> Iterator[None]:
    """Let the block clean up before SIGTERM ends the process, unless the program handles that."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def unwind(*_: object) -> NoReturn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut that short
        raise _Terminated

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        if signal.signal(signal.SIGTERM, signal.SIG_DFL) == signal.SIG_IGN:
            signal.raise_signal(signal.SIGTERM)


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` if the block succeeds."""
    target = Path(path).expanduser()
    try:
        if target.is_char_device() or target.is_fifo():
            yield target
            return
        target = target.resolve()
        check_writable(path)
        with (
            unwound_before_termination(),
            tempfile.TemporaryDirectory(dir=target.parent, prefix=".crowdppl-") as folder,
        ):
            SCRATCH_FOLDERS.append(folder)
            scratch = Path(folder, target.name)
            yield scratch
            with scratch.open("rb+") as written:  # or a power cut could leave the new name empty
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
    except OSError as error:
        raise WriteError(path, error) from error
    except WriteError as error:  # of a writer that was handed the scratch path
        if Path(error.path).parent.parent == target.parent and Path(error.path).name == target.name:
            raise WriteError(path, error.cause) from error.cause
        raise
