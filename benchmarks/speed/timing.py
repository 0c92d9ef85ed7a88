"""Time scripts in fresh processes, beside a peer's and beside the released version."""

import compileall
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from contextlib import contextmanager
from functools import cache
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
# These hold NumPy back, or serve one job, and so get an environment of their own.
OTHER_PEERS = {
    "evalica": "evalica==0.4.2",
    "irrCAC.raw": "irrCAC==0.4.4",
    "ppi_py": "ppi-python==0.2.3",
    "sureal.subjective_model": "sureal==0.9.0",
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
    python: str | Path = sys.executable
    fewest: int = 2  # runs


@cache
def other_python():
    """The interpreter that has `OTHER_PEERS`. uv installs them the first time."""
    folder, uv = platformdirs.user_cache_path("crowdppl-benchmarks"), os.environ.get("UV", "uv")
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([uv, "venv", "-q", "--python", sys.executable, folder], check=True)
    install = [uv, "pip", "install", "-q", "--python", python, *OTHER_PEERS.values()]
    subprocess.run(install, check=True)
    run(Script(f"import {', '.join(OTHER_PEERS)}", None, python=python), folder)  # for bytecode
    return python


def with_warm_calls(code, is_peer=False):
    """A peer compiles nothing, so a first call of over two seconds stands for its warm one."""
    setup, _, call = dedent(code).strip().rpartition("\n")
    code = WARM.format(setup=setup, call=call, compiles=not is_peer)
    if not is_peer:
        return Script(code)
    is_apart = any(module in code for module in OTHER_PEERS)
    return Script(code, None, python=other_python() if is_apart else sys.executable, fewest=1)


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
        command, start = [script.python, "-W", "ignore", "-c", script.code], time.perf_counter()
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
