"""Each engine on the default device beside the CPU: warm seconds, and the largest difference."""

import jax
import numpy as np
from common import large_table, tag_crowd, timed
from designs.tags import ticks

import crowdppl as cp

if __name__ == "__main__":
    large, small = cp.read(large_table()), cp.read(large_table(800, 100, 4, 10))
    tags, tensor = tag_crowd(20_000, 50, 500, 3, tags_per_item=4)[0], ticks(1695, 16, 15)

    def fit(*arguments, **options):
        return lambda: cp.fit(*arguments, **options, progress=False).probabilities.to_numpy()

    jobs = {
        "EM, a million answers, 100 sweeps": fit(
            large, "dawid-skene", method="em", max_iter=100, tol=0
        ),
        "the default, a million answers": fit(large),
        "belief propagation, a million answers": fit(large, "one-coin", method="bp"),
        "the default for tags, 3 million cells": fit(tags),
        "SiLRTC, 1,695 x 16 x 15, 100 sweeps": lambda: (
            cp.silrtc(*tensor, max_iter=100, tol=0).tensor
        ),
        "LDL-KQA, 20,000 items": fit(
            cp.simulate("dirichlet-regression", items=20_000, features=100)[0], "ldl-kqa"
        ),
        "Gibbs, 8,000 answers": fit(small, "dawid-skene", method="gibbs"),
        "NUTS, 8,000 answers, 400 steps": fit(
            small, "dawid-skene", method="nuts", warmup=200, draws=200
        ),
    }
    print(jax.devices()[0].device_kind)
    for name, job in jobs.items():
        with jax.default_device(jax.devices("cpu")[0]):
            expected, on_cpu = timed(job, repeats=2)
        result, on_device = timed(job, repeats=2)
        gap = np.abs(result - expected).max()
        print(f"{name:40} CPU {on_cpu:6.2f} s   device {on_device:6.2f} s   {gap:.0e}", flush=True)
