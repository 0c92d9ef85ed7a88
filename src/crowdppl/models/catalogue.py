"""Models by name."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from crowdppl import models
from crowdppl.errors import InputError, choices
from crowdppl.models.base import Model
from crowdppl.models.custom import Custom
from crowdppl.models.multi_label.per_tag import PerTag
from crowdppl.models.priors import from_plain

type ModelLike = str | Model | type[Model] | Callable[[Any], None]

CATALOGUE: dict[str, type[Model]] = {
    model.name: model
    for model in vars(models).values()
    if isinstance(model, type) and issubclass(model, Model) and model.citation
}


def zoo() -> pd.DataFrame:
    """The catalogue: each model's task, its methods with the best first, its source and story.

    `reconstructed` marks those whose formulas could not be checked against that source.
    """
    rows = {
        name: (x.task, x.methods, x.citation, x.reconstructed, str(x.__doc__).splitlines()[0])
        for name, x in CATALOGUE.items()
    }
    columns = ["task", "methods", "citation", "reconstructed", "story"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("name")


def any_model(model: ModelLike) -> Model:
    """Make a model of a catalogue name, a class or a NumPyro function."""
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
    return model


def to_record(model: Model) -> dict[str, Any] | None:
    """A model as JSON data, or None if only code could rebuild it."""
    if isinstance(model, PerTag):
        parts = [to_record(part) for part in (model.model, *model.fitted)]
        return None if None in parts else {"per_tag": parts}
    inner = {name: to_record(x) for name, x in model.arguments.items() if isinstance(x, Model)}
    settings = (replace(model, **dict.fromkeys(inner)) if inner else model)._settings
    if CATALOGUE.get(model.name) is not type(model) or settings is None or None in inner.values():
        return None
    return {"name": model.name, "arguments": json.loads(settings), "models": inner}


def from_record(record: Mapping[str, Any]) -> Model:
    if "per_tag" in record:
        model, *fitted = map(from_record, record["per_tag"])
        return PerTag(model, tuple(fitted))
    arguments = {name: from_plain(x) for name, x in record["arguments"].items()}
    arguments |= {name: from_record(x) for name, x in record.get("models", {}).items()}
    return CATALOGUE[record["name"]](**arguments)
