"""`cp.check`: do crowds drawn from the model look like the real one?"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from jax import Array

from crowdppl.data.agreement import shared_items
from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Answers
from crowdppl.errors import InputError
from crowdppl.inference.programs import count_draws, likelihood_in, replay
from crowdppl.models.catalogue import ModelLike, as_program
from crowdppl.results.fit import Fit

AGREEMENT_BANDS = ("up to 1/2", "up to 2/3", "up to 5/6", "under 1", "unanimous")
AGREEMENT_EDGES = np.array([1 / 2, 2 / 3, 5 / 6, 1 - 2e-5]) + 1e-5
BUSIEST_WORKERS = 100
FEWEST_SHARED = 10  # items, for a pair of workers to be checked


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
    of each item counts as an item.
    """
    if isinstance(subject, Fit):
        program, data = subject.program, subject.data
        values = program.new_item_draws(subject.posterior, data, most=draws)
    elif isinstance(data, Answers):
        program, values = as_program(subject, data.task), {}
    else:
        raise InputError("Check a fit with cp.check(fit), or a prior with cp.check(model, data).")
    rows, statistics = _statistics(data.single_labels())

    def measure(labels: np.ndarray) -> np.ndarray:
        return statistics(replace(data, label=labels).single_labels().label)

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


def _statistics(data: Annotations) -> tuple[pd.MultiIndex, Callable[[np.ndarray], np.ndarray]]:
    """The names of the checked quantities, and a function that computes them from labels."""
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
    rows = [
        *(("item agreement", band) for band in AGREEMENT_BANDS),
        *(("pair agreement", f"{names[a]} & {names[b]}") for a, b in zip(*pairs, strict=True)),
        *(("class share", f"{worker}: {said}") for worker in names for said in data.responses),
    ]
    return pd.MultiIndex.from_tuples(rows, names=["check", "subject"]), measure
