"""A fit as the `xarray.DataTree` that ArviZ works on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array

from crowdppl.data.base import Data
from crowdppl.errors import InputError, choices
from crowdppl.inference.posterior import Arrays, flatten_chains
from crowdppl.inference.programs.density import log_priors, scale_of
from crowdppl.inference.programs.draws import AtDraw, Draws, Measure
from crowdppl.inference.programs.tracing import Axes, every_site, sites_of
from crowdppl.kinds import kind_of
from crowdppl.likelihoods.base import SITE, likelihood_in, side_observations
from crowdppl.results.site_axes import dimensions, plain_names
from crowdppl.summaries.fitted import Fitted

# ArviZ makes several float64 copies of the log-likelihood, so draws are thinned to fit this.
MAX_LOG_LIKELIHOOD_ENTRIES = 2 * 10**7
FEWEST_DRAWS = 400
CHAINS = 4  # into which independent draws are dealt, since ArviZ's rank plots need several
SAMPLING = "chain", "draw"


def affordable(fit: Fitted, unit: str) -> Draws:
    """The fit's draws, thinned to what ArviZ can hold for each of these units."""
    draws = fit.draws(_most_draws(fit.data, unit))
    if not fit.posterior.has_draws:
        others = [name for name in fit.model.methods if name not in {"em", "lbfgs", fit.method}]
        raise InputError(
            f"{fit.method} gives a point estimate here, without draws. "
            f"Fit with one of these methods: {', '.join(others) or 'svi or nuts of its program'}."
        )
    return draws


def side_sites(draws: Draws) -> dict[str, Axes]:
    """The axes of each site that a program observes beside the answers."""
    first = draws.programs[0]
    return {name: x.axes for name, x in every_site(first.program, first.data).items() if x.is_side}


def _most_draws(data: Data, unit: str) -> int:
    return max(MAX_LOG_LIKELIHOOD_ENTRIES // data.sizes()[unit], FEWEST_DRAWS)


def to_arviz(fit: Fitted, unit: str | None, full: bool, seed: int) -> xr.DataTree:
    data, one = fit.data, fit.draws(most=1)
    if unit not in (None, *data.UNITS):
        raise InputError(f"Unknown unit {unit!r}. {choices(unit, data.UNITS)}")
    unit = unit or one.units[0]
    finest = "answer" if full else unit
    draws = affordable(fit, finest)
    stats = fit.posterior.thinned(_most_draws(data, finest)).sample_stats
    tree = Groups(
        draws, unit, len(stats["lp"]) if stats else CHAINS, fit.model.coordinates(fit.data)
    )
    observed = {name: x[0] for name, x in tree.of_side(one, _side_values).items()}
    by_answer = [*data.arrays(codes="item"), "worker", "label", "weight"]
    groups = {
        "posterior": tree.of_sites(draws),
        "log_likelihood": tree.of_units(
            draws.log_likelihood(unit), tree.of_side(draws, _side_log_probs)
        ),
        "sample_stats": tree.dataset(flatten_chains(stats)),
        "observed_data": tree.of_answers(data.label, observed, leading=()),
        "constant_data": xr.Dataset(
            {
                f"answer_{x}": (data.arrays()[x].metadata["axes"], getattr(data, x))
                for x in by_answer
            }
        ),
    }
    if full:
        try:
            prior = draws.from_prior(FEWEST_DRAWS, seed)
        except NotImplementedError:
            raise InputError("full=True draws from the priors, so none may be improper.") from None
        first = draws.programs[0]
        held = sites_of(first.program, first.data).keys() - first.sites().keys()
        log_prior = {name: x for name, x in draws.gathered(_log_priors).items() if name not in held}
        groups |= {
            "posterior_predictive": tree.predictive(draws, seed),
            "prior": tree.of_sites(prior),
            "prior_predictive": tree.predictive(prior, seed + 1),
            "log_prior": tree.dataset(log_prior, dict.fromkeys(log_prior, tree.tags)),
        }
    return xr.DataTree.from_dict(groups)


@dataclass(frozen=True)
class Groups:
    """Makes a tree's groups. Those about the answers all run over the same units."""

    draws: Draws
    unit: str
    chains: int
    names: Mapping[str, pd.Index]  # along each axis

    @cached_property
    def coordinates(self) -> dict[str, np.ndarray]:
        return {axis: plain_names(x) for axis, x in self.names.items()}

    @property
    def tags(self) -> Axes:
        """The axis that `Draws.gathered` adds, if any."""
        return () if self.draws.programs == [self.draws] else ("tag",)

    def dataset(
        self, arrays: Arrays, axes: Mapping[str, Axes] = {}, leading: tuple[str, ...] = SAMPLING
    ) -> xr.Dataset:
        """From arrays whose first axis is the draws, unless nothing is `leading`."""
        variables = {}
        for name, x in arrays.items():
            if leading:
                chains = min(self.chains, len(x))
                x = x[: len(x) // chains * chains].reshape(chains, -1, *x.shape[1:])
            own = dimensions(name, axes.get(name, ()), x.shape[len(leading) :], self.coordinates)
            variables[name] = (*leading, *own), x
        dataset = xr.Dataset(variables)
        known = self.coordinates | {x: np.arange(dataset.sizes.get(x, 0)) for x in leading}
        return dataset.assign_coords({x: known[x] for x in known if x in dataset.dims})

    def of_sites(self, draws: Draws) -> xr.Dataset:
        sites = draws.sites()
        values = flatten_chains({name: x for name, (_, x) in sites.items()})
        return self.dataset(values, {name: axes for name, (axes, _) in sites.items()})

    def of_side(self, draws: Draws, measure: Measure) -> dict[str, np.ndarray]:
        return draws.gathered(measure) if side_sites(draws) else {}

    def of_units(
        self, values: np.ndarray, side: Arrays, leading: tuple[str, ...] = SAMPLING
    ) -> xr.Dataset:
        """The answers' values by unit, beside those of any other observed sites."""
        data, unit = self.draws.data, self.unit
        names = np.arange(values.shape[-1])
        if unit == "item":
            names = self.coordinates[unit][data.support()[unit] > 0]
        answers = self.dataset({SITE: values}, {SITE: ("unit",)}, leading).rename(unit=unit)
        axes, extra = side_sites(self.draws), bool(leading) + len(self.tags)
        axes = {name: axes[name][: x.ndim - extra] + self.tags for name, x in side.items()}
        others = self.dataset(side, axes, leading)
        if others.sizes.get(unit, len(names)) != len(names):
            others = others.rename({unit: f"every_{unit}"})
        return answers.assign_coords({unit: names}).assign(others)

    def of_answers(
        self, labels: np.ndarray, side: Arrays, leading: tuple[str, ...] = SAMPLING
    ) -> xr.Dataset:
        """Real or simulated labels as one number a unit: the label itself, where it is that."""
        data, (meaning, summary) = self.draws.data, kind_of(self.draws.data).observation
        is_label = self.unit == "answer" and data.label.ndim == 1
        _, vote, group = data.votes()
        first = np.unique(vote, return_index=True)[1]  # stands for a worker's repeats

        def by_unit(label: np.ndarray) -> np.ndarray:
            if self.unit == "answer":
                return label[first] if is_label else summary(label[first], axis=-1)
            tally = _tally(group[vote], data.weight, label, data.n_items)
            return summary(tally, axis=-1)[is_answered]

        is_answered = data.support()["item"] > 0
        values = np.stack([*map(by_unit, labels)]) if leading else by_unit(labels)
        if data.label.dtype.kind != "f" and (self.unit == "answer" or np.all(data.weight % 1 == 0)):
            values = values.astype(np.int32)  # which ArviZ plots as counts
        dataset = self.of_units(values, side, leading)
        dataset[SITE].attrs["long_name"] = "answer" if is_label else meaning
        return dataset

    def predictive(self, draws: Draws, seed: int) -> xr.Dataset:
        replicates = draws.gathered(_replicates, seed)
        return self.of_answers(replicates.pop(SITE), replicates)


def _tally(item: np.ndarray, weight: np.ndarray, label: np.ndarray, n_items: int) -> np.ndarray:
    """Each item's votes for each code, or the sums of each column of its answers."""
    if label.ndim == 1 and label.dtype.kind != "f":
        width = int(label.max()) + 1
        return np.bincount(item * np.int64(width) + label, weight, n_items * width).reshape(
            -1, width
        )
    columns = label.reshape(len(label), -1).T
    return np.column_stack([np.bincount(item, weight * x, n_items) for x in columns])


def _side_values(draw: AtDraw, key: Array) -> dict[str, Array]:
    return {name: x["value"] for name, x in side_observations(draw.trace(), draw.data).items()}


def _side_log_probs(draw: AtDraw, key: Array) -> dict[str, Array]:
    sites = side_observations(draw.trace(), draw.data).items()
    return {name: x["fn"].log_prob(x["value"]) * scale_of(x) for name, x in sites}


def _replicates(draw: AtDraw, key: Array) -> dict[str, Array]:
    side = side_observations(trace := draw.trace(), draw.data)
    key, *keys = jax.random.split(key, 1 + len(side))
    replicates = {SITE: likelihood_in(trace, draw.data)[0].simulate(key)[1]}
    for (name, site), key in zip(side.items(), keys, strict=True):
        each = site["fn"].expand(jnp.shape(site["fn"].log_prob(site["value"])))
        replicates[name] = each.sample(key)
    return replicates


def _log_priors(draw: AtDraw, key: Array) -> dict[str, Array]:
    return log_priors(draw.trace())
