"""What is said of a fit of open answers: its workers, its faults, its checks and its score."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from crowdppl.data.open_answers import MOST_COMPARED, Compared, OpenAnswers
from crowdppl.errors import InputError, counted
from crowdppl.io.readers.open_answers import known_answers
from crowdppl.io.readers.single_labels import Labels
from crowdppl.models.open_answer.rates import Record
from crowdppl.summaries.diagnosis import Finding
from crowdppl.summaries.fitted import Fitted
from crowdppl.summaries.statistics import QUANTILES, Statistics, named_rows
from crowdppl.summaries.workers import site_columns


def worker_columns(fit: Fitted[Compared]) -> dict[str, np.ndarray]:
    return distance_columns(fit.data) | site_columns(fit)


def distance_columns(data: Compared) -> dict[str, np.ndarray]:
    """How far each worker would be from the others on a typical item, with a 90% interval."""
    return Record.of_distances(data).columns("distance", float(data.unit[0]))


def few_or_many(fit: Fitted[Compared]) -> Iterator[Finding]:
    size = fit.data.overlap()[~fit.data.has_gold]
    if n_few := int(np.sum((size > 0) & (size < 3))):
        text = f"Only one or two workers answered {counted(n_few, 'item')}, so none is outvoted."
        yield Finding("overlap", text, "Collect a third." if 2 * n_few > len(size) else None)
    if n_many := np.sum(size > MOST_COMPARED):
        sampled = f"each answer was compared with {MOST_COMPARED} others, picked at random"
        yield Finding("overlap", f"On {counted(n_many, 'item')}, {sampled}.")


def statistics(data: Compared) -> Statistics:
    is_paired = data.apart()[1] > 0

    def measure(labels: np.ndarray) -> np.ndarray:
        return np.quantile(replace(data, label=labels).apart()[0][is_paired], QUANTILES)

    return named_rows({"distance to others": (f"{x:.0%} quantile" for x in QUANTILES)}), measure


def beside_truth(fit: Fitted[Compared], truth: Labels) -> tuple[pd.Series, pd.Series]:
    """The fit's answers and the true ones, for the answered items that have no gold."""
    known = known_answers(truth, fit.data.axes, "true", [])
    known = known[(fit.data.is_answered & ~fit.data.has_gold)[known.index]]
    if known.empty:
        raise InputError("The truth has no item that was answered and is not gold.")
    return fit.truth.labels.iloc[known.index].set_axis(known.index), known


def score(fit: Fitted[Compared], truth: Labels) -> pd.Series:
    """The mean `distance` to the truth."""
    found, known = beside_truth(fit, truth)
    if not fit.data.functions:
        raise InputError("A score needs the distance itself, which a saved fit does not hold.")
    table = pd.DataFrame({"item": found.index, "worker": 0, "answer": found})
    scored = OpenAnswers(table, gold=known, **fit.data.functions)
    return pd.Series({"distance": scored.from_gold.mean(dtype=float)})
