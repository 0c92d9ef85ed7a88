"""Ten folds of fitting and predicting beside PyLDL, each in a fresh process with no compile cache.

python benchmarks/distribution_speed.py PYTHON_WITH_PYLDL FILE.mat [METHOD ...]

PyLDL needs an environment of its own: `pip install python-ldl torch`. The clock starts after the
imports, and counts processor time on one thread. LDLLC gets small penalties on both sides. Where
PyLDL would take many minutes, it runs the first fold only, and its time is multiplied by ten.
"""

import importlib
import json
import os
import subprocess
import sys
import time

import numpy as np
from scipy.io import loadmat
from scipy.special import rel_entr
from sklearn.model_selection import KFold

PEERS = {
    "sa-bfgs": "SA_BFGS",
    "sa-iis": "SA_IIS",
    "aa-knn": "AA_KNN",
    "pt-bayes": "PT_Bayes",
    "cpnn": "CPNN",
    "ldllc": "LDLLC",
}
SLOW = {"sa-iis", "cpnn"}


def ours(name):
    import crowdppl as cp

    importlib.import_module("crowdppl.fitting")
    model = cp.models.LDLLC(ridge=1e-5, correlation=1e-4) if name == "ldllc" else name
    return lambda features, degrees: cp.fit(cp.LabelDistributions(features, degrees), model)


def peer(name):
    import keras  # noqa: F401
    from pyldl import algorithms

    model, options = getattr(algorithms, PEERS[name]), {"alpha": 1e-4} if name == "ldllc" else {}
    return lambda features, degrees: model(**options).fit(features, degrees)


def run(side, name, path):
    for module in ("sklearn.neighbors", "sklearn.naive_bayes", "scipy.optimize"):
        importlib.import_module(module)
    fit, arrays = {"ours": ours, "peer": peer}[side](name), loadmat(path)
    features, degrees = arrays["features"], arrays["labels"]
    folds = list(KFold(10, shuffle=True, random_state=0).split(features))
    seconds, losses = [], []
    for train, test in folds[: 1 if side == "peer" and name in SLOW else 10]:
        given, new, start = (features[train], degrees[train]), features[test], time.process_time()
        fitted = fit(*given)
        predicted = np.asarray(fitted.predict(new))
        seconds.append(time.process_time() - start)
        if not losses:
            pairs = (degrees[test], predicted), (given[1], np.asarray(fitted.predict(given[0])))
            losses = [round(rel_entr(d, p + 1e-16).sum(axis=1).mean(), 4) for d, p in pairs]
    print(json.dumps({"seconds": 10 * np.mean(seconds), "first fold's test and train KL": losses}))


def in_fresh_process(python, *arguments):
    settings = {
        "KERAS_BACKEND": "torch",
        "JAX_ENABLE_COMPILATION_CACHE": "0",
        "OMP_NUM_THREADS": "1",
    }
    command = [python, __file__, *arguments]
    output = subprocess.check_output(command, env=os.environ | settings, stderr=subprocess.DEVNULL)
    return json.loads(output.splitlines()[-1])


if __name__ == "__main__":
    if sys.argv[1] in {"ours", "peer"}:
        sys.exit(run(*sys.argv[1:]))
    for name in sys.argv[3:] or PEERS:
        own = in_fresh_process(sys.executable, "ours", name, sys.argv[2])
        other = in_fresh_process(sys.argv[1], "peer", name, sys.argv[2])
        print(
            f"{name}: {other['seconds'] / own['seconds']:.1f}x; ours {own}; PyLDL {other}",
            flush=True,
        )
