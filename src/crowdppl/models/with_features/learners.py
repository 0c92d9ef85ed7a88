"""The learners behind the default for features: each scores an item without its own label."""

from typing import Any

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.data.names import MISSING, lookup
from crowdppl.inference.posterior import Arrays
from crowdppl.learners import kernel_ridge
from crowdppl.learners.forest import Forest, fit_forest

TRIAL_ITEMS = 400
LANDMARKS = 600


def learn(
    data: Annotations, beliefs: np.ndarray, taught: np.ndarray, seed: int
) -> tuple[np.ndarray, dict[str, Any]]:
    """Held-out scores as (learner, item, class), and the arrays that score new items."""
    if (columns := _classifier_columns(data)) is not None:
        return scores_of({"columns": columns}, data, data), {"columns": columns}
    # A weak crowd's beliefs shrink towards the prevalence. Undoing that, and weighing by how
    # much they tell, lets one gold label count for many answers.
    prevalence, crowd = beliefs[taught].mean(axis=0), taught & ~data.has_gold
    spread = np.square(beliefs[crowd] - prevalence).sum() / max(crowd.sum(), 1)
    weight = np.where(data.has_gold, 1, np.clip(spread / (1 - prevalence @ prevalence), 0.01, 1))
    targets, weight = prevalence + (beliefs - prevalence) / weight[:, None], weight * taught
    members, functions = [], []
    for ridge in kernel_ridge.smoothers(
        data, targets, weight, landmarks=LANDMARKS, trial=TRIAL_ITEMS
    ):
        level = int(ridge.errors(targets).argmin())
        members.append(ridge.left_out(targets, level))
        functions.append(ridge.function(targets, level))
    forest, left_out = fit_forest(data.design, targets, weight, seed)
    return np.array([*members, left_out]), kernel_ridge.to_arrays(functions) | forest._asdict()


def scores_of(learned: Arrays, data: Annotations, new: Annotations) -> np.ndarray:
    """Scores of new items, as (learner, item, class)."""
    if "columns" in learned:
        chances = np.nan_to_num(new.features[:, learned["columns"]])
        return np.log(chances.clip(1e-3), dtype=float)[None]
    forest = Forest(*(learned[name] for name in Forest._fields))
    ridges = [function(data, new.design) for function in kernel_ridge.from_arrays(learned)]
    return np.array([*ridges, forest(new.design)])


def names_of(learned: Arrays) -> list[str]:
    if "columns" in learned:
        return ["the features, read as a classifier's probabilities"]
    return [*(str(x.described) for x in kernel_ridge.from_arrays(learned)), "random forest"]


def _classifier_columns(data: Annotations) -> np.ndarray | None:
    """Each class's column, if the features are probabilities under the classes' names."""
    names = data.axes.features.map(lambda name: str(name).removeprefix("p_"))
    if len(names) != data.n_classes or not names.is_unique:
        return None
    columns, rows = lookup(names, data.classes, any_case=True), data.features[data.has_features]
    are_chances = (rows >= 0).all() and np.allclose(rows.sum(axis=1), 1, atol=0.02)
    return columns if are_chances and (columns != MISSING).all() else None
