"""`cp.compare`: which model predicts held-out answers best."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy.special import softmax

from crowdppl.data.one_class import credit
from crowdppl.errors import InputError, require_whole
from crowdppl.numerics.pareto import HIGH_K
from crowdppl.results.arviz_form import side_sites
from crowdppl.results.fit import Fit
from crowdppl.truth.base import Probabilities
from crowdppl.workflow.holdout import Score, Unit, by_features, by_importance, by_refits

FEWEST_DRAWS = 100
FOLDS = 5


def compare(
    fits: Mapping[str, Fit], *, unit: str | pd.Series | None = None, folds: int | None = None
) -> pd.DataFrame:
    """Rank fits of the same data by their expected log predictive density, best first.

    `unit` is what is held out: an `"answer"`, an `"item"`, a `"worker"`, or a group such as a
    prompt, named by a level of the items, a kept column, a covariate or a Series by item.

    All fits are scored alike, as the columns `estimator` and `unit` say. If all are Markov chains,
    that is by Pareto-smoothed leave-one-out on items, or failing that on answers. Otherwise, and
    for groups, it is by refitting on 5 folds, or on `folds`: importance weights correct an exact
    posterior, and flatter a variational one. For data without workers, if any model is not
    generative, each predicts held-out items from their features, and is scored by the log
    probability of each candidate set, or by minus the KL divergence of each distribution.

    Predicting answers well is not the same as finding the truth, so also read `labels_differ`
    (from the best fit's) and, where there is gold, the out-of-fold `gold_accuracy`.
    """
    data = _common_data(fits)
    asked = None if unit is None else Unit.of(data, unit)
    if folds is not None:
        require_whole("folds", folds, 2)
    generative = {name: fit for name, fit in fits.items() if fit.model.is_generative}
    if not data.has_workers and len(generative) < len(fits):
        held = asked if asked and asked.scored == "item" else Unit.of(data, "item")
        scores = {name: by_features(fit, held, folds or FOLDS) for name, fit in fits.items()}
        estimator = _folded(held, folds or FOLDS)
    elif generative:
        held, estimator, scores = _score_alike(generative, asked, folds)
    else:
        _refuse(next(iter(fits.values())))

    table = _ranking(scores, held).reindex(list(fits))
    table["approximation_k"] = [fit.pareto_k for fit in fits.values()]
    if isinstance((best := fits[table["elpd"].idxmax()]).truth, Probabilities):
        table = table.assign(**_of_labels(fits, best))
    is_scored = table.index.isin(list(scores))
    table["estimator"] = np.where(is_scored, estimator, "not scored")
    table["unit"] = np.where(is_scored, held.name, "none")
    side = {name: ", ".join(side_sites(fit.draws(most=1))) for name, fit in generative.items()}
    if any(side.values()):
        table["sites_not_scored"] = [side.get(name, "") for name in fits]
    table["dse"] = table["diff_se"]  # under the name that `arviz.plot_compare` reads
    return table.rename_axis("name").sort_values("elpd", ascending=False, kind="stable")


def _ranking(scores: Mapping[str, Score], unit: Unit) -> pd.DataFrame:
    """What is held out together is not independent, so errors are computed over its clusters."""
    elpd = pd.DataFrame({name: score.elpd for name, score in scores.items()})
    pareto_k = pd.DataFrame({name: score.pareto_k for name, score in scores.items()})
    by_cluster = elpd.groupby(unit.cluster).sum()
    differences = by_cluster.sub(by_cluster[by_cluster.sum().idxmax()], axis=0)
    root = np.sqrt(len(by_cluster))
    return pd.DataFrame(
        {
            "elpd": by_cluster.sum(),
            "se": by_cluster.std(ddof=0) * root,
            "elpd_diff": differences.sum(),
            "diff_se": differences.std(ddof=0) * root,
            "weight": pd.Series(_stack(elpd.to_numpy()), elpd.columns),
            "pareto_k": pareto_k.max(),
            "high_k": (pareto_k > HIGH_K).sum(),
        }
    )


def _of_labels(fits: Mapping[str, Fit], best: Fit) -> dict[str, list[float]]:
    data, labels = best.data, best.labels.to_numpy()
    columns = {"labels_differ": [np.sum(x.labels.to_numpy() != labels) for x in fits.values()]}
    if data.has_gold.any():
        truth = data.gold[data.has_gold].ravel()
        columns["gold_accuracy"] = [
            credit(data.single_probabilities(fit.out_of_fold), truth)[truth >= 0].mean()
            for fit in fits.values()
        ]
    return columns


def _refuse(fit: Fit) -> NoReturn:
    try:
        fit.model.as_program()
    except InputError as reason:
        raise InputError(f"None of these can be ranked. {reason}") from None
    raise InputError("None of these can be ranked.")


def _common_data(fits: Mapping[str, Fit]) -> Any:
    if not (isinstance(fits, Mapping) and fits and all(isinstance(x, Fit) for x in fits.values())):
        raise InputError('compare takes fits by name, as in {"one-coin": fit, "mace": other}.')
    (first_name, first), *others = fits.items()
    for name, fit in others:
        if not fit.data.same_answers(first.data):
            raise InputError(
                f"{first_name!r} and {name!r} were fitted to different data, so their scores "
                "cannot be compared. Fit both to the result of one cp.read."
            )
    return first.data


def _score_alike(
    fits: Mapping[str, Fit], asked: Unit | None, folds: int | None
) -> tuple[Unit, str, dict[str, Score]]:
    """The unit, the estimator and each fit's score, by the first way that serves them all."""
    data = next(iter(fits.values())).data
    if folds is None and all(map(_has_exact_draws, fits.values())):
        units = min((fit.draws(most=1).units for fit in fits.values()), key=len)
        for unit in (x for x in units if asked is None or asked.name == asked.scored == x):
            scores = {}
            for name, fit in fits.items():
                scores[name] = by_importance(fit, unit)
                if scores[name].failed:
                    break
            else:
                return Unit.of(data, unit), "psis-loo", scores
    held, folds = asked or Unit.of(data, data.UNITS[-1]), folds or FOLDS
    return held, _folded(held, folds), {name: by_refits(x, held, folds) for name, x in fits.items()}


def _folded(unit: Unit, folds: int) -> str:
    """There may be fewer groups than folds."""
    return f"{len(np.unique(unit.folds(folds)))}-fold"


def _has_exact_draws(fit: Fit) -> bool:
    """Only Markov chains have sample statistics."""
    return np.size(fit.posterior.sample_stats.get("lp", ())) >= FEWEST_DRAWS


def _stack(elpd: np.ndarray) -> np.ndarray:
    """The mixture of the models' predictions that scores best, from (unit, model) log densities."""
    from scipy.optimize import minimize

    density, n_models = softmax(elpd, axis=1), elpd.shape[1]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        mixed = density @ weights + 1e-300
        return -np.log(mixed).mean(), -(density.T @ (1 / mixed)) / len(mixed)

    weights = minimize(
        loss,
        np.full(n_models, 1 / n_models),
        jac=True,
        bounds=[(0, 1)] * n_models,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        tol=1e-12,
    ).x
    return weights / weights.sum()
