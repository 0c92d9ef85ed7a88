"""A program's beliefs about new items, which may bring unknowns of their own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import logsumexp

from crowdppl.data.answers import Answers, Discrete
from crowdppl.inference.posterior import SUMMARY_DRAWS
from crowdppl.inference.programs.draws import AtDraw, ProgramDraws
from crowdppl.inference.programs.resizing import unambiguous
from crowdppl.inference.programs.tracing import local_sites
from crowdppl.likelihoods.base import likelihood_in
from crowdppl.truth.base import TRUTH

# Of a continuous truth: draws from its prior, of which few are near the answers, and those kept.
PROPOSALS, KEPT = 8000, 400


@dataclass(frozen=True)
class Weigh:
    """Each item's likelihood and truth, with a random fitted worker for each unseen one."""

    n_fitted: int
    n_unseen: int
    worker_axes: tuple[tuple[str, int], ...]  # of the sites that have one

    def __call__(self, draw: AtDraw, key: Array) -> tuple[Array, Array]:
        if self.n_unseen:
            picks = jax.random.randint(key, (self.n_unseen,), 0, self.n_fitted)
            stand_in = jnp.concatenate([jnp.arange(self.n_fitted), picks])
            if draw.data.n_workers == self.n_fitted:
                draw = draw._replace(data=replace(draw.data, worker=stand_in[draw.data.worker]))
            else:
                borrowed = {x: draw.values[x].take(stand_in, at) for x, at in self.worker_axes}
                draw = draw._replace(values={**draw.values, **borrowed})
        likelihood, value = likelihood_in(trace := draw.trace(), draw.data)
        beliefs = likelihood.probabilities(value)
        return likelihood.log_prob(value), trace[TRUTH]["value"] if beliefs is None else beliefs


def predict(draws: ProgramDraws, new: Answers) -> np.ndarray:
    """Average each new item's posterior over draws that leave out the fitted items' effects.

    Where an item brings unknowns of its own (an effect, an unseen worker), they are drawn from
    their priors about a thousand times, and weighted by their likelihood: importance sampling.
    A continuous truth is such an unknown, and its draws are resampled by those weights.
    """
    data = draws.data
    unknowns = np.bincount(new.item, new.worker >= data.n_workers, new.n_items) > 0
    unknowns |= bool(local_sites(draws.program, data))
    by_worker = [(name, axes) for name, (axes, _) in draws.sites().items() if "worker" in axes]
    weigh = Weigh(
        data.n_workers,
        max(new.n_workers - data.n_workers, 0),
        tuple((name, axes.index("worker")) for name, axes in by_worker),
    )
    # Unseen workers need places of their own only for their covariates. Otherwise they take their
    # stand-ins' places, and so also whatever the program holds or was told of those.
    if not new.worker_covariates:
        new = replace(new, axes=replace(new.axes, workers=data.axes.workers))
    is_discrete = isinstance(data, Discrete)
    wanted = SUMMARY_DRAWS if is_discrete else PROPOSALS
    repeat = max(wanted // len(draws), 1) if unknowns.any() else 1
    blocks = replace(draws, data=unambiguous(new)).blocks(weigh, repeat=repeat)
    weighted = ((unknowns * log_weights, values) for log_weights, values in blocks)
    return _weighted_mean(weighted) if is_discrete else _resampled(weighted, new.n_items)


def _resampled(blocks: Iterator[tuple[np.ndarray, np.ndarray]], n_items: int) -> np.ndarray:
    """As (item, draw). Each block takes over its share of the places, so none need be kept."""
    rng, log_total = np.random.default_rng(0), np.full(n_items, -np.inf)
    kept, item = np.zeros((n_items, KEPT)), np.arange(n_items)[:, None]
    for log_weights, values in blocks:
        log_total = np.logaddexp(log_total, logsumexp(log_weights.astype(float), axis=0))
        ends = np.exp(log_weights - log_total).cumsum(axis=0).T
        point = rng.random(kept.shape)
        # Offsets of 2 let one search serve every item.
        chosen = np.searchsorted((ends + 2 * item).ravel(), point + 2 * item)
        kept = np.where(point < ends[:, -1:], values.T.take(chosen, mode="clip"), kept)
    return kept


def _weighted_mean(blocks: Iterator[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    log_total, mean = np.array(-np.inf), np.array(0.0)
    for log_weights, values in blocks:
        log_before, log_total = (
            log_total,
            np.logaddexp(log_total, logsumexp(log_weights.astype(float), axis=0)),
        )
        added = np.einsum("di,dik->ik", np.exp(log_weights - log_total), values)
        mean = mean * np.exp(log_before - log_total)[:, None] + added
    return mean
