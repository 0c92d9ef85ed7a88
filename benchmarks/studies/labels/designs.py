"""The default on the simulated jobs of `designs/single_labels.py`, and on the worst of them."""

from itertools import product

import pandas as pd
from designs.single_labels import DESIGNS, job, measure

WORST = 3  # designs by overconfidence, and as many by their loss to the vote
FORMATS = dict.fromkeys(["Gain", "Worst gain", "Overconfidence", "At most"], ".1f")
FORMATS["Coverage"] = ".0%"


def summary(runs):
    gain, over = 100 * runs["gain"], 100 * runs["overconfidence"]
    figures = gain.mean(), gain.min(), over.mean(), over.max(), runs["coverage"].mean()
    return pd.Series(figures, list(FORMATS))


def study():
    cases = list(product(DESIGNS, (300, 2000), (2, 3, 5), range(3)))
    runs = pd.DataFrame([measure(*job(*x)) for x in cases], [f"`{x[0]}`" for x in cases])
    table = runs.groupby(level=0).apply(summary)
    worst = table.nlargest(WORST, "Overconfidence"), table.nsmallest(WORST, "Worst gain")
    whole = summary(runs).to_frame(f"All {len(DESIGNS)}").T
    return pd.concat([whole, *worst]).drop_duplicates().rename_axis("Design")
