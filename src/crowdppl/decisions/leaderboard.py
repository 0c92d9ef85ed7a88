"""From a fit of comparisons: the leaderboard, who beats whom, and which pair to ask next."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from crowdppl.data.codes import blocks, totals
from crowdppl.decisions.edges import positions
from crowdppl.errors import InputError, choices, require_share, require_whole
from crowdppl.results.fit import Fit
from crowdppl.truth.scores import Scores

ELO_CENTRE, ELO_POINTS = 1000, 400 / np.log(10)
SHOWN_ITEMS, MOST_ITEMS = 50, 1000
NEIGHBOURS = 10  # in the ranking, among which the next pairs are sought


def leaderboard(fit: Fit, *, elo: bool = False, coverage: float = 0.9) -> pd.DataFrame:
    """The items, best first: `fit.to_frame()`, the chance `p_best` of ranking first, and `votes`.

    With `elo`, scores are points around 1000, of which 400 stand for odds of ten to one.
    """
    truth, data = scores_of(fit), fit.data
    require_share("coverage", coverage)
    table = truth.columns(coverage)
    if elo:
        points = table.columns.intersection(["score", "low", "high"])
        table[points] = ELO_CENTRE + ELO_POINTS * _logits(fit) * table[points]
    if "low" in table:
        table["p_best"] = np.where(table["score"].isna(), np.nan, (truth.ranks == 1).mean(axis=1))
    table["votes"] = totals(data.left, data.n_items) + totals(data.right, data.n_items)
    return table.iloc[np.lexsort((-table["score"], data.part))]


def win_chances(fit: Fit, items: Iterable[Any] | None = None, of: str = "vote") -> pd.DataFrame:
    """The chance that each row's item beats each column's; NaN where no votes link the two.

    Args:
        items: Which to show; left out, the leading 50.
        of: `"vote"`, for winning a decided vote with position and style set aside, or `"score"`,
            for having the higher score. The second is the test of a difference.
    """
    truth = scores_of(fit, needs_draws=of == "score")
    if of not in ("vote", "score"):
        raise InputError(f"There is no chance of {of!r}. {choices(of, ['vote', 'score'])}")
    rows = positions(
        fit.data.items, leaderboard(fit).index[:SHOWN_ITEMS] if items is None else items
    )
    if len(rows) > MOST_ITEMS:
        raise InputError(
            f"The table takes {MOST_ITEMS:,} items at most. For more, use fit.predict."
        )
    draws, part, names = truth.beliefs[rows], fit.data.part[rows], fit.data.items[rows]
    beats = (lambda gap: expit(_logits(fit) * gap)) if of == "vote" else lambda gap: gap > 0
    table = np.array([beats(own - draws).mean(axis=1, dtype=float) for own in draws])
    table[(part[:, None] != part) | (rows[:, None] == rows)] = np.nan
    return pd.DataFrame(table, names, names.rename("opponent"))


def next_pairs(fit: Fit, n: int = 100) -> pd.DataFrame:
    """The pairs to spend `n` more `votes` on, the best first.

    Parts that share no vote are joined first. Then `gain` is how far one vote, after those above,
    is expected to lower the loss from having a pair in the wrong order, where that loss is its gap.
    """
    truth, part = scores_of(fit, needs_draws=True), fit.data.part
    require_whole("n", n, 1, Integral)
    draws = np.nan_to_num(_logits(fit) * truth.beliefs)
    mean = draws.mean(axis=1)
    order, sizes = np.lexsort((-mean, part)), np.bincount(part)
    middles = order[np.cumsum(sizes) - (sizes + 1) // 2]
    picks = [(middles[0], other, np.nan) for other in middles[1 : n + 1]]
    near = np.hstack([[order[:-step], order[step:]] for step in range(1, NEIGHBOURS + 1)])
    near = near[:, part[near[0]] == part[near[1]]]
    draws -= mean[:, None]
    picks += _greedy(mean, draws, near, n - len(picks))
    table = pd.DataFrame(picks, columns=["left", "right", "gain"])
    table = table.groupby(["left", "right"], sort=False)["gain"].agg(votes="size", gain="max")
    table = table.reset_index()
    return table.assign(**{side: fit.data.items[table[side]] for side in ("left", "right")})


def _greedy(mean: np.ndarray, errors: np.ndarray, pairs: np.ndarray, n: int) -> list[tuple]:
    """Each pick shrinks its two items' (item, draw) errors, as in a square-root Kalman filter."""
    gap = mean[pairs[0]] - mean[pairs[1]]
    information = expit(gap) * expit(-gap)  # of one vote, about the gap

    def worth(at: np.ndarray) -> np.ndarray:
        doubt = np.var(errors[pairs[0, at]] - errors[pairs[1, at]], axis=1) + 1e-12
        density = np.exp(-(gap[at] ** 2) / (2 * doubt)) / np.sqrt(2 * np.pi * doubt)  # at no gap
        return density / 2 * doubt * (1 - 1 / (1 + information[at] * doubt))

    each, picks = np.arange(len(gap)), []
    gain = np.concatenate([worth(each[x]) for x in blocks(len(gap), errors.shape[1])])
    involving = sparse.csr_array((np.ones(pairs.size), (pairs.ravel(), np.tile(each, 2))))
    for _ in range(n):
        items = pairs[:, best := gain.argmax()]
        picks.append((*items, gain[best]))
        error = errors[items[0]] - errors[items[1]]
        removed = 1 - (1 + information[best] * error.var()) ** -0.5
        errors[items] -= np.outer(errors[items] @ error / (error @ error + 1e-12), removed * error)
        touched = involving[items].indices
        gain[touched] = worth(touched)
    return picks


def scores_of(fit: Fit, needs_draws: bool = False) -> Scores:
    if not (isinstance(fit, Fit) and isinstance(fit.truth, Scores)):
        raise InputError("This takes a fit of comparisons: cp.fit(cp.read_comparisons(...)).")
    if needs_draws and not fit.has_draws:
        raise InputError(f"This needs draws, and {fit.method} gives none. Fit the default model.")
    return fit.truth


def _logits(fit: Fit) -> float:
    return getattr(fit.model, "logits", 1.0)
