"""Time every catalogue entry with each of its engines, and the other verbs, beside the peers.

    python benchmarks/everything.py FOLDER [--pyldl PYTHON] [--pair] [--minutes N] [--jobs PATTERN]

`cold` is the seconds from starting a process with an empty compile cache to its first result.
`warm` is the median of further calls in Python, or a second run of the command on that cache.
`deaf` is the longest, in processor time, that Ctrl-C would have waited in Python.
`speed/jobs.py` has the fixed work of samplers and SVI, and `speed/inputs.py` the shapes.

Rows go to FOLDER/times.csv as they come, and a second run does only the jobs that it lacks. This
needs Linux. PyLDL needs an environment of its own: `pip install python-ldl torch`.
"""

import argparse
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from speed import calls, inputs
from speed.jobs import INTERFACES, all_jobs, command_line

KEY = ["name", "size", "interface"]
MEASURES = ["cold", "warm", "cold_cpu", "warm_cpu", "peak_gb", "deaf", "deaf_in"]
COLUMNS = [*KEY, "peer", "status", *MEASURES]
CUT = "past the limit"  # times that had not ended by then are lower bounds
LIBRARIES = ("crowd-kit", "PyLDL")
NEED_NO_FIT = ("fit", "read", "pandas", *LIBRARIES)
CRAWLING = 5  # seconds; a peer's first call that takes longer stands for its warm one too
SHOWN = 12


class Process(NamedTuple):
    status: str
    start: float
    end: dict  # its wall and processor clocks
    peak_gb: float
    marks: list  # what `calls.time_calls` printed


def run(command, scratch, limit, enough=lambda marks: False):
    """Run a process until it ends, passes the limit, or has printed `enough`."""
    log = Path(scratch, "log")
    environment = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": f"{scratch}/cache",
        "KERAS_BACKEND": "torch",
    }
    environment.pop("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", None)

    def marks():
        return [json.loads(x) for x in re.findall(r"^mark ({.*})$", log.read_text(), re.MULTILINE)]

    with log.open("w") as output:
        start, status, peak = time.monotonic(), "ok", 0
        child = subprocess.Popen(
            command, cwd=scratch, env=environment, stdout=output, stderr=output
        )
    with os.fdopen(os.pidfd_open(child.pid)) as exited:
        while not select.select([exited], [], [], 0.05)[0]:
            # The peak that `wait4` gives starts from the parent's.
            held = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())
            peak = max([peak, *map(int, held)])
            if (late := time.monotonic() - start > limit) or enough(marks()):
                status = CUT if late else "enough"
                os.kill(child.pid, signal.SIGKILL)
                break
    wall, (_, child.returncode, usage) = time.monotonic(), os.wait4(child.pid, 0)
    if child.returncode in (-signal.SIGINT, 130):  # no result, so that the next run repeats it
        raise KeyboardInterrupt
    if status == "ok" and child.returncode:
        status = "failed: " + log.read_text().strip().rpartition("\n")[2][:200]
    end = {"wall": wall, "cpu": usage.ru_utime + usage.ru_stime}
    return Process(status.replace("enough", "ok"), start, end, peak / 2**20, marks())


def time_python(command, scratch, limit, is_peer):
    def crawls(marks):
        return is_peer and len(marks) > 1 and marks[1]["wall"] - marks[0]["wall"] > CRAWLING

    process = run(command, scratch, limit, crawls)
    marks, row = process.marks, {"status": process.status, "peak_gb": process.peak_gb}
    row |= {name: marks[-1][name] for name in ("deaf", "deaf_in") if marks}
    if crawls(marks):
        marks = marks[:2] * 2
    elif process.status == CUT and len(marks) < 4:
        marks = [*marks, process.end]
        if is_peer and len(marks) == 2:  # it has nothing to compile
            marks *= 2
    elif process.status == CUT:
        row["status"] = "ok"
    for clock, suffix, origin in (("wall", "", process.start), ("cpu", "_cpu", 0)):
        times = [mark[clock] for mark in marks]
        if times:
            row["cold" + suffix] = times[:2][-1] - origin
        if warm := [end - start for start, end in zip(times[2::2], times[3::2], strict=False)]:
            row["warm" + suffix] = np.median(warm)
    return row


def time_command(command, scratch, limit, is_peer):
    """A peer keeps no cache, so its one run is both cold and warm."""
    cold = run(command, scratch, limit)
    row = {"status": cold.status, "peak_gb": cold.peak_gb}
    runs = {"cold": cold}
    if is_peer or cold.status == "ok":
        runs["warm"] = cold if is_peer else run(command, scratch, limit)
        row["status"] = runs["warm"].status
    for name, process in runs.items():
        row |= {name: process.end["wall"] - process.start, f"{name}_cpu": process.end["cpu"]}
    return row


class Bench:
    def __init__(self, options):
        self.options, self.folder = options, options.folder.resolve()
        self.table, self.lock = self.folder / "times.csv", threading.Lock()
        self.deadline = time.monotonic() + 60 * options.minutes
        self.folder.mkdir(parents=True, exist_ok=True)
        if not self.table.exists():
            pd.DataFrame(columns=COLUMNS).to_csv(self.table, index=False)

    def input_of(self, job):
        folder = self.folder / f"{job.kind}-{job.size}"
        if not folder.exists():
            scratch = Path(tempfile.mkdtemp(dir=self.folder))
            inputs.write(job.kind, job.size, scratch)
            scratch.rename(folder)
        return folder

    def measure(self, job):
        folder, is_peer = self.input_of(job), job.verb in LIBRARIES
        crowdppl = [sys.executable, "-m", "crowdppl"]
        python = self.options.pyldl if job.verb == "PyLDL" else sys.executable
        command = [
            python,
            calls.__file__,
            job.interface,
            folder,
            job.verb,
            json.dumps(job.arguments),
        ]
        if job.interface == "command" and not is_peer:
            command = crowdppl + command_line(job, folder)
        if job.verb not in NEED_NO_FIT and not (folder / "fit.nc").exists():
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                run(crowdppl + command_line(job._replace(verb="save"), folder), scratch, np.inf)
                for saved in Path(scratch).glob("fit.nc"):  # without it, the job records a failure
                    saved.replace(folder / "fit.nc")
        with tempfile.TemporaryDirectory() as scratch:
            timer = time_python if job.interface == "python" else time_command
            return timer(command, scratch, self.options.limit, is_peer)

    def record(self, job):
        if time.monotonic() > self.deadline:
            return
        row = pd.DataFrame([job._asdict() | self.measure(job)], columns=COLUMNS)
        with self.lock:
            row.to_csv(self.table, mode="a", header=False, index=False, float_format="%.4g")
            print(*row.round(3).iloc[0][[*KEY, "cold", "warm", "status"]], flush=True)

    def run_all(self, jobs):
        done = set(pd.read_csv(self.table)[KEY].itertuples(index=False, name=None))
        jobs = [job for job in jobs if job.key not in done]
        for job in jobs:
            self.input_of(job)
        cores = sorted(os.sched_getaffinity(0))
        shares = [{core} for core in cores[:2]] if self.options.pair else [cores]
        # A process inherits the cores of the thread that starts it.
        with ThreadPoolExecutor(
            len(shares), initializer=lambda: os.sched_setaffinity(0, shares.pop())
        ) as pool:
            list(pool.map(self.record, jobs))


def ratios(table):
    """How many times faster than the peer, as text: `>` marks a peer that was cut short."""
    pairs = table.merge(table, left_on=["peer", *KEY[1:]], right_on=KEY, suffixes=("", "_peer"))
    bound = np.select([pairs["status"] == CUT, pairs["status_peer"] == CUT], ["<", ">"], "")
    usable = pairs[["status", "status_peer"]].isin(["ok", CUT]).all(axis=1)
    usable &= (pairs["status"] == "ok") | (pairs["status_peer"] == "ok")
    for run in ("cold", "warm"):
        ratio = (pairs[f"{run}_peer"] / pairs[run]).where(usable)
        pairs[run] = bound + ratio.map("{:.1f}".format, na_action="ignore").astype("str")
    wide = pairs.pivot(
        index=["name", "peer"], columns=["size", "interface"], values=["cold", "warm"]
    )
    return wide.reorder_levels([1, 2, 0], axis=1).sort_index(axis=1).fillna("")


def summarise(table, jobs):
    table = table.merge(pd.DataFrame([job.key for job in jobs], columns=KEY))
    own = table[~table["name"].str.startswith(LIBRARIES)].set_index(KEY)
    shown = ["cold", "warm", "peak_gb", "deaf", "deaf_in"]
    sections = {
        "Times faster than the peer": ratios(table.fillna({"peer": ""})),
        "Slowest": own.sort_values("warm", ascending=False)[shown][:SHOWN],
        "Slowest when cold": own.sort_values("cold", ascending=False)[shown][:SHOWN],
        "Hungriest": own.sort_values("peak_gb", ascending=False)[shown][:SHOWN],
        "Deafest": own.sort_values("deaf", ascending=False)[shown][: SHOWN // 2],
        "Unfinished": table.loc[table["status"] != "ok"].set_index(KEY)[["status"]],
    }
    for title, section in sections.items():
        if len(section):
            print(f"\n{title}\n{section.to_string(float_format='{:.2f}'.format, na_rep='')}")
    print(f"\n{len(table)} of {len(jobs)} jobs are recorded.")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="for the inputs and times.csv")
    parser.add_argument(
        "--jobs", default="", metavar="PATTERN", help="a regular expression; peers come along"
    )
    parser.add_argument("--size", choices=inputs.SIZES)
    parser.add_argument("--interface", choices=INTERFACES)
    parser.add_argument("--limit", type=float, default=40, metavar="SECONDS", help="for a process")
    parser.add_argument(
        "--minutes", type=float, default=np.inf, help="start no job after this; 0 only summarises"
    )
    parser.add_argument("--pair", action="store_true", help="two jobs at once, on a core each")
    parser.add_argument(
        "--pyldl", metavar="PYTHON", type=os.path.abspath, help="an interpreter with PyLDL"
    )
    options = parser.parse_args()
    jobs = [
        job
        for job in all_jobs()
        if options.size in (None, job.size)
        and options.interface in (None, job.interface)
        and (options.pyldl or job.verb != "PyLDL")
    ]
    names = {x for job in jobs if re.search(options.jobs, job.name) for x in (job.name, job.peer)}
    jobs, bench = [job for job in jobs if job.name in names], Bench(options)
    bench.run_all(jobs)
    summarise(pd.read_csv(bench.table), jobs)


if __name__ == "__main__":
    main()
