"""Dawid-Skene's speed beside crowd-kit's and beside an EM on SciPy's sparse products."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import cold, crowd_kit, large_table, timed
from scipy import sparse

import crowdppl as cp

SWEEPS = 20
PEER_COMMAND = """
import sys, pandas as pd
from crowdkit.aggregation import DawidSkene
table = pd.read_csv(sys.argv[1], dtype=str).rename(columns={"item": "task"})
DawidSkene().fit_predict_proba(table).to_csv(sys.argv[2])
"""
PEER_SETS = """
import sys, time, pandas as pd
from crowdkit.aggregation import DawidSkene
start = time.perf_counter()
for path in sys.argv[1:]:
    DawidSkene().fit_predict_proba(pd.read_csv(path, dtype=str).rename(columns={"item": "task"}))
print(time.perf_counter() - start)
"""
OUR_SETS = """
import sys, time
from crowdppl import fit, read
start = time.perf_counter()
for path in sys.argv[2:]:
    fit(read(path), sys.argv[1]).probabilities
print(time.perf_counter() - start)
"""


def scipy_em(data, sweeps):
    """The same sweep in float32, with the softmax laid out as NumPy runs it fastest."""
    k = data.n_classes
    shape = data.n_items, data.n_workers * k
    answers = sparse.csr_array((data.weight, (data.item, data.worker * k + data.label)), shape)
    beliefs, prior = data.vote_shares().astype("f4"), (0.01 + 3 * np.eye(k)).astype("f4")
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
    return beliefs, objective, change


def our_em(source, sweeps):
    return cp.fit(
        source, "dawid-skene", method="em", max_iter=sweeps, tol=0, progress=False
    ).probabilities


def seconds_a_sweep(em, data):
    short, long = (timed(lambda n=n: em(data, n), repeats=5)[1] for n in (SWEEPS, SWEEPS + 100))
    return (long - short) / 100


def jobs(folder):
    """Yield each job's name, the peer's seconds and ours."""
    table = large_table()
    yield (
        "a million answers, 20 sweeps, warm",
        timed(lambda: crowd_kit("DawidSkene", table, n_iter=SWEEPS, tol=-np.inf))[1],
        timed(lambda: our_em(cp.read(table), SWEEPS), repeats=5)[1],
    )
    wide = pd.concat(
        [
            large_table(150_000, answers_per_item=3),
            large_table(150, answers_per_item=3000).assign(item=lambda x: "wide" + x["item"]),
        ]
    )
    for name, data in {
        "even": cp.read(table),
        "3 and 3,000 an item": cp.read(wide, repeats="keep"),
    }.items():
        yield (
            f"one sweep beside SciPy, {name}",
            *(seconds_a_sweep(em, data) for em in (scipy_em, our_em)),
        )

    source, out = folder / "answers.csv", folder / "labels.csv"
    table.to_csv(source, index=False)
    peer = timed(lambda: cold(sys.executable, "-c", PEER_COMMAND, source, out))[1]
    for model in ("dawid-skene", "calibrated"):
        command = sys.executable, "-m", "crowdppl", "fit", source, "--model", model, "--out", out
        yield f"CSV to CSV, cold, {model}", peer, timed(lambda c=command: cold(*c), repeats=2)[1]

    paths = [folder / f"{name}.csv" for name in cp.datasets.names()]
    for path in paths:
        cp.datasets.load(path.stem)[0].to_frame().to_csv(path, index=False)
    peer_work, peer = timed(lambda: cold(sys.executable, "-c", PEER_SETS, *paths), repeats=3)
    for model in ("dawid-skene", "calibrated"):
        command = sys.executable, "-c", OUR_SETS, model, *paths
        work, ours = timed(lambda c=command: cold(*c), repeats=3)
        yield f"17 sets, cold, {model}", peer, ours
        yield "  the same without imports and exit", float(peer_work), float(work)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for job, peer, ours in jobs(Path(scratch)):
            print(
                f"{job:44} peer {peer:8.4f} s   crowdppl {ours:8.4f} s   {peer / ours:5.1f} times"
            )
