"""Shares and contrasts from judges and a little gold, beside ppi_py and the gold alone."""

import json
import warnings
from itertools import combinations, product

import numpy as np
import pandas as pd
from common import DATA
from designs.judges import lenient_judges
from speed.timing import Script, run, scratch

import crowdppl as cp

PANELS = "llmbar", "cebab_stars", "framing", "lf_youtube", "llmjudge"
GOLD = 60, 300
JOBS, DRAWS = 100, 10  # of simulated judges; of each real panel's gold
TARGETS = "Share", "A group's share", "Contrast"
# For each sample of (truth, vote, is gold), the 90% intervals with the vote and without.
PEER = """
import json, numpy as np
from ppi_py import classical_mean_ci, ppi_mean_ci
def intervals(truth, vote, is_gold):
    is_gold = is_gold > 0
    alone = classical_mean_ci(truth[is_gold], alpha=0.1) if is_gold.sum() > 1 else (0.0, 1.0)
    found = alone
    if is_gold.sum() > 1 and np.ptp(vote):
        found = ppi_mean_ci(truth[is_gold], vote[is_gold], vote[~is_gold], alpha=0.1)
    return [np.ravel(x).tolist() for x in (found, alone)]
cases = json.load(open("samples.json"))
print(json.dumps({"found": [[intervals(*np.array(x, float)) for x in case] for case in cases]}))
"""


def judges(size):
    for seed in range(JOBS):
        table, truth, system, prompt = lenient_judges(seed)
        data = cp.read(table, gold=truth.sample(size, random_state=seed))
        yield from cases(data, truth, system, prompt, [1])


def panels(size):
    """The groups are the quarters of each file, and the classes those with 5% of the truth."""
    for name in PANELS:
        table = pd.read_csv(next(DATA.glob(f"panels/{name}/labels.csv*")), dtype=str)
        truth = pd.read_csv(DATA / "panels" / name / "truth.csv", dtype=str)
        truth = truth.set_index("item")["label"]
        truth = truth[truth.isin(table["label"]) & truth.index.isin(table["item"])]
        table = table[table["item"].isin(truth.index)]
        group = pd.Series(np.arange(len(truth)) * 4 // len(truth), truth.index)
        classes = [x for x, share in truth.value_counts(normalize=True).items() if share > 0.05]
        reading = {"abstain": ["abstain"]} if name.startswith("lf_") else {}
        for seed in range(DRAWS):
            data = cp.read(table, gold=truth.sample(size, random_state=seed), **reading)
            yield from cases(data, truth, group, None, classes)


def cases(data, truth, group, within, classes):
    """For each class, our intervals of each target, and the samples: the whole, then the groups."""
    fit, ends = cp.fit(data), ["share_low", "share_high"]
    overall, by_group = cp.class_shares(fit)[ends], cp.class_shares(fit, by=group)[ends]
    gaps = cp.contrasts(fit, group, within).set_index("class")[["low", "high"]]
    votes = pd.DataFrame(data.hold_out(gold=True).vote_shares(), data.items, data.classes)
    vote, is_gold = votes.idxmax(axis=1), pd.Series(data.has_gold, data.items)
    for name in classes:
        sample = np.array([truth == name, vote[truth.index] == name, is_gold[truth.index]], int)
        samples = [sample, *(sample[:, group == x] for x in sorted(set(group)))]
        yield [overall.loc[[name]], by_group.xs(name, level=1), gaps.loc[[name]]], samples


def judged(ours, samples, peers):
    """Each method's coverage and width. A peer's contrast joins two groups' intervals."""
    first, second = np.transpose(list(combinations(range(1, len(samples)), 2)))
    means, found = np.array([x[0].mean() for x in samples]), {"crowdppl": ours}
    for method, ends in zip(("ppi_py", "Gold alone"), np.swapaxes(peers, 0, 1), strict=True):
        middle, half = ends.mean(axis=1), np.diff(ends)[:, 0] / 2
        gap, margin = middle[first] - middle[second], np.hypot(half[first], half[second])
        found[method] = ends[:1], ends[1:], np.c_[gap - margin, gap + margin]
    true = means[0], means[1:], means[first] - means[second]
    for method, at in product(found, range(len(TARGETS))):
        low, high = np.asarray(found[method][at]).T
        covers = np.mean((low - 1e-9 <= true[at]) & (true[at] <= high + 1e-9))
        yield TARGETS[at], method, covers, 100 * np.mean(high - low)


def summary(found):
    with scratch() as folder:
        samples = [[x.tolist() for x in case] for _, case in found]
        (folder / "samples.json").write_text(json.dumps(samples))
        peers = run(Script(PEER, None), folder)["found"]
    rows = [row for case, x in zip(found, peers, strict=True) for row in judged(*case, x)]
    means = pd.DataFrame(rows).groupby([0, 1], sort=False).mean()
    cells = means.apply(lambda x: "{:.0%}, {:.1f}".format(*x), axis=1)
    return cells.unstack(sort=False).loc[list(TARGETS)]


def study():
    warnings.simplefilter("ignore", cp.DataWarning)
    sources = {"Simulated": judges, "Real": panels}
    tables = {(name, n): summary(list(sources[name](n))) for name, n in product(sources, GOLD)}
    return pd.concat(tables, names=["Judges", "Gold", "Target"])
