"""How far the decisions can be trusted: on simulated crowds, and against the public sets' truth.

Takes the study to run: `audit`, `coverage`, `public`, `tags FOLDER` or `report`.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import cold, large_table, public_sets, tag_crowd, tag_set, timed
from tags import SETS as TAG_SETS

import crowdppl as cp
from crowdppl.decisions.workers.audit import FAULTS

# The prevalence, items, workers, and answers an item.
DESIGNS = {
    "few workers": ([0.8, 0.2], 500, 5, 5),
    "rare class": ([0.95, 0.05], 2000, 40, 5),
    "three an item": ([0.6, 0.3, 0.1], 1000, 30, 3),
    "five a worker": ([0.7, 0.3], 400, 400, 5),
    "five classes": ([0.4, 0.25, 0.2, 0.1, 0.05], 600, 30, 5),
}
MEASURES = ("covered", "half width", "error", "labels' error", "votes' error")


def honest_tables(rng, workers, k):
    """Workers from 60% to 95% accurate, on classes that are up to 10 points easier or harder."""
    right = (rng.uniform(0.6, 0.95, (workers, 1)) + rng.uniform(-0.1, 0.1, k)).clip(0.55, 0.98)
    return np.where(np.eye(k), right[..., None], (1 - right[..., None]) / (k - 1))


def crowd(rng, tables, prevalence, items, per_item):
    """A table of answers, and the truth."""
    truth = rng.choice(len(prevalence), items, p=prevalence)
    worker = rng.random((items, len(tables))).argsort(axis=1)[:, :per_item].ravel()
    item = np.arange(items).repeat(per_item)
    label = rng.multinomial(1, tables[worker, truth[item]]).argmax(axis=1)
    return pd.DataFrame({"item": item, "worker": worker, "label": label}), truth


def audit(runs=20):
    rows = []
    for name, (prevalence, items, workers, per_item) in DESIGNS.items():
        for seed in range(runs):
            rng, k = np.random.default_rng(seed), len(prevalence)
            tables = honest_tables(rng, workers, k)
            table = crowd(rng, tables, prevalence, items, per_item)[0]
            found = cp.audit(cp.fit(table, "majority-vote"))["verdict"]
            rows += [(name, "all honest", verdict in FAULTS) for verdict in found]

            wrong = 0.1 * np.eye(k) + 0.9 * (1 - np.eye(k)) / (k - 1)
            faulty = [np.full((k, k), 1 / k), wrong, (tables[0] + np.eye(k)[-1]) / 2]
            table = crowd(rng, np.concatenate([faulty, tables]), prevalence, items, per_item)[0]
            copy = table[table["worker"] == 3].assign(worker=-1)
            slips = rng.random(len(copy)) < 0.03
            copy.loc[slips, "label"] = rng.integers(k, size=slips.sum())
            found = cp.audit(cp.fit(pd.concat([table, copy]), "majority-vote"))["verdict"]
            rows += [(name, x, found.get(at) == x) for at, x in enumerate(FAULTS)]
            rows += [(name, "honest beside them", x in FAULTS) for x in found[found.index > 3]]
    table = pd.DataFrame(rows, columns=["design", "worker", "flagged"])
    print(table.pivot_table("flagged", "design", "worker", sort=False).round(4))


def holds(shares, truth):
    return np.mean((shares["share_low"] <= truth) & (truth <= shares["share_high"]))


def coverage(runs=30):
    rows = []
    for name, (prevalence, items, workers, per_item) in DESIGNS.items():
        for seed in range(runs):
            rng, k = np.random.default_rng(seed), len(prevalence)
            table, truth = crowd(rng, honest_tables(rng, workers, k), prevalence, items, per_item)
            fit, true = cp.fit(table), np.bincount(truth, minlength=k) / items
            population = cp.class_shares(fit, population=True)
            rows.append((name, *judged(fit, true), holds(population, prevalence)))
    for seed in range(runs // 2):
        data, truth = tag_crowd(500, 8, 30, 4, seed=seed)
        rows.append(("tags", *judged(cp.fit(data), truth.mean().to_numpy()), np.nan))
    table = pd.DataFrame(rows, columns=["design", *MEASURES, "population covered"])
    print(table.groupby("design", sort=False).mean().round(3))


def judged(fit, truth):
    shares = cp.class_shares(fit)
    errors = shares[["share", "labelled", "votes"]].sub(truth, axis=0).abs().mean()
    return holds(shares, truth), (shares["share_high"] - shares["share_low"]).mean() / 2, *errors


def public():
    rows = {}
    for name, (data, truth) in public_sets().items():
        fit = cp.fit(data)
        ranked = cp.review(fit, below=1).join(truth.rename("truth"), how="inner")
        wrong, tenth = ranked["label"] != ranked["truth"], len(ranked) // 10
        scored = data.to_frame().join(truth.rename("truth"), on="item", how="inner")
        right = (scored["label"] == scored["truth"]).groupby(scored["worker"]).mean()
        verdict = cp.audit(fit)["verdict"]
        rows[name] = {
            "errors in first tenth": wrong[:tenth].sum() / wrong.sum(),
            "reviewed": np.mean(ranked["confidence"] < 0.8),
            "errors reviewed": wrong[ranked["confidence"] < 0.8].sum() / wrong.sum(),
            "errors promised": cp.review(fit)["errors_found"].max(),
            "flagged": verdict.isin(FAULTS).mean(),
            **right.groupby(verdict).mean().add_suffix("'s accuracy"),
        }
        if len(truth) < 0.99 * data.n_items:
            continue
        true = truth.value_counts(normalize=True).reindex(data.classes, fill_value=0).to_numpy()
        gold = truth.sample(frac=0.2, random_state=0)
        with_gold = cp.fit(cp.read(data.to_frame(), gold=gold), progress=False)
        rows[name] |= zip(MEASURES, judged(fit, true), strict=True)
        rows[name] |= zip(
            (f"gold: {x}" for x in MEASURES[:3]), judged(with_gold, true), strict=False
        )
    table = pd.DataFrame(rows).T
    print(pd.concat([table, table.agg(["mean"])]).round(3))


def tags(folder):
    rows = {}
    for name in TAG_SETS:
        data, truth = tag_set(folder / name)
        true = truth.astype({"value": int}).groupby("tag")["value"].mean()[data.tags].to_numpy()
        if len(truth) == data.gold.size:
            rows[name] = dict(zip(MEASURES, judged(cp.fit(data), true), strict=True))
    table = pd.DataFrame(rows).T
    print(pd.concat([table, table.agg(["mean"])]).round(3))


def report():
    tables = {
        "dog": cp.datasets.load("dog")[0].to_frame(),
        "a million answers, 50,000 workers": large_table(workers=50_000),
    }
    with tempfile.TemporaryDirectory() as folder:
        source, page = Path(folder, "labels.csv"), Path(folder, "report.html")
        for name, table in tables.items():
            table.to_csv(source, index=False)
            command = sys.executable, "-m", "crowdppl", "report", source, "--out", page
            _, seconds = timed(lambda command=command: cold(*command))
            print(f"{name}: {seconds:.1f} s cold, {page.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    study, *folder = sys.argv[1:]
    {x.__name__: x for x in (audit, coverage, public, tags, report)}[study](*map(Path, folder))
