"""A fit as the `xarray.DataTree` that ArviZ works on."""

import numpy as np
import pandas as pd
import xarray as xr

from crowdppl.data.base import Data
from crowdppl.errors import InputError, choices
from crowdppl.inference.programs.draws import Draws
from crowdppl.likelihoods.base import SITE
from crowdppl.summaries.fitted import Fitted

# ArviZ makes several float64 copies of the log-likelihood, so draws are thinned to fit this.
MAX_LOG_LIKELIHOOD_ENTRIES = 2 * 10**7
FEWEST_DRAWS = 400
RESERVED = {"label", "variable", "summary", "sample", "column", "chain", "draw"}


def pointwise(fit: Fitted, unit: str) -> tuple[Draws, np.ndarray]:
    """Draws, thinned to what ArviZ can hold, and their log-likelihood as (draw, unit)."""
    require_unit(unit, fit.data)
    draws = fit.draws(_most_draws(fit.data, unit))
    if not fit.posterior.has_draws:
        others = [name for name in fit.model.methods if name not in {"em", "lbfgs", fit.method}]
        raise InputError(
            f"{fit.method} gives a point estimate here, without draws. "
            f"Fit with one of these methods: {', '.join(others) or 'svi or nuts of its program'}."
        )
    return draws, draws.log_likelihood(unit)


def require_unit(unit: str | None, data: Data) -> None:
    if unit not in (None, *data.UNITS):
        raise InputError(f"Unknown unit {unit!r}. {choices(unit, data.UNITS)}")


def _most_draws(data: Data, unit: str) -> int:
    return max(MAX_LOG_LIKELIHOOD_ENTRIES // data.sizes()[unit], FEWEST_DRAWS)


def to_arviz(fit: Fitted, unit: str | None) -> xr.DataTree:
    data, unit = fit.data, unit or fit.draws(most=1).units[0]
    draws, log_likelihood = pointwise(fit, unit)
    sites, coordinates = draws.sites(), {x: _plain(y) for x, y in data.coordinates().items()}
    chains, length = next(iter(sites.values()))[1].shape[:2]
    sampling = {"chain": np.arange(chains), "draw": np.arange(length)}
    posterior = xr.Dataset(
        {
            name: ((*sampling, *_dimensions(name, axes, x.shape[2:], coordinates)), x)
            for name, (axes, x) in sites.items()
        },
        sampling,
    )
    stats = fit.posterior.thinned(_most_draws(data, unit)).sample_stats
    units = np.arange(log_likelihood.shape[1])
    if unit == "item":
        units = coordinates["item"][data.is_answered]
    by_answer = [*data.arrays(codes="item"), "worker", "weight"]
    return xr.DataTree.from_dict(
        {
            "posterior": posterior.assign_coords(
                {axis: names for axis, names in coordinates.items() if axis in posterior.dims}
            ),
            "log_likelihood": xr.Dataset(
                {SITE: ((*sampling, unit), log_likelihood.reshape(chains, length, -1))},
                {**sampling, unit: units},
            ),
            "sample_stats": xr.Dataset({x: ((*sampling,), y) for x, y in stats.items()}, sampling),
            "observed_data": xr.Dataset(
                {SITE: (data.arrays()["label"].metadata["axes"], data.label)}
            ),
            "constant_data": xr.Dataset(
                {f"answer_{x}": ("answer", getattr(data, x)) for x in by_answer}
            ),
        }
    )


def _plain(names: pd.Index) -> np.ndarray:
    """Numbers stay numbers. Anything else becomes text, which NetCDF can hold."""
    if names.nlevels > 1:
        return np.array([" | ".join(map(str, name)) for name in names], object)
    return names.to_numpy() if names.dtype.kind in "iufb" else names.map(str).to_numpy(object)


def _dimensions(
    site: str, axes: tuple[str | None, ...], shape: tuple[int, ...], coordinates: dict
) -> list[str]:
    """Name the axes of a site. One that a user left nameless is the classes if it is as long."""
    n_classes = len(coordinates.get("class", ()))
    open_axes = [at for at, axis in enumerate(axes) if axis is None and shape[at] == n_classes]
    guesses = ["true_class", "response"] if len(open_axes) > 1 else ["class"]
    if "true_class" in axes:
        guesses = ["response"]
    guessed = dict(zip(reversed(open_axes), reversed(guesses), strict=False))
    if (
        axes[-1:] in {(None,), ("response",)}
        and shape[-1] == len(coordinates.get("any_response", ())) != n_classes
    ):
        guessed = dict.fromkeys(open_axes[-1:], "true_class") | {len(axes) - 1: "any_response"}
    names: list[str] = []
    for at, axis in enumerate(axes):
        name = guessed.get(at, axis)
        wrong_size = name in coordinates and len(coordinates[name]) != shape[at]
        unusable = name is None or name in RESERVED or name in names or name == site or wrong_size
        names.append(f"{site}_dim_{at}" if unusable else str(name))
    return names
