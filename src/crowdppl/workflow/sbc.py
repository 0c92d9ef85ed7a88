"""`cp.sbc`: does an engine recover the parameters of data that its model made?"""

import inspect
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from crowdppl.data.base import Data
from crowdppl.errors import ConvergenceWarning, InputError, examples, require_whole
from crowdppl.fitting import fit
from crowdppl.inference.programs.draws import ProgramDraws
from crowdppl.inference.programs.tracing import sites_of
from crowdppl.kinds import model_for
from crowdppl.models.catalogue import ModelLike, any_model
from crowdppl.models.custom import with_keywords
from crowdppl.numerics.loop import progress_bar
from crowdppl.results.fit import Fit
from crowdppl.workflow.simulation import Simulation, simulate

DRAWS = 100  # among which a true value is ranked; thinned so far, they are nearly independent
FALSE_ALARMS = 0.01  # the chance that an exact sampler fails at any site
FEWEST_SIMULATIONS = 20
LIKELIHOOD = "log likelihood"
SMALL_DESIGN: dict[str, Any] = {"items": 50, "workers": 5, "answers_per_item": 3}


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """What `cp.sbc` returns.

    Attributes:
        results: By site, simulation and entry: the `true` value, its posterior mean `estimate`,
            and its `rank` among the draws, from 0 to 1.
        table: By site: the `coverage` of 90% intervals, the `correlation` and `rmse` of the
            estimates, a `p_value` for uniform ranks, and whether the site is `calibrated`.
    """

    results: pd.DataFrame
    table: pd.DataFrame

    @property
    def ok(self) -> bool:
        """Whether every site passes. An exact sampler fails about once in a hundred."""
        return bool(self.table["calibrated"].all())

    def plot(self) -> np.ndarray:
        """A column a site: how its ranks depart from uniform, and its estimates by the truth."""
        from crowdppl.workflow.sbc_plot import ranks_and_recovery

        return ranks_and_recovery(self.results, self.table)

    def __repr__(self) -> str:
        failed = self.table.index[~self.table["calibrated"]]
        verdict = "Ranks are uniform." if self.ok else f"NOT calibrated: {examples(failed)}."
        return f"{verdict}\n{self.table.to_string(float_format='{:.3f}'.format)}"


def sbc(
    model: ModelLike,
    like: Data | None = None,
    *,
    simulations: int = 100,
    method: str | None = None,
    seed: int = 0,
    progress: bool | None = None,
    **options: Any,
) -> Calibration:
    """Simulation-based calibration and parameter recovery.

    Parameters are drawn from the priors, answers from them, and the model is fitted to those. If
    its posterior is right, each true value's rank among the draws is uniform (Talts et al. 2018).
    The log likelihood is ranked too, since a sampler that ignored the data would pass every other
    test (Modrák et al. 2023). Sites whose parts can trade places are left out.

    Args:
        model: A catalogue name, a model object or a NumPyro function.
        like: Data whose design is reused. Without it, 50 items get 3 of 5 workers each.
        simulations: How many crowds to draw and fit.
        method: One that gives draws. A sampler runs one chain unless `chains` says otherwise.
        **options: Those of `cp.simulate` for the design, as in `items=200`, and of `cp.fit`.
    """
    require_whole("simulations", simulations, FEWEST_SIMULATIONS, Integral)
    require_whole("seed", seed, 0, Integral)
    if "parameters" in options:
        raise InputError("Ranks are uniform only under the prior. Fix the sites in the model.")
    chosen, options = with_keywords(any_model(model), options)
    design = {x: options.pop(x) for x in [*options] if x in inspect.signature(simulate).parameters}
    if like is None:
        like = simulate(chosen, **SMALL_DESIGN | design, seed=seed).data
    elif design:
        raise InputError(f"like= is the whole design. Leave out {examples(design)}.")
    chosen = model_for(chosen, like)
    if (method := method or chosen.best_method(like)) in {"gibbs", "nuts"}:
        options = {"chains": 1} | options

    rng, parts = np.random.default_rng(seed), {}
    with warnings.catch_warnings(), progress_bar(simulations, "fits", progress) as bar:
        warnings.simplefilter("ignore", ConvergenceWarning)  # the ranks are the judge of that
        for at, (first, second) in enumerate(rng.integers(2**31, size=(simulations, 2)).tolist()):
            drawn = simulate(chosen, like, seed=first)
            fitted = fit(drawn.data, chosen, method=method, seed=second, progress=False, **options)
            for site, true, draws in _quantities(drawn, fitted):
                parts[site, at] = _ranked(true.ravel(), draws.reshape(len(draws), -1), rng)
            bar.update()
    results = pd.concat(parts, names=["site", "simulation", "entry"]).sort_index()
    table = results.groupby("site").apply(_summary)
    return Calibration(results, table.assign(calibrated=table.p_value > FALSE_ALARMS / len(table)))


def _quantities(drawn: Simulation, fitted: Fit) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each checked quantity's name, true value, and draws along a first axis."""
    if not fitted.has_draws:
        raise InputError(
            f"{fitted.method} gives a point estimate, and ranks need draws. Use another method."
        )
    draws, sites = fitted.draws(most=DRAWS), sites_of(fitted.program, fitted.data)
    for name, (_, values) in draws.sites().items():
        if name in fitted.model.exchangeable or name not in sites or sites[name].kind != "sample":
            continue
        true, values = drawn.parameters[name], np.concatenate(values)
        if sites[name].discrete:
            codes = np.arange(max(true.max(), values.max()) + 1)
            true, values = true[..., None] == codes, values[..., None] == codes
            true, values = np.moveaxis(true, -1, 0), np.moveaxis(values, -1, 1)
        yield name, true.astype(float), values.astype(float)
    known = {name: x[None, None] for name, x in drawn.parameters.items()}
    at_truth, unit = ProgramDraws(fitted.program, fitted.data, known), draws.units[0]
    true, values = (x.log_likelihood(unit).sum(axis=1, dtype=float) for x in (at_truth, draws))
    yield LIKELIHOOD, true, values


def _ranked(true: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """A random place among ties makes the rank continuous, also for a discrete site."""
    is_tied = np.isclose(draws, true, rtol=1e-6, atol=0)  # up to float32's rounding
    below, tied = ((draws < true) & ~is_tied).sum(axis=0), is_tied.sum(axis=0)
    rank = (below + rng.random(len(true)) * (tied + 1)) / (len(draws) + 1)
    return pd.DataFrame({"true": true, "estimate": draws.mean(axis=0), "rank": rank})


def _summary(site: pd.DataFrame) -> pd.Series:
    # Around each entry's own mean, or a prior that differs by entry would pass for recovery.
    true, estimate = (
        site[x] - site[x].groupby("entry").transform("mean") for x in site.columns[:2]
    )
    spreads = np.sqrt((true**2).sum() * (estimate**2).sum())
    return pd.Series(
        {
            "coverage": site["rank"].between(0.05, 0.95).mean(),
            "correlation": (true * estimate).sum() / spreads if spreads else np.nan,
            "rmse": np.sqrt(np.mean((site["estimate"] - site["true"]) ** 2)),
            "p_value": uniformity(site["rank"].droplevel("site").unstack().dropna(axis=1).values),
        }
    )


def uniformity(ranks: np.ndarray) -> float:
    """A p-value for (simulation, entry) ranks being uniform, however the entries are related.

    Neyman's smooth test of each entry finds a bias or a wrong width in one; a t-test on each
    simulation's mean finds what many share. Bonferroni's bound joins them.
    """
    centred = 2 * ranks - 1
    legendre = np.stack([3**0.5 * centred, 5**0.5 * (3 * centred**2 - 1) / 2])  # of variance 1
    each = stats.chi2.sf(len(ranks) * (legendre.mean(axis=1) ** 2).sum(axis=0), 2)
    if len(each) == 1:
        return float(each[0])
    shared = stats.ttest_1samp(legendre.mean(axis=2), 0, axis=1).pvalue
    return float(min(1, 2 * len(each) * each.min(), 4 * shared.min()))
