"""Answers given as probabilities, in the form in which models of votes can use them.

As one shared vote, a hedged row would make its worker look like a guesser.
"""

from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np

from crowdppl.data.agreement import counts_by_pair
from crowdppl.data.annotations import Annotations
from crowdppl.data.base import Data
from crowdppl.data.codes import first_of_pair

SHARPNESS = 0.8  # the least mean probability of a worker's top class
MOST_POWER, MOST_WORTH = 64, 100


@singledispatch
def as_votes(data: Data) -> Any:
    return data


@as_votes.register
def _sharpened(data: Annotations) -> Annotations:
    """Sharpen the workers who hedge, and count a row for as many votes as scatter as little."""
    if not data.is_soft or data.axes.powers:
        return data
    first = np.flatnonzero(first_of_pair(data.item, data.worker))
    worker, total = data.worker[first], np.add.reduceat(data.weight, first)
    wanted = SHARPNESS * np.bincount(worker, total, data.n_workers)
    log_power, step = np.zeros(data.n_workers), np.log(MOST_POWER)
    for _ in range(12):  # bisection
        step /= 2
        top = np.maximum.reduceat(data.sharpened(np.exp(log_power + step)), first)
        log_power += step * (np.bincount(worker, top, data.n_workers) < wanted)
    data = replace(data, weight=data.sharpened(np.exp(log_power)))

    (shares, item), votes = counts_by_pair(data), data.support()["item"]
    own = np.bincount(item, (shares**2).sum(axis=1), data.n_items)
    agreeing = np.square(data.item_counts()).sum() - own.sum()
    of_votes, of_rows = votes @ (votes - 1) - agreeing, own @ (votes - 1) - agreeing
    worth = float(np.clip(of_votes / max(of_rows, 1e-3), 1, MOST_WORTH))
    axes = replace(data.axes, worth=worth, powers=np.exp(log_power).tolist())
    return replace(data, axes=axes, weight=data.weight * np.float32(worth))
