"""Simulation-based calibration passes a right sampler, and rejects broken ones."""

from dataclasses import dataclass, replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.stats import norm

import crowdppl as cp
from crowdppl.workflow.sbc import uniformity

SHORT = {"simulations": 40, "method": "gibbs", "draws": 400, "warmup": 50}


@dataclass(frozen=True, eq=False, repr=False)
class Miscounting(cp.models.OneCoin):
    """Its sampler counts each answer `times` over."""

    times: float = 1.0

    def fit_gibbs(self, data, run, **options):
        data = replace(data, weight=data.weight * np.float32(self.times))
        return self.engines["gibbs"](self, data, run, **options)


@pytest.mark.slow
def test_gibbs_is_calibrated_and_recovers_the_parameters():
    result = cp.sbc("one-coin", **SHORT)
    assert result.ok
    assert result.table.index.tolist() == ["ability", "log likelihood", "prevalence"]
    assert result.table.loc["ability", "coverage"] == pytest.approx(0.9, abs=0.06)
    assert result.table.loc["ability", "correlation"] > 0.6
    assert result.plot().shape == (2, 3)
    plt.close("all")


@pytest.mark.slow
@pytest.mark.parametrize(("times", "site"), [(4.0, "ability"), (1e-6, "log likelihood")])
def test_a_sampler_that_is_too_sure_or_ignores_the_answers_is_rejected(times, site):
    result = cp.sbc(Miscounting(times=times), **SHORT)
    assert not result.table.loc[site, "calibrated"]
    assert "NOT calibrated" in repr(result)


def test_the_test_of_ranks_keeps_its_level_on_related_entries_and_has_power():
    rng = np.random.default_rng(0)
    errors = (rng.normal(size=(300, 100, 1)) + rng.normal(size=(300, 100, 10))) / 2**0.5
    assert np.mean([uniformity(norm.cdf(x)) < 0.05 for x in errors]) < 0.06
    for wrong in (1.5 * errors, errors / 1.5, errors + 0.7 * (np.arange(10) == 3)):
        assert np.mean([uniformity(norm.cdf(x)) < 0.01 for x in wrong[:50]]) > 0.9


def test_what_cannot_be_ranked_is_refused(data):
    for options, message in [
        ({"simulations": 5}, "20"),
        ({"like": data, "items": 9}, "whole design"),
        ({"parameters": {"ability": 0.9}}, "under the prior"),
    ]:
        with pytest.raises(cp.InputError, match=message):
            cp.sbc("one-coin", **options)
