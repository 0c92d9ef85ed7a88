"""From the trees of older saved formats to today's. docs/reference.md describes each."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.base import Model
from crowdppl.models.default.calibrated import Calibrated
from crowdppl.models.multi_label.per_tag import PerTag
from crowdppl.models.with_features.corrector import CROWD, Corrector
from crowdppl.models.workers import accuracy_of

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
    if learned := _taken(extras, "error_correlation"):
        posterior["learned"] = {"Softening": {**learned, "missed": np.array(1e9)}}  # it had no cap
    return posterior | {"tables": extras}


def _by_tag(posterior: Tree) -> Tree:
    sites, children = _taken(posterior, *BY_SITE), {}
    for tag, present in enumerate(posterior["probabilities"].T):
        own = {group: _under(x, f"{tag}: ") for group, x in sites.items()}
        children[str(tag)] = _plain({**own, "probabilities": np.stack([1 - present, present], 1)})
    return {**posterior, "children": children}


def _corrected(posterior: Tree) -> Tree:
    extras = posterior["extras"]
    own = _under(extras, FEATURES)
    crowd = _plain({**posterior, "probabilities": extras.pop("crowd_alone")})
    learned = {"Relabelled": own}
    if "verdict" in own:
        fields = _taken(own, "verdict", "gain", "powers", "prevalence")
        stack = _taken(own, "strengths", "offsets")
        learned = {"FeaturePrior": {**fields, "stack": stack, "learners": own}}
    outer = {name: x for name, x in posterior.items() if name not in BY_SITE}
    return {**outer, "learned": learned, "children": {"crowd": crowd}}


def with_todays_default(
    model: Model, saved: Posterior, data: Any, record: Tree
) -> tuple[Model, Posterior]:
    """Format 1's default was another model. Refit, and keep the saved probabilities and workers."""
    if isinstance(model, Corrector):
        inner, crowd = with_todays_default(model.inner, saved.children[CROWD], data, record)
        return replace(model, aggregator=inner), replace(saved, children={CROWD: crowd})
    if isinstance(model, PerTag):
        parts = [
            with_todays_default(x, saved.children[str(tag)], data.one_tag(tag), record)
            for tag, x in enumerate(model.fitted)
        ]
        children = {str(tag): child for tag, (_, child) in enumerate(parts)}
        return replace(model, fitted=tuple(x for x, _ in parts)), replace(saved, children=children)
    if not isinstance(model, Calibrated):
        return model, saved
    run = Run(record["seed"], progress=False)
    model = model.adapted(data, run)
    refit = model.fit(data, record["method"], run, **record["options"])
    estimates, factors, draws = _saved_workers(saved, data)
    kept = {name: x for name, x in refit.factors.items() if name not in estimates}
    prevalence = estimates["prevalence"] * refit.factors["prevalence"].sum()
    return model, replace(
        refit,
        probabilities=saved.probabilities,
        estimates={**refit.estimates, **estimates},
        factors={**kept, **factors, "prevalence": prevalence},
        draws=draws,
    )


def _saved_workers(saved: Posterior, data: Annotations) -> tuple[Tree, Tree, Tree]:
    """The estimates, factors and draws from which the workers' table comes out as it did."""
    estimates = {x: saved.estimates[x] for x in ("prevalence", "confusion") if x in saved.estimates}
    estimates.setdefault("prevalence", np.asarray(saved.probabilities).mean(axis=0))
    if "ability" in saved.factors:
        return (
            estimates | {"accuracy": saved.estimates["ability"]},
            {"accuracy": saved.factors["ability"]},
            {},
        )
    if "confusion" not in estimates:
        return estimates, {}, {}
    lone = (data.overlap() == 1) & ~data.has_gold
    teaching = data.hold_out(lone[data.item]) if lone.sum() > data.is_answered.sum() / 2 else data
    answers = teaching.without_abstentions().support()["worker"] + 5
    sites = saved.thinned(1000).draws or {name: x[None, None] for name, x in estimates.items()}
    outcomes = sites["prevalence"][:, :, None, :, None] * sites["confusion"]
    mean = accuracy_of(outcomes.mean(axis=(0, 1)))
    factors = {"confusion": outcomes.mean(axis=(0, 1)) * answers[:, None, None]}
    if saved.draws:
        return estimates | {"accuracy": mean}, factors, {"accuracy": accuracy_of(outcomes)}
    beta = np.column_stack([mean * answers, (1 - mean) * answers]).clip(0.5)
    return estimates | {"accuracy": mean}, factors | {"accuracy": beta}, {}
