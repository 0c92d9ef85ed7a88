"""Ten-fold test and transductive accuracy on candidate sets, beside the published figures.

python benchmarks/partial_labels.py FOLDER [MODEL ...]

The folder has `<name>.npz` files with `X`, `candidates` and `y`, and `published_accuracy.csv`.
In place of models, `balance` tries that constant of the default, leaving one set out.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import ten_folds, timed

import crowdppl as cp

SETS = ("lost", "msrcv2", "birdsong", "fgnet")


def cross_validate(path, model):
    arrays = np.load(path)
    data, truth, rows = cp.PartialLabels(arrays["X"], arrays["candidates"]), arrays["y"], []
    for train, test in ten_folds(len(truth)):
        fit, seconds = timed(lambda train=train: cp.fit(data.subset(train), model))
        predicted = fit.predict(arrays["X"][test])
        scores = cp.metrics.score(predicted, pd.Series(truth[test]))
        rows.append(
            (scores["accuracy"], np.mean(fit.labels == truth[train]), scores["ece"], seconds)
        )
    table = pd.DataFrame(rows, columns=["test", "transductive", "ece", "seconds"])
    return {**table.mean(), "sd": table["test"].std(), "seconds": table["seconds"].median()}


def leave_one_set_out(folder):
    accuracy = pd.DataFrame(
        {
            balance: {
                name: cross_validate(folder / f"{name}.npz", cp.models.PLStack(balance))["test"]
                for name in SETS
            }
            for balance in (0.0, 0.25, 0.5, 0.75)
        }
    )
    chosen = {name: accuracy.drop(name).mean().idxmax() for name in SETS}
    print(
        accuracy.assign(
            chosen=chosen, left_out={x: accuracy.loc[x, chosen[x]] for x in SETS}
        ).round(3)
    )


if __name__ == "__main__":
    folder, models = Path(sys.argv[1]), sys.argv[2:]
    if models == ["balance"]:
        sys.exit(leave_one_set_out(folder))
    published = pd.read_csv(folder / "published_accuracy.csv", index_col=0).rename(str.lower)
    for model in models or cp.zoo().query("task == 'partial-label'").index:
        table = pd.DataFrame(
            {name: cross_validate(folder / f"{name}.npz", model) for name in SETS}
        ).T
        table["published"] = published.loc[model] if model in published.index else np.nan
        print(table.rename_axis(model).round(3), flush=True)
