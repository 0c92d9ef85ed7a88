"""Looking inside a NumPyro program: its sites, their shapes and their axes."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers
from numpyro.distributions import Distribution, biject_to
from numpyro.primitives import CondIndepStackFrame

from crowdppl.data.answers import Discrete
from crowdppl.data.base import Data
from crowdppl.errors import InputError, choices
from crowdppl.inference.posterior import Run
from crowdppl.inference.programs.resizing import lengthened
from crowdppl.likelihoods.base import Likelihood, Trace, observes_answers, side_observations
from crowdppl.numerics.loop import chain_keys
from crowdppl.truth.base import TRUTH

type Values = Mapping[str, Any]
type Axes = tuple[str | None, ...]

ANY_KEY = chain_keys(0, 1)[0]  # for a run that draws nothing


class Program[Container: Data](Protocol):
    """What the engines need of `models.Program`. Equal programs share compiled code."""

    def __call__(self, data: Container, /) -> None: ...

    def free_axes(self, data: Container, /) -> set[str]: ...

    def start(self, data: Container, run: Run, /) -> Run: ...

    def starting_values(self, data: Container, run: Run, /) -> Values: ...


class Site(NamedTuple):
    kind: str  # "sample", "param", "deterministic" or "observed"
    shape: tuple[int, ...]
    axes: Axes
    event_dim: int = 0
    prior: Distribution | None = None  # traced, unless it was built from NumPy arrays
    free_shape: tuple[int, ...] | None = None  # in unconstrained space, for a continuous sample
    is_side: bool = False  # whether it observes something beside the answers

    @property
    def discrete(self) -> bool:
        return self.kind == "sample" and self.free_shape is None


class Unconstrained(NamedTuple):
    """A site's value in unconstrained space."""

    position: Any


def trace_at(program: Callable, data: Data, values: Values | None, key: Any) -> dict[str, dict]:
    """Run the program with latent sites set to `values`. Any others are drawn from their priors.

    With None they are all zeros, since tracing a sampler takes longer than a small fit.
    """

    def given(site: dict) -> Any:
        is_latent = site["type"] == "sample" and not site["is_observed"]
        if values is None and is_latent:
            shape = site["fn"].shape(site["kwargs"]["sample_shape"])
            return jnp.zeros(shape, int if site["fn"].support.is_discrete else float)
        value = (values or {}).get(site["name"]) if is_latent or site["type"] == "param" else None
        return (
            biject_to(site["fn"].support)(value.position)
            if isinstance(value, Unconstrained)
            else value
        )

    run = handlers.substitute(handlers.seed(program, key), substitute_fn=given)
    return handlers.trace(run).get_trace(data)


def shaped_for(name: str, value: Any, site: Site) -> np.ndarray:
    """A value that the user gave for a site, at the site's full shape.

    A discrete site also takes its summary in `Fit.parameters`, of which the mode is used.
    """
    if site.discrete:
        is_by_value = np.ndim(value) > len(site.shape)
        value = np.argmax(value, axis=-1) if is_by_value else np.rint(value).astype(int)
    try:
        return np.broadcast_to(value, site.shape)
    except ValueError as error:
        raise InputError(
            f"{name} has shape {np.shape(value)}, but the data need {site.shape}."
        ) from error


def given_values(sites: Mapping[str, Site], values: Values) -> dict[str, np.ndarray]:
    """Check the starting values that the user gave, and bring them to their sites' shapes."""
    settable = [name for name, site in sites.items() if site.kind in {"sample", "param"}]
    for name in values.keys() - settable:
        raise InputError(f"init sets {name!r}, which is not a site. {choices(name, settable)}")
    return {
        name: shaped_for(name, x, sites[name]).astype(int if sites[name].discrete else float)
        for name, x in values.items()
    }


def require_continuous(sites: Mapping[str, Site]) -> None:
    """For engines that only follow gradients, which would leave a discrete site where it starts."""
    for name in (name for name, site in sites.items() if site.discrete):
        raise InputError(
            f"The site {name!r} is discrete, and this method moves only continuous ones. "
            "Use method='nuts', which takes Gibbs steps for it."
        )


def is_kept(site: dict) -> bool:
    """Whether a site belongs in a posterior."""
    if site["type"] == "sample":
        return not site["is_observed"] and not isinstance(site["fn"], Likelihood)
    return site["type"] in {"param", "deterministic"}


def kept_values(trace: Mapping[str, dict]) -> dict[str, Array]:
    return {name: site["value"] for name, site in trace.items() if is_kept(site)}


def axis_of(plate: CondIndepStackFrame) -> str:
    """NumPyro's guides want one position for each plate name, so "worker/x" is also the workers."""
    return plate.name.partition("/")[0]


def _described(site: dict, data: Data, dims: str) -> Site:
    """Plates name a sample's batch axes, and `dims` its last ones."""
    shape = np.shape(site["value"])
    if isinstance(site.get("fn"), Likelihood):
        return Site("observed", (data.n_items,), ("item",))
    names: dict[int, str] = dict(enumerate(dims.split(), -len(dims.split())))
    if site["type"] != "sample":
        return Site(site["type"], shape, tuple(map(names.get, range(-len(shape), 0))))
    prior = site["fn"]
    shape = np.broadcast_shapes(shape, prior.shape())
    names |= {frame.dim - prior.event_dim: axis_of(frame) for frame in site["cond_indep_stack"]}
    names |= {-len(shape): "answer"} if observes_answers(site, data) else {}
    axes = tuple(map(names.get, range(-len(shape), 0)))
    if site["is_observed"]:
        return Site("observed", shape, axes, prior.event_dim)
    free = None if prior.support.is_discrete else biject_to(prior.support).inverse_shape(shape)
    return Site("sample", shape, axes, prior.event_dim, prior, free)


def _require_truth(trace: Trace, data: Data) -> None:
    if any(isinstance(site.get("fn"), Likelihood) for site in trace.values()):
        return
    if isinstance(data, Discrete):
        raise InputError(
            "A model must call cp.observe or a sibling once, outside every plate; or sample "
            "'truth' in a plate named 'item', with infer={'enumerate': 'parallel'}. For a "
            "continuous truth and a plain numpyro.sample(..., obs=), read the data with "
            "cp.read_ratings."
        )
    if not any(observes_answers(site, data) for site in trace.values()):
        raise InputError("A model must observe the answers: numpyro.sample(..., obs=data.label).")
    if TRUTH not in trace or np.shape(trace[TRUTH]["value"]) != (data.n_items,):
        raise InputError(
            f"A model needs a site named {TRUTH!r} with one number an item. Sample it in "
            "numpyro.plate('item', data.n_items), or record it with numpyro.deterministic."
        )


def declared_sites(program: Callable, data: Data) -> dict[str, Site]:
    """Describe all the sites without computing anything."""
    sites, dims = {}, getattr(program, "dims", None) or {}

    def look(key: Array) -> None:
        trace = trace_at(program, data, None, key)
        _require_truth(trace, data)
        for name, site in trace.items():
            if is_kept(site) or site["type"] == "sample":
                sites[name] = _described(site, data, dims.get(name, ""))
        for name in side_observations(trace, data):
            sites[name] = sites[name]._replace(is_side=True)

    jax.eval_shape(look, ANY_KEY)
    return sites


def _with_undeclared_axes(program: Callable, data: Data, sites: dict[str, Site]) -> dict[str, Site]:
    """A user's program may run along the items, say, without a plate of that name.

    An equal length could be chance, so the axis must also grow when an item is added.
    """
    for axis, size in data.sizes().items():
        is_open = (
            n == size and name not in {"item", "worker", "answer"}
            for site in sites.values()
            for n, name in zip(site.shape, site.axes, strict=True)
        )
        if axis == "feature" or not any(is_open):
            continue
        # A program that closes over arrays of the data's sizes cannot grow; its plates must do.
        with suppress(TypeError, ValueError, IndexError):
            for name, grown in declared_sites(program, lengthened(data, axis)).items():
                sizes = zip(grown.shape, sites[name].shape, sites[name].axes, strict=True)
                axes = tuple(axis if new == old + 1 else known for new, old, known in sizes)
                sites[name] = sites[name]._replace(axes=axes)
    return sites


# Tracing costs as much as a small fit, and a fit asks often. Entries last as long as their data.
_traced: WeakKeyDictionary[Data, dict[Callable, dict[str, Site]]] = WeakKeyDictionary()


def every_site(program: Callable, data: Data) -> dict[str, Site]:
    """Every site, with the names of its axes where it has any."""
    known = _traced.setdefault(data, {})
    if program not in known:
        sites = declared_sites(program, data)
        is_declared = getattr(program, "dims", None) is not None
        known[program] = sites if is_declared else _with_undeclared_axes(program, data, sites)
    return known[program]


def sites_of(program: Callable, data: Data) -> dict[str, Site]:
    """The sites that belong in a posterior."""
    return {name: x for name, x in every_site(program, data).items() if x.kind != "observed"}


def is_local(axes: Axes, data: Data) -> bool:
    """Whether they run along the data's independent units, as an item's effect does."""
    return any(axis in data.UNITS for axis in axes)


def local_sites(program: Callable, data: Data) -> list[str]:
    """The latent sites that have a value for each item or answer."""
    sites = every_site(program, data).items()
    return [name for name, site in sites if site.kind == "sample" and is_local(site.axes, data)]


def holds_own_items(program: Callable, data: Data) -> bool:
    """Whether the program holds an array that is as long as the items or the answers."""

    def densities(data: Data) -> list[Array]:
        sites = trace_at(program, data, None, ANY_KEY).values()
        return [x["fn"].log_prob(x["value"]) for x in sites if x["type"] == "sample"]

    def lengths(data: Data) -> set[int]:
        return {size for x in jax.make_jaxpr(densities)(data).consts for size in np.shape(x)}

    telling = {data.n_items, data.n_answers} - {data.n_workers, len(data.axes.classes), 1, 2}
    if held := lengths(data) & telling:
        # Arrays that are built from the sizes grow with them.
        with suppress(TypeError, ValueError, IndexError):
            held &= lengths(lengthened(lengthened(data, "item"), "answer"))
    return bool(held)
