"""`cp.simulate`: a crowd drawn from a generative model, with its truth."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array
from numpyro.distributions import constraints

from crowdppl.data.annotations import Annotations
from crowdppl.data.axes import Axes
from crowdppl.data.base import Data
from crowdppl.errors import InputError, choices, require_whole
from crowdppl.inference.posterior import Run
from crowdppl.inference.programs.draws import AtDraw, ProgramDraws
from crowdppl.inference.programs.tracing import (
    kept_values,
    shaped_for,
    sites_of,
)
from crowdppl.kinds import kind_named, kind_of, model_for
from crowdppl.likelihoods.base import likelihood_in
from crowdppl.models.base import Model
from crowdppl.models.catalogue import ModelLike, any_model
from crowdppl.models.feature_model import FeatureModel
from crowdppl.models.multi_label.program import ConjugateTagProgram
from crowdppl.models.region.marked import Marked
from crowdppl.numerics.forks import guard_forks
from crowdppl.truth.base import TRUTH
from crowdppl.truth.open_answers import decided


class Simulation(NamedTuple):
    data: Data
    truth: pd.Series | pd.DataFrame
    parameters: dict[str, np.ndarray]  # by site, with axes in the order of `data`


def simulate(
    model: ModelLike = "dawid-skene",
    like: Data | None = None,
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
    if like is None:
        crowd = _random_design(items, workers, tags or classes, answers_per_item, seed)
        kind = kind_named("multi-label" if tags is not None else chosen.task or crowd.task)
        table = None
        if isinstance(chosen, FeatureModel):
            require_whole("features", features, 1)
            table = np.random.default_rng([seed, 1]).normal(size=(items, features))
        like = kind.blank(crowd, table, votes)
    chosen = model_for(chosen, like)
    prior = prior_of(chosen, like.hold_out(gold=True), seed)
    design, sites = prior.data, sites_of(prior.program, prior.data)
    for name in (parameters or {}).keys() - sites.keys():
        raise InputError(f"{chosen.name} has no site {name!r}. {choices(name, sites)}")
    values = {
        name: shaped_for(name, x, sites[name])[None, None] for name, x in (parameters or {}).items()
    }
    for name, value in values.items():
        support = getattr(sites[name].prior, "support", None)
        if support is constraints.unit_interval and (abs(value - 0.5) > 0.5).any():
            raise InputError(f"{name} must lie between 0 and 1.")
    block = next(replace(prior, values=values).blocks(_draw, seed=seed))
    drawn, (truth, labels) = jax.tree.map(lambda x: x[0], block)
    if isinstance(chosen, Marked):  # whose labels say only how much was drawn
        return Simulation(*_drawn_scenes(chosen, design, drawn, seed), drawn)
    data = replace(design, label=labels.astype(design.label.dtype), notes=()).in_order()
    truth = kind_of(data).truth.named(data, drawn[TRUTH] if truth is None else truth)
    return Simulation(data, truth, drawn)


def prior_of(model: Model, data: Data, seed: int) -> ProgramDraws:
    """A generative model's program with no site set, so that each comes from its prior."""
    guard_forks()
    program: Any = model.as_program()
    data = program.prepared(data)
    # How tags go together cannot be worked out under jit.
    is_structured = isinstance(program, ConjugateTagProgram)
    return ProgramDraws(program.adapted(data, Run(seed)) if is_structured else program, data, {})


def _draw(draw: AtDraw, key: Array) -> tuple[dict, tuple[Array | None, Array]]:
    trace = draw.trace()
    truth, labels = likelihood_in(trace, draw.data)[0].simulate(key)
    # Once more, since a deterministic site may read the labels.
    answered = replace(draw.data, label=labels.astype(draw.data.label.dtype))
    trace = draw._replace(data=answered, values=kept_values(trace)).trace()
    return kept_values(trace), (truth, labels)


def _drawn_scenes(
    model: Marked, design: Any, values: Mapping[str, np.ndarray], seed: int
) -> tuple[Data, pd.Series]:
    rng, cuts = np.random.default_rng(seed), np.searchsorted(design.item, range(1, design.n_items))
    scenes = [model.scene(values, workers, rng) for workers in np.split(design.worker, cuts)]
    data = design.redrawn([drawing for scene in scenes for drawing in scene[1:]], model.CANVAS)
    beliefs = decided(np.fromiter((scene[0] for scene in scenes), object), np.ones(len(scenes)))
    return data, kind_of(data).truth(data, beliefs).labels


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
