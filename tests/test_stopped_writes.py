"""What a signal or a read-only file must not cost."""

import signal
import subprocess
import sys

import pandas as pd
import pytest
from helpers import CASES

import crowdppl as cp
from crowdppl.cli import main


@pytest.mark.skipif(sys.platform == "win32", reason="which has no such signal")
def test_termination_leaves_the_old_file_and_nothing_else(tmp_path):
    script = """
import signal, sys
from crowdppl.files import replacing
with replacing(sys.argv[1]) as outer, replacing(outer) as scratch:
    scratch.write_text("half")
    signal.raise_signal(signal.SIGTERM)
"""
    (out := tmp_path / "out.csv").write_text("yesterday")
    run = subprocess.run([sys.executable, "-c", script, out], capture_output=True, check=False)
    assert (run.returncode, run.stderr) == (-signal.SIGTERM, b"")
    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "yesterday")


def test_a_read_only_file_is_not_replaced(tmp_path, capfd):
    (out := tmp_path / "out.csv").write_text("yesterday")
    out.chmod(0o444)
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(cp.InputError, match="read-only"):
        cp.write(pd.DataFrame({"a": [1]}), out)
    assert main(["fit", str(CASES / "ties.csv"), "--out", str(out)]) == 2
    assert "read-only" in capfd.readouterr().err
    assert out.read_text() == "yesterday"
    cp.write(pd.DataFrame({"a": [1]}), tmp_path / "other.csv")
    assert signal.getsignal(signal.SIGTERM) == handler
