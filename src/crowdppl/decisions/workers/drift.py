"""`cp.drift`: who changed during the job, when, and by how much."""

import numpy as np
import pandas as pd

from crowdppl.decisions.edges import names_or_gaps, require_fit
from crowdppl.errors import InputError, counted
from crowdppl.results.fit import Fit
from crowdppl.summaries.drift import FEWEST_ITEMS, drift_of, has_times, named_times


def drift(fit: Fit) -> pd.DataFrame:
    """By worker, the clearest first: whether they `changed`, `when`, and their accuracy each side.

    The data must have been read with `time=`. `when` is the time of the first answer after the
    change, and `leans_to` is the answer that they have favoured since, if any. A steady worker has
    one accuracy in both columns. `p_value` is empty where there are too few answers to test.
    """
    require_fit(fit)
    data = fit.data
    data.require_named_workers()
    if not has_times(data):
        raise InputError(
            "Drift needs to know when each answer was given. Name that column with time= (--time) "
            "when reading the data."
        )
    found = drift_of(fit)
    columns = {
        "changed": found.changed,
        "when": named_times(data, found.when),
        "accuracy_before": found.accuracy[:, 0],
        "accuracy_after": found.accuracy[:, 1],
        "leans_to": names_or_gaps(data.single_labels().classes, found.leaning),
        "labels": data.answers_by_worker(),
        "labels_since": np.bincount(
            data.worker, data.covariates["time"] >= found.when[data.worker], data.n_workers
        ).astype(int),
        "p_value": found.p_value,
    }
    table = pd.DataFrame(columns, data.workers).iloc[np.lexsort((found.p_value, ~found.changed))]
    untested = np.isnan(found.p_value).sum()
    table.attrs["note"] = f"{found.changed.sum():,} of {counted(len(table), 'worker')} changed." + (
        f" {untested:,} could not be tested, which takes {FEWEST_ITEMS} items on each side of some "
        "time that gold or another worker checks."
        if untested
        else ""
    )
    return table
