"""Agreement on spans: exactly, and on each token's type. Items are the sample, not tokens."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from crowdppl.data.annotations import Annotations
from crowdppl.data.codes import order_by, totals
from crowdppl.data.spans import Spans, spread, type_of
from crowdppl.decisions.estimation.coefficients import Terms, terms_of


def span_terms(data: Spans, only: int | None = None) -> dict[str, Terms]:
    """For all the types, or for `only` one, from 1 up, against everything else."""
    if only is not None:
        data = replace(data, label=data.label * (type_of(data.label) == only))
    said = type_of(data.label) if only is None else np.sign(data.label)
    n_classes, order = (data.n_types + 1 if only is None else 2), order_by(data.token, data.worker)
    tokens = Annotations(
        replace(data.axes, items=pd.RangeIndex(data.n_tokens), classes=pd.RangeIndex(n_classes)),
        item=data.token[order],
        worker=data.worker[order],
        label=said[order],
        weight=data.weight[order],
        gold=np.full(data.n_tokens, -1),
    )
    item = spread(data.length)[0]
    by_token = terms_of(tokens, sparse.eye_array(n_classes, format="csr"))
    by_item = {
        name: Terms(*x[:3], *(totals(item, data.n_items, influence) for influence in x[3:]))
        for name, x in by_token.items()
    }
    return {"f1": _exact(data), **by_item}


def _exact(data: Spans) -> Terms:
    """How often another worker who saw a marked span marked the same: F1 between two workers."""
    spans, answer = data.marks()
    weight, item, same = data.weight[answer], data.item[answer], spans.keys().factorize()[0]
    own = pd.Series(weight).groupby([same, answer if data.is_anonymous else data.worker[answer]])
    agreeing = np.bincount(same, weight)[same] - own.transform("sum").to_numpy()
    others = totals(data.token, data.n_tokens, data.weight)[spans.first] - 1
    agreed, size = (totals(item, data.n_items, weight * x) for x in (agreeing, others))
    influence = agreed - size * agreed.sum() / max(size.sum(), 1e-12)
    return Terms(size.sum(), agreed.sum(), np.zeros(()), influence, np.zeros(data.n_items))
