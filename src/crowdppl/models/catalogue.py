"""Models by name."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from crowdppl import models
from crowdppl.errors import InputError, choices
from crowdppl.models.base import Model, Wrapper

type ModelLike = str | Model | type[Model] | Callable[[Any], None]


class Catalogue(Mapping[str, type[Model]]):
    """The zoo's classes by name. To look one up imports that one alone."""

    def __getitem__(self, name: str) -> type[Model]:
        for public in dir(models):
            if public.lower() == name.replace("-", "") and _name_in_zoo(public) == name:
                return getattr(models, public)
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        """In the order of their lines in `models/__init__.pyi`, which `dir` does not keep."""
        stub = Path(models.__file__).with_suffix(".pyi").read_text("utf-8")
        return filter(None, map(_name_in_zoo, re.findall(r"(\w+) as \1", stub)))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _name_in_zoo(public: str) -> str | None:
    """The base classes are public too, and cite nobody."""
    model = getattr(models, public)
    return model.name if getattr(model, "citation", "") else None


CATALOGUE = Catalogue()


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
        from crowdppl.models.custom import Custom

        return Custom(model)  # type: ignore[arg-type]
    return model


def to_record(model: Model) -> dict[str, Any] | None:
    """A model as JSON data, or None if only code could rebuild it."""
    if isinstance(model, Wrapper) and isinstance(model, models.PerTag):
        parts = [to_record(part) for part in (model.model, *model.fitted)]
        return None if None in parts else {"per_tag": parts}
    if isinstance(model, Wrapper) and model.task is None:  # its kind wraps it again
        return to_record(model.inner)
    inner = {name: to_record(x) for name, x in model.arguments.items() if isinstance(x, Model)}
    settings = (replace(model, **dict.fromkeys(inner)) if inner else model)._settings
    if CATALOGUE.get(model.name) is not type(model) or settings is None or None in inner.values():
        return None
    return {"name": model.name, "arguments": json.loads(settings), "models": inner}


def from_record(record: Mapping[str, Any]) -> Model:
    from crowdppl.models.priors import from_plain

    if "per_tag" in record:
        model, *fitted = map(from_record, record["per_tag"])
        return models.PerTag(model, tuple(fitted))
    arguments = {name: from_plain(x) for name, x in record["arguments"].items()}
    arguments |= {name: from_record(x) for name, x in record.get("models", {}).items()}
    return CATALOGUE[record["name"]](**arguments)
