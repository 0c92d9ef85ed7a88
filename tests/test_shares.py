"""Shares with gold hold however wrong the crowd is. Without it, they say whose view they are."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import simulated, table
from scipy.stats import beta

import crowdppl as cp
from crowdppl.cli import main
from crowdppl.decisions.estimation.groups import each_group
from crowdppl.decisions.estimation.prediction_powered import corrected
from crowdppl.decisions.estimation.quantities import Quantity


def lenient_judges(items=600, seed=0):
    """Three judges each pass 35% of the failures, and a quarter of the failures fool them all."""
    rng = np.random.default_rng(seed)
    truth = rng.random(items) < 0.6
    item, judge = np.indices((items, 3)).reshape(2, -1)
    passed = rng.random(len(item)) < np.where(truth[item], 0.97, 0.35)
    fooled = rng.random(items) < 0.25
    frame = table({"item": item, "worker": judge, "label": passed | fooled[item]})
    return frame, pd.Series(truth)


def holds(row, truth):
    return row["share_low"] <= truth <= row["share_high"]


@pytest.mark.parametrize(
    "size",
    [pytest.param(15, marks=pytest.mark.slow), 60, pytest.param(300, marks=pytest.mark.slow)],
)
@pytest.mark.parametrize(
    ("share", "sensitivity", "specificity"),
    [(0.6, 1, 0.7), (0.5, 0.97, 0.97), (0.04, 0.5, 0.99), (0.5, 0.2, 0.2), (0.3, 0.5, 0.5)],
)
def test_intervals_cover_whatever_the_predictions(size, share, sensitivity, specificity):
    rng, shape = np.random.default_rng(0), (900, 200)  # each column is one more job
    truth = rng.random(shape) < share
    said = rng.random(shape) < np.where(truth, sensitivity, 1 - specificity)
    is_gold = np.arange(900) < size
    everything = each_group(SimpleNamespace(n_items=900), None), Quantity(None, None, None)
    _, low, high = np.hstack(
        [
            corrected(
                x[:, None] * 1.0,
                np.where(is_gold, y, np.nan),
                is_gold * 1.0,
                *everything,
                0.9,
                False,
            )
            for x, y in zip(said.T, truth.T, strict=True)
        ]
    )
    assert np.mean((low <= truth.mean(0)) & (truth.mean(0) <= high)) >= 0.85
    found = truth[:size].sum(axis=0)
    alone = beta.ppf([[0.05], [0.95]], found + 0.5, size - found + 0.5)
    assert size < 60 or np.mean(high - low) < 1.05 * np.diff(alone, axis=0).mean()


@pytest.mark.parametrize("model", ["majority-vote", pytest.param(None, marks=pytest.mark.slow)])
def test_sixty_gold_labels_correct_lenient_judges(model):
    frame, truth = lenient_judges()
    draws = (truth.sample(60, random_state=seed) for seed in range(20))
    rows = [cp.class_shares(cp.fit(cp.read(frame, gold=x), model)).loc[True] for x in draws]
    assert sum(holds(row, truth.mean()) for row in rows) >= 16
    assert pd.DataFrame(rows)["share"].mean() == pytest.approx(truth.mean(), abs=0.025)
    assert not holds(cp.class_shares(cp.fit(frame, model)).loc[True], truth.mean())


def test_complete_gold_leaves_only_the_doubt_of_sampling():
    frame, truth = lenient_judges()
    fit = cp.fit(cp.read(frame, gold=truth), "majority-vote")
    these, everything = (cp.class_shares(fit, population=x).loc[True] for x in (False, True))
    assert these.iloc[:3].tolist() == pytest.approx([truth.mean()] * 3)
    margin = 1.645 * truth.std() / np.sqrt(len(truth))
    assert everything["share_high"] - truth.mean() == pytest.approx(margin, rel=0.01)


def test_gold_corrects_each_tag_that_has_it():
    rng = np.random.default_rng(0)
    truth = rng.random((800, 2)) < 0.5
    noticed = truth & (rng.random(truth.shape) < 0.6)
    item, worker, tag = np.indices((800, 3, 2)).reshape(3, -1)
    value = noticed[item, tag] ^ (rng.random(len(item)) < 0.05)
    frame = pd.DataFrame({"item": item, "worker": worker, "tag": tag, "value": value.astype(int)})
    gold = frame.query("item < 150 and worker == 0").drop(columns="worker")
    gold = gold.assign(value=truth[gold["item"], gold["tag"]].astype(int))
    both, first = (
        cp.class_shares(cp.fit(cp.read_tags(frame, gold=x), "majority-vote"), 0.99)
        for x in (gold, gold.query("tag == 0"))
    )
    assert [holds(both.iloc[x], truth[:, x].mean()) for x in (0, 1)] == [True, True]
    assert [holds(first.iloc[x], truth[:, x].mean()) for x in (0, 1)] == [True, False]
    assert both.columns.name == "checked by gold"
    assert "1 of the tags" in first.attrs["note"]


@pytest.mark.parametrize("picked", ["by class", "unanimous", "disputed"])
def test_gold_that_was_not_picked_at_random_is_not_taken_for_a_sample(picked):
    frame, truth = simulated([0.85] * 5, items=1500)
    truth = truth[(truth == "no") | (np.arange(1500) % 6 == 0)]
    frame = frame[frame["item"].isin(truth.index)]
    kinds = frame.groupby("item")["label"].nunique()
    gold = {
        "by class": truth.groupby(truth).head(50),
        "unanimous": truth[kinds == 1][:80],
        "disputed": truth[kinds == 2][:80],
    }[picked]
    shares = cp.class_shares(cp.fit(cp.read(frame, gold=gold), "majority-vote"), 0.99)
    assert holds(shares.loc["yes"], np.mean(truth == "yes"))
    assert "not picked at random" in shares.attrs["note"]


def test_without_gold_every_output_says_that_it_is_the_crowds_view(capsys, tmp_path):
    frame, _ = lenient_judges()
    fit = cp.fit(frame, "majority-vote")
    assert "the crowd's view" in str(cp.class_shares(fit))
    cp.report(fit, tmp_path / "report.html")
    assert "the crowd&#39;s view" in (tmp_path / "report.html").read_text(encoding="utf-8")
    frame.to_csv(tmp_path / "answers.csv", index=False)
    assert main(["shares", str(tmp_path / "answers.csv"), "--model", "majority-vote"]) == 0
    printed = capsys.readouterr()
    assert printed.out.count("the crowd's view") == 2
    assert "there is no gold" in printed.err
