"""The models of masks on the real outlines and on simulated crowds: mean IoU with the truth."""

import pandas as pd
from common import DATA
from designs import regions

import crowdppl as cp

MODELS = "weighted-masks", "staple", "mask-vote", "medoid"


def scores(answers, truth):
    data = cp.read_masks(answers)
    return {f"`{x}`": cp.metrics.score(cp.fit(data, x), truth)["iou"] for x in MODELS}


def study():
    real = [DATA / "open" / "outlines" / f"{x}.csv" for x in ("answers", "truth")]
    sets = {name: regions.outlines(**design, seed=1) for name, design in regions.OUTLINES.items()}
    rows = {name: scores(*tables) for name, tables in ({"`outlines` (real)": real} | sets).items()}
    return pd.DataFrame(rows).T.rename_axis("Crowd")
