"""What runs inside a timed process: `python calls.py INTERFACE FOLDER VERB ARGUMENTS`.

A verb's function does its untimed preparation and returns the call to time. Imports wait until they
are needed, since they count towards a cold run, and since a peer's Python may lack them.
"""

import json
import signal
import sys
import time
from functools import partial
from pathlib import Path

REPEAT_SECONDS = 0.5  # a warm call is repeated for this long
TICK_SECONDS = 0.05


def tables(folder, name="data"):
    """An input's contents, as a user would hold them in memory."""
    if (folder / f"{name}.npz").exists():
        import numpy as np

        return dict(np.load(folder / f"{name}.npz"))
    import pandas as pd

    return pd.read_csv(folder / f"{name}.csv")


def reader(folder, source):
    import crowdppl as cp

    kind = folder.name.split("-")[0]
    if kind == "featured":
        return partial(cp.read, source, features=folder / "features.csv", gold=folder / "gold.csv")
    if isinstance(source, dict):
        container = cp.LabelDistributions if kind == "degrees" else cp.PartialLabels
        return partial(container, *source.values())
    name = {"tags": "read_tags", "candidates": "read_partial", "degrees": "read_distributions"}
    name |= {"pairs": "read_comparisons", "ratings": "read_ratings"}
    return partial(getattr(cp, name.get(kind, "read")), source)


def read(folder):
    return reader(folder, next(folder.glob("data.*")))


def fit(folder, **arguments):
    """From a table in memory to probabilities. A method that learns from features predicts."""
    from crowdppl import fit

    data, new = reader(folder, tables(folder)), tables(folder, "new")
    if isinstance(new, dict):
        return lambda: fit(data(), **arguments).predict(new["features"])
    return lambda: fit(data(), **arguments).truth.table


def compare(folder):
    import crowdppl as cp

    default = cp.load(folder / "fit.nc")
    rivals = {name: cp.fit(default.data, name) for name in default.kind.rivals}
    return partial(cp.compare, {"default": default, **rivals})


def of_saved_fit(verb, folder):
    """Each call gets a fit of its own, which has cached nothing."""
    import crowdppl as cp

    saved, features = folder / "fit.nc", next(folder.glob("features.csv"), None)
    if verb == "load":
        return partial(cp.load, saved)
    arguments = {
        "predict": [next(folder.glob("new.*")), features],
        "save": ["fit.nc"],
        "report": ["out.html"],
    }
    return partial(
        getattr(cp.Fit, verb, None) or getattr(cp, verb), cp.load(saved), *arguments.get(verb, [])
    )


def pandas(folder):
    import pandas as pd

    return partial(pd.read_csv, folder / "data.csv", dtype=str)


def crowd_kit(folder, algorithm):
    from crowdkit import aggregation

    table = tables(folder).rename(columns={"item": "task"})
    if algorithm == "BinaryRelevance":
        table = table.assign(label=table.pop("tags").str.split("|"))
        return lambda: aggregation.BinaryRelevance(aggregation.DawidSkene()).fit_predict(table)
    model = getattr(aggregation, algorithm)()
    return partial(getattr(model, "fit_predict_proba", model.fit_predict), table)


def pyldl(folder, algorithm, predicted="new"):
    from pyldl import algorithms

    model, data, new = getattr(algorithms, algorithm), tables(folder), tables(folder, predicted)
    return lambda: model().fit(*data.values()).predict(new["features"])


def peer_command(verb, folder, algorithm):
    """The script that a peer's user would write, from file to file."""
    if verb == "crowd-kit":
        crowd_kit(folder, algorithm)().to_csv("out.csv")
    else:
        import numpy as np

        np.savetxt("out.csv", pyldl(folder, algorithm, "data")(), "%.6g", ",")


class Deafness:
    """The longest that a signal, such as Ctrl-C, has had to wait for Python to handle it."""

    def __init__(self):
        self.last, self.longest, self.place = time.process_time(), 0, ""
        signal.signal(signal.SIGALRM, self.tick)
        signal.setitimer(signal.ITIMER_REAL, TICK_SECONDS, TICK_SECONDS)

    def tick(self, _, frame):
        before, self.last = self.last, time.process_time()
        if self.last - before > self.longest:
            self.longest, self.place = self.last - before, frame.f_code.co_qualname


def time_calls(prepare):
    """Print a line as each call starts and ends, so that a process cut short has told its part."""
    deafness, warm = Deafness(), []

    def mark():
        now = {"wall": time.monotonic(), "cpu": time.process_time()}
        print(
            "\nmark",
            json.dumps(now | {"deaf": deafness.longest, "deaf_in": deafness.place}),
            flush=True,
        )
        return now["wall"]

    while len(warm) < 2 or time.monotonic() - warm[1] < REPEAT_SECONDS:
        call = prepare()
        warm.append(mark())
        call()
        mark()
    signal.setitimer(signal.ITIMER_REAL, 0)


def main(interface, folder, verb, arguments):
    folder, arguments = Path(folder), json.loads(arguments)
    if interface == "command":
        return peer_command(verb, folder, **arguments)
    own = {"fit": fit, "read": read, "compare": compare}
    own |= {"pandas": pandas, "crowd-kit": crowd_kit, "PyLDL": pyldl}
    return time_calls(partial(own.get(verb, partial(of_saved_fit, verb)), folder, **arguments))


if __name__ == "__main__":
    main(*sys.argv[1:])
