"""What `compare` leaves out, and how a fit predicts it: by importance weights, or by refits."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from crowdppl.data.base import Data
from crowdppl.data.basis import blocks, row_groups
from crowdppl.data.names import MISSING, lookup
from crowdppl.errors import InputError, choices, examples
from crowdppl.numerics.pareto import HIGH_K, leave_one_out
from crowdppl.results.arviz_form import MAX_LOG_LIKELIHOOD_ENTRIES, affordable
from crowdppl.results.fit import Fit

TOLERATED_SHARE = 0.02  # of units with a high k; past it, leave-one-out has failed
NARROW_RATIOS = 0.5  # log ratios this close to their mean need no smoothing
ALWAYS_SMOOTHED = 200
FOLD_DRAWS, FEWEST_FOLD_DRAWS = 1000, 64
FOLD_ENTRIES = 10**6  # with more votes, the error of fewer draws is lost beside the sample's
BLOCK_ENTRIES = 2**17


class Unit(NamedTuple):
    """What is held out at once. Each of its items, or else of its votes, gets a score."""

    name: str
    scored: str  # "item" or "answer"
    cluster: np.ndarray  # for each that is scored, the number of its independent group

    @classmethod
    def of(cls, data: Data, unit: str | pd.Series) -> Self:
        _, vote, group = data.votes()
        first = np.unique(vote, return_index=True)[1]
        answered = np.flatnonzero(data.support()["item"] > 0)
        if isinstance(unit, str) and unit in data.UNITS:
            return cls(unit, unit, answered if unit == "item" else group)
        by_answer = {"worker": data.worker} if data.has_workers else {}
        by_answer |= data.covariates
        by_item = _item_columns(data) if "item" in data.UNITS else {}
        if isinstance(unit, pd.Series) and "item" in data.UNITS:
            name, scored, values = str(unit.name or "group"), "item", _by_item(data, unit, answered)
        elif isinstance(unit, str) and unit in by_item:
            name, scored, values = unit, "item", by_item[unit][answered]
        elif isinstance(unit, str) and unit in by_answer:
            name, scored, values = unit, "answer", by_answer[unit][first]
        else:
            known = choices(unit, dict.fromkeys([*data.UNITS, *by_answer, *by_item]))
            raise InputError(f"Unknown unit {unit!r:.40}. {known} Or pass a Series by item.")
        if name == "worker":
            data.require_named_workers()
        cluster, names = pd.factorize(values, sort=False)
        if (cluster == MISSING).any() or len(names) < 2:
            raise InputError(f"unit={name!r} needs two groups or more, and one for every {scored}.")
        return cls(name, scored, cluster)

    def folds(self, count: int) -> np.ndarray:
        """A fold for each that is scored. Single answers are spread, so that items keep most."""
        rng = np.random.default_rng(0)
        if self.name == self.scored == "answer":
            order = rng.permutation(len(self.cluster))
            return np.argsort(order[np.argsort(self.cluster[order], kind="stable")]) % count
        clusters, cluster = np.unique(self.cluster, return_inverse=True)
        return np.argsort(rng.permutation(len(clusters)))[cluster] % count


def _item_columns(data: Data) -> dict[str, np.ndarray]:
    levels = data.items.to_frame(index=False).to_dict("series") if data.items.nlevels > 1 else {}
    columns = {**data.kept, **data.item_covariates, **levels}
    return {str(name): np.asarray(x) for name, x in columns.items()}


def _by_item(data: Data, groups: pd.Series, items: np.ndarray) -> np.ndarray:
    if not groups.index.is_unique:
        raise InputError("A Series of groups needs one row an item.")
    rows = lookup(groups.index, data.items[items])
    if (rows == MISSING).any():
        raise InputError(
            f"The groups lack the item {examples(data.items[items][rows == MISSING])}."
        )
    return groups.to_numpy()[rows]


class Score(NamedTuple):
    elpd: np.ndarray  # for each that is scored
    pareto_k: np.ndarray  # NaN where none was needed

    @classmethod
    def exact(cls, elpd: np.ndarray) -> Self:
        return cls(elpd, np.full(len(elpd), np.nan))

    @property
    def failed(self) -> bool:
        return bool(np.mean(self.pareto_k > HIGH_K) > TOLERATED_SHARE)


def by_importance(fit: Fit, unit: str) -> Score:
    """Pareto-smoothed leave-one-out."""
    log_likelihood = affordable(fit, unit).log_likelihood(unit).T
    # Smoothing is the costly part, so it is kept for those that could need it.
    spread = log_likelihood.mean(axis=1) - log_likelihood.min(axis=1)
    widest = np.sort(spread)[-ALWAYS_SMOOTHED:][0]
    smoothed = spread >= max(min(NARROW_RATIOS, widest), 1e-3)
    parts = blocks(len(log_likelihood), log_likelihood.shape[1], BLOCK_ENTRIES)
    scores = [leave_one_out(log_likelihood[rows], smoothed[rows]) for rows in parts]
    return Score(*map(np.concatenate, zip(*scores, strict=True)))


def by_refits(fit: Fit, unit: Unit, folds: int) -> Score:
    """Refit without each fold, and average its likelihood over draws from that posterior."""
    data, fold = fit.data, unit.folds(folds)
    (_, vote, group), elpd = data.votes(), np.empty(len(fold))
    wanted = int(np.clip(FOLD_ENTRIES // len(fold), FEWEST_FOLD_DRAWS, FOLD_DRAWS))
    wanted = FOLD_DRAWS if unit.scored == "item" else wanted  # whose own effects are drawn too
    most = max(min(wanted, MAX_LOG_LIKELIHOOD_ENTRIES // len(fold)), 1)
    for held in np.unique(fold):
        if unit.scored == "item":
            hidden = data.support()["item"] > 0
            hidden[hidden] = fold == held
            draws = fit.refit(data.hold_out(hidden[group[vote]], gold=hidden)).draws(most)
            draws = draws.with_new_effects(most, int(held))
            scored = draws.log_likelihood("item", data)[:, fold == held]
        else:
            draws = fit.refit(data.hold_out(fold[vote] == held)).draws(most)
            scored = draws.of_votes(data, np.flatnonzero(fold == held), np.bincount(fold).max())
        elpd[fold == held] = _log_mean_exp(scored)
    return Score.exact(elpd)


def _log_mean_exp(logs: np.ndarray) -> np.ndarray:
    """Over the first axis. The log of a mean of n is low by its squared relative error over 2."""
    plain = logsumexp(logs, axis=0) - np.log(len(logs))
    return plain + np.exp(logs - np.nan_to_num(plain)).var(axis=0) / (2 * len(logs))


def by_features(fit: Fit, unit: Unit, folds: int) -> Score:
    """Refit without each fold of the items, and predict them from their features alone."""
    data, elpd = fit.data, np.empty(fit.data.n_items)
    fold = row_groups(data.features) % folds if unit.name == "item" else unit.folds(folds)
    if not fold.any():
        raise InputError("Comparing by folds needs items with different features.")
    for held in np.unique(fold):
        refit, test = fit.refit(data.subset(fold != held)), data.subset(fold == held)
        elpd[fold == held] = test.log_score(refit.apply_to(test.unanswered(test.feature_rows))[1])
    return Score.exact(elpd)
