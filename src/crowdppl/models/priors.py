"""A model's arguments: how they replace its priors, become factors, and are written down."""

import inspect
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from numpyro.distributions import Distribution
from numpyro.primitives import Messenger

from crowdppl.data.base import Data
from crowdppl.data.names import MISSING, lookup
from crowdppl.errors import InputError, examples
from crowdppl.inference.conjugate.factors import Categorical, Dirichlet, Factor
from crowdppl.inference.programs.tracing import axis_of

# None keeps the default. A mapping gives named workers their own prior or value.
type Prior = Distribution | float | list | np.ndarray | Mapping[Any, Any] | None


class WithPriors(Messenger):
    """Give a program's sites the priors or fixed values in `arguments`."""

    def __init__(self, arguments: Mapping[str, Any], data: Data) -> None:
        self.arguments, self.data = arguments, data
        super().__init__()

    def process_message(self, msg: dict) -> None:
        if msg["type"] != "sample" or self.arguments.get(msg["name"]) is None:
            return
        default = msg["fn"]
        by_worker = any(axis_of(frame) == "worker" for frame in msg["cond_indep_stack"])
        workers = self.data.workers if by_worker else None
        prior = resolve(
            msg["name"], self.arguments[msg["name"]], default, workers, self.data.axes.classes
        )
        if isinstance(prior, Distribution):
            msg["fn"] = prior.expand(default.batch_shape)
        else:
            # A fixed value is no site at all, so outer handlers must not see it.
            msg.update(value=jnp.broadcast_to(prior, default.shape()), stop=True)


def tied_axes(arguments: Mapping[str, Any], data: Data) -> set[str]:
    """The axes of the data that some argument may run along, or give names from."""
    sizes, tied = data.sizes(), set()
    for value in arguments.values():
        if isinstance(value, Mapping | pd.Series | list | tuple):
            shape: tuple[int, ...] = (len(value), data.n_workers)  # it may name workers
        else:
            shape = value.shape() if isinstance(value, Distribution) else np.shape(value)
        tied |= {axis for axis, size in sizes.items() if size in shape}
    return tied


def resolve(
    site: str, given: Any, default: Distribution, workers: pd.Index | None, classes: pd.Index
) -> Distribution | np.ndarray:
    """Check an argument against the site's default prior, and return a prior or a fixed value."""
    if given is None:
        return default
    if isinstance(given, pd.DataFrame) or (
        workers is None and isinstance(given, Mapping | pd.Series)
    ):
        given = _by_class(site, given, classes)
    if isinstance(given, Mapping | pd.Series):
        try:
            given = _by_worker(site, dict(given), default, workers)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(
                f"Each worker's {site} needs the shape {default.shape()[1:]}."
            ) from error
    if not isinstance(given, Distribution):
        return _checked_value(site, given, default)
    if given.event_shape != default.event_shape or not _fits(
        given.batch_shape, default.batch_shape
    ):
        raise InputError(
            f"The prior for {site} has shape {given.shape()}, which does not broadcast to "
            f"{default.shape()}. Its default is a {type(_base(default)).__name__}."
        )
    outside = (
        [] if default.event_shape else [x for x in (-0.5, 1.5) if not default.support(np.array(x))]
    )
    if any(np.any(given.support(np.array(x))) for x in outside if not default.support.is_discrete):
        raise InputError(
            f"A {type(given).__name__} prior would let {site} leave its range. "
            f"Its default is a {type(_base(default)).__name__}."
        )
    return given


def _by_class(site: str, given: Any, classes: pd.Index) -> np.ndarray:
    """Put values that are labelled by class in the order of the data."""
    table = given if isinstance(given, pd.DataFrame) else pd.Series(given)
    positions = [lookup(axis, classes, any_case=True) for axis in table.axes]
    if any(
        (at == MISSING).any() or len(at) != len(axis)
        for at, axis in zip(positions, table.axes, strict=True)
    ):
        raise InputError(
            f"{site} must be labelled by the classes {examples(classes, 10)}, "
            f"not {examples(table.index)}."
        )
    return table.to_numpy()[np.ix_(*positions)]


def _fits(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, full) for size, full in pairs)


def _checked_value(site: str, given: Any, default: Distribution) -> np.ndarray:
    try:
        value = np.asarray(given, int if default.support.is_discrete else float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{site} takes numbers or a NumPyro distribution, not {given!r}."
        ) from error
    if not _fits(value.shape, default.shape()):
        raise InputError(f"{site} has shape {value.shape}, but the data need {default.shape()}.")
    value = np.broadcast_to(value, np.broadcast_shapes(value.shape, default.event_shape))
    if isinstance(_base(default), dist.Beta | dist.Dirichlet):
        sums = value.sum(-1) if default.event_shape else 1
        if not (np.all((value >= 0) & (value <= 1)) and np.allclose(sums, 1, atol=1e-4)):
            rows = " in rows that sum to 1" if default.event_shape else ""
            raise InputError(f"{site} must hold probabilities{rows}, not {given!r}.")
    return value


def _by_worker(
    site: str, given: dict, default: Distribution, workers: pd.Index
) -> Distribution | np.ndarray:
    """Stack named workers' priors, with the default for the others."""
    positions = lookup(workers.unique(), list(given))
    if (positions == MISSING).any():
        strangers = [name for name, at in zip(given, positions, strict=True) if at == MISSING]
        raise InputError(
            f"{site} names {examples(strangers)}, but the workers are {examples(workers)}."
        )
    named = dict(zip(workers.unique()[positions], given.values(), strict=True))
    entries = [named.get(worker, _base(default)) for worker in workers]
    if not any(isinstance(entry, Distribution) for entry in entries):
        return np.stack([np.broadcast_to(entry, default.shape()[1:]) for entry in entries])
    family = type(entries[0])
    if any(type(entry) is not family for entry in entries):
        raise InputError(
            f"Give {site} one kind of prior for all workers. Those you leave out get a "
            f"{type(_base(default)).__name__}, so to fix values, name every worker."
        )

    def stacked(argument: str) -> np.ndarray:
        values = [np.asarray(getattr(entry, argument)) for entry in entries]
        trailing = values[0].shape[values[0].ndim - family.arg_constraints[argument].event_dim :]
        return np.stack([np.broadcast_to(x, default.batch_shape[1:] + trailing) for x in values])

    return family(**{argument: stacked(argument) for argument in _arguments(family)})


def _base(prior: Distribution) -> Distribution:
    return _base(prior.base_dist) if isinstance(prior, dist.ExpandedDistribution) else prior


def _arguments(family: type) -> list[str]:
    return [name for name in inspect.signature(family).parameters if name != "validate_args"]


def as_factor(prior: Distribution) -> Factor | None:
    """The prior as a conjugate factor, if it is one."""
    match _base(prior):
        case dist.Dirichlet(concentration=concentration):
            return Dirichlet(np.asarray(concentration, float))
        case dist.Beta(concentration1=right, concentration0=wrong):
            pair = np.broadcast_arrays(np.asarray(right, float), np.asarray(wrong, float))
            return Dirichlet(np.stack(pair, axis=-1), scalar=True)
        case dist.CategoricalProbs(probs=probabilities):
            return Categorical(np.log(np.asarray(probabilities, float) + 1e-30))
        case dist.CategoricalLogits(logits=logits):
            return Categorical(np.asarray(logits, float))
    return None


def as_statistic(value: np.ndarray, factor: Factor) -> np.ndarray:
    """A fixed value in the form that a model's `tables` take."""
    if isinstance(factor, Categorical):
        return np.eye(factor.parameter.shape[-1])[value]
    return np.log((np.stack([value, 1 - value], axis=-1) if factor.scalar else value) + 1e-30)


def to_plain(value: Any) -> Any:
    """An argument as JSON data. Raises `TypeError` for what only code could rebuild."""
    if isinstance(value, Distribution):
        family = type(value)
        names = _arguments(family)
        if getattr(dist, family.__name__, None) is not family or not all(
            hasattr(value, n) for n in names
        ):
            raise TypeError(family)
        return {
            "family": family.__name__,
            **{name: to_plain(getattr(value, name)) for name in names},
        }
    if isinstance(value, pd.DataFrame):
        return {"table": to_plain([value.to_numpy(), value.index, value.columns])}
    if isinstance(value, Mapping | pd.Series):
        return {"pairs": [[to_plain(key), to_plain(entry)] for key, entry in value.items()]}
    if isinstance(value, list | tuple):
        return [to_plain(entry) for entry in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(type(value))


def from_plain(value: Any) -> Any:
    """Undo `to_plain`."""
    if not isinstance(value, dict):
        return value
    if "table" in value:
        return pd.DataFrame(*value["table"])
    if "pairs" in value:
        return {key: from_plain(entry) for key, entry in value["pairs"]}
    family = getattr(dist, value["family"])
    if not (isinstance(family, type) and issubclass(family, Distribution)):
        raise TypeError(family)
    arguments = {name: from_plain(value[name]) for name in _arguments(family)}
    return family(**{k: np.array(x) if isinstance(x, list) else x for k, x in arguments.items()})
