"""A fit as the `xarray.DataTree` that ArviZ works on."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from crowdppl.errors import InputError, choices
from crowdppl.inference.programs.tracing import flatten_chains
from crowdppl.likelihoods.classes import SITE

if TYPE_CHECKING:
    from crowdppl.results.fit import Fit

UNITS = ("item", "answer")
# ArviZ makes several float64 copies of the log-likelihood, so draws are thinned to fit this.
MAX_LOG_LIKELIHOOD_ENTRIES = 2 * 10**7
FEWEST_DRAWS = 400
RESERVED = {"label", "variable", "summary", "sample", "column", "chain", "draw"}


def draws_of(fit: "Fit") -> dict[str, np.ndarray]:
    """The fit's draws as (chain, draw, ...), or an error that says how to get some."""
    program = fit.program
    if not fit.has_draws:
        others = [name for name in program.methods if name not in {"em", "lbfgs", fit.method}]
        raise InputError(
            f"{fit.method} gives a point estimate here, without draws. "
            f"Fit with one of these methods: {', '.join(others) or 'svi or nuts of its program'}."
        )
    return program.draws(fit.posterior, fit.data, fit.seed)


def pointwise(fit: "Fit", unit: str) -> tuple[dict[str, np.ndarray], np.ndarray, int]:
    """Draws, their log-likelihood as (chain, draw, unit), and the step they were thinned by."""
    if unit not in UNITS:
        raise InputError(f"Unknown unit {unit!r}. {choices(unit, UNITS)}")
    draws = draws_of(fit)
    chains, length = next(iter(draws.values())).shape[:2]
    n_units = fit.data.n_items if unit == "item" else fit.data.n_answers
    step = -(-chains * length // max(MAX_LOG_LIKELIHOOD_ENTRIES // n_units, FEWEST_DRAWS))
    draws = {name: x[:, ::step] for name, x in draws.items()}
    log_likelihood = fit.program.log_likelihood(flatten_chains(draws), fit.data, unit)
    return draws, log_likelihood.reshape(chains, -1, log_likelihood.shape[1]), step


def to_arviz(fit: "Fit", unit: str | None) -> xr.DataTree:
    data = fit.data
    unit = unit or fit.program.best_unit(data)
    draws, log_likelihood, step = pointwise(fit, unit)
    coordinates = {axis: _plain(names) for axis, names in data.coordinates().items()}
    sampling = {"chain": np.arange(len(log_likelihood)), "draw": np.arange(log_likelihood.shape[1])}
    posterior = xr.Dataset(
        {
            name: (("chain", "draw", *_dimensions(name, axes, x.shape[2:], coordinates)), x)
            for name, (axes, x) in fit.program.labelled(draws, data).items()
        },
        sampling,
    )
    posterior = posterior.assign_coords(
        {a: x for a, x in coordinates.items() if a in posterior.dims}
    )
    stats = {
        name: (("chain", "draw"), x[:, ::step]) for name, x in fit.posterior.sample_stats.items()
    }
    units = np.arange(log_likelihood.shape[2])
    if unit == "item":
        units = coordinates["item"][data.answered_items()]
    said = "tag" if "tag" in coordinates else "class"
    return xr.DataTree.from_dict(
        {
            "posterior": posterior,
            "log_likelihood": xr.Dataset(
                {SITE: (("chain", "draw", unit), log_likelihood)}, {**sampling, unit: units}
            ),
            "sample_stats": xr.Dataset(stats, sampling),
            "observed_data": xr.Dataset({SITE: (("answer", said)[: data.label.ndim], data.label)}),
            "constant_data": xr.Dataset(
                {
                    "answer_item": ("answer", data.item),
                    "answer_worker": ("answer", data.worker),
                    "answer_weight": ("answer", data.weight),
                }
            ),
        }
    )


def _plain(names: pd.Index) -> np.ndarray:
    """Numbers stay numbers. Anything else becomes text, which NetCDF can hold."""
    return names.to_numpy() if names.dtype.kind in "iufb" else names.map(str).to_numpy(object)


def _dimensions(
    site: str, axes: tuple[str | None, ...], shape: tuple[int, ...], coordinates: dict
) -> list[str]:
    """Name the axes of a site, taking a nameless one of the right length for classes."""
    n_classes = len(coordinates.get("class", ()))
    open_axes = [at for at, axis in enumerate(axes) if axis is None and shape[at] == n_classes]
    guesses = ["true_class", "response"] if len(open_axes) > 1 else ["class"]
    if "true_class" in axes:
        guesses = ["response"]
    guessed = dict(zip(reversed(open_axes), reversed(guesses), strict=False))
    if axes[-1:] == (None,) and shape[-1] == len(coordinates.get("any_response", ())) != n_classes:
        guessed = dict.fromkeys(open_axes[-1:], "true_class") | {len(axes) - 1: "any_response"}
    names: list[str] = []
    for at, axis in enumerate(axes):
        name = guessed.get(at, axis)
        wrong_size = name in coordinates and len(coordinates[name]) != shape[at]
        unusable = name is None or name in RESERVED or name in names or name == site or wrong_size
        names.append(f"{site}_dim_{at}" if unusable else str(name))
    return names
