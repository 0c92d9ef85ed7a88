"""One score an item, of which only differences within a connected part mean anything."""

from functools import cached_property

import numpy as np
import pandas as pd
import scipy

from crowdppl.data.comparisons import Comparisons
from crowdppl.errors import examples
from crowdppl.truth.values import INTERVAL, Values

EQUAL = 6  # decimals to which the scores of items that share a rank agree


class Scores(Values):
    """`beliefs` are (item, draw). An item that nobody compared has no score."""

    data: Comparisons

    @classmethod
    def named(cls, data: Comparisons, values: np.ndarray) -> pd.Series:  # type: ignore[override]
        return pd.Series(centred(values[:, None], data.part)[:, 0], data.items, float, "score")

    def constrained(self, fitted: Comparisons) -> "Scores":  # type: ignore[override]
        """Each draw centred within each part, and with the gold items in their known order."""
        part, gold = self.data.part, self.data.gold
        draws, known = centred(self.beliefs, part), np.flatnonzero(self.data.has_gold)
        if len(known):
            own = draws[known]
            within, value = (np.broadcast_to(x[known, None], own.shape) for x in (part, gold))
            ascending = np.take_along_axis(own, np.lexsort((own, within), axis=0), axis=0)
            np.put_along_axis(own, np.lexsort((own, value, within), axis=0), ascending, axis=0)
            draws[known] = own
        return Scores(self.data, draws)

    @cached_property
    def ranks(self) -> np.ndarray:
        """The rank of each item within its part, 1 the best, as (item, draw)."""
        return ranked(self.beliefs, self.data.part)

    def columns(self, coverage: float = INTERVAL[1] - INTERVAL[0]) -> pd.DataFrame:
        """`score` and `rank` with their intervals, and `part` if the graph has several."""
        part, table = self.data.part, self.labels.to_frame()
        levels, has_draws = 0.5 + np.array([-coverage, coverage]) / 2, self.beliefs.shape[1] > 1
        if has_draws:
            table["low"], table["high"] = np.quantile(self.beliefs, levels, axis=1).astype(float)
        rank = table["score"].round(EQUAL).groupby(part).rank(method="min", ascending=False)
        ranks = {"rank": rank}
        if has_draws:
            low, high = np.quantile(self.ranks, levels, axis=1, method="nearest")
            ranks |= {"rank_low": np.minimum(low, rank), "rank_high": np.maximum(high, rank)}
        table = table.assign(
            **{x: y.astype("Int64" if y.hasnans else int) for x, y in ranks.items()}
        )
        return table.assign(part=part + 1) if part.any() else table

    def describe(self) -> str:
        if n_others := self.data.part.max():
            return f"{n_others + 1:,} parts that share no vote, each ranked on its own"
        table = self.columns()
        leaders = table.index[table.get("rank_low", table["rank"]) == 1]
        rivals = leaders.drop(best := table["score"].idxmax())
        return f"{examples([best])} leads" + f", but so may {examples(rivals, 3)}" * len(rivals[:1])


def centred(values: np.ndarray, part: np.ndarray) -> np.ndarray:
    """(item, draw) values less the mean of their part, or NaN in a part of one."""
    size = np.bincount(part)
    member = scipy.sparse.csr_array((1 / size[part], (part, np.arange(len(part)))))
    means = np.where(size[:, None] > 1, member @ values, np.nan)
    return values - means.astype(values.dtype)[part]


def ranked(values: np.ndarray, part: np.ndarray) -> np.ndarray:
    """The ranks of (item, draw) values within their parts, 1 for the highest."""
    order = np.argsort(-values.T, axis=1)
    if part.any():
        order = np.take_along_axis(order, np.argsort(part[order], axis=1, kind="stable"), axis=1)
    ranks = np.empty(order.shape, np.int32)
    np.put_along_axis(ranks, order, np.arange(1, len(part) + 1), axis=1)
    ranks -= np.searchsorted(np.sort(part), part).astype(np.int32)
    return ranks.T
