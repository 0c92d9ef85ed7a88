"""What is timed, beside which peer, and in what order."""

from itertools import product
from typing import NamedTuple

import crowdppl as cp
from crowdppl.kinds import KINDS
from crowdppl.models.catalogue import CATALOGUE
from crowdppl.models.feature_model import FeatureModel
from speed.inputs import SIZES

INTERFACES = ("python", "command")
# Engines that run for as long as they are told to. All others run with their defaults.
WORK = {
    "gibbs": {"chains": 1, "warmup": 100, "draws": 100},
    "nuts": {"chains": 1, "warmup": 10, "draws": 10},
    "svi": {"max_iter": 200, "tol": 0, "draws": 50},
}
# The command cannot bound a tree's depth, so it runs NUTS on small inputs only.
PYTHON_ONLY = {"nuts": {"max_tree_depth": 4}}
KIND_OF_TASK = {
    "single-label": "labels",
    "multi-label": "tags",
    "partial-label": "candidates",
    "distribution": "degrees",
    "comparison": "pairs",
    "rating": "ratings",
}
TWO_CLASSES = {"two-coin", "kos"}
PEERS = {
    "majority-vote:count": "crowd-kit MajorityVote",
    "dawid-skene:mean-field": "crowd-kit DawidSkene",
    "dawid-skene:em": "crowd-kit DawidSkene",
    "calibrated:mean-field": "crowd-kit DawidSkene",
    "one-coin:mean-field": "crowd-kit OneCoinDawidSkene",
    "one-coin:em": "crowd-kit OneCoinDawidSkene",
    "kos:bp": "crowd-kit KOS",
    "mace:mean-field": "crowd-kit MACE",
    "glad:lbfgs": "crowd-kit GLAD",
    "calibrated-tags:mean-field": "crowd-kit BinaryRelevance",
    "dawid-skene:mean-field a tag": "crowd-kit BinaryRelevance",
    "sa-bfgs:lbfgs": "PyLDL SA_BFGS",
    "sa-iis:iis": "PyLDL SA_IIS",
    "aa-knn:direct": "PyLDL AA_KNN",
    "pt-bayes:direct": "PyLDL PT_Bayes",
    "cpnn:rprop": "PyLDL CPNN",
    "ldllc:lbfgs": "PyLDL LDLLC",
}
VERBS = ("read", "predict", "compare", "diagnose", "save", "load", "report")
DECISIONS = ("explain", "audit", "next_labels")
ORDER = (
    "peers",
    "defaults",
    "verbs",
    "best engines",
    "other engines",
    "verbs on other kinds",
    "other commands",
)


class Job(NamedTuple):
    name: str
    size: str
    interface: str
    kind: str  # of input
    verb: str  # of `calls`, or a peer's library
    arguments: dict
    peer: str = ""  # the name of its job

    @property
    def key(self):
        return self.name, self.size, self.interface


def fits():
    """Each pair of entry and engine, as its group, name, kind of input, model and method."""
    defaults = {name for kind in KINDS.values() for name in kind.defaults}
    for model, task, methods in cp.zoo()[["task", "methods"]].itertuples():
        kind = "binary" if model in TWO_CLASSES else KIND_OF_TASK[task]
        if kind == "labels" and issubclass(CATALOGUE[model], FeatureModel):
            kind = "featured"
        best = "defaults" if model in defaults else "best engines"
        for at, method in enumerate(methods):
            yield "other engines" if at else best, f"{model}:{method}", kind, model, method
    yield "peers", "dawid-skene:mean-field a tag", "tags", "dawid-skene", "mean-field"


def grouped_jobs(size, interface):
    for group, name, kind, model, method in fits():
        arguments = {"model": model, "method": method, **WORK.get(method, {})}
        if interface == "python":
            arguments |= PYTHON_ONLY.get(method, {})
        elif method in PYTHON_ONLY and size == "large":
            continue
        elif group != "defaults":
            group = "other commands"
        if peer := PEERS.get(name, ""):
            group, (library, algorithm) = "peers", peer.split()
            yield group, Job(peer, size, interface, kind, library, {"algorithm": algorithm})
        yield group, Job(name, size, interface, kind, "fit", arguments, peer)
    for verb in (*VERBS, *DECISIONS):
        yield "verbs", Job(verb, size, interface, "crowd", verb, {})
    if interface == "python":
        yield "verbs", Job("pandas read_csv", size, interface, "crowd", "pandas", {})
    for verb, kind in product(VERBS, ("featured", "tags", "candidates", "degrees")):
        if kind == "degrees" and (verb == "report" or (verb, interface) == ("load", "command")):
            continue  # distributions have no labels to report on or to review
        group = "verbs on other kinds" if interface == "python" else "other commands"
        yield group, Job(f"{verb} {kind}", size, interface, kind, verb, {})


def all_jobs():
    """The most telling first. A peer that several entries share runs once."""
    jobs = [x for case in product(reversed(SIZES), INTERFACES) for x in grouped_jobs(*case)]
    jobs.sort(key=lambda pair: ORDER.index(pair[0]))
    return list({job.key: job for _, job in jobs}.values())


def command_line(job, folder):
    """The nearest that the command has to a verb. Those that it lacks alone follow a fit."""
    data, new = (next(folder.glob(f"{name}.*")) for name in ("data", "new"))
    source = [data, *["--ratings"] * (job.kind == "ratings")]
    for name in ("features", "gold") if job.kind == "featured" else ():
        source += [f"--{name}", folder / f"{name}.csv"]
    saved, out = folder / "fit.nc", ["--out", "out.csv"]
    options = [f"--{name.replace('_', '-')}={x}" for name, x in job.arguments.items()]
    quickest = {"candidates": "clpl", "degrees": "pt-bayes"}.get(job.kind, "majority-vote")
    return {
        "fit": ["fit", *source, *options, *out],
        "read": ["fit", *source, "--model", quickest, *out],
        "predict": ["predict", saved, new, *source[1:3], *out],
        "compare": ["compare", *source, *out],
        "diagnose": ["fit", *source, "--diagnose", *out],
        "save": ["fit", *source, "--save", "fit.nc", *out],
        "load": ["review", saved, "--load", *out],
        "report": ["report", saved, "--load", "--out", "out.html"],
        "explain": ["explain", saved, "--load", *out],
        "audit": ["audit", saved, "--load", *out],
        "next_labels": ["next", saved, "--load", *out],
    }[job.verb]
