"""A random forest as plain arrays, with predictions for each item from trees that never saw it."""

from typing import NamedTuple

import numpy as np

from crowdppl.data.basis import row_groups, row_keys

PAIRS = 16  # of trees, each grown on one half of the items
MOST_ROWS = 5000  # for one tree
MOST_FEATURES = 40  # tried at one split
LEAF_WEIGHT = 2.0  # in items of known class


class Forest(NamedTuple):
    """Nodes of all the trees. A leaf's children are itself."""

    roots: np.ndarray  # (tree,)
    children: np.ndarray  # (node, 2)
    feature: np.ndarray  # (node,)
    threshold: np.ndarray  # (node,)
    value: np.ndarray  # (node, output)

    def tree(self, root: int, design: np.ndarray) -> np.ndarray:
        node, rows = np.full(len(design), root), np.arange(len(design))
        while True:
            side = design[rows, self.feature[node]] > self.threshold[node]
            node, before = self.children[node, side.astype(int)], node
            if (node == before).all():
                return self.value[node]

    def __call__(self, design: np.ndarray) -> np.ndarray:
        return sum(self.tree(root, design) for root in self.roots) / np.array(len(self.roots))


def fit_forest(
    design: np.ndarray, targets: np.ndarray, weight: np.ndarray, seed: int
) -> tuple[Forest, np.ndarray]:
    """The forest, and each item's mean over the half of the trees that left it out."""
    from sklearn.tree import DecisionTreeRegressor

    rng, group = np.random.default_rng(seed), row_groups(design)
    order = np.argsort(row_keys(design, seed=2), kind="stable")
    nodes, left_out, count = [], np.zeros(targets.shape), 0
    for _ in range(PAIRS):
        half = (rng.permutation(group.max() + 1) % 2)[group]
        for side in (0, 1):
            rows = order[((half == side) & (weight > 0))[order]]
            rows = rng.permutation(rows if len(rows) else np.flatnonzero(weight))[:MOST_ROWS]
            learner = DecisionTreeRegressor(
                max_features=min(-(-design.shape[1] // 2), MOST_FEATURES),
                min_weight_fraction_leaf=min(LEAF_WEIGHT / weight[rows].sum(), 0.5),
                max_depth=20,
                random_state=rng.integers(2**31),
            )
            tree = learner.fit(design[rows], targets[rows], weight[rows]).tree_
            left_out[half != side] += learner.predict(design[half != side]) / PAIRS
            children = np.stack([tree.children_left, tree.children_right], axis=1)
            children = count + np.where(children < 0, np.arange(len(children))[:, None], children)
            value = tree.value[..., 0].astype(np.float32)
            nodes.append(([count], children, tree.feature.clip(0), tree.threshold, value))
            count += len(children)
    return Forest(*map(np.concatenate, zip(*nodes, strict=True))), left_out
