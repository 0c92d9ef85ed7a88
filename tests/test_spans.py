"""Models of spans: against enumeration, against their programs, and the contract of every entry."""

import functools
import itertools
from dataclasses import replace

import arviz as az
import jax
import numpy as np
import pandas as pd
import pytest
from designs.spans import as_tags, crowd
from numpyro.infer.util import log_density
from scipy.special import gammaln, logsumexp

import crowdppl as cp
from crowdppl.data import spans as container
from crowdppl.inference.programs.tracing import sites_of
from crowdppl.numerics import lattice

pytestmark = pytest.mark.usefixtures("unoptimised")

ENTRIES = cp.zoo().query("task == 'span'").index.tolist()
CHAINS = ["hmm-crowd", "bsc"]
TABLE, TRUTH = crowd(np.random.default_rng(0), 150, 8, 5, types=2, slack=0.05)
TAGS = as_tags(TABLE, 25)
COLUMNS = ["item", "worker", "start", "end", "label"]


@functools.cache
def fitted(name=None):
    return cp.fit(cp.read_spans(TAGS), name)


def tiny():
    """Items of unequal lengths, of which the last is gold."""
    said = {
        ("a", "u"): "B-x I-x O B-y",
        ("a", "v"): "O B-x B-y I-y",
        ("b", "u"): "B-y B-y",
        ("b", "w"): "B-y I-y",
        ("c", "v"): "O B-x I-x",
    }
    rows = [(*who, *x) for who, tags in said.items() for x in enumerate(tags.split())]
    table = pd.DataFrame(rows, columns=["item", "worker", "position", "label"])
    return cp.read_spans(table, gold={"c": [(0, 2, "y")]})


def paths(name, sites, data, item, workers=(0, 1, 2)):
    """The log joint of each legal tagging of an item, written out from the papers."""

    def step(outside, inside, previous, tag):
        if tag and tag % 2 == 0:
            return inside[previous - 1][-1] if previous in (tag - 1, tag) else 0.0
        return (inside[previous - 1] if previous else outside)[(tag + 1) // 2]

    def answer(worker, previous, tag, true):
        if name == "bsc":
            return step(
                sites["outside"][worker, true], sites["inside"][worker, :, true], previous, tag
            )
        accuracy = sites["accuracy"][worker, true]
        return accuracy if tag == true else (1 - accuracy) / 4

    joint, gold = {}, data.subset([item]).gold
    for path in itertools.product(range(5), repeat=data.length[item]):
        terms = [
            step(sites["opening"], sites["transition"], *x) for x in itertools.pairwise([0, *path])
        ]
        for worker in workers:
            tags = data.label[(data.item == item) & (data.worker == worker)]
            terms += map(answer, [worker] * len(tags), [0, *tags], tags, path)
        if min(terms) > 0 and (gold[0] < 0 or [*gold] == [*path]):
            joint[path] = np.log(terms).sum()
    return pd.Series(list(joint.values()), pd.Index(list(joint), tupleize_cols=False))


@pytest.mark.parametrize("name", CHAINS)
def test_program_and_engine_match_enumeration(name):
    fit, rng = cp.fit(data := tiny(), name), np.random.default_rng(0)
    sites = {x: rng.uniform(0.1, 0.9, y.shape) for x, y in fit.posterior.estimates.items()}
    sites = {x: y if x == "accuracy" else y / y.sum(-1, keepdims=True) for x, y in sites.items()}
    fit = replace(fit, posterior=replace(fit.posterior, estimates=sites, factors={}))
    joints = [paths(name, sites, data, item) for item in range(3)]
    totals = list(map(logsumexp, joints))
    np.testing.assert_allclose(fit.draws().log_likelihood("item")[0], totals, rtol=1e-4)

    readings = sorted({*zip(data.item, data.worker, strict=True)})
    others = [
        totals[i] - logsumexp(paths(name, sites, data, i, {0, 1, 2} - {j})) for i, j in readings
    ]
    np.testing.assert_allclose(fit.draws().log_likelihood("answer")[0], others, rtol=1e-4)

    for first, stop, kind, probability, _ in fit.truth.beliefs.tolist():
        item = data.item_of(first)
        start, end = np.array([first, stop]) - data.first_token[item]
        tags = (2 * kind - 1, *[2 * kind] * (end - start - 1))
        has = [x[start:end] == tags and x[end : end + 1] != (2 * kind,) for x in joints[item].index]
        assert probability == pytest.approx(
            np.exp(joints[item][has] - totals[item]).sum(), abs=1e-5
        )


@pytest.mark.parametrize("name", CHAINS)
def test_the_bound_rises_and_is_the_programs(name):
    """With every item gold, mean field is exact: its bound is log p(answers, sites) - log q."""
    assert np.diff(fitted(name).objective).min() > -0.05
    data = replace(tiny(), gold=np.int32([1, 2, 0, 3, 3, 4, 3, 4, 0]))
    posterior = (fit := cp.fit(data, name)).posterior
    log_q = 0
    for factor in posterior.factors.values():
        means = factor / factor.sum(axis=-1, keepdims=True)
        log_q += (
            np.sum((factor - 1) * np.log(means) - gammaln(factor)) + gammaln(factor.sum(-1)).sum()
        )
    log_joint = jax.jit(lambda x: log_density(fit.model, (data,), {}, x)[0])(posterior.estimates)
    assert fit.objective[-1] == pytest.approx(float(log_joint - log_q), abs=0.01)


@pytest.mark.slow
def test_a_chain_recovers_what_it_simulated():
    data, truth, parameters = cp.simulate("bsc", items=300, workers=6, classes=2)
    fit = cp.fit(data, "bsc")
    assert cp.metrics.score(fit, truth)["f1"] > 0.9
    assert cp.metrics.score(fit, truth)["ece"] < 0.03
    np.testing.assert_allclose(fit.parameters["transition"], parameters["transition"], atol=0.15)
    assert cp.check(fit, draws=40)["outside"].mean() < 0.3


def test_parts_and_cuts_change_nothing(monkeypatch):
    whole = fitted().to_frame()
    monkeypatch.setattr(container, "BLOCK_ENTRIES", 20_000)
    monkeypatch.setattr(lattice, "LONGEST", 10)
    data = cp.read_spans(TAGS)
    assert len([*data.parts()]) > 2
    both = whole.reset_index().merge(cp.fit(data).to_frame(), on=[*COLUMNS[:1], *COLUMNS[2:]])
    assert len(both) > 0.98 * len(whole)
    assert abs(both["probability_x"] - both["probability_y"]).mean() < 0.01


@pytest.mark.parametrize("name", ENTRIES)
def test_every_entry_finds_legal_spans_in_any_order_of_rows(name):
    fit = fitted(name)
    table = fit.to_frame()
    assert [*table] == ["start", "end", "label", "probability"]
    assert table["probability"].between(0, 1).all()
    assert (table["start"] >= table.groupby("item")["end"].shift(fill_value=0)).all()
    assert fit.labels.index.equals(fit.data.items)
    assert cp.metrics.score(fit, TRUTH)["f1"] > 0.7
    assert cp.fit(cp.read_spans(TAGS.sample(frac=1, random_state=0)), name).to_frame().equals(table)


@pytest.mark.parametrize("name", ENTRIES)
def test_every_entry_keeps_gold_predicts_and_is_saved(name, tmp_path):
    gold = {0: [(1, 4, "t1"), (4, 5, "t1")], 1: []}
    fit = cp.fit(cp.read_spans(TAGS[TAGS["item"] < 120], gold=gold), name)
    assert fit.labels[[0, 1]].to_dict() == gold
    assert (fit.to_frame().loc[0, "probability"] == 1).all()
    new = TAGS[TAGS["item"] >= 120].replace({"worker": {0: 99}})
    predicted, usual = fit.predict(new), fitted(name).to_frame().loc[120:]
    assert len(
        predicted.reset_index().merge(usual, on=["item", "start", "end", "label"])
    ) > 0.8 * len(usual)
    fit.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    assert loaded.to_frame().equals(fit.to_frame())
    assert loaded.predict(new).equals(predicted)
    assert loaded.workers.equals(fit.workers)
    assert repr(loaded) == repr(fit)
    assert fit.predict(new.assign(label="O")).empty
    with pytest.raises(cp.InputError, match="not 'other'"):
        fit.predict(new.replace({"B-t0": "B-other"}))


@pytest.mark.parametrize("name", ENTRIES)
@pytest.mark.parametrize("workers", [1, 3])
def test_a_few_answers_are_enough(name, workers):
    rows = [("a", worker, 0, 4, "x") for worker in range(workers)] + [("b", 0, None, None, None)]
    fit = cp.fit(cp.read_spans(pd.DataFrame(rows, columns=COLUMNS)), name)
    assert fit.labels["b"] == []
    assert fit.labels["a"] == [(0, 4, "x")] or (workers == 1 and name in CHAINS)
    assert fit.workers["labels"].tolist() == [2, 1, 1][:workers]


def test_the_default_beats_the_vote_and_is_calibrated():
    default, vote = (cp.metrics.score(fitted(x), TRUTH) for x in (None, "token-vote"))
    assert default["f1"] > vote["f1"] + 0.03
    assert default["ece"] < 0.12


def test_the_default_covers_long_spans_with_loose_edges():
    table, truth = crowd(np.random.default_rng(0), 60, 20, 6, 1, 10, 2, 150, 0.12)
    default, *others = (
        cp.metrics.score(cp.fit(cp.read_spans(table), x), truth)
        for x in (None, "token-vote", "bsc")
    )
    assert default["relaxed_f1"] > max(x["relaxed_f1"] for x in others) + 0.02
    assert default["ece"] < 0.12


def test_a_rules_silence_is_no_vote():
    rows = [("a", "long", 0, 3, "x"), ("a", "short", 1, 3, "x"), ("a", "rare", 5, 6, "y")]
    table = as_tags(pd.DataFrame([*rows, ("a", "mute", None, None, None)], columns=COLUMNS), 8)
    data = cp.read_spans(table, abstain="O")
    assert cp.fit(data).labels["a"] == [
        (0, 3, "x"),
        (5, 6, "y"),
    ]
    renamed = cp.read_spans(table.replace({"O": "ABS"}), abstain="ABS")
    assert cp.fit(renamed).to_frame().equals(cp.fit(data).to_frame())
    vetoed = table.replace({"O": "ABS"}).assign(
        label=lambda x: x["label"].mask(x["position"] == 7, "O")
    )
    with pytest.warns(cp.DataWarning, match="silence too"):
        assert cp.fit(cp.read_spans(vetoed, abstain="ABS")).labels.equals(cp.fit(data).labels)
    assert (5, 6, "y") in cp.fit(data, "token-vote").labels["a"]
    assert (5, 6, "y") not in cp.fit(cp.read_spans(table), "token-vote").labels["a"]
    assert "abstain='O'" in str(cp.fit(cp.read_spans(table)).diagnose())
    with pytest.raises(cp.InputError, match="takes O for an answer"):
        cp.fit(data, "bsc")


def test_gold_teaches_about_the_workers():
    """The two disagree on every type, and only gold says who is right."""
    rows = [(i, j, 1, 2, "xy"[(i + j) % 2]) for i in range(60) for j in range(2)]
    table = as_tags(pd.DataFrame(rows, columns=COLUMNS), 4)
    for right in range(2):
        truth = {i: [(1, 2, "xy"[(i + right) % 2])] for i in range(60)}
        fit = cp.fit(cp.read_spans(table, gold={i: truth[i] for i in range(20)}))
        assert fit.labels.to_dict() == truth


def test_scores_workers_and_agreement_by_hand():
    rows = [("a", w, 0, 4, "x") for w in "uv"] + [("a", "w", 0, 2, "x"), ("a", "w", 6, 7, "y")]
    rows += [("b", w, 2, 3, "y") for w in "uvw"]
    data = cp.read_spans(as_tags(pd.DataFrame(rows, columns=COLUMNS), 8))
    fit = cp.fit(data, "token-vote")
    score = cp.metrics.score(fit, {"a": [(0, 2, "x"), (5, 6, "x")], "b": [(2, 3, "y")]})
    # Relaxed precision is 3/4 and recall 2/3. The scores are 2/3 for a miss, and 1 for a hit.
    np.testing.assert_allclose(score, [1 / 2, 1 / 3, 2 / 5, 12 / 17, 1 / 3])
    worker = fit.workers.loc["w"]
    assert worker[["labels", "spans", "precision", "recall"]].tolist() == [2, 3, 1 / 3, 1 / 2]
    assert worker["recall_low"] < 0.5 < worker["recall_high"]
    table = cp.agreement(data)
    assert table.loc["f1", "value"] == pytest.approx(8 / 14)
    assert table.loc["percent", "value"] == pytest.approx(14 / 16)
    assert cp.agreement(data, "class").loc[("y", "f1"), "value"] == pytest.approx(6 / 8)


def test_review_and_draws_follow_the_probabilities():
    queue = cp.review(fitted())
    assert queue["confidence"].is_monotonic_increasing
    assert {*queue["chosen"]} == {True, False}
    draws = fitted().draw_truth(400)
    assert abs(draws.mean(axis=1).to_numpy() - fitted().truth.beliefs["probability"]).mean() < 0.02
    spans = draws[draws[0]].reset_index()
    assert (spans["start"] >= spans.groupby("item")["end"].shift(fill_value=0)).all()


def test_the_report_marks_spans_and_escapes_the_text(tmp_path):
    text = "See <script>alert(1)</script> & <b>Ann</b> here"
    rows = [("<i>", f"<u>{j}", 35, 38 + j, "<em>", text) for j in range(3)]
    cp.report(
        cp.fit(cp.read_spans(pd.DataFrame(rows, columns=[*COLUMNS, "text"]))), tmp_path / "a.html"
    )
    page = (tmp_path / "a.html").read_text()
    assert '<span class="name">Ann</span> <small class="name">&lt;em&gt;' in page
    assert not any(x in page for x in ("<script>alert", "<i>", "<u>", "<em>", "<b>Ann"))


@pytest.mark.parametrize("name", CHAINS)
def test_a_program_declares_its_axes(name):
    fit = fitted(name)
    for site in sites_of(fit.program, fit.data).values():
        assert site.shape == tuple(len(fit.data.coordinates()[axis]) for axis in site.axes)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
def test_arviz_and_compare():
    data = fitted().data.subset(range(20))
    fits = {name: cp.fit(data, name) for name in CHAINS}
    assert cp.compare(fits, folds=2).index[0] == "bsc"
    tree = cp.fit(data).to_arviz()
    assert tree.posterior["inside"].dims[2:] == ("worker", "previous_tag", "true_tag", "move")
    assert np.isfinite(az.loo(tree).elpd)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::crowdppl.ConvergenceWarning")
def test_nuts_agrees_with_mean_field():
    data = fitted().data.subset(range(20))
    fast = cp.fit(data, "hmm-crowd")
    exact = cp.fit(
        data, "hmm-crowd", method="nuts", draws=60, warmup=40, chains=1, max_tree_depth=3
    )
    for name, value in exact.parameters.items():
        assert abs(value - fast.parameters[name]).mean() < 0.03
