"""The No-U-Turn sampler, a chain to a core."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers
from numpyro.infer import NUTS

from crowdppl.data.base import Data
from crowdppl.errors import InputError, require_whole
from crowdppl.inference.chains import Origin, Schedule, frequencies, sample_chains
from crowdppl.inference.gradient import numpyro_nuts
from crowdppl.inference.gradient.adaptation import (
    Tuning,
    boldness,
    scales,
    with_scales,
    with_step_size,
)
from crowdppl.inference.gradient.trajectories import Info, Point, transition
from crowdppl.inference.posterior import Posterior, Run, flatten_chains
from crowdppl.inference.programs.density import (
    Layout,
    Weighted,
    log_density,
    unconstrain,
    widths,
)
from crowdppl.inference.programs.resizing import unnamed
from crowdppl.inference.programs.tracing import (
    ANY_KEY,
    Program,
    Unconstrained,
    Values,
    given_values,
    kept_values,
    sites_of,
    trace_at,
)
from crowdppl.likelihoods.base import marginals_in
from crowdppl.likelihoods.enumeration import chances, count_values
from crowdppl.numerics.compiling import compiled
from crowdppl.numerics.loop import chain_keys
from crowdppl.numerics.streams import next_key

SETTINGS = set(inspect.signature(NUTS).parameters) - {"model", "potential_fn"}
JITTER = 0.5  # enough for R-hat to see a chain that is stuck, too little to swap classes


class Settings(NamedTuple):
    """Those of NumPyro's settings that `Kernel` takes. With any other, NumPyro's kernel runs."""

    target_accept_prob: float = 0.88  # about what NumPyro's adaptation ends at, aiming for 0.8
    max_tree_depth: int = 10


class Context(NamedTuple):
    data: Data
    warmup: Array | int
    target: Array | float


class State(NamedTuple):
    key: Array
    count: Array  # of the steps so far. The first has no length, and only finds the gradient
    point: Point
    tuning: Tuning
    info: Info


@dataclass(frozen=True)
class Kernel:
    """NUTS for a program whose sites are all continuous."""

    program: Program
    layout: Layout
    max_depth: int

    def step(self, state: State, context: Context) -> State:
        @jax.value_and_grad
        def potential(position: Array) -> Array:
            return -log_density(self.program, self.layout.split(position), Weighted(context.data))

        (key, count, point, tuning, _), is_first = state, state.count == 0
        step_size = tuning.step_size * jnp.sqrt(boldness(count, context.warmup, context.target))
        stride = jnp.where(is_first, 0, step_size * scales(tuning, count, context.warmup))
        depth = jnp.where(is_first, 1, self.max_depth)
        point, info = transition(potential, key, point, stride, self.max_depth, depth)
        tuning = with_scales(tuning, point, count, context.warmup)
        tuning = with_step_size(tuning, info.acceptance_rate, context.target, count, context.warmup)
        return State(next_key(key), count + 1, point, tuning, info)

    def record(self, state: State, context: Context) -> tuple[tuple[dict, dict], Array | None]:
        sites = self.layout.split(state.point.position)
        values = {name: Unconstrained(x) for name, x in sites.items()}
        trace = trace_at(self.program, context.data, values, ANY_KEY)
        stats = {"lp": -state.point.potential, "step_size": state.tuning.step_size}
        return (kept_values(trace), stats | state.info._asdict()), marginals_in(trace, context.data)


def _first_state(key: np.ndarray, position: np.ndarray, scale: np.ndarray) -> State:
    point = Point(position, np.array(np.inf), 0 * position)
    step_size = np.array(len(position) ** -0.25)  # as suits a standard normal
    tuning = Tuning(step_size, np.zeros((2, len(position))), np.stack([scale**2, scale**-2]))
    return State(key, np.array(0), point, tuning, Info(*map(np.array, (False, 0.0, 0, 0.0))))


@compiled(static=(0, 1))
def _by_strategy(program: Program, strategy: Callable, key: Array, data: Data) -> Values:
    """The latent sites' values under one of NumPyro's `init_to_*` functions."""
    run = handlers.substitute(handlers.seed(program, key), substitute_fn=strategy)
    trace = handlers.trace(run).get_trace(data)
    return {name: x for name, x in kept_values(trace).items() if trace[name]["type"] == "sample"}


def _starts(
    program: Program, data: Data, run: Run, strategy: Callable | None, chains: int
) -> list[Values]:
    if strategy is None:
        return [program.starting_values(data, run)] * chains
    if not callable(strategy):
        raise InputError(
            f"init_strategy takes a function such as init_to_median, not {strategy!r}."
        )
    # As in NumPyro, `init_to_median` stands for `init_to_median()`.
    strategy = strategy if isinstance(strategy, partial) else strategy()
    given, keys = (
        given_values(sites_of(program, data), run.values),
        chain_keys(run.seed, 2 * chains),
    )
    return [_by_strategy(program, strategy, key, data) | given for key in keys[chains:]]


def sample(program: Program, data: Data, run: Run, **options: Any) -> Posterior:
    """`options` are those of a `Schedule`, and the settings of `numpyro.infer.NUTS`.

    Chains start apart, near the vote, unless `run` has values or there is an `init_strategy`.
    """
    settings = {name: options.pop(name) for name in options.keys() & SETTINGS}
    schedule = Schedule.of("NUTS", options, sorted(SETTINGS))
    strategy = settings.pop("init_strategy", None)
    starts = _starts(program, data, run, strategy, schedule.chains)
    if not starts[0]:
        raise InputError("Every site of this model is fixed, so there is nothing to sample.")
    discrete = {name: x.prior for name, x in sites_of(program, data).items() if x.discrete}
    sizes = {name: count_values(name, prior) for name, prior in discrete.items()}
    is_plain = not discrete and settings.keys() <= {*Settings._fields}
    is_plain &= not isinstance(settings.get("max_tree_depth"), tuple)  # one for the warm-up
    origin = Origin(starts, 0.0 if run.values or strategy else JITTER, run.seed)
    sample_from = _sample_from if is_plain else numpyro_nuts.sample_from
    (values, stats), probabilities = sample_from(
        program, data, origin, schedule, settings, run.progress
    )
    means = {name: x.mean(0, float) for name, x in flatten_chains(values).items()}
    for name, prior in discrete.items():
        means[name] = chances(prior, frequencies(values[name], sizes[name]))
    return Posterior(probabilities, means, values, stats, n_iter=schedule.draws)


def _sample_from(
    program: Program,
    data: Data,
    origin: Origin,
    schedule: Schedule,
    settings: Mapping[str, Any],
    progress: bool | None,
) -> tuple[Any, Any]:
    target, max_depth = Settings(**settings)
    require_whole("max_tree_depth", max_depth, 1, Integral)
    if not 0 < target < 1:
        raise InputError(f"target_accept_prob must lie between 0 and 1, not {target!r}.")
    guesses, rng = widths(sites_of(program, data), data), np.random.default_rng(origin.seed)
    layout, data = Layout.of(guesses), jax.device_put(unnamed(data, program.free_axes(data)))
    states = []
    for key, start in origin.by_chain():
        position = layout.joined(unconstrain(program, start, {}, data))
        position += origin.jitter * rng.uniform(-1, 1, position.shape)
        states.append(_first_state(key, position, layout.joined(guesses)))
    kernel = Kernel(program, layout, int(max_depth))
    context = Context(data, schedule.warmup, float(target))
    longer = schedule._replace(warmup=schedule.warmup + 1)  # by the step that has no length
    return sample_chains(kernel, states, context, longer, progress)
