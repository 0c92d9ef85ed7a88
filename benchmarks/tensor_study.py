"""The tensor-completion paper's study, on real sets and on crowds simulated at its two sizes.

Protocol 1 keeps a fraction of the (item, worker) answers; protocol 2 keeps a fraction of the
workers. Every method sees the same 10 subsamples. As in the paper, Hamming loss and macro F1 use
each item's true number of tags. Takes the folder of real sets and a folder for the results; it
takes hours of one core, and uses them all.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations, product
from multiprocessing import get_context
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import tag_crowd, tag_set
from scipy import stats

import crowdppl as cp
from crowdppl.truth.tags import TagSets

REPEATS, FRACTIONS = 10, (0.1, 0.2, 0.4, 0.7, 1.0)
SIMULATED = {"image1": (700, 6, 18, 7, 1.24), "image2": (1695, 16, 15, 4, 1.8)}
REAL = ("sonyc_coarse", "sonyc_fine", "affective", "medical_relex", "screening", "football")
FUSIONS = {
    "tenc-sign": cp.models.TencSign(),
    "tenc-val": cp.models.TencVal(),
    "tenc-ent": cp.models.TencEnt(),
}
RIVALS = (
    "majority-vote",
    "kos",
    "dawid-skene",
    "minimax-entropy",
    "d-ds",
    "p-ds",
    "nd-ds",
    "mlnb",
    "tag-mixture",
    "calibrated-tags",
)
MEASURES = ["hamming_loss", "macro_f1", "average_precision", "ranking_loss"]
ALPHAS = {
    "+".join(modes): dict.fromkeys(modes, 1 / len(modes))
    for n in (1, 2, 3)
    for modes in combinations(("item", "tag", "worker"), n)
}
GAMMAS = (1e-3, 1e-2, 1e-1, 1, 10, 100, 1000)


def load(name):
    return tag_crowd(*SIMULATED[name]) if name in SIMULATED else tag_set(Path(sys.argv[1], name))


def subsample(data, protocol, fraction, repeat):
    draw = np.random.default_rng(repeat).permutation
    if protocol == "answers":
        return data.hold_out(draw(data.n_answers) >= fraction * data.n_answers)
    return data.hold_out((draw(data.n_workers) >= fraction * data.n_workers)[data.worker])


def measured(scores, truth):
    scores = scores.round(6)  # so that a tie is a tie, whatever the rounding errors
    return cp.metrics.score_tags(scores, truth, cp.metrics.oracle_top_k(scores, truth))[
        MEASURES
    ].to_dict()


def compare_methods(name, protocol, fraction, repeat):
    whole, truth = load(name)
    data = subsample(whole, protocol, fraction, repeat)
    tensor = cp.models.TencVal().complete(data, progress=False).tensor
    results = {method: (1 + model.fuse(tensor)) / 2 for method, model in FUSIONS.items()}
    for method in RIVALS:
        if (method, name) not in {("d-ds", "image2"), ("d-ds", "sonyc_fine")}:  # too many tag sets
            results[method] = cp.fit(data, method, progress=False).posterior.probabilities
    where = {"set": name, "protocol": protocol, "fraction": fraction, "repeat": repeat}
    return [
        {**where, "method": method, **measured(TagSets(data, x).table, truth)}
        for method, x in results.items()
    ]


def vary_constants(name, fraction, repeat):
    whole, truth = load(name)
    data = subsample(whole, "answers", fraction, repeat)
    models = {f"alpha: {modes}": cp.models.TencVal(alpha=alpha) for modes, alpha in ALPHAS.items()}
    models |= {f"gamma: {gamma:g}": cp.models.TencVal(beta=1 / 3 / gamma) for gamma in GAMMAS}
    where = {"set": name, "fraction": fraction, "repeat": repeat}
    return [
        {
            **where,
            "setting": setting,
            **measured(cp.fit(data, model, progress=False).probabilities, truth),
        }
        for setting, model in models.items()
    ]


def keep_to_one_core(cores):
    os.sched_setaffinity(0, {cores.get()})


def run_all(function, jobs):
    context = get_context("spawn")
    cores, available = context.Queue(), os.sched_getaffinity(0)
    for core in available:
        cores.put(core)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(len(available), context, keep_to_one_core, (cores,)) as pool:
        return pd.DataFrame(
            [row for rows in pool.map(function, *zip(*jobs, strict=True)) for row in rows]
        )


def report(results, folder):
    results = results.assign(kind=np.where(results["set"].isin(SIMULATED), "simulated", "real"))
    print(results.pivot_table(MEASURES, ["kind", "method"], "protocol").round(3))
    by_method = results[results["fraction"] < 1].pivot_table(
        "average_precision", ["kind", "set", "protocol", "fraction", "repeat"], "method"
    )

    def verdicts(runs):
        """tenc-val against each method: 1 for a win by a paired t-test at 5%, -1 for a loss."""
        test = stats.ttest_rel(runs[["tenc-val"]].to_numpy(), runs.to_numpy())
        return pd.Series(np.sign(test.statistic) * (test.pvalue < 0.05), runs.columns)

    tests = by_method.groupby(level=[0, 1, 2, 3]).apply(verdicts)
    print("tenc-val's significant wins and losses in average precision")
    print(
        pd.concat(
            {
                "wins": (tests > 0).groupby("kind").sum().T,
                "losses": (tests < 0).groupby("kind").sum().T,
            },
            axis=1,
        )
    )

    figure, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
    shown = [
        "calibrated-tags",
        "tenc-val",
        "tenc-sign",
        "majority-vote",
        "dawid-skene",
        "minimax-entropy",
        "p-ds",
        "mlnb",
    ]
    for ax, ((kind, protocol), runs) in zip(
        axes.flat, results.groupby(["kind", "protocol"]), strict=False
    ):
        curves = runs.pivot_table("average_precision", "fraction", "method")[shown]
        curves.plot(
            ax=ax, style=[f"{marker}-" for marker in "os^v<>dx"], ms=4, legend=ax is axes[1, 0]
        )
        ax.set(
            title=f"{kind} sets",
            xlabel=f"fraction of the {protocol} kept",
            ylabel="average precision",
        )
    figure.savefig(folder / "tensor-study.png", dpi=90)


if __name__ == "__main__":
    folder, names = Path(sys.argv[2]), sys.argv[3:] or [*SIMULATED, *REAL]
    # With everything kept, the repeats and the protocols are all the same run.
    jobs = [
        job
        for job in product(names, ("answers", "workers"), FRACTIONS, range(REPEATS))
        if job[2] < 1 or job[3] == 0
    ]
    results = run_all(compare_methods, jobs)
    results.to_csv(folder / "methods.csv", index=False)
    report(results, folder)
    varied = run_all(vary_constants, list(product(["image1"], (0.1, 0.4), range(REPEATS))))
    varied.to_csv(folder / "constants.csv", index=False)
    print(
        varied.groupby(["setting", "fraction"], sort=False)["macro_f1"]
        .agg(["mean", "std"])
        .unstack()
        .round(3)
    )
