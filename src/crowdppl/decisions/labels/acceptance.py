"""`cp.decide`: the cheapest label for each item, and which labels to accept unseen."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from crowdppl.data.names import MISSING, lookup
from crowdppl.data.one_class import top_classes
from crowdppl.decisions.edges import by_decision, require_fit
from crowdppl.decisions.estimation.gold_check import GoldCheck, Rate, gold_check
from crowdppl.decisions.labels.review import require_labels
from crowdppl.errors import InputError, counted, examples, require_share
from crowdppl.results.fit import Fit
from crowdppl.truth.tags import TagSets

PRECISION = 0.95
POWERS = np.geomspace(1, 0.02, 60)  # that may temper probabilities which gold refutes

type Costs = Mapping[Hashable, float] | pd.DataFrame


def decide(
    fit: Fit,
    *,
    precision: float | Mapping[Hashable, float] | None = None,
    costs: Costs | None = None,
    review_cost: float | None = None,
) -> pd.DataFrame:
    """By item, or by tag of one: its cheapest `label`, and whether to `accept` that unseen.

    `error` is the chance that the label is wrong, and `cost` is what accepting it is expected to
    cost. `attrs` has the accepted labels' `expected_error`, their `gold_error` with its interval
    where there is gold, and a `note` that says it all in words.

    Args:
        precision: Of each class, accept as many labels as keep this precision; or map classes or
            tags to theirs. It is 0.95 if nothing else is given.
        costs: What it costs to miss each class or tag, where any other mistake costs 1. Or a
            table, with a row for each true class and a column for each label.
        review_cost: Accept only the labels that cost no more than this price of a person's check.
    """
    require_fit(fit)
    require_labels(fit)
    if precision is None and costs is None and review_cost is None:
        precision = PRECISION
    limit = np.inf if review_cost is None else _amounts("review_cost", [review_cost])[0]
    policy = Policy(_cost_tables(fit, costs), _targets(fit, precision), limit)
    data, decisions, check = fit.data, fit.discrete.decisions, gold_check(fit)
    is_open, n_decisions = data.gold.ravel() == MISSING, len(policy.costs)
    decision, fitted = np.arange(len(decisions)) % n_decisions, decisions.to_numpy()

    power = policy.trusted_power(check) if check else 1.0
    chosen = policy.choose(np.where(is_open[:, None], _tempered(fitted, power), fitted), decision)
    bars = policy.bars(chosen.take(is_open))
    accept = policy.accepts(chosen, bars) | ~is_open
    columns = {
        "label": decisions.columns[chosen.label],
        "accept": accept,
        "error": chosen.error,
        "cost": chosen.cost,
    }
    table = pd.DataFrame(columns, decisions.index)
    table = data.with_kept(table, np.arange(len(table)) // n_decisions)

    unseen = chosen.error[accept & is_open]
    table.attrs["expected_error"] = expected = float(unseen.mean()) if len(unseen) else np.nan
    note = f"Accept {len(unseen):,} of {counted(is_open.sum(), 'label')} unseen"
    note += f", of which {expected:.1%} are expected to be wrong." if len(unseen) else "."
    if check is None:
        note += " That is the model's own estimate: there is no gold to check it."
    else:
        tried = policy.choose(_tempered(check.probabilities, power), check.decision)
        taken = policy.accepts(tried, bars if is_open.any() else policy.bars(tried))
        measured = _error_on_gold(check, tried, taken)
        table.attrs |= {name: float(x[0]) for name, x in measured.columns("gold_error").items()}
        note += _in_words(check, taken, measured, power)
    table.attrs["note"] = note
    return table


class Choice(NamedTuple):
    """By row."""

    decision: np.ndarray
    label: np.ndarray
    error: np.ndarray
    cost: np.ndarray

    def take(self, rows: np.ndarray) -> "Choice":
        return Choice(*(x[rows] for x in self))


@dataclass(frozen=True)
class Policy:
    costs: np.ndarray  # (decision, true class, label)
    precision: np.ndarray  # (decision, label)
    review_cost: float

    def choose(self, probabilities: np.ndarray, decision: np.ndarray) -> Choice:
        expected, rows = np.empty(probabilities.shape), np.arange(len(decision))
        for at, costs in enumerate(self.costs):
            expected[decision == at] = probabilities[decision == at] @ costs
        saved = self.costs.max(axis=(1, 2))[decision, None] - expected
        label = top_classes(saved / (saved.sum(axis=1, keepdims=True) + 1e-300)).argmax(axis=1)
        return Choice(
            decision, label, (1 - probabilities[rows, label]).clip(0), expected[rows, label]
        )

    def bars(self, chosen: Choice) -> np.ndarray:
        """The largest error to accept, as (decision, label). Equal errors go or stay together."""
        chosen, k = chosen.take(chosen.cost <= self.review_cost), self.precision.shape[1]
        bars = 1 - self.precision  # up to which every label meets the target by itself
        errors = pd.Series(chosen.error.round(9))
        for group, own in errors.groupby(chosen.decision * k + chosen.label):
            levels, counts = np.unique(own, return_counts=True)
            mean = np.cumsum(levels * counts) / counts.cumsum()
            bars.flat[group] = levels[mean <= bars.flat[group]].max(initial=bars.flat[group])
        return bars

    def accepts(self, chosen: Choice, bars: np.ndarray) -> np.ndarray:
        is_precise = chosen.error.round(9) <= bars[chosen.decision, chosen.label]
        return is_precise & (chosen.cost <= self.review_cost)

    def trusted_power(self, check: GoldCheck) -> float:
        """1, unless gold refutes the accepted labels' errors; then the power that explains them."""
        chosen = self.choose(check.probabilities, check.decision)
        taken = self.accepts(chosen, self.bars(chosen))
        measured = _error_on_gold(check, chosen, taken)
        if check.objection or not taken.any():
            return 1.0

        def expected(power: float) -> float:
            right = _tempered(check.probabilities, power)[taken, chosen.label[taken]]
            return 1 - np.average(right, weights=check.weights[taken])

        if expected(1.0) >= measured.low:
            return 1.0
        return next((x for x in POWERS if expected(x) >= measured.value), POWERS[-1])


def _tempered(probabilities: np.ndarray, power: float) -> np.ndarray:
    return probabilities if power == 1 else softmax(power * np.log(probabilities + 1e-9), axis=1)


def _error_on_gold(check: GoldCheck, chosen: Choice, taken: np.ndarray) -> Rate:
    return Rate.of(check.weights @ (taken & (chosen.label != check.truth)), check.weights @ taken)


def _in_words(check: GoldCheck, taken: np.ndarray, measured: Rate, power: float) -> str:
    words = " Gold showed the fit to be too sure, so its confidence was lowered." * int(power < 1)
    if not taken.any():
        return f"{words} No gold label would have been accepted, so none can check that."
    words += (
        f" Of {counted(taken.sum(), 'gold label')} that this rule accepts, {measured} are wrong."
    )
    return (
        f"{words} They may not stand for the rest: {check.objection}." if check.objection else words
    )


def _cells(fit: Fit, given: Mapping[Hashable, float] | pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """The decision and class that each name stands for. A tag stands for its presence."""
    names, given = fit.probabilities.columns, pd.Index(list(given), tupleize_cols=False)
    found = lookup(names, given, any_case=True)
    if (found == MISSING).any():
        raise InputError(
            f"No {names.name} is named {examples(given[found == MISSING])}. "
            f"The data have {examples(names, 10)}."
        )
    return (found, 0 * found + 1) if isinstance(fit.truth, TagSets) else (0 * found, found)


def _amounts(name: str, values: list[object]) -> np.ndarray:
    for value in values:
        if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
            raise InputError(f"{name} takes numbers from 0 up, not {value!r}.")
    return np.array(values, float)


def _cost_tables(fit: Fit, costs: Costs | None) -> np.ndarray:
    _, n_decisions, k = by_decision(fit, fit.truth.beliefs).shape
    tables = np.tile(1 - np.eye(k), (n_decisions, 1, 1))
    if isinstance(costs, pd.DataFrame):
        if isinstance(fit.truth, TagSets):
            raise InputError("For tags, costs maps each tag to the cost of missing it.")
        rows, columns = (_cells(fit, names)[1] for names in costs.axes)
        amounts = _amounts("costs", costs.to_numpy().ravel().tolist())
        tables[0][np.ix_(rows, columns)] = amounts.reshape(costs.shape)
    elif isinstance(costs, Mapping | pd.Series):
        costs = dict(costs)
        tables[_cells(fit, costs)] *= _amounts("costs", list(costs.values()))[:, None]
    elif costs is not None:
        raise InputError(f"costs maps classes to the cost of missing them, and is not {costs!r}.")
    return tables


def _targets(fit: Fit, precision: float | Mapping[Hashable, float] | None) -> np.ndarray:
    targets = np.zeros(by_decision(fit, fit.truth.beliefs).shape[1:])
    if isinstance(precision, Mapping):
        for value in precision.values():
            require_share("precision", value)
        targets[_cells(fit, precision)] = list(precision.values())
    elif precision is not None:
        require_share("precision", precision)
        targets += precision
    return targets
