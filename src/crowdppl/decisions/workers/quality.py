"""`cp.quality`: who meets a quality bar, and how sure that is."""

import numpy as np
import pandas as pd
from scipy.special import betaincinv, logit, ndtr, ndtri

from crowdppl.decisions.edges import require_fit
from crowdppl.decisions.estimation.gold_check import COVERAGE, Rate
from crowdppl.decisions.labels.class_accuracy import worker_tally
from crowdppl.errors import InputError, choices, require_share
from crowdppl.results.fit import Fit
from crowdppl.summaries.drift import known_drift, named_times

BAR, CERTAINTY = 0.8, 0.9
MEASURES = ("accuracy", "mean_recall")


def quality(
    fit: Fit, bar: float = BAR, *, of: str = "accuracy", certainty: float = CERTAINTY
) -> pd.DataFrame:
    """By worker, the surest first: the `chance` that they meet the bar, and a `verdict`.

    The verdict is `meets` or `fails` where that is `certainty` sure, and otherwise `unclear`. The
    bar is `of` their `accuracy`, or of their `mean_recall` over the classes, on which a worker who
    always gives the commonest answer does no better than a guess. `low` and `high` are its 90%
    interval. A worker who changed is judged on their answers `since` then.
    """
    require_fit(fit)
    require_share("bar", bar)
    require_share("certainty", certainty)
    if of not in MEASURES:
        raise InputError(f"There is no measure {of!r}. {choices(of, MEASURES)}")
    rates = {"accuracy": _accuracy(fit), "mean_recall": mean_recall(fit)}
    # Normal in the log odds through the interval's ends, so that the two always agree.
    low, high = logit(np.clip(rates[of][1:], 1e-6, 1 - 1e-6))
    error = (high - low) / (2 * ndtri((1 + COVERAGE) / 2)) + 1e-9
    chance = ndtr(((low + high) / 2 - logit(bar)) / error)
    is_sure = np.maximum(chance, 1 - chance) >= certainty
    columns = {
        "verdict": np.where(is_sure, np.where(chance > 0.5, "meets", "fails"), "unclear"),
        "chance": chance,
        "labels": fit.data.answers_by_worker(),
        **{name: rate.value for name, rate in rates.items()},
        "low": rates[of].low,
        "high": rates[of].high,
    }
    if drift := known_drift(fit):
        columns["since"] = named_times(fit.data, drift.when)
    table = pd.DataFrame(columns, fit.data.workers)
    return table.iloc[np.lexsort((-rates[of].value, -chance.round(6)))]


def _accuracy(fit: Fit) -> Rate:
    """As in `Fit.workers`, but for the workers who changed."""
    workers, size = fit.workers, _current_record(fit)[1].sum(axis=1)
    mean = workers["accuracy"].to_numpy()
    accuracy = Rate(mean, *Rate.of(mean * (size + 1), size + 1)[1:])
    if "accuracy_low" in workers:
        accuracy = Rate(mean, *workers[["accuracy_low", "accuracy_high"]].to_numpy().T)
    if drift := known_drift(fit):
        recent = Rate.of(drift.accuracy[:, 1] * size, size)
        accuracy = Rate(*np.where(drift.changed, recent, accuracy))
    return accuracy


def mean_recall(fit: Fit) -> Rate:
    """By worker. A class counts in full once they have met one item of it."""
    hits, total = _current_record(fit)
    share = total.clip(max=1) + 1e-9
    share /= share.sum(axis=1, keepdims=True)
    value = np.sum(share * hits / (total + 1e-12), axis=1)
    # One Beta is matched to the mean of the classes' Jeffreys posteriors.
    rates = (hits + 0.5) / (total + 1)
    mean = np.sum(share * rates, axis=1)
    size = mean * (1 - mean) / np.sum(share**2 * rates * (1 - rates) / (total + 2), axis=1) - 1
    ends = (1 - COVERAGE) / 2, (1 + COVERAGE) / 2
    low, high = (betaincinv(size * mean, size * (1 - mean), end) for end in ends)
    value = np.where(total.sum(axis=1) > 0, value, np.nan)
    return Rate(value, np.minimum(low, value), np.maximum(high, value))


def _current_record(fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """Right answers and all that could be checked, as (worker, class), since any change."""
    fit.data.require_named_workers()
    answers, beliefs = fit.data.single_labels(), fit.data.single_probabilities(fit.truth.beliefs)
    if answers.n_classes == 1:
        raise InputError(answers.ONE_CLASS)
    answers = answers.take((answers.overlap() + answers.has_gold > 1)[answers.item])
    if drift := known_drift(fit):
        answers, beliefs = answers.take(drift.is_current(answers)), drift.beliefs
    # An item whose class is in doubt says less about a worker.
    tally, worth = worker_tally(answers, beliefs), worker_tally(answers, beliefs**2).true
    return tally.hits * worth / (tally.true + 1e-12), worth
