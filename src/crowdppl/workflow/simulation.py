"""`cp.simulate`: a crowd drawn from a generative model, with its truth."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jax import Array
from numpyro.distributions import constraints

from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Answers, Axes
from crowdppl.data.distributions import LabelDistributions
from crowdppl.data.features import read_features
from crowdppl.data.partial import PartialLabels
from crowdppl.data.tags import TagAnnotations
from crowdppl.errors import InputError, choices, require_whole
from crowdppl.inference.posterior import Run
from crowdppl.inference.programs.tracing import (
    kept_values,
    likelihood_in,
    replay,
    shaped_for,
    sites_of,
)
from crowdppl.models.base import Model
from crowdppl.models.catalogue import ModelLike, any_model, as_model, generative
from crowdppl.models.feature_model import FeatureModel


class Simulation(NamedTuple):
    data: Answers
    truth: pd.Series | pd.DataFrame
    parameters: dict[str, np.ndarray]  # by site, with axes in the order of `data`


def simulate(
    model: ModelLike = "dawid-skene",
    like: Answers | None = None,
    *,
    items: int = 200,
    workers: int = 10,
    classes: int | Iterable[Any] = 3,
    tags: int | Iterable[Any] | None = None,
    answers_per_item: int = 5,
    features: int = 5,
    votes: int | None = None,
    parameters: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Simulation:
    """Draw parameters from a model's priors, then a truth for each item, then the answers.

    Args:
        model: A catalogue name, a model object or a NumPyro function.
        like: Data whose items, workers, covariates and who-answered-what are reused. Without
            it, each of `items` gets `answers_per_item` of the `workers`, picked at random.
        classes, tags: Their number, or their names. `tags` makes the answers tag sets.
        features: How many standard normal ones the items get, if the model reads any.
        votes: For a model of distributions, how many an item gets; left out, it has degrees.
        parameters: Values by site, in place of draws; `fit.parameters` simulates from a fit.
    """
    chosen = any_model(model)
    design: Any = like
    if like is None:
        design = _random_design(items, workers, tags or classes, answers_per_item, seed)
        design = _of_kind(design, chosen, tags is not None, features, votes, seed)
    program = generative(as_model(chosen, design))
    design = program.prepared(design.hold_out(gold=True))
    if design.task == "multi-label":  # how tags go together cannot be worked out under jit
        program = generative(program.adapted(design, Run(seed)))
    sites = sites_of(program, design)
    for name in (parameters or {}).keys() - sites.keys():
        raise InputError(f"{program.name} has no site {name!r}. {choices(name, sites)}")
    values = {
        name: shaped_for(name, x, sites[name].shape)[None] for name, x in (parameters or {}).items()
    }
    for name, value in values.items():
        if (
            (prior := sites[name].prior) is not None
            and prior.support is constraints.unit_interval
            and (abs(value - 0.5) > 0.5).any()
        ):
            raise InputError(f"{name} must lie between 0 and 1.")
    drawn, (truth, labels) = next(replay(_draw, program, design, values, seed=seed))
    data = replace(design, label=labels[0].astype(design.label.dtype), notes=()).in_order()
    if truth.dtype.kind == "f":  # a distribution
        truth = data.name_probabilities(truth[0].astype(float))
    else:
        truth = data.decide(replace(data, gold=truth[0]).vote_shares())
    return Simulation(data, truth, {name: x[0] for name, x in drawn.items()})


def _draw(run: Callable, data: Any, key: Array) -> tuple[dict, tuple[Array, Array]]:
    trace = run(data)
    return kept_values(trace), likelihood_in(trace)[0].simulate(key)


def _of_kind(
    crowd: Annotations, model: Model, tags: bool, features: int, votes: int | None, seed: int
) -> Answers:
    """Blank data of the kind that the model is for, with the crowd's names and sizes."""
    if tags:
        shape = crowd.n_answers, crowd.n_classes
        arrays = crowd.item, crowd.worker, np.zeros(shape, np.int8), crowd.weight
        gold = np.full((crowd.n_items, shape[1]), -1, np.int8)
        return TagAnnotations(crowd.axes, *arrays, gold, asked=np.ones(shape, np.float32))
    if not isinstance(model, FeatureModel):
        return crowd
    require_whole("features", features, 1)
    table = np.random.default_rng([seed, 1]).normal(size=(crowd.n_items, features))
    blank = pd.DataFrame(1, crowd.items, crowd.classes)
    if model.task == "partial-label":
        return PartialLabels(table, blank)
    if model.task == "distribution":
        require_whole("votes", 1 if votes is None else votes, 1)
        blank.iloc[:, 0], blank.iloc[:, 1:] = votes or 1, 0
        return LabelDistributions(table, blank, counts=votes is not None)
    return crowd.with_features(read_features(table, []), [])


def _random_design(
    items: int, workers: int, classes: int | Iterable[Any], answers_per_item: int, seed: int
) -> Annotations:
    names = pd.Index(range(classes) if isinstance(classes, int) else list(classes))
    if not (items >= 1 and 1 <= answers_per_item <= workers and names.nunique() == len(names) >= 2):
        raise InputError(
            "A simulation needs an item, two different classes, and at least as many workers as "
            f"answers_per_item; got {items} items, {len(names)} classes and {workers} workers "
            f"for {answers_per_item} answers an item."
        )
    # Floyd's sampling, for all items at once, never holds items x workers.
    rng, chosen = np.random.default_rng(seed), np.empty((items, answers_per_item), np.int32)
    for slot, limit in enumerate(range(workers - answers_per_item, workers)):
        pick = rng.integers(limit + 1, size=items)
        chosen[:, slot] = np.where((chosen[:, :slot] == pick[:, None]).any(axis=1), limit, pick)
    return Annotations(
        Axes(pd.RangeIndex(items), pd.RangeIndex(workers), names, ordered=True),
        item=np.arange(items, dtype=np.int32).repeat(answers_per_item),
        worker=np.sort(chosen, axis=1).ravel(),
        label=np.zeros(chosen.size, np.int32),
        weight=np.ones(chosen.size, np.float32),
        gold=np.full(items, -1, np.int32),
    )
