"""`cp.compare`: which model predicts held-out answers best."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from crowdppl.data.basis import blocks, row_groups
from crowdppl.data.one_class import credit
from crowdppl.errors import InputError
from crowdppl.results.arviz_form import MAX_LOG_LIKELIHOOD_ENTRIES, pointwise, require_unit
from crowdppl.results.fit import Fit
from crowdppl.truth.base import Probabilities
from crowdppl.workflow.pareto import leave_one_out

HIGH_K = 0.7
TOLERATED_SHARE = 0.02  # of units with a high k; past it, leave-one-out has failed
FEWEST_DRAWS = 100
NARROW_RATIOS = 0.5  # log ratios this close to their mean need no smoothing
ALWAYS_SMOOTHED = 200
FOLDS = 5
FOLD_DRAWS = 1000
BLOCK_ENTRIES = 2**17


class Score(NamedTuple):
    elpd: np.ndarray  # (unit,)
    pareto_k: np.ndarray  # (unit,), NaN where none was needed

    @property
    def failed(self) -> bool:
        return bool(np.mean(self.pareto_k > HIGH_K) > TOLERATED_SHARE)


def compare(
    fits: Mapping[str, Fit], *, unit: str | None = None, folds: int | None = None
) -> pd.DataFrame:
    """Rank fits of the same data by their expected log predictive density, best first.

    All fits are scored alike, as the columns `estimator` and `unit` say. If all are Markov chains,
    that is by Pareto-smoothed leave-one-out on items, or failing that on answers. Otherwise it is
    by refitting on 5 folds of the answers: importance weights correct an exact posterior, and
    flatter a variational one. `unit` (`"item"` or `"answer"`) and `folds` force the choice.
    For data without workers, if any model is not generative, all are refitted on 5 folds of the
    items and scored on the rest: by the log probability of each candidate set, or by minus the KL
    divergence of each distribution.

    Predicting answers well is not the same as finding the truth, so also read `labels_differ`
    (from the best fit's) and, where there is gold, the out-of-fold `gold_accuracy`.
    """
    data = _common_data(fits)
    require_unit(unit, data)
    if folds is not None and (not isinstance(folds, int) or folds < 2):
        raise InputError(f"folds needs a whole number from 2 up, not {folds!r}.")
    generative = {name: fit for name, fit in fits.items() if fit.model.is_generative}
    if not data.has_workers and len(generative) < len(fits):
        unit, folds = "item", folds or FOLDS
        estimator, scores = (
            f"{folds}-fold",
            {name: _new_items(x, folds) for name, x in fits.items()},
        )
    else:
        if not generative:
            _refuse(next(iter(fits.values())))
        unit, estimator, scores = _score_alike(generative, unit, folds)

    # An item's answers are not independent, so errors are computed over items.
    item = data.answered_items() if unit == "item" else data.votes()[2]
    by_item = pd.DataFrame({name: score.elpd for name, score in scores.items()}).groupby(item).sum()
    best, root = by_item.sum().idxmax(), np.sqrt(len(by_item))
    differences = by_item.sub(by_item[best], axis=0)
    pareto_k = pd.DataFrame({name: score.pareto_k for name, score in scores.items()})
    table = pd.DataFrame(
        {
            "elpd": by_item.sum(),
            "se": by_item.std(ddof=0) * root,
            "elpd_diff": differences.sum(),
            "diff_se": differences.std(ddof=0) * root,
            "weight": pd.Series(
                _stack(np.array([s.elpd for s in scores.values()]).T), list(scores)
            ),
            "pareto_k": pareto_k.max(),
            "high_k": (pareto_k > HIGH_K).sum(),
        }
    ).reindex(list(fits))
    if isinstance(fits[best].truth, Probabilities):
        table = table.assign(**_of_labels(fits, fits[best]))
    is_scored = table.index.isin(list(scores))
    table["estimator"] = np.where(is_scored, estimator, "not scored")
    table = table.assign(unit=np.where(is_scored, unit, "none")).rename_axis("name")
    return table.sort_values("elpd", ascending=False, kind="stable")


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


def _refuse(fit: Fit) -> None:
    try:
        fit.model.as_program()
    except InputError as reason:
        raise InputError(f"None of these can be ranked. {reason}") from None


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
    fits: Mapping[str, Fit], unit: str | None, folds: int | None
) -> tuple[str, str, dict[str, Score]]:
    """The unit, the estimator and each fit's score, by the first way that serves them all."""
    units = min((fit.draws(most=1).units for fit in fits.values()), key=len)
    if unit not in (None, *units):
        raise InputError("unit='item' cannot score a model with item effects. Leave it out.")
    if folds is None and all(map(_has_exact_draws, fits.values())):
        for candidate in [unit] if unit else units:
            scores = {}
            for name, fit in fits.items():
                scores[name] = _leave_one_out(fit, candidate)
                if scores[name].failed and unit != "item":
                    break
            else:
                return candidate, "psis-loo", scores
    unit, folds = unit or "answer", folds or FOLDS
    return unit, f"{folds}-fold", {name: _k_fold(fit, unit, folds) for name, fit in fits.items()}


def _has_exact_draws(fit: Fit) -> bool:
    """Only Markov chains have sample statistics."""
    return np.size(fit.posterior.sample_stats.get("lp", ())) >= FEWEST_DRAWS


def _leave_one_out(fit: Fit, unit: str) -> Score:
    log_likelihood = pointwise(fit, unit)[1].T
    # Smoothing is the costly part, so it is kept for those that could need it.
    spread = log_likelihood.mean(axis=1) - log_likelihood.min(axis=1)
    widest = np.sort(spread)[-ALWAYS_SMOOTHED:][0]
    smoothed = spread >= max(min(NARROW_RATIOS, widest), 1e-3)
    parts = blocks(len(log_likelihood), log_likelihood.shape[1], BLOCK_ENTRIES)
    scores = [leave_one_out(log_likelihood[rows], smoothed[rows]) for rows in parts]
    return Score(*map(np.concatenate, zip(*scores, strict=True)))


def _k_fold(fit: Fit, unit: str, folds: int) -> Score:
    """Refit without each fold of the items, or of the votes, of which an item's are spread out."""
    data, rng = fit.data, np.random.default_rng(0)
    _, vote, voted_on = data.votes()
    item = data.answered_items() if unit == "item" else voted_on
    order = rng.permutation(len(item))
    if unit == "answer":
        order = order[np.argsort(item[order], kind="stable")]
    fold, elpd = np.argsort(order) % folds, np.empty(len(item))
    for held in np.unique(fold):
        if unit == "item":
            hidden = np.isin(np.arange(data.n_items), item[fold == held])
            refit = fit.refit(data.hold_out(hidden[data.item], gold=hidden))
        else:
            refit = fit.refit(data.hold_out(fold[vote] == held))
        most = max(min(FOLD_DRAWS, MAX_LOG_LIKELIHOOD_ENTRIES // len(item)), 1)
        # A vote's chance is linear in its worker's table, so a closed form's mean serves for draws.
        draws = refit.model.draws(refit.posterior.without_factors(), refit.data, most=most)
        scored = draws.log_likelihood(unit, data)[:, fold == held]
        elpd[fold == held] = logsumexp(scored, axis=0) - np.log(len(scored))
    return Score(elpd, np.full(len(item), np.nan))


def _new_items(fit: Fit, folds: int) -> Score:
    """Refit without each fold of the items, and predict them from their features alone."""
    data, elpd = fit.data, np.empty(fit.data.n_items)
    fold = row_groups(data.features) % folds
    if not fold.any():
        raise InputError("Comparing by folds needs items with different features.")
    for held in np.unique(fold):
        refit, test = fit.refit(data.subset(fold != held)), data.subset(fold == held)
        elpd[fold == held] = test.log_score(refit.apply_to(test.unanswered(test.feature_rows))[1])
    return Score(elpd, np.full(len(elpd), np.nan))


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
