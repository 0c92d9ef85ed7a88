"""The contract of every model of boxes or masks, and each model against independent truth."""

import functools
import json

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from designs import regions
from scipy.special import expit

import crowdppl as cp
from crowdppl.cli import main

pytestmark = pytest.mark.usefixtures("unoptimised")

TASKS = {
    "box": (cp.read_boxes, *regions.boxes(items=30, workers=8, spammers=0.1)),
    "mask": (cp.read_masks, *regions.outlines(items=20, workers=8, spammers=0.1)),
}
ZOO = cp.zoo().query("task in @TASKS")["task"]
ENTRIES = [*ZOO.items(), *(("medoid", task) for task in TASKS)]
GENERATIVE = [("box-detection", "box"), ("staple", "mask")]
every_entry = pytest.mark.parametrize(("name", "task"), ENTRIES)


@functools.cache
def fitted(name, task):
    read, answers, _ = TASKS[task]
    return cp.fit(read(answers), name)


@every_entry
def test_the_truth_and_the_spammer_are_found_in_any_order_of_rows(name, task):
    (read, answers, truth), fit = TASKS[task], fitted(name, task)
    assert cp.metrics.score(fit, truth)["iou"] > 0.65
    workers = fit.workers
    assert workers["distance_low"][0] > workers["distance"][1:].max()
    shuffled = cp.fit(read(answers.sample(frac=1, random_state=0)), name)
    assert shuffled.to_frame().equals(fit.to_frame())
    assert cp.review(fit, below=1)["confidence"].is_monotonic_increasing


@every_entry
def test_gold_is_kept(name, task):
    read, answers, truth = TASKS[task]
    gold = truth[truth["item"] == 1].assign(item=0)  # another image's
    fit = cp.fit(read(answers, gold=gold), name)
    alone = cp.fit(read(gold.assign(worker=0)), "medoid")
    assert fit.data.iou(fit.truth.beliefs["answer"][0], alone.truth.beliefs["answer"][0]) == 1
    assert 0 not in cp.review(fit, below=1).index


@every_entry
def test_a_fit_predicts_and_so_does_its_saved_copy(name, task, tmp_path):
    fit, answers = fitted(name, task), TASKS[task][1]
    fit.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    assert loaded.to_frame().equals(fit.to_frame())
    assert loaded.workers.equals(fit.workers)
    assert repr(loaded) == repr(fit)
    pd.testing.assert_frame_equal(loaded.predict(answers), fit.to_frame())
    new = answers[answers["item"] < 3].replace({"worker": {1: 99}})
    assert loaded.predict(new).index.unique().tolist() == [0, 1, 2]


@every_entry
@pytest.mark.parametrize("rows", [1, 2], ids=["one answer", "nothing drawn"])
def test_tiny_data(name, task, rows, tmp_path):
    read, answers, _ = TASKS[task]
    tiny = answers[:1] if rows == 1 else answers.drop_duplicates(["item", "worker"])[:2].copy()
    if rows == 2:
        tiny[tiny.columns[2:]] = None
    fit = cp.fit(read(tiny), name)
    assert np.any(fit.labels[0]) == (rows == 1)
    assert fit.truth.columns()["confidence"].between(0, 1).all()
    cp.report(fit, tmp_path / "report.html")


@pytest.mark.parametrize("design", ["3 with spammers", "misses much", "shared decoys"])
def test_the_default_for_boxes_is_calibrated_and_no_share_of_votes_beats_it(design):
    answers, truth = regions.boxes(**regions.BOXES[design] | {"items": 60}, seed=1)
    fit = cp.fit(data := cp.read_boxes(answers))
    votes = [cp.fit(data, cp.models.BoxVote(share)) for share in (0.25, 0.5)]
    found, *plain = (cp.metrics.score(x, truth)["f1"] for x in (fit, *votes))
    assert found > max(plain) - 0.01
    assert found > min(plain)
    every = cp.fit(data, cp.models.BoxDetection(threshold=0)).to_frame()
    assert regions.calibration_error(every, truth) < 0.12


def test_gold_teaches_that_what_few_workers_see_does_not_count():
    answers, truth = regions.boxes(items=70, per_item=7, skill=0.5, spread=2)
    truth = cp.fit(cp.read_boxes(answers), cp.models.BoxVote(0.7)).to_frame().reset_index()
    known, rest = truth[truth["item"] < 20], truth[truth["item"] >= 20]
    before, after = (cp.fit(cp.read_boxes(answers, gold=x)) for x in (None, known))
    assert cp.metrics.score(after, rest)["f1"] > cp.metrics.score(before, rest)["f1"] + 0.02


def test_the_default_for_masks_outvotes_spammers_and_learns_from_gold():
    answers, truth = regions.outlines(**regions.OUTLINES["spammers"], seed=1)
    data = cp.read_masks(answers)
    found, plain = (cp.metrics.score(cp.fit(data, x), truth)["iou"] for x in (None, "mask-vote"))
    assert found > plain + 0.03
    praise = answers[answers["worker"] == 0].drop(columns="worker")
    assert (
        cp.fit(data).workers["error"][0]
        > 1
        > cp.fit(cp.read_masks(answers, gold=praise)).workers["error"][0]
    )


def test_a_crowd_that_is_split_over_what_to_outline_lowers_the_confidence():
    left, right = "0 0 9 0 9 9 0 9", "20 0 29 0 29 9 20 9"
    table = pd.DataFrame({"item": [*"aaaaabbbbb"], "worker": [*range(10)]})
    fit = cp.fit(cp.read_masks(table.assign(polygon=[left] * 8 + [right] * 2)))
    assert fit.to_frame()["area"].tolist() == [81, 81]
    assert cp.review(fit, below=0.9).index.tolist() == ["b"]


def test_patterns_give_what_pixels_give():
    """With more workers than one word has bits."""
    rng = np.random.default_rng(0)
    truth = rng.random((3, 1, 7, 9)) < 0.5
    pixels = truth ^ (rng.random((3, 70, 7, 9)) < rng.uniform(0.3, 0.5, (70, 1, 1)))
    table = pd.MultiIndex.from_product([range(3), range(70)], names=["task", "worker"]).to_frame(
        False
    )
    data = cp.read_masks(table.assign(segmentation=[*pixels.reshape(-1, 7, 9)]))
    assert np.array_equal([*cp.fit(data, "mask-vote").labels], pixels.mean(axis=1) >= 0.5)
    fit = cp.fit(data, cp.models.Staple(pixels=63), tol=1e-7)
    hit, reject = (
        np.array(fit.parameters[x])[:, None, None] for x in ("sensitivity", "specificity")
    )
    prior = pixels.mean(axis=(1, 2, 3), keepdims=True)
    ratios = np.log(np.where(pixels, hit / (1 - reject), (1 - hit) / reject))
    belief = expit(np.log(prior / (1 - prior)) + ratios.sum(axis=1, keepdims=True))
    assert np.array_equal([*fit.labels], belief[:, 0] > 0.5)
    expected = ((belief * pixels).sum(axis=(0, 2, 3)) + 4) / (belief.sum() + 5)
    np.testing.assert_allclose(hit.ravel(), expected, atol=1e-4)


@pytest.mark.parametrize(("name", "task"), GENERATIVE)
def test_the_engine_and_the_program_have_one_density(name, task):
    read, answers, truth = TASKS[task]
    fit = cp.fit(read(answers, gold=truth[truth["item"] < 3]), name)
    model, values = fit.model, fit.posterior.estimates
    traced = jax.jit(lambda data, x: model.log_prob(data, x, jnp))(fit.data, values)
    np.testing.assert_allclose(traced, model.log_prob(fit.data, values, np), rtol=1e-3, atol=1e-2)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
@pytest.mark.parametrize(("name", "site"), [("box-detection", "recall"), ("staple", "sensitivity")])
def test_a_generative_model_recovers_its_simulation_and_is_compared(name, site):
    given = {site: np.linspace(0.5, 0.95, 6), "objects": [4, 1, 1], "specificity": np.full(6, 0.9)}
    del given["objects" if name == "staple" else "specificity"]
    data, truth, _ = cp.simulate(name, items=60, workers=6, parameters=given)
    fit = cp.fit(data, name)
    assert abs(fit.workers[site] - given[site]).max() < 0.1
    assert cp.metrics.score(fit, truth)["iou"] > 0.55
    tree = fit.to_arviz()
    assert tree.posterior[site].dims == ("chain", "draw", "worker")
    assert np.isfinite(az.loo(tree).elpd)
    assert len(cp.check(fit, draws=20)) == 7
    if name == "box-detection":
        wrong = cp.fit(data, cp.models.BoxDetection(typical=(0.1, 0.001, 2.0, 0.5)))
        assert cp.compare({"wrong": wrong, "right": fit}, folds=2).index[0] == "right"


@pytest.mark.parametrize(("task", "flag"), [("box", "--boxes"), ("mask", "--masks")])
def test_the_commands(task, flag, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TASKS[task][1].assign(item=lambda x: "<b>" + x["item"].astype(str)).to_csv(
        "in.csv", index=False
    )
    for line in (
        f"fit in.csv {flag} --out out.csv --coco out.json --save fit.nc --workers workers.csv",
        "predict fit.nc in.csv --out again.csv",
        "review fit.nc --load --out review.csv",
        f"agreement in.csv {flag} --out agreement.csv",
        "report fit.nc --load --out report.html",
    ):
        assert not main(line.split())
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), pd.read_csv("again.csv"))
    shapes = json.loads((tmp_path / "out.json").read_text())["annotations"]
    assert len(shapes) == len(pd.read_csv("out.csv").dropna())
    assert 0.2 < pd.read_csv("agreement.csv")["value"].iloc[-1] < 0.9
    page = (tmp_path / "report.html").read_text()
    assert page.count("<svg viewBox") == 9
    assert "&lt;b&gt;" in page
