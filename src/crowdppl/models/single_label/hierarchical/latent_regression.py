"""The true class depends on columns that describe the item."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from jax import Array
from numpyro import deterministic, plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.data.names import MISSING, lookup
from crowdppl.errors import InputError, choices, examples
from crowdppl.inference.posterior import Run
from crowdppl.io.labels import listed
from crowdppl.likelihoods.classes import observe
from crowdppl.models.priors import Prior
from crowdppl.models.program import Program
from crowdppl.models.single_label.hierarchical.logits import worker_logits
from crowdppl.numerics.kernels import sum_by

SPREAD = 2.5  # the prior scale of the log odds of one class against another, for a standard column


class Column(NamedTuple):
    values: Array  # (item,) numbers, or codes of `levels`; NaN where there is none
    levels: Sequence[str] | None


@dataclass(frozen=True, eq=False, repr=False)
class LatentRegression(Program[Annotations]):
    """A logistic regression of the true class on the items' columns, through the workers' errors.

        weights[t]      ~ Normal, summing to 0 over the classes; a difference has scale 2.5
        truth[i]        ~ Categorical(softmax(standardised terms[i] @ weights)), summed out
        confusion[j, k] as in `HierarchicalDawidSkene`
        response[n]     ~ Categorical(confusion[worker[n], truth[item[n]]])

    `coefficients[t, k]` is the log odds of class k against the `reference` class for one unit of
    term t; `cp.coefficients` tabulates it. The latent class regression of Dayton and Macready
    (1988), with priors. The columns must not bear on the workers' errors, given the class.

    Args:
        columns: Names among the data's item covariates or features; left out, all of them.
            A column of words gets a term for each level but the first.
        reference: The class that the others are set against; left out, the first.
        scaling: Each term's mean and standard deviation; left out, those of the fitted data.
    """

    name = "latent-regression"
    citation = "after Dayton and Macready (1988)"
    reconstructed = True
    methods = ("nuts", "svi")
    dims = {
        "weights": "class",
        "coefficients": "term class",
        "confusion": "worker true_class response",
    }

    columns: str | Sequence[str] | None = None
    reference: Any = None
    weights: Prior = None
    crowd_logit: Prior = None
    worker_scale: Prior = None
    scaling: Sequence[Sequence[float]] | None = None

    def program(self, data: Annotations) -> None:
        k, terms = data.n_classes, jnp.stack([*self.terms(data).values()], axis=1)
        centre, scale = _scaling(terms) if self.scaling is None else np.array(self.scaling)
        with plate("term", terms.shape[1]):
            weights = sample("weights", dist.ZeroSumNormal(SPREAD / 2**0.5, (k,)))
        slopes = jnp.asarray(weights) / scale[:, None]
        in_own_units = slopes.at[0].add(-centre @ slopes)
        deterministic("coefficients", in_own_units - in_own_units[:, [self.reference_in(data)]])
        prevalence = jax.nn.softmax(jnp.nan_to_num(terms - centre) @ slopes)
        observe(data, prevalence, deterministic("confusion", jax.nn.softmax(worker_logits(data))))

    def terms(self, data: Annotations) -> dict[str, Array]:
        """The intercept, each column of numbers, and each level's indicator, by item."""
        terms = {"intercept": jnp.ones(data.n_items)}
        for name, (values, levels) in self._columns(data).items():
            if name in terms:
                raise InputError(f"Rename the column {name!r}, which is a term already.")
            if levels is None:
                terms[name] = values
            for code, level in [*enumerate(levels or ())][1:]:
                terms[f"{name}={level}"] = jnp.where(jnp.isnan(values), jnp.nan, values == code)
        return terms

    def coordinates(self, data: Annotations) -> dict[str, pd.Index]:
        return data.coordinates() | {"term": pd.Index([*self.terms(data)])}

    def reference_in(self, data: Annotations) -> int:
        if self.reference is None:
            return 0
        (at,) = lookup(data.classes, pd.Index([self.reference]), any_case=True)
        if at == MISSING:
            known = choices(self.reference, data.classes)
            raise InputError(f"The reference {self.reference!r} is no class. {known}")
        return int(at)

    def _columns(self, data: Annotations) -> dict[str, Column]:
        # Covariates come with the answers, so an item without answers has none.
        is_listed = sum_by(data.item, jnp.ones(data.n_answers), data.n_items) > 0
        known = {
            str(name): Column(data.features[:, at], data.axes.feature_levels.get(str(name)))
            for at, name in enumerate(data.axes.features)
        } | {
            name: Column(jnp.where(is_listed, x, jnp.nan), data.levels.get(name))
            for name, x in data.item_covariates.items()
        }
        wanted = sorted(known) if self.columns is None else [*map(str, listed(self.columns))]
        for name in (name for name in wanted if name not in known):
            if name in data.covariates:
                raise InputError(f"{name!r} differs between the answers to one item. It must not.")
            raise InputError(
                f"The data have no column {name!r}. Read it with cp.read(..., covariates=[...]) "
                f"or features=. {choices(name, known) if known else ''}"
            )
        return {name: known[name] for name in wanted}

    def free_axes(self, data: Annotations) -> set[str]:
        """None where there are columns, which padding would drop."""
        has_columns = data.covariates or data.features is not None
        return set() if has_columns else super().free_axes(data)

    def adapted(self, data: Annotations, run: Run) -> Self:
        terms = pd.DataFrame({name: np.asarray(x) for name, x in self.terms(data).items()})
        for name, values in terms[data.is_answered].iloc[:, 1:].items():
            if len(gaps := data.items[values.index[values.isna()]]):
                raise InputError(
                    f"{name!r} has no value for {examples(gaps)}. Fill it in, or leave them out."
                )
        if self.scaling is not None:
            return self
        return replace(self, scaling=np.array(_scaling(terms.to_numpy())).tolist())


def _scaling(terms: Array) -> tuple[Array, Array]:
    """Means and standard deviations, of which the intercept's change nothing."""
    scale = jnp.nanstd(terms, axis=0)
    return jnp.nanmean(terms, axis=0).at[0].set(0), jnp.where(scale > 0, scale, 1)
