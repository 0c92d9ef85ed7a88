"""What a random tenth of the truth, given as gold, does for the default on the other items."""

import pandas as pd
from common import public_sets

import crowdppl as cp
from crowdppl.models.single_label.calibration import Calibration
from crowdppl.truth.classes import Classes

if __name__ == "__main__":
    rows, judged = {}, []
    for name, (data, truth) in public_sets().items():
        gold = truth.sample(frac=0.1, random_state=0)
        rest, fit = truth.drop(gold.index), cp.fit(cp.read(data.to_frame(), gold=gold))
        before = fit.model.evidence(fit.posterior, fit.data).calibrated(Calibration())
        results = {
            "no gold": cp.fit(data),
            "gold, not recalibrated": Classes(data, before).table,
            "gold": fit,
        }
        rows |= {(kind, name): cp.metrics.score(result, rest) for kind, result in results.items()}
        if fit.posterior.learned.power is not None:
            _, low, high = fit.gold_accuracy().iloc[0]
            sets = fit.label_sets(0.9).stack()[list(rest.items())]
            judged.append((low <= rows["gold", name]["accuracy"] <= high, sets.mean()))
    print(pd.DataFrame(rows).T.groupby(level=0, sort=False).mean().round(4))
    held, coverage = pd.DataFrame(judged).mean()
    print(f"Gold served as a sample on {len(judged)} sets. The 90% interval held the accuracy on")
    print(f"{held:.0%} of those, and 90% label sets held the truth for {coverage:.1%} of items.")
