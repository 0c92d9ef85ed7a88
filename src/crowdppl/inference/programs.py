"""Looking inside a NumPyro program, and running it again at posterior draws."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers
from numpyro.distributions import Distribution

from crowdppl.errors import InputError
from crowdppl.inference.likelihood import Likelihood
from crowdppl.inference.loop import chain_keys

type Program = Callable[[Any], None]
type Values = Mapping[str, Any]

REPLAY_ENTRIES = 2**22  # of output in one block


class Site(NamedTuple):
    kind: str  # "sample", "param" or "deterministic"
    shape: tuple[int, ...]
    plates: tuple[str | None, ...]  # one an axis
    prior: Distribution | None  # traced, unless it was built from NumPy arrays
    discrete: bool


def trace_at(program: Program, data: Any, values: Values | None, key: Any) -> dict[str, dict]:
    """Run the program with latent sites set to `values`. Any others are drawn from their priors.

    With None they are all zeros, since tracing a sampler takes longer than a small fit.
    """

    def given(site: dict) -> Any:
        is_latent = site["type"] == "sample" and not site["is_observed"]
        if values is None and is_latent:
            shape = site["fn"].shape(site["kwargs"]["sample_shape"])
            return jnp.zeros(shape, int if site["fn"].support.is_discrete else float)
        return (values or {}).get(site["name"]) if is_latent or site["type"] == "param" else None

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


def sites_of(program: Program, data: Any) -> dict[str, Site]:
    """Describe the program's sites without computing anything."""
    sites = {}

    def look(key: Array) -> None:
        trace = trace_at(program, data, None, key)
        likelihood_in(trace)
        for name, site in trace.items():
            if not is_kept(site):
                continue
            prior = site["fn"] if site["type"] == "sample" else None
            shape = np.shape(site["value"])
            plates: list[str | None] = [None] * len(shape)
            for frame in site["cond_indep_stack"] if prior else ():
                plates[frame.dim - site["fn"].event_dim] = axis_of(frame)
            discrete = prior is not None and prior.support.is_discrete
            sites[name] = Site(site["type"], shape, tuple(plates), prior, discrete)

    jax.eval_shape(look, chain_keys(0, 1)[0])
    return sites


def axes_of(program: Program, data: Any) -> dict[str, tuple[str | None, ...]]:
    """Name each site's axes: by how they grow with the data, or else by their plates."""
    sites = sites_of(program, data)
    axes = {name: site.plates for name, site in sites.items()}
    larger, growth = data.enlarged()
    # A program that closes over arrays of the data's sizes cannot grow; its plates must do.
    with suppress(TypeError, ValueError, IndexError):
        for name, site in sites_of(program, larger).items():
            sizes = zip(site.shape, sites[name].shape, axes[name], strict=True)
            axes[name] = tuple(growth.get(new - old, plate) for new, old, plate in sizes)
    return axes


def has_item_effects(axes: tuple[str | None, ...]) -> bool:
    return "item" in axes or "answer" in axes


def flatten_chains(draws: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """(chain, draw, ...) -> (draw, ...)."""
    return {name: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]) for name, x in draws.items()}


def replay(
    measure: Callable[..., Any],
    program: Program,
    data: Any,
    draws: Mapping[str, np.ndarray],
    *arguments: Any,
    repeat: int = 1,
    seed: int = 0,
) -> Iterator[Any]:
    """Yield `measure(run, data, key, *arguments)` for blocks of draws, stacked on a first axis.

    `run(data)` traces the program at one draw. Blocks keep memory from growing with the draws.
    """
    n_draws = count_draws(draws)
    total = n_draws * repeat
    keys = chain_keys(seed, total)
    data, arguments = jax.device_put((data, arguments))

    def inputs(index: np.ndarray) -> tuple:
        chosen = {name: values[index % n_draws] for name, values in draws.items()}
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
        return measure(
            partial(trace_at, program, values=values, key=program_key), data, key, *arguments
        )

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
    program: Program, data: Any, latent: Mapping[str, np.ndarray]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Add the deterministic sites to (draw, ...) values, and average the items' posteriors."""
    kept, total, n_draws = [], 0.0, count_draws(latent)
    for values, probabilities in replay(_values_and_probabilities, program, data, latent):
        kept.append(values)
        total += probabilities.sum(0, float)
    return stack_blocks(iter(kept), n_draws), np.asarray(total / n_draws)


def _values_and_probabilities(run: Callable, data: Any, key: Array) -> tuple[dict, Array]:
    trace = run(data)
    likelihood, value = likelihood_in(trace)
    return kept_values(trace), likelihood.probabilities(value)
