"""Models by name."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from crowdppl import models
from crowdppl.errors import InputError, choices
from crowdppl.models.base import Model
from crowdppl.models.program import Custom, Program

type ModelLike = str | Model | type[Model] | Callable[[Any], None]

CATALOGUE: dict[str, type[Model]] = {
    model.name: model
    for model in vars(models).values()
    if isinstance(model, type) and issubclass(model, Model) and model.citation
}
DEFAULTS = {"single-label": "calibrated"}


def zoo() -> pd.DataFrame:
    """The catalogue: each model's task, its methods with the best first, and its source."""
    rows = {name: (model.task, model.methods, model.citation) for name, model in CATALOGUE.items()}
    columns = ["task", "methods", "citation"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("name")


def as_model(model: ModelLike | None, task: str) -> Model:
    """Make a model of a catalogue name, a class or a NumPyro function."""
    if model is None:
        model = DEFAULTS[task]
    if isinstance(model, str):
        name = model.strip().lower().replace("_", "-")
        if name not in CATALOGUE:
            raise InputError(f"Unknown model {model!r}. {choices(model, CATALOGUE)}")
        model = CATALOGUE[name]
    if isinstance(model, type) and issubclass(model, Model):
        return model()
    if isinstance(model, Model):
        return model
    if not callable(model):
        raise InputError(f"A model is a name from cp.zoo(), a model or a function, not {model!r}.")
    return Custom(model)  # type: ignore[arg-type]


def as_program(model: ModelLike | None, task: str) -> Program:
    """Like `as_model`, for uses that need a generative model."""
    chosen = as_model(model, task)
    if not isinstance(chosen, Program):
        raise InputError(chosen.why_no_program())
    return chosen
