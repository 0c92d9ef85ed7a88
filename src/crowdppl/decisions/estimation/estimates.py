"""`cp.mean_grades` and `cp.contrasts`, and the choice between gold's word and the crowd's."""

import numpy as np
import pandas as pd

from crowdppl.data.names import MISSING
from crowdppl.decisions.estimation.crowds_view import crowds_view
from crowdppl.decisions.estimation.gold_sample import (
    FEWEST_GOLD,
    GoldSample,
    cross_predictions,
    gold_sample,
)
from crowdppl.decisions.estimation.groups import Grouping, Targets, each_group, each_pair
from crowdppl.decisions.estimation.prediction_powered import Interval, corrected
from crowdppl.decisions.estimation.quantities import Quantity, beliefs_of, grade, presence, votes_of
from crowdppl.decisions.estimation.score_groups import mean_scores
from crowdppl.errors import InputError, choices, counted, require_share
from crowdppl.results.fit import Fit
from crowdppl.truth.scores import Scores
from crowdppl.truth.values import Values

COVERAGE = 0.9
TRUTH, CROWDS_VIEW = "checked by gold", "the crowd's view"
UNCHECKED = "This is the crowd's view, in which a bias that the workers share counts as the truth"


def mean_grades(
    fit: Fit, coverage: float = COVERAGE, *, by: Grouping | None = None, population: bool = False
) -> pd.DataFrame:
    """The `mean` grade or rating of each group, from `low` to `high`, beside that of the `votes`.

    Classes that are not numbers count as 0, 1, 2, ... in their order. The rest is as for
    `class_shares`.
    """
    quantity = grade(fit)
    targets = each_group(fit.data, by)
    table = estimate(fit, targets, quantity, coverage, population).droplevel(-1)
    if not isinstance(fit.truth, Scores):
        table["votes"] = mean_of_votes(fit, targets, quantity)
    return table.rename(columns={"value": "mean"})


def contrasts(
    fit: Fit,
    by: Grouping,
    within: Grouping | None = None,
    *,
    of: str | None = None,
    coverage: float = COVERAGE,
    population: bool = True,
) -> pd.DataFrame:
    """For each two groups and each `class` or tag: the `difference`, `first` minus `second`.

    As for `class_shares`, `columns.name` says whether the interval from `low` to `high` is checked
    by gold or is the crowd's view.

    Args:
        by: Each item's group: a Series by item, or the name of a level or of a kept column.
        within: What pairs the items, such as their prompt. Only those that both groups have count.
        of: `"shares"`, or `"mean"` for the mean grade. Ratings and scores have only the latter.
        population: Whether the interval is about all the prompts that these are a sample of, which
            is what it means for one system to be better. Otherwise it is about these items alone.
    """
    quantity = quantity_of(fit, of)
    table = estimate(fit, each_pair(fit.data, by, within), quantity, coverage, population)
    table = table.rename_axis(["first", "second", "class"]).rename(columns={"value": "difference"})
    return table.reset_index()


def quantity_of(fit: Fit, of: str | None) -> Quantity:
    if of not in (None, "shares", "mean"):
        raise InputError(f"of cannot be {of!r}. {choices(of, ['shares', 'mean'])}")
    is_rated = isinstance(getattr(fit, "truth", None), Values)
    return grade(fit) if of == "mean" or (of is None and is_rated) else presence(fit)


def mean_of_votes(fit: Fit, targets: Targets, quantity: Quantity) -> np.ndarray:
    """Over the items that have answers, in the order of `estimate`'s rows."""
    answered = fit.data.is_answered[:, None]
    total, size = (targets.means @ (answered * x) for x in (quantity.expected(votes_of(fit)), 1))
    return (total / np.where(size > 0, size, np.nan)).ravel()


def estimate(
    fit: Fit, targets: Targets, quantity: Quantity, coverage: float, population: bool
) -> pd.DataFrame:
    """`value`, and `low` and `high` where there are any, by target and column."""
    require_share("coverage", coverage)
    if isinstance(fit.truth, Scores):  # whose gold gives an order, and so corrects no mean
        scores = mean_scores(fit, targets, quantity, coverage, population)
        return _table(scores._asdict(), targets, quantity, CROWDS_VIEW, f"{UNCHECKED}.")
    sample = gold_sample(fit, len(quantity.names), targets.group != MISSING)
    enough = (np.count_nonzero(sample.weights, axis=0) >= FEWEST_GOLD) | (
        sample.known[targets.group != MISSING].all(axis=0)
    )
    doubt, asked = _doubt(sample, enough), (targets, quantity, coverage, population)
    by_crowd = crowds_view(fit, *asked) if doubt else None
    by_gold = _by_gold(fit, sample, enough, *asked) if enough.any() else None
    if not (by_crowd and by_gold):
        interval = by_crowd or by_gold
    elif sample.is_random:
        interval = Interval(*np.where(enough, by_gold, by_crowd))
    else:  # nothing shows whether the weights have mended the gold, so it can only widen
        low, high = np.fmin(by_crowd.low, by_gold.low), np.fmax(by_crowd.high, by_gold.high)
        interval = Interval(by_crowd.value, low, high)

    fitted = targets.signs @ targets.means @ quantity.expected(beliefs_of(fit))
    columns = interval._asdict() if interval else {"value": fitted}
    about = CROWDS_VIEW if doubt else TRUTH
    return _table(columns, targets, quantity, about, _note(doubt, sample, targets))


def _table(
    columns: dict[str, np.ndarray], targets: Targets, quantity: Quantity, about: str, note: str
) -> pd.DataFrame:
    least, most = quantity.bounds
    bounds = (least - most, most - least) if targets.are_contrasts else (least, most)
    names = targets.names.repeat(len(quantity.names)).to_frame(index=False)
    names[quantity.names.name] = quantity.names[np.resize(range(len(quantity.names)), len(names))]
    table = pd.DataFrame(
        {name: x.ravel().clip(*bounds) for name, x in columns.items()},
        pd.MultiIndex.from_frame(names),
    ).rename_axis(columns=about)
    table.attrs["note"] = note
    return table


def _by_gold(
    fit: Fit,
    sample: GoldSample,
    enough: np.ndarray,
    targets: Targets,
    quantity: Quantity,
    coverage: float,
    population: bool,
) -> Interval:
    """As (target, column), and NaN in the columns without enough gold."""
    truth = np.where(sample.known, quantity.expected(beliefs_of(fit)), np.nan)
    # Where workers share a bias the model is too sure, and the plain vote still tells something.
    votes = quantity.expected(votes_of(fit))
    predicted = votes if sample.known.all() else quantity.expected(cross_predictions(fit))
    value, low, high = found = np.full((3, len(targets.names), len(enough)), np.nan)
    for at in np.flatnonzero(enough):
        predictors = np.column_stack([predicted[:, at], votes[:, at]])
        weights = (
            sample.weights[:, at] if sample.weights[:, at].any() else sample.known[:, at] * 1.0
        )
        found[..., at] = corrected(
            predictors, truth[:, at], weights, targets, quantity, coverage, population
        )
    if quantity.sums_to_one and targets.are_contrasts:
        value -= value.mean(axis=1, keepdims=True)
    elif quantity.sums_to_one:
        value /= value.sum(axis=1, keepdims=True)
    return Interval(value, np.minimum(low, value), np.maximum(high, value))


def _doubt(sample: GoldSample, enough: np.ndarray) -> str | None:
    """What keeps the intervals from being about the truth, if anything does."""
    if not sample.known.any():
        return "there is no gold"
    if not enough.any() and (sample.is_random or sample.known.any(axis=1).sum() < FEWEST_GOLD):
        return f"fewer than {FEWEST_GOLD} items have gold"
    if not sample.is_random:
        return "the gold items are unlike the others, so they were not picked at random"
    if not enough.all():
        return f"{np.sum(~enough)} of the tags have gold on fewer than {FEWEST_GOLD} items"
    return None


def _note(doubt: str | None, sample: GoldSample, targets: Targets) -> str:
    sentences = [
        f"{UNCHECKED}: {doubt}. Gold for some dozens of items picked at random would check it."
        if doubt
        else "Gold corrects these figures. They hold however wrong the workers are, provided that "
        "the gold items were picked at random."
    ]
    in_mean = targets.means.sign()
    is_short = (in_mean @ sample.weights.any(axis=1) < 2) & (
        in_mean @ ~sample.known.all(axis=1) > 0
    )
    if not doubt and is_short.any():
        sentences.append("A group with under two gold labels gets the widest interval.")
    if n_left_out := np.count_nonzero(in_mean.sum(axis=0) == 0):
        lacking = "group" if targets.unit is None else "group or no partner"
        sentences.append(f"Left out {counted(n_left_out, 'item')} with no {lacking}.")
    return " ".join(sentences)
