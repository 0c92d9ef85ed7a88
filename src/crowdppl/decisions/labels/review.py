"""`cp.review`: the labels that a person should check first."""

import numpy as np
import pandas as pd

from crowdppl.data.names import MISSING
from crowdppl.data.one_class import top_classes
from crowdppl.decisions.edges import names_or_gaps, require_fit
from crowdppl.errors import InputError, require_share
from crowdppl.results.fit import Fit
from crowdppl.truth.base import Probabilities

BELOW = 0.8
FEW_ANSWERS = 2
DOUBTED_GOLD = 0.1  # the chance that the answers alone leave a gold label


def review(fit: Fit, below: float = BELOW) -> pd.DataFrame:
    """The labels whose `confidence` is under `below`, the least sure first, each with a `reason`.

    `errors_found` is the share of all the wrong labels that the fit expects down to that row. Gold
    that the answers contradict comes first, with the confidence that they alone would give it.
    For tags there is a row for each doubtful tag of an item.

    Other answers, such as texts, have no `reason`. Ratings and comparisons have no confidence
    either, so all their items are listed, by the standard deviation `doubt`.
    """
    require_share("below", below, closed=True)
    if isinstance(fit, Fit) and not isinstance(fit.truth, Probabilities):
        return _by_doubt(fit, below)
    require_fit(fit)
    data, table = fit.data, standings(fit)
    doubt, is_gold = 1 - table["confidence"].to_numpy(), data.gold.ravel() != MISSING
    if is_gold.any():
        blind = data.single_probabilities(fit.apply_to(data.hold_out(gold=True))[1])[is_gold]
        of_gold = blind[np.arange(len(blind)), data.gold.ravel()[is_gold]]
        contradicted = (of_gold < DOUBTED_GOLD) & (table["answers"][is_gold] > 0)
        table.loc[is_gold, "confidence"] = np.where(contradicted, of_gold, 1)
    reasons = {
        "gold contradicted": is_gold,
        "no answers": table["answers"] == 0,
        "tie": np.ravel(fit.ties),
        "against the vote": table["overruled"],
        "few answers": (table["answers"] <= FEW_ANSWERS) & data.has_workers,
        "answers differ": table["vote_share"] < 1,
    }
    table["reason"] = np.select(list(reasons.values()), list(reasons), "weak evidence")
    confidence = table["confidence"].to_numpy()
    order = np.lexsort((confidence.round(6), ~is_gold))
    order = order[confidence[order] < below]
    found = doubt[order].cumsum() / max(doubt.sum(), 1e-12)
    queue = table.drop(columns="overruled").iloc[order].assign(errors_found=found)
    return data.with_kept(queue, order // (len(table) // data.n_items))


def _by_doubt(fit: Fit, below: float) -> pd.DataFrame:
    table, items = fit.truth.for_review(), fit.data.items
    if "confidence" in table:
        table = table.sort_values("confidence", kind="stable")
        doubt = 1 - table["confidence"]
        table["errors_found"] = doubt.cumsum() / max(doubt.sum(), 1e-12)
        table = table[table["confidence"] < below]
    elif table["doubt"].any() or fit.data.has_gold.all():
        table = table.sort_values("doubt", ascending=False, kind="stable", na_position="first")
    else:
        raise InputError(f"{fit.model.name} by {fit.method} has no doubt to rank by.")
    item = table.index.droplevel([*range(items.nlevels, table.index.nlevels)])
    return fit.data.with_kept(table, items.get_indexer(item))


def leading(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's label, and its runner-up."""
    label = top_classes(probabilities).argmax(axis=1)
    is_label = label[:, None] == np.arange(probabilities.shape[1])
    return label, np.where(is_label, -1, probabilities).argmax(axis=1)


def require_labels(fit: Fit) -> None:
    if not fit.kind.sections:
        raise InputError(
            "A distribution's degrees are no confidence in one label, so there is none to review. "
            "See cp.metrics.score_distributions and cp.plots.distributions."
        )


def standings(fit: Fit) -> pd.DataFrame:
    """Each label beside its runner-up and the plain vote, which is empty where it is tied."""
    require_labels(fit)
    data, decisions = fit.data, fit.discrete.decisions
    probabilities, rows = decisions.to_numpy(), np.arange(len(decisions))
    label, runner_up = leading(probabilities)
    votes = data.single_probabilities(data.hold_out(gold=True).vote_shares())
    winners = top_classes(votes)
    vote = np.where(winners.sum(axis=1) == 1, winners.argmax(axis=1), MISSING)
    answers = (data.single_labels() if data.has_workers else data).support()["item"]
    answers = (answers / data.axes.worth).round(3)
    columns = {
        "label": decisions.columns[label],
        "confidence": probabilities[rows, label],
        "runner_up": decisions.columns[runner_up],
        "vote": names_or_gaps(decisions.columns, vote),
        "vote_share": np.where(answers > 0, votes[rows, label], np.nan),
        "answers": answers.round().astype(int),
        "overruled": ~(top_classes(probabilities) & winners).any(axis=1),
    }
    return pd.DataFrame(columns, decisions.index)
