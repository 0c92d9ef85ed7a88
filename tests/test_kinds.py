"""A continuous truth and a plain `obs=` get the whole workflow, and so does a new kind of data."""

from dataclasses import dataclass

import arviz as az
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import optimising
from scipy.stats import norm

import crowdppl as cp
from crowdppl import kinds
from crowdppl.data.axes import Axes
from crowdppl.data.base import Data, array
from crowdppl.io.readers.any_kind import Reader
from crowdppl.truth.values import Values

pytestmark = pytest.mark.usefixtures("unoptimised")

BIAS, NOISE, SPREAD = np.array([-1.5, -0.5, 0, 0.5, 1.5]), 0.5, 2.0
SHORT = {"draws": 1500, "warmup": 400, "chains": 2}  # the common bias mixes slowly


def rating_table(items=40):
    rng = np.random.default_rng(0)
    truth = pd.Series(rng.normal(0, SPREAD, items), [f"i{at:02}" for at in range(items)])
    item, worker = np.divmod(np.arange(items * 5), 5)
    rating = truth.to_numpy()[item] + BIAS[worker] + rng.normal(0, NOISE, len(item))
    return pd.DataFrame({"item": truth.index[item], "worker": worker, "rating": rating}), truth


TABLE, TRUTH = rating_table()


def biased(data):
    with numpyro.plate("item", data.n_items):
        truth = numpyro.sample("truth", dist.Normal(0, SPREAD))
    with numpyro.plate("worker", data.n_workers):
        bias = numpyro.sample("bias", dist.Normal(0, 1))
    numpyro.sample(
        "rating", dist.Normal(truth[data.item] + bias[data.worker], NOISE), obs=data.label
    )


def unbiased(data):
    truth = numpyro.sample("truth", dist.Normal(0, SPREAD).expand([data.n_items]))
    numpyro.sample("rating", dist.Normal(truth[data.item], 1.2), obs=data.label)


def exact(data, weight):
    """`biased` is a linear regression: the mean and covariance of its truths, then its biases."""
    design = np.hstack([np.eye(data.n_items)[data.item], np.eye(5)[data.worker]])
    prior = np.diag([SPREAD**-2] * data.n_items + [1] * 5)
    covariance = np.linalg.inv(prior + (design.T * weight) @ design / NOISE**2)
    return covariance @ (design.T * weight) @ data.label / NOISE**2, covariance, design


@pytest.fixture(scope="module")
def fit():
    with optimising(False):
        return cp.fit(cp.read_ratings(TABLE), biased, **SHORT)


def test_a_continuous_truth_matches_its_closed_form(fit):
    mean, covariance, _ = exact(fit.data, 1)
    table, spread = fit.to_frame(), np.sqrt(covariance.diagonal()[:40])
    assert table.index.equals(TRUTH.index)
    np.testing.assert_allclose(fit.labels, mean[:40], atol=0.12)
    np.testing.assert_allclose(table["high"] - table["low"], 2 * 1.645 * spread, rtol=0.25)
    np.testing.assert_allclose(fit.workers["bias"], mean[40:], atol=0.12)
    assert cp.metrics.score(fit, TRUTH)["coverage"] > 0.8
    assert "The smallest effective sample size" in str(fit.diagnose())
    assert not cp.check(fit)["outside"].iloc[-1]


def test_draws_of_a_continuous_truth_share_the_doubt_about_the_biases(fit):
    draws, covariance = fit.draw_truth(1000), exact(fit.data, 1)[1][:40, :40]
    assert draws.index.equals(TRUTH.index)
    assert draws.mean().std() == pytest.approx(np.sqrt(covariance.mean()), rel=0.25)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
def test_arviz_and_compare_give_the_exact_leave_one_out(fit):
    data, by_hand = fit.data, 0
    for left in range(data.n_answers):
        mean, covariance, design = exact(data, np.arange(data.n_answers) != left)
        spread = np.sqrt(design[left] @ covariance @ design[left] + NOISE**2)
        by_hand += norm.logpdf(data.label[left], design[left] @ mean, spread)
    tree = fit.to_arviz()
    assert tree.posterior["truth"].dims == ("chain", "draw", "item")
    assert tree.posterior["item"].to_numpy().tolist() == TRUTH.index.tolist()
    assert az.loo(tree).elpd == pytest.approx(by_hand, abs=3)
    table = cp.compare({"unbiased": cp.fit(data, unbiased, **SHORT), "biased": fit})
    assert table.index[0] == "biased"
    assert table.loc["biased", "elpd"] == pytest.approx(by_hand, abs=3)


def test_a_plain_site_honours_held_out_answers_and_shared_votes():
    data = cp.read_ratings(pd.concat([TABLE, TABLE[:1].assign(rating=9.0)]))
    assert data.weight[:3].tolist() == [0.5, 0.5, 1]
    fold = data.hold_out(np.arange(data.n_answers) % 3 == 2)
    found = cp.fit(fold, biased, method="lbfgs")
    np.testing.assert_allclose(found.labels, exact(fold, fold.weight)[0][:40], atol=0.01)
    assert found.to_frame().columns.tolist() == ["value"]


@pytest.mark.parametrize("batch_size", [None, 10])
def test_svi_finds_a_continuous_truth(batch_size):
    data = cp.read_ratings(TABLE)
    found = cp.fit(data, biased, method="svi", batch_size=batch_size, max_iter=2000, draws=100)
    np.testing.assert_allclose(found.labels, exact(data, 1)[0][:40], atol=0.25)


def test_it_loads_without_its_code_and_goes_on_with_it(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    bare, whole = cp.load(tmp_path / "fit.nc"), cp.load(tmp_path / "fit.nc", model=biased)
    assert bare.to_frame().equals(fit.to_frame())
    assert str(bare.diagnose()) == str(fit.diagnose())
    assert whole.to_arviz().equals(fit.to_arviz())


def test_it_simulates(fit):
    data, truth, _ = cp.simulate(biased, like=fit.data, parameters={"bias": BIAS})
    noise = data.label - truth.to_numpy()[data.item] - BIAS[data.worker]
    assert noise.std() == pytest.approx(NOISE, rel=0.15)


def test_what_does_not_apply_says_so(fit):
    for ask in (lambda: fit.probabilities, lambda: fit.confusion, lambda: cp.decide(fit)):
        with pytest.raises(cp.InputError, match="for classes or tags"):
            ask()
    with pytest.raises(cp.InputError, match="classes or tags"):
        cp.metrics.krippendorff_alpha(fit.data)
    with pytest.raises(cp.InputError, match="read_ratings"):
        cp.fit(cp.read(TABLE.round().rename(columns={"rating": "label"})), biased)
    with pytest.raises(cp.InputError, match="site named 'truth'"):
        cp.fit(fit.data, lambda data: numpyro.sample("x", dist.Normal(), obs=data.label))
    with pytest.raises(cp.InputError, match="'good'"):
        cp.read_ratings(TABLE.astype(str).replace({str(TABLE["rating"][3]): "good"}))


@dataclass(frozen=True, eq=False, repr=False)
class Duels(Data):
    """An answer is about two items. `label` is 1 where the left one won."""

    task = "duel"

    left: np.ndarray = array("answer", codes="item")
    right: np.ndarray = array("answer", codes="item")

    def size(self):
        return f"{self.n_answers} duels"


def bradley_terry(data):
    with numpyro.plate("item", data.n_items):
        truth = numpyro.sample("truth", dist.Normal(0, 2))
    numpyro.sample(
        "won", dist.Bernoulli(logits=truth[data.left] - truth[data.right]), obs=data.label
    )


def tosses(data):
    numpyro.deterministic("truth", jnp.zeros(data.n_items))
    numpyro.sample("won", dist.Bernoulli(numpyro.sample("lean", dist.Beta(2, 2))), obs=data.label)


def test_a_new_kind_needs_only_its_container_and_a_registration(monkeypatch, tmp_path):
    monkeypatch.setitem(kinds.RECORDS, "duel", None)  # so that it is gone afterwards
    kinds.register(
        kinds.Kind(name="duel", container=Duels, truth=Values, reader=Reader(Duels, "Duels"))
    )
    rng, score = np.random.default_rng(0), np.array([-2.0, -1, 0, 1, 2])
    left, right = rng.integers(5, size=(2, 600))
    data = Duels(
        Axes(pd.Index([*"abcde"]), pd.Index(["judge"])),
        left=left,
        right=right,
        worker=np.zeros(600, int),
        label=(rng.logistic(size=600) < score[left] - score[right]).astype(int),
        weight=np.ones(600),
        gold=np.full(5, -1),
    )
    fit = cp.fit(data, bradley_terry, **SHORT)
    np.testing.assert_allclose(fit.labels - fit.labels.mean(), score, atol=0.4)
    assert "R-hat" in str(fit.diagnose())
    assert fit.to_arviz().log_likelihood["responses"].sizes["answer"] == 600
    table = cp.compare(
        {
            "tosses": cp.fit(data, tosses, method="lbfgs"),
            "scores": cp.fit(data, bradley_terry, method="lbfgs"),
        }
    )
    assert table.loc["tosses", "elpd_diff"] < -100
    fit.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    assert loaded.to_frame().equals(fit.to_frame())
    assert loaded.data.same_answers(data)
    assert data.subset(["e", "a"]).n_answers == np.sum((left % 4 == 0) & (right % 4 == 0))
