"""One warm sweep of Dawid-Skene's EM on a million answers, beside one on SciPy's products."""

import pandas as pd
from common import large_table
from speed.timing import Script, race, released, scratch, seconds, times_faster

FORMATS = {"Milliseconds": ".1f"}
OURS = """
import crowdppl as cp, pandas as pd
data = cp.read(pd.read_parquet("answers.parquet"), repeats="keep")
def em(sweeps):
    cp.fit(data, "dawid-skene", method="em", max_iter=sweeps, tol=0, progress=False).probabilities
"""
# The same sweep in float32, with the softmax laid out as NumPy runs it fastest.
SCIPY = """
import numpy as np, pandas as pd
from scipy import sparse
item, worker, label = (pd.factorize(x)[0] for _, x in pd.read_parquet("answers.parquet").items())
k, ones = label.max() + 1, np.ones(len(item), "f4")
cells = np.array([item, worker * k + label], "i4")
answers = sparse.csr_array((ones, tuple(cells)), (item.max() + 1, (worker.max() + 1) * k))
votes = sparse.csr_array((ones, (item, label))).toarray()
prior = (0.01 + 3 * np.eye(k)).astype("f4")
def em(sweeps):
    beliefs = votes / votes.sum(axis=1, keepdims=True)
    by_class = np.ascontiguousarray(beliefs.T)
    for _ in range(sweeps):
        counts = (answers.T @ beliefs).reshape(-1, k, k) + prior
        table = np.log(counts / counts.sum(axis=1, keepdims=True)).reshape(-1, k)
        joint = np.ascontiguousarray((answers @ table).T) + np.log(by_class.mean(axis=1))[:, None]
        peak = joint.max(axis=0)
        weights = np.exp(joint - peak)
        total = weights.sum(axis=0)
        objective, previous, by_class = (peak + np.log(total)).sum(), by_class, weights / total
        change, beliefs = np.abs(by_class - previous).max(), np.ascontiguousarray(by_class.T)
"""
CLOCK = """
import json, timeit
short, long = (min(timeit.repeat(lambda: em(n), number=1, repeat=3)) for n in (5, 55))
print(json.dumps({"sweep": (long - short) / 50}))
"""


def row(folder, release, table):
    table.to_parquet(folder / "answers.parquet", index=False)
    scripts = {
        "ours": Script(OURS + CLOCK),
        "SciPy": Script(SCIPY + CLOCK, None),
        "the release": Script(OURS + CLOCK, release, fewest=1),
    }
    runs = race(scripts, folder, enough=0)
    ours = runs.pop("ours")
    ratios = {f"Times {name}": times_faster(x, ours, "sweep") for name, x in runs.items()}
    return {"Milliseconds": 1000 * seconds(ours, "sweep"), **ratios}


def study():
    crowded = large_table(150, answers_per_item=3000).assign(item=lambda x: "wide" + x["item"])
    tables = {
        "5 answers an item": large_table(),
        "Items of 3 and of 3,000": pd.concat([large_table(150_000, answers_per_item=3), crowded]),
    }
    with scratch() as folder:
        release = released(folder)
        rows = [{"A sweep": name, **row(folder, release, x)} for name, x in tables.items()]
    return pd.DataFrame(rows).set_index("A sweep")
