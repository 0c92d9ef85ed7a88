"""`cp.next_labels`: which answers to buy next, and from whom."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.names import MISSING
from crowdppl.decisions.edges import names_or_gaps, positions, require_fit
from crowdppl.decisions.labels.expected_gain import ExpectedGain, Pairs
from crowdppl.decisions.workers.audit import FLAGS, audit
from crowdppl.errors import InputError, choices, require_share, require_whole
from crowdppl.results.fit import Fit

BATCH = 100
MIN_GAIN = 0.01
RANKINGS = ("gain", "information")
FEWEST_HANDS = 10  # a batch is spread over at least this many workers, where there are so many
CANDIDATES = 32  # workers weighed for each item
NEWCOMERS = 3  # unnamed workers offered for each item
FEWEST_ITEMS = 2000  # weighed, the most promising, however small the batch


def next_labels(
    fit: Fit,
    n: int = BATCH,
    *,
    by: str = "gain",
    workers: Iterable[Any] | None = None,
    available: pd.DataFrame | None = None,
    per_worker: int | None = None,
    min_gain: float = MIN_GAIN,
) -> pd.DataFrame:
    """Up to `n` answers to ask for, the best first. Fewer rows mean that no more would pay.

    `information` is what an answer is expected to tell of its item's truth, in bits, and `gain` is
    how many wrong labels that is expected to mend; both allow for the rows above. Where `worker`
    is empty, a typical newcomer would do better than the known workers who are free. Workers
    whom `audit` flags are asked only if you name them.

    Args:
        by: Rank by `"gain"`, the value of the information, or by `"information"` itself.
        workers: Choose only among these.
        available: Choose only among these pairs, in the columns `item` and `worker`.
        per_worker: The most answers to ask of one worker; by default a tenth of the batch.
        min_gain: The least that an answer must gain: its price over that of a wrong label.
    """
    require_fit(fit)
    require_whole("n", n, 1, Integral)
    require_share("min_gain", min_gain, closed=True)
    if by not in RANKINGS:
        raise InputError(f"Cannot rank by {by!r}. {choices(by, RANKINGS)}")
    data, expected = fit.data, ExpectedGain.of(fit)
    names, idle = data.workers, data.axes.reader.get("idle", [])  # whose columns were empty
    if workers is not None and idle:
        names, expected = (
            pd.Index([*names, *idle], name="worker"),
            expected.with_newcomers(len(idle)),
        )
    if workers is not None:
        crowd = positions(names, workers)
    elif available is not None or data.is_anonymous:
        crowd = np.arange(data.n_workers)
    else:
        crowd = np.flatnonzero(~audit(fit)["verdict"].isin(FLAGS).reindex(names))
    pairs = None if available is None else _listed_pairs(fit, available, crowd)
    crowd = np.unique(crowd if pairs is None else pairs.worker)
    if per_worker is None:
        per_worker = -(-n // np.clip(len(crowd), 1, FEWEST_HANDS))
    require_whole("per_worker", per_worker, 1, Integral)
    plan = Plan(expected, n, by, per_worker, min_gain)
    pairs = plan.promising(crowd, newcomers=workers is None) if pairs is None else pairs
    rows = list(islice(plan.picks(pairs.take(expected.is_open(pairs))), n))
    item, worker, gain, information = np.reshape(rows, (-1, 4)).T
    columns = {
        "worker": names_or_gaps(names, worker.astype(int)),
        "information": information,
        "gain": gain,
    }
    item = item.astype(int)
    return data.with_kept(pd.DataFrame(columns, data.items[item]), item)


def outcome_of(advice: pd.DataFrame, n: int = BATCH, min_gain: float = MIN_GAIN) -> str:
    """Say in a sentence whether more answers pay, from the advice for a batch of `n`."""
    bar = f"at least {min_gain:g} wrong labels"
    if advice.empty:
        return f"More answers have stopped paying: none is expected to mend {bar}."
    mended = f"are expected to mend about {advice['gain'].sum():,.1f} wrong labels in all"
    if len(advice) < n:
        return f"Only {len(advice):,} more answers would each mend {bar}. They {mended}."
    return f"More answers still pay: the best {n:,} {mended}."


def _listed_pairs(fit: Fit, available: pd.DataFrame, crowd: np.ndarray) -> Pairs:
    levels = list(fit.data.items.names)
    if not (isinstance(available, pd.DataFrame) and {*levels, "worker"} <= set(available)):
        names = ", ".join(map(str, levels))
        raise InputError(f"available must be a DataFrame with the columns {names} and worker.")
    items = available.set_index(levels).index
    pairs = Pairs(
        positions(fit.data.items, items), positions(fit.data.workers, available["worker"])
    )
    pairs = pairs.take(np.lexsort(pairs))  # so that the order of the rows settles no tie
    return pairs.take(np.isin(pairs.worker, crowd))


@dataclass(frozen=True)
class Plan:
    expected: ExpectedGain
    n: int
    by: str
    per_worker: int
    min_gain: float

    def promising(self, crowd: np.ndarray, *, newcomers: bool) -> Pairs:
        """The doubtful items, each with a few of the best workers: never items by workers."""
        expected, needed = self.expected, max(CANDIDATES, 2 * self.n // self.per_worker)
        best = crowd[np.argsort(-expected.skill()[crowd], kind="stable")[:needed]]
        items = np.flatnonzero(expected.unknown)
        if not newcomers:
            done = expected.heard.take(np.isin(expected.heard.worker, best))
            done_items = np.unique(np.column_stack(done), axis=0)[:, 0]
            items = items[
                np.bincount(done_items, minlength=len(expected.unknown))[items] < len(best)
            ]
        promise = expected.worth(Pairs(items, np.full(len(items), MISSING)))[self.by]
        items = items[np.argsort(-promise, kind="stable")[: max(2 * self.n, FEWEST_ITEMS)]]
        # An even stride through the best workers, which starts one further on for each item.
        stride = np.linspace(0, len(best), min(len(best), CANDIDATES), endpoint=False).astype(int)
        named = best[(np.arange(len(items))[:, None] + stride) % max(len(best), 1)]
        offers = np.pad(named, ((0, 0), (0, NEWCOMERS * newcomers)), constant_values=MISSING)
        return Pairs(items.repeat(offers.shape[1]), offers.ravel())

    def picks(self, pairs: Pairs) -> Iterator[tuple[int, int, float, float]]:
        """Choose greedily. An answer that settles a share of an item cheapens the next by that."""
        worth, at_stake = self.expected.worth(pairs), self.expected.at_stake()[self.by]
        order = np.lexsort((-worth[self.by], pairs.item))
        order = order[worth["gain"][order] >= self.min_gain]
        pairs, worth = pairs.take(order), {name: x[order] for name, x in worth.items()}
        score, turns = worth[self.by], self.expected.turns(pairs)
        opens = np.diff(pairs.item, prepend=MISSING, append=MISSING) != 0
        # For each item: minus the score of its best untried pair, that pair, and the share left.
        heap = [(-score[at], at, 1.0) for at in np.flatnonzero(opens[:-1]).tolist()]
        heapq.heapify(heap)
        load, planned = Counter[int](), set()
        while heap:
            _, at, left = heapq.heappop(heap)
            item, worker = pairs.take(at)
            is_free = load[int(worker)] < self.per_worker and turns[at] not in planned
            if (is_free or worker == MISSING) and left * worth["gain"][at] >= self.min_gain:
                yield (
                    int(item),
                    int(worker),
                    left * worth["gain"][at],
                    left * worth["information"][at],
                )
                load[int(worker)] += 1
                planned.add(turns[at])
                left *= max(1 - score[at] / (at_stake[item] + 1e-12), 0)
            if not opens[at + 1]:
                heapq.heappush(heap, (-left * score[at + 1], at + 1, left))
