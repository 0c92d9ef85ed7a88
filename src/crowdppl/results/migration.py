"""From the trees of older saved formats to today's. docs/saved-format.md describes each."""

import re
from typing import Any

import numpy as np

type Tree = dict[str, Any]

BY_SITE = ("estimates", "draws", "factors", "extras")
FEATURES = "features: "


def from_format_1(record: Tree, data: Tree, posterior: Tree) -> tuple[Tree, Tree]:
    """The record and the posterior. Format 1 kept wrappers' parts under prefixed names."""
    is_crowd = record["task"] == "partial-label" and (data["worker"] >= 0).any()
    posterior = {**posterior, "n_iter": record["n_iter"], "converged": record["converged"]}
    record = {
        **record,
        "kind": "crowd-partial-label" if is_crowd else record["task"],
        "hosts": int(posterior["extras"].pop("hosts", 1)),
    }
    names = (name for group in BY_SITE for name in posterior[group])
    is_by_tag = "per_tag" in (record["adapted"] or {}) or (
        record["task"] == "multi-label" and any(re.match(r"\d+: ", name) for name in names)
    )
    if is_by_tag:
        return record, _by_tag(posterior)
    return record, (_corrected if "crowd_alone" in posterior["extras"] else _plain)(posterior)


def _taken(sites: Tree, *names: str) -> Tree:
    return {name: sites.pop(name) for name in names if name in sites}


def _under(sites: Tree, prefix: str) -> Tree:
    taken = _taken(sites, *[name for name in sites if name.startswith(prefix)])
    return {name.removeprefix(prefix): x for name, x in taken.items()}


def _plain(posterior: Tree) -> Tree:
    extras = posterior.pop("extras")
    posterior["estimates"] |= _taken(extras, "trust")
    if learned := _taken(extras, "error_correlation", "repeat_correlation", "power"):
        links = _taken(extras, "first", "second", "shared")
        posterior["learned"] = {"Dependence": {**learned, "links": links}}
    return posterior | _taken(extras, "out_of_fold") | {"tables": extras}


def _by_tag(posterior: Tree) -> Tree:
    sites, children = _taken(posterior, *BY_SITE), {}
    for tag, present in enumerate(posterior["probabilities"].T):
        own = {group: _under(x, f"{tag}: ") for group, x in sites.items()}
        children[str(tag)] = _plain({**own, "probabilities": np.stack([1 - present, present], 1)})
    return {**posterior, "children": children}


def _corrected(posterior: Tree) -> Tree:
    extras = posterior["extras"]
    own, out_of_fold = _under(extras, FEATURES), _taken(extras, "out_of_fold")
    crowd = _plain({**posterior, "probabilities": extras.pop("crowd_alone")})
    learned = {"Relabelled": own}
    if "verdict" in own:
        fields = _taken(own, "verdict", "gain", "powers", "prevalence")
        stack = _taken(own, "strengths", "offsets")
        learned = {"FeaturePrior": {**fields, "stack": stack, "learners": own}}
    outer = {name: x for name, x in posterior.items() if name not in BY_SITE}
    return {**outer, **out_of_fold, "learned": learned, "children": {"crowd": crowd}}
