"""Drift, quality bars, accepted labels, figures by class, and plans."""

import numpy as np
import pandas as pd
import pytest
from helpers import TAGS, from_tables, simulated, tag_crowd
from scipy.stats import binom, norm

import crowdppl as cp
from crowdppl.cli import main

START = pd.Timestamp("2026-03-01")


def timed_job(changes=True):
    """Twenty days of 100 items. From day 12 w00 guesses, and from day 14 w01 leans to "c"."""
    frame, truth = simulated([0.95, 0.9, *[0.82] * 5], items=2000, classes="abc", per_item=3)
    rng, day = np.random.default_rng(1), frame["item"].str[1:].astype(int) // 100
    if changes:
        guesses = (frame["worker"] == "w00") & (day >= 12)
        frame.loc[guesses, "label"] = rng.choice(list("abc"), guesses.sum())
        leans = (frame["worker"] == "w01") & (day >= 14) & (rng.random(len(day)) < 0.6)
        frame.loc[leans, "label"] = "c"
    return frame.assign(day=(START + pd.to_timedelta(day, "D")).dt.strftime("%Y-%m-%d")), truth


@pytest.fixture(scope="module")
def drifted():
    return cp.fit(cp.read(timed_job()[0], time="day"))


def test_drift_names_who_changed_when_and_by_how_much(drifted, tmp_path):
    table = cp.drift(drifted)
    assert set(table.index[table["changed"]]) == {"w00", "w01"}
    days = (table.loc[["w00", "w01"], "when"] - START).dt.days
    np.testing.assert_allclose(days, [12, 14], atol=1)
    sides = table.loc[["w00", "w01", "w02"], ["accuracy_before", "accuracy_after"]]
    np.testing.assert_allclose(sides, [[0.95, 1 / 3], [0.9, 0.56], [0.82, 0.82]], atol=0.06)
    assert table["leans_to"].dropna().to_dict() == {"w01": "c"}
    drifted.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(cp.drift(cp.load(tmp_path / "fit.nc")), table)


def test_the_other_decisions_heed_drift(drifted):
    (problem,) = (x for x in drifted.diagnose().problems if x.topic == "drift")
    assert "'w00' from 2026-03-13" in problem.text
    verdicts = cp.audit(drifted)["verdict"]
    assert verdicts["w00"] in {"spammer", "changed"}
    assert verdicts["w01"] == "biased"
    assert set(verdicts.drop(["w00", "w01"])) == {"sound"}
    assert not cp.next_labels(drifted)["worker"].isin(["w00", "w01"]).any()
    named = cp.next_labels(drifted, 20, workers=["w00", "w02"], per_worker=20)
    assert set(named["worker"]) == {"w02"}
    bar = cp.quality(drifted, 0.7)["verdict"]
    assert set(bar.index[bar == "fails"]) == {"w00", "w01"}


@pytest.mark.parametrize("shift", ["classes", "difficulty"])
def test_a_change_in_the_items_is_no_change_in_the_workers(shift):
    frame, truth = timed_job(changes=False)
    rng, is_late = np.random.default_rng(2), frame["day"] > "2026-03-10"
    if shift == "classes":
        frame = frame[~is_late | (frame["item"].map(truth) == "a")]
    else:
        is_hard = is_late & frame["item"].str.endswith(tuple("012"))
        frame.loc[is_hard, "label"] = rng.choice(list("abc"), is_hard.sum())
    assert not cp.drift(cp.fit(cp.read(frame, time="day"), "majority-vote"))["changed"].any()


def test_drift_needs_times_and_says_whom_it_cannot_test(crowd):
    with pytest.raises(cp.InputError, match="time="):
        cp.drift(cp.fit(crowd[0], "majority-vote"))
    table = cp.drift(cp.fit(cp.read(crowd[0].assign(day=1), time="day"), "majority-vote"))
    assert table["p_value"].isna().all()
    assert "6 could not be tested" in table.attrs["note"]


@pytest.mark.parametrize("layout", ["boxes", "values", "lists"])
def test_tags_drift_too(layout):
    frame, _ = tag_crowd(600)
    frame["turn"] = frame["item"]
    frame.loc[(frame["worker"] == 0) & (frame["item"] >= 400), TAGS] = False
    if layout == "values":
        frame = frame.melt(["item", "worker", "turn"], var_name="tag")
    if layout == "lists":
        lists = [[x for x in TAGS if row[x]] for _, row in frame.iterrows()]
        frame = frame.drop(columns=TAGS).assign(tags=lists)
    data = cp.read_tags(frame.sample(frac=1, random_state=0), time="turn")
    assert set(data.tags) == set(TAGS)
    np.testing.assert_array_equal(data.covariates["time"], data.items[data.item])
    table = cp.drift(cp.fit(data, "majority-vote"))
    assert table.index[table["changed"]].tolist() == [0]
    assert table.loc[0, "when"] == pytest.approx(400, abs=15)


def test_a_tag_ticked_at_random_is_a_problem():
    frame, _ = tag_crowd(400)
    frame["noise"] = np.random.default_rng(3).random(len(frame)) < 0.3
    problems = cp.fit(cp.read_tags(frame), "majority-vote").diagnose().problems
    assert [x.text for x in problems if x.topic == "random tags"] == [
        "Workers agree little more than by chance on 1 tag: 'noise'."
    ]


@pytest.fixture(scope="module")
def rare():
    """A class of 6%, five careful workers, and one who always says "ok"."""
    careful = [[0.95, 0.05]] * 15 + [[0.2, 0.8]]
    rng, truth = np.random.default_rng(0), np.arange(2000) % 16
    says_bad = rng.random((2000, 6)) < np.array(careful)[truth, 1:] * (np.arange(6) > 0)
    answers = pd.DataFrame(np.where(says_bad, "bad", "ok")).rename_axis("item")
    frame = answers.melt(var_name="worker", value_name="label", ignore_index=False).reset_index()
    frame = frame[(frame["worker"] == 0) | (rng.random(len(frame)) < 0.6)]
    return frame, pd.Series(np.where(truth == 15, "bad", "ok"))


def test_figures_by_class_see_what_accuracy_hides(rare):
    frame, truth = rare
    fit = cp.fit(frame)
    is_bad, says_bad = truth == "bad", fit.labels == "bad"
    found = cp.class_accuracy(fit).loc["bad"]
    assert found["labelled"] == says_bad.sum()
    assert found["recall"] == pytest.approx(says_bad[is_bad].mean(), abs=0.12)
    assert found["precision"] == pytest.approx(is_bad[says_bad].mean(), abs=0.12)
    by_worker = cp.class_accuracy(fit, by="worker")
    assert by_worker.loc[0, "recall"].to_dict() == {"bad": 0, "ok": pytest.approx(1)}
    assert by_worker.loc[(1, "bad"), "recall"] == pytest.approx(0.8, abs=0.15)
    assert cp.quality(fit, 0.7).loc[0, "verdict"] == "meets"
    assert cp.quality(fit, 0.7, of="mean_recall")["verdict"].to_dict() == {
        0: "fails",
        **dict.fromkeys(range(1, 6), "meets"),
    }


def test_figures_on_gold_are_plain_counts(rare):
    from sklearn.metrics import precision_recall_fscore_support

    frame, truth = rare
    table = cp.class_accuracy(cp.fit(cp.read(frame, gold=truth), "majority-vote"))
    blind = cp.fit(frame, "majority-vote").labels
    precision, recall, _, support = precision_recall_fscore_support(truth, blind, average=None)
    np.testing.assert_allclose(table["gold_precision"], precision)
    np.testing.assert_allclose(table["gold_recall"], recall)
    np.testing.assert_array_equal(table["gold_items"], support)


def test_the_chance_of_meeting_a_bar_agrees_with_the_workers_intervals(drifted):
    worker = drifted.workers.loc["w03"]
    ends = [cp.quality(drifted, worker[f"accuracy_{x}"]).loc["w03"] for x in ("low", "high")]
    assert [x["chance"] for x in ends] == pytest.approx([0.95, 0.05], abs=1e-3)


def test_costs_move_the_cut_and_the_price_of_a_check_decides_what_is_accepted(rare):
    fit = cp.fit(rare[0])
    bad = fit.probabilities["bad"]
    table = cp.decide(fit, costs={"bad": 9}, review_cost=0.3)
    assert (table["label"] == "bad").equals(bad > 0.1)
    np.testing.assert_allclose(table["cost"], np.minimum(9 * bad, 1 - bad), atol=1e-6)
    assert table["accept"].equals(table["cost"] <= 0.3)
    whole = pd.DataFrame({"ok": {"bad": 9, "ok": 0}, "bad": {"bad": 0, "ok": 1}})
    pd.testing.assert_frame_equal(cp.decide(fit, costs=whole, review_cost=0.3), table)
    for options in ({"costs": {"bda": 2}}, {"costs": {"bad": -1}}, {"precision": 95}):
        with pytest.raises(cp.InputError):
            cp.decide(fit, **options)


def test_accepted_labels_meet_the_precision_in_every_class(rare):
    frame, truth = rare
    table = cp.decide(cp.fit(frame), precision=0.95)
    taken = table[table["accept"]]
    assert (taken.groupby("label")["error"].mean() <= 0.05).all()
    assert ((taken["label"] == truth[taken.index]).groupby(taken["label"]).mean() > 0.9).all()
    assert 50 < np.sum(taken["label"] == "bad") < np.sum(table["label"] == "bad")
    assert "no gold" in table.attrs["note"]


def test_gold_that_refutes_the_fit_makes_it_accept_less():
    frame, truth = simulated([0.8] * 5, items=1500)
    truth = truth.mask(np.arange(1500) % 7 == 0, truth.map({"no": "yes", "yes": "no"}))
    assert cp.decide(cp.fit(frame, "majority-vote"), precision=0.95)["accept"].sum() > 400
    table = cp.decide(cp.fit(cp.read(frame, gold=truth[:300]), "majority-vote"), precision=0.95)
    assert table["accept"][:300].all()
    assert not table["accept"][300:].any()
    assert "too sure" in table.attrs["note"]


def test_tags_are_decided_and_counted_one_by_one():
    frame, truth = tag_crowd(300)
    fit = cp.fit(cp.read_tags(frame, gold=truth), "majority-vote")
    said = cp.fit(cp.read_tags(frame), "majority-vote")
    recall = (said.labels & truth).sum() / truth.sum()
    np.testing.assert_allclose(cp.class_accuracy(fit)["gold_recall"], recall[fit.data.tags])
    labels = cp.decide(said, costs={"dog": 4})["label"].unstack()
    assert labels["dog"].equals(said.probabilities["dog"] > 0.2)
    assert labels["sea"].equals(said.labels["sea"])


def test_a_plan_for_independent_workers_is_the_binomial_vote():
    frame, truth = simulated([0.75] * 12, items=800, per_item=5)
    right = np.mean(frame["label"] == frame["item"].map(truth))
    table = cp.plan(cp.fit(frame), 0.91, items=1000, price=0.1, most=9)
    odd = np.array([1, 3, 5, 7, 9])
    np.testing.assert_allclose(
        table.loc[odd, "accuracy"], binom.sf(odd // 2, odd, right), atol=0.02
    )
    assert table.attrs["answers"] in {6, 7}
    assert table.loc[7, "cost"] == pytest.approx(700)


def test_a_plan_allows_for_workers_who_err_together():
    rng, shared = np.random.default_rng(0), 0.4
    truth = rng.integers(2, size=(1200, 1))
    noise = np.sqrt(shared) * rng.normal(size=truth.shape)
    noise = noise + np.sqrt(1 - shared) * rng.normal(size=(1200, 7))
    table = cp.plan(cp.fit(cp.read(truth ^ (noise > norm.ppf(0.78)))), 0.95)
    right = norm.cdf(
        (norm.ppf(0.78) - np.sqrt(shared) * norm.ppf(np.arange(1, 999) / 999)) / 0.6**0.5
    )
    reached, promised = binom.sf(7, 15, right).mean(), table.loc[15]
    assert reached - 0.035 < promised["accuracy"] < reached + 0.01  # it cannot rule out traps
    assert promised["low"] < reached < promised["high"]
    assert table.attrs["answers"] is None
    assert "out of reach" in table.attrs["note"]


def test_a_plan_allows_for_a_misled_crowd_until_gold_measures_it():
    rng = np.random.default_rng(0)
    truth, is_trap = rng.integers(2, size=(600, 1)), rng.random((600, 1)) < 0.15
    answers = truth ^ (rng.random((600, 7)) > np.where(is_trap, 0.3, 0.85))
    reached = 0.15 * binom.sf(4, 9, 0.3) + 0.85 * binom.sf(4, 9, 0.85)
    blind, checked = (
        cp.plan(cp.fit(cp.read(answers, gold=gold)), most=9).loc[9]
        for gold in (None, pd.Series(truth[:, 0]))
    )
    assert blind["low"] < reached < blind["high"]
    assert checked["accuracy"] == pytest.approx(reached, abs=0.03)
    assert checked["high"] - checked["low"] < (blind["high"] - blind["low"]) / 2


def test_a_pilot_without_overlap_is_refused():
    frame, _ = from_tables([np.eye(2)] * 3, 60, "ab", per_item=1)
    with pytest.raises(cp.InputError, match="cannot show"):
        cp.plan(cp.fit(frame, "majority-vote"))


@pytest.mark.parametrize(
    ("arguments", "call"),
    [
        (["drift"], cp.drift),
        (["quality", "--bar", "0.7"], lambda fit: cp.quality(fit, 0.7)),
        (["classes", "--by", "worker"], lambda fit: cp.class_accuracy(fit, "worker")),
        (["decide", "--precision", "0.99"], lambda fit: cp.decide(fit, precision=0.99)),
        (
            ["decide", "--cost", "a=5", "--precision", "b=0.99"],
            lambda fit: cp.decide(fit, costs={"a": 5}, precision={"b": 0.99}),
        ),
        pytest.param(
            ["plan", "--most", "3", "--price", "2"],
            lambda fit: cp.plan(fit, most=3, price=2),
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_commands_write_the_same_tables(drifted, tmp_path, arguments, call):
    saved, out = str(tmp_path / "fit.nc"), str(tmp_path / "out.csv")
    drifted.save(saved)
    assert main([arguments[0], saved, "--load", "--out", out, *arguments[1:]]) == 0
    written, wanted = pd.read_csv(out), call(drifted).reset_index()
    assert written.columns.tolist() == wanted.columns.tolist()
    numbers = wanted.select_dtypes(["number", "bool"]).astype(float)
    np.testing.assert_allclose(written[numbers.columns].astype(float), numbers, atol=1e-3)
