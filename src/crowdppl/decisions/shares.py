"""`cp.class_shares`: how many of the items are in each class, allowing for workers' errors."""

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from crowdppl.data.one_class import top_classes
from crowdppl.decisions.edges import by_decision, require_fit
from crowdppl.decisions.prediction_powered import (
    Interval,
    cross_predictions,
    looks_random,
    rectified,
)
from crowdppl.errors import require_share
from crowdppl.inference.conjugate.pooling import normalise
from crowdppl.inference.gold import weigh_gold
from crowdppl.inference.posterior import Run
from crowdppl.inference.programs.draws import affordable_draws
from crowdppl.kinds import model_for
from crowdppl.results.fit import Fit
from crowdppl.summaries.truth_draws import truth_draws

COVERAGE = 0.9
FEWEST_GOLD = 10  # with fewer, an interval about the truth spans nearly everything
TRUTH, CROWDS_VIEW = "checked by gold", "the crowd's view"
UNCHECKED = "This is the crowd's view, in which a bias that the workers share counts as the truth"
DRAWS = 400


def class_shares(fit: Fit, coverage: float = COVERAGE, *, population: bool = False) -> pd.DataFrame:
    """The `share` of the items that are in each class, or have each tag.

    With gold for ten or more items picked at random, the interval from `share_low` to `share_high`
    is about the truth, however wrong the workers or the model are. Otherwise it is the crowd's
    view, from `Fit.draw_truth`. The table's corner (`columns.name`) says which, and
    `attrs["note"]` says why.

    The interval is about these items; with `population`, about all that they are a random sample
    of. Data with neither workers nor such gold get none. Beside it stand the shares of the items
    that were `labelled` so, and of the `votes`, which errors both distort.
    """
    require_fit(fit)
    require_share("coverage", coverage)
    data, fitted = fit.data, by_decision(fit, fit.truth.beliefs)
    votes = by_decision(fit, data.hold_out(gold=True).vote_shares())
    interval, doubt = _best_interval(fit, fitted, votes, coverage)
    columns = {"share": fitted.mean(axis=0)}
    if interval:
        share, n = interval.share, data.n_items
        sampling = population * ndtri((1 + coverage) / 2) * np.sqrt(share * (1 - share) + 1 / n)
        below, above = (np.hypot(end - share, sampling / np.sqrt(n)) for end in interval[1:])
        columns = {"share": share, "share_low": share - below, "share_high": share + above}
    columns |= {"labelled": _labelled(fitted), "votes": votes[data.answered_items()].mean(axis=0)}
    # One decision has a share for each class, and each tag has the share of its presence.
    names = fit.probabilities.columns
    table = pd.DataFrame({x: y.T.ravel()[-len(names) :] for x, y in columns.items()}, names)
    table = table.clip(0, 1).rename_axis(columns=CROWDS_VIEW if doubt else TRUTH)
    table.attrs["note"] = (
        f"{UNCHECKED}: {doubt}. Gold for some dozens of items picked at random would check it."
        if doubt
        else "Gold corrects these shares. They hold however wrong the workers are, provided that "
        "the gold items were picked at random."
    )
    return table


def _best_interval(
    fit: Fit, fitted: np.ndarray, votes: np.ndarray, coverage: float
) -> tuple[Interval | None, str | None]:
    """The interval, and what keeps it from being about the truth, if anything does."""
    data = fit.data
    weights = (data.gold >= 0).reshape(data.n_items, -1).astype(float)
    enough = weights.sum(axis=0) >= min(FEWEST_GOLD, data.n_items)
    if not enough.any():
        doubt = f"fewer than {FEWEST_GOLD} items have gold" if weights.any() else "there is no gold"
        return _by_the_crowd(fit, coverage), doubt
    if looks_random(data, votes):
        by_gold = rectified(cross_predictions(fit), fitted, weights, coverage)
        if enough.all():
            return by_gold, None
        otherwise = _by_the_crowd(fit, coverage) or by_gold
        doubt = f"{np.sum(~enough)} of the tags have gold on fewer than {FEWEST_GOLD} items"
        return Interval(*np.where(enough[:, None], by_gold, otherwise)), doubt

    doubt = "the gold items are unlike the others, so they were not picked at random"
    if not (by_crowd := _by_the_crowd(fit, coverage)):
        return None, doubt
    # Weights mend gold that was picked by its answers, but not by its true class. Nothing shows
    # which it was, so the weighted gold can only widen the interval.
    weights[weights > 0], objection = weigh_gold(data.single_labels())
    if objection:
        return by_crowd, doubt
    by_gold = rectified(cross_predictions(fit), fitted, weights, coverage)
    low, high = np.minimum(by_crowd.low, by_gold.low), np.maximum(by_crowd.high, by_gold.high)
    return Interval(by_crowd.share, low, high), doubt


def _by_the_crowd(fit: Fit, coverage: float) -> Interval | None:
    """From joint draws of the truth. A fit that has none borrows the default model's."""
    if not fit.data.has_workers or fit.data.single_labels().n_classes < 2:
        return None
    if not fit.model.is_generative:
        model = model_for(None, fit.data)
        if not model.is_generative or fit.hosts > 1:
            return None
        fit = Fit.of(fit.data, model, model.best_method(fit.data), Run(fit.seed, progress=False))
    fitted = by_decision(fit, fit.truth.beliefs)
    n_items, n_decisions, n_classes = fitted.shape
    count = min(DRAWS, affordable_draws(fitted.size))
    draws = truth_draws(fit, count, fit.seed).reshape(count, n_items, n_decisions)
    first_cell = np.arange(n_decisions) * n_classes
    counts = [np.bincount((first_cell + x).ravel(), minlength=fitted[0].size) for x in draws]
    share, spread = fitted.mean(axis=0), np.std(counts, axis=0, ddof=1).reshape(n_decisions, -1)
    margin = (stdtrit(count - 1, (1 + coverage) / 2) * spread + 0.5) / n_items  # whole items
    return Interval(share, share - margin, share + margin)


def _labelled(fitted: np.ndarray) -> np.ndarray:
    labels = normalise(top_classes(fitted.reshape(-1, fitted.shape[2])))
    return labels.reshape(fitted.shape).mean(axis=0)
