"""How often `cp.audit` flags honest workers, and finds one worker of each fault among them."""

import numpy as np
import pandas as pd
from designs.honest import DESIGNS, crowd, honest_tables

import crowdppl as cp
from crowdppl.decisions.workers.audit import FAULTS

RUNS = 20
FORMATS = {"Honest flagged": ".1%", "The same beside faults": ".1%"}
FORMATS |= {f"`{x}` found": ".0%" for x in FAULTS}


def verdicts(table):
    return cp.audit(cp.fit(table, "majority-vote"))["verdict"]


def flagged(rng, prevalence, items, workers, per_item):
    k = len(prevalence)
    tables = honest_tables(rng, workers, k)
    alone = verdicts(crowd(rng, tables, prevalence, items, per_item)[0])

    wrong = 0.1 * np.eye(k) + 0.9 * (1 - np.eye(k)) / (k - 1)
    faulty = [np.full((k, k), 1 / k), wrong, (tables[0] + np.eye(k)[-1]) / 2]
    table = crowd(rng, np.concatenate([faulty, tables]), prevalence, items, per_item)[0]
    copy = table[table["worker"] == 3].assign(worker=-1)
    slips = rng.random(len(copy)) < 0.03
    copy.loc[slips, "label"] = rng.integers(k, size=slips.sum())
    found = verdicts(pd.concat([table, copy]))
    honest = (x.isin(FAULTS).mean() for x in (alone, found[found.index > 3]))
    return [*honest, *(found.get(at) == fault for at, fault in enumerate(FAULTS))]


def study():
    rows = {
        name: np.mean([flagged(np.random.default_rng(x), *design) for x in range(RUNS)], axis=0)
        for name, design in DESIGNS.items()
    }
    return pd.DataFrame(rows, list(FORMATS)).T.rename_axis("Design")
