"""The models of comparisons: accuracy on real sets, coverage in simulation, speed and memory.

    python benchmarks/comparisons.py real FOLDER [MODEL ...]
    python benchmarks/comparisons.py coverage
    python benchmarks/comparisons.py speed
    python benchmarks/comparisons.py memory

FOLDER has a folder for each set, with `comparisons.csv[.gz]` and perhaps `truth.csv`.
"""

import resource
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import crowdppl as cp

FOLDS, CLIP = 5, 1e-3


def log_loss(table, model):
    """Over five folds that keep a ranking whole, on the votes that are no ties."""
    unit = pd.factorize(table["ranking"])[0] if "ranking" in table else np.arange(len(table))
    fold = (np.random.default_rng(0).permutation(unit.max() + 1) % FOLDS)[unit]
    covariates, losses = ["length"] * ("left_length" in table), []
    for held in range(FOLDS):
        fit = cp.fit(cp.read_comparisons(table[fold != held], covariates=covariates), model)
        test = table[(fold == held) & (table["winner"] != "tie")]
        chances = fit.predict(test.drop(columns="winner"))
        right = chances["left"].where(test["winner"] == test["left"], chances["right"])
        losses.append(-np.log((right / (1 - chances["tie"])).clip(CLIP, 1 - CLIP)))
    return pd.concat(losses).mean()


def real(folder, *models):
    warnings.simplefilter("ignore", cp.DataWarning)
    for model in models or ["calibrated-comparisons", "no prompts", "bradley-terry", "win-rate"]:
        rows, name = {}, None if model == "no prompts" else model
        for path in sorted(Path(folder).glob("*/comparisons.csv*")):
            table = pd.read_csv(path)
            table = table if name else table.drop(columns="prompt", errors="ignore")
            rows[path.parent.name] = row = {"log loss": log_loss(table, name)}
            if (truth := path.with_name("truth.csv")).exists():
                fit = cp.fit(cp.read_comparisons(table), name)
                row |= cp.metrics.score(fit, truth).to_dict()
        found = pd.DataFrame(rows).T
        print(model, pd.concat([found, found.mean().to_frame("mean").T]).round(4), sep="\n")


def crowd(rng, items, votes, workers=20, spread=0.0, ties=False, prompts=0, pair_a_prompt=False):
    """Votes, and the true scores. Workers differ by `spread`, and items vary by any prompts."""
    score, left = rng.normal(size=items), rng.integers(items, size=votes)
    right, worker = (
        (left + rng.integers(1, items, votes)) % items,
        rng.integers(workers, size=votes),
    )
    if pair_a_prompt:
        left, right = (x[np.arange(votes) % prompts] for x in (left, right))
    gain, lean, tie = rng.normal(0, spread, (3, workers))
    gap, columns, true = score[left] - score[right], {}, score
    if prompts:
        columns["prompt"] = prompt = np.arange(votes) % prompts
        form = rng.normal(size=(prompts, items))
        gap += form[prompt, left] - form[prompt, right]
        # The scores that endless votes over all prompts would give.
        gaps = score[:, None, None] - score[:, None] + rng.normal(0, 2**0.5, 1000)
        wins, true = expit(gaps).mean(axis=(1, 2)), np.zeros(items)
        for _ in range(300):
            true += 3 * (wins - expit(true[:, None] - true).mean(axis=1))
    logit = (1 + gain - gain.mean())[worker] * gap + spread + lean[worker]
    weights = [logit / 2, -logit / 2, tie[worker] - (0.5 if ties else np.inf)]
    outcome = (rng.random(votes) > softmax(weights, axis=0).cumsum(axis=0)[:2]).sum(axis=0)
    names = np.array([f"item {at:05}" for at in range(items)])
    winner = np.choose(outcome, [names[left], names[right], "tie"])
    columns |= {"worker": worker, "left": names[left], "right": names[right], "winner": winner}
    return pd.DataFrame(columns), pd.Series(true - true.mean(), names)


DESIGNS = {
    "workers alike": {"items": 30, "votes": 1500},
    "workers differ, with ties": {"items": 30, "votes": 3000, "spread": 0.4, "ties": True},
    "three judges": {"items": 20, "votes": 3000, "workers": 3, "spread": 0.3},
    "few votes an item": {"items": 200, "votes": 1200, "workers": 100, "spread": 0.4},
    "many votes a prompt": {"items": 10, "votes": 2000, "prompts": 30},
    "few votes a prompt": {"items": 10, "votes": 2000, "prompts": 200},
    "one pair a prompt": {"items": 10, "votes": 3000, "prompts": 300, "pair_a_prompt": True},
}


def coverage(repeats=30):
    """How often the 90% intervals hold the true score, and the true rank."""
    for name, design in DESIGNS.items():
        rng, held = np.random.default_rng(0), []
        for _ in range(int(repeats)):
            table, true = crowd(rng, **design)
            true = true[(found := cp.fit(table).to_frame()).index]
            true, rank = true - true.mean(), true.rank(ascending=False)
            score = true.between(found["low"], found["high"])
            held.append([score.mean(), rank.between(found["rank_low"], found["rank_high"]).mean()])
        print(name, *np.mean(held, axis=0).round(3))


def seconds(work, repeats=3):
    """The least processor time."""

    def once():
        start = time.process_time()
        work()
        return time.process_time() - start

    return round(min(once() for _ in range(repeats)), 3)


def speed():
    """A million votes on 100 items, from a frame of names. It needs evalica and crowd-kit."""
    table, _ = crowd(np.random.default_rng(0), 100, 10**6)
    print(
        "crowdppl", seconds(lambda: cp.fit(cp.read_comparisons(table), "bradley-terry").to_frame())
    )
    import evalica
    from crowdkit.aggregation import BradleyTerry

    def bootstrap():
        won = table["winner"] == table["left"]
        counts = (
            table.assign(won=won).groupby(["left", "right", "won"]).size().reset_index(name="n")
        )
        sides = [evalica.Winner.X if x else evalica.Winner.Y for x in counts["won"]]
        index, rng = pd.Index(counts["left"].unique()), np.random.default_rng(0)
        for weights in rng.multinomial(len(table), counts["n"] / len(table), 100):
            evalica.bradley_terry(counts["left"], counts["right"], sides, index, weights.tolist())

    print("evalica, 100 rounds on counts", seconds(bootstrap))
    labelled = table.rename(columns={"winner": "label"})
    print("crowd-kit, one fit", seconds(lambda: BradleyTerry(n_iter=100).fit(labelled), 1))


def memory(model=None):
    """A million votes on 30,000 items. The peak includes the table."""
    table, true = crowd(np.random.default_rng(0), 30_000, 10**6, 1000, spread=0.3, ties=True)
    start = time.process_time()
    found = cp.fit(table, model).to_frame()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    held = true.between(found["low"], found["high"]).mean()
    print(f"{time.process_time() - start:.0f} s, {peak:.2f} GiB, coverage {held:.3f}")


if __name__ == "__main__":
    {x.__name__: x for x in (real, coverage, speed, memory)}[sys.argv[1]](*sys.argv[2:])
