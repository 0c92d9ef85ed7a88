"""`cp.explain`: what each answer did for an item's label.

The fit is asked what it would predict from subsets of the item's answers, so the weights are true
to any model. They are Shapley values of the log odds: they add up, and copies split one weight.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import comb

from crowdppl.data.answers import Answers
from crowdppl.data.codes import first_of_pair
from crowdppl.data.names import MISSING
from crowdppl.decisions.edges import by_decision, names_or_gaps, positions, require_fit
from crowdppl.decisions.labels.review import leading, standings
from crowdppl.results.fit import Fit

DEFAULT_ITEMS = 10
EXACT_WORKERS = 10  # up to so many on an item, every subset is tried
SAMPLED_WORKERS = 400  # up to so many, subsets are sampled; above, each worker is tried alone
MOST_ORDERS = 128
ITEM_BUDGET = 2 * 10**5  # answers in the subsets of one item, which sets how many orders it gets
BATCH_ENTRIES = 2**22  # answers x classes in one prediction
SMALLEST = 1e-9  # probability, so that the certainty of a unanimous vote has finite odds
NEGLIGIBLE = 0.01


def explain(fit: Fit, items: Any = None) -> pd.DataFrame:
    """Why these items got their labels; left out, the ten least certain.

    An item's rows have a `weight` each, and these add up to the log odds of its `label` against
    the `runner_up`. The `source` of a weight is

    - `prior`: what the fit expects before any answer, given any features;
    - `answer`: one `worker`'s `answer`, beside the `votes` that a plain count would give it;
    - `rest`: what the fit learned of this item that it would not know of a new one, if anything;
    - `gold`, whose weight is infinite.

    For tags there are such rows for each tag.
    """
    require_fit(fit)
    data, fitted = fit.data, by_decision(fit, fit.truth.beliefs)
    data.require_workers()
    if items is None:
        chosen = np.argsort(fitted.max(axis=2).min(axis=1), kind="stable")[:DEFAULT_ITEMS]
    else:
        chosen = pd.unique(positions(data.items, items))
    rows = pd.DataFrame(_rows(fit, chosen, fitted), columns=["cell", "source", "worker", "weight"])
    rows = rows.astype({"cell": int, "worker": int, "weight": float})
    verdicts = standings(fit).iloc[rows["cell"]]
    said = _said(fit, rows["cell"].unique()).reindex(
        pd.MultiIndex.from_frame(rows[["cell", "worker"]])
    )
    columns = {
        "source": rows["source"].to_numpy(),
        "worker": names_or_gaps(
            data.workers, rows["worker"].clip(upper=data.n_workers - 1).to_numpy()
        ),
        **{name: column.to_numpy() for name, column in said.items()},
        "weight": rows["weight"].to_numpy(),
    }
    context = verdicts[["label", "runner_up", "confidence", "vote"]]
    table = pd.concat([pd.DataFrame(columns, verdicts.index), context], axis=1)
    return data.with_kept(table, rows["cell"].to_numpy() // fitted.shape[1])


class Game(NamedTuple):
    """Subsets of an item's workers, the empty one first and the whole last."""

    subsets: sparse.csr_array  # (subset, worker)
    credit: sparse.csr_array  # (worker, subset) turns the subsets' values into Shapley values


@lru_cache(maxsize=64)
def _game(n: int) -> Game:
    if n <= EXACT_WORKERS:
        member = (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(bool)
        others = member.sum(axis=1, keepdims=True) - member
        credit = np.where(member, 1, -1) / (n * comb(n - 1, others))
        return Game(sparse.csr_array(member), sparse.csr_array(credit.T))
    if n > SAMPLED_WORKERS:
        alone, ones = sparse.eye_array(n, format="csr"), np.ones((n, 1))
        subsets = sparse.vstack([0 * ones.T, alone, ones.T], "csr", bool)
        return Game(subsets, sparse.hstack([-ones, alone, 0 * ones], "csr"))
    # Stratified, antithetic orders: cyclic shifts of a few permutations, and their reversals.
    rng, n_orders = np.random.default_rng(0), np.clip(ITEM_BUDGET // n**2, 1, MOST_ORDERS // 2)
    circles = [rng.permutation(n) for _ in range(max(n_orders // n, 1))]
    turns = np.linspace(0, n, min(n_orders, n), endpoint=False).astype(int)
    places = np.array([(circle + turn) % n for circle in circles for turn in turns])
    places = np.concatenate([places, n - 1 - places])  # (order, worker)
    member = places[:, None] < np.arange(n + 1)[:, None]
    before = (places + (n + 1) * np.arange(len(places))[:, None]).T  # the subset that each joins
    signs = np.tile(np.repeat([-1, 1], len(places)), n) / len(places)
    cells = np.arange(n).repeat(2 * len(places)), np.hstack([before, before + 1]).ravel()
    return Game(sparse.csr_array(member.reshape(-1, n)), sparse.csr_array((signs, cells)))


class Case(NamedTuple):
    item: int
    workers: np.ndarray
    game: Game
    answers: sparse.csr_array  # (subset, answer) over all the data's answers


def _players(data: Answers) -> np.ndarray:
    """Who gets each answer's credit: its worker, or if those are unnamed, the answer itself."""
    return np.arange(data.n_answers) if data.is_anonymous else data.worker


def _cases(data: Answers, items: np.ndarray) -> Iterator[list[Case]]:
    """The items, in batches that are small enough to predict at once."""
    live, players = np.flatnonzero(data.weight > 0), _players(data)
    starts, ends = np.searchsorted(data.item[live], [items, items + 1])
    width = len(data.axes.classes) + len(data.axes.features)
    batch, size = [], 0
    for item, start, end in zip(items, starts, ends, strict=True):
        own = live[start:end]
        workers, seat = np.unique(players[own], return_inverse=True)
        game = _game(len(workers))
        seats = sparse.csr_array(
            (np.ones(len(own), bool), (seat, own)), (len(workers), data.n_answers)
        )
        batch.append(Case(item, workers, game, game.subsets @ seats))
        size += (batch[-1].answers.nnz + 1) * width
        if size > BATCH_ENTRIES or item == items[-1]:
            yield batch
            batch, size = [], 0


def _predictions(fit: Fit, batch: list[Case]) -> list[np.ndarray]:
    """For each case, probabilities as (subset, decision, class). Each subset is a new item."""
    data, sizes = fit.data, [case.answers.shape[0] for case in batch]
    original = np.repeat([case.item for case in batch], sizes)
    subset, answer = (
        sparse.vstack([case.answers for case in batch], "csr").sorted_indices().nonzero()
    )
    new = data.take(answer).select("item", original, pd.RangeIndex(len(original)))
    new = replace(new.hold_out(gold=True), item=subset.astype(np.int32))
    return np.split(by_decision(fit, fit.apply_to(new)[1]), np.cumsum(sizes)[:-1])


def _rows(fit: Fit, items: np.ndarray, fitted: np.ndarray) -> Iterator[tuple[int, str, int, float]]:
    """Each weight with its cell (an item, or a tag of one), source and worker."""
    gold, decisions = fit.data.gold.reshape(len(fitted), -1), np.arange(fitted.shape[1])
    for batch in _cases(fit.data, items):
        for case, predicted in zip(batch, _predictions(fit, batch), strict=True):
            label, runner_up = leading(fitted[case.item])
            logs = np.log(np.concatenate([predicted, fitted[[case.item]]]) + SMALLEST)
            odds = logs[:, decisions, label] - logs[:, decisions, runner_up]
            weights, rest = case.game.credit @ odds[:-1], odds[-1] - odds[-2]
            weights = _adding_up(weights, odds[-2] - odds[0])
            for at, cell in enumerate((case.item * len(decisions) + decisions).tolist()):
                yield cell, "prior", MISSING, odds[0, at]
                for seat in np.argsort(-weights[:, at].round(6), kind="stable"):
                    yield cell, "answer", case.workers[seat], weights[seat, at]
                if gold[case.item, at] != MISSING:
                    yield cell, "gold", MISSING, np.inf
                elif abs(rest[at]) > NEGLIGIBLE:
                    yield cell, "rest", MISSING, rest[at]


def _adding_up(weights: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Weights that were found alone, shrunk to their total or else moved to it by their size."""
    own, size = weights.sum(axis=0), abs(weights) + SMALLEST
    shrinks = (own * total > 0) & (abs(total) < abs(own))
    weights = weights * np.divide(total, own, np.ones_like(own), where=shrinks)
    return weights + (total - weights.sum(axis=0)) * size / size.sum(axis=0)


def _said(fit: Fit, cells: np.ndarray) -> pd.DataFrame:
    """By cell and worker: the answer, and its votes for the label less those for the runner-up."""
    data = fit.data.single_labels()
    data = replace(data, worker=_players(data))
    data = data.take(np.isin(data.item, cells) & (data.weight > 0))
    probabilities = fit.data.single_probabilities(fit.truth.beliefs)
    label, runner_up = leading(probabilities[data.item])
    opens = first_of_pair(data.item, data.worker)
    vote = np.cumsum(opens) - 1
    answers = data.responses.to_numpy(object)[data.label[opens]]
    for torn in np.unique(vote[data.label != data.label[opens][vote]]):  # repeats that differ
        own = slice(*np.searchsorted(vote, [torn, torn + 1]))
        said = data.label[own][data.weight[own] == data.weight[own].max()]
        answers[torn] = "|".join(map(str, data.responses[np.unique(said)]))
    votes = np.bincount(
        vote, data.weight * (1.0 * (data.label == label) - (data.label == runner_up))
    )
    index = pd.MultiIndex.from_arrays([data.item[opens], data.worker[opens]])
    return pd.DataFrame({"answer": answers, "votes": votes / data.axes.worth}, index)
