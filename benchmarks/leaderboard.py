"""Every model and crowd-kit's on the 17 public sets, with no gold.

Prints the means of accuracy, Brier score, calibration error and log loss, the worst set against
the vote in points, and the total seconds for a first fit and for a second of each set. Names on
the command line pick rows. Binary models run on the binary sets only.
"""

import sys

import pandas as pd
from common import crowd_kit, public_sets, timed

import crowdppl as cp

PEERS = ["DawidSkene", "OneCoinDawidSkene", "MACE", "GLAD"]
WITH_FEATURES = ["raykar", "avnc", "fa-method", "calibrated-features", "latent-regression"]
BINARY = {"two-coin", "kos"}
# NUTS, this model's default, would take an hour over all the sets.
METHODS = {"hierarchical-dawid-skene": "svi"}
# These are not fitted a second time.
SLOW = {"ebcc", *METHODS, *(name for name, x in cp.zoo()["methods"].items() if x[0] == "svi")}


def probabilities(name, data, table):
    if name in PEERS:
        return crowd_kit(name, table).fillna(0)
    return cp.fit(data, name, method=METHODS.get(name), progress=False).probabilities


def scores(name, sets):
    rows = {}
    for key, (data, truth) in sets.items():
        if name not in BINARY or data.n_classes == 2:
            table = data.to_frame()
            result, first = timed(lambda d=data, t=table: probabilities(name, d, t))
            rows[key] = {**cp.metrics.score(result, truth), "first": first}
            if name not in {*PEERS, *SLOW}:
                rows[key]["warm"] = timed(lambda d=data, t=table: probabilities(name, d, t))[1]
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    sets = public_sets()
    vote = scores("majority-vote", sets)["accuracy"]
    print(f"{'':30}sets accuracy  brier    ece log loss  worst   first    warm")
    zoo = cp.zoo().query("task == 'single-label'").drop(WITH_FEATURES)
    for name in sys.argv[1:] or [*zoo.index, *PEERS]:
        table = scores(name, sets)
        mean, worst = table.mean(), 100 * (table["accuracy"] - vote).min()
        warm = f"{table['warm'].sum():7.1f}" if "warm" in table else ""
        print(
            f"{'crowd-kit ' * (name in PEERS) + name:30}{len(table):4} {mean['accuracy']:8.4f} "
            f"{mean['brier']:6.3f} {mean['ece']:6.3f} {mean['log_loss']:8.2f} {worst:6.1f} "
            f"{table['first'].sum():7.1f} {warm}",
            flush=True,
        )
