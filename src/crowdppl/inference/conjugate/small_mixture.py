"""First-order mean field for a mixture of tags, in NumPy: small data are done before a compile is.

The sweeps are those that `expected_counts` derives from `MixtureResponses`.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from crowdppl.data.tags import TagAnnotations
from crowdppl.inference.conjugate.expected_counts import Factors
from crowdppl.inference.conjugate.updates import Statistics
from crowdppl.inference.posterior import Posterior
from crowdppl.likelihoods.tags import RULED_OUT
from crowdppl.numerics.arrays import normalise
from crowdppl.numerics.loop import Progress, repeat

MOST_ENTRIES = 2 * 10**6  # in one sweep


def is_small(data: TagAnnotations, n_clusters: int) -> bool:
    return (data.n_answers + n_clusters * data.n_items) * data.n_tags <= MOST_ENTRIES


class Expected(NamedTuple):
    beliefs: np.ndarray  # (item, tag)
    counts: Statistics
    log_likelihood: float


class Ticks(NamedTuple):
    """The answers, with the items innermost, along which NumPy is quick."""

    matrix: sparse.coo_array  # (tag and item, worker and response)
    gold_bias: np.ndarray  # (tag, truth, item)

    @classmethod
    def of(cls, data: TagAnnotations) -> Self:
        rows = np.arange(data.n_tags) * data.n_items + data.item[:, None]
        columns = 2 * data.worker[:, None] + (data.label == 1)
        weights = np.broadcast_to(data.weight[:, None] * data.asked, rows.shape).astype(float)
        shape = data.n_tags * data.n_items, 2 * data.n_workers
        matrix = sparse.coo_array((weights.ravel(), (rows.ravel(), columns.ravel())), shape)
        return cls(matrix, RULED_OUT * np.stack([data.gold.T == 1, data.gold.T == 0], axis=1))

    def expected(self, logs: Statistics, bias: np.ndarray | float = 0.0) -> Expected:
        """The E-step, given each site's log probabilities."""
        n_tags, n_workers = len(self.gold_bias), self.matrix.shape[1] // 2
        confusion = np.asarray(logs["confusion"][:n_workers], float)
        evidence = np.stack([self.matrix @ confusion[:, z].ravel() for z in (0, 1)])
        scores = self.gold_bias + bias + evidence.reshape(2, n_tags, -1).swapaxes(0, 1)
        scale = scores.max(axis=1, keepdims=True)
        chances = np.exp(scores - scale)
        rate = np.exp(np.asarray(logs["tag_rate"], float))[..., ::-1].swapaxes(0, 1) + 1e-12
        terms = rate @ chances  # (tag, cluster, item)
        joint = np.asarray(logs["cluster_share"])[:, None] + np.log(terms).sum(axis=0)
        odds = np.exp(joint - (top := joint.max(axis=0)))
        cluster = normalise(odds, axis=0)
        ratios = np.divide(cluster, terms, out=terms)
        truth = chances * (rate.mT @ ratios)
        by_truth = [(self.matrix.T @ truth[:, z].ravel()).reshape(-1, 2) for z in (0, 1)]
        counts = {
            "cluster_share": cluster.sum(axis=1),
            "tag_rate": (rate * (ratios @ chances.mT)).swapaxes(0, 1)[..., ::-1],
            "confusion": np.stack(by_truth, axis=1),
        }
        log_likelihood = scale.sum() + (top + np.log(odds.sum(axis=0))).sum()
        return Expected(truth[:, 1].T.copy(), counts, log_likelihood)


class State(NamedTuple):
    expected: Expected
    factors: Factors
    logs: Statistics


def ascend(
    data: TagAnnotations,
    priors: Factors,
    pool: Callable[[Factors, Statistics], Factors],
    first: Statistics,
    anchor: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    progress: bool | None,
) -> Posterior:
    """Climb from the beliefs `anchor`, and the logs of any sites that must not start even."""
    ticks = Ticks.of(data)

    def sweep(state: State) -> tuple[State, Progress]:
        old, pooled = state.expected, pool(priors, state.expected.counts)
        factors = {name: prior.update(old.counts[name]) for name, prior in pooled.items()}
        logs = {name: np.log(normalise(x.parameter)) for name, x in factors.items()}
        new = ticks.expected(logs)
        penalty = sum(_log_density(x.parameter + 1, logs[name]) for name, x in pooled.items())
        change = np.abs(new.beliefs - old.beliefs).max()
        return State(new, factors, logs), Progress(change, new.log_likelihood + penalty)

    logs = {name: first.get(name, np.zeros(x.parameter.shape)) for name, x in priors.items()}
    bias = np.log(np.stack([1 - anchor.T, anchor.T], axis=1) + 1e-4)
    start = State(ticks.expected(logs, bias), priors, logs)
    solution = repeat(sweep, start, max_iter=max_iter, tol=tol, progress=progress)
    expected, factors, logs = solution.state
    return Posterior(
        expected.beliefs,
        estimates={name: x.estimate() for name, x in factors.items()},
        factors={name: x.parameter for name, x in factors.items()},
        tables=logs,
        objective=solution.objective,
        n_iter=len(solution.objective),
        converged=solution.converged,
    )


def _log_density(concentration: np.ndarray, logs: np.ndarray) -> float:
    """Of Dirichlets over the last axis, all together."""
    log_beta = gammaln(concentration).sum(-1) - gammaln(concentration.sum(-1))
    return (((concentration - 1) * logs).sum(-1) - log_beta).sum()
