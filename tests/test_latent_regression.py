"""A regression of the true class on the items' columns."""

import numpy as np
import pytest
from studies.decisions.latent_regression import TRUE, crowd, on_the_vote

import crowdppl as cp
from crowdppl.inference.posterior import Run
from crowdppl.inference.programs.tracing import ANY_KEY, trace_at
from crowdppl.models import LatentRegression

TABLE = crowd(0, items=30).to_frame()
DATA = cp.read(TABLE, covariates=["age", "group"])


@pytest.mark.slow
def test_intervals_hold_the_coefficients_that_the_vote_shrinks(tmp_path):
    data = crowd(0, items=1000)
    fit = cp.fit(data, LatentRegression(["age", "group"]), chains=1, warmup=150, draws=200)
    found, voted = cp.coefficients(fit).loc["yes"], on_the_vote(data)
    assert found.index.tolist() == TRUE.index.tolist()
    assert (abs(found["estimate"] - TRUE) < 3 * found["sd"]).all()
    assert voted.loc["age", "high"] < TRUE["age"]
    for named in (fit.parameters["coefficients"], fit.to_arviz().posterior["coefficients"]):
        mean = named.sel({"term": "age", "class": "yes"}).mean()
        assert float(mean) == pytest.approx(found.loc["age", "estimate"], rel=1e-4)
    fit.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    assert cp.coefficients(loaded).equals(cp.coefficients(fit))
    few = data.to_frame()[:15]  # whose own means and scales differ
    np.testing.assert_allclose(loaded.predict(few), fit.probabilities[:5], atol=1e-4)


@pytest.mark.usefixtures("unoptimised")
def test_coefficients_are_in_the_columns_own_units_wherever_those_were_read():
    columns = TABLE.groupby("item")[["age", "group"]].first()
    values = {"weights": np.array([[0.3, -0.3], [-1.0, 1.0], [0.5, -0.5]])}
    values |= {"crowd_logit": np.zeros((2, 2)), "worker_scale": np.ones((2, 2))}
    values |= {"worker_effect": np.zeros((12, 2, 2))}
    for data in (DATA, cp.read(TABLE[["item", "worker", "label"]], features=columns)):
        trace = trace_at(
            LatentRegression(reference="yes").adapted(data, Run()), data, values, ANY_KEY
        )
        terms = np.c_[np.ones(30), columns["age"], columns["group"] == "treated"]
        log_odds = -np.diff(trace["responses"]["fn"].log_prevalence)[:, 0]
        np.testing.assert_allclose(
            terms @ trace["coefficients"]["value"][:, 0], log_odds, atol=1e-4
        )


def test_unusable_columns_are_named():
    timed = cp.read(TABLE.assign(seconds=np.arange(len(TABLE))), covariates=["seconds"])
    ages = TABLE.groupby("item")[["age"]].first()
    gappy = cp.read(TABLE[["item", "worker", "label"]], features=ages.drop(3))
    for data, model, message in [
        (DATA, LatentRegression("agee"), "no column 'agee'.*'age'"),
        (timed, LatentRegression("seconds"), "differs between the answers"),
        (gappy, LatentRegression("age"), "'age' has no value for '?3"),
        (DATA, LatentRegression(reference="maybe"), "no class"),
    ]:
        with pytest.raises(cp.InputError, match=message):
            cp.fit(data, model)
