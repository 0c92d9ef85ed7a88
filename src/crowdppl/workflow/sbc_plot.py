"""The plot of `cp.sbc`."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from crowdppl.workflow.plots import ALERT, INK, PALE

GRID = np.linspace(0, 1, 51)
MOST_POINTS = 2000


def ranks_and_recovery(results: pd.DataFrame, table: pd.DataFrame) -> np.ndarray:
    size = max(3.4 * len(table), 7.5), 6.6
    figure, axes = plt.subplots(2, len(table), figsize=size, layout="constrained", squeeze=False)
    for (site, rows), (top, bottom) in zip(results.groupby("site"), axes.T, strict=True):
        summary, (excess, margin) = table.loc[site], _departure(rows["rank"])
        colour, verdict = (
            (INK, "calibrated") if summary["calibrated"] else (ALERT, "NOT calibrated")
        )
        top.fill_between(GRID, -margin, margin, color=PALE, label="99% band if ranks are uniform")
        top.plot(GRID, excess, color=colour, label="the site's entries, pooled")
        top.axhline(0, color="grey", ls=":")
        top.set(title=f"{site}\n{verdict}", xlabel="rank of the true value")
        shown = rows.sample(min(len(rows), MOST_POINTS), random_state=0)
        bottom.scatter(shown["true"], shown["estimate"], s=8, color=colour, alpha=0.4, lw=0)
        bottom.axline(2 * [shown["true"].mean()], slope=1, color="grey", ls=":")
        bottom.set(title=f"90% intervals cover {summary['coverage']:.0%}", xlabel="true value")
        for ax in (top, bottom):
            ax.spines[["top", "right"]].set_visible(False)
    axes[0, 0].set_ylabel("share of ranks below, less uniform")
    axes[1, 0].set_ylabel("posterior mean")
    handles, _ = axes[0, 0].get_legend_handles_labels()
    figure.legend(handles=handles, loc="outside upper center", ncols=2, frameon=False)
    return axes


def _departure(ranks: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The ranks' distribution function less the uniform's, and a pointwise margin for that."""
    below = pd.DataFrame(ranks.to_numpy()[:, None] < GRID, ranks.index)
    by_simulation = below.groupby("simulation").mean()
    # Entries of one simulation are related, so they are worth fewer independent ones.
    variance = by_simulation.var().sum() / max(below.var().sum(), 1e-9) * GRID * (1 - GRID)
    return below.mean().to_numpy() - GRID, 2.58 * np.sqrt(variance / len(by_simulation))
