"""The command as a process of its own."""

import gc
import io
import os
import shutil
import signal
import socket
import sys
import threading
import time

from crowdppl.cli import main
from crowdppl.files import SCRATCH_FOLDERS

GRACE_SECONDS = 0.5


def _exit_soon_after_ctrl_c() -> None:
    """Python hears Ctrl-C only between native calls, and a compile can take a minute."""
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach())

    def watch() -> None:
        while receiver.recv(1)[0] != signal.SIGINT:
            pass
        time.sleep(GRACE_SECONDS)  # in which the main thread most often tidies up and exits
        for folder in list(SCRATCH_FOLDERS):
            shutil.rmtree(folder, ignore_errors=True)
        print("crowdppl: interrupted", file=sys.stderr, flush=True)
        os._exit(130)

    threading.Thread(target=watch, daemon=True).start()


def run() -> int:
    # Searching JAX's many lasting objects for cycles, while loading and at exit, is slow.
    gc.set_threshold(200_000)
    # Unbuffered (python -u), a write to a filling disk may stop short without raising an error.
    if out := sys.stdout:
        raw = io.FileIO(out.fileno(), "w", closefd=False)
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), out.encoding, out.errors)
    _exit_soon_after_ctrl_c()
    status = main()
    if status == 130:  # an orderly exit can crash a sampler's threads in native code
        os._exit(status)
    gc.freeze()
    return status


if __name__ == "__main__":
    raise SystemExit(run())
