"""One of two hosts on loopback, with two devices: `host.py PORT RANK FOLDER`."""

import os
import pickle
import sys
from pathlib import Path

import jax
import pandas as pd

OPTIONS = {
    "em": {"max_iter": 10, "tol": 0},
    "mean-field": {"max_iter": 10, "tol": 0},
    "gibbs": {"warmup": 3, "draws": 5, "chains": 2},
}


def sample_less(set_attribute):
    """So that the default's samples of items are drawn even from few."""
    from crowdppl.data import error_correlation
    from crowdppl.models.default import gold_regression

    set_attribute(error_correlation, "MOST_ANSWERS", 1500)
    set_attribute(gold_regression, "MOST_GOLD", 25)


def refusal(call):
    try:
        call()
    except ValueError as error:
        return str(error)


if __name__ == "__main__":
    address, rank, folder = f"127.0.0.1:{sys.argv[1]}", int(sys.argv[2]), Path(sys.argv[3])
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
    import crowdppl as cp
    from crowdppl.inference.conjugate import layout, pooling, updates

    layout.SMALL_ANSWERS, layout.SHARD_ENTRIES = 0, 2**10  # so that few answers fill many shards
    updates.MOST_UNCOMPILED, usual = 0, pooling.MOST_UNCOMPILED
    gold = pd.read_pickle(folder / "gold.pkl")
    share = cp.read_share(folder / "answers.parquet", gold=gold)
    results = {"devices": {x.gold.device.id for x in layout.lay_out(share.data, 3).shards}}
    for method, options in OPTIONS.items():
        fit = cp.fit(share, "dawid-skene", method=method, **options)
        results[method] = fit.probabilities, fit.parameters["confusion"]
    sample_less(setattr)
    for name, (model, options) in pd.read_pickle(folder / "jobs.pkl").items():
        pooling.MOST_UNCOMPILED = 0 if name == "gold" else usual
        default = cp.fit(cp.read_share(folder / f"{name}.parquet", **options), model)
        results[name] = default.probabilities, default.workers
    results["refusals"] = [
        refusal(lambda: cp.fit(share, "glad")),
        refusal(lambda: cp.read_share(folder / "answers.parquet", classes=[*"bc"])),
        refusal(lambda: fit.refit(fit.data)),
    ]
    (folder / f"{rank}.pkl").write_bytes(pickle.dumps(results))
    if rank == 1:
        os._exit(1)
    try:
        cp.fit(share, "dawid-skene", method="em")
    except ConnectionError as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(2)  # at a normal exit, JAX waits for the lost host's heartbeat
