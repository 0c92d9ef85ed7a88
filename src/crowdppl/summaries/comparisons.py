"""What a fit of comparisons says of new pairs, of its workers and of itself."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from crowdppl.data.codes import MISSING, totals
from crowdppl.data.comparisons import LEFT, OUTCOMES, RIGHT, TIE, Comparisons
from crowdppl.errors import DataWarning, counted, examples
from crowdppl.inference.posterior import SUMMARY_DRAWS, flatten_chains
from crowdppl.io.readers.comparisons import known_values, read_pairs
from crowdppl.summaries.diagnosis import Finding
from crowdppl.summaries.fitted import Fitted
from crowdppl.summaries.statistics import BUSIEST_WORKERS, Statistics, named_rows
from crowdppl.truth.scores import Scores
from crowdppl.truth.values import INTERVAL

BUSIEST_ITEMS = BUSIEST_PAIRS = 100


def predict(fit: Fitted[Comparisons], pairs: Any) -> pd.DataFrame:
    """The chances `left`, `right` and `tie`, a row a pair."""
    data = fit.data
    new, index = read_pairs(data, pairs)
    is_apart = (new.left == MISSING) | (new.right == MISSING)
    is_apart |= data.part[new.left] != data.part[new.right]
    if is_apart.any():
        warnings.warn(
            f"No votes link the items of {counted(is_apart.sum(), 'pair')}, so they count as "
            f"equals. The first is in row {index[is_apart.argmax()]}.",
            DataWarning,
            stacklevel=3,
        )
        new = replace(
            new,
            left=np.where(is_apart, 0, new.left),
            right=np.where(is_apart, 0, new.right),
            couple={x: np.where(is_apart[:, None], 0, y) for x, y in new.couple.items()},
        )
    found = chances_of(fit, new) if new.n_answers else np.empty((0, 3))
    return pd.DataFrame(np.pad(found, ((0, 0), (0, 3 - found.shape[1]))), index, OUTCOMES)


def chances_of(fit: Fitted[Comparisons], new: Comparisons) -> np.ndarray:
    """As (pair, outcome), for pairs that are aligned to the fitted data."""
    if not fit.model.is_generative:
        return fit.model.predict(fit.posterior, fit.data, new)
    from crowdppl.inference.programs.draws import ProgramDraws
    from crowdppl.inference.programs.pairs import chances

    draws = fit.draws(SUMMARY_DRAWS)
    assert isinstance(draws, ProgramDraws)
    return chances(draws, new)


def site_draws(fit: Fitted[Comparisons]) -> dict[str, np.ndarray]:
    """Each site as (draw, ...). A point estimate is one draw."""
    points = {name: np.asarray(x)[None] for name, x in fit.posterior.estimates.items()}
    return flatten_chains(fit.posterior.draws) or points


def worker_columns(fit: Fitted[Comparisons]) -> dict[str, np.ndarray]:
    """What each worker did, and then what the model makes of them, with 90% intervals."""
    data, score = fit.data, fit.truth.labels.to_numpy()
    is_decided = data.label != TIE
    agrees = is_decided & ((score[data.left] > score[data.right]) == (data.label == LEFT))

    def share(some: np.ndarray, among: np.ndarray) -> np.ndarray:
        top, bottom = (totals(data.worker, data.n_workers, data.weight * x) for x in (some, among))
        return top / np.where(bottom > 0, bottom, np.nan)

    columns = {"agreement": share(agrees, is_decided)}
    if data.has_ties:
        columns["ties"] = share(~is_decided, np.ones(data.n_answers))
    if data.has_gold.any():
        tested, right = data.agreement_with_gold()
        columns["gold_accuracy"] = right / np.where(tested, tested, np.nan)
    for name, draws in worker_traits(fit).items():
        columns[name] = draws.mean(axis=0, dtype=float)
        if len(draws) > 1:
            low, high = np.quantile(draws, INTERVAL, axis=0).astype(float)
            columns |= {f"{name}_low": low, f"{name}_high": high}
    return columns


def worker_traits(fit: Fitted[Comparisons]) -> dict[str, np.ndarray]:
    """Sites with one number a worker, as (draw, worker), with the crowd's share of each added."""
    data, sites = fit.data, site_draws(fit)
    if not fit.model.is_generative:
        return {}
    if fit.model.name != "calibrated-comparisons":
        axes = {name: axes for name, (axes, _) in fit.draws(most=1).sites().items()}
        return {name: sites[name] for name in axes if axes[name] == ("worker",)}
    ones = np.ones((len(sites["score"]), data.n_workers))
    gain = sites.get("discrimination", ones)
    traits = {"reliability": gain / abs(gain).mean(axis=1, keepdims=True)}
    if data.has_sides:
        traits["position_bias"] = ones * sites["position"][:, None] + sites.get(
            "worker_position", 0
        )
    for at, name in enumerate(data.styles):
        shared = sites["style_effect"][:, at, None] * data.is_separable[at]
        own = sites["worker_style"][..., at] if "worker_style" in sites else 0
        traits[f"{name}_bias"] = ones * shared + own
    return traits


def of_the_graph(fit: Fitted[Comparisons]) -> Iterator[Finding]:
    data = fit.data
    won, lost = data.wins.sum(axis=1), data.wins.sum(axis=0)
    if n_others := data.part.max():
        yield Finding(
            "separate parts",
            f"The items fall into {n_others + 1:,} disconnected parts that share no vote, so each "
            f"part is ranked on its own. Outside the largest are "
            f"{examples(data.items[data.part > 0], 3)}.",
            "To rank them together, compare some items across the parts.",
        )
    for verb, is_extreme in {
        "lost": (lost == 0) & (won > 0),
        "won": (won == 0) & (lost > 0),
    }.items():
        if is_extreme.any():
            yield Finding(
                "undefeated",
                f"{counted(is_extreme.sum(), 'item')} never {verb} "
                f"({examples(data.items[is_extreme], 3)}), so only the prior bounds the score.",
            )


def of_biases(fit: Fitted[Comparisons]) -> Iterator[Finding]:
    data, sites = fit.data, site_draws(fit)
    if not data.has_sides:
        text = "The winner, or each item, always has the same side, so no position bias can show."
        yield Finding("position", text)
    elif sites.get("position", np.empty(())).ndim == 1:
        chance = expit(sites["position"])
        low, high = np.quantile(chance, INTERVAL)
        text = f"Between equals, left wins {chance.mean():.0%} of the decided votes"
        yield Finding("position", f"{text} ({low:.0%} to {high:.0%}).")
    for at, name in enumerate(data.styles):
        if not data.is_separable[at]:
            yield Finding("style", f"Each item has one {name}, so its effect stays in the scores.")
        elif "style_effect" in sites:
            low, high = np.quantile(effect := sites["style_effect"][:, at], INTERVAL)
            text = f"A typical lead in {name} adds {effect.mean():.2f} to the log odds"
            yield Finding("style", f"{text} ({low:.2f} to {high:.2f}). The scores leave that out.")
    yield Finding("intervals", "The intervals are about the crowd's view, which may not be true.")


def statistics(data: Comparisons) -> Statistics:
    """Each outcome's share, and the share of wins by item, by pair and by worker and side."""
    low, high = np.minimum(data.left, data.right), np.maximum(data.left, data.right)
    keys, pair = np.unique(low.astype(np.int64) * data.n_items + high, return_inverse=True)

    def busiest(support: np.ndarray, most: int) -> np.ndarray:
        return np.sort(np.argsort(-support, kind="stable")[: min(most, np.count_nonzero(support))])

    support = data.support() | {"pair": totals(pair, len(keys), data.weight)}
    items = busiest(support["item"], BUSIEST_ITEMS)
    pairs = busiest(support["pair"], BUSIEST_PAIRS)
    workers = busiest(support["worker"], BUSIEST_WORKERS)

    def measure(labels: np.ndarray) -> np.ndarray:
        left = data.weight * ((labels == LEFT) + (labels == TIE) / 2)
        right = data.weight * ((labels == RIGHT) + (labels == TIE) / 2)
        by_item = totals(data.left, data.n_items, left) + totals(data.right, data.n_items, right)
        by_pair = totals(pair, len(keys), np.where(data.left == low, left, right))
        shares = [
            totals(labels, len(data.axes.classes), data.weight) / support["all"],
            by_item[items] / support["item"][items],
            by_pair[pairs] / support["pair"][pairs],
            totals(data.worker, data.n_workers, left)[workers] / support["worker"][workers],
        ]
        return np.concatenate(shares)

    first, second = (data.items[x] for x in np.divmod(keys[pairs], data.n_items))
    rows = {
        "outcome share": data.axes.classes,
        "win rate": data.items[items],
        "pair win rate": [f"{one} over {other}" for one, other in zip(first, second, strict=True)],
        "left share": data.workers[workers],
    }
    return named_rows(rows), measure


def score(fit: Fitted[Comparisons], truth: Any) -> pd.Series:
    """Rank correlations with true values, averaged over parts, and the ranks' coverage."""
    data = fit.data
    assert isinstance(fit.truth, Scores)
    table = fit.truth.columns().assign(true=known_values(data, truth, "true", None), part=data.part)
    table = table.dropna(subset=["score", "true"])
    parts = [x for _, x in table.groupby("part") if x["true"].nunique() > 1]
    scores = {
        method: pd.Series([x["score"].corr(x["true"], method) for x in parts], dtype=float).mean()
        for method in ("spearman", "kendall")
    }
    if "rank_low" in table and len(table) == data.n_items:
        by_part = table.groupby("part")["true"]
        best, worst = (by_part.rank(method, ascending=False) for method in ("min", "max"))
        scores["rank_coverage"] = np.mean(
            (table["rank_low"] <= worst) & (best <= table["rank_high"])
        )
    return pd.Series(scores)
