"""A folder of compiled code, which one user's processes share."""

import os
import tempfile
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import platformdirs

MAX_BYTES = 2**27


def folder() -> Path | None:
    """`CROWDPPL_CACHE` names another than the usual one, or is `off`."""
    named = os.environ.get("CROWDPPL_CACHE")
    if named == "off":
        return None
    return Path(named or platformdirs.user_cache_path("crowdppl")).expanduser() / "compiled"


def entry(within: Path, *key: object) -> Path:
    return within / f"{sha256(repr(key).encode()).hexdigest()}-cache"


def read(path: Path) -> bytes | None:
    """What was written, unless it is missing or damaged, or someone else's: it will be run."""
    with suppress(OSError), path.open("rb") as file:
        if hasattr(os, "getuid") and os.fstat(file.fileno()).st_uid != os.getuid():
            return None
        digest, content = file.read(sha256().digest_size), file.read()
        if sha256(content).digest() == digest:
            with suppress(OSError):
                os.utime(path)  # for `trim`
            return content
    return None


def write(path: Path, content: bytes) -> None:
    """All at once, or not at all. A folder that is read-only or full only costs time."""
    with suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        # Named as an entry is, so that `trim` clears what a killed process left.
        with tempfile.NamedTemporaryFile(
            suffix="-cache", dir=path.parent, delete_on_close=False
        ) as scratch:
            scratch.write(sha256(content).digest() + content)
            scratch.close()
            Path(scratch.name).replace(path)
        trim(path.parent, MAX_BYTES)


def trim(within: Path, room: int) -> None:
    """Delete the entries that were used longest ago."""
    entries = {path: path.stat() for path in within.glob("*-cache")}
    for path in sorted(entries, key=lambda x: -max(entries[x].st_atime, entries[x].st_mtime)):
        if (room := room - entries[path].st_size) < 0:
            path.unlink(missing_ok=True)
