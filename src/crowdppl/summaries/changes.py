"""The labels on which a fit differs from an earlier one, or from the crowd alone."""

from dataclasses import replace

import numpy as np
import pandas as pd

from crowdppl.data.names import MISSING, lookup
from crowdppl.data.one_class import top_classes
from crowdppl.errors import InputError
from crowdppl.models.with_features.corrector import Corrector
from crowdppl.summaries.fitted import Fitted


def changes(fit: Fitted, since: Fitted | None) -> pd.DataFrame:
    data, after, model = fit.data, fit.discrete.decisions, fit.model
    is_vote = since is None and not isinstance(model, Corrector)
    if since is None:
        alone = (
            model.crowd_alone(fit.posterior, data)
            if isinstance(model, Corrector)
            else data.vote_shares()
        )
        before = replace(fit.discrete, beliefs=alone).decisions
        before = before[np.repeat(data.is_answered, len(before) // data.n_items)]
    elif not isinstance(since, type(fit)) or since.data.task != data.task:
        raise InputError(f"changes takes an earlier fit of {data.task} data.")
    else:
        before = since.discrete.decisions
    row = lookup(before.index, after.index)
    after, before = after[row != MISSING], before.iloc[row[row != MISSING]]
    old, new = (top_classes(x.to_numpy()).argmax(axis=1) for x in (before, after))
    old_now, rows = lookup(after.columns, before.columns, any_case=True)[old], np.arange(len(old))
    table = pd.DataFrame(
        {
            "from": before.columns[old],
            "to": after.columns[new],
            "confidence_before": before.to_numpy()[rows, old],
            "confidence": after.to_numpy()[rows, new],
            "old_label_now": np.where(old_now == MISSING, 0, after.to_numpy()[rows, old_now]),
        },
        after.index,
    )
    item = np.flatnonzero(row != MISSING) // (len(row) // data.n_items)
    table = data.with_kept(table, item)
    # The vote's ties had no label to change from.
    changed = ~top_classes(before.to_numpy())[rows, new] if is_vote else old_now != new
    return table[changed].sort_values("old_label_now", kind="stable")
