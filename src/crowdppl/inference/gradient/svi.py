"""Stochastic variational inference, on all the data or on minibatches, with a stopping rule."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import optim
from numpyro.infer import SVI, Trace_ELBO
from numpyro.infer.autoguide import AutoNormal

from crowdppl.data.answers import Answers
from crowdppl.data.base import Data
from crowdppl.errors import InputError, require_whole
from crowdppl.inference.gradient import minibatches, small_svi
from crowdppl.inference.gradient.guides import Drawn, Guided, Normals, Start, draw_guided
from crowdppl.inference.gradient.minibatches import Batch, Batches
from crowdppl.inference.gradient.potential import Potential
from crowdppl.inference.gradient.small_svi import WINDOW, learning_rate
from crowdppl.inference.posterior import SUMMARY_DRAWS, Posterior, Run, affordable_draws
from crowdppl.inference.programs.density import Padding, Weighted, widths
from crowdppl.inference.programs.draws import complete, with_deterministic
from crowdppl.inference.programs.tracing import (
    ANY_KEY,
    Program,
    Values,
    every_site,
    local_sites,
    require_continuous,
    sites_of,
    trace_at,
)
from crowdppl.numerics.compiling import compiled
from crowdppl.numerics.loop import Progress, Solution, as_arrays, chain_keys, iterate

ELBO = Trace_ELBO()  # one object, so that fits share compiled code
MOST_STEPS, MOST_PASSES = 10_000, 200  # by default, whichever is more
PROBABILITY_DRAWS = 32  # after minibatches; each costs a pass over the data
LOCAL_DECAYS = 0.5, 0.95


class LocalAdam(NamedTuple):
    """Adam (Kingma and Ba 2015) for a site whose rows each move once a pass.

    NumPyro's optimisers hide their moments, from which a batch must take its own rows.
    """

    params: Any
    mean: Any
    square: Any

    @classmethod
    def at(cls, params: Any) -> "LocalAdam":
        return cls(params, *[jax.tree.map(jnp.zeros_like, params)] * 2)

    def updated(self, gradient: Any, passes: Array) -> "LocalAdam":
        (first, second), rate = LOCAL_DECAYS, 0.3 / (1 + passes / 10)
        mean = jax.tree.map(lambda x, g: first * x + (1 - first) * g, self.mean, gradient)
        square = jax.tree.map(lambda x, g: second * x + (1 - second) * g**2, self.square, gradient)

        def moved(x: Array, mean: Array, square: Array) -> Array:
            spread = jnp.sqrt(square / (1 - second ** (passes + 1))) + 1e-8
            return x - rate * mean / (1 - first ** (passes + 1)) / spread

        return LocalAdam(jax.tree.map(moved, self.params, mean, square), mean, square)


class Whole(NamedTuple):
    """All the data, as their own only batch."""

    part: Weighted

    @property
    def data(self) -> Data:
        return self.part.data

    def take(self, step: Any) -> Batch:
        return Batch(self.part, {})


class Context(NamedTuple):
    key: Array
    start: Start
    source: Whole | Batches


class State(NamedTuple):
    step: Array
    shared: Any  # the optimiser's state
    local: Values  # Adam's state for each site that batches share out
    mean: Values  # of the shared parameters, over this window
    window_loss: Array
    last_window_loss: Array


@dataclass(frozen=True)
class Step:
    family: Normals | Guided
    optimizer: Any
    n_batches: int

    @property
    def optim(self) -> Any:
        # 1 / (1 - b2) spans several passes, since a rare worker has a gradient in few batches.
        memory = max(1000, 4 * self.n_batches)
        default = optim.Adam(learning_rate, b2=1 - 1 / memory)
        return SVI(None, None, self.optimizer or default, None).optim  # which wraps Optax's too

    @property
    def window(self) -> int:
        """Whole passes, over which the batches' own noise cancels."""
        return math.ceil(WINDOW / self.n_batches) * self.n_batches

    def __call__(self, state: State, context: Context) -> tuple[State, Progress]:
        part, rows = context.source.take(state.step)
        own = {name: jax.tree.map(itemgetter(rows[name]), x) for name, x in state.local.items()}
        shared = self.optim.get_params(state.shared)
        params = shared | {name: x.params for name, x in own.items()}
        key = context.key + state.step.astype(context.key.dtype)
        loss, gradient = self.family.gradient(params, key, part, context.start)

        def moved() -> tuple[Any, Values]:
            passes = state.step // self.n_batches
            return (
                self.optim.update({name: gradient[name] for name in shared}, state.shared),
                {name: x.updated(gradient[name], passes) for name, x in own.items()},
            )

        # With `where`, XLA would compile the gradient once more for each array that it updates.
        is_finite = jnp.isfinite(sum(map(jnp.sum, jax.tree.leaves(gradient)), loss))
        after, rows_after = jax.lax.cond(is_finite, moved, lambda: (state.shared, own))
        local = {
            name: jax.tree.map(partial(_put, rows[name]), state.local[name], x)
            for name, x in rows_after.items()
        }

        count = state.step % self.window + 1
        mean = jax.tree.map(
            lambda old, x: old + (x - old) / count, state.mean, self.optim.get_params(after)
        )
        window = state.window_loss + (jnp.where(is_finite, loss, 0) - state.window_loss) / count
        full = count == self.window
        gain = jnp.maximum(state.last_window_loss - window, 0) / jnp.abs(window)
        last = jnp.where(full, window, state.last_window_loss)
        new = State(state.step + 1, after, local, mean, window, last)
        return new, Progress(jnp.where(full, gain, jnp.inf), -loss)


def _put(rows: tuple, whole: Array, part: Array) -> Array:
    return whole.at[rows].set(part, mode="drop")


@compiled(static=0)
def _first_state(step: Step, context: Context) -> tuple[Any, Values, Values]:
    part, rows = context.source.take(0)
    params = step.family.first(context.key, context.start, context.source.data, part)
    shared = {name: x for name, x in params.items() if name not in rows}
    local = {name: LocalAdam.at(x) for name, x in params.items() if name in rows}
    return step.optim.init(shared), local, shared


class Settings(NamedTuple):
    guide: Callable | None
    optimizer: Any
    loss: Any
    max_iter: int | None
    tol: float
    draws: int


def family_for(
    program: Program, data: Data, settings: Settings, *, batched: bool
) -> Normals | Guided:
    guide, sites = settings.guide, sites_of(program, data)
    if not (guide is None or callable(guide)):
        raise InputError(f"guide takes a function or a class such as AutoNormal, not {guide!r}.")
    require_continuous(sites)
    if not (guide or settings.loss or any(site.kind == "param" for site in sites.values())):
        return Normals(program, mirrored=batched)
    if batched and (local := local_sites(program, data)):
        raise InputError(
            f"{local[0]!r} has a value for each item or answer. With batch_size, such a site needs "
            "the default guide and loss, and a model without a numpyro.param."
        )
    return Guided(program, guide or AutoNormal, settings.loss or ELBO)


def _optimise(
    family: Normals | Guided, context: Context, n_batches: int, settings: Settings, run: Run
) -> Solution:
    """Step until a window gains under `tol` of the loss. The state is the parameters by site."""
    if isinstance(family, Guided) and not isinstance(family.guide, type):
        # A guide's first call must not be under jit.
        trace_at(family.guide, context.source.take(0).part.data, {}, jnp.asarray(ANY_KEY))
    step, context = Step(family, settings.optimizer, n_batches), as_arrays(context)
    shared, local, mean = _first_state(step, context)
    solution = iterate(
        step,
        State(0, shared, local, mean, 0.0, np.inf),
        context,
        max_iter=settings.max_iter or max(MOST_STEPS, MOST_PASSES * n_batches),
        tol=settings.tol,
        progress=run.progress,
    )
    local = {name: x.params for name, x in solution.state.local.items()}
    return solution._replace(state=jax.device_get(solution.state.mean | local))


def _scales(program: Program, data: Data) -> dict[str, np.ndarray]:
    """A scale that starts too wide has huge gradients, which slow Adam for a thousand steps."""
    guesses = widths(every_site(program, data), data)
    return {name: np.minimum(width / 3, 0.1) for name, width in guesses.items()}


def _drawn(
    family: Normals | Guided, params: Values, context: Context, data: Data, count: int, seed: int
) -> Drawn:
    if isinstance(family, Normals):
        return family.draws(params, count, seed)
    sites = sites_of(family.program, data)
    names = tuple(name for name, site in sites.items() if site.kind != "deterministic")
    keys, part = chain_keys(seed, count + 1)[1:], context.source.take(0).part
    return jax.device_get(draw_guided(family, names, params, keys, context.start, part))


def fit(
    program: Program,
    data: Data,
    run: Run,
    *,
    guide: Callable | None = None,
    optimizer: Any = None,
    loss: Any = None,
    batch_size: int | None = None,
    max_iter: int | None = None,
    tol: float = 1e-5,
    draws: int | None = None,
) -> Posterior:
    """`guide` is a NumPyro guide or an `AutoGuide` class; independent normals by default.

    With `batch_size`, each step sees that many items, and a large model keeps fewer `draws`.
    """
    settings = Settings(guide, optimizer, loss, max_iter, tol, draws or SUMMARY_DRAWS)
    if batch_size is None:
        return _fit_whole(program, data, settings, run)
    require_whole("batch_size", batch_size, 1, Integral)
    if not isinstance(data, Answers):
        raise InputError("batch_size needs answers that are each about one item. Leave it out.")
    size = sum(math.prod(site.shape) for site in sites_of(program, data).values())
    settings = settings._replace(draws=draws or affordable_draws(size))
    return _fit_in_batches(program, data, settings, run, int(batch_size))


def _fit_whole(program: Program, data: Data, settings: Settings, run: Run) -> Posterior:
    family = family_for(program, data, settings, batched=False)
    size = sum(x.size for x in _scales(program, data).values())
    is_default = isinstance(family, Normals) and settings.optimizer is None
    if is_default and 0 < size <= small_svi.MOST_PARAMETERS:
        return _fit_small(Normals(program, mirrored=False), data, settings, run)
    # A guide of the user's may hold arrays of the data's own sizes.
    padding = Padding(program, data, program.free_axes(data) if isinstance(family, Normals) else ())
    values, scales = program.starting_values(data, run), _scales(program, data)
    sizes = {name: x.size for name, x in scales.items()}
    start = Start(padding.lengthened(values), padding.lengthened(scales), sizes)
    context = Context(chain_keys(run.seed, 1)[0], start, Whole(padding.part))
    solution = _optimise(family, context, 1, settings, run)
    params = padding.trimmed(solution.state) if isinstance(family, Normals) else solution.state
    latent, log_guide = _drawn(family, params, context, data, settings.draws, run.seed)
    values, probabilities = complete(program, padding.part.data, padding.lengthened(latent, 1))
    real = None if probabilities is None else probabilities[: data.n_items]
    return _posterior(real, Drawn(padding.trimmed(values, 1), log_guide), solution)


def _fit_small(family: Normals, data: Data, settings: Settings, run: Run) -> Posterior:
    program = family.program
    potential = Potential(program, data, {}, program.start(data, run).beliefs)
    layout, max_iter = potential.layout, settings.max_iter or MOST_STEPS
    centre = potential.unconstrained(program.starting_values(data, run))
    scale = layout.joined(_scales(program, data))
    solution = small_svi.optimise(potential, centre, scale, run, max_iter, settings.tol)
    latent, log_guide = family.draws(layout.split(solution.state), settings.draws, run.seed)
    positions = np.hstack([latent[x].position.reshape(settings.draws, -1) for x in layout.names])
    values, probabilities = small_svi.complete(potential, positions)
    real = None if probabilities is None else probabilities[: data.n_items]
    return _posterior(real, Drawn(potential.padding.trimmed(values, 1), log_guide), solution)


def _fit_in_batches(
    program: Program, data: Answers, settings: Settings, run: Run, size: int
) -> Posterior:
    """Fit by batches of `size` items, from a start that a pilot of the data gives."""
    family = family_for(program, data, settings, batched=True)
    batches = minibatches.partition(program, data, size, run.seed)
    start = Start(minibatches.piloted(program, data, run), _scales(program, data), {})
    context = Context(chain_keys(run.seed, 1)[0], start, batches)
    solution = _optimise(family, context, len(batches), settings, run)
    draw = partial(_drawn, family, solution.state, context, data, seed=run.seed)
    few = draw(PROBABILITY_DRAWS).values
    probabilities = minibatches.probabilities(program, as_arrays(batches), few)
    latent, log_guide = draw(settings.draws)
    drawn = Drawn(with_deterministic(program, data, latent), log_guide)
    return _posterior(probabilities, drawn, solution)


def _posterior(probabilities: np.ndarray | None, drawn: Drawn, solution: Solution) -> Posterior:
    values = drawn.values
    return Posterior(
        probabilities,
        estimates={name: x.mean(0, float) for name, x in values.items()},
        draws={name: x[None] for name, x in values.items()},
        log_guide=np.asarray(drawn.log_density)[None],
        objective=solution.objective,
        n_iter=len(solution.objective),
        converged=solution.converged,
    )
