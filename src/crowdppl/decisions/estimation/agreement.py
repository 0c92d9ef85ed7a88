"""`cp.agreement`: how far the workers agree. It needs no model, and imports no JAX."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce, singledispatch
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Answers
from crowdppl.data.base import Data
from crowdppl.data.escalation import first_round
from crowdppl.data.open_answers import Compared
from crowdppl.data.ratings import Ratings
from crowdppl.data.spans import Spans
from crowdppl.data.tags import STATES, TagAnnotations
from crowdppl.decisions.estimation.coefficients import (
    Terms,
    added,
    estimate,
    meetings_in,
    specific,
    terms_by_pair,
    terms_of,
)
from crowdppl.decisions.estimation.distance_alpha import alpha_terms
from crowdppl.decisions.estimation.intraclass import intraclass
from crowdppl.decisions.estimation.span_agreement import span_terms
from crowdppl.errors import InputError, choices, counted, require_share
from crowdppl.io.readers.any_kind import read_any

type Weights = str | ArrayLike | None

POWERS = {"linear": 1, "quadratic": 2, "ordinal": 2}
SAME_OR_NOT = sparse.csr_array(np.eye(2))


def agreement(
    data: Any, by: str | None = None, *, weights: Weights = None, coverage: float = 0.9
) -> pd.DataFrame:
    """`percent` agreement, and the coefficients of `cohen`, `fleiss`, `krippendorff` and `gwet`.

    Each has a `value`, and an interval from `low` to `high` for items like these. Abstentions are
    left out, as are answers that were given only on disagreement; `attrs["note"]` counts them.

    Ratings get the intraclass correlations `icc1` (one-way), `icc2` (absolute agreement) and `icc3`
    (consistency), the same for an item's mean rating (`icc1k` and so on), and interval alpha.
    Spans get exact `f1` between two workers, and the coefficients on each token's type.
    Texts and other open answers get alpha over their distance.

    Args:
        data: Answers, a fit of them, or a table or file to read.
        by: `"class"` for each class against the rest, or each tag. `"pair"` for Cohen's kappa
            between each two workers, on the items that they share.
        weights: Partial credit between grades: `"linear"`, `"quadratic"`, Krippendorff's
            `"ordinal"`, or a symmetric matrix of classes by classes with ones on its diagonal.
    """
    require_share("coverage", coverage)
    if by not in (None, "class", "pair"):
        raise InputError(f"There is no agreement by {by!r}. {choices(by, ['class', 'pair'])}")
    data, note = independent_answers(data)
    if by == "pair":
        data.require_named_workers()
    table = coefficients(data, by, weights, coverage)
    table.attrs["note"] = note
    return table


def independent_answers(source: Any) -> tuple[Any, str]:
    """The answers that can be compared, and a note on them."""
    data = source if isinstance(source, Data) else getattr(source, "data", None)
    data = data if isinstance(data, Data) else read_any(source)
    data.require_workers()
    if not isinstance(data, Answers):
        raise InputError(f"This compares answers about one item each, not {data.task} data.")
    data = data.whole_answers()
    left_out, n_given = {}, data.n_answers
    if isinstance(data, Annotations):
        data = data.without_abstentions()
        left_out["that abstained"] = n_given - data.n_answers
    data = data.take(data.weight > 0)
    if not (data.overlap() > 1).any():
        raise InputError("No item has answers from two workers, so there is nothing to compare.")
    is_first = first_round(data)
    left_out["given only where others disagreed"] = np.sum(~is_first)
    data = data.take(is_first)
    sentences = [f"Two or more workers answered {counted(np.sum(data.overlap() > 1), 'item')}."]
    sentences += [f"Left out {counted(n, 'answer')} {why}." for why, n in left_out.items() if n]
    return data, " ".join(sentences)


@singledispatch
def coefficients(data: Data, by: str | None, weights: Weights, coverage: float) -> pd.DataFrame:
    """The table of `agreement`, for each kind of data."""
    raise InputError(f"There is no measure of agreement for {data.task} data.")


@coefficients.register
def _(data: Annotations, by: str | None, weights: Weights, coverage: float) -> pd.DataFrame:
    if by == "class":
        refuse_weights(weights)
        return _by_class(_each_against_the_rest(data), data.classes, coverage)
    return (_by_pair if by else _overall)(data, [data], credit_for(data, weights), coverage)


@coefficients.register
def _(data: TagAnnotations, by: str | None, weights: Weights, coverage: float) -> pd.DataFrame:
    # Chance is worked out within each tag, or knowing which tags are rare would count as skill.
    refuse_weights(weights)
    tags = map(data.one_tag, range(data.n_tags))
    if by == "class":
        return _by_class(tags, data.tags, coverage)
    return (_by_pair if by else _overall)(data, tags, SAME_OR_NOT, coverage)


@coefficients.register
def _(data: Ratings, by: str | None, weights: Weights, coverage: float) -> pd.DataFrame:
    if by is not None or weights is not None:
        raise InputError("by and weights are for classes. Read grades with cp.read to use them.")
    return intraclass(data, coverage)


@coefficients.register
def _(data: Compared, by: str | None, weights: Weights, coverage: float) -> pd.DataFrame:
    if by is not None or weights is not None:
        raise InputError("by and weights are for classes. These answers have their own distance.")
    return _table(data, {"krippendorff": alpha_terms(data)}, coverage)


@coefficients.register
def _(data: Spans, by: str | None, weights: Weights, coverage: float) -> pd.DataFrame:
    if by == "pair" or weights is not None:
        raise InputError("Agreement on spans is overall or by='class', and takes no weights.")
    if by is None:
        return _table(data, span_terms(data), coverage)
    tables = [_table(data, span_terms(data, 1 + at), coverage) for at in range(data.n_types)]
    return pd.concat(tables, keys=data.types)


def credit_for(data: Annotations, weights: Weights) -> sparse.csr_array:
    """How far each two classes count as agreeing."""
    if weights is None:
        return sparse.eye_array(data.n_classes, format="csr")
    if not isinstance(weights, str):
        credit, shape = np.asarray(weights), (data.n_classes, data.n_classes)
        if not (
            (credit.shape == shape and credit.dtype.kind in "biuf")
            and np.allclose(credit, credit.T.clip(0, 1))
            and np.allclose(credit.diagonal(), 1)
        ):
            raise InputError(
                f"weights must be a symmetric {shape[0]} x {shape[1]} matrix of numbers from 0 to "
                "1, with ones on its diagonal."
            )
        return sparse.csr_array(credit.astype(float))
    if weights not in POWERS:
        raise InputError(f"There are no {weights!r} weights. {choices(weights, POWERS)}")
    grades = data.grades()
    if weights == "ordinal":  # each grade's middle rank among the answers that have a partner
        counts = data.take((data.overlap() > 1)[data.item]).worker_counts().sum(axis=0)
        grades = (grades[:, None] > grades) @ counts + counts / 2
    distance = np.abs(grades[:, None] - grades) / (np.ptp(grades) or 1)
    return sparse.csr_array(1 - distance ** POWERS[weights])


def refuse_weights(weights: Weights) -> None:
    if weights is not None:
        raise InputError("weights are for grades. A tag, or one class, is only there or not.")


def _each_against_the_rest(data: Annotations) -> Iterator[Annotations]:
    axes = replace(data.axes, classes=STATES)
    for code in range(data.n_classes):
        yield replace(data, axes=axes, label=(data.label == code).astype(np.int32))


def _table(data: Answers, terms: dict[str, Terms], coverage: float) -> pd.DataFrame:
    n_items = np.count_nonzero(data.take(data.weight > 0).overlap() > 1)
    rows = [pd.DataFrame(estimate(x, np.array(n_items), coverage)) for x in terms.values()]
    return pd.concat(rows).set_axis(pd.Index(list(terms), name="coefficient"))


def _overall(
    data: Answers, parts: Iterable[Annotations], credit: sparse.csr_array, coverage: float
) -> pd.DataFrame:
    each = (terms_of(part, credit) for part in parts)
    terms = reduce(lambda one, other: {x: added(one[x], other[x]) for x in one}, each)
    return _table(data, terms, coverage)


def _by_class(parts: Iterable[Annotations], names: pd.Index, coverage: float) -> pd.DataFrame:
    tables = [
        _table(part, terms_of(part, SAME_OR_NOT) | {"specific": specific(part)}, coverage)
        for part in parts
    ]
    return pd.concat(tables).set_axis(pd.MultiIndex.from_product([names, tables[0].index]))


def _by_pair(
    data: Answers, parts: Iterable[Annotations], credit: sparse.csr_array, coverage: float
) -> pd.DataFrame:
    met = meetings_in(data)
    terms = reduce(added, (terms_by_pair(part, credit, met) for part in parts))
    n_items = np.bincount(met.pair)
    kappa = estimate(terms, n_items, coverage, met.pair)
    percent = terms.observed / np.where(terms.size, terms.size, np.nan)
    index = pd.MultiIndex.from_arrays(
        [data.workers[x] for x in met.workers], names=["first", "second"]
    )
    columns = {"items": n_items, "percent": percent, "cohen": kappa.pop("value"), **kappa}
    return pd.DataFrame(columns, index)
