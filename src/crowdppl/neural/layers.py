"""Models of the workers that turn a classifier's logits into a loss on the crowd's answers.

Each is a pytree of its parameters, for the optimiser that trains the classifier. A loss is a mean
over the batch's items. A gold item also adds its class's cross-entropy.
"""

from dataclasses import dataclass, field
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import log_softmax, logsumexp, softmax

from crowdppl.data.annotations import Annotations
from crowdppl.errors import InputError
from crowdppl.likelihoods.classes import gold_offsets
from crowdppl.neural.batching import Batch, batches, require_single_labels
from crowdppl.numerics.kernels import sum_by

PRIOR_ANSWERS = 1.0  # a class; each worker's record is padded with so many of the crowd's
CONAL_WIDTH = 20
CONAL_REWARD = 1e-5  # for workers' matrices that differ from the common one


def log_likelihood(logits: Array, log_confusion: Array, batch: Batch) -> Array:
    """Log probability of each item's answers and gold, with its class summed out.

    This is the likelihood of `cp.observe`, as a plain differentiable function.

    Args:
        logits: The classifier's, as (item, class).
        log_confusion: Log probability of each response, as (worker, class, response).
    """
    return logsumexp(_log_joint(logits, log_confusion, batch), axis=1) * batch.is_real


def _log_joint(logits: Array, log_confusion: Array, batch: Batch) -> Array:
    k = log_confusion.shape[1]
    _check(logits, k, batch)
    rows = batch.weight[:, None] * jnp.asarray(log_confusion)[batch.worker, :, batch.label]
    evidence = sum_by(batch.item, rows, len(logits))
    return log_softmax(logits) + evidence + gold_offsets(batch.gold, np.eye(k))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Confusions:
    """A confusion matrix for each worker: Dawid-Skene, with your classifier as its prevalence.

    Raykar et al. (2010), by gradients. An item's answers share one true class, so they correct each
    other, which they do not in the two layers below. A Dirichlet prior draws each worker towards
    the crowd's record against the vote.
    """

    logits: Array  # (worker, class, response)
    prior: Array  # (class, response) counts, which training leaves alone
    n_items: int = field(metadata={"static": True})

    @classmethod
    def init(cls, data: Annotations) -> Self:
        """Start from each worker's record against the vote."""
        (whole,), k = batches(data), data.n_classes
        shares = data.vote_shares()[whole.rows][whole.item]
        counts = np.zeros((data.n_workers, k, k))
        np.add.at(
            counts.swapaxes(1, 2), (whole.worker, whole.label), whole.weight[:, None] * shares
        )
        crowd = counts.sum(axis=0) + 1 / k + np.eye(k)
        prior = PRIOR_ANSWERS * k * crowd / crowd.sum(axis=1, keepdims=True)
        return cls(jnp.log(counts + prior), jnp.asarray(prior), len(whole.rows))

    @property
    def confusion(self) -> Array:
        """The chance of each response, as (worker, class, response)."""
        return softmax(self.logits)

    def loss(self, logits: Array, batch: Batch) -> Array:
        """The negative log posterior, by item."""
        log_confusion = log_softmax(self.logits)
        log_prior = (jax.lax.stop_gradient(self.prior) * log_confusion).sum()
        fit = log_likelihood(logits, log_confusion, batch).sum() / batch.is_real.sum()
        return -fit - log_prior / self.n_items

    def probabilities(self, logits: Array, batch: Batch) -> Array:
        """Each item's class, given both the classifier and its answers."""
        return softmax(_log_joint(logits, log_softmax(self.logits), batch))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CrowdLayer:
    """Each worker answers by softmax(the classifier's probabilities @ their own matrix).

    The crowd layer of Rodrigues and Pereira (2018), in its form MW. The matrices are no confusion
    matrices. They start as the identity in the paper; here they are scaled so that a sure
    classifier expects 70% right answers, whatever the number of classes.
    """

    weights: Array  # (worker, class, response)

    @classmethod
    def init(cls, data: Annotations) -> Self:
        return cls(_diagonals(data))

    def loss(self, logits: Array, batch: Batch) -> Array:
        _check(logits, self.weights.shape[1], batch)
        return _cross_entropy(_through(self.weights[batch.worker], logits, batch), logits, batch)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CoNAL:
    """A crowd layer that mixes, answer by answer, a matrix common to all with the worker's own.

    Common noise adaptation layers (Chu, Ma and Wang 2021). The common share is the sigmoid of the
    cosine between an embedding of the item's features and one of the worker. The item's is one
    linear map here, where their code has two in a row, and matrices start as in `CrowdLayer`.
    """

    common: Array  # (class, response)
    weights: Array  # (worker, class, response)
    worker_embedding: Array  # (worker, width)
    item_embedding: Array  # (feature + 1, width)

    @classmethod
    def init(cls, data: Annotations, n_features: int, seed: int = 0) -> Self:
        """`n_features` is the length of what `loss` will be given of each item."""
        weights, rng = _diagonals(data), np.random.default_rng(seed)
        by_worker, by_item = (
            jnp.asarray(rng.normal(size=(size, CONAL_WIDTH)) / size**0.5)
            for size in (data.n_workers, n_features + 1)
        )
        return cls(weights[0], weights, by_worker, by_item)

    def loss(self, logits: Array, batch: Batch, features: Array) -> Array:
        """`features` are (item, feature): the classifier's inputs, or one of its hidden layers."""
        _check(logits, len(self.common), batch)
        item = _unit(features @ self.item_embedding[:-1] + self.item_embedding[-1])
        worker = _unit(self.worker_embedding)
        share = jax.nn.sigmoid((item[batch.item] * worker[batch.worker]).sum(axis=1))
        tables = self.weights[batch.worker]
        tables += share[:, None, None] * (self.common - tables)
        apart = _lengths((self.weights - self.common).reshape(len(worker), -1)).sum()
        return _cross_entropy(_through(tables, logits, batch), logits, batch) - CONAL_REWARD * apart


def _diagonals(data: Annotations) -> Array:
    require_single_labels(data)
    k = data.n_classes
    return jnp.asarray(np.tile(np.log(7 / 3 * (k - 1)) * np.eye(k), (data.n_workers, 1, 1)))


def _through(tables: Array, logits: Array, batch: Batch) -> Array:
    """The logits of each answer, from its (class, response) table."""
    return jnp.einsum("ak,akr->ar", softmax(logits)[batch.item], tables)


def _cross_entropy(answer_logits: Array, logits: Array, batch: Batch) -> Array:
    k = logits.shape[1]
    answers = batch.weight @ (log_softmax(answer_logits) * jax.nn.one_hot(batch.label, k)).sum(1)
    gold = (log_softmax(logits) * jax.nn.one_hot(batch.gold, k)).sum()
    return -(answers + gold) / batch.is_real.sum()


def _lengths(rows: Array) -> Array:
    """Norms whose gradient stays finite at 0."""
    return jnp.sqrt((rows**2).sum(axis=1, keepdims=True) + 1e-12)


def _unit(rows: Array) -> Array:
    return rows / _lengths(rows)


def _check(logits: Array, n_classes: int, batch: Batch) -> None:
    if logits.shape != (wanted := (len(batch.rows), n_classes)):
        raise InputError(
            f"The logits have shape {logits.shape}; they need {wanted}: a row for each of "
            "batch.rows, and a column for each of data.classes."
        )
