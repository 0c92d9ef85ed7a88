"""`cp.corrupt`: true labels hidden in candidate sets, by the field's controlled protocol."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from crowdppl.data.partial import PartialLabels
from crowdppl.errors import InputError, require_share, require_whole


def corrupt(
    features: Any,
    labels: Any,
    *,
    p: float = 1.0,
    r: int = 1,
    epsilon: float | None = None,
    classes: Iterable[Any] | None = None,
    seed: int = 0,
) -> PartialLabels:
    """Give the share `p` of the items `r` distinct false candidates (Cour, Sapp and Taskar 2011).

    They are drawn uniformly. With `epsilon`, each class has a fixed partner, the next class, that
    is among them with that probability.
    """
    true = PartialLabels(features, labels, classes=classes)
    size, k = true.label.shape
    require_whole("r", r, 1, int | np.integer)
    if (true.label.sum(axis=1) > 1).any():
        raise InputError("labels must give each item one class.")
    if r > k - 2:
        raise InputError(f"With {k} classes, r can be at most {k - 2}, or a set would say nothing.")
    require_share("p", p, closed=True)
    require_share("epsilon", epsilon or 0, closed=True)
    rng, items, truth = np.random.default_rng(seed), np.arange(size), true.label.argmax(axis=1)
    queue = rng.random((size, k))  # classes join the set in this order
    if epsilon is not None:
        queue[items, (truth + 1) % k] = np.where(rng.random(size) < epsilon, -1, 2)
    queue[items, truth] = -2
    extra = r * (rng.permutation(size) < round(p * size))
    sets = queue.argsort(axis=1).argsort(axis=1) <= extra[:, None]
    return PartialLabels(features, sets, classes=true.axes.classes)
