"""Simulation-based calibration (Talts et al. 2018) of Gibbs and NUTS.

If a sampler is right, a parameter drawn from the prior has a uniform rank among the posterior
draws given data simulated from it.
"""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import stats

import crowdppl as cp

DRAWS = 99
# Under a weak prior the posterior has a second mode with the classes swapped, which chains are
# started away from on purpose. This one leaves that mode no weight.
MODEL = cp.models.DawidSkene(confusion=dist.Dirichlet(2 + 8 * np.eye(2)))


def quantities(sites):
    confusion = sites["confusion"]
    return {
        "prevalence": sites["prevalence"][..., 0],
        "specificity of one worker": confusion[..., 0, 0, 0],
        "sensitivity of another": confusion[..., 1, 1, 1],
        "mean accuracy": np.einsum("...wkk->...", confusion),
    }


def uniformity_of_ranks(method: str, runs: int) -> pd.Series:
    ranks = []
    for seed in range(runs):
        data, _, truth = cp.simulate(
            MODEL, items=40, workers=4, classes=2, answers_per_item=4, seed=seed
        )
        fit = cp.fit(
            data, MODEL, method=method, seed=seed, chains=1, warmup=200, draws=DRAWS, thin=5
        )
        drawn = quantities(fit.posterior.draws)
        ranks.append({name: np.sum(drawn[name] < x) for name, x in quantities(truth).items()})
    fifths = pd.DataFrame(ranks) * 5 // (DRAWS + 1)
    return fifths.apply(lambda x: stats.chisquare(np.bincount(x, minlength=5)).pvalue)
