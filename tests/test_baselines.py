"""The standard baselines, against their papers' formulas and against enumeration."""

import numpy as np
import pytest
from helpers import enumerate_truths, from_tables, log_polya, simulated
from scipy.special import betaln, logsumexp, softmax
from scipy.stats import norm

import crowdppl as cp
from crowdppl.inference.programs.tracing import ANY_KEY, sites_of, trace_at

TINY = cp.read(simulated([0.9, 0.7, 0.5], items=6, classes="abc", seed=3)[0])
CROWD = cp.read(simulated([0.9, 0.8, 0.7, 0.5], items=9, classes="abc", per_item=3)[0])


def pooled_joint(counts, truth):
    return log_polya(np.where(np.eye(3), 4, 1.01), counts.sum(axis=0))


def class_conditional_joint(counts, truth):
    right = counts.diagonal(axis1=1, axis2=2)
    wrong = counts.sum(axis=2) - right
    return (betaln(4.5 + right, 2.5 + wrong) - wrong * np.log(2)).sum()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "joint"),
    [("multinomial", pooled_joint), ("class-conditional-dawid-skene", class_conditional_joint)],
)
def test_gibbs_matches_enumeration(name, joint):
    def log_joint(counts, truth):
        return joint(counts, truth) + log_polya(np.ones(3), np.bincount(truth, minlength=3))

    fit = cp.fit(TINY, name, method="gibbs", draws=10_000, chains=2)
    np.testing.assert_allclose(fit.probabilities, enumerate_truths(TINY, log_joint)[0], atol=0.02)


def at_random_values(model):
    rng, shapes = np.random.default_rng(0), sites_of(model, CROWD).items()
    values = {name: rng.random(x.shape) for name, x in shapes if x.kind == "sample"}
    values |= {name: softmax(x) for name, x in values.items() if name.endswith(("ence", "share"))}
    return values, trace_at(model, CROWD, values, ANY_KEY)


@pytest.mark.parametrize("model", [cp.models.PaunItemDifficulty, cp.models.LogisticRandomEffects])
def test_random_effects_add_on_the_log_odds(model):
    x, trace = at_random_values(model())
    joint = np.tile(np.log(x["prevalence"]), (CROWD.n_items, 1))
    for i, j, said in zip(CROWD.item, CROWD.worker, CROWD.label, strict=True):
        for k in range(3):
            logits = x["crowd_logit"][k] + x["item_scale"][k] * x["item_effect"][i]
            if "worker_effect" in x:
                logits += x["worker_scale"][k] * x["worker_effect"][j, k]
            logits[k] = 0
            joint[i, k] += logits[said] - logsumexp(logits)
    found = trace["responses"]["fn"].log_prob(CROWD.label)
    np.testing.assert_allclose(found, logsumexp(joint, axis=1), rtol=1e-5)


def test_membership_is_the_posterior_of_the_summed_out_community():
    x, trace = at_random_values(cp.models.CommunityBCC())
    densities = norm.logpdf(x["worker_score"][:, None], x["community_score"], 5**-0.5)
    joint = np.log(x["community_share"]) + densities.sum(axis=(2, 3))
    np.testing.assert_allclose(trace["membership"]["value"], softmax(joint, axis=1), atol=1e-5)
    found = trace["worker_score"]["fn"].log_prob(x["worker_score"])
    np.testing.assert_allclose(found, logsumexp(joint, axis=1), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.usefixtures("unoptimised")
def test_communities_that_are_equally_accurate_are_told_apart():
    towards_a, towards_b = [[0.97, 0.03], [0.4, 0.6]], [[0.6, 0.4], [0.03, 0.97]]
    answers, _ = from_tables([towards_a, towards_b] * 6, 300, "ab", per_item=6)
    fit = cp.fit(answers, cp.models.CommunityBCC(communities=2), draws=200)
    assert fit.workers["community"].tolist() in ([0, 1] * 6, [1, 0] * 6)
