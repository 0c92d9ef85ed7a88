"""Effective draws a second on `dog`, cold, beside Dawid-Skene with NumPyro's own enumeration."""

import numpy as np
import pandas as pd
from speed.timing import Script, effective_draws, race, released, scratch, seconds, times_faster

import crowdppl as cp

FORMATS = {"Effective draws": ",.0f", "Seconds": ".1f"}
OURS = """
import crowdppl as cp, numpy as np
fit = cp.fit("dog.csv", "dawid-skene", method={method!r})
np.save({name!r}, fit.posterior.draws["confusion"])
"""
ENUMERATED = """
import jax, numpy as np, numpyro, numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS
from numpyro.ops.indexing import Vindex
workers, labels = np.load("dog.npy")
k, n_workers = int(labels.max()) + 1, int(workers.max()) + 1
def model():
    prevalence = numpyro.sample("prevalence", dist.Dirichlet(np.ones(k)))
    with numpyro.plate("worker", n_workers, dim=-2), numpyro.plate("class", k):
        confusion = numpyro.sample("confusion", dist.Dirichlet(1.01 + 2.99 * np.eye(k)))
    with numpyro.plate("item", len(labels), dim=-2):
        infer = {"enumerate": "parallel"}
        truth = numpyro.sample("truth", dist.Categorical(prevalence), infer=infer)
        with numpyro.plate("position", labels.shape[1]):
            chances = Vindex(confusion)[workers, truth, :]
            numpyro.sample("label", dist.Categorical(chances), obs=labels)
mcmc = MCMC(NUTS(model), num_warmup=500, num_samples=1000, progress_bar=False)
mcmc.run(jax.random.key(0))
np.save("peer", mcmc.get_samples(group_by_chain=True)["confusion"])
"""


def study():
    data, scripts = cp.datasets.load("dog")[0], {"peer": Script(ENUMERATED, None, fewest=1)}
    with scratch() as folder:
        data.to_frame().to_csv(folder / "dog.csv", index=False)
        np.save(folder / "dog", np.reshape([data.worker, data.label], (2, data.n_items, -1)))
        release = released(folder)
        for method in ("nuts", "gibbs"):
            old = f"released {method}"
            scripts[method] = Script(OURS.format(method=method, name=method))
            scripts[old] = Script(OURS.format(method=method, name=old), release, fewest=1)
        runs = race(scripts, folder)
        effective = {name: effective_draws(np.load(folder / f"{name}.npy")) for name in runs}
    costs = {name: [{"cold": x["cold"] / effective[name]} for x in runs[name]] for name in runs}
    rows = [
        {
            "Sampler": f"`{name}`",
            "Effective draws": effective[name],
            "Seconds": seconds(runs[name]),
            "Times NumPyro's rate": times_faster(costs["peer"], costs[name]),
            "Times the release's": times_faster(costs[f"released {name}"], costs[name]),
        }
        for name in ("nuts", "gibbs")
    ]
    return pd.DataFrame(rows).set_index("Sampler")
