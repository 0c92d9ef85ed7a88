"""Workers' BIO tags, with the chain of true tags summed out."""

import jax
import jax.numpy as jnp
import numpyro
from jax import Array

from crowdppl.data.spans import Spans
from crowdppl.likelihoods.base import SITE, Likelihood
from crowdppl.numerics.kernels import sum_by
from crowdppl.numerics.lattice import FLOOR


def observe_spans(data: Spans, transition: Array, log_tables: Array) -> None:
    """Observe the workers' tags.

    Args:
        data: From `cp.read_spans`.
        transition: (tag, next tag) probabilities of the truth. An item starts as if after `O`.
        log_tables: (worker, their previous tag, their tag, true tag) log probabilities. The
            second axis may have length 1.
    """
    numpyro.sample(SITE, TagChain(data, transition, log_tables), obs=data.label)


class TagChain(Likelihood):
    """A hidden Markov model, run once along all the tokens and restarted at each item."""

    def __init__(self, data: Spans, transition: Array, log_tables: Array) -> None:
        self.data, self.transition, self.log_tables = data, transition, jnp.asarray(log_tables)
        self.is_first = jnp.zeros(data.n_tokens, bool).at[data.first_token].set(True)
        super().__init__((data.n_answers,))

    def _by_answer(self, value: Array) -> Array:
        """As (answer, true tag)."""
        previous = jnp.roll(value, 1) * self.data.follows % self.log_tables.shape[1]
        return self.log_tables[self.data.worker, previous, value]

    def _by_token(self, by_answer: Array) -> Array:
        data, gold = self.data, self.data.gold[:, None]
        evidence = sum_by(data.token, data.weight[:, None] * by_answer, data.n_tokens)
        return jnp.where((gold < 0) | (gold == jnp.arange(data.n_tags)), evidence, -1e30)

    def _forward(self, evidence: Array, is_first: Array) -> Array:
        """The log probability of each step's answers, given those before it."""

        def step(beliefs: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            weights, restarts = inputs
            joint = weights * jnp.where(restarts, self.transition[0], beliefs @ self.transition)
            return joint / joint.sum(), joint.sum()

        top = jax.lax.stop_gradient(evidence.max(axis=1))
        weights = jnp.maximum(jnp.exp(evidence - top[:, None]), FLOOR)
        return top + jnp.log(jax.lax.scan(step, self.transition[0], (weights, is_first))[1])

    def log_prob(self, value: Array) -> Array:
        terms = self._forward(self._by_token(self._by_answer(value)), self.is_first)
        return sum_by(self.is_first.cumsum() - 1, terms, self.data.n_items)

    def vote_log_prob(self, value: Array, weight: Array, vote: Array, item: Array) -> Array:
        """A vote is a reading. Each is given the others' answers on the tokens that it covers."""
        data, own = self.data, self._by_answer(value)
        others = self._by_token(own)[data.token] - data.weight[:, None] * own
        both = jnp.stack([others + weight[:, None] * own, others])
        with_own, without = jax.vmap(self._forward, (0, None))(both, ~data.follows)
        return sum_by(vote, with_own - without, len(item))

    def probabilities(self, value: Array) -> None:
        """An item has no table of them. `ChainProgram.predict` gives each span's."""

    def anchored_log_prob(self, value: Array, beliefs: Array) -> Array:
        return self.log_prob(value)

    def simulate(self, key: Array) -> tuple[Array, Array]:
        """A true tag for each token, and a tag for each answer."""

        def walk(key: Array, logits: Array, rows: Array, follows: Array) -> Array:
            """`logits` are (row, previous tag, tag)."""

            def step(previous: Array, inputs: tuple[Array, Array, Array]) -> tuple[Array, Array]:
                row, goes_on, noise = inputs
                tag = (logits[row, previous * goes_on % logits.shape[1]] + noise).argmax()
                return tag, tag

            noise = jax.random.gumbel(key, (len(rows), self.data.n_tags))
            return jax.lax.scan(step, jnp.zeros((), int), (rows, follows, noise))[1]

        data, keys = self.data, jax.random.split(key)
        truth = walk(
            keys[0], jnp.log(self.transition)[None], jnp.zeros(data.n_tokens, int), ~self.is_first
        )
        tables = jnp.moveaxis(self.log_tables, 3, 1).reshape(-1, *self.log_tables.shape[1:3])
        return truth, walk(
            keys[1], tables, data.worker * data.n_tags + truth[data.token], data.follows
        )
