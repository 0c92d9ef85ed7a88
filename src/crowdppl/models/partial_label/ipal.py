"""Confidences spread over a graph of neighbours."""

from dataclasses import dataclass

import numpy as np

from crowdppl.data.basis import blocks
from crowdppl.data.partial import PartialLabels
from crowdppl.inference.posterior import Arrays, Posterior, Run
from crowdppl.learners import neighbours
from crowdppl.learners.neighbours import as_graph, nearest, reconstruction
from crowdppl.models.partial_label.method import DistanceMethod, as_shares, even_shares

SHARPNESS = 10  # errors lie between 0 and 1, whose softmax would be nearly even


@dataclass(frozen=True, eq=False, repr=False)
class IPAL(DistanceMethod):
    """Confidences in the candidates spread over a graph of neighbours.

    Each item takes the share `spreading` of its confidences from the neighbours that rebuild it.

    Class masses are then restored, and the fitted items' scores are the logs of the result. A new
    item's scores are minus the error with which its neighbours of each class rebuild it.
    Items are scaled to unit length. Zhang and Yu (2015).
    """

    name = "ipal"
    citation = "Zhang and Yu (2015)"
    methods = ("propagation",)
    most_items = neighbours.MAX_ITEMS

    neighbours: int = 10
    spreading: float = 0.95

    def fit_propagation(self, data: PartialLabels, run: Run, *, max_iter: int = 100) -> Posterior:
        design, shares = _directions(data.design), even_shares(data)
        index = nearest(design, self.neighbours)[0]
        graph = as_graph(index, as_shares(reconstruction(design, index, design, convex=False)))
        confidence = shares
        for _ in range(max_iter):
            spread = self.spreading * (graph @ confidence) + (1 - self.spreading) * shares
            confidence = as_shares(np.maximum(spread, 1e-30) * (shares > 0))
        confidence = as_shares(confidence * shares.sum(axis=0) / (confidence.sum(axis=0) + 1e-30))
        return self.result(
            {"labels": confidence.argmax(axis=1)}, data, scores=np.log(confidence + 1e-30)
        )

    def scores(self, fitted: Arrays, data: PartialLabels, design: np.ndarray) -> np.ndarray:
        items, design = _directions(data.design), _directions(design)
        index = nearest(items, self.neighbours, design)[0]
        weights = reconstruction(items, index, design, convex=False)
        errors = np.ones((len(design), data.n_classes))
        for rows in blocks(len(design), index.shape[1] * design.shape[1]):
            labels = fitted["labels"][index[rows]]
            alike = (labels[:, :, None] == labels[:, None, :]) * weights[rows, None, :]
            missed = np.linalg.norm(alike @ items[index[rows]] - design[rows, None], axis=2)
            # Where nothing rebuilds an item, a class among its neighbours still wins.
            np.put_along_axis(errors[rows], labels, missed - 1e-3, axis=1)
        return -SHARPNESS * errors


def _directions(design: np.ndarray) -> np.ndarray:
    return design / np.maximum(np.linalg.norm(design, axis=1, keepdims=True), 1e-30)
