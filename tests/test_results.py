"""`Fit`: its errors, prediction, ArviZ form, diagnosis, use of gold, and file."""

import arviz as az
import h5netcdf
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from helpers import accuracy, simulated, table

import crowdppl as cp
from crowdppl.results import storage


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "dawidskene"}, "Did you mean 'dawid-skene'"),
        ({"model": "dawid-skene", "method": "bp"}, "no method 'bp'.*mean-field, em"),
        ({"model": "one-coin", "draws": 5}, "no option 'draws'.*max_iter"),
        ({"model": "two-coin"}, "two classes.*dawid-skene"),
        ({"model": "kos"}, "two classes"),
        ({"model": "ordinal"}, "classes="),
        ({"max_iter": 0}, "max_iter must be"),
        ({"model": cp.models.OneCoin(prevalence=[0.5, 0.5])}, r"shape \(2,\)"),
        ({"model": cp.models.OneCoin(prevalence=[1, 1, 1])}, "sum to 1"),
        ({"model": cp.models.OneCoin(ability={"nobody": 0.5})}, "'nobody'"),
        ({"model": cp.models.OneCoin(ability={"w00": 0.5})}, "name every worker"),
        ({"model": cp.models.OneCoin(ability=dist.Gamma(2.0))}, "leave its range"),
        ({"model": cp.models.DawidSkene({"w00": dist.Dirichlet(np.ones(2))})}, "Each worker's"),
        ({"model": cp.models.OneCoin(ability=dist.Normal())}, "leave its range"),
        ({"model": cp.models.DawidSkene(dist.Dirichlet(np.ones(2)))}, "does not broadcast"),
        ({"model": cp.models.OneCoin(dist.Beta(0.5, 0.5)), "method": "em"}, "no mode"),
    ],
)
def test_mistakes_say_what_to_do(data, arguments, message):
    with pytest.raises(cp.InputError, match=message):
        cp.fit(data, **arguments)


def test_asking_for_what_a_fit_lacks_names_who_has_it(data):
    point, vote = cp.fit(data, "one-coin", method="em"), cp.fit(data, "majority-vote")
    assert list(point.workers) == ["labels", "accuracy"]
    for ask, message in (
        (point.to_arviz, "gibbs"),
        (vote.to_arviz, "dawid-skene"),
        (lambda: point.scores, "kos"),
    ):
        with pytest.raises(cp.InputError, match=message):
            ask()


def test_an_unfinished_fit_says_so(data):
    with pytest.warns(cp.ConvergenceWarning, match="max_iter"):
        fit = cp.fit(data, "dawid-skene", max_iter=2)
    assert "NOT converged" in repr(fit)
    assert not fit.diagnose().ok


def test_an_earlier_fit_is_a_head_start(crowd):
    frame, _ = crowd
    earlier, cold = cp.fit(frame[:-30], "dawid-skene"), cp.fit(frame, "dawid-skene")
    warm = cp.fit(frame, "dawid-skene", init=earlier)
    assert warm.n_iter < cold.n_iter
    np.testing.assert_allclose(warm.probabilities, cold.probabilities, atol=0.01)
    grown = pd.concat([frame, table([("new", "w99", "dog")])])
    assert "dog" in cp.fit(grown, "dawid-skene", init=earlier).probabilities


def test_predict_refuses_an_unseen_class(gibbs_fit):
    with pytest.raises(cp.InputError, match="'dog'"):
        gibbs_fit.predict(table([(0, "w00", "dog")]))


def test_the_arviz_tree_carries_the_users_names(data, gibbs_fit):
    tree = gibbs_fit.to_arviz()
    assert {"posterior", "log_likelihood", "observed_data", "sample_stats"} <= set(tree.children)
    assert tree.posterior["confusion"].dims[2:] == ("worker", "true_class", "response")
    assert "confusion[w00, ant, bee]" in az.summary(tree).index
    draw = tree.posterior.sel(chain=1, draw=5)
    joint = np.tile(draw["prevalence"].to_numpy().astype(float), (data.n_items, 1))
    rows = draw["confusion"].to_numpy()[data.worker, :, data.label]
    np.multiply.at(joint, data.item, rows)
    by_item = tree.log_likelihood["responses"].sel(chain=1, draw=5)
    assert by_item["item"].values.tolist() == data.items.tolist()
    np.testing.assert_allclose(by_item, np.log(joint.sum(axis=1)), atol=1e-4)
    by_answer = gibbs_fit.to_arviz("answer").log_likelihood["responses"][1, 5]
    exact = joint.sum(axis=1)[data.item] / (joint[data.item] / rows).sum(axis=1)
    np.testing.assert_allclose(by_answer, np.log(exact), atol=1e-4)


def test_mean_field_gives_draws_and_loo_skips_unanswered_items(crowd):
    frame = pd.concat([crowd[0], table([("silent", "w00", None)])])
    fit = cp.fit(frame, "one-coin")
    tree = fit.to_arviz()
    assert az.loo(tree).n_data_points == 150
    np.testing.assert_allclose(
        tree.posterior["ability"].mean(["chain", "draw"]), fit.workers["accuracy"], atol=0.01
    )


def problems(fit):
    return {finding.topic for finding in fit.diagnose().problems}


def test_diagnose_sees_too_few_workers_and_separate_parts():
    assert problems(cp.fit(simulated([0.8, 0.8])[0], "one-coin")) == {"identification", "panel"}
    part = simulated([0.8] * 4)[0]
    other = part.assign(item="other " + part["item"], worker="other " + part["worker"])
    assert problems(cp.fit(pd.concat([part, other]), "one-coin")) >= {"separate parts"}


def test_diagnose_sees_a_chain_with_swapped_classes(data):
    fit = cp.fit(data, "dawid-skene", method="gibbs")
    for values in (
        fit.posterior.draws["confusion"][0].swapaxes(1, 2),
        fit.posterior.draws["prevalence"][0],
    ):
        values[:] = values[:, [1, 0, 2]]
    assert "swapped classes" in problems(fit)


def test_diagnose_says_whether_the_data_support_leaving_the_vote():
    unequal, _ = simulated([0.95, 0.95, 0.55, 0.55, 0.55], items=500)
    equal, _ = simulated([0.7] * 40, classes="abc", per_item=5)
    assert "The data support" in str(cp.fit(unequal, "dawid-skene").diagnose())
    assert "little support" in str(cp.fit(equal, "dawid-skene").diagnose())


@pytest.fixture(scope="module")
def noisy():
    return simulated(np.linspace(0.4, 0.8, 12), items=3000, classes="abc", per_item=5)


def test_gold_estimates_accuracy_and_gives_sets_their_coverage(noisy):
    frame, truth = noisy
    fit, rest = cp.fit(cp.read(frame, gold=truth[:600]), "one-coin"), truth[600:]
    estimate = fit.gold_accuracy()
    assert estimate.index.tolist() == ["one-coin", "majority-vote"]
    assert (
        estimate.iloc[0]["accuracy_low"] < accuracy(fit, rest) < estimate.iloc[0]["accuracy_high"]
    )
    sets = fit.label_sets(0.95)[600:]
    covered = sets.to_numpy()[np.arange(len(rest)), sets.columns.get_indexer(rest)]
    assert covered.mean() == pytest.approx(0.95, abs=0.02)
    assert sets.sum(axis=1).mean() < 2


def test_gold_that_leans_to_easy_items_is_reweighted():
    raw, weighted = [], []
    for seed in range(8):
        frame, truth = simulated(np.linspace(0.4, 0.8, 12), 3000, "abc", per_item=5, seed=seed)
        easy = cp.fit(frame, "majority-vote").probabilities.max(axis=1) > 0.7
        gold = truth[np.random.default_rng(100 + seed).random(3000) < np.where(easy, 0.6, 0.1)]
        blind = cp.fit(frame, "one-coin")
        estimate = cp.fit(cp.read(frame, gold=gold), "one-coin").gold_accuracy().iloc[0]
        raw.append(accuracy(blind, gold) - accuracy(blind, truth))
        weighted.append(estimate["accuracy"] - accuracy(blind, truth))
    assert np.mean(raw) > 0.07
    assert abs(np.mean(weighted)) < 0.015


def test_gold_of_easy_items_alone_is_refused(noisy):
    frame, truth = noisy
    agreement = cp.fit(frame, "majority-vote").probabilities.max(axis=1)
    fit = cp.fit(cp.read(frame, gold=truth[agreement > 0.7][:300]), "one-coin")
    for ask in (fit.gold_accuracy, fit.label_sets):
        with pytest.raises(cp.InputError, match="not a fair sample"):
            ask()
    assert "not a fair sample" in str(fit.diagnose())


@pytest.mark.parametrize(
    "items",
    [
        ["007", "NA", "Zoë"],
        [3, 1, 2],
        [1, "1", 2.5],
        pd.date_range("2020", periods=3),
        [(1, "a"), (1, "b"), (2, "a")],
    ],
)
def test_names_and_priors_survive_saving(tmp_path, items):
    frame = table([(item, w, bool(w % 2)) for item in items for w in range(3)])
    model = cp.models.OneCoin(ability={2: dist.Beta(9, 1)}, prevalence=[0.4, 0.6])
    fit = cp.fit(frame, model)
    fit.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.probabilities, fit.probabilities)
    pd.testing.assert_frame_equal(loaded.workers, fit.workers)
    assert loaded.model == model


def test_bad_files_get_a_clear_error(tmp_path, gibbs_fit):
    path = tmp_path / "fit.nc"
    gibbs_fit.save(path)
    whole = path.read_bytes()
    middle = len(whole) // 2
    foreign = bytes(xr.Dataset({"x": ("a", [1])}).to_netcdf(engine="h5netcdf"))
    for content in (
        whole[:middle],
        whole[:middle] + b"damage" + whole[middle + 6 :],
        b"item,label\n",
        foreign,
    ):
        path.write_bytes(content)
        with pytest.raises(cp.InputError, match="not a fit saved by crowdppl"):
            cp.load(path)
    gibbs_fit.save(path)
    with h5netcdf.File(path, "a") as file:
        file.attrs["crowdppl_format"] = 99
    with pytest.raises(cp.InputError, match="newer crowdppl"):
        cp.load(path)


def test_an_interrupted_save_leaves_the_old_file(tmp_path, gibbs_fit, monkeypatch):
    path = tmp_path / "fit.nc"
    path.write_text("old")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(storage, "_write_group", interrupt)
    with pytest.raises(KeyboardInterrupt):
        gibbs_fit.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_predict_reads_new_answers_as_the_fit_did(crowd):
    frame = crowd[0].rename(columns={"item": "photo"})
    fit = cp.fit(cp.read(frame, item="photo", abstain="unsure"), "one-coin")
    new = pd.concat([frame[:6], frame[:1].assign(worker="late", label="unsure")])
    np.testing.assert_allclose(fit.predict(new), fit.probabilities[:1], atol=1e-5)


def test_values_labelled_by_class_are_matched_by_name(data, tmp_path):
    rows = pd.DataFrame(
        0.1 + np.diag([0.7, 0.4, 0.1]), ["cat", "bee", "ant"], ["cat", "bee", "ant"]
    )
    rows = rows.div(rows.sum(axis=1), axis=0)
    model = cp.models.DawidSkene(rows, prevalence={"cat": 0.5, "ant": 0.2, "bee": 0.3})
    cp.fit(data, model).save(tmp_path / "fit.nc")
    assert cp.load(tmp_path / "fit.nc").confusion.loc[("w00", "cat"), "cat"] == pytest.approx(0.8)


def test_names_of_any_type_can_be_saved(tmp_path):
    labels = pd.cut([1, 1, 9, 9], 2)
    fit = cp.fit(table(list(zip("aabb", "vwvw", labels, strict=True))), "majority-vote")
    with pytest.warns(cp.DataWarning, match="saved as text"):
        fit.save(tmp_path / "fit.nc")
    assert cp.load(tmp_path / "fit.nc").labels.tolist() == fit.labels.map(str).tolist()
