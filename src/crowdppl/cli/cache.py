"""Compiled code, kept from one command to the next."""

import os
import re
import warnings
from contextlib import suppress
from glob import escape
from pathlib import Path
from typing import Any

import platformdirs

MAX_BYTES = 2**27
UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '(.*?)'")


def keep_compiled_code() -> None:
    """A library must leave JAX's settings alone, but the command owns its process."""
    import jax

    show = warnings.showwarning

    def mend(message: Warning | str, *details: Any, **more: Any) -> None:
        """JAX never writes over an entry, so one that was cut off must go before it compiles."""
        if (found := UNREADABLE.match(str(message))) is None:
            return show(message, *details, **more)
        for path in Path(jax.config.jax_compilation_cache_dir).glob(f"{escape(found[1])}-*-cache"):
            with suppress(OSError):
                path.unlink()
        return None

    warnings.showwarning = mend
    warnings.filterwarnings("always", UNREADABLE.pattern)
    # A folder that is read-only or full only costs time.
    warnings.filterwarnings("ignore", "Error writing persistent compilation cache")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = platformdirs.user_cache_path("crowdppl") / "compiled"
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            trim(folder, MAX_BYTES)


def trim(folder: Path, room: int) -> None:
    """Delete the entries used longest ago. JAX's own limit lists the folder at every compile."""
    entries = {path: path.stat() for path in folder.glob("*-cache")}
    for path in sorted(entries, key=lambda x: -max(entries[x].st_atime, entries[x].st_mtime)):
        if (room := room - entries[path].st_size) < 0:
            path.unlink(missing_ok=True)
