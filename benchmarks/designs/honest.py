"""Simulated crowds of honest workers, on which verdicts and shares are judged."""

import numpy as np
import pandas as pd

# The prevalence, items, workers, and answers an item.
DESIGNS = {
    "5 workers, 2 classes": ([0.8, 0.2], 500, 5, 5),
    "A class of 5%": ([0.95, 0.05], 2000, 40, 5),
    "3 answers an item, 3 classes": ([0.6, 0.3, 0.1], 1000, 30, 3),
    "5 classes": ([0.4, 0.25, 0.2, 0.1, 0.05], 600, 30, 5),
    "5 answers a worker": ([0.7, 0.3], 400, 400, 5),
}


def honest_tables(rng, workers, k):
    """Workers from 60% to 95% accurate, on classes that are up to 10 points easier or harder."""
    right = (rng.uniform(0.6, 0.95, (workers, 1)) + rng.uniform(-0.1, 0.1, k)).clip(0.55, 0.98)
    return np.where(np.eye(k), right[..., None], (1 - right[..., None]) / (k - 1))


def crowd(rng, tables, prevalence, items, per_item):
    """A table of answers, and the truth."""
    truth = rng.choice(len(prevalence), items, p=prevalence)
    worker = rng.random((items, len(tables))).argsort(axis=1)[:, :per_item].ravel()
    item = np.arange(items).repeat(per_item)
    label = rng.multinomial(1, tables[worker, truth[item]]).argmax(axis=1)
    return pd.DataFrame({"item": item, "worker": worker, "label": label}), truth
