"""What the benchmarks share: inputs, a clock, and crowd-kit behind one call."""

import os
import subprocess
import tempfile
import time
import warnings

import numpy as np
import pandas as pd

warnings.simplefilter("ignore")  # repeats in the public sets, and crowd-kit's deprecations
pd.set_option("display.width", 200, "display.max_columns", None, "display.max_rows", None)


def public_sets():
    """The 17 public sets by name, as (data, truth)."""
    import crowdppl as cp

    return {name: cp.datasets.load(name) for name in cp.datasets.names()}


def large_table(items=200_000, workers=5_000, classes=5, answers_per_item=5, seed=0):
    """Answers with text ids, in shuffled rows."""
    rng, size = np.random.default_rng(seed), items * answers_per_item
    item = rng.permutation(size) % items
    worker, guess = rng.integers(workers, size=size), rng.integers(classes, size=size)
    knows = rng.random(size) < rng.uniform(0.4, 0.9, workers)[worker]
    codes = {
        "item": item,
        "worker": worker,
        "label": np.where(knows, rng.integers(classes, size=items)[item], guess),
    }
    return pd.DataFrame({name: name[0] + pd.Series(x).astype("str") for name, x in codes.items()})


def timed(function, repeats=1):
    """The last result, and the shortest time in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return result, min(times)


def cold(*command):
    """Run a fresh process with an empty compile cache, and return what it prints."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        return subprocess.run(
            command, env=environment, check=True, capture_output=True, text=True
        ).stdout


def crowd_kit(model, table, **options):
    """Probabilities from the crowd-kit class of that name."""
    from crowdkit import aggregation

    return getattr(aggregation, model)(**options).fit_predict_proba(
        table.rename(columns={"item": "task"})
    )
