"""A program's probabilities for new items, which may bring unknowns of their own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import logsumexp

from crowdppl.inference.programs.tracing import (
    AtDraw,
    Program,
    count_draws,
    layout_of,
    likelihood_in,
    local_sites,
    replay,
)


@dataclass(frozen=True)
class Weigh:
    """Each item's likelihood and posterior, with a random fitted worker for each unseen one."""

    n_fitted: int
    n_unseen: int
    worker_axes: tuple[tuple[str, int], ...]  # of the sites that have one

    def __call__(self, run: AtDraw, data: Any, key: Array) -> tuple[Array, Array]:
        if self.n_unseen:
            picks = jax.random.randint(key, (self.n_unseen,), 0, self.n_fitted)
            stand_in = jnp.concatenate([jnp.arange(self.n_fitted), picks])
            if data.n_workers == self.n_fitted:
                data = replace(data, worker=stand_in[data.worker])
            else:
                borrowed = {
                    name: run.values[name].take(stand_in, at) for name, at in self.worker_axes
                }
                run = run._replace(values={**run.values, **borrowed})
        likelihood, value = likelihood_in(run(data))
        return likelihood.log_prob(value), likelihood.probabilities(value)


def predict(
    program: Program, draws: Mapping[str, np.ndarray], data: Any, new: Any, replays: int
) -> np.ndarray:
    """Average each new item's posterior over draws that leave out the fitted items' effects.

    Where an item brings unknowns of its own (an effect, an unseen worker), they are drawn afresh
    in each of about `replays` runs, and weighted by how well they explain its answers.
    """
    sites = layout_of(program, data)
    unknowns = np.bincount(new.item, new.worker >= data.n_workers, new.n_items) > 0
    unknowns |= bool(local_sites(program, data))
    by_worker = [name for name in draws if "worker" in sites[name].axes]
    weigh = Weigh(
        data.n_workers,
        max(new.n_workers - data.n_workers, 0),
        tuple((name, sites[name].axes.index("worker")) for name in by_worker),
    )
    # Unseen workers need places of their own only for their covariates. Otherwise they take their
    # stand-ins' places, and so also whatever the program holds or was told of those.
    new = new.with_stand_ins(new if new.worker_covariates else data)
    repeat = replays // count_draws(draws) if unknowns.any() else 1
    blocks = replay(weigh, program, new, draws, repeat=repeat)
    return _weighted_mean((unknowns * log_weights, values) for log_weights, values in blocks)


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
