"""The labels that `cp.decide` accepts at 90% precision, against the public sets' truth."""

import numpy as np
import pandas as pd
from common import public_sets

import crowdppl as cp

FEW = 0.1  # a set that accepts a smaller share may accept too few labels to judge
FORMATS = {"Accepted": ".0%", "Expected error": ".1%", "Error": ".1%", "On the worst set": ".0%"}


def judged(data, truth, gold):
    known = truth.sample(min(gold, len(truth) // 3), random_state=0)
    table = cp.decide(cp.fit(data.with_gold(known, []) if gold else data), precision=0.9)
    rest = table.loc[truth.index.drop(known.index)]
    taken = rest[rest["accept"]]
    error = np.mean(taken["label"] != truth[taken.index])
    return len(taken) / len(rest), taken["error"].mean(), error


def study():
    sets, rows = public_sets().values(), {}
    for name, gold in {"None": 0, "200 labels, or a third of the truth": 200}.items():
        table = pd.DataFrame(judged(*pair, gold) for pair in sets)
        errors = np.average(table[[1, 2]], axis=0, weights=table[0])
        rows[name] = table[0].mean(), *errors, table.loc[table[0] > FEW, 2].max()
    return pd.DataFrame(rows, list(FORMATS)).T.rename_axis("Gold")
