"""A user's own model gets the whole workflow."""

from dataclasses import dataclass
from functools import partial

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from helpers import optimising, simulated, table
from numpyro.infer import init_to_value

import crowdppl as cp


def my_model(data):
    k = data.n_classes
    prevalence = numpyro.sample("prevalence", dist.Dirichlet(jnp.ones(k)))
    ability = numpyro.sample("ability", dist.Beta(4, 1).expand([data.n_workers]))[:, None, None]
    cp.observe(data, prevalence, ability * jnp.eye(k) + (1 - ability) * (1 - jnp.eye(k)) / (k - 1))


@pytest.fixture(scope="module")
def fits(crowd):
    frame, truth = crowd
    data = cp.read(frame, gold=truth[:10])
    twin = cp.models.OneCoin(ability=dist.Beta(4, 1))
    with optimising(False):
        mine = cp.fit(data, my_model, draws=400)
    return mine, cp.fit(data, twin, method="gibbs")


def test_it_matches_the_same_model_from_the_zoo(fits):
    mine, twin = fits
    np.testing.assert_allclose(mine.probabilities, twin.probabilities, atol=0.02)
    np.testing.assert_allclose(mine.workers, twin.workers, atol=0.015)
    assert (mine.probabilities[:10].max(axis=1) == 1).all()
    tree = mine.to_arviz()
    assert tree.posterior["ability"].dims == ("chain", "draw", "worker")
    assert az.loo(tree).elpd == pytest.approx(az.loo(twin.to_arviz()).elpd, abs=1)
    assert cp.check(mine)["outside"].mean() < 0.2


def test_it_predicts_with_an_unseen_worker_as_a_typical_one(fits):
    mine, _ = fits
    np.testing.assert_allclose(mine.predict(mine.data), mine.probabilities, atol=0.02)
    new = table([("best", "w00", "bee"), ("new", "stranger", "bee"), ("worst", "w05", "bee")])
    best, typical, worst = mine.predict(new)["bee"]
    assert best > typical > worst
    assert typical == pytest.approx(mine.workers["accuracy"].mean(), abs=0.06)


def test_it_loads_without_its_code_and_predicts_with_it(fits, tmp_path):
    mine, path = fits[0], tmp_path / "fit.nc"
    mine.save(path)
    bare = cp.load(path)
    assert bare.labels.equals(mine.labels)
    assert "my_model" in repr(bare)
    with pytest.raises(cp.InputError, match="model=my_model"):
        bare.predict(mine.data)
    with pytest.raises(cp.InputError, match="Pass my_model"):
        cp.load(path, model="dawid-skene")
    bare.save(path)
    assert cp.load(path, model=my_model).predict(mine.data).equals(mine.predict(mine.data))


def timed(data):
    """Accuracy rises with the seconds spent, and is shifted for seniors and for long items."""
    slopes = numpyro.sample("slopes", dist.Normal(0, 2).expand([4]).to_event())
    terms = (
        jnp.ones(data.n_answers),
        data.covariates["seconds"],
        data.worker_covariates["senior"][data.worker],
        data.item_covariates["length"][data.item],
    )
    right = jax.nn.sigmoid(slopes @ jnp.stack(terms))[:, None, None]
    cp.observe(data, jnp.ones(2) / 2, jnp.where(jnp.eye(2), right, 1 - right))


@pytest.mark.usefixtures("unoptimised")
def test_covariates_are_recovered_and_stay_aligned_through_folds():
    rng, (frame, _) = np.random.default_rng(0), simulated([1.0] * 6, items=600)
    frame["seconds"] = rng.normal(size=len(frame))
    frame["senior"] = frame["worker"] < "w03"
    frame["length"] = rng.normal(size=600).repeat(6)
    frame["label"] = frame["label"] == "yes"
    log_odds = 1 + 1.5 * frame["seconds"] + frame["senior"] - 0.5 * frame["length"]
    frame["label"] ^= rng.logistic(size=len(frame)) > log_odds
    data = cp.read(frame.sample(frac=1, random_state=0), covariates=["seconds", "senior", "length"])
    fit = cp.fit(data, timed, method="lbfgs")
    assert fit.parameters["slopes"] == pytest.approx([1, 1.5, 1, -0.5], abs=0.2)
    result = cp.compare({"plain": cp.fit(data, "one-coin", method="em"), "timed": fit})
    assert result.index[0] == "timed"
    assert result.loc["plain", "elpd_diff"] < -5 * result.loc["plain", "diff_se"]
    np.testing.assert_allclose(fit.predict(frame[:60]), fit.probabilities[:10], atol=1e-4)
    newcomers = frame[:1].assign(worker="new", seconds=0.0, length=0.0)
    junior, senior = (fit.predict(newcomers.assign(senior=x)).max(axis=None) for x in (False, True))
    assert (junior, senior) == pytest.approx((0.73, 0.88), abs=0.04)
    with pytest.raises(cp.InputError, match="seconds"):
        fit.predict(frame[["item", "worker", "label"]])


@dataclass(frozen=True, eq=False, repr=False)
class Pooled(cp.models.ConjugateProgram):
    def program(self, data):
        k = data.n_classes
        prevalence = numpyro.sample("prevalence", dist.Dirichlet(np.ones(k)))
        with numpyro.plate("true_class", k):
            shared = numpyro.sample("shared", dist.Dirichlet(1 + 3 * np.eye(k)))
        cp.observe(data, prevalence, shared)

    @staticmethod
    def tables(statistics):
        return cp.models.Tables(statistics["prevalence"], statistics["shared"])


@pytest.mark.parametrize("method", ["em", "mean-field", "gibbs"])
def test_the_public_protocol_gives_the_fast_engines(method):
    frame, _ = simulated([0.8] * 7, items=500)
    shared = cp.fit(frame, Pooled(), method=method).parameters["shared"]
    np.testing.assert_allclose(shared, [[0.8, 0.2], [0.2, 0.8]], atol=0.03)


@pytest.mark.usefixtures("unoptimised")
def test_the_usual_slips_are_named(data):
    by_item, even = np.linspace(0.6, 0.9, data.n_items), jnp.ones(3) / 3

    def coin(right):
        return jnp.where(jnp.eye(3), right[..., None, None], (1 - right[..., None, None]) / 2)

    def scale():
        return numpyro.sample("scale", dist.Beta(9, 1))

    slips = {
        "jnp.asarray": lambda data: cp.observe(data, even, coin(by_item[data.item])),
        "covariates=": lambda data: data.covariates["seconds"],
        "not probabilities": lambda data: cp.observe(data, even, scale() + jnp.eye(3)),
        "svi": lambda data: cp.observe(data, even, coin(numpyro.param("right", jnp.array(0.7)))),
    }
    for message, model in slips.items():
        with pytest.raises(cp.InputError, match=message):
            cp.fit(data, model, method="lbfgs")
    fit = cp.fit(
        data,
        lambda data: cp.observe(data, even, coin(scale() * jnp.asarray(by_item)[data.item])),
        method="lbfgs",
    )
    with pytest.raises(cp.InputError, match="cannot follow new items"):
        fit.predict(table([("new", "w00", "bee")]))


def with_a_prior(data, right, wrong=1.0):
    ability = numpyro.sample("ability", dist.Beta(right, wrong))
    cp.observe(data, jnp.ones(2) / 2, jnp.where(jnp.eye(2), ability, 1 - ability))


KNOWN = cp.read(
    table([(i, "w", "ab"[i < 7]) for i in range(10)]), gold=dict.fromkeys(range(10), "b")
)


@pytest.mark.usefixtures("unoptimised")
def test_a_function_takes_its_arguments_through_fit(tmp_path):
    """Seven of ten answers are right. The mode in log odds is the Beta posterior's mean."""
    fit = cp.fit(KNOWN, with_a_prior, method="lbfgs", right=9, wrong=21, max_iter=99)
    assert fit.parameters["ability"] == pytest.approx(16 / 40, abs=1e-3)
    assert fit.refit(KNOWN).parameters["ability"] == fit.parameters["ability"]
    assert "with_a_prior(right=9, wrong=21)" in repr(fit)
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(cp.InputError, match=r"right=9.*Pass that model"):
        cp.load(tmp_path / "fit.nc", with_a_prior)
    assert repr(cp.load(tmp_path / "fit.nc", partial(with_a_prior, right=9, wrong=21))) == repr(fit)
    with pytest.raises(cp.InputError, match=r"missing.*'right'"):
        cp.fit(KNOWN, with_a_prior)
    with pytest.raises(cp.InputError, match="option of an engine too"):
        cp.fit(KNOWN, lambda data, draws: None, draws=5)


@pytest.mark.slow
@pytest.mark.usefixtures("unoptimised")
def test_nuts_takes_an_init_strategy_and_numpyro_s_settings():
    still = {"step_size": 1e-6, "adapt_step_size": False, "max_tree_depth": 1, "warmup": 0}
    start = init_to_value(values={"ability": 0.2})
    fit = cp.fit(KNOWN, with_a_prior, right=2, init_strategy=start, draws=4, chains=2, **still)
    np.testing.assert_allclose(fit.posterior.draws["ability"], 0.2, atol=1e-4)


@pytest.mark.usefixtures("unoptimised")
def test_check_takes_statistics_of_one_s_own():
    """A prior check of a worker who is always right about even classes."""
    model = cp.models.OneCoin(ability=1.0, prevalence=[0.5, 0.5])

    def said(data):
        return data.to_frame()["label"].value_counts()

    statistics = {
        "b": lambda x: x.label.sum(),
        "said": lambda x: said(x).reindex([*"ba"], fill_value=0),
    }
    result = cp.check(model, KNOWN.hold_out(gold=True), statistics=statistics)
    assert result.index.tolist() == [("b", ""), ("said", "b"), ("said", "a")]
    assert result["observed"].tolist() == [7, 7, 3]
    np.testing.assert_allclose(result["expected"], 5, atol=0.4)
    with pytest.raises(cp.InputError, match="only some replicates"):
        cp.check(model, KNOWN, statistics=said)
