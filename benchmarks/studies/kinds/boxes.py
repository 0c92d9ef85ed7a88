"""The models of boxes on the real set and on simulated crowds: F1, and the default's doubt."""

import pandas as pd
from common import DATA
from designs import regions

import crowdppl as cp

MODELS = {
    "`box-detection`": None,
    "`box-vote`": "box-vote",
    "`box-vote` at 1/4": cp.models.BoxVote(share=0.25),
    "`medoid`": "medoid",
}


def scores(answers, truth):
    data = cp.read_boxes(answers)
    row = {name: cp.metrics.score(cp.fit(data, x), truth)["f1"] for name, x in MODELS.items()}
    every = cp.fit(data, cp.models.BoxDetection(threshold=0)).to_frame()
    return row | {"Calibration error": regions.calibration_error(every, truth)}


def study():
    real = [pd.read_csv(DATA / "open" / "boxes" / f"{x}.csv") for x in ("answers", "truth")]
    sets = {name: regions.boxes(**design, seed=1) for name, design in regions.BOXES.items()}
    rows = {name: scores(*tables) for name, tables in ({"`boxes` (real)": real} | sets).items()}
    return pd.DataFrame(rows).T.rename_axis("Crowd")
