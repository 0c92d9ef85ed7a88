"""What the decisions share at their edges: names in and out, and the shape of a result."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.names import MISSING, lookup
from crowdppl.errors import InputError, examples
from crowdppl.results.fit import Fit


def positions(axis: pd.Index, given: Any) -> np.ndarray:
    """Where one name, or each of several, stands among the items or the workers."""
    is_one = isinstance(given, str | tuple) or not isinstance(given, Iterable)
    names = pd.Index([given] if is_one else list(given), tupleize_cols=False)
    found = lookup(axis, names)
    if (found == MISSING).any():
        raise InputError(
            f"No {axis.name or 'item'} is named {examples(names[found == MISSING])}. "
            f"The data have {examples(axis, 3)}."
        )
    return found


def require_fit(fit: object) -> None:
    if not isinstance(fit, Fit):
        raise InputError(f"This takes the result of cp.fit or cp.load, not {type(fit).__name__}.")
    _ = fit.discrete  # decisions are about classes or tags


def names_or_gaps(axis: pd.Index, chosen: np.ndarray) -> np.ndarray:
    """The names at these positions, each in its own type, and None for `MISSING`."""
    return np.where(chosen == MISSING, np.array(None), axis.to_numpy(object)[chosen])


def by_decision(fit: Fit, probabilities: np.ndarray) -> np.ndarray:
    """As (item, decision, class): an item is one decision, or one for each tag."""
    single = fit.data.single_probabilities(probabilities)
    return single.reshape(len(probabilities), -1, single.shape[1])
