"""Time and memory as the answers, the workers and the classes grow: `growth.py [PATTERN]`.

Each case runs in a fresh process, which simulates a DataFrame, reads it and fits it twice.
"""

import re
import sys

import numpy as np
import pandas as pd
from common import cold, peak_gigabytes, timed

EM = {"model": "dawid-skene", "method": "em", "max_iter": 20, "tol": 0}
MILLION = {"answers": 10**6, "workers": 5000}
TEN_MILLION = {"answers": 10**7, "workers": 50_000}
THOUSAND_CLASSES = {"answers": 250_000, "workers": 2000, "classes": 1000}
CASES = {
    "1 million answers, EM": (MILLION, EM),
    "10 million answers, EM": (TEN_MILLION, EM),
    "10 million, ten items with 5%, EM": (TEN_MILLION | {"crowded": 0.05}, EM),
    "10 million, a worker with half, EM": (TEN_MILLION | {"busy": 0.5}, EM),
    "1 million answers, default": (MILLION, {}),
    "10 million answers, default": (TEN_MILLION, {}),
    "1 million workers, EM": ({"answers": 10**6, "workers": 10**6}, EM),
    "1 million workers, default": ({"answers": 10**6, "workers": 10**6}, {}),
    "1,000 classes, one-coin": (THOUSAND_CLASSES, {"model": "one-coin"}),
    "1,000 classes, default": (THOUSAND_CLASSES, {}),
    "100 million answers, EM": (TEN_MILLION | {"answers": 10**8}, EM),
}


def crowd(answers, workers, classes=5, crowded=0.0, busy=0.0):
    """Five answers an item in shuffled rows, and the truth.

    A `crowded` share of the answers go to ten more items, and a `busy` share to one worker.
    """
    rng, n_crowded = np.random.default_rng(7), int(crowded * answers)
    items = (answers - n_crowded) // 5
    item = np.arange(answers, dtype=np.int32) // 5
    item[answers - n_crowded :] = items + np.arange(n_crowded) % 10
    rng.shuffle(item)
    worker = np.arange(answers, dtype=np.int32) % workers
    worker[: int(busy * answers)] = 0
    truth = rng.integers(classes, size=item.max() + 1, dtype=np.int32)
    knows = rng.random(answers, "f4") < rng.uniform(0.4, 0.9, workers).astype("f4")[worker]
    label = np.where(knows, truth[item], rng.integers(classes, size=answers, dtype=np.int32))
    return pd.DataFrame({"item": item, "worker": worker, "label": label}, copy=False), truth


def run(case):
    import crowdppl as cp

    sizes, options = CASES[case]
    table, truth = crowd(**sizes)
    data, read = timed(lambda: cp.read(table, repeats="keep"))
    first = timed(lambda: cp.fit(data, **options).n_iter)[1]
    fit, again = timed(lambda: cp.fit(data, **options))
    print(
        f"{case:36} read {read:6.2f} s   first fit {first:6.2f} s   again {again:6.2f} s   "
        f"accuracy {np.mean(fit.labels.to_numpy() == truth):.3f}   {peak_gigabytes():5.2f} GB"
    )


if __name__ == "__main__":
    pattern = "".join(sys.argv[1:])
    if pattern in CASES:
        run(pattern)
    else:
        for case in filter(re.compile(pattern).search, CASES):
            print(cold(sys.executable, __file__, case), end="", flush=True)
