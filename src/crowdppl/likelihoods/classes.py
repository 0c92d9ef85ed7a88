"""`observe`: the likelihood of a crowd's answers, with each item's truth summed out."""

from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.nn import logsumexp
from jax.typing import ArrayLike

from crowdppl.data.annotations import Annotations
from crowdppl.data.one_class import OneClass
from crowdppl.errors import InputError
from crowdppl.likelihoods.base import SITE, Held, Likelihood, Votes
from crowdppl.numerics.kernels import rows_of, sum_by

TINY = 1e-30

type LogRows = Callable[[Array], Array]  # responses (answer,) -> log probabilities (answer, state)


def safe_log(probability: ArrayLike) -> Array:
    """A log whose value and gradient stay finite at 0."""
    return jnp.log(jnp.maximum(probability, TINY))


def by_cell(log_tables: Array) -> Array:
    """(table, state, response) -> (table and response, state), to look answers up in."""
    # Without the barrier, XLA would compute an entry anew for each answer that reads it.
    return jax.lax.optimization_barrier(log_tables.swapaxes(1, 2).reshape(-1, log_tables.shape[1]))


def gold_offsets(gold: ArrayLike, readout: ArrayLike) -> Array:
    """Log probability of each item's gold label in each state, and 0 where it has none."""
    readout = jnp.asarray(readout)
    return jnp.concatenate([jnp.log(readout.T), jnp.zeros((1, len(readout)))])[gold]


class Responses(Likelihood):
    """Answers that are independent given their item's hidden state, most often its class."""

    support = dist.constraints.independent(dist.constraints.nonnegative_integer, 1)

    def __init__(
        self,
        data: Annotations,
        log_prevalence: Array,  # (state,) or (item, state)
        log_rows: LogRows,
        readout: Array,  # (state, class)
        worker_tables: Array | None,  # (worker, state, response), where answers share them
    ) -> None:
        self.data, self.log_rows, self.readout = data, log_rows, readout
        self.log_prevalence = jnp.broadcast_to(log_prevalence, (data.n_items, len(readout)))
        self.worker_tables = worker_tables
        super().__init__((data.n_answers,))

    def evidence(self, value: Array) -> Array:
        """Log probability of each item's answers given each state, as (item, state)."""
        weighted = self.data.weight[:, None] * self.log_rows(value)
        return sum_by(self.data.item, weighted, self.data.n_items)

    def log_joint(self, value: Array) -> Array:
        """Log probability of each item's answers, its gold label and each state."""
        return (
            self.log_prevalence + self.evidence(value) + gold_offsets(self.data.gold, self.readout)
        )

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        return logsumexp(self.log_joint(value), axis=-1)

    def probabilities(self, value: Array) -> Array:
        return jax.nn.softmax(self.log_joint(value)) @ self.readout

    def anchored_log_prob(self, value: Array, beliefs: Array) -> Array:
        state_given_class = self.readout / self.readout.sum(0)
        return (beliefs @ state_given_class.T * (self.log_prevalence + self.evidence(value))).sum(
            -1
        )

    def vote_log_prob(self, value: Array, weight: Array, vote: Array, item: Array) -> Array:
        rows = self.log_rows(value)
        counted = sum_by(vote, self.data.weight[:, None] * rows, len(item))
        others = jax.nn.log_softmax(rows_of(self.log_joint(value), item) - counted)
        return logsumexp(others + sum_by(vote, weight[:, None] * rows, len(item)), axis=-1)

    def held_log_prob(self, value: Array, votes: Votes, held: Held) -> Array:
        """All the other votes count as one more, which is dropped."""
        weight, _, item = votes
        return self.vote_log_prob(value, weight, held.slot, jnp.append(item[held.vote], 0))[:-1]

    def log_tables(self) -> Array:
        """Log probability of every response, as (answer, state, response)."""

        def rows(response: Array) -> Array:
            return self.log_rows(jnp.full(self.data.n_answers, response))

        return jax.vmap(rows, out_axes=-1)(jnp.arange(self.data.n_responses))

    def outcomes(self) -> Array:
        """Each worker's chance of each true class and response, as (worker, class, response)."""
        data, prevalence = self.data, jnp.exp(self.log_prevalence).mean(0)
        tables = self.worker_tables
        if tables is None:
            tables = sum_by(data.worker, jnp.exp(self.log_tables()), data.n_workers)
            answers = sum_by(data.worker, jnp.ones((data.n_answers, 1, 1)), data.n_workers)
            tables = jnp.where(answers > 0, tables / answers.clip(1), 1 / data.n_responses)
        return jnp.einsum("s,sk,wsr->wkr", prevalence, self.readout, tables)

    def simulate(self, key: Array) -> tuple[Array, Array]:
        state_key, class_key, response_key = jax.random.split(key, 3)
        data = self.data
        log_prior = self.log_prevalence + gold_offsets(data.gold, self.readout)
        state = _categorical(state_key, log_prior)
        truth = jax.random.categorical(class_key, jnp.log(self.readout)[state])
        if self.worker_tables is None:
            logits = self.log_tables()[jnp.arange(data.n_answers), state[data.item]]
        else:
            log_tables = jax.lax.optimization_barrier(jnp.log(self.worker_tables))
            logits = log_tables[data.worker, state[data.item]]
        truth = jnp.where(data.gold < 0, truth, data.gold)
        return truth, _categorical(response_key, logits)


def _categorical(key: Array, logits: Array) -> Array:
    """`jax.random.categorical`, whose noise XLA would make one number at a time in the `argmax`."""
    noise = jax.lax.optimization_barrier(jax.random.gumbel(key, logits.shape, logits.dtype))
    return jnp.argmax(logits + noise, axis=-1)


def observe(
    data: Annotations,
    prevalence: ArrayLike,
    confusion: ArrayLike | LogRows,
    *,
    readout: ArrayLike | None = None,
    per: Literal["worker", "answer"] | None = None,
) -> None:
    """Observe the answers in `data`, with each item's true class summed out.

    Args:
        data: What the program was given.
        prevalence: Class probabilities, as (class,) or (item, class).
        confusion: The chance of each response given the true class: one (class, response) table,
            or one a worker, or one an answer. For speed it may be a function from the answers'
            responses to their log probabilities, as (answer, class).
        readout: For hidden states other than the classes, the class probabilities of each state.
            `prevalence` and `confusion` then run over states.
        per: What the first axis of `confusion` runs over, should both sizes be equal.

    Where the data have abstentions and `confusion` has no columns for them, the site `abstention`
    is added: each worker's chance, by true class, of answering and of each abstention.
    """
    if not isinstance(data, Annotations):
        raise InputError(
            "observe takes the data from cp.read. Its siblings for other data are "
            "cp.observe_tags, cp.observe_candidates and cp.observe_distributions."
        )
    readout = jnp.eye(data.n_classes) if readout is None else jnp.asarray(readout)
    n_states = len(readout)
    prevalence = checked_prevalence(data, prevalence, n_states)
    if callable(confusion):
        tables, log_rows, n_columns = None, confusion, data.n_classes
    else:
        tables, log_rows = _look_up(data, jnp.asarray(confusion), n_states, per)
        n_columns = np.shape(confusion)[-1]
    if n_columns < data.n_responses:
        tables, log_rows = _with_abstentions(data, tables, log_rows, readout)
    responses = Responses(data, safe_log(prevalence), log_rows, readout, tables)
    numpyro.sample(SITE, responses, obs=data.label)


def checked_prevalence(
    data: OneClass, prevalence: ArrayLike, n_states: int, name: str = "prevalence"
) -> Array:
    prevalence = jnp.asarray(prevalence)
    if prevalence.shape not in {(n_states,), (data.n_items, n_states)}:
        raise InputError(
            f"{name} has shape {prevalence.shape}; "
            f"it needs ({n_states},) or ({data.n_items}, {n_states})."
        )
    return prevalence


def _look_up(
    data: Annotations, confusion: Array, n_states: int, per: str | None
) -> tuple[Array | None, LogRows]:
    if confusion.ndim == 2:
        confusion = jnp.broadcast_to(confusion, (data.n_workers, *confusion.shape))
    sizes = {"worker": data.n_workers, "answer": data.n_answers}
    fitting = [
        unit
        for unit, size in sizes.items()
        for columns in (data.n_classes, data.n_responses)
        if per in (None, unit) and confusion.shape == (size, n_states, columns)
    ]
    if not fitting:
        raise InputError(
            f"confusion has shape {confusion.shape}; it needs ({n_states}, {data.n_classes}) "
            f"after a first axis of {data.n_workers} workers, {data.n_answers} answers, or none."
        )
    by_worker = fitting[0] == "worker"
    first_cell = (data.worker if by_worker else jnp.arange(data.n_answers)) * confusion.shape[-1]
    cells = by_cell(safe_log(confusion))
    return confusion if by_worker else None, lambda label: rows_of(cells, first_cell + label)


def _with_abstentions(
    data: Annotations, tables: Array | None, log_rows: LogRows, readout: Array
) -> tuple[Array | None, LogRows]:
    k = data.n_classes
    workers = numpyro.plate("worker/abstention", data.n_workers, dim=-2)
    with workers, numpyro.plate("true_class/abstention", k, dim=-1):
        abstention = numpyro.sample("abstention", dist.Dirichlet(np.ones(data.n_responses - k + 1)))
    log_abstention = safe_log(abstention)
    choice = log_choices(log_abstention, readout)

    def extended(label: Array) -> Array:
        answered = label < k
        chosen = choice[data.worker, :, jnp.where(answered, 0, label - k + 1)]
        return chosen + jnp.where(answered[:, None], log_rows(jnp.where(answered, label, 0)), 0)

    if tables is not None:
        tables = jnp.exp(with_abstentions(safe_log(tables), log_abstention, readout))
    return tables, extended


def log_choices(log_abstention: Array, readout: Array) -> Array:
    """From (worker, class, choice) to (worker, state, choice). Choice 0 is to answer."""
    return logsumexp(log_abstention[:, None], axis=2, b=readout[..., None])


def with_abstentions(log_tables: Array, log_abstention: Array, readout: Array) -> Array:
    """Widen (worker, state, class) tables: p(class) = p(answering) p(class | answering)."""
    choice = log_choices(log_abstention, readout)
    return jnp.concatenate([choice[..., :1] + log_tables, choice[..., 1:]], axis=-1)
