"""Likelihoods of ticked tags, with each item's true tags summed out.

Each is two functions: the evidence that one answer gives, and the log marginal of an item's summed
evidence. Gold, leave-one-out and simulation follow from those two, and posteriors are the
marginal's gradient in a bias on each tag.
"""

from abc import abstractmethod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.nn import logsumexp
from jax.typing import ArrayLike

from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import InputError
from crowdppl.likelihoods.base import SITE, Likelihood
from crowdppl.likelihoods.classes import safe_log
from crowdppl.numerics.kernels import rows_of, sum_by

RULED_OUT = -1e4  # a log probability; finite, so that gradients are too


class Bias(NamedTuple):
    """Log factors on each tag's truth, each as (item, tag)."""

    absent: Array
    present: Array


class TagResponses(Likelihood):
    support = dist.constraints.independent(dist.constraints.nonnegative_integer, 2)

    def __init__(self, data: TagAnnotations) -> None:
        self.data = data
        super().__init__((data.n_answers, data.n_tags))

    @abstractmethod
    def evidence(self, value: Array) -> Array:
        """Log probability of each answer under each hidden state, as (answer, ...)."""

    @abstractmethod
    def log_marginal(self, evidence: Array, bias: Bias) -> Array:
        """Sum out the truth, for each row of evidence."""

    @abstractmethod
    def draw_answers(self, key: Array, truth: Array) -> Array:
        """Draw every answer, given (item, tag) truths."""

    @abstractmethod
    def outcomes(self) -> Array:
        """Each worker's chance of each truth and response over all tags, as (worker, 2, 2)."""

    def gold_bias(self, gold: ArrayLike) -> Bias:
        return Bias(jnp.where(gold == 1, RULED_OUT, 0.0), jnp.where(gold == 0, RULED_OUT, 0.0))

    def item_evidence(self, value: Array) -> Array:
        return sum_by(
            self.data.item, _scale(self.evidence(value), self.data.weight), self.data.n_items
        )

    def log_prob(self, value: Array, intermediates: None = None) -> Array:
        return self.log_marginal(self.item_evidence(value), self.gold_bias(self.data.gold))

    def marginals(self, evidence: Array, bias: Bias) -> Array:
        """The chance that each tag is present."""
        return jax.grad(lambda at: self.log_marginal(evidence, at).sum())(bias).present

    def probabilities(self, value: Array) -> Array:
        return self.marginals(self.item_evidence(value), self.gold_bias(self.data.gold))

    def anchored_log_prob(self, value: Array, beliefs: Array) -> Array:
        return self.log_marginal(self.item_evidence(value), belief_bias(beliefs))

    def vote_log_prob(self, value: Array, weight: Array, vote: Array, item: Array) -> Array:
        """Log probability of each worker's ticks on an item, given the item's other answers."""
        evidence, bias = self.evidence(value), self.gold_bias(rows_of(self.data.gold, item))
        counted, full = (
            sum_by(vote, _scale(evidence, x), len(item)) for x in (self.data.weight, weight)
        )
        others = rows_of(self.item_evidence(value), item) - counted
        return self.log_marginal(others + full, bias) - self.log_marginal(others, bias)

    def _no_evidence(self, n_items: int) -> Array:
        shape = jax.eval_shape(self.evidence, jnp.zeros(self.event_shape, int)).shape
        return jnp.zeros((n_items, *shape[1:]))

    def state_prior(self) -> Array:
        """The prior probability of each of the states that evidence bears on."""
        unbiased = self.gold_bias(np.full((1, self.data.n_tags), -1))
        return jax.grad(lambda at: self.log_marginal(at, unbiased).sum())(self._no_evidence(1))[0]

    def second_moments(self) -> Array:
        """The prior chance that two tags are both present, as (tag, tag)."""
        # p(l, m) = p(l) p(m | l). Row l conditions on tag l, and the last row on nothing.
        n_tags = self.data.n_tags
        given = self.marginals(
            self._no_evidence(n_tags + 1), self.gold_bias(2 * np.eye(n_tags + 1, n_tags) - 1)
        )
        return given[-1][:, None] * given[:-1]

    def simulate(self, key: Array) -> tuple[Array, Array]:
        truth_key, answer_key = jax.random.split(key)
        truth = self._draw_tags(truth_key, self._no_evidence(self.data.n_items))
        return truth, self.draw_answers(answer_key, truth) * (self.data.asked > 0)

    def draw_truth(self, key: Array, value: Array) -> tuple[Array, Array]:
        return self._draw_tags(key, self.item_evidence(value)), self.probabilities(value)

    def _draw_tags(self, key: Array, evidence: Array) -> Array:
        """Draw the true tags one at a time, each given the gold and those before it."""
        noise = jax.random.uniform(key, self.data.gold.shape)

        def draw_tag(tag: Array, truth: Array) -> Array:
            present = self.marginals(evidence, self.gold_bias(truth))[:, tag]
            return truth.at[:, tag].set(noise[:, tag] < present)

        return jax.lax.fori_loop(0, self.data.n_tags, draw_tag, jnp.asarray(self.data.gold, int))


def belief_bias(beliefs: Array) -> Bias:
    """Beliefs, as if one more very careful worker had given them."""
    return Bias(jnp.log(1 - beliefs + 1e-4), jnp.log(beliefs + 1e-4))


def _scale(values: Array, weight: Array) -> Array:
    return jnp.expand_dims(weight, range(1, values.ndim)) * values


class MixtureResponses(TagResponses):
    """Tags are independent within each of a few clusters of items, and judged one by one."""

    def __init__(
        self,
        data: TagAnnotations,
        log_share: Array,  # (cluster,)
        log_rate: Array,  # (cluster, tag, truth)
        log_confusion: Array,  # (worker, tag or 1, truth, response)
    ) -> None:
        self.log_share, self.log_rate, self.log_confusion = log_share, log_rate, log_confusion
        super().__init__(data)

    def evidence(self, value: Array) -> Array:
        unticked, ticked = jnp.unstack(
            rows_of(self.log_confusion.transpose(0, 3, 2, 1), self.data.worker), axis=1
        )
        return self.data.asked[:, None] * jnp.where(
            value[:, None] == 1, ticked, unticked
        )  # (answer, truth, tag)

    def log_marginal(self, evidence: Array, bias: Bias) -> Array:
        absent, present = evidence[:, 0] + bias.absent, evidence[:, 1] + bias.present
        scale = jax.lax.stop_gradient(jnp.maximum(absent, present))
        # Exponentials are taken once an item and tag, not once more for every cluster.
        rate, chances = (
            jnp.exp(self.log_rate) + 1e-12,
            jnp.exp(jnp.stack([absent, present]) - scale),
        )
        # As a product with the items last, it and its gradient are several times faster.
        terms = jnp.einsum("clz,zil->lci", rate, chances, precision="highest")
        return scale.sum(axis=1) + logsumexp(self.log_share[:, None] + jnp.log(terms).sum(0), 0)

    def draw_answers(self, key: Array, truth: Array) -> Array:
        ticks = jnp.exp(self.log_confusion[..., 1])[self.data.worker]
        return jax.random.bernoulli(
            key, jnp.where(truth[self.data.item] == 1, ticks[..., 1], ticks[..., 0])
        ).astype(int)

    def outcomes(self) -> Array:
        return (self.state_prior().T[:, :, None] * jnp.exp(self.log_confusion)).mean(axis=1)


class SetResponses(TagResponses):
    """Tags fall into independent blocks, and each block's set of tags is one class."""

    def __init__(
        self,
        data: TagAnnotations,
        members: Array,  # (block, place) a tag; one past the last fills a short block
        sets: Array,  # (set, place) 0 or 1
        log_prevalence: Array,  # (block, set)
        log_confusion: Array,  # (worker, block, set, response); perhaps one more response: "other"
    ) -> None:
        self.members, self.sets = members, jnp.asarray(sets, float)
        # Sets that differ only in a short block's filler are one class, with one row of confusion.
        same = (2 * self.sets * (members < data.n_tags)[:, None] - 1) @ (2 * self.sets.T - 1)
        block = np.arange(len(members))[:, None]
        self.log_prevalence = log_prevalence
        self.log_confusion = (
            log_confusion[:, block, same.argmax(-1)]
            if members.size > data.n_tags
            else log_confusion
        )
        super().__init__(data)

    def _in_blocks(self, by_tag: ArrayLike) -> Array:
        return jnp.pad(jnp.asarray(by_tag, float), ((0, 0), (0, 1)))[:, self.members]

    def evidence(self, value: Array) -> Array:
        asked, said = self._in_blocks(self.data.asked), self._in_blocks(value)
        judged = asked > 0
        matches = ((judged * said) @ (1 - self.sets.T) + (judged * (1 - said)) @ self.sets.T) < 0.5
        if self.log_confusion.shape[-1] > len(self.sets):
            matches = jnp.concatenate([matches, ~matches.any(-1, keepdims=True)], axis=-1)
        worker, block = self.data.worker[:, None], np.arange(len(self.members))

        if self.data.axes.partial or self.members.size > self.data.n_tags:
            # An answer that skips some tags is any of the sets that agree with it.
            rows = safe_log(
                (jnp.exp(self.log_confusion)[worker, block] * matches[:, :, None]).sum(-1)
            )
        else:
            rows = self.log_confusion[worker, block, :, matches.argmax(-1)]
        return (asked.sum(-1) / jnp.maximum(judged.sum(-1), 1))[..., None] * rows

    def log_marginal(self, evidence: Array, bias: Bias) -> Array:
        offsets = (
            self._in_blocks(bias.absent) @ (1 - self.sets.T)
            + self._in_blocks(bias.present) @ self.sets.T
        )
        return logsumexp(self.log_prevalence + evidence + offsets, axis=2).sum(axis=1)

    def draw_answers(self, key: Array, truth: Array) -> Array:
        true_set = ((2 * self._in_blocks(truth) - 1) @ (2 * self.sets.T - 1)).argmax(-1)
        logits = self.log_confusion[
            self.data.worker[:, None], np.arange(len(self.members)), true_set[self.data.item]
        ]
        said = self.sets[jax.random.categorical(key, logits[..., : len(self.sets)])]
        return (
            jnp.zeros((len(said), self.data.n_tags), int)
            .at[:, self.members]
            .set(said.astype(int), mode="drop")
        )

    def outcomes(self) -> Array:
        states = jnp.stack([1 - self.sets, self.sets], axis=-1)  # (set, place, truth)
        real, listed = (
            self.members < self.data.n_tags,
            jax.nn.softmax(self.log_confusion[..., : len(self.sets)]),
        )
        responses = jnp.einsum("wbsr,rpy->wbspy", listed, states)
        return (
            jnp.einsum(
                "bs,bp,spz,wbspy->wzy", self.state_prior(), real.astype(float), states, responses
            )
            / self.data.n_tags
        )


class TreeResponses(TagResponses):
    """Each tag, and each worker's judgement of it, depends on one parent tag."""

    def __init__(
        self,
        data: TagAnnotations,
        parent: Array,  # (tag,) a root's is one past the last tag, and always absent
        order: Array,  # (tag,) children before their parents
        log_rate: Array,  # (tag, parent's truth, truth)
        log_confusion: Array,  # (worker, tag, parent's truth, truth, response)
    ) -> None:
        self.parent, self.order = jnp.asarray(parent), jnp.asarray(order)
        self.log_rate, self.log_confusion = log_rate, log_confusion
        super().__init__(data)

    def evidence(self, value: Array) -> Array:
        tables = rows_of(self.log_confusion, self.data.worker)
        rows = jnp.where(value[:, :, None, None] == 1, tables[..., 1], tables[..., 0])
        return self.data.asked[:, :, None, None] * rows

    def log_marginal(self, evidence: Array, bias: Bias) -> Array:
        def send_up(received: Array, tag: Array) -> tuple[Array, None]:
            message = logsumexp(local[tag] + received[tag][:, None, :], axis=2)
            return received.at[self.parent[tag]].add(message), None

        local = (evidence + self.log_rate).swapaxes(0, 1)
        received = jnp.pad(jnp.stack(bias, axis=-1).swapaxes(0, 1), ((0, 1), (0, 0), (0, 0)))
        return jax.lax.scan(send_up, received, self.order)[0][-1, :, 0]

    def draw_answers(self, key: Array, truth: Array) -> Array:
        of_parent = jnp.pad(truth, ((0, 0), (0, 1)))[:, self.parent]
        item, tags = self.data.item, np.arange(self.data.n_tags)
        return jax.random.categorical(
            key, self.log_confusion[self.data.worker[:, None], tags, of_parent[item], truth[item]]
        )

    def outcomes(self) -> Array:
        return (
            jnp.einsum("tpz,wtpzy->wzy", self.state_prior(), jnp.exp(self.log_confusion))
            / self.data.n_tags
        )


def observe_tags(
    data: TagAnnotations, rate: ArrayLike, confusion: ArrayLike, share: ArrayLike | None = None
) -> None:
    """Observe the ticks in `data`, with each item's true tags summed out.

    Args:
        data: What the program was given.
        rate: The chance that each tag applies, as (tag,), or as (cluster, tag) for a mixture.
        confusion: The chance of (no tick, tick) given (absent, present): (2, 2), or one table a
            worker, or (worker, tag, 2, 2).
        share: The clusters' weights; equal if left out.
    """
    if not isinstance(data, TagAnnotations):
        raise InputError(
            f"observe_tags takes the data from cp.read_tags, not {type(data).__name__}."
        )
    rate, confusion = jnp.atleast_2d(jnp.asarray(rate)), jnp.asarray(confusion)
    share = jnp.ones(len(rate)) / len(rate) if share is None else jnp.asarray(share)
    tables = {(2, 2), (data.n_workers, 2, 2), (data.n_workers, data.n_tags, 2, 2)}
    if rate.shape != (*share.shape, data.n_tags) or confusion.shape not in tables:
        raise InputError(
            f"rate, confusion and share have shapes {rate.shape}, {confusion.shape} and "
            f"{share.shape}. They need (clusters, {data.n_tags}), one of {sorted(tables)}, and "
            "(clusters,)."
        )
    if confusion.ndim < 4:
        confusion = jnp.broadcast_to(confusion, (data.n_workers, 2, 2))[:, None]
    logs = map(safe_log, (share, jnp.stack([1 - rate, rate], axis=-1), confusion))
    numpyro.sample(SITE, MixtureResponses(data, *logs), obs=data.label)
