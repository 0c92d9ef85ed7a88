"""`cp.stand_in`: can one worker, such as a language model, take the place of one of the others?"""

from collections.abc import Iterable
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import stdtrit

from crowdppl.data.annotations import Annotations
from crowdppl.data.escalation import first_round
from crowdppl.data.tags import TagAnnotations
from crowdppl.decisions.edges import positions
from crowdppl.decisions.estimation.agreement import (
    SAME_OR_NOT,
    Weights,
    credit_for,
    independent_answers,
    refuse_weights,
)
from crowdppl.decisions.estimation.coefficients import added, linearised, terms_between, terms_of
from crowdppl.errors import InputError, examples, require_share

YES, NO, UNDECIDED = "can stand in", "worse", "undecided"


def stand_in(
    data: Any,
    worker: Any,
    *,
    against: Any = None,
    margin: float = 0.05,
    weights: Weights = None,
    coverage: float = 0.95,
) -> pd.DataFrame:
    """Test whether a worker agrees with the others about as well as they do with each other.

    On the `items` that the worker and two or more others answered, `difference` is the worker's
    `kappa` with one of the others, minus `others_kappa` among those. The `verdict` is that they
    can stand in if `low` lies above minus the `margin`, and that they are worse if `high` lies
    below it. A worker who is worse by the margin passes `(1 - coverage) / 2` of the time.

    Args:
        data: Answers, a fit of them, or a table or file to read.
        worker: A name, or several, each of which gets a row.
        against: The names of the others. Left out, they are all the workers who are not tested.
        margin: The loss of kappa that is acceptable. At most half of `others_kappa` is allowed.
        weights: Partial credit between grades, as for `agreement`.
    """
    require_share("coverage", coverage)
    if not (isinstance(margin, Real) and 0 <= float(margin) < 1):
        raise InputError(f"margin must be a loss of kappa from 0 to under 1, not {margin!r}.")
    data, _ = independent_answers(data)
    data.require_named_workers()
    tested = positions(data.workers, worker)
    others = np.arange(data.n_workers) if against is None else positions(data.workers, against)
    is_other = np.isin(data.worker, np.setdiff1d(others, tested))
    if is_other.any():
        is_other[is_other] = first_round(data.take(is_other))
    if isinstance(data, Annotations):
        credit = credit_for(data, weights)
    elif isinstance(data, TagAnnotations):
        refuse_weights(weights)
        credit = SAME_OR_NOT
    else:
        raise InputError(f"This is for single labels and tags, not for {data.task} data.")
    rows = []
    for code in tested:
        panel = data.take(is_other | (data.worker == code))
        is_tags = isinstance(panel, TagAnnotations)
        parts = map(panel.one_tag, range(panel.n_tags)) if is_tags else [panel]
        rows.append(_test(parts, code, credit, margin, coverage))
    table = pd.DataFrame(rows, data.workers[tested])
    table.attrs["note"] = (
        "This compares agreement, which is not accuracy: a worker who shares the others' bias "
        "passes. Put other models that may err with this one outside against (--against)."
    )
    return table


def _test(
    parts: Iterable[Annotations],
    worker: int,
    credit: sparse.csr_array,
    margin: float,
    coverage: float,
) -> dict[str, Any]:
    each, is_used = [], np.zeros(1, bool)
    for part in parts:
        part = part.take(part.weight > 0)
        is_own = part.worker == worker
        is_shared = part.take(is_own).is_answered & (part.take(~is_own).overlap() > 1)
        if is_shared.any():
            own, rest = (part.take(is_shared[part.item] & x) for x in (is_own, ~is_own))
            each.append((terms_between(own, rest, credit), terms_of(rest, credit)["fleiss"]))
        is_used = is_used | is_shared
    if (n := np.count_nonzero(is_used)) < 2:
        raise InputError(
            f"The test needs items that {examples([part.workers[worker]])} and two others answered "
            f"independently, and there are {n}. cp.agreement(data, 'pair') compares two workers."
        )
    with_others, among_others = (reduce(added, x) for x in zip(*each, strict=True))
    (kappa, influence), (usual, usual_influence) = map(linearised, (with_others, among_others))
    difference, margin = (kappa - usual).item(), min(margin, max(usual.item() / 2, 0))
    # One unseen disagreement keeps a few unanimous items from settling the matter.
    unseen = 1 / max(with_others.size - with_others.chance, 1e-9)
    error = np.sqrt(np.sum((influence - usual_influence) ** 2) * n / (n - 1) + unseen**2)
    low, high = difference + np.array([-1, 1]) * stdtrit(n - 1, (1 + coverage) / 2) * error
    return {
        "items": n,
        "kappa": kappa.item(),
        "others_kappa": usual.item(),
        "difference": difference,
        "low": low,
        "high": high,
        "margin": margin,
        "verdict": YES if low > -margin else NO if high < -margin else UNDECIDED,
    }
