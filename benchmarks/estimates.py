"""The figures of docs/estimates.md. The peers are the packages ppi-python and irrCAC.

python benchmarks/estimates.py judges | panels FOLDER | gold | agreement | stand-in
"""

import argparse
import time
import warnings
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd

import crowdppl as cp

PANELS = ["llmbar", "cebab_stars", "framing", "lf_youtube", "llmjudge"]


def lenient_judges(seed, prompts=400):
    """Three judges pass too much and err together, and one favours the last of four systems."""
    rng = np.random.default_rng(seed)
    prompt, system = np.indices((prompts, 4)).reshape(2, -1)
    quality = rng.normal(size=prompts)[prompt] + np.array([0.2, 0.5, 0.8, 0.2])[system]
    quality += rng.normal(size=len(prompt))
    looks = quality + rng.normal(0, 0.7, len(prompt))
    item, judge = np.indices((len(prompt), 3)).reshape(2, -1)
    lenience = rng.uniform(0.3, 1, 3)[judge] + 1.2 * ((judge == 0) & (system[item] == 3))
    label = looks[item] + lenience + rng.normal(0, 0.6, len(item)) > 0
    table = pd.DataFrame({"item": item, "worker": judge, "label": label * 1})
    return table, pd.Series((quality > 0) * 1), pd.Series(system), pd.Series(prompt)


def peer_intervals(truth, predicted, is_gold):
    """ppi_py's interval, or without predictions that of the gold alone."""
    from ppi_py import classical_mean_ci, ppi_mean_ci

    if is_gold.sum() < 2:
        return 0.0, 1.0
    if predicted is None or np.ptp(predicted) == 0:
        return tuple(np.ravel(classical_mean_ci(truth[is_gold], alpha=0.1)))
    found = ppi_mean_ci(truth[is_gold], predicted[is_gold], predicted[~is_gold], alpha=0.1)
    return tuple(np.ravel(found))


def scored(table, truth, group, prompt, gold, model, classes, **reading):
    """Whether each method's intervals cover, and their width, for one draw of gold."""
    fit = cp.fit(cp.read(table, gold=gold, **reading), model)
    overall, by_group = cp.class_shares(fit), cp.class_shares(fit, by=group)
    gaps = cp.contrasts(fit, group, prompt).set_index("class")
    votes = fit.data.hold_out(gold=True).vote_shares()
    votes = pd.DataFrame(votes, fit.data.items, fit.data.classes).loc[truth.index]
    is_gold, masks = truth.index.isin(gold.index), [group == x for x in sorted(set(group))]
    ends, pairs = ["share_low", "share_high"], np.array([*combinations(range(len(masks)), 2)]).T
    for name in classes:
        y = (truth == name).to_numpy(float)
        means = np.array([y[x].mean() for x in masks])
        true = {"share": y.mean(), "group": means, "contrast": means[pairs[0]] - means[pairs[1]]}
        found = {
            "crowdppl": [
                overall.loc[[name], ends],
                by_group.xs(name, level=1)[ends],
                gaps.loc[[name], ["low", "high"]],
            ]
        }
        predictors = {
            "ppi_py, vote": (votes.idxmax(axis=1) == name).to_numpy(float),
            "ppi_py, vote share": votes[name].to_numpy(),
            "gold alone": None,
        }
        for method, f in predictors.items():
            each = np.array(
                [peer_intervals(y[x], f if f is None else f[x], is_gold[x]) for x in masks]
            )
            middle, half = each.mean(axis=1)[pairs], np.diff(each)[pairs, 0] / 2
            differences = (middle[0] - middle[1])[:, None] + np.outer(np.hypot(*half), [-1, 1])
            found[method] = [[peer_intervals(y, f, is_gold)], each, differences]
        for method, intervals in found.items():
            for (target, value), interval in zip(true.items(), intervals, strict=True):
                low, high = np.transpose(np.asarray(interval))
                covers = np.mean((low - 1e-9 <= value) & (value <= high + 1e-9))
                yield len(gold), target, method, covers, np.mean(high - low)


def show(rows):
    table = pd.DataFrame(rows, columns=["gold", "target", "method", "covers", "width"])
    table = table.groupby(["gold", "target", "method"]).mean().unstack()
    print(table.round(3).to_string(), flush=True)


def judges(options):
    rows = []
    for size, seed in product((60, 300), range(options.repeats)):
        job = lenient_judges(seed)
        rows += scored(*job, job[1].sample(size, random_state=seed), options.model, [1])
    show(rows)


def panels(options):
    """The groups are the quarters of each file, and the classes those with 5% of the truth."""
    for name in PANELS:
        folder, rows = Path(options.folder) / name, []
        table = pd.read_csv(next(folder.glob("labels.csv*")), dtype=str)
        truth = pd.read_csv(folder / "truth.csv", dtype=str).set_index("item")["label"]
        truth = truth[truth.isin(table["label"]) & truth.index.isin(table["item"])]
        table = table[table["item"].isin(truth.index)]
        group = pd.Series(np.arange(len(truth)) * 4 // len(truth), truth.index)
        classes = [x for x, share in truth.value_counts(normalize=True).items() if share > 0.05]
        reading = {"abstain": ["abstain"]} if name.startswith("lf_") else {}
        for size, seed in product((60, 300), range(options.repeats)):
            gold = truth.sample(size, random_state=seed)
            rows += scored(table, truth, group, None, gold, options.model, classes, **reading)
        print(name)
        show(rows)


def gold(options):
    """After a pilot of 60, ask for a width of 0.08. Then spend as many labels evenly."""
    rows = []
    for seed in range(options.repeats):
        table, truth, *_ = lenient_judges(seed)
        labels = truth.to_frame("label").rename_axis("item")
        pilot = labels.sample(60, random_state=seed)
        picked = cp.next_gold(cp.fit(cp.read(table, gold=pilot), options.model), width=0.08)
        even = labels.drop(pilot.index).sample(len(picked), random_state=seed)
        for method, more in {"next_gold": picked.assign(label=truth), "even": even}.items():
            fit = cp.fit(cp.read(table, gold=[pilot, more]), options.model)
            low, high = cp.class_shares(fit).loc[1, ["share_low", "share_high"]]
            rows.append((method, len(more), low <= truth.mean() <= high, high - low))
    table = pd.DataFrame(rows, columns=["method", "labels", "covers", "width"])
    print(table.groupby("method").mean().round(3))


def agreement(options):
    from irrCAC.raw import CAC

    rng, worst = np.random.default_rng(0), 0
    for weights, _ in product((None, "linear", "quadratic"), range(5)):
        matrix = (rng.integers(5, size=(200, 1)) + rng.integers(-1, 2, (200, 6))).clip(0, 4)
        wide = pd.DataFrame(np.where(rng.random(matrix.shape) < 0.6, matrix, np.nan))
        peer = CAC(wide, weights or "identity", categories=[0.0, 1, 2, 3, 4], digits=12)
        theirs = [
            x()["est"]["coefficient_value"]
            for x in (peer.conger, peer.fleiss, peer.krippendorff, peer.gwet)
        ]
        long = wide.rename_axis(index="item", columns="worker").stack().rename("label").dropna()
        ours = cp.agreement(long.reset_index(), weights=weights)["value"].iloc[1:]
        worst = max(worst, np.abs(ours - theirs).max())
    print(f"largest difference from irrCAC: {worst:.1e}")
    sizes = {"item": 200_000, "worker": 2000, "label": 5}
    data = cp.read(pd.DataFrame({x: rng.integers(n, size=10**6) for x, n in sizes.items()}))
    for by in (None, "class", "pair"):
        start = time.process_time()
        cp.agreement(data, by)
        print(f"a million answers, by={by}: {time.process_time() - start:.2f} CPU seconds")


def stand_in(options):
    """One worker beside three who are 85% right, on two classes."""
    rng, at_margin = np.random.default_rng(0), 0.85 - 0.05 / 1.4
    for items, accuracy in product((100, 1000), (0.75, at_margin, 0.85, 0.9)):
        item, worker = np.indices((items, 4)).reshape(2, -1)
        passed = 0
        for _ in range(options.repeats):
            is_wrong = rng.random(len(item)) > np.where(worker == 0, accuracy, 0.85)
            label = (rng.random(items) < 0.5)[item] ^ is_wrong
            table = pd.DataFrame({"item": item, "worker": worker, "label": label})
            passed += cp.stand_in(table, 0)["verdict"][0] == "can stand in"
        print(f"{items} items, {accuracy:.1%} right: passes {passed / options.repeats:.1%}")


if __name__ == "__main__":
    parts = {x.__name__.replace("_", "-"): x for x in (judges, panels, gold, agreement, stand_in)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folder", nargs="?", help="of the real panels")
    parser.add_argument("--model")
    parser.add_argument("--repeats", type=int, default=200)
    warnings.simplefilter("ignore")
    options = parser.parse_args()
    parts[options.part](options)
