"""Boxes, beside weighted boxes fusion, which takes every worker to be alike: crowd-kit has none."""

from designs.regions import boxes

from speed.inputs import SEED
from speed.timing import Job


def write(folder):
    boxes(items=2_300, seed=SEED)[0].to_csv(folder / "boxes.csv", index=False)


OURS = """
import crowdppl as cp, pandas as pd
table = pd.read_csv("boxes.csv")
cp.fit(cp.read_boxes(table)).to_frame()
"""
PEER = """
import numpy as np, pandas as pd
from ensemble_boxes import weighted_boxes_fusion
table = pd.read_csv("boxes.csv").dropna()
corners = table[["x0", "y0", "x1", "y1"]].to_numpy()
corners, worker = (corners - corners.min()) / np.ptp(corners), table["worker"].to_numpy()
def fuse(rows):
    drawn = [corners[rows[worker[rows] == x]] for x in np.unique(worker[rows])]
    ones = [np.ones(len(x)) for x in drawn]
    return weighted_boxes_fusion(drawn, ones, ones)
[fuse(rows) for rows in table.groupby("item").indices.values()]
"""
JOBS = [Job("Boxes: 2,300 images, 5 workers each", write, OURS, "ensemble-boxes", PEER)]
