"""Does `cp.compare` rank as a ten-fold refit does, and keep approximations in their place?

The refit is written out here: it drops a tenth of the answers, and predicts each from its item's
other answers and the refit's mean tables.
"""

import itertools
import sys

import numpy as np
import pandas as pd
from scipy.special import softmax

import crowdppl as cp

MODELS = ["multinomial", "one-coin", "class-conditional-dawid-skene", "dawid-skene"]
OPTIONS = {"mean-field": {}, "gibbs": {"chains": 1, "draws": 500, "warmup": 200}}


def ten_fold(fit):
    """Each item's sum of its answers' held-out log probabilities."""
    data = fit.data
    fold, scores = np.random.default_rng(1).permutation(data.n_answers) % 10, np.zeros(data.n_items)
    for held in (fold == x for x in range(10)):
        refit = fit.refit(data.hold_out(held))
        tables = refit.confusion.to_numpy().reshape(data.n_workers, data.n_classes, -1)
        rows = tables[data.worker, :, data.label]
        logs = np.log(refit.probabilities.mean().to_numpy()) + np.zeros((data.n_items, 1))
        np.add.at(logs, data.item[~held], np.log(rows[~held]))
        chances = (softmax(logs, axis=1)[data.item] * rows).sum(axis=1)
        np.add.at(scores, data.item[held], np.log(chances[held]))
    return scores


def judged(name):
    data = cp.datasets.load(name)[0]
    fits = {
        (model, method): cp.fit(data, model, method=method, progress=False, **options)
        for model, (method, options) in itertools.product(MODELS, OPTIONS.items())
    }
    reference = {key: ten_fold(fit) for key, fit in fits.items()}
    for which in ("all", "gibbs"):
        chosen = {" ".join(key): key for key in fits if which in ("all", key[1])}
        table = cp.compare({x: fits[key] for x, key in chosen.items()})
        clear = agreeing = 0
        for one, other in itertools.combinations(chosen, 2):
            gaps = reference[chosen[one]] - reference[chosen[other]]
            if abs(gaps.sum()) > 2 * gaps.std() * np.sqrt(len(gaps)):
                clear += 1
                found = table.loc[one, "elpd"] - table.loc[other, "elpd"]
                agreeing += found * gaps.sum() > 0
                if found * gaps.sum() <= 0:
                    print(f"{name}: {one} against {other}: {found:.1f}, not {gaps.sum():.1f}")
        yield name, which, table["estimator"].iloc[0], clear, agreeing
    for model in MODELS:
        pair = cp.compare({method: fits[model, method] for method in OPTIONS})
        gap = pair.loc["mean-field", "elpd"] - pair.loc["gibbs", "elpd"]
        print(f"{name}, {model}: mean field - gibbs = {gap:.1f} ± {pair['diff_se'].max():.1f}")


if __name__ == "__main__":
    rows = [row for name in sys.argv[1:] or ["rte", "dog", "face"] for row in judged(name)]
    print(pd.DataFrame(rows, columns=["set", "fits", "estimator", "clear pairs", "same sign"]))
