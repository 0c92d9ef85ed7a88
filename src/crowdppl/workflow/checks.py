"""`cp.check`: do crowds drawn from the model look like the real one?"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np
import pandas as pd
from jax import Array

from crowdppl.data.agreement import shared_items
from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Answers
from crowdppl.data.distributions import LabelDistributions
from crowdppl.data.partial import PartialLabels
from crowdppl.errors import InputError
from crowdppl.inference.programs.tracing import count_draws, likelihood_in, replay
from crowdppl.models.catalogue import ModelLike, as_model, generative
from crowdppl.results.fit import Fit

AGREEMENT_BANDS = ("up to 1/2", "up to 2/3", "up to 5/6", "under 1", "unanimous")
AGREEMENT_EDGES = np.array([1 / 2, 2 / 3, 5 / 6, 1 - 2e-5]) + 1e-5
BUSIEST_WORKERS = 100
FEWEST_SHARED = 10  # items, for a pair of workers to be checked
COMMONEST_CLASSES = 20
LARGEST_SET = 10
QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)

type Statistics = tuple[pd.MultiIndex, Callable[[np.ndarray], np.ndarray]]


def check(
    subject: Fit | ModelLike, data: Answers | None = None, *, draws: int = 200, seed: int = 0
) -> pd.DataFrame:
    """Predictive checks: `check(fit)` for the posterior, `check(model, data)` for the prior.

    Each replicate gives every item a new truth and has the same workers answer it. The rows are

    - `item agreement`: the share of items by how many of their votes the leading response has;
    - `pair agreement`: how often two of the 100 busiest workers agree on the items they share;
    - `class share`: how often each of those workers gives each response.

    `observed` stands beside the replicates' `expected` value and 90% range (`low`, `high`). In a
    model that fits, at most about a tenth of the rows are `outside` it. For tags, each tag
    of each item counts as an item. Candidate sets are checked on `set size`, `class share` and
    `class pair`; distributions on each label's `mean degree` and `spread`, and the `top degree`.
    """
    if isinstance(subject, Fit):
        program, data = subject.program, subject.data
        values = program.new_item_draws(subject.posterior, data, most=draws)
    elif isinstance(data, Answers):
        program, values = generative(as_model(subject, data)), {}
        data = program.prepared(data)
    else:
        raise InputError("Check a fit with cp.check(fit), or a prior with cp.check(model, data).")
    rows, measure = _statistics(data)

    repeat = -(-draws // count_draws(values))
    blocks = replay(_replicate, program, data, values, repeat=repeat, seed=seed)
    replicates = np.array([measure(labels) for block in blocks for labels in block])
    low, high = np.quantile(replicates, [0.05, 0.95], axis=0)
    observed = measure(data.label)
    columns = {"observed": observed, "expected": replicates.mean(axis=0), "low": low, "high": high}
    return pd.DataFrame(
        {**columns, "outside": (observed < low - 1e-9) | (observed > high + 1e-9)}, rows
    )


def _replicate(run: Callable, data: Any, key: Array) -> Array:
    return likelihood_in(run(data))[0].simulate(key)[1]


@singledispatch
def _statistics(data: Any) -> Statistics:
    """The names of the checked quantities, and a function that computes them from labels."""
    rows, measure = _of_votes(data.single_labels())
    return rows, lambda labels: measure(replace(data, label=labels).single_labels().label)


@_statistics.register
def _of_sets(data: PartialLabels) -> Statistics:
    common = np.sort(np.argsort(-data.label.sum(axis=0), kind="stable")[:COMMONEST_CLASSES])
    first, second = np.triu_indices(len(common), 1)
    sizes, names = range(min(data.n_classes, LARGEST_SET) + 1), data.classes[common]

    def measure(labels: np.ndarray) -> np.ndarray:
        by_size = np.bincount(labels.sum(axis=1).clip(max=sizes[-1]), minlength=len(sizes))
        together = labels[:, common].T.astype(float) @ labels[:, common]
        return np.concatenate([by_size, labels.sum(axis=0), together[first, second]]) / len(labels)

    pairs = map("{} & {}".format, names[first], names[second])
    return _rows({"set size": sizes, "class share": data.classes, "class pair": pairs}), measure


@_statistics.register
def _of_distributions(data: LabelDistributions) -> Statistics:
    def measure(labels: np.ndarray) -> np.ndarray:
        degrees = labels / np.maximum(labels.sum(axis=1, keepdims=True), 1e-30)
        return np.concatenate(
            [degrees.mean(0), degrees.std(0), np.quantile(degrees.max(1), QUANTILES)]
        )

    tops = (f"{level:.0%} quantile" for level in QUANTILES)
    return _rows({"mean degree": data.classes, "spread": data.classes, "top degree": tops}), measure


def _rows(subjects: Mapping[str, Iterable[Any]]) -> pd.MultiIndex:
    rows = [(name, str(subject)) for name, group in subjects.items() for subject in group]
    return pd.MultiIndex.from_tuples(rows, names=["check", "subject"])


def _of_votes(data: Annotations) -> Statistics:
    support = data.support()
    busiest = np.sort(np.argsort(-support["worker"], kind="stable")[:BUSIEST_WORKERS])
    several = data.overlap() > 1

    def among_busiest(labels: np.ndarray, agreeing: bool) -> np.ndarray:
        answers = replace(data, label=labels).take(np.isin(data.worker, busiest))
        return shared_items(answers, agreeing=agreeing)[busiest][:, busiest].toarray()

    overlap = among_busiest(data.label, agreeing=False)
    pairs = np.nonzero(np.triu(overlap >= FEWEST_SHARED - 1e-3, k=1))

    def measure(labels: np.ndarray) -> np.ndarray:
        replicate = replace(data, label=labels)
        leading = replicate.item_counts()[several].max(axis=1) / support["item"][several]
        bands = np.bincount(
            np.searchsorted(AGREEMENT_EDGES, leading), minlength=len(AGREEMENT_BANDS)
        )
        agreed = among_busiest(labels, agreeing=True)
        shares = replicate.worker_counts()[busiest] / (support["worker"][busiest, None] + 1e-12)
        return np.concatenate(
            [bands / np.maximum(several.sum(), 1), agreed[pairs] / overlap[pairs], shares.ravel()]
        )

    names = data.workers[busiest]
    subjects = {
        "item agreement": AGREEMENT_BANDS,
        "pair agreement": (f"{names[a]} & {names[b]}" for a, b in zip(*pairs, strict=True)),
        "class share": (f"{worker}: {said}" for worker in names for said in data.responses),
    }
    return _rows(subjects), measure
