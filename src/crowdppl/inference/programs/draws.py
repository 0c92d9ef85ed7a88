"""A program at draws of its sites, and all that follows from running it there."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import chain, pairwise
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
from jax import Array

from crowdppl.data.base import Data
from crowdppl.inference.conjugate.factors import closed_forms
from crowdppl.inference.posterior import (
    Arrays,
    Posterior,
    affordable_draws,
    flatten_chains,
)
from crowdppl.inference.programs.resizing import unnamed
from crowdppl.inference.programs.tracing import (
    Axes,
    Program,
    Values,
    is_local,
    kept_values,
    local_sites,
    sites_of,
    trace_at,
)
from crowdppl.likelihoods.base import Held, Trace, Votes, likelihood_in, marginals_in
from crowdppl.numerics.compiling import compiled
from crowdppl.numerics.kernels import COMPILER_OPTIONS
from crowdppl.numerics.loop import chain_keys
from crowdppl.numerics.padding import pad

BLOCK_ENTRIES = 2**22  # of output in one block


class AtDraw(NamedTuple):
    """A program at one draw. Any site that the draw lacks comes from its prior."""

    program: Program
    data: Data
    values: Values
    key: Array  # which `split` shares out between the program and the measure

    def trace(self) -> Trace:
        return trace_at(self.program, self.data, self.values, jax.random.split(self.key)[0])

    def likelihood(self) -> tuple[Any, Array]:
        return likelihood_in(self.trace(), self.data)


type Measure = Callable[..., Any]  # of an `AtDraw`, a key and any further arguments


class Draws[Container: Data](ABC):
    """Draws from a generative model's posterior. A point estimate is one draw."""

    data: Container

    @abstractmethod
    def sites(self) -> dict[str, tuple[Axes, np.ndarray]]:
        """Each site's axes beside its values, which are (chain, draw, ...)."""

    @property
    @abstractmethod
    def units(self) -> tuple[str, ...]:
        """What can be left out, the best first. An item's own effect would outlive the item."""

    @abstractmethod
    def pointwise(self, unit: str, whole: Container) -> np.ndarray:
        """`log_likelihood`, with a place for the items without answers too."""

    @abstractmethod
    def stacked(self, measure: Measure) -> np.ndarray:
        """The measure at each draw, along a first axis."""

    @abstractmethod
    def for_new_items(self) -> "ProgramDraws":
        """Without the fitted items' own effects, which then come from their priors."""

    @abstractmethod
    def gathered(self, measure: Measure, seed: int = 0) -> dict[str, np.ndarray]:
        """A measure that gives arrays by name, as (draw, ...). Any tags' axis comes last."""

    @abstractmethod
    def from_prior(self, count: int, seed: int) -> "Draws":
        """Draws of the same sites from their priors."""

    @abstractmethod
    def with_new_effects(self, count: int, seed: int) -> "Draws":
        """With any effects of items or answers from their priors, in about `count` draws."""

    @property
    @abstractmethod
    def programs(self) -> Sequence["ProgramDraws"]:
        """The independent programs behind these draws: one, or one a tag."""

    @abstractmethod
    def truths(self, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Joint draws of a summed-out truth, as (draw, item, ...), and its mean probabilities."""

    def mean(self, measure: Measure) -> np.ndarray:
        return self.stacked(measure).mean(axis=0, dtype=float)

    def of_votes(self, whole: Container, votes: np.ndarray, room: int) -> np.ndarray:
        """Some columns of `log_likelihood` by answer. Calls with one `room` share compiled code."""
        return self.pointwise("answer", whole)[:, votes]

    def log_likelihood(self, unit: str, whole: Container | None = None) -> np.ndarray:
        """Log probability of each item, or of each vote given its item's others: (draw, unit).

        If these are draws from a fold, `whole` is the data with what it held out.
        """
        whole = whole or self.data
        values = self.pointwise(unit, whole)
        if unit != "item" or (is_answered := whole.support()["item"] > 0).all():
            return values
        return values[:, is_answered]


@dataclass(frozen=True, eq=False)
class ProgramDraws(Draws[Data]):
    program: Program
    data: Data
    values: Arrays  # by site: (chain, draw, ...)
    source: Posterior = field(default_factory=Posterior, kw_only=True)  # that they are draws of

    @classmethod
    def of(
        cls, program: Program, data: Data, posterior: Posterior, seed: int, most: int | None
    ) -> Self:
        """The posterior's own draws, or new ones from its closed forms, or else its estimates."""
        if factors := closed_forms(posterior.factors, posterior.estimates):
            size = sum(x.parameter.size for x in factors.values())
            rng, count = np.random.default_rng(seed), min(affordable_draws(size), most or math.inf)
            values = {name: factors[name].values(rng, int(count))[None] for name in sorted(factors)}
        else:
            posterior = posterior.thinned(most) if most else posterior
            values = dict(posterior.draws)
        points = {name: np.asarray(x)[None, None] for name, x in posterior.estimates.items()}
        return cls(program, data, values or points, source=posterior)

    def sites(self) -> dict[str, tuple[Axes, np.ndarray]]:
        sites = sites_of(self.program, self.data)
        return {name: (sites[name].axes, x) for name, x in self.values.items()}

    @property
    def units(self) -> tuple[str, ...]:
        return self.data.UNITS[-1:] if local_sites(self.program, self.data) else self.data.UNITS

    def for_new_items(self) -> Self:
        sites = self.sites().items()
        shared = {name: x for name, (axes, x) in sites if not is_local(axes, self.data)}
        return replace(self, values=shared)

    def pointwise(self, unit: str, whole: Data) -> np.ndarray:
        if unit == "item":
            return replace(self, data=whole).stacked(_item_log_prob)
        return self.stacked(_vote_log_prob, *whole.votes())

    def of_votes(self, whole: Data, votes: np.ndarray, room: int) -> np.ndarray:
        _, vote, group = every = whole.votes()
        slots = np.full(len(group), room)
        slots[votes] = np.arange(len(votes))
        held = Held(*jax.device_put((pad(votes, room), slots[vote])))
        return self.stacked(_held_log_prob, every, held)[:, : len(votes)]

    def gathered(self, measure: Measure, seed: int = 0) -> dict[str, np.ndarray]:
        return stack_blocks(self.blocks(measure, seed=seed), len(self))

    def from_prior(self, count: int, seed: int) -> Self:
        """A `numpyro.param` has no prior, and keeps its fitted value."""
        sites, flat = sites_of(self.program, self.data), flatten_chains(self.values)
        fixed = {name: x[:1] for name, x in flat.items() if sites[name].kind == "param"}
        prior = self.completed(fixed, count, seed)
        return replace(prior, values={name: prior.values[name] for name in flat})

    def completed(self, fixed: Values, count: int, seed: int) -> Self:
        """With these (draw, ...) values repeated, and the other sites drawn from their priors."""
        repeat = math.ceil(count / count_draws(fixed))
        blocks = at_draws(_values, self.program, self.data, fixed, repeat=repeat, seed=seed)
        count = repeat * count_draws(fixed)
        values = {name: x[None] for name, x in stack_blocks(blocks, count).items()}
        return replace(self, values=values, source=Posterior())

    def with_new_effects(self, count: int, seed: int) -> Self:
        if not local_sites(self.program, self.data):
            return self
        return self.completed(flatten_chains(self.for_new_items().values), count, seed)

    @property
    def programs(self) -> Sequence[Self]:
        return [self]

    def truths(self, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        order = np.resize(np.random.default_rng(seed).permutation(len(self)), count)
        chosen = {name: x[order] for name, x in flatten_chains(self.values).items()}
        blocks = at_draws(
            _truth, self.program, self.data, chosen, repeat=count // count_draws(chosen), seed=seed
        )
        drawn, total = [], np.zeros(())
        for truths, probabilities in blocks:
            is_code = truths.dtype.kind == "i"
            drawn.append(truths.astype(np.min_scalar_type(truths.max())) if is_code else truths)
            total = total + probabilities.sum(axis=0, dtype=float)
        return np.concatenate(drawn), total / count

    def __len__(self) -> int:
        return count_draws(flatten_chains(self.values))

    def blocks(self, measure: Measure, *arguments: Any, **settings: int) -> Iterator[Any]:
        flat = flatten_chains(self.values)
        return at_draws(measure, self.program, self.data, flat, *arguments, **settings)

    def stacked(self, measure: Measure, *arguments: Any) -> np.ndarray:
        return stack_blocks(self.blocks(measure, *arguments), len(self))

    def mean(self, measure: Measure) -> np.ndarray:
        sums = (block.sum(axis=0, dtype=float) for block in self.blocks(measure))
        return reduce(np.add, sums) / len(self)


@dataclass(frozen=True, eq=False)
class PartsDraws(ProgramDraws):
    """Draws of a program whose parts were fitted one by one, and its generated quantities."""

    GENERATED_AXES: ClassVar[dict[str, Axes]] = {
        "prevalence": ("class",),
        "accuracy": ("worker",),
        "confusion": ("worker", "true_class", "response"),
    }

    generated: Arrays  # (chain, draw, ...) as `values`
    held: tuple[str, ...]  # the sites that are the same in every draw

    @classmethod
    def joined(
        cls,
        program: Program,
        data: Data,
        posterior: Posterior,
        held: Arrays,
        seed: int,
        most: int | None,
    ) -> Self:
        """A child's sites take its name as a prefix. The posterior's own factors are generated."""
        values = {
            f"{part}_{name}": x
            for at, (part, child) in enumerate(posterior.children.items())
            for name, x in ProgramDraws.of(program, data, child, seed + at, most).values.items()
        }
        shape = min(x.shape[:2] for x in values.values())
        values = {name: x[:, : shape[1]] for name, x in values.items()}
        values |= {name: np.broadcast_to(x, shape + np.shape(x)) for name, x in held.items()}
        rng, factors = (
            np.random.default_rng(seed),
            closed_forms(posterior.factors, posterior.estimates),
        )
        generated = {name: factors[name].values(rng, math.prod(shape)) for name in sorted(factors)}
        generated = {name: x.reshape(shape + x.shape[1:]) for name, x in generated.items()}
        return cls(program, data, values, generated, tuple(held))

    def sites(self) -> dict[str, tuple[Axes, np.ndarray]]:
        own = {name: (self.GENERATED_AXES[name], x) for name, x in self.generated.items()}
        return own | {name: x for name, x in super().sites().items() if name not in self.held}

    def for_new_items(self) -> Self:
        return self

    def from_prior(self, count: int, seed: int) -> Self:
        """Held sites stay, and the generated quantities follow from the others."""
        prior = self.completed({name: self.values[name][0, :1] for name in self.held}, count, seed)
        generated = prior.gathered(_generated)
        return replace(
            prior,
            values={name: prior.values[name] for name in self.values},
            generated={name: generated[name][None] for name in self.generated},
        )


def _generated(draw: AtDraw, key: Array) -> dict[str, Array]:
    outcomes = draw.likelihood()[0].outcomes()  # (worker, class, response)
    answered = outcomes[..., : outcomes.shape[1]]
    return {
        "prevalence": outcomes[0].sum(axis=1),
        "accuracy": answered.trace(axis1=1, axis2=2) / answered.sum(axis=(1, 2)),
        "confusion": outcomes / outcomes.sum(axis=2, keepdims=True),
    }


def _item_log_prob(draw: AtDraw, key: Array) -> Array:
    likelihood, value = draw.likelihood()
    return likelihood.log_prob(value)


def _truth(draw: AtDraw, key: Array) -> tuple[Array, Array]:
    likelihood, value = draw.likelihood()
    return likelihood.draw_truth(key, value)


def _vote_log_prob(draw: AtDraw, key: Array, *votes: Array) -> Array:
    likelihood, value = draw.likelihood()
    return likelihood.vote_log_prob(value, *votes)


def _held_log_prob(draw: AtDraw, key: Array, votes: Votes, held: Held) -> Array:
    likelihood, value = draw.likelihood()
    return likelihood.held_log_prob(value, votes, held)


def count_draws(draws: Any) -> int:
    """The length of the first axis. A program without latent sites has one draw, of nothing."""
    return max(map(len, jax.tree.leaves(draws)), default=1)


def at_draws(
    measure: Measure,
    program: Program,
    data: Data,
    draws: Values,
    *arguments: Any,
    repeat: int = 1,
    seed: int = 0,
) -> Iterator[Any]:
    """Yield the measure for blocks of (draw, ...) values, stacked on a first axis.

    It is NumPyro's `Predictive`, except that memory does not grow with the draws.
    """
    n_draws = count_draws(draws)
    total = n_draws * repeat
    keys = chain_keys(seed, total)
    data, arguments = jax.device_put((unnamed(data, program.free_axes(data)), arguments))

    def inputs(index: np.ndarray | int) -> tuple:
        chosen = jax.tree.map(lambda values: values[index % n_draws], dict(draws))
        return measure, program, data, chosen, keys[index % total], arguments

    one = inputs(0)
    leaves = jax.tree.leaves((_at_draw.eval_shape(*one), one[3]))
    n_blocks = math.ceil(total / max(BLOCK_ENTRIES // sum(x.size for x in leaves), 1))
    size = math.ceil(total / n_blocks)
    # Each block is computed while the caller works on the one before.
    started = (_at_block(*inputs(first + np.arange(size))) for first in range(0, total, size))
    for at, (block, _) in enumerate(pairwise(chain(started, [None]))):
        yield jax.tree.map(lambda x, left=total - at * size: x[:left], jax.device_get(block))


@partial(jax.jit, static_argnums=(0, 1))
def _at_draw(
    measure: Measure, program: Program, data: Data, values: Values, key: Array, arguments: tuple
) -> Any:
    """Jitted so that one trace gives the sizes of a block, and then its code."""
    return measure(AtDraw(program, data, values, key), jax.random.split(key)[1], *arguments)


@compiled(static=(0, 1), options=COMPILER_OPTIONS)
def _at_block(
    measure: Measure, program: Program, data: Data, draws: Values, keys: Array, arguments: tuple
) -> Any:
    return jax.lax.map(lambda x: _at_draw(measure, program, data, *x, arguments), (draws, keys))


def stack_blocks(blocks: Iterator[Any], n_draws: int) -> Any:
    """Join what `at_draws` yields, without holding it twice."""
    stacked, done = None, 0
    for block in blocks:
        if stacked is None:
            stacked = jax.tree.map(lambda x: np.empty((n_draws, *x.shape[1:]), x.dtype), block)
        for store, part in zip(jax.tree.leaves(stacked), jax.tree.leaves(block), strict=True):
            store[done : done + len(part)] = part
        done += count_draws(block)
    return stacked


def complete(program: Program, data: Data, latent: Values) -> tuple[Arrays, np.ndarray | None]:
    """Add the deterministic sites to (draw, ...) values, and average any items' posteriors."""
    blocks = at_draws(_values_and_marginals, program, data, latent)
    return gather_completed(blocks, count_draws(latent))


def gather_completed(blocks: Iterator[tuple], n_draws: int) -> tuple[Arrays, np.ndarray | None]:
    """Join blocks of sites' values, and average the blocks of posteriors beside them."""
    kept, mean = [], None
    for values, marginals in blocks:
        kept.append(values)
        if marginals is not None:
            mean = marginals.sum(0, float) / n_draws + (0 if mean is None else mean)
    return stack_blocks(iter(kept), n_draws), mean


def with_deterministic(program: Program, data: Data, latent: Values) -> Arrays:
    """The first half of `complete`, in which XLA drops the likelihood."""
    return stack_blocks(at_draws(_values, program, data, latent), count_draws(latent))


def _values(draw: AtDraw, key: Array) -> dict[str, Array]:
    return kept_values(draw.trace())


def _values_and_marginals(draw: AtDraw, key: Array) -> tuple[dict, Array | None]:
    trace = draw.trace()
    return kept_values(trace), marginals_in(trace, draw.data)
