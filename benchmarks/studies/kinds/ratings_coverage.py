"""How often the default's 90% intervals hold the true value of simulated ratings."""

import numpy as np
import pandas as pd
from designs.ratings import crowd

import crowdppl as cp

REPEATS = 20
# Items, workers, and workers an item.
DESIGNS = {
    "2 of 30 workers an item": (300, 30, 2),
    "3 of 3": (300, 3, 3),
    "3 of 200": (300, 200, 3),
    "5 of 20": (300, 20, 5),
    "20 of 40": (200, 40, 20),
}
NOISES = {"Normal noise": {}, "Student's t(3)": {"freedom": 3}, "Grades 1 to 5": {"grades": True}}
FORMATS = dict.fromkeys(DESIGNS, ".0%")


def coverage(design, noise):
    jobs = (crowd(np.random.default_rng(seed), *design, **noise) for seed in range(REPEATS))
    scores = (cp.metrics.score(cp.fit(cp.read_ratings(x), draws=50), truth) for x, truth in jobs)
    return np.mean([x["coverage"] for x in scores])


def study():
    table = {x: {y: coverage(DESIGNS[x], NOISES[y]) for y in NOISES} for x in DESIGNS}
    return pd.DataFrame(table).rename_axis("Covered")
