"""Each kind of data and verb beside its peer: the `JOBS` of every file in `speed/kinds`.

`python -m studies.speed.kinds FILE ...`, in `benchmarks`, prints the rows of those files alone.
"""

import pkgutil
import sys
from importlib import import_module

import pandas as pd
from speed import kinds
from speed.timing import race, scratch, seconds, times_faster, with_warm_calls

FORMATS = {"Warm, s": ".2g", "Cold, s": ".1f"}


def jobs(files=()):
    files = files or [module.name for module in pkgutil.iter_modules(kinds.__path__)]
    return [job for name in files for job in import_module(f"speed.kinds.{name}").JOBS]


def row(job):
    with scratch() as folder:
        job.write(folder)
        scripts = {"ours": with_warm_calls(job.ours), "peer": with_warm_calls(job.peer, True)}
        ours, peer = race(scripts, folder).values()
    return {
        "Job": job.name,
        "Peer": job.peer_name,
        "Warm, s": seconds(ours, "warm"),
        "Times the peer, warm": times_faster(peer, ours, "warm"),
        "Cold, s": seconds(ours),
        "Times the peer, cold": times_faster(peer, ours),
    }


def study(files=()):
    return pd.DataFrame(map(row, jobs(files))).set_index("Job")


if __name__ == "__main__":
    print(study(sys.argv[1:]).to_string())
