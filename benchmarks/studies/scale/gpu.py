"""Each JAX engine on a GPU beside the CPU: warm seconds, and the largest difference."""

from functools import partial
from unittest.mock import patch

import jax
import numpy as np
import pandas as pd
from common import large_table, tag_crowd, timed
from designs import comparisons

import crowdppl as cp
from crowdppl.inference.conjugate import pooling, updates

FORMATS = {"CPU, s": ".2f", "Device, s": ".2f", "Largest difference": ".0e"}
FEW_DRAWS = {"warmup": 200, "draws": 200}


def jobs(scale):
    """By name: the data, the model and its options."""
    huge, large, small = (
        cp.read(large_table(int(items * scale), int(workers * scale**0.5)))
        for items, workers in ((2_000_000, 20_000), (200_000, 5_000), (4_000, 100))
    )
    some = int(20_000 * scale)
    classes = cp.read(large_table(some, 200, classes=200))
    tags = tag_crowd(some, 50, 500, 3, tags_per_item=4)[0]
    degrees = cp.simulate("dirichlet-regression", items=some, features=100)[0]
    votes = cp.read_comparisons(comparisons.crowd(np.random.default_rng(0), 50, 5 * some)[0])
    return {
        "The default, 10 million answers": (huge, None, {}),
        "The default for many classes": (classes, "calibrated-one-coin", {}),
        "The default for tags": (tags, None, {}),
        "EM, 100 sweeps": (large, "dawid-skene", {"method": "em", "max_iter": 100, "tol": 0}),
        "Mean field": (large, "dawid-skene", {"method": "mean-field"}),
        "Belief propagation": (large, "one-coin", {"method": "bp"}),
        "`kos`": (cp.read(large_table(10 * some, 500, classes=2)), "kos", {}),
        "L-BFGS": (small, "glad", {"method": "lbfgs"}),
        "L-BFGS, distributions": (degrees, "ldl-kqa", {}),
        "L-BFGS, comparisons": (votes, "bradley-terry", {"method": "lbfgs"}),
        "SVI": (small, "dawid-skene", {"method": "svi"}),
        "Gibbs": (small, "dawid-skene", {"method": "gibbs", **FEW_DRAWS}),
        "NUTS": (small, "dawid-skene", {"method": "nuts", **FEW_DRAWS}),
    }


@patch.object(pooling, "MOST_UNCOMPILED", 0)  # or smaller jobs would set NumPy beside itself
@patch.object(updates, "MOST_UNCOMPILED", 0)
def beside_the_cpu(device, scale=1.0):
    rows = {}
    for name, (data, model, options) in jobs(scale).items():
        runs = []
        for where in (jax.devices("cpu")[0], device):
            with jax.default_device(where):
                runs.append(timed(partial(cp.fit, data, model, progress=False, **options), 2))
        (expected, on_cpu), (found, on_device) = runs
        gap = np.abs(found.truth.beliefs - expected.truth.beliefs).max()
        rows[name] = on_cpu, on_device, float(gap)
    return pd.DataFrame(rows, list(FORMATS)).T.rename_axis(device.device_kind)


def study():
    if jax.default_backend() == "cpu":
        return pd.DataFrame({"Result": "Not measured"}, pd.Index(["None"], name="GPU"))
    return beside_the_cpu(jax.devices()[0])
