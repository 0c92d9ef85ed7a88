"""The decisions, against closed forms and against crowds whose truth is known."""

import io
import itertools
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import CASES, ROOT, accuracy, from_tables, simulated, table
from scipy.special import logit
from scipy.stats import entropy
from studies.decisions.replay import Market, advised

import crowdppl as cp
from crowdppl.cli import main

FAULTS = ["spammer", "adversary", "biased", "copy"]


def coin(right, k=2):
    return right * np.eye(k) + (1 - right) * (1 - np.eye(k)) / (k - 1)


def known_fit(frame, abilities, prevalence=(0.5, 0.5), **reading):
    model = cp.models.OneCoin(ability=np.array(abilities), prevalence=np.array(prevalence))
    return cp.fit(cp.read(frame, **reading), model)


def weights_of(rows):
    return rows[rows["source"] == "answer"].set_index("worker")["weight"]


@pytest.fixture(scope="module")
def fit(data):
    return cp.fit(data)


@pytest.fixture(scope="module")
def judges():
    """Seven judges, of whom some repeat another."""
    frame, truth = simulated([0.8, 0.8, 0.8, 0.8, 0.7], items=500, seed=3)
    copies = [frame[frame["worker"] == "w04"].assign(worker=name) for name in ("c1", "c2")]
    return cp.fit(pd.concat([frame, *copies])), truth


@pytest.fixture(scope="module")
def tag_fit():
    return cp.fit(cp.read_tags(ROOT / "examples" / "scenes.csv"), "majority-vote")


@pytest.mark.parametrize("n_workers", [4, 14])
def test_weights_are_log_likelihood_ratios_where_answers_are_independent(n_workers):
    abilities = np.linspace(0.35, 0.8, n_workers)
    frame, _ = simulated(abilities, items=6)
    rows = cp.explain(known_fit(frame, abilities, (0.7, 0.3)), frame["item"].unique())
    for item, own in rows.groupby("item"):
        label, said = own["label"].iloc[0], frame[frame["item"] == item].set_index("worker")
        sign = np.where(said.sort_index()["label"] == label, 1, -1)
        answers = own[own["source"] == "answer"].set_index("worker").sort_index()
        assert answers["weight"].to_numpy() == pytest.approx(sign * logit(abilities), abs=1e-3)
        assert answers["votes"].tolist() == sign.tolist()
        assert answers["answer"].tolist() == said.sort_index()["label"].tolist()
        assert own["weight"].iloc[0] == pytest.approx(logit(0.7 if label == "no" else 0.3), 1e-3)


def test_weights_are_the_shapley_values_of_the_defaults_own_predictions(judges):
    fit, item = judges[0], "i0001"
    said = fit.data.to_frame().query("item == @item")
    rows = cp.explain(fit, item)
    label, runner_up = rows[["label", "runner_up"]].iloc[0]
    workers = said["worker"].tolist()
    subsets = [frozenset(x) for n in range(1, 8) for x in itertools.combinations(workers, n)]
    parts = [said[said["worker"].isin(x)].assign(item=at) for at, x in enumerate(subsets)]
    predicted = fit.predict(cp.read(pd.concat(parts), classes=["no", "yes"]))
    odds = dict(zip(subsets, np.log(predicted[label] / predicted[runner_up]), strict=True))
    odds[frozenset()] = rows["weight"].iloc[0]
    expected = dict.fromkeys(workers, 0.0)
    for order in itertools.permutations(workers):
        for at, worker in enumerate(order):
            expected[worker] += odds[frozenset(order[: at + 1])] - odds[frozenset(order[:at])]
    assert weights_of(rows).to_dict() == pytest.approx(
        {x: y / 5040 for x, y in expected.items()}, abs=1e-4
    )


def test_three_copies_weigh_about_as_much_as_one_answer(judges):
    fit = judges[0]
    rows = cp.explain(fit, fit.data.items[:60])
    typical = rows.assign(size=rows["weight"].abs()).groupby("worker")["size"].mean()
    assert typical[["w04", "c1", "c2"]].sum() == pytest.approx(logit(0.7), rel=0.35)
    sums = rows.groupby("item")["weight"].sum()
    assert sums.to_numpy() == pytest.approx(logit(fit.probabilities.max(axis=1)[:60]), abs=1e-3)


def test_gold_repeats_and_tags_are_explained(tag_fit):
    rows = [(1, 7, "a"), (1, 7, "a"), (1, 7, "b"), (1, 8, "a"), (2, 8, "a")]
    fit = known_fit(table(rows), [0.8, 0.8], gold={2: "b"})
    repeated, gold = cp.explain(fit, 1).set_index("worker").loc[7], cp.explain(fit, 2)
    assert repeated["answer"] == "a|b"
    assert [repeated["votes"], repeated["weight"]] == pytest.approx([1 / 3, logit(0.8) / 3], 1e-3)
    assert gold[["source", "weight", "label", "vote"]].iloc[-1].tolist() == [
        "gold",
        np.inf,
        "b",
        "a",
    ]

    rows = cp.explain(tag_fit, "photo001").query("source == 'answer'")
    assert set(rows.index.get_level_values("tag")) == set(tag_fit.data.tags)
    assert (np.sign(rows["weight"]) == np.where(rows["answer"] == rows["label"], 1, -1)).all()


def test_review_finds_the_wrong_labels_first(fit, crowd):
    rows = cp.review(fit, below=1)
    wrong = rows["label"] != crowd[1][rows.index]
    assert wrong[:30].sum() >= 0.7 * wrong.sum() > 0
    assert rows["errors_found"].iloc[-1] == pytest.approx(1)
    assert set(cp.review(fit).index) == set(fit.data.items[fit.probabilities.max(axis=1) < 0.8])


def test_review_gives_reasons_and_doubts_contradicted_gold():
    said = {"tie": "-ab", "outvoted": "abb", "lone": "-a-", "bad gold": "aaa", "good gold": "aab"}
    rows = [(x, j, y) for x, text in said.items() for j, y in enumerate(text) if y != "-"]
    fit = known_fit(table(rows), [0.85, 0.6, 0.6], gold={"bad gold": "b", "good gold": "a"})
    found = cp.review(fit)
    assert found["reason"].to_dict() == {
        "bad gold": "gold contradicted",
        "tie": "tie",
        "lone": "few answers",
        "outvoted": "against the vote",
    }
    assert found["confidence"].tolist() == pytest.approx([4 / 55, 0.5, 0.6, 68 / 95], abs=1e-3)


@pytest.mark.parametrize("model", ["calibrated", "majority-vote"])
def test_each_fault_is_named_whatever_the_model(model):
    leaning = (coin(0.85, 3) + np.eye(3)[2]) / 2
    tables = [coin(x, 3) for x in (0.9, 0.85, 0.8, 0.75, 0.6)]
    tables += [np.tile([0.2, 0.7, 0.1], (3, 1)), np.roll(coin(0.9, 3), 1, axis=1), leaning]
    frame, _ = from_tables(tables, 300, "abc", seed=1)
    frame = pd.concat([frame, frame[frame["worker"] == "w03"].assign(worker="twin")])
    found = cp.audit(cp.fit(frame, model))
    faulty = {"w05": "spammer", "w06": "adversary", "w07": "biased", "w03": "copy", "twin": "copy"}
    assert found["verdict"][:5].to_dict() == faulty
    assert (found["verdict"][5:] == "sound").all()
    assert found["leans_to"].dropna().to_dict() == {"w07": "c"}
    assert found["copy_of"].dropna().to_dict() == {"w03": "twin", "twin": "w03"}
    assert (found["certainty"] >= 0.9).all()


def test_a_copy_is_found_in_a_sparse_crowd_and_a_clique_in_a_small_one(judges):
    frame, _ = simulated([0.75] * 30, items=1000, per_item=3)
    frame = pd.concat([frame, frame[frame["worker"] == "w03"].assign(worker="twin")])
    for fit, copies in [(cp.fit(frame), {"w03", "twin"}), (judges[0], {"w04", "c1", "c2"})]:
        assert set(cp.audit(fit).query("verdict == 'copy'").index) == copies


@pytest.mark.parametrize(
    ("accuracies", "items", "per_item"),
    [
        (np.linspace(0.6, 0.95, 600), 400, 4),  # under three answers a worker
        (np.linspace(0.6, 0.95, 60), 400, 4),
        ([1, 1, 0.99, 0.7, 0.7, 0.7], 300, None),  # experts agree because they are right
        ([0.97] * 6, 300, None),
    ],
)
def test_honest_workers_are_not_accused(accuracies, items, per_item):
    for seed in range(2):
        frame, _ = simulated(accuracies, items, per_item=per_item, seed=seed)
        assert cp.audit(cp.fit(frame, "majority-vote"))["verdict"].isin(FAULTS).mean() <= 0.005


def test_adversaries_who_agree_are_no_copies_and_a_majority_of_spammers_hides_no_one():
    found = cp.audit(cp.fit(CASES / "adversaries.csv"))["verdict"]
    assert found.tolist() == ["adversary"] * 4 + ["sound"] * 6
    found = cp.audit(cp.fit(CASES / "spammers.csv"))
    is_good = found.index.str.startswith("good")
    assert (found["verdict"][is_good] == "sound").all()
    assert found["p_spammer"][~is_good].median() > 0.7


def test_a_worker_whom_nobody_can_check_is_unclear(crowd):
    alone = table([(f"own{at}", "hermit", "ant") for at in range(50)])
    found = cp.audit(cp.fit(pd.concat([crowd[0], alone]), "majority-vote"))
    assert found.loc["hermit", "verdict"] == "unclear"


def test_a_worker_who_ticks_at_random_is_a_spammer(tag_fit):
    frame = tag_fit.data.to_frame()
    noise = frame[frame["worker"] == "w1"].assign(worker="dice")
    noise["value"] = np.random.default_rng(0).integers(2, size=len(noise))
    found = cp.audit(cp.fit(cp.read_tags(pd.concat([frame, noise])), "majority-vote"))
    assert found.loc["dice", "verdict"] == "spammer"


def skewed_crowd(seed, items=600):
    """A fifth of the items are positive, and the workers often see positives that are not there."""
    rng = np.random.default_rng(seed)
    truth = rng.random(items) < 0.2
    item, worker = np.arange(items).repeat(5), rng.random((items, 20)).argsort()[:, :5].ravel()
    ticks = np.where(
        truth[item], rng.uniform(0.8, 0.95, 20)[worker], rng.uniform(0.15, 0.35, 20)[worker]
    )
    return table({"item": item, "worker": worker, "label": rng.random(len(item)) < ticks}), truth


def test_the_interval_covers_the_share_that_the_votes_miss():
    rows = []
    for seed in range(20):
        frame, truth = skewed_crowd(seed)
        rows.append(cp.class_shares(cp.fit(frame, "majority-vote")).loc[True] - truth.mean())
    errors = pd.DataFrame(rows)
    assert np.mean((errors["share_low"] <= 0) & (errors["share_high"] >= 0)) >= 0.8
    assert errors["share_high"].median() < errors["votes"].median()
    assert errors["share"].abs().mean() < 0.02 < errors["labelled"].mean() < errors["votes"].mean()


@pytest.mark.slow
@pytest.mark.parametrize(("method", "least"), [("gibbs", 0.85), ("mean-field", 0.8)])
def test_shares_from_draws_cover_under_the_models_own_prior(method, least):
    covered, options = [], {"chains": 1, "warmup": 200, "draws": 600} if method == "gibbs" else {}
    for seed in range(60):
        rng = np.random.default_rng(seed)
        truth = (rng.random(300) < rng.random()).astype(int)
        item, worker = np.arange(300).repeat(3), rng.random((300, 10)).argsort()[:, :3].ravel()
        is_right = rng.random(900) < rng.beta(4, 1, (10, 2))[worker, truth[item]]
        frame = table({"item": item, "worker": worker, "label": truth[item] == is_right})
        with warnings.catch_warnings(action="ignore", category=cp.ConvergenceWarning):
            row = cp.class_shares(cp.fit(frame, "dawid-skene", method=method, **options)).loc[True]
        covered.append(row["share_low"] <= truth.mean() <= row["share_high"])
    assert least <= np.mean(covered) <= 0.95


@pytest.mark.slow
def test_the_share_stays_unbiased_in_a_large_crowd_of_light_workers():
    rng, items, workers = np.random.default_rng(0), 20_000, 1500
    truth, item = rng.random(items) < 0.2, np.arange(items).repeat(5)
    worker = rng.integers(workers, size=len(item))
    right = rng.uniform(0.6, 0.92, workers)[worker] + np.where(truth[item], -0.08, 0.06)
    frame = table(
        {"item": item, "worker": worker, "label": truth[item] ^ (rng.random(len(item)) > right)}
    )
    shares = cp.class_shares(cp.fit(frame, "majority-vote"), 0.99).loc[True]
    assert shares["share_low"] < truth.mean() < shares["share_high"] < shares["votes"]
    assert shares["share"] == pytest.approx(truth.mean(), abs=0.006)


def test_flawless_workers_leave_only_the_doubt_of_sampling():
    frame, truth = simulated([1] * 5, items=400)
    fit, share = cp.fit(frame, "majority-vote"), np.mean(truth == "yes")
    these, everything = (cp.class_shares(fit, population=x).loc["yes"] for x in (False, True))
    assert these[:3].tolist() == pytest.approx([share] * 3, abs=0.003)
    margin = 1.645 * np.sqrt(share * (1 - share) / 400)
    assert everything["share_high"] - share == pytest.approx(margin, abs=0.003)


def test_shared_errors_widen_the_interval_and_gold_narrows_it_again():
    frame, truth = simulated([0.9] * 7, items=1500)
    clean = cp.class_shares(cp.fit(frame, "majority-vote")).loc["yes"]
    tricky = truth.index[(truth == "yes") & (np.arange(1500) % 4 == 0)]
    fooled = frame["item"].isin(tricky) & (np.random.default_rng(0).random(len(frame)) < 0.6)
    frame.loc[fooled, "label"] = "no"
    alone, with_gold = (
        cp.class_shares(cp.fit(cp.read(frame, gold=gold), "majority-vote")).loc["yes"]
        for gold in (None, truth.sample(400, random_state=0))
    )
    share = np.mean(truth == "yes")
    assert alone["share_high"] - alone["share"] > 5 * (clean["share_high"] - clean["share"])
    assert with_gold["share_low"] < share < with_gold["share_high"] < with_gold["share_low"] + 0.07
    assert with_gold["labelled"] < with_gold["share_low"]


def test_tags_have_a_share_each():
    rng = np.random.default_rng(0)
    truth = rng.random((500, 3)) < [0.05, 0.3, 0.6]
    item, worker, tag = np.indices((500, 4, 3)).reshape(3, -1)
    value = rng.random(len(item)) < np.where(truth[item, tag], 0.7, 0.05)
    frame = pd.DataFrame({"item": item, "worker": worker, "tag": tag, "value": value.astype(int)})
    shares = cp.class_shares(cp.fit(cp.read_tags(frame), "majority-vote"), 0.99)
    assert (shares["share_low"] < truth.mean(0)).all() and (
        truth.mean(0) < shares["share_high"]
    ).all()
    assert shares["votes"].iloc[2] < shares["share_low"].iloc[2]


def test_information_is_that_of_a_noisy_channel():
    abilities = [0.9, 0.8, 0.8, 0.7]
    frame, _ = simulated(abilities, items=3000)
    frame = pd.concat([frame, table([("open", "w01", "no"), ("open", "w02", "yes")])])
    fit = known_fit(frame, abilities)
    for worker, right in {"w00": 0.9, "w03": 0.7}.items():
        advice = cp.next_labels(fit, by="information", workers=worker)
        assert advice.index.tolist() == ["open"]
        bits = 1 - entropy([right, 1 - right], base=2)
        assert advice["information"].iloc[0] == pytest.approx(bits, rel=0.05)
        assert advice["gain"].iloc[0] == pytest.approx(right - 0.5, rel=0.25)


@pytest.mark.parametrize("by", ["gain", "information"])
def test_a_batch_is_new_spread_out_and_spares_gold_and_spammers(by):
    frame, truth = simulated([0.5, *np.linspace(0.7, 0.95, 19)], items=600, per_item=3)
    fit = cp.fit(cp.read(frame, gold=truth[:10]))
    advice = cp.next_labels(fit, 100, by=by)
    named = advice.dropna().reset_index()
    assert len(advice) == 100 and advice[by].is_monotonic_decreasing
    assert named.merge(frame, on=["item", "worker"]).empty
    assert not named.duplicated(["item", "worker"]).any()
    assert not advice.index.isin(truth.index[:10]).any()
    assert "w00" not in set(named["worker"]) and named["worker"].value_counts().max() == 10
    assert advice.index.nunique() > 50
    assert accuracy(fit, truth[advice.index]) < accuracy(fit, truth) - 0.15
    one_each = cp.next_labels(fit, 100, workers=["w18", "w19"], per_worker=1)
    assert sorted(one_each["worker"]) == ["w18", "w19"]


def test_the_copy_of_a_worker_who_answered_is_not_asked(judges):
    frame = judges[0].data.to_frame()
    fit = cp.fit(frame[(frame["worker"] != "c1") | (frame["item"] > "i0100")])
    assert cp.next_labels(fit, workers="c1", min_gain=0).empty
    assert cp.next_labels(fit)["worker"].isna().all()


def test_advice_stops_when_labels_are_settled_but_not_before_answers_overlap():
    settled, lone = (simulated([0.97] * 12, per_item=n)[0] for n in (7, 1))
    assert len(cp.next_labels(cp.fit(settled))) < 5
    for model in ("calibrated", "majority-vote"):
        assert len(cp.next_labels(cp.fit(lone, model))) == 100


def test_tags_are_asked_where_workers_differ(tag_fit):
    advice = cp.next_labels(tag_fit, 20)
    doubt = (0.5 - abs(tag_fit.probabilities - 0.5)).sum(axis=1)
    assert doubt[advice.index].mean() > doubt.quantile(0.75)
    assert advice.reset_index().astype(object).merge(tag_fit.data.to_frame()).empty


def test_the_replay_cannot_see_unbought_answers_and_beats_even_allocation():
    frame, truth = simulated(np.linspace(0.55, 0.95, 20), items=400, per_item=8)
    market = Market(data := cp.read(frame))
    bought, fit, advice = next(x for x in advised(market, 0, "gain") if x[0].mean() > 0.3)
    other = Market(replace(data, label=np.where(bought, data.label, 1 - data.label)))
    again = cp.next_labels(
        other.fit(bought), len(advice), available=market.offers[~bought].to_frame(), min_gain=0
    )
    assert again.equals(advice)
    even = market.fit(np.array(market.even_order(0) < bought.sum()))
    assert accuracy(fit, truth) > accuracy(even, truth) + 0.02


def test_data_without_workers_get_what_needs_none(tmp_path):
    data = cp.PartialLabels(np.arange(4.0)[:, None], [["a"], ["a"], ["b"], ["a", "b"]])
    fit = cp.fit(data, cp.models.IPAL(spreading=0))
    assert cp.review(fit).index.tolist() == [3]
    assert cp.class_shares(fit)["share"].to_dict() == {"a": 0.625, "b": 0.375}
    for decision in (cp.explain, cp.audit, cp.next_labels):
        with pytest.raises(cp.InputError, match="no workers"):
            decision(fit)
    cp.report(fit, tmp_path / "report.html")
    assert "62.5%" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_mistakes_are_refused(fit):
    for call, words in [
        (lambda: cp.explain(fit, "nope"), "No item is named 'nope'"),
        (lambda: cp.review(fit, below=80), "between 0 and 1"),
        (lambda: cp.audit(fit, certainty=1), "between 0 and 1"),
        (lambda: cp.class_shares(fit, 90), "between 0 and 1"),
        (lambda: cp.next_labels(fit, 0), "whole number"),
        (lambda: cp.next_labels(fit, by="luck"), "Choose from"),
        (lambda: cp.next_labels(fit, workers=["nobody"]), "No worker is named"),
        (lambda: cp.next_labels(fit, available=[1]), "columns item and worker"),
        (lambda: cp.audit(cp.fit(CASES / "one_class.csv")), "one class"),
    ]:
        with pytest.raises(cp.InputError, match=words):
            call()


def test_commands_give_what_python_gives_from_a_file_or_a_saved_fit(capfd, crowd, fit, tmp_path):
    source, saved = tmp_path / "labels.csv", tmp_path / "fit.nc"
    crowd[0].to_csv(source, index=False)
    fit.save(saved)
    for command, options, expected in [
        ("explain", ["--items", "i0003", "i0001"], cp.explain(fit, ["i0003", "i0001"])),
        ("review", ["--below", "0.9"], cp.review(fit, 0.9)),
        ("audit", [], cp.audit(fit)),
        ("next", ["-n", "7", "--by", "information"], cp.next_labels(fit, 7, by="information")),
        ("shares", ["--population"], cp.class_shares(fit, population=True)),
    ]:
        for start in ([str(source)], [str(saved), "--load"]):
            assert main([command, *start, *options]) == 0
            written = pd.read_csv(io.StringIO(capfd.readouterr().out), index_col=0)
            numbers = expected.select_dtypes("number")
            assert written.index.tolist() == expected.index.tolist()
            np.testing.assert_allclose(written[numbers.columns], numbers, atol=1e-5)
    assert main(["audit", str(saved), "--load", "--model", "mace"]) == 2
    assert main(["audit", str(saved), "--load", "--out", str(saved)]) == 2
    assert main(["next", str(saved), "--load", "--min-gain", "1"]) == 0
    assert "stopped paying" in capfd.readouterr().err
