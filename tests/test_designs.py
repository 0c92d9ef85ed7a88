"""The default on jobs that were not dealt at random, on panels, and with a few gold labels."""

import pickle

import numpy as np
import pandas as pd
import pytest
from common import FAMILIES, real_sets
from designs.single_labels import DESIGNS, job, measure
from helpers import SHARED, simulated

import crowdppl as cp
from crowdppl.data.error_correlation import error_correlation, lure_chance

# In these the answers cannot say who is right.
UNDECIDED = {"busy_worker", "clique", "weak_classifiers", "rules", "rules_without_silence"}


def topics(fit):
    return {finding.topic for finding in fit.diagnose().problems}


@pytest.mark.parametrize("design", DESIGNS)
def test_the_default_stays_near_the_vote_and_knows_its_accuracy(design):
    found = pd.DataFrame(measure(*job(design, 800, k, seed=k)) for k in (2, 5)).mean()
    assert found["gain"] > (-0.05 if design in UNDECIDED else -0.015)
    assert found["overconfidence"] < (
        0.15 if design in {"weak_classifiers", "rules_without_silence"} else 0.08
    )
    assert found["coverage"] >= 0.8 or design == "weak_classifiers"


def test_the_default_for_many_classes_is_not_led_by_constant_classifiers():
    assert measure(*job("weak_classifiers", 800, 5, 0), "calibrated-one-coin")["gain"] > 0.1


def test_the_default_for_many_classes_counts_copies_once():
    data, truth = job("crowd", 900, 30, seed=0)
    frame = data.to_frame().astype(int)
    poor = pd.DataFrame({"item": truth.index, "label": truth.where(truth.index % 5 < 2, 0)})
    poor["label"] += (truth.index % 5 >= 2) * np.random.default_rng(1).integers(30, size=900)
    once, four_times = (
        cp.fit(
            pd.concat([frame, *(poor.assign(worker=99 + x) for x in range(n))]),
            "calibrated-one-coin",
        )
        for n in (1, 4)
    )
    assert np.mean(four_times.labels == truth) > np.mean(once.labels == truth) - 0.02
    assert four_times.workers["accuracy"][99] == pytest.approx(0.42, abs=0.08)
    assert "count as 1.0 on an item" in str(four_times.diagnose())


def test_copies_are_found_in_data_from_another_process():
    data = pickle.loads(pickle.dumps(job("clique", 2000, 5, seed=0)[0]))
    assert "are correlated" in str(cp.fit(data).diagnose())


def test_items_that_are_merely_hard_do_not_make_the_default_timid():
    assert measure(*job("hard_items", 2000, 5, seed=0))["overconfidence"] == pytest.approx(
        0, abs=0.04
    )
    assert lure_chance(job("lure", 2000, 5, seed=0)[0]) == 1


def test_a_routed_queue_overrules_no_unanimous_item_and_flags_nobody():
    data, _ = job("routed", 2000, 2, seed=0)
    fit = cp.fit(data)
    assert fit.diagnose().problems[0].topic == "separate parts"
    assert not {"unanimous", "shares"} & topics(fit)
    assert set(cp.audit(fit)["verdict"]) <= {"sound", "unclear"}
    assert {"unanimous", "shares"} <= topics(cp.fit(data, "dawid-skene"))


@pytest.mark.parametrize("loyalty", [0.6, 0.85])
def test_a_large_family_of_weak_judges_does_not_lead_the_panel(loyalty):
    rng = np.random.default_rng(0)
    truth = rng.random(1000) < 0.5
    family, accuracy = [0, 0, 0, 0, 1, 1, 2, 3], np.array([0.72, 0.78, 0.8, 0.8])
    is_wrong = np.where(
        rng.random((1000, 8)) < loyalty,
        (rng.random((1000, 4)) > accuracy)[:, family],
        rng.random((1000, 8)) > accuracy[family],
    )
    item, worker = np.indices(is_wrong.shape).reshape(2, -1)
    label = (truth[:, None] ^ is_wrong).ravel().astype(int)
    data = cp.read(pd.DataFrame({"item": item, "worker": worker, "label": label}))
    assert measure(data, pd.Series(truth.astype(int)))["gain"] > 0.01


def test_a_rare_class_has_no_floor():
    data, truth = job("rare_class", 1500, 2, seed=1)
    rare = cp.fit(data).probabilities[1]
    assert rare.sum() == pytest.approx(truth.sum(), rel=0.15)
    assert rare[data.vote_shares()[:, 1] == 0].max() < 0.002


def test_lone_answers_keep_a_rare_class():
    data, truth = job("lone_labels", 2000, 5, seed=0)
    default, vote = (cp.fit(data, x).labels[truth == 4] == 4 for x in (None, "majority-vote"))
    assert default.mean() > vote.mean() - 0.1


def test_a_worker_whom_nothing_checks_has_a_wide_interval():
    busy = cp.fit(job("busy_worker", 500, 3, seed=0)[0])
    assert busy.workers["accuracy_low"][0] < 0.7 < 0.9 < busy.workers["accuracy_high"][0]
    referee = cp.fit(job("tie_breaker", 1000, 5, seed=0)[0])
    assert referee.workers["accuracy_low"][2] < 0.8
    assert "only where others disagree" in str(referee.diagnose())


def test_grades_are_known_by_their_answers_and_not_by_their_names():
    data, truth = job("lenient_grades", 600, 2, seed=0)
    names = pd.Series(["poor", "fair", "good", "great", "best"])
    frame = data.to_frame()
    named = cp.fit(frame.assign(label=names[frame["label"]].to_numpy()))
    assert "'best', 'great', 'good', 'fair', 'poor'" in str(named.diagnose())
    np.testing.assert_allclose(named.probabilities[names], cp.fit(data).probabilities, atol=1e-3)
    assert cp.metrics.score(cp.fit(data), truth)["accuracy"] > 0.8
    assert "grades" not in str(cp.fit(cp.read(frame, ordered=False)).diagnose())
    numbered = job("crowd", 600, 5, seed=0)[0].to_frame()
    assert "grades" not in str(cp.fit(cp.read(numbered, classes=range(5))).diagnose())
    assert "grades" in str(cp.fit(cp.read(numbered, ordered=True)).diagnose())


@pytest.fixture(scope="module")
def misled_panel():
    """Six judges repeat a cue that is right for 55% of the items, and two judge for themselves."""
    rng = np.random.default_rng(0)
    truth = pd.Series(rng.integers(2, size=3000))
    cue = truth ^ rng.binomial(1, 0.45, 3000)
    said = [x ^ rng.binomial(1, 0.12, 3000) for x in [cue] * 6 + [truth] * 2]
    frame = pd.concat(said, keys=range(8), names=["worker", "item"]).rename("label").reset_index()
    return frame, truth


def test_fifty_gold_labels_overrule_thousands_of_items(misled_panel):
    frame, truth = misled_panel
    gold, blind = truth.sample(50, random_state=0), cp.fit(frame)
    assert cp.metrics.score(blind, truth)["accuracy"] < 0.65
    assert "panel" in topics(blind)
    fit = cp.fit(cp.read(frame, gold=gold))
    scores = cp.metrics.score(fit, truth.drop(gold.index))
    assert scores["accuracy"] > 0.8
    assert scores["ece"] < 0.1
    assert "panel" not in topics(fit)


def test_gold_of_one_class_does_not_shift_the_other_items():
    frame, truth = simulated([0.75] * 3, items=1000)
    fit = cp.fit(cp.read(frame, gold=truth[truth == "yes"][:80]))
    assert fit.probabilities["yes"].mean() == pytest.approx((truth == "yes").mean(), abs=0.05)


def test_the_error_correlation_of_a_lure_has_its_closed_form():
    rng, (item, worker) = np.random.default_rng(0), np.indices((10_000, 3)).reshape(2, -1)
    truth = rng.integers(4, size=10_000)
    lure = (truth + rng.integers(1, 4, 10_000)) % 4
    label = np.where(rng.random(len(item)) < 0.6, truth[item], lure[item])
    data = cp.read(pd.DataFrame({"item": item, "worker": worker, "label": label}))
    by_chance = 0.6**2 + 0.4**2 / 3
    found = error_correlation(data, np.eye(4)[truth], np.full((3, 4), 0.6))
    assert found == pytest.approx((0.6**2 + 0.4**2 - by_chance) / (1 - by_chance), abs=0.015)


def test_the_targets_on_real_panels(shared):
    sets, rows = real_sets(SHARED), {}
    for name in (*FAMILIES["LLM panels"], *FAMILIES["rules"]):
        data, truth = sets[name]
        vote = cp.metrics.score(cp.fit(data, "majority-vote"), truth)
        rows["blind", name] = cp.metrics.score(cp.fit(data), truth)
        assert rows["blind", name]["accuracy"] > vote["accuracy"] - 0.02
        for seed in range(3):
            gold = truth.sample(50, random_state=seed)
            fit = cp.fit(data.with_gold(gold, []))
            rows["gold", name, seed] = cp.metrics.score(fit, truth.drop(gold.index))
    means = pd.DataFrame(rows.values(), [key[0] for key in rows]).groupby(level=0).mean()
    assert (means["accuracy"] >= [0.652, 0.71]).all()
    assert (means["brier"] <= [0.48, 0.39]).all()
