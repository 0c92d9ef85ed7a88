"""Linear message passing between items and workers."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import softmax

from crowdppl.data.annotations import Annotations
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.base import Model, require_two_classes
from crowdppl.numerics.kernels import rows_of, sum_by
from crowdppl.numerics.loop import Progress, iterate
from crowdppl.numerics.padding import pad, padded_sizes


class Graph(NamedTuple):
    item: Array  # (answer,)
    worker: Array  # (answer,)
    sign: Array  # (answer,) the weight, negative for the first class
    gold: Array  # (item,) -1, 1, or 0 where unknown
    workers: Array  # (worker,) only its length matters


def sweep(trust: Array, graph: Graph) -> tuple[Array, Progress]:
    """Update the trust in each answer's worker, judged on their other items."""
    support = graph.sign * trust
    belief = rows_of(sum_by(graph.item, support, len(graph.gold)), graph.item) - support
    gold = rows_of(graph.gold, graph.item)
    agreement = graph.sign * jnp.where(gold == 0, belief, gold * jnp.abs(belief).max())
    new = rows_of(sum_by(graph.worker, agreement, len(graph.workers)), graph.worker) - agreement
    # Messages grow geometrically, and on a graph without loops they die out instead.
    scale = jnp.abs(new * graph.sign).max()
    new = jnp.where(scale > 1e-6, new / scale, trust)
    return new, Progress(jnp.abs((new - trust) * graph.sign).max(), jnp.zeros(()))


@dataclass(frozen=True, eq=False, repr=False)
class KOS(Model[Annotations]):
    """An item's score is the sum of its answers, each weighted by the trust in its worker.

    Karger, Oh and Shah (2011), for two classes. Trust starts at 1 instead of at random, and the
    overall sign follows the gold labels or else the vote. `probabilities` are the softmax of the
    scores, scaled so that an answer of average trust counts 1; they are not calibrated.
    """

    name = "kos"
    citation = "Karger, Oh and Shah (2011)"
    methods = ("bp",)

    def fit_bp(
        self, data: Annotations, run: Run, *, max_iter: int = 200, tol: float = 1e-3
    ) -> Posterior:
        require_two_classes(self, data, instead="one-coin with method='bp'")
        data = data.without_abstentions()
        sign, gold = _signs(data), np.where(data.gold < 0, 0, 2 * data.gold - 1)
        n_items, n_workers, length = padded_sizes(data.n_items, data.n_workers, data.n_answers)
        graph = Graph(
            pad(data.item, length),
            pad(data.worker, length),
            pad(sign, length),
            pad(gold, n_items),
            np.zeros(n_workers),
        )
        solution = iterate(
            sweep, np.ones(length), graph, max_iter=max_iter, tol=tol, progress=run.progress
        )
        trust = np.asarray(solution.state, float)[: data.n_answers]
        trust /= np.abs(trust).mean() + 1e-30
        guide = gold if gold.any() else np.bincount(data.item, sign, data.n_items)
        if guide @ np.bincount(data.item, sign * trust, data.n_items) < 0:
            trust = -trust
        scores, weights = _scores(data, trust), data.support()["worker"]
        return Posterior(
            softmax(scores, axis=1),
            estimates={
                "trust": np.bincount(data.worker, data.weight * trust, data.n_workers)
                / (weights + 1e-30)
            },
            scores=scores,
            n_iter=len(solution.objective),
            converged=solution.converged,
        )

    def predict(self, posterior: Posterior, data: Annotations, new: Annotations) -> np.ndarray:
        new, trust = new.without_abstentions(), posterior.estimates["trust"]
        trust = pad(trust, new.n_workers, fill=trust.mean())
        return softmax(_scores(new, trust[new.worker]), axis=1)


def _signs(data: Annotations) -> np.ndarray:
    return data.weight * (2 * data.label - 1)


def _scores(data: Annotations, trust: np.ndarray) -> np.ndarray:
    margin = np.bincount(data.item, _signs(data) * trust, data.n_items)
    return np.stack([-margin, margin], axis=1) / 2
