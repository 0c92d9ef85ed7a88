"""Groups, contrasts, gold that carries weights, and the stand-in test, against simulated truth."""

import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import crowdppl as cp
from crowdppl.cli import main

VOTE = "majority-vote"


def judged(prompts=300, seed=0, favour=0.85):
    """Three lenient judges grade systems A, B and C, and pass most of C's failures."""
    rng = np.random.default_rng(seed)
    prompt, system = np.indices((prompts, 3)).reshape(2, -1)
    ease = rng.normal(0, 2, prompts)[prompt] + np.array([0, 1, 0])[system]
    truth = ease + rng.logistic(size=len(prompt)) > 0
    item, judge = np.indices((len(truth), 3)).reshape(2, -1)
    chance = np.where(truth, 0.95, np.where(system == 2, favour, 0.2))[item]
    items = pd.DataFrame({"prompt": prompt, "system": np.array(list("ABC"))[system]})
    frame = items.iloc[item].assign(item=item, worker=judge, label=rng.random(len(item)) < chance)
    frame = frame.astype({"label": int}).reset_index(drop=True)
    return SimpleNamespace(frame=frame, truth=pd.Series(truth.astype(int)), **items)


def fitted(job, gold=None, model=VOTE):
    return cp.fit(cp.read(job.frame, gold=gold, keep=["prompt", "system"]), model)


@pytest.fixture(scope="module")
def job():
    return judged()


def test_random_gold_undoes_a_favour_to_one_group(job):
    true, rows = job.truth.groupby(job.system).mean(), []
    for seed in range(30):
        fit = fitted(job, job.truth.sample(90, random_state=seed))
        shares = cp.class_shares(fit, by="system")
        np.testing.assert_allclose(shares["share"].groupby("system").sum(), 1)
        share = shares.loc["C", 1]
        gap = cp.contrasts(fit, "system", "prompt", population=False).iloc[-1]
        assert gap[["first", "second", "class"]].tolist() == ["B", "C", 1]
        rows.append(
            [
                share["share_low"] <= true["C"] <= share["share_high"],
                gap["low"] <= true["B"] - true["C"] <= gap["high"],
                share["share"] - true["C"],
            ]
        )
    *covered, bias = np.mean(rows, axis=0)
    assert min(covered) >= 0.8
    assert abs(bias) < 0.04 < 0.3 < share["votes"] - true["C"]
    assert shares.columns.name == "checked by gold"


def test_with_all_the_gold_a_paired_contrast_is_a_paired_t_interval(job):
    fit = fitted(job, job.truth)
    paired, unpaired = (cp.contrasts(fit, job.system, x).iloc[1] for x in (job.prompt, None))
    exact = ttest_rel(job.truth[0::3], job.truth[1::3]).confidence_interval(0.9)
    assert paired[["low", "high"]].tolist() == pytest.approx(list(exact), abs=1e-3)
    assert paired["high"] - paired["low"] < 0.9 * (unpaired["high"] - unpaired["low"])


def test_pairing_leaves_out_the_prompts_that_one_group_lacks(job):
    system = job.system[(job.system != "C") & ((job.system == "A") | (job.prompt < 100))]
    found = cp.contrasts(fitted(job, job.truth), system, "prompt", of="mean")
    expected = job.truth[0:300:3].mean() - job.truth[1:300:3].mean()
    assert found["difference"].tolist() == pytest.approx([expected])
    assert "Left out 700 items" in found.attrs["note"]


def test_a_group_without_gold_is_not_vouched_for(job):
    gold = job.truth[job.system != "C"].sample(40, random_state=0)
    shares = cp.class_shares(
        fitted(job, gold.to_frame("label").assign(gold_weight=1).rename_axis("item")), by="system"
    )
    assert shares.loc[("C", 1), ["share_low", "share_high"]].tolist() == pytest.approx([0, 1])


@pytest.mark.slow
def test_without_gold_groups_are_the_crowds_view_and_hold_if_the_crowd_is_fair():
    rng = np.random.default_rng(0)
    group = pd.Series(np.arange(3000) % 2)
    truth = rng.random(3000) < np.array([0.3, 0.7])[group]
    item, worker = np.indices((3000, 3)).reshape(2, -1)
    said = truth[item] ^ (rng.random(len(item)) < 0.25)
    fit = cp.fit(pd.DataFrame({"item": item, "worker": worker, "label": said * 1}), "dawid-skene")
    found = cp.contrasts(fit, group, population=False)
    assert found.columns.name == "the crowd's view"
    by_group = fit.probabilities[1].groupby(group).mean()
    assert found["difference"][1] == pytest.approx(by_group[0] - by_group[1])
    assert found["low"][1] < truth[0::2].mean() - truth[1::2].mean() < found["high"][1] < 0


def test_mean_grades_use_the_grades_own_numbers():
    rng = np.random.default_rng(0)
    truth = pd.Series(rng.choice([1, 2, 5], 600))
    item, worker = np.indices((600, 2)).reshape(2, -1)
    said = np.where(rng.random(1200) < 0.3, 5, truth[item])
    frame = pd.DataFrame({"item": item, "worker": worker, "label": said})
    fit = cp.fit(cp.read(frame, gold=truth[:150]), VOTE)
    found = cp.mean_grades(fit, 0.99, by=pd.Series(np.arange(600) % 2)).loc[1]
    assert found["low"] < truth[1::2].mean() < found["high"] < found["votes"]


def tagged():
    rng = np.random.default_rng(0)
    truth = rng.random((600, 2)) < np.array([[0.2, 0.5], [0.6, 0.5]])[np.arange(600) % 2]
    item, worker, tag = np.indices((600, 3, 2)).reshape(3, -1)
    value = truth[item, tag] ^ (rng.random(len(item)) < np.array([0.1, 0.1, 0.3])[worker])
    names = np.array(["sea", "sky"])[tag]
    frame = pd.DataFrame({"item": item, "worker": worker, "tag": names, "value": value * 1})
    return frame.assign(half=item % 2), truth


def test_tags_go_through_gold_groups_and_the_stand_in_test():
    frame, truth = tagged()
    picked = cp.next_gold(cp.fit(cp.read_tags(frame, keep=["half"]), VOTE), 120, by="half")
    gold = picked.assign(sea=truth[picked.index, 0] * 1, sky=truth[picked.index, 1] * 1)
    data = cp.read_tags(frame, gold=gold, keep=["half"])
    np.testing.assert_allclose(data.gold_weight[picked.index], picked["gold_weight"])
    found = cp.contrasts(cp.fit(data, VOTE), "half", coverage=0.99).set_index("class")
    assert found.columns.name == "checked by gold"
    assert found["low"]["sea"] < -0.4 < found["high"]["sea"] < 0 < found["high"]["sky"]
    assert cp.stand_in(data, 2)["verdict"].tolist() == ["worse"]


@pytest.mark.slow
def test_picked_gold_is_unbiased_and_as_narrow_as_was_asked():
    job = judged(500, favour=0.2)
    pilot = job.truth.sample(60, random_state=0).to_frame("label").rename_axis("item")
    fit, rows = fitted(job, pilot), []
    for seed in range(20):
        picked = cp.next_gold(fit, width=0.06, seed=seed)
        assert not picked.index.isin(pilot.index).any()
        shares = cp.class_shares(fitted(job, [pilot, picked.assign(label=job.truth)]))
        assert shares.columns.name == "checked by gold"
        rows.append(shares.loc[1].iloc[:3] - job.truth.mean())
    error, low, high = np.transpose(rows)
    assert abs(error.mean()) < 0.012
    assert np.mean((low < 0) & (high > 0)) >= 0.8
    assert np.mean(high - low) == pytest.approx(0.06, rel=0.25)
    is_split = job.frame.groupby("item")["label"].nunique() > 1
    assert is_split[picked.index].mean() > 1.25 * is_split.mean()


def test_weights_survive_the_command_line_and_a_saved_fit(job, tmp_path, capsys):
    answers, gold, saved = (str(tmp_path / x) for x in ("answers.csv", "gold.csv", "fit.nc"))
    job.frame.to_csv(answers, index=False)
    assert (
        main(["gold", answers, "--model", VOTE, "-n", "80", "--by", "system", "--out", gold]) == 0
    )
    picked = pd.read_csv(gold, index_col="item").assign(label=job.truth)
    picked.to_csv(gold)
    common = [answers, "--model", VOTE, "--gold", gold]
    assert main(["fit", *common, "--keep", "system,prompt", "--save", saved]) == 0
    assert np.nansum(cp.load(saved).data.gold_weight) == pytest.approx(picked["gold_weight"].sum())
    job.frame[::3].to_csv(groups := tmp_path / "groups.csv", index=False)
    expected = cp.contrasts(fitted(job, picked), "system", "prompt")
    for source in (common, [saved, "--load"], [*common, "--groups", str(groups)]):
        capsys.readouterr()
        assert main(["contrasts", *source, "--by", "system", "--within", "prompt"]) == 0
        found = pd.read_csv(io.StringIO(capsys.readouterr().out))
        assert list(found) == [*expected, "about"]
        np.testing.assert_allclose(found["low"], expected["low"], atol=1e-4)
    assert main(["shares", *common, "--by", "system", "--of", "mean"]) == 0
    assert capsys.readouterr().out.startswith("system,mean,low,high,votes,about")
    assert main(["stand-in", answers, "--test", "0"]) == 0
    assert "verdict" in capsys.readouterr().out


def crowd_with(accuracy, items=400, seed=0):
    rng = np.random.default_rng(seed)
    item, worker = np.indices((items, 4)).reshape(2, -1)
    is_wrong = rng.random(len(item)) > np.where(worker == 0, accuracy, 0.85)
    said = (rng.random(items) < 0.5)[item] ^ is_wrong
    return pd.DataFrame({"item": item, "worker": worker, "label": said * 1})


def test_a_worker_who_is_worse_by_the_margin_seldom_passes():
    worse = 0.85 - 0.05 / 1.4  # kappa is (2 p - 1) (2 q - 1)
    rows = pd.concat(cp.stand_in(crowd_with(worse, seed=x), 0) for x in range(60))
    assert rows["difference"].mean() == pytest.approx(-0.05, abs=0.012)
    assert np.mean(rows["verdict"] == "can stand in") <= 0.05
    assert cp.stand_in(crowd_with(0.85, 4000), 0)["verdict"][0] == "can stand in"
    assert cp.stand_in(crowd_with(0.7), 0)["verdict"][0] == "worse"


def test_neither_a_constant_answer_nor_a_few_items_pass():
    frame = crowd_with(1)
    frame["label"] = (frame["item"] < 12) & (frame["worker"] > 0) & (frame.index % 9 > 0)
    assert cp.stand_in(frame, 0)["verdict"][0] == "worse"
    few = frame[:40].assign(label=lambda x: x["item"] % 2)
    assert cp.stand_in(few, 0)["verdict"][0] == "undecided"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: cp.class_shares(fit, by="sistem"), "Did you mean 'system'"),
        (lambda fit: cp.class_shares(fit, by=[1, 2]), "Series indexed by item"),
        (lambda fit: cp.class_shares(fit, by=pd.Series(["a", "b"], [0, 0])), "two values"),
        (lambda fit: cp.contrasts(fit, "prompt"), "2 to 100 groups"),
        (lambda fit: cp.contrasts(fit, "system", "system"), "No two groups share"),
        (lambda fit: cp.next_gold(fit), "either n"),
        (lambda fit: cp.next_gold(fit, width=0), "above 0"),
        (lambda fit: cp.stand_in(fit, 0, against=[1]), "two others"),
    ],
)
def test_bad_input_is_named(job, call, message):
    with pytest.raises(cp.InputError, match=message):
        call(fitted(job))


def test_a_weight_that_is_no_number_is_refused(job):
    gold = pd.DataFrame({"item": [0, 1], "label": [0, 1], "gold_weight": ["1.5", "-2"]})
    with pytest.raises(cp.InputError, match="'-2'"):
        cp.read(job.frame, gold=gold)
