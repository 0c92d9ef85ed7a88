"""How often do 90% intervals of a regression's coefficients hold the true ones?

The crowds are not drawn from the model's priors: 400 items get 3 of 12 workers, whose sensitivity
and specificity are each uniform from 0.6 to 0.9.
"""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import crowdppl as cp

RUNS = 50
TRUE = pd.Series({"intercept": -3.5, "age": 0.1, "group=treated": -1.0})


def crowd(seed, items=400, workers=12, per_item=3):
    rng = np.random.default_rng(seed)
    age, treated = rng.normal(40, 12, items), rng.random(items) < 0.5
    truth = rng.random(items) < expit(np.c_[np.ones(items), age, treated] @ TRUE)
    item = np.arange(items).repeat(per_item)
    worker = rng.random((items, workers)).argsort(axis=1)[:, :per_item].ravel()
    recall = rng.uniform(0.6, 0.9, (workers, 2))[worker, truth[item].astype(int)]
    label = np.where(truth[item] == (rng.random(len(item)) < recall), "yes", "no")
    group = np.where(treated, "treated", "control")
    table = {"item": item, "worker": worker, "label": label, "age": age[item], "group": group[item]}
    return cp.read(pd.DataFrame(table), covariates=["age", "group"])


def on_the_vote(data):
    """Wald intervals of a plain logistic regression."""
    terms = np.c_[np.ones(data.n_items), data.item_covariates["age"], data.item_covariates["group"]]
    vote, estimate = data.vote_shares().argmax(axis=1), np.zeros(3)
    for _ in range(20):  # Newton's method
        chance = expit(terms @ estimate)
        covariance = np.linalg.inv(terms.T * (chance * (1 - chance)) @ terms)
        estimate += covariance @ terms.T @ (vote - chance)
    margin = 1.645 * np.diag(covariance) ** 0.5
    columns = {"estimate": estimate, "low": estimate - margin, "high": estimate + margin}
    return pd.DataFrame(columns, TRUE.index)


def through_the_errors(data, **options):
    # A fixed scaling lets every simulation share one compiled program.
    model = cp.models.LatentRegression(["age", "group"], scaling=[[0, 40, 0.5], [1, 12, 0.5]])
    return cp.coefficients(cp.fit(data, model, **options)).loc["yes"]


def summary(tables):
    """Each term's mean estimate, and how often its interval holds the true value."""
    estimate = sum(x["estimate"] for x in tables) / len(tables)
    covered = sum(TRUE.between(x["low"], x["high"]) for x in tables) / len(tables)
    return estimate.map("{:.3g}, ".format) + covered.map("{:.0%}".format)


def study():
    warnings.simplefilter("ignore", cp.ConvergenceWarning)
    jobs = [crowd(seed) for seed in range(RUNS)]
    latent = [
        through_the_errors(x, chains=1, warmup=300, draws=500, seed=at) for at, x in enumerate(jobs)
    ]
    columns = {
        "True": TRUE.map("{:g}".format),
        "Latent regression": summary([x.loc[TRUE.index] for x in latent]),
        "Regression on the vote": summary([on_the_vote(x) for x in jobs]),
    }
    return pd.DataFrame(columns).rename("`{}`".format).rename_axis("Term")
