"""What `cp.check` compares between real and replicated answers."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Discrete
from crowdppl.data.base import Data
from crowdppl.data.distributions import LabelDistributions
from crowdppl.data.partial import PartialLabels
from crowdppl.errors import InputError, examples

AGREEMENT_BANDS = ("up to 1/2", "up to 2/3", "up to 5/6", "under 1", "unanimous")
AGREEMENT_EDGES = np.array([1 / 2, 2 / 3, 5 / 6, 1 - 2e-5]) + 1e-5
BUSIEST_WORKERS = 100
FEWEST_SHARED = 10  # items, for a pair of workers to be checked
COMMONEST_CLASSES = 20
LARGEST_SET = 10
QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)

# The names of the checked quantities, and a function that computes them from labels.
type Statistics = tuple[pd.MultiIndex, Callable[[np.ndarray], np.ndarray]]
type Statistic = Callable[[Any], Any]  # a user's, from data to a number, an array or a Series


def of_votes(data: Discrete) -> Statistics:
    rows, measure = _of_single_labels(data.single_labels())
    return rows, lambda labels: measure(replace(data, label=labels).single_labels().label)


def _of_single_labels(data: Annotations) -> Statistics:
    support = data.support()
    busiest = np.sort(np.argsort(-support["worker"], kind="stable")[:BUSIEST_WORKERS])
    several = data.overlap() > 1

    place = np.full(data.n_workers, -1)
    place[busiest] = np.arange(len(busiest))
    busy = np.flatnonzero(place[data.worker] >= 0)
    busy = busy[np.bincount(data.item[busy])[data.item[busy]] > 1]  # one answer alone is no pair
    busy = busy[np.argsort(data.worker[busy], kind="stable")]
    starts = np.searchsorted(place[data.worker[busy]], np.arange(len(busiest) + 1))
    weight, first_cell = data.weight[busy], data.item[busy].astype(np.int64) * data.n_responses

    def shared(labels: np.ndarray) -> np.ndarray:
        """On how many items each two of the busiest workers give the same label."""
        shape = len(busiest), data.n_items * data.n_responses
        marks = sparse.csr_array((weight, first_cell + labels[busy], starts), shape)
        return (marks @ marks.T).toarray()

    overlap = shared(np.zeros_like(data.label))
    pairs = np.nonzero(np.triu(overlap >= FEWEST_SHARED - 1e-3, k=1))

    def measure(labels: np.ndarray) -> np.ndarray:
        replicate = replace(data, label=labels)
        leading = replicate.item_counts()[several].max(axis=1) / support["item"][several]
        bands = np.bincount(
            np.searchsorted(AGREEMENT_EDGES, leading), minlength=len(AGREEMENT_BANDS)
        )
        agreed = shared(labels)
        shares = replicate.worker_counts()[busiest] / (support["worker"][busiest, None] + 1e-12)
        return np.concatenate(
            [bands / np.maximum(several.sum(), 1), agreed[pairs] / overlap[pairs], shares.ravel()]
        )

    names = data.workers[busiest].tolist()
    subjects = {
        "item agreement": AGREEMENT_BANDS,
        "pair agreement": (f"{names[a]} & {names[b]}" for a, b in zip(*pairs, strict=True)),
        "class share": (f"{worker}: {said}" for worker in names for said in data.responses),
    }
    return named_rows(subjects), measure


def of_sets(data: PartialLabels) -> Statistics:
    common = np.sort(np.argsort(-data.label.sum(axis=0), kind="stable")[:COMMONEST_CLASSES])
    first, second = np.triu_indices(len(common), 1)
    sizes, names = range(min(data.n_classes, LARGEST_SET) + 1), data.classes[common]

    def measure(labels: np.ndarray) -> np.ndarray:
        by_size = np.bincount(labels.sum(axis=1).clip(max=sizes[-1]), minlength=len(sizes))
        together = labels[:, common].T.astype(float) @ labels[:, common]
        return np.concatenate([by_size, labels.sum(axis=0), together[first, second]]) / len(labels)

    pairs = map("{} & {}".format, names[first], names[second])
    return named_rows(
        {"set size": sizes, "class share": data.classes, "class pair": pairs}
    ), measure


def of_distributions(data: LabelDistributions) -> Statistics:
    def measure(labels: np.ndarray) -> np.ndarray:
        degrees = labels / np.maximum(labels.sum(axis=1, keepdims=True), 1e-30)
        return np.concatenate(
            [degrees.mean(0), degrees.std(0), np.quantile(degrees.max(1), QUANTILES)]
        )

    tops = (f"{level:.0%} quantile" for level in QUANTILES)
    return named_rows(
        {"mean degree": data.classes, "spread": data.classes, "top degree": tops}
    ), measure


def of_own(
    given: Mapping[str, Statistic] | Iterable[Statistic] | Statistic, data: Data
) -> Statistics:
    if not isinstance(given, Mapping):
        listed = [*given] if isinstance(given, Iterable) else [given]
        given = {getattr(x, "__name__", "statistic"): x for x in listed}
        if len(given) < len(listed):
            raise InputError("Some statistics have the same name. Pass a dict from names to them.")
    if not given or not all(map(callable, given.values())):
        raise InputError("statistics takes functions of the data, or a dict from names to them.")

    def computed(name: str, labels: np.ndarray) -> pd.Series:
        value = given[name](replace(data, label=labels.astype(data.label.dtype)))
        if isinstance(value, pd.DataFrame):
            value = value.stack(future_stack=True)
        if not isinstance(value, pd.Series | Mapping):
            value = pd.Series(np.ravel(value), None if np.ndim(value) else [""])
        numbers = pd.to_numeric(pd.Series(value), errors="coerce").astype(float)
        if numbers.isna().any():
            raise InputError(f"The statistic {name!r} must give numbers, without NaN.")
        return numbers

    subjects = {name: computed(name, data.label).index for name in given}

    def matched(name: str, labels: np.ndarray) -> pd.Series:
        value, wanted = computed(name, labels), subjects[name]
        if len(odd := wanted.symmetric_difference(value.index, sort=False)):
            raise InputError(
                f"The statistic {name!r} has {examples(odd)} for only some replicates. Give it "
                "the same entries every time, as with reindex(data.classes, fill_value=0)."
            )
        return value.reindex(wanted)

    return named_rows(subjects), lambda labels: np.concatenate([matched(x, labels) for x in given])


def named_rows(subjects: Mapping[str, Iterable[object]]) -> pd.MultiIndex:
    rows = [(name, str(subject)) for name, group in subjects.items() for subject in group]
    return pd.MultiIndex.from_tuples(rows, names=["check", "subject"])
