"""Boxes are grouped as SciPy's average linkage groups them, an image at a time."""

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

import crowdppl as cp
from crowdppl.data.regions import overlaps
from crowdppl.models.region import matching


def test_crowded_images_of_many_sizes_get_the_groups_of_average_linkage(monkeypatch):
    monkeypatch.setattr(matching, "BLOCK_PAIRS", 2_000)
    rng = np.random.default_rng(0)
    item = np.arange(60).repeat(rng.integers(2, 40, 60))
    corner = rng.uniform(0, 60, (len(item), 2))
    corners = np.hstack([corner, corner + rng.uniform(20, 50, corner.shape)])
    table = pd.DataFrame(corners, columns=["x0", "y0", "x1", "y1"])
    marks = matching.matched(
        cp.read_boxes(table.assign(item=item, worker=rng.integers(8, size=len(item))))
    )
    assert marks["count"].max() > 4
    for image in range(60):
        rows = marks["item"][marks["group"]] == image
        boxes, worker, group = (marks[x][rows] for x in ("box", "worker", "group"))
        distances = np.where(worker[:, None] == worker, 1e6, 1 - overlaps(boxes, boxes))
        tree = linkage(squareform(distances, checks=False), "average")
        expected = fcluster(tree, 1 - matching.LEAST_IOU, "distance")
        np.testing.assert_array_equal(group[:, None] == group, expected[:, None] == expected)
