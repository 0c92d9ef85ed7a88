"""Models by name."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from crowdppl import models
from crowdppl.errors import InputError, choices
from crowdppl.models.base import Model
from crowdppl.models.custom import Custom
from crowdppl.models.multi_label.per_tag import PerTag
from crowdppl.models.priors import from_plain
from crowdppl.models.program import Program

type ModelLike = str | Model | type[Model] | Callable[[Any], None]

CATALOGUE: dict[str, type[Model]] = {
    model.name: model
    for model in vars(models).values()
    if isinstance(model, type) and issubclass(model, Model) and model.citation
}
DEFAULTS = {"single-label": "calibrated", "multi-label": "calibrated-tags"}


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
        model = model()
    if not isinstance(model, Model):
        if not callable(model):
            raise InputError(
                f"A model is a name from cp.zoo(), a model or a function, not {model!r}."
            )
        return Custom(model)  # type: ignore[arg-type]
    if model.task == task or isinstance(model, Custom):
        return model
    if (model.task, task) == ("single-label", "multi-label"):
        return PerTag(model)
    raise InputError(
        f"{model.name} is for {model.task} data, and these are {task}. "
        "For tags, use cp.read_tags, --tags or cp.simulate(tags=)."
    )


def to_record(model: Model) -> dict[str, Any] | None:
    """A model as JSON data, or None if only code could rebuild it."""
    if isinstance(model, PerTag):
        parts = [to_record(part) for part in (model.model, *model.fitted)]
        return None if None in parts else {"per_tag": parts}
    if CATALOGUE.get(model.name) is not type(model) or model.settings is None:
        return None
    return {"name": model.name, "arguments": json.loads(model.settings)}


def from_record(record: Mapping[str, Any]) -> Model:
    if "per_tag" in record:
        model, *fitted = map(from_record, record["per_tag"])
        return PerTag(model, tuple(fitted))
    return CATALOGUE[record["name"]](**{k: from_plain(x) for k, x in record["arguments"].items()})


def as_program(model: ModelLike | None, task: str) -> Program:
    """Like `as_model`, for uses that need a generative model."""
    chosen = as_model(model, task)
    if not (isinstance(chosen, Program) and chosen.is_generative):
        raise InputError(chosen.why_no_program())
    return chosen
