"""Time scripts in fresh processes, beside a peer's and beside the released version."""

import compileall
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

import matplotlib
import numpy as np
import platformdirs
from arviz_stats.base import array_stats

ROOT = Path(__file__).parents[2]
SOURCE, RELEASE = ROOT / "src", "2661748"
# By module. These hold NumPy back, or serve one job, so each gets an environment of its own.
OTHER_PEERS = {
    "ensemble_boxes": "ensemble-boxes==1.0.9",
    "evalica": "evalica==0.4.2",
    "irrCAC": "irrCAC==0.4.4",
    "ppi_py": "ppi-python==0.2.3",
    "sureal": "sureal==0.9.0",
}
ROUNDS = 3
WARM = """
import json, time
{setup}
def call():
    start = time.perf_counter()
    {call}
    return time.perf_counter() - start
first, again = call(), []
while sum(again) < 0.3 and (first < 2 or {compiles}):
    again.append(call())
print(json.dumps({{"warm": min(again or [first]), "extra": sum(again)}}))
"""


class Job(NamedTuple):
    """Two scripts that do the same work, in the folder to which `write` gave its input.

    A script's last line is the call. A cold time is the whole script's, with its imports, and a
    warm time is that of the call alone, made again.
    """

    name: str
    write: Callable[[Path], object]
    ours: str
    peer_name: str
    peer: str


class Script(NamedTuple):
    """Code that may end by printing JSON, with any `extra` seconds that are not to count."""

    code: str
    source: Path | None = SOURCE  # of crowdppl; None for a peer
    cache: Path | None = None  # of compiled code; None for an empty one
    fewest: int = 2  # runs


def python_for(code):
    """This interpreter, or that of the peer which the code imports. uv installs it once."""
    module = next((x for x in OTHER_PEERS if re.search(rf"(import|from) {x}\b", code)), None)
    if module is None:
        return sys.executable
    folder = platformdirs.user_cache_path("crowdppl-benchmarks") / OTHER_PEERS[module]
    python, uv = folder / "bin" / "python", os.environ.get("UV", "uv")
    if not (folder / "ready").exists():
        subprocess.run([uv, "venv", "-q", "--clear", "-p", sys.executable, folder], check=True)
        install = [uv, "pip", "install", "-q", "--compile-bytecode", "-p", python]
        subprocess.run([*install, OTHER_PEERS[module]], check=True)
        (folder / "ready").touch()
    return python


def with_warm_calls(code, is_peer=False):
    """A peer compiles nothing, so a first call of over two seconds stands for its warm one."""
    setup, _, call = dedent(code).strip().rpartition("\n")
    code = WARM.format(setup=setup, call=call, compiles=not is_peer)
    return Script(code, None, fewest=1) if is_peer else Script(code)


def run(script, folder):
    """The `cold` seconds of one process, and whatever else it measured."""
    # Nothing that the caller set may keep compiled code or hold a library to one thread.
    kept = {k: v for k, v in os.environ.items() if not k.startswith("JAX_") and "THREADS" not in k}
    with tempfile.TemporaryDirectory() as empty:
        environment = kept | {
            "PYTHONPATH": str(script.source or ""),
            "XDG_CACHE_HOME": str(script.cache or empty),
            "MPLCONFIGDIR": matplotlib.get_cachedir(),  # or each process would list the fonts
        }
        command = [python_for(script.code), "-W", "ignore", "-c", script.code]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        seconds = time.perf_counter() - start
    if done.returncode:
        raise RuntimeError(f"{script.code}\n{done.stderr}")
    last = done.stdout.strip().rpartition("\n")[2]
    found = json.loads(last) if last.startswith("{") else {}
    return found | {"cold": seconds - found.pop("extra", 0), "wall": seconds}


def race(scripts, folder, enough=4):
    """Each script's runs, taken in turns. After `enough` seconds, one runs only its `fewest`."""
    runs = {name: [] for name in scripts}
    for turn in range(ROUNDS):
        for name, script in scripts.items():
            if turn < script.fewest or sum(x["wall"] for x in runs[name]) < enough:
                runs[name].append(run(script, folder))
    return runs


def seconds(runs, measure="cold"):
    return float(np.median([x[measure] for x in runs]))


def ratios(theirs, ours, measure="cold"):
    """How many times faster: by the medians, and by their best run against our worst."""
    theirs, ours = ([x[measure] for x in runs] for runs in (theirs, ours))
    return np.median(theirs) / np.median(ours), min(theirs) / max(ours)


def written(usual, low):
    return "{} ({})".format(*(f"{x:.{int(x < 10)}f}" for x in (usual, low)))


def times_faster(theirs, ours, measure="cold"):
    return written(*ratios(theirs, ours, measure))


def effective_draws(draws):
    """The bulk effective sample size of the worst entry, from chains x draws x entries."""
    return np.nanmin(array_stats.ess(draws, chain_axis=0, draw_axis=1))


@contextmanager
def scratch():
    """A folder for inputs. Both versions of crowdppl start from bytecode, as when installed."""
    compileall.compile_dir(SOURCE, quiet=2)
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def released(folder):
    """Unpack the released source into the folder."""
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE, "src"])
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(folder / "released", filter="data")
    compileall.compile_dir(folder / "released", quiet=2)
    return folder / "released" / "src"
