"""The simulation study of Liu, Peng and Ihler (2012): error rates on random regular crowds.

Items have two equally likely classes. Each curve is the mean of 10 crowds of about 1,000 items.
EM, mean field and belief propagation all assume Beta(2, 1) abilities, whatever the crowd is.
Draws docs/images/liu-peng-ihler.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from common import IMAGES

import crowdppl as cp

ITEMS, REPEATS, FIXED = 1000, 10, 5
DEGREES = (2, 3, 5, 7, 10, 15)
CROWDS = {
    "Beta(2, 1)": lambda rng, n: rng.beta(2, 1, n),
    "spammer-hammer": lambda rng, n: rng.choice([0.5, 0.9], n),
}
ONE_COIN = cp.models.OneCoin(ability=dist.Beta(2.0, 1.0), prevalence=[0.5, 0.5])
METHODS = {
    "vote": {"model": "majority-vote"},
    "KOS": {"model": "kos"},
    "EM": {"model": ONE_COIN, "method": "em"},
    "mean field": {"model": ONE_COIN, "method": "mean-field"},
    "BP": {"model": ONE_COIN, "method": "bp"},
}


def errors(crowd, answers_an_item, items_a_worker, seed):
    rng = np.random.default_rng(seed)
    items = ITEMS - ITEMS % items_a_worker
    item = np.arange(items).repeat(answers_an_item)
    worker = rng.permutation(len(item)) // items_a_worker
    truth, ability = rng.integers(2, size=items), CROWDS[crowd](rng, worker.max() + 1)
    label = truth[item] ^ (rng.random(len(item)) > ability[worker])
    data = cp.read(pd.DataFrame({"item": item, "worker": worker, "label": label}), repeats="keep")
    bound = {"known abilities": {"model": cp.models.OneCoin(ability, [0.5, 0.5])}}
    fits = {name: cp.fit(data, progress=False, **how) for name, how in (METHODS | bound).items()}
    return {
        name: 1 - cp.metrics.score(fit, pd.Series(truth))["accuracy"] for name, fit in fits.items()
    }


def curves(crowd, varied):
    shapes = {n: (n, FIXED) if varied == "answers an item" else (FIXED, n) for n in DEGREES}
    means = {
        n: pd.DataFrame(errors(crowd, *shape, seed) for seed in range(REPEATS)).mean()
        for n, shape in shapes.items()
    }
    return pd.DataFrame(means).T.rename_axis(varied)


def study():
    figure, axes = plt.subplots(2, 2, figsize=(9, 6.5), layout="constrained")
    tables = {}
    for row, crowd in zip(axes, CROWDS, strict=True):
        for ax, varied in zip(row, ("answers an item", "items a worker"), strict=True):
            table = tables[crowd, varied] = curves(crowd, varied)
            style = ["o-", "s-", "^-", "v-", "d-", "k:"]
            table.plot(ax=ax, style=style, ms=4, legend=ax is axes[0, 0])
            ax.set(title=f"{crowd} crowd", ylabel="error rate", ylim=0)
    figure.savefig(IMAGES / "liu-peng-ihler.png", dpi=90)
    return pd.concat(tables).groupby(level=0).mean().rename_axis("Mean error rate")
