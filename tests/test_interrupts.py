"""Ctrl-C leaves a session fit for more work, and ends the command even in a native call."""

import signal
import subprocess
import sys
import threading
import time

import pytest

PATIENCE = 120  # seconds; only a hang takes so long
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot signal a child")


def interrupted(*arguments, times=1):
    """Send SIGINT whenever a child says that it has started. Return its status and other lines."""
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as child:
        watchdog = threading.Timer(PATIENCE, child.kill)
        watchdog.start()
        try:
            said = []
            for _ in range(times):
                assert child.stdout.readline() == "started\n"
                time.sleep(0.1)  # for it to enter the call
                child.send_signal(signal.SIGINT)
                said.append(child.stdout.readline().strip())
            return child.wait(), said
        finally:
            watchdog.cancel()
            child.kill()


NOTEBOOK = """
import hashlib, numpy as np, pandas as pd, crowdppl as cp

class Slow:
    def fit(self, features, labels):
        print("started", flush=True)
        while True:
            hashlib.pbkdf2_hmac("sha256", b"", b"", 10**6)

table = pd.DataFrame({"item": range(8), "worker": 0, "label": [0, 1] * 4})
data = cp.read(table, features=np.arange(8.0)[:, None])
try:
    cp.fit(data, cp.models.AVNC(aggregator="majority-vote", classifier=Slow()))
except KeyboardInterrupt:
    print(*cp.fit(data, "majority-vote").labels)
"""
# The hash stands for a long compile: it runs for many minutes.
COMMAND = """
import hashlib, crowdppl as cp
from crowdppl.__main__ import run

def endless(*args):
    print("started", flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)

{} = endless
raise SystemExit(run())
"""


def test_a_stopped_fit_gives_way_to_the_next():
    assert interrupted("-c", NOTEBOOK) == (0, ["0 1 0 1 0 1 0 1"])


@pytest.mark.parametrize("slow", ["cp.models.MajorityVote.fit_count", "cp.Fit.save"])
def test_the_command_exits_from_a_native_call_and_writes_nothing(tmp_path, slow):
    source = tmp_path / "answers.csv"
    source.write_text("item,worker,label\na,ann,cat\nb,ann,dog\n")
    outputs = "--out", tmp_path / "labels.csv", "--save", tmp_path / "fit.nc"
    status, _ = interrupted(
        "-c", COMMAND.format(slow), "fit", source, "--model", "majority-vote", *outputs
    )
    assert status == 130
    assert list(tmp_path.iterdir()) == [source]
