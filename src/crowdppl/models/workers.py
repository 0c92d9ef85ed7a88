"""Workers who choose among classes or tags: their outcomes and their accuracy."""

from typing import NamedTuple

import numpy as np
from jax import Array
from scipy import sparse

from crowdppl.data.answers import Discrete
from crowdppl.inference.conjugate.updates import check_table_size
from crowdppl.inference.programs.draws import AtDraw

PRIOR_ANSWERS = 5  # how many answers of a typical worker each worker's record is padded with


class Accuracy(NamedTuple):
    """Each worker's share of right answers, and what its interval comes from."""

    mean: np.ndarray
    beta: np.ndarray | None = None  # (worker, 2) the parameters of a Beta distribution
    draws: np.ndarray | None = None  # (chain, draw, worker)


def accuracy_of(outcomes: Array) -> Array:
    """The share of a worker's answers, abstentions aside, that are right."""
    answered = outcomes[..., : outcomes.shape[-2]]
    return answered.trace(axis1=-2, axis2=-1) / answered.sum(axis=(-2, -1))


def outcomes_at(draw: AtDraw, key: Array) -> Array:
    return draw.likelihood()[0].outcomes()


def accuracy_at(draw: AtDraw, key: Array) -> Array:
    return accuracy_of(outcomes_at(draw, key))


def observed_outcomes(data: Discrete, probabilities: np.ndarray) -> np.ndarray:
    """Each worker's record against the fitted probabilities, as (worker, class, response)."""
    single, probabilities = data.single_labels(), data.single_probabilities(probabilities)
    check_table_size(single, single.n_classes)
    # A lone answer only agrees with itself.
    is_checked = (single.support()["item"] > 1) | single.has_gold
    cells = single.worker * single.n_responses + single.label, single.item
    shape = single.n_workers * single.n_responses, single.n_items
    answers = sparse.coo_array((single.weight * is_checked[single.item], cells), shape)
    counts = (answers @ probabilities).reshape(single.n_workers, single.n_responses, -1)
    pooled = counts.sum(axis=0) + 1e-9
    counts += PRIOR_ANSWERS * pooled / pooled.sum()
    return (counts / counts.sum(axis=(1, 2), keepdims=True)).swapaxes(1, 2)
