"""`cp.class_accuracy`: recall and precision by class, of the labels or of each worker."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from crowdppl.data.annotations import Annotations
from crowdppl.data.names import MISSING
from crowdppl.data.one_class import top_classes
from crowdppl.decisions.edges import by_decision, require_fit
from crowdppl.decisions.estimation.gold_check import Rate, gold_check
from crowdppl.errors import InputError
from crowdppl.results.fit import Fit

OWN_ESTIMATE = "These are the model's own estimates, which miss any error that the workers share"


class Tally(NamedTuple):
    """Expected counts, each as (group, class)."""

    hits: np.ndarray
    true: np.ndarray
    said: np.ndarray

    @classmethod
    def of(
        cls, group: np.ndarray, size: int, said: np.ndarray, weight: np.ndarray, truth: np.ndarray
    ) -> "Tally":
        """From rows that each have a group, a class that was said, and the truth's chances."""
        (n, k), rows = truth.shape, np.arange(len(truth))
        cell = group * np.int64(k) + said
        hits, given = (
            np.bincount(cell, x, size * k).reshape(size, k)
            for x in (weight * truth[rows, said], weight)
        )
        return cls(hits, sparse.csr_array((weight, (group, rows)), (size, n)) @ truth, given)

    def rates(self) -> dict[str, Rate]:
        return {"recall": Rate.of(self.hits, self.true), "precision": Rate.of(self.hits, self.said)}


def class_accuracy(fit: Fit, by: str | None = None) -> pd.DataFrame:
    """By class or tag: how many of its `items` are `labelled` so (`recall`), and the `precision`.

    They are what the fit expects, on the items without gold. Where there is gold, `gold_recall`
    and `gold_precision` measure them on it, with 90% intervals. With `by="worker"` there is a
    row for each worker and class, about that worker's answers.
    """
    require_fit(fit)
    if by not in {None, "worker"}:
        raise InputError(f"by must be None or 'worker', not {by!r}.")
    data, names = fit.data, fit.probabilities.columns
    beliefs = by_decision(fit, fit.truth.beliefs)
    n_decisions, flat = beliefs.shape[1], beliefs.reshape(-1, beliefs.shape[2])

    def named(tally: Tally) -> Tally:
        """One decision has a column for each class, and each tag has that of its presence."""
        parts = (x.reshape(-1, *beliefs.shape[1:]).swapaxes(1, 2) for x in tally)
        return Tally(*(x.reshape(len(x), -1)[:, -len(names) :] for x in parts))

    if by == "worker":
        data.require_named_workers()
        tally = named(worker_tally(data.single_labels(), flat, n_decisions))
        index = pd.MultiIndex.from_product([data.workers, names])
    else:
        decision, is_open = np.arange(len(flat)) % n_decisions, data.gold.ravel() == MISSING
        tally, index = (
            named(Tally.of(decision, n_decisions, _labels(flat), 1.0 * is_open, flat)),
            names,
        )
    columns = {"items": tally.true.ravel(), "labelled": tally.said.ravel()}
    columns |= {name: rate.value.ravel() for name, rate in tally.rates().items()}
    note = f"{OWN_ESTIMATE}."
    if by is None and (check := gold_check(fit)):
        truth, said = np.eye(flat.shape[1])[check.truth], _labels(check.probabilities)
        measured, counts = (
            named(Tally.of(check.decision, n_decisions, said, x, truth))
            for x in (check.weights, np.ones(len(said)))
        )
        columns["gold_items"] = counts.true.ravel().round().astype(int)
        for name, rate in measured.rates().items():
            columns |= rate.columns(f"gold_{name}")
        note = "The gold figures are measured on gold labels that the fit did not see"
        note += f", but may not hold elsewhere: {check.objection}." if check.objection else "."
    table = pd.DataFrame(columns, index)
    table.attrs["note"] = note
    return table


def worker_tally(answers: Annotations, beliefs: np.ndarray, n_decisions: int = 1) -> Tally:
    """Each worker's record against the beliefs; a group is one worker on one decision."""
    answers = answers.without_abstentions()
    group = answers.worker * np.int64(n_decisions) + answers.item % n_decisions
    weight, size = answers.weight / answers.axes.worth, answers.n_workers * n_decisions
    return Tally.of(group, size, answers.label, weight, beliefs[answers.item])


def _labels(probabilities: np.ndarray) -> np.ndarray:
    return top_classes(probabilities).argmax(axis=1)
