"""Measures of label distributions, and of how well predictions match them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr, rel_entr

from crowdppl.data.distributions import KL_FLOOR, LabelDistributions
from crowdppl.data.names import MISSING, lookup
from crowdppl.data.one_class import top_classes
from crowdppl.errors import InputError, examples
from crowdppl.learners import ambiguity as shapes
from crowdppl.summaries.fitted import Fitted


def _table(given: Any) -> Any:
    if isinstance(given, Fitted):
        return given.probabilities
    return given.distributions if isinstance(given, LabelDistributions) else given


def _degrees(given: Any) -> np.ndarray:
    try:
        degrees = np.asarray(_table(given), float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Expected label distributions, not {type(given).__name__}.") from error
    unusable = ~((degrees >= 0).all(axis=-1) & (abs(degrees.sum(axis=-1) - 1) < 0.02))
    if unusable.any():
        raise InputError(f"Row {unusable.argmax()} is no distribution. Normalise it.")
    return degrees / degrees.sum(axis=-1, keepdims=True)


def _by_item(values: np.ndarray, given: Any) -> Any:
    table = _table(given)
    return pd.Series(values, table.index) if isinstance(table, pd.DataFrame) else values


def kurtosis(distributions: Any) -> Any:
    """The kurtosis of each row's degrees, from 1 up. The uniform distribution has 1."""
    return _by_item(shapes.kurtosis(_degrees(distributions)), distributions)


def ambiguity(distributions: Any) -> Any:
    """Morphological ambiguity: 0 where one degree stands out, and 1 where none does.

    It ignores how far it stands out, so read `entropy` beside it. For three labels or fewer the
    kurtosis is a constant, and this is NaN.
    """
    degrees = _degrees(distributions)
    n = degrees.shape[-1]
    least = (n - 1) / (n * n - 3 * n + 3) if n >= shapes.FEWEST_LABELS else np.nan  # Dalén's bound
    scaled = (1 / shapes.kurtosis(degrees) - least) / (1 - least)
    return _by_item(np.clip(scaled, 0, 1), distributions)


def entropy(distributions: Any) -> Any:
    """Each row's entropy, as a share of the uniform distribution's."""
    degrees = _degrees(distributions)
    return _by_item(entr(degrees).sum(axis=-1) / np.log(degrees.shape[-1]), distributions)


def laloss(predicted: Any, true: Any) -> float:
    """By how much predictions are more ambiguous than the truth. Any lone spike scores 0."""
    p, d = matched_distributions(predicted, true)
    return float(np.maximum(ambiguity(p) - ambiguity(d), 0).mean())


def score_distributions(predicted: Any, true: Any) -> pd.Series:
    """The six standard measures, top-label accuracy and Laloss, each a mean over the items.

    Either argument is a fit, `cp.LabelDistributions`, a DataFrame or a matrix. Higher is better
    for `cosine`, `intersection` and `accuracy`. `kl` floors predictions at 2.2e-16. A top label
    is right if it is any of the true top labels, and tied predictions share the credit.
    """
    p, d = matched_distributions(predicted, true)
    gap, top = abs(p - d), top_classes(p)
    relative = np.divide(gap, p + d, out=np.zeros(gap.shape), where=p + d > 0)
    by_item = {
        "chebyshev": gap.max(axis=1),
        "clark": np.linalg.norm(relative, axis=1),
        "canberra": relative.sum(axis=1),
        "kl": rel_entr(d, np.maximum(p, KL_FLOOR)).sum(axis=1),
        "cosine": (p * d).sum(axis=1) / np.linalg.norm(p, axis=1) / np.linalg.norm(d, axis=1),
        "intersection": np.minimum(p, d).sum(axis=1),
        "accuracy": (top & top_classes(d)).sum(axis=1) / top.sum(axis=1),
    }
    return pd.Series({name: x.mean() for name, x in by_item.items()} | {"laloss": laloss(p, d)})


def matched_distributions(predicted: Any, true: Any) -> tuple[np.ndarray, np.ndarray]:
    """Both as (item, label). Two tables are matched by name, on each axis where both have names."""
    predicted, true = _table(predicted), _table(true)
    if isinstance(predicted, pd.DataFrame) and isinstance(true, pd.DataFrame):
        for axis, (wanted, present) in enumerate(zip(predicted.axes, true.axes, strict=True)):
            numbered = pd.RangeIndex(len(wanted))
            found = lookup(present, wanted) if present.is_unique else np.array([MISSING])
            if len(wanted) == len(present) and any(map(numbered.equals, (wanted, present))):
                found = numbered.to_numpy() if (found == MISSING).any() else found
            if (found == MISSING).any():
                raise InputError(
                    f"The predictions have {examples(wanted, 3)} where the truth has "
                    f"{examples(present, 3)}."
                )
            true = true.take(found, axis=axis)
    p, d = np.atleast_2d(_degrees(predicted), _degrees(true))
    if p.shape != d.shape:
        raise InputError(f"The predictions have shape {p.shape}, and the truth {d.shape}.")
    return p, d
