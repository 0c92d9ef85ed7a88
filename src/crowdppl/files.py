"""Writing a file whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crowdppl.errors import InputError

type PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` if the block succeeds."""
    target = Path(path).expanduser()
    try:
        if target.is_char_device() or target.is_fifo():
            yield target
            return
        target = target.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".crowdppl-") as folder:
            scratch = Path(folder, target.name)
            yield scratch
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
