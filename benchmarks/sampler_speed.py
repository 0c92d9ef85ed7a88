"""Effective draws a second on `dog`, beside Dawid-Skene with NumPyro's own enumeration.

Each sampler runs in a fresh process, and its time includes compiling. The measure is the bulk
effective sample size of the worst entry of `confusion`. Also prints the peak memory of a Gibbs
fit of `trec` with leave-one-out.
"""

import resource
import sys

import numpy as np
from common import cold, timed

import crowdppl as cp


def enumerated(data):
    import jax
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import MCMC, NUTS
    from numpyro.ops.indexing import Vindex

    k = data.n_classes
    workers, labels = (x.reshape(data.n_items, -1) for x in (data.worker, data.label))

    def model():
        prevalence = numpyro.sample("prevalence", dist.Dirichlet(np.ones(k)))
        with numpyro.plate("worker", data.n_workers, dim=-2), numpyro.plate("class", k):
            confusion = numpyro.sample("confusion", dist.Dirichlet(1.01 + 2.99 * np.eye(k)))
        with numpyro.plate("item", data.n_items, dim=-2):
            truth = numpyro.sample(
                "truth", dist.Categorical(prevalence), infer={"enumerate": "parallel"}
            )
            with numpyro.plate("position", labels.shape[1]):
                numpyro.sample(
                    "label", dist.Categorical(Vindex(confusion)[workers, truth, :]), obs=labels
                )

    mcmc = MCMC(NUTS(model), num_warmup=500, num_samples=1000, progress_bar=False)
    mcmc.run(jax.random.key(0))
    return np.asarray(mcmc.get_samples(group_by_chain=True)["confusion"])


def speed(sampler):
    data, fit = cp.datasets.load("dog")[0], cp.fit
    if sampler == "enumerated":
        draws, seconds = timed(lambda: enumerated(data))
    else:
        draws, seconds = timed(
            lambda: fit(data, "dawid-skene", method=sampler).posterior.draws["confusion"]
        )
    from arviz_stats.base import array_stats

    print(array_stats.ess(draws, chain_axis=0, draw_axis=1).min(), seconds)


def memory():
    import arviz as az

    fit = cp.fit(cp.datasets.load("trec")[0], "dawid-skene", method="gibbs")
    az.loo(fit.to_arviz())
    cp.compare({"dawid-skene": fit})
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["memory"]:
            memory()
        case [sampler]:
            speed(sampler)
        case _:
            rates = {}
            for sampler in ("enumerated", "nuts", "gibbs"):
                effective, seconds = map(float, cold(sys.executable, __file__, sampler).split())
                rates[sampler] = effective / seconds
                ratio = rates[sampler] / rates["enumerated"]
                print(f"{sampler:11}{effective:6.0f} in {seconds:5.1f} s: {ratio:5.1f} times")
            print(
                f"trec with leave-one-out: {float(cold(sys.executable, __file__, 'memory')):.2f} GB"
            )
