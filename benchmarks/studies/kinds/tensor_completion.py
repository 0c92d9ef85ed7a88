"""The tensor-completion paper's contest, on real sets and on a crowd simulated at its size.

Every method sees the same subsamples, of the answers or of the workers. Each subsample's design
gives one paired t-test at 5%, of `tenc-val`'s average precision against a rival's.
"""

from itertools import product

import numpy as np
import pandas as pd
from common import tag_crowd, tag_sets
from scipy import stats

import crowdppl as cp
from crowdppl.truth.tags import TagSets

REPEATS, FRACTIONS = 5, (0.2, 0.5)
REAL = "affective", "screening", "football"
FUSIONS = {
    "tenc-sign": cp.models.TencSign(),
    "tenc-val": cp.models.TencVal(),
    "tenc-ent": cp.models.TencEnt(),
}
RIVALS = "majority-vote", "kos", "dawid-skene", "p-ds", "nd-ds", "mlnb", "calibrated-tags"


def subsample(data, protocol, fraction, repeat):
    draw = np.random.default_rng(repeat).permutation
    if protocol == "answers":
        return data.hold_out(draw(data.n_answers) >= fraction * data.n_answers)
    return data.hold_out((draw(data.n_workers) >= fraction * data.n_workers)[data.worker])


def precisions(data, truth):
    tensor = cp.models.TencVal().complete(data, progress=False).tensor
    found = {name: (1 + model.fuse(tensor)) / 2 for name, model in FUSIONS.items()}
    found |= {name: cp.fit(data, name, progress=False).posterior.probabilities for name in RIVALS}
    # Rounded so that a tie is a tie, whatever the rounding errors.
    tables = {f"`{name}`": TagSets(data, x).table.round(6) for name, x in found.items()}
    return {n: cp.metrics.score_tags(x, truth)["average_precision"] for n, x in tables.items()}


def study():
    sets = [tag_crowd(700, 6, 18, 7, 1.24), *tag_sets(REAL).values()]
    means, verdicts = [], []
    for (data, truth), *design in product(sets, ("answers", "workers"), FRACTIONS):
        runs = pd.DataFrame(precisions(subsample(data, *design, x), truth) for x in range(REPEATS))
        test = stats.ttest_rel(runs[["`tenc-val`"]].to_numpy(), runs.to_numpy())
        means.append(runs.mean())
        verdicts.append(np.sign(test.statistic) * (test.pvalue < 0.05))
    columns = {
        "Average precision": pd.DataFrame(means).mean(),
        f"`tenc-val` wins, of {len(means)}": np.sum(np.array(verdicts) > 0, axis=0),
        "It loses": np.sum(np.array(verdicts) < 0, axis=0),
    }
    table = pd.DataFrame(columns).sort_values("Average precision", ascending=False)
    return table.rename_axis("Model")
