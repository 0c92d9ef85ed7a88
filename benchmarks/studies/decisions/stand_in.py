"""How often `cp.stand_in` passes a worker, beside three who are 85% right on two classes."""

import numpy as np
import pandas as pd

import crowdppl as cp

RUNS = 200
WORKERS = {"75% right": 0.75, "At the margin": 0.85 - 0.05 / 1.4, "85%": 0.85, "90%": 0.9}
FORMATS = dict.fromkeys(WORKERS, ".1%")


def passes(rng, items, accuracy):
    item, worker = np.indices((items, 4)).reshape(2, -1)
    is_wrong = rng.random(len(item)) > np.where(worker == 0, accuracy, 0.85)
    label = (rng.random(items) < 0.5)[item] ^ is_wrong
    table = pd.DataFrame({"item": item, "worker": worker, "label": label})
    return cp.stand_in(table, 0)["verdict"][0] == "can stand in"


def study():
    rng = np.random.default_rng(0)
    rows = {
        n: {name: np.mean([passes(rng, n, x) for _ in range(RUNS)]) for name, x in WORKERS.items()}
        for n in (100, 1000)
    }
    return pd.DataFrame(rows).T.rename_axis("Items")
