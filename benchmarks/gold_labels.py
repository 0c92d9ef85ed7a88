"""The default beside the vote on every real set, without gold and with 50 random gold labels.

Takes the folder that holds `crowd` and `panels`. Gold is not scored. It is drawn 20 times for a
panel, where the draw matters most, and three times for a crowd of people.
"""

import sys

import pandas as pd
from common import FAMILIES, real_sets

import crowdppl as cp

GOLD = 50
PANELS = FAMILIES["LLM panels"] + FAMILIES["rules"]

if __name__ == "__main__":
    rows, judged = [], []
    for name, (data, truth) in real_sets(sys.argv[1]).items():
        results = [("vote", cp.fit(data, "majority-vote"), truth), ("default", cp.fit(data), truth)]
        for seed in range((20 if name in PANELS else 3) if len(truth) > 2 * GOLD else 0):
            gold = truth.sample(GOLD, random_state=seed)
            results.append(("with gold", cp.fit(data.with_gold(gold, [])), truth.drop(gold.index)))
        scores = [cp.metrics.score(fit, rest) for _, fit, rest in results]
        rows += [
            {"set": name, "fit": x[0], **score} for x, score in zip(results, scores, strict=True)
        ]
        kind, fit, rest = results[-1]
        try:
            _, low, high = fit.gold_accuracy().iloc[0]
        except cp.InputError:  # no gold, or no fair sample
            continue
        sets = fit.label_sets(0.9).stack()[list(rest.items())]
        judged.append((low <= scores[-1]["accuracy"] <= high, sets.mean()))

    table = pd.DataFrame(rows).pivot_table(["accuracy", "brier", "ece"], "set", "fit", sort=False)
    family = {name: family for family, names in FAMILIES.items() for name in names}
    print(table.round(3), table.groupby(family, sort=False).mean().round(3), sep="\n")
    print(table.drop(PANELS).mean().round(4).rename("people"))
    print(table.loc[cp.datasets.names()].mean().round(4).rename("the 17"))
    print(table.loc[PANELS].mean().round(4).rename("panels"))
    held, coverage = pd.DataFrame(judged).mean()
    print(f"Gold served as a sample on {len(judged)} sets. The 90% interval held the accuracy on")
    print(f"{held:.0%} of those, and 90% label sets held the truth for {coverage:.1%} of items.")
