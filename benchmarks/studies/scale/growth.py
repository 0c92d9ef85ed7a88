"""Processor time and memory on large inputs. Each is read and fitted in a process of its own."""

import json
import time
from functools import partial

import numpy as np
import pandas as pd
from common import ROOT, large_table, peak_gigabytes, tag_crowd
from designs import comparisons, ratings
from speed.timing import Script, run

import crowdppl as cp

EM = {"model": "dawid-skene", "method": "em", "max_iter": 20, "tol": 0}
FORMATS = {"Processor seconds": ".0f", "Peak GiB": ".1f"}


def labels(answers, workers, classes=5):
    """Five answers an item, in shuffled rows."""
    rng = np.random.default_rng(7)
    item = rng.permutation(np.arange(answers, dtype=np.int32) // 5)
    worker = np.arange(answers, dtype=np.int32) % workers
    truth = rng.integers(classes, size=answers // 5, dtype=np.int32)
    knows = rng.random(answers, "f4") < rng.uniform(0.4, 0.9, workers).astype("f4")[worker]
    label = np.where(knows, truth[item], rng.integers(classes, size=answers, dtype=np.int32))
    table = pd.DataFrame({"item": item, "worker": worker, "label": label}, copy=False)
    return partial(cp.read, table, repeats="keep")


def tags():
    return partial(cp.read_tags, tag_crowd(100_000, 50, 2_000, 3, tags_per_item=4)[0].to_frame())


def featured():
    table, rng = large_table(100_000, 500, answers_per_item=3), np.random.default_rng(0)
    vote = cp.fit(table, "majority-vote").labels
    centres = 0.1 * rng.standard_normal((5, 384), np.float32)
    features = rng.standard_normal((len(vote), 384), np.float32) + centres[pd.factorize(vote)[0]]
    return partial(cp.read, table, features=pd.DataFrame(features, vote.index))


def votes():
    rng = np.random.default_rng(0)
    table = comparisons.crowd(rng, 30_000, 10**6, 1000, spread=0.3, ties=True)[0]
    return partial(cp.read_comparisons, table)


def rated():
    return partial(cp.read_ratings, ratings.crowd(np.random.default_rng(0), 2 * 10**6, 10**4, 5)[0])


# By name: what simulates a table and returns its reader, and the options of the fit.
CASES = {
    "1 million answers, 5,000 workers": (partial(labels, 10**6, 5000), {}),
    "10 million answers, 50,000 workers": (partial(labels, 10**7, 50_000), {}),
    "The same by EM": (partial(labels, 10**7, 50_000), EM),
    "100 million answers by EM": (partial(labels, 10**8, 50_000), EM),
    "A million workers with one answer each": (partial(labels, 10**6, 10**6), {}),
    "1,000 classes, 250,000 answers": (partial(labels, 250_000, 2000, 1000), {}),
    "100,000 items x 50 tags, 15 million rows": (tags, {}),
    "100,000 items with 384 features": (featured, {}),
    "A million votes on 30,000 items": (votes, {}),
    "10 million ratings of 2 million items": (rated, {}),
}


def measure(case):
    simulate, options = CASES[case]
    read, start = simulate(), time.process_time()
    cp.fit(read(), **options).to_frame()
    print(
        json.dumps(dict(zip(FORMATS, (time.process_time() - start, peak_gigabytes()), strict=True)))
    )


def study():
    code = "from studies.scale.growth import measure; measure({!r})"
    rows = {case: run(Script(code.format(case)), ROOT / "benchmarks") for case in CASES}
    return pd.DataFrame(rows).T[list(FORMATS)].rename_axis("Input")
