"""The kinds of data: a file and a line here each."""

from crowdppl.data.base import Data
from crowdppl.errors import InputError, choices
from crowdppl.kinds.kind import Kind
from crowdppl.lazy import Imported
from crowdppl.models.base import Model
from crowdppl.models.catalogue import ModelLike, any_model

# By name: a record, or where in this package to import it from.
RECORDS: dict[str, Kind | str] = {
    "single-label": "single_labels:SINGLE_LABELS",
    "multi-label": "tags:TAGS",
    "partial-label": "candidates:CANDIDATES",
    "crowd-partial-label": "candidates:CROWD_CANDIDATES",
    "distribution": "distributions:DISTRIBUTIONS",
    "rating": "ratings:RATINGS",
    "comparison": "comparisons:COMPARISONS",
    "box": "regions:BOXES",
    "mask": "regions:MASKS",
    "span": "spans:SPANS",
    "open": "open_answers:OPEN_ANSWERS",
    "text": "texts:TEXTS",
}
KINDS = Imported[Kind](__name__, RECORDS)


def register(*kinds: Kind) -> None:
    """Add kinds from outside the package."""
    RECORDS.update({kind.name: kind for kind in kinds})


def kind_of(data: Data) -> Kind:
    likeliest_first = sorted(KINDS, key=lambda name: data.task not in name)
    return next(KINDS[name] for name in likeliest_first if KINDS[name].container is type(data))


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise InputError(f"Unknown kind of data {name!r}. {choices(name, KINDS)}")
    return KINDS[name]


def model_for(model: ModelLike | None, data: Data) -> Model:
    """The model in the form that fits these data; without one, their default."""
    kind = kind_of(data)
    if model is None:
        if not kind.defaults:
            raise InputError(f"The zoo has no model of {data.task} data. Pass a NumPyro function.")
        unusable = kind.need_features if data.features is None else ()
        *choosy, last = (name for name in kind.defaults if name not in unusable)
        suited = (default for default in map(any_model, choosy) if default.suits(data))
        return next(suited, None) or any_model(last)
    chosen = any_model(model)
    if chosen.task in (None, data.task):
        return chosen
    if chosen.task in kind.wrappers:
        return kind.wrappers[chosen.task](chosen)
    raise InputError(
        f"{chosen.name} is for {chosen.task} data, and these are {data.task}. "
        f"Read them with {kind_named(chosen.task).reader.how}."
    )
