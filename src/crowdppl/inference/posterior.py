"""What every engine is given beside the data, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from crowdppl.inference.hosts import ALONE, Hosts

type Arrays = Mapping[str, np.ndarray]

# In place of probabilities that are only predictions, and cost more than the fit itself.
DEFERRED = np.empty((0, 0))


class Run(NamedTuple):
    """The settings that all engines share."""

    seed: int = 0
    progress: bool | None = None  # None shows a bar once the work proves long
    beliefs: np.ndarray | None = None  # starting probabilities, from an earlier fit
    values: Mapping[str, Any] = {}  # starting values by site
    hosts: Hosts = ALONE  # the processes that each hold a share of the items


@dataclass(frozen=True, eq=False)
class Posterior:
    """An engine's result, as plain arrays."""

    probabilities: np.ndarray  # (item, class)
    estimates: Arrays = field(default_factory=dict)  # by site: the posterior mean, or the mode
    draws: Arrays = field(default_factory=dict)  # by site: (chain, draw, ...)
    sample_stats: Arrays = field(default_factory=dict)  # of Markov chains: (chain, draw)
    factors: Arrays = field(default_factory=dict)  # by site: parameters of a closed-form posterior
    extras: Arrays = field(default_factory=dict)  # what the model keeps in order to predict
    scores: np.ndarray | None = None  # (item, class), where the method yields no probabilities
    objective: np.ndarray | None = None  # (iteration,) what the engine climbs
    n_iter: int = 0
    converged: bool = True  # whether an optimiser settled; chains are judged from their draws
