"""Masks, as the arrays that crowd-kit takes, beside its `SegmentationEM`."""

import numpy as np
from designs.regions import outlines

import crowdppl as cp
from crowdppl.data import runs
from speed.timing import Job

SIZE = 256, 256


def write(folder):
    data = cp.read_masks(outlines(items=100, seed=104_729)[0], size=SIZE)
    masks = [runs.to_array(mask, SIZE) for mask in data.named(data.said)]
    np.savez_compressed(folder / "masks.npz", task=data.item, worker=data.worker, masks=masks)


TABLE = """
import numpy as np, pandas as pd
saved = np.load("masks.npz")
table = pd.DataFrame({"task": saved["task"], "worker": saved["worker"]})
table["segmentation"] = list(saved["masks"])
"""
OURS = f"import crowdppl as cp{TABLE}cp.fit(cp.read_masks(table)).labels\n"
PEER = (
    f"from crowdkit.aggregation import SegmentationEM{TABLE}SegmentationEM().fit_predict(table)\n"
)
NAME = "Masks: 100 images of 256 x 256, 5 workers each"
JOBS = [Job(NAME, write, OURS, "crowd-kit `SegmentationEM`", PEER)]
