"""Draw the README's picture: `uv run --group benchmarks python docs/scripts/reliability.py`."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from crowdkit.aggregation import DawidSkene
from matplotlib.ticker import PercentFormatter

import crowdppl as cp

PICTURE = Path(__file__).parents[1] / "images" / "reliability.png"
COLOURS = {
    "Majority vote": "#9a9a9a",
    "crowd-kit's Dawid-Skene": "#e08a3c",
    "crowdppl's default": "#1f5f8b",
}
SMALLEST_SHARE = 0.005  # of the labels; a point with fewer is mostly noise


def reliabilities(name):
    """Each method's bins of confidence on one set, with the share of the items in each."""
    data, truth = cp.datasets.load(name)
    peer = DawidSkene().fit_predict_proba(data.to_frame().rename(columns={"item": "task"}))
    results = cp.fit(data, "majority-vote"), peer.fillna(0), cp.fit(data)
    for method, result in zip(COLOURS, results, strict=True):
        bins = cp.metrics.reliability(result, truth).reset_index()
        yield bins.assign(set=name, method=method, share=bins["items"] / bins["items"].sum())


def draw_curves(ax, bins):
    """Pool the sets, each with the same weight."""
    for method, colour in COLOURS.items():
        own = bins[bins["method"] == method]
        share = own["share"].groupby(own["from"]).sum()
        sums = own[["confidence", "accuracy"]].mul(own["share"], axis=0).groupby(own["from"]).sum()
        curve = sums.div(share, axis=0).assign(share=share / share.sum())
        curve = curve[curve["share"] >= SMALLEST_SHARE]
        ax.plot(curve["confidence"], curve["accuracy"], color=colour, lw=2, label=method)
        ax.scatter(curve["confidence"], curve["accuracy"], 10 + 300 * curve["share"], colour)
    ax.axline((0, 0), slope=1, color="black", ls=":", lw=1, label="Right as often as claimed")
    ax.text(1.02, 0.32, "A point's area grows with its share of the labels", ha="right", size=9)
    ax.set(xlim=(0.3, 1.03), ylim=(0.3, 1.03), xlabel="confidence in a label")
    ax.set(ylabel="share of such labels that are right", title="All 17 public sets together")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, loc="upper left")


def draw_errors(ax, bins):
    gaps = (bins["accuracy"] - bins["confidence"]).abs() * bins["share"]
    errors = gaps.groupby([bins["set"], bins["method"]]).sum().unstack()
    errors = errors.sort_values("crowdppl's default", ascending=False)
    ax.hlines(errors.index, errors.min(axis=1), errors.max(axis=1), color="#e4e4e4", zorder=0)
    for method, colour in COLOURS.items():
        ax.scatter(errors[method], errors.index, 36, colour)
    ax.set(xlim=0, xlabel="calibration error: mean gap from the dotted line", title="Each set")


if __name__ == "__main__":
    bins = pd.concat(
        [table for name in cp.datasets.names() for table in reliabilities(name)], ignore_index=True
    )
    figure, axes = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
    draw_curves(axes[0], bins)
    draw_errors(axes[1], bins)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.savefig(PICTURE, dpi=130)
