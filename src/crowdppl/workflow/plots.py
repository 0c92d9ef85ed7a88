"""Plots in the user's names. Each returns its matplotlib axes; `axes.figure.savefig` saves it."""

from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter
from matplotlib.transforms import ScaledTranslation

from crowdppl.data.names import MISSING, lookup, spelling
from crowdppl.errors import InputError, examples
from crowdppl.io.readers.single_labels import Labels
from crowdppl.results.fit import Fit
from crowdppl.summaries.distribution_metrics import matched_distributions
from crowdppl.truth.base import Probabilities
from crowdppl.workflow import metrics

__all__ = [
    "checks",
    "comparison",
    "confusion",
    "convergence",
    "distributions",
    "leaderboard",
    "reliability",
    "tag_correlation",
    "uncertainty",
    "workers",
]

INK, PALE, ALERT = "#1f5f8b", "#a9c7dd", "#c8452c"
NAMED_ROWS = 40
NAMED_ENDS = 5
FEW_ROWS = 8  # of a check, which then each get a bar
LONGEST_NAME = 24
RANKS = {"closest": 0, "median": 0.5, "worse than 90%": 0.9, "furthest": 1}


def workers(fit: Fit, ax: Axes | None = None) -> Axes:
    """Each worker's accuracy and 90% interval, best first. A large crowd has its ends named.

    Workers who have no accuracy are placed by the first two of their traits that have intervals,
    such as harshness and consistency.
    """
    if "accuracy" not in fit.workers:
        return _traits(fit.workers.drop(columns="labels"), ax)
    chance, table = 1 / fit.outcomes.shape[1], fit.workers.sort_values("accuracy")
    few, rows = len(table) <= NAMED_ROWS, np.arange(len(table))
    ax = _tidy(ax or _panels(1, 1, 6.5, 1.4 + 0.22 * len(table) if few else 6)[0])
    if "accuracy_low" in table:
        low, high = table["accuracy_low"], table["accuracy_high"]
        ax.hlines(rows, low, high, PALE, lw=2.5 if few else 0.8, label="90% interval")
    ax.plot(table["accuracy"], rows, "o", color=INK, ms=5 if few else 2, label="estimate")
    ax.axvline(chance, color="grey", ls=":", label="chance")
    if few:
        ax.set_yticks(rows, _texts(table.index))
    else:
        ax.set(yticks=[], ylabel=f"{len(table):,} workers, by accuracy")
        ends = {"best": table[::-1][:NAMED_ENDS], "worst": table[:NAMED_ENDS][::-1]}
        for (title, end), (height, side) in zip(
            ends.items(), [(1, "top"), (0, "bottom")], strict=True
        ):
            lines = map("{}  {:.0%}".format, _texts(end.index), end["accuracy"])
            ax.text(
                1.02,
                height,
                "\n".join([f"{title}:", *lines]),
                va=side,
                size=9,
                transform=ax.transAxes,
            )
    ax.set(xlim=(0, 1.01), xlabel="accuracy", title="Workers")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="upper left", frameon=False)
    return ax


def _traits(table: pd.DataFrame, ax: Axes | None) -> Axes:
    names = [x for x in table if not x.endswith(("_low", "_high")) and table[x].dtype.kind == "f"]
    names = sorted(names, key=lambda name: f"{name}_low" not in table)[:2]
    if not names:
        raise InputError("This model says nothing of its workers. The default model does.")
    if len(names) == 1:
        return _ranked(table.filter(regex=f"^{names[0]}(_low|_high)?$"), "workers", ax)
    ax, (x, y) = _tidy(ax or _panels(1, 1, 6.5, 5)[0]), names
    few = len(table) <= NAMED_ROWS
    for draw, along, across in ((ax.hlines, x, y), (ax.vlines, y, x)):
        if f"{along}_low" in table:
            ends = table[f"{along}_low"], table[f"{along}_high"]
            draw(table[across], *ends, PALE, lw=1.5 if few else 0.5, label="90% interval")
    ax.plot(table[x], table[y], "o", color=INK, ms=5 if few else 2.5, label="estimate")
    spots = table[names]
    far = ((spots - spots.median()) / spots.std()).abs().max(axis=1).nlargest(NAMED_ENDS)
    for text, spot in zip(_texts(far.index), spots.loc[far.index].to_numpy(), strict=True):
        ax.annotate(text, tuple(spot), (4, 4), textcoords="offset points", size=9)
    ax.set(xlabel=x, ylabel=y, title="Workers")
    labelled = dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    ax.legend(labelled.values(), labelled.keys(), frameon=False)
    return ax


def _ranked(table: pd.DataFrame, nouns: str, ax: Axes | None) -> Axes:
    """An estimate in the first column, in order, with any interval in the next two."""
    table = table.sort_values(table.columns[0])
    few, rows = len(table) <= NAMED_ROWS, np.arange(len(table))
    ax = _tidy(ax or _panels(1, 1, 6.5, 1.4 + 0.22 * len(table) if few else 6)[0])
    if table.shape[1] > 2:
        ends = table.iloc[:, 1], table.iloc[:, 2]
        ax.hlines(rows, *ends, PALE, lw=2.5 if few else 0.8, label="90% interval")
    ax.plot(table.iloc[:, 0], rows, "o", color=INK, ms=5 if few else 2, label="estimate")
    if few:
        ax.set_yticks(rows, _texts(map(spelling, table.index)))
    else:
        ax.set(yticks=[], ylabel=f"{len(table):,} {nouns}, in order")
    ax.set(xlabel=table.columns[0], title=nouns.capitalize())
    ax.legend(loc="upper left", frameon=False)
    return ax


def leaderboard(fit: Fit, ax: Axes | None = None) -> Axes:
    """The leading 40 compared items with their 90% intervals; of several parts, the largest."""
    if "rank" not in (table := fit.truth.columns()):
        raise InputError(f"A leaderboard is for comparisons, and these are {fit.data.task} data.")
    shown = table[table["part"] == 1] if "part" in table else table
    shown = shown.nlargest(NAMED_ROWS, "score").filter(["score", "low", "high"])
    ax, cut = _ranked(shown, "items", ax), f": {len(shown)} of {len(table):,} items"
    ax.set_title("Leaderboard" + cut * (len(shown) < len(table)))
    return ax


def confusion(fit: Fit, workers: Iterable[Any] | None = None) -> np.ndarray:
    """Confusion matrices of the named workers; by default the crowd's and its busiest workers'."""
    data, rows = fit.data, fit.confusion
    tables = rows.to_numpy().reshape(data.n_workers, -1, rows.shape[1])
    load = data.support()["worker"]
    if workers is None:
        shown = [("all workers", np.average(tables, axis=0, weights=load))]
        chosen = np.argsort(-load, kind="stable")[:5]
    else:
        names = pd.Index([workers] if isinstance(workers, str) else list(workers))
        shown, chosen = [], lookup(data.workers, names)
        if (chosen == MISSING).any():
            raise InputError(f"No worker is named {examples(names[chosen == MISSING])}.")
    shown += zip(data.workers[chosen], tables[chosen], strict=True)
    columns = min(len(shown), 3)
    axes = _panels(-(-len(shown) // columns), columns, 3.3, 3.2)
    classes, responses = data.confusion_axes()
    step = -(-len(responses) // 20)
    for ax, (name, table) in zip(axes, shown, strict=False):
        ax.imshow(table, vmin=0, vmax=1, cmap="Blues")
        ax.set_xticks(
            range(0, len(responses), step), _texts(responses[::step]), rotation=45, ha="right"
        )
        ax.set_yticks(range(0, len(classes), step), _texts(classes[::step]))
        ax.set(title=_texts([name])[0], xlabel="response", ylabel="true class")
        for (row, column), value in np.ndenumerate(table) if len(responses) <= 6 else ():
            colour = "white" if value > 0.6 else "black"
            ax.text(column, row, f"{value:.0%}", ha="center", va="center", color=colour, size=9)
    for ax in axes[len(shown) :]:
        ax.set_visible(False)
    return axes[: len(shown)]


def uncertainty(fit: Fit) -> np.ndarray:
    """How confidence is spread over the items, and the least certain of them.

    Where the truth is a number, it is every item's interval, and the widest of them.
    """
    if not isinstance(fit.truth, Probabilities) and "confidence" not in fit.truth.columns():
        table, axes = fit.truth.columns(), _panels(1, 2, 4.8, 4.4)
        _ranked(table, "items", axes[0]).set_title("All items")
        widest = table.iloc[np.argsort(-fit.truth.doubt.to_numpy(), kind="stable")[:15]]
        _ranked(widest, "items", axes[1]).set_title("Least certain")
        axes[1].get_legend().remove()
        return axes
    confidence, labels = 1 - fit.truth.doubt, fit.truth.columns().iloc[:, 0]
    spread, doubtful = axes = _panels(1, 2, 4.8, 4)
    _tidy(spread).hist(confidence, bins=25, range=(0, 1), color=INK)
    spread.set(xlabel="confidence in the label", ylabel="items", title="All items")
    least = confidence.nsmallest(15)[::-1]
    names = map("{} ({})".format, _texts(least.index), _texts(labels[least.index]))
    _tidy(doubtful).barh(range(len(least)), least, color=INK, tick_label=list(names))
    doubtful.set(xlim=(0, 1), xlabel="confidence in the label", title="Least certain")
    return axes


def comparison(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The result of `cp.compare`: each model's distance from the best, with two standard errors."""
    table = table.dropna(subset="elpd")[::-1]
    ax = _tidy(ax or _panels(1, 1, 6.5, 1.8 + 0.4 * len(table))[0])
    rows = range(len(table))
    low, high = (table["elpd_diff"] + side * table["diff_se"] for side in (-2, 2))
    ax.hlines(rows, low, high, PALE, lw=3, label="2 standard errors of the difference")
    ax.plot(table["elpd_diff"], rows, "o", color=INK, label="estimate")
    _legend_below(ax)
    ax.axvline(0, color="grey", ls=":")
    ax.set_yticks(rows, _texts(table.index))
    how = f"{table['estimator'].iloc[0]}, by {table['unit'].iloc[0]}"
    ax.set(
        ylim=(-0.6, len(table) - 0.4),
        xlabel=f"elpd against the best ({how})",
        title="Predicting answers",
    )
    return ax


def checks(table: pd.DataFrame) -> np.ndarray:
    """The result of `cp.check`. Observed values outside the model's 90% range are red."""
    groups = list(table.groupby("check", sort=False))
    axes = _panels(1, len(groups), 4.2, 4.5)
    for ax, (name, rows) in zip(axes, groups, strict=True):
        colours, subjects = np.where(rows["outside"], ALERT, INK), rows.index.get_level_values(1)
        if name == "item agreement" or len(rows) <= FEW_ROWS:
            places = range(len(rows))
            ax.use_sticky_edges = False
            ax.bar(places, rows["high"] - rows["low"], 0.6, rows["low"], color=PALE, ec=PALE)
            ax.scatter(places, rows["observed"], c=colours, zorder=3)
            ax.set_xticks(places, _texts(subjects), rotation=30, ha="right")
            ax.set(xlim=(-0.7, len(rows) - 0.3))
            if name == "item agreement":
                ax.set(xlabel="leading share of an item's votes", ylabel="share of items", ylim=0)
        else:
            ax.axline((rows["expected"].mean(),) * 2, slope=1, color="grey", ls=":")
            ax.scatter(rows["expected"], rows["observed"], c=colours, s=10, alpha=0.6, lw=0)
            worst = np.argmax(
                (
                    abs(rows["observed"] - rows["expected"]) / (rows["high"] - rows["low"] + 0.01)
                ).to_numpy()
            )
            ax.text(
                0.98,
                0.02,
                f"furthest out: {_texts(subjects[[worst]])[0]}",
                ha="right",
                size=9,
                transform=ax.transAxes,
            )
            ax.set(xlabel="expected by the model", ylabel="observed")
        _tidy(ax).set_title(f"{_texts([name])[0]}: {rows['outside'].mean():.0%} outside")
    marks = [
        Patch(color=PALE, label="90% of the simulated crowds"),
        Line2D([], [], marker="o", ls="", color=INK, label="observed, within that"),
        Line2D([], [], marker="o", ls="", color=ALERT, label="observed, outside"),
    ]
    columns = min(len(axes), 2) * 2 - 1
    axes[0].figure.legend(handles=marks, loc="outside lower center", ncols=columns, frameon=False)
    return axes


def convergence(fit: Fit, ax: Axes | None = None) -> Axes:
    """Each chain's log density, or an optimiser's objective. Both should level off."""
    stats = fit.posterior.sample_stats
    traces = stats["lp"] if stats else fit.objective[None]
    ax = _tidy(ax or _panels(1, 1, 6.5, 3.4)[0])
    for chain, trace in enumerate(traces):
        style = {"alpha": 0.6, "lw": 0.6, "label": f"chain {chain}"} if stats else {"color": INK}
        ax.plot(np.arange(1, len(trace) + 1), trace, **style)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if stats:
        _legend_below(ax)
    state = "converged" if fit.converged else "not converged"
    ax.set(xlabel="draw" if stats else "iteration", ylabel="log density" if stats else "objective")
    ax.set_title(f"{_texts([fit.model.name])[0]} by {fit.method}: {state}")
    return ax


def reliability(result: Fit | pd.DataFrame, truth: Labels, ax: Axes | None = None) -> Axes:
    """Accuracy against confidence, with two standard errors. Calibrated points are on the line."""
    bins = metrics.reliability(result, truth)
    ax = _tidy(ax or _panels(1, 1, 4.6, 4.6)[0])
    error = 2 * np.sqrt(bins["confidence"] * (1 - bins["confidence"]) / bins["items"])
    ax.axline((0, 0), slope=1, color="grey", ls=":", label="calibrated")
    low, high = bins["accuracy"] - error, bins["accuracy"] + error
    ax.vlines(bins["confidence"], low, high, PALE, label="2 standard errors")
    ax.scatter(
        bins["confidence"],
        bins["accuracy"],
        15 + 200 * bins["items"] / bins["items"].sum(),
        INK,
        zorder=3,
        label="items, sized by number",
    )
    ax.legend(loc="best", frameon=False, markerscale=0.6)
    ax.set(xlim=(0, 1.03), ylim=(0, 1.03), xlabel="confidence", ylabel="accuracy")
    ax.set_title(f"Reliability (ECE {metrics.calibration_error(bins):.3f})")
    return ax


def distributions(predicted: Fit | pd.DataFrame, true: Any = None) -> np.ndarray:
    """Every predicted degree against the true one, and items from the closest to the furthest.

    `true` is as in `cp.metrics.score_distributions`; for a fit, it is the fitted distributions.
    """
    if true is None and not isinstance(predicted, Fit):
        raise InputError("Pass the true distributions too, or a fit in place of its predictions.")
    found, given = matched_distributions(predicted, predicted.data if true is None else true)
    names = predicted.probabilities if isinstance(predicted, Fit) else pd.DataFrame(predicted)
    figure = plt.figure(figsize=(11, 4.4), layout="constrained")
    whole, *shown = axes = np.array([*figure.subplot_mosaic("aabc;aade").values()])
    top, size = 1.05 * max(found.max(), given.max()), np.clip(8000 / given.size, 1, 12)
    _tidy(whole).axline((0, 0), slope=1, color="grey", ls=":")
    whole.scatter(given, found, size, INK, alpha=0.5, lw=0, rasterized=True)
    whole.set(xlim=(-0.02 * top, top), ylim=(0, top), xlabel="true degree", ylabel="predicted")
    whole.set_title("Every label of every item")
    order, places = abs(found - given).sum(axis=1).argsort(), np.arange(given.shape[1])
    step = -(-len(places) // 8)
    for ax, (rank, share) in zip(shown, RANKS.items(), strict=True):
        row = order[round(share * (len(order) - 1))]
        _tidy(ax).bar(places, given[row], color=PALE, label="true")
        ax.plot(places, found[row], "o", color=INK, ms=5, label="predicted")
        ax.set_xticks(places[::step], _texts(names.columns[::step]), rotation=30, ha="right")
        ax.set_title(f"{rank}: {_texts(names.index[[row]])[0]}", size=10)
    figure.legend(*shown[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return axes


def tag_correlation(fit: Fit, ax: Axes | None = None) -> Axes:
    """The learned correlation between true tags."""
    table = fit.tag_correlation
    side, step = min(3 + 0.3 * len(table), 10), -(-len(table) // NAMED_ROWS)
    ax = ax or _panels(1, 1, side + 1, side)[0]
    image = ax.imshow(np.where(np.eye(len(table)), np.nan, table), vmin=-1, vmax=1, cmap="RdBu")
    places, names = range(0, len(table), step), _texts(table.index[::step])
    ax.set_xticks(places, names, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(places, names)
    ax.set_title("Correlation between tags")
    ax.figure.colorbar(image, ax=ax, shrink=0.7)
    return ax


def _panels(rows: int, columns: int, width: float, height: float) -> np.ndarray:
    size = width * columns, height * rows
    return plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)[1].ravel()


def _legend_below(ax: Axes) -> None:
    """A fixed distance under the axis's label, where it hides nothing."""
    under = ax.transAxes + ScaledTranslation(0, -0.45, ax.figure.dpi_scale_trans)  # inches
    ax.legend(
        loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=under, ncols=4, frameon=False
    )


def _tidy(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _texts(names: Iterable[Any]) -> list[str]:
    """Shorten names in the middle, and keep matplotlib from reading dollar signs as maths."""
    half = LONGEST_NAME // 2
    short = (
        x if len(x) <= LONGEST_NAME else f"{x[:half]}…{x[1 - half :]}" for x in map(str, names)
    )
    return [text.replace("$", r"\$") for text in short]
