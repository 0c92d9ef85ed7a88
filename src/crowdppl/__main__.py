"""The command as a process of its own."""

import gc
import io
import os
import sys

from crowdppl.cli import main


def run() -> int:
    # Searching JAX's many lasting objects for cycles, while loading and at exit, is slow.
    gc.set_threshold(200_000)
    # Unbuffered (python -u), a write to a filling disk may stop short without raising an error.
    if out := sys.stdout:
        raw = io.FileIO(out.fileno(), "w", closefd=False)
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), out.encoding, out.errors)
    status = main()
    if status == 130:  # a stopped fit may still be in native code, which an orderly exit can crash
        os._exit(status)
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(run())
