"""Simulated ratings."""

import numpy as np
import pandas as pd


def crowd(rng, items, workers, per_item, grades=False, freedom=1000):
    """Workers with a bias, a scale and a noise each. The truth is the mean worker's rating."""
    value, bias = rng.normal(size=items), rng.normal(0, 0.4, workers)
    scale, noise = rng.normal(1, 0.2, workers), rng.lognormal(-0.5, 0.4, workers)
    item = np.arange(items, dtype=np.int32).repeat(per_item)
    steps = rng.integers(1, workers // per_item + 1, (items, per_item), np.int32).cumsum(axis=1)
    worker = ((steps + rng.integers(workers, size=(items, 1))) % workers).astype(np.int32).ravel()
    rating = noise[worker] * rng.standard_t(freedom, len(item))
    rating += 3 + bias[worker] + scale[worker] * value[item]
    truth = pd.Series(3 + bias.mean() + scale.mean() * value)
    if grades:
        rating, truth = rating.round().clip(1, 5), truth.clip(1, 5)
    return pd.DataFrame({"item": item, "worker": worker, "rating": rating}), truth
