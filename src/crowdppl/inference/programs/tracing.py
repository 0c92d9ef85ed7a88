"""Looking inside a NumPyro program, and running it again at posterior draws."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers
from numpyro.distributions import Distribution, biject_to

from crowdppl.errors import InputError, choices
from crowdppl.inference.programs.resizing import unnamed
from crowdppl.likelihoods.classes import Likelihood
from crowdppl.numerics.loop import chain_keys

type Values = Mapping[str, Any]
type Axes = tuple[str | None, ...]

REPLAY_ENTRIES = 2**22  # of output in one block
ANY_KEY = chain_keys(0, 1)[0]  # for a run that draws nothing


class Program(Protocol):
    """A NumPyro program of the data. Equal programs share compiled code."""

    def __call__(self, data: Any, /) -> None: ...

    def free_axes(self, data: Any, /) -> set[str]:
        """The axes of the data that can be renamed and padded without changing what it means."""
        ...


class Site(NamedTuple):
    kind: str  # "sample", "param", "deterministic" or "observed"
    shape: tuple[int, ...]
    axes: Axes
    event_dim: int = 0
    prior: Distribution | None = None  # traced, unless it was built from NumPy arrays
    free_shape: tuple[int, ...] | None = None  # in unconstrained space, for a continuous sample

    @property
    def discrete(self) -> bool:
        return self.kind == "sample" and self.free_shape is None


class Free(NamedTuple):
    """A site's value in unconstrained space."""

    position: Any


def trace_at(program: Callable, data: Any, values: Values | None, key: Any) -> dict[str, dict]:
    """Run the program with latent sites set to `values`. Any others are drawn from their priors.

    With None they are all zeros, since tracing a sampler takes longer than a small fit.
    """

    def given(site: dict) -> Any:
        is_latent = site["type"] == "sample" and not site["is_observed"]
        if values is None and is_latent:
            shape = site["fn"].shape(site["kwargs"]["sample_shape"])
            return jnp.zeros(shape, int if site["fn"].support.is_discrete else float)
        value = (values or {}).get(site["name"]) if is_latent or site["type"] == "param" else None
        return biject_to(site["fn"].support)(value.position) if isinstance(value, Free) else value

    run = handlers.substitute(handlers.seed(program, key), substitute_fn=given)
    return handlers.trace(run).get_trace(data)


def shaped_for(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A value that the user gave for a site, at the site's full shape."""
    try:
        return np.broadcast_to(value, shape)
    except ValueError as error:
        raise InputError(
            f"{name} has shape {np.shape(value)}, but the data need {shape}."
        ) from error


def given_values(sites: Mapping[str, Site], values: Values) -> dict[str, np.ndarray]:
    """Check the starting values that the user gave, and bring them to their sites' shapes."""
    settable = [name for name, site in sites.items() if site.kind in {"sample", "param"}]
    for name in values.keys() - settable:
        raise InputError(f"init sets {name!r}, which is not a site. {choices(name, settable)}")
    return {
        name: shaped_for(name, x, sites[name].shape).astype(int if sites[name].discrete else float)
        for name, x in values.items()
    }


def require_continuous(sites: Mapping[str, Site]) -> None:
    """For engines that only follow gradients, which would leave a discrete site where it starts."""
    for name in (name for name, site in sites.items() if site.discrete):
        raise InputError(
            f"The site {name!r} is discrete, and this method moves only continuous ones. "
            "Use method='nuts', which takes Gibbs steps for it."
        )


def likelihood_in(trace: Mapping[str, dict]) -> tuple[Any, Array]:
    """The program's likelihood, and the value it observes."""
    for site in trace.values():
        if isinstance(site.get("fn"), Likelihood):
            return site["fn"], site["value"]
    raise InputError("A model must call cp.observe or a sibling once, outside every plate.")


def is_kept(site: dict) -> bool:
    """Whether a site belongs in a posterior."""
    if site["type"] == "sample":
        return not site["is_observed"] and not isinstance(site["fn"], Likelihood)
    return site["type"] in {"param", "deterministic"}


def kept_values(trace: Mapping[str, dict]) -> dict[str, Array]:
    return {name: site["value"] for name, site in trace.items() if is_kept(site)}


def axis_of(plate: Any) -> str:
    """NumPyro's guides want one position for each plate name, so "worker/x" is also the workers."""
    return plate.name.partition("/")[0]


def _described(site: dict, n_items: int) -> Site:
    shape = np.shape(site["value"])
    if site["type"] != "sample":
        return Site(site["type"], shape, (None,) * len(shape))
    prior = site["fn"]
    if isinstance(prior, Likelihood):
        return Site("observed", (n_items,), ("item",))
    shape = np.broadcast_shapes(shape, prior.shape())
    plates = {frame.dim - prior.event_dim: axis_of(frame) for frame in site["cond_indep_stack"]}
    axes = tuple(map(plates.get, range(-len(shape), 0)))
    if site["is_observed"]:
        return Site("observed", shape, axes, prior.event_dim)
    free = None if prior.support.is_discrete else biject_to(prior.support).inverse_shape(shape)
    return Site("sample", shape, axes, prior.event_dim, prior, free)


# Tracing costs as much as a small fit, and a fit asks often. Entries last as long as their data.
_traced: WeakKeyDictionary[Any, dict[Callable, dict[str, Site]]] = WeakKeyDictionary()
_laid_out: WeakKeyDictionary[Any, dict[Callable, dict[str, Site]]] = WeakKeyDictionary()


def every_site(program: Callable, data: Any) -> dict[str, Site]:
    """Describe all the sites without computing anything. Their plates name their axes."""
    known = _traced.setdefault(data, {})

    def look(key: Array) -> None:
        trace = trace_at(program, data, None, key)
        likelihood_in(trace)
        known[program] = {
            name: _described(site, data.n_items)
            for name, site in trace.items()
            if is_kept(site) or site["type"] == "sample"
        }

    if program not in known:
        jax.eval_shape(look, ANY_KEY)
    return known[program]


def sites_of(program: Callable, data: Any) -> dict[str, Site]:
    """The sites that belong in a posterior."""
    return {name: x for name, x in every_site(program, data).items() if x.kind != "observed"}


def layout_of(program: Callable, data: Any) -> dict[str, Site]:
    """Every site, with its axes named by how they grow with the data, or else by their plates."""
    known = _laid_out.setdefault(data, {})
    if program not in known:
        sites = dict(every_site(program, data))
        larger, growth = data.enlarged()
        # A program that closes over arrays of the data's sizes cannot grow; its plates must do.
        with suppress(TypeError, ValueError, IndexError):
            for name, grown in every_site(program, larger).items():
                sizes = zip(grown.shape, sites[name].shape, sites[name].axes, strict=True)
                axes = tuple(growth.get(new - old, plate) for new, old, plate in sizes)
                sites[name] = sites[name]._replace(axes=axes)
        known[program] = sites
    return known[program]


def has_item_effects(axes: Axes) -> bool:
    return "item" in axes or "answer" in axes


def local_sites(program: Callable, data: Any) -> list[str]:
    """The latent sites that have a value for each item or answer."""
    sites = layout_of(program, data).items()
    return [name for name, site in sites if site.kind == "sample" and has_item_effects(site.axes)]


def holds_own_items(program: Callable, data: Any) -> bool:
    """Whether the program holds an array that is as long as the items or the answers."""

    def densities(data: Any) -> list[Array]:
        sites = trace_at(program, data, None, ANY_KEY).values()
        return [x["fn"].log_prob(x["value"]) for x in sites if x["type"] == "sample"]

    def lengths(data: Any) -> set[int]:
        return {size for x in jax.make_jaxpr(densities)(data).consts for size in np.shape(x)}

    telling = {data.n_items, data.n_answers} - {data.n_workers, len(data.axes.classes), 1, 2}
    if held := lengths(data) & telling:
        # Arrays that are built from the sizes grow with them.
        with suppress(TypeError, ValueError, IndexError):
            held &= lengths(data.enlarged()[0])
    return bool(held)


class AtDraw(NamedTuple):
    """A program at one draw. Calling it on data gives the trace."""

    program: Program
    values: Values
    key: Array

    def __call__(self, data: Any) -> dict[str, dict]:
        return trace_at(self.program, data, self.values, self.key)


def flatten_chains(draws: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """(chain, draw, ...) -> (draw, ...)."""
    return {name: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) for name, x in draws.items()}


def replay(
    measure: Callable[..., Any],
    program: Program,
    data: Any,
    draws: Values,
    *arguments: Any,
    repeat: int = 1,
    seed: int = 0,
) -> Iterator[Any]:
    """Yield `measure(run, data, key, *arguments)` for blocks of draws, stacked on a first axis.

    `run` is an `AtDraw`. Blocks keep memory from growing with the draws.
    """
    n_draws = count_draws(draws)
    total = n_draws * repeat
    keys = chain_keys(seed, total)
    data, arguments = jax.device_put((unnamed(data, program.free_axes(data)), arguments))

    def inputs(index: np.ndarray) -> tuple:
        chosen = jax.tree.map(lambda values: values[index % n_draws], dict(draws))
        return measure, program, data, chosen, keys[index % total], arguments

    one = inputs(np.arange(1))
    leaves = jax.tree.leaves((_replay_block.eval_shape(*one), one[3]))
    n_blocks = math.ceil(total / max(REPLAY_ENTRIES // sum(x.size for x in leaves), 1))
    size = math.ceil(total / n_blocks)
    for first in range(0, total, size):
        block = jax.device_get(_replay_block(*inputs(first + np.arange(size))))
        yield jax.tree.map(lambda x, left=total - first: x[:left], block)


@partial(jax.jit, static_argnums=(0, 1))
def _replay_block(
    measure: Callable, program: Program, data: Any, draws: Values, keys: Array, arguments: tuple
) -> Any:
    def at_one_draw(draw: tuple[Values, Array]) -> Any:
        values, (program_key, key) = draw[0], jax.random.split(draw[1])
        return measure(AtDraw(program, values, program_key), data, key, *arguments)

    return jax.lax.map(at_one_draw, (draws, keys))


def stack_blocks(blocks: Iterator[Any], n_draws: int) -> Any:
    """Join what `replay` yields, without holding it twice."""
    stacked, done = None, 0
    for block in blocks:
        if stacked is None:
            stacked = jax.tree.map(lambda x: np.empty((n_draws, *x.shape[1:]), x.dtype), block)
        for store, part in zip(jax.tree.leaves(stacked), jax.tree.leaves(block), strict=True):
            store[done : done + len(part)] = part
        done += count_draws(block)
    return stacked


def count_draws(draws: Any) -> int:
    """The length of the first axis. A program without latent sites has one draw, of nothing."""
    return max(map(len, jax.tree.leaves(draws)), default=1)


def complete(
    program: Program, data: Any, latent: Values
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Add the deterministic sites to (draw, ...) values, and average the items' posteriors."""
    kept, total, n_draws = [], 0.0, count_draws(latent)
    for values, probabilities in replay(_values_and_probabilities, program, data, latent):
        kept.append(values)
        total += probabilities.sum(0, float)
    return stack_blocks(iter(kept), n_draws), np.asarray(total / n_draws)


def with_deterministic(program: Program, data: Any, latent: Values) -> dict[str, np.ndarray]:
    """The first half of `complete`, in which XLA drops the likelihood."""
    return stack_blocks(replay(_values, program, data, latent), count_draws(latent))


def _values(run: Callable, data: Any, key: Array) -> dict[str, Array]:
    return kept_values(run(data))


def _values_and_probabilities(run: Callable, data: Any, key: Array) -> tuple[dict, Array]:
    trace = run(data)
    likelihood, value = likelihood_in(trace)
    return kept_values(trace), likelihood.probabilities(value)
