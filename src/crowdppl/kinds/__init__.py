"""The kinds of data: a file and a registration each."""

from crowdppl.data.base import Data
from crowdppl.errors import InputError, choices
from crowdppl.kinds.candidates import CANDIDATES, CROWD_CANDIDATES
from crowdppl.kinds.comparisons import COMPARISONS
from crowdppl.kinds.distributions import DISTRIBUTIONS
from crowdppl.kinds.kind import Kind
from crowdppl.kinds.ratings import RATINGS
from crowdppl.kinds.single_labels import SINGLE_LABELS
from crowdppl.kinds.tags import TAGS
from crowdppl.likelihoods.base import traceable
from crowdppl.models.base import Model
from crowdppl.models.catalogue import ModelLike, any_model

KINDS: dict[str, Kind] = {}


def register(*kinds: Kind) -> None:
    for kind in kinds:
        traceable(kind.container)
        KINDS[kind.name] = kind


register(SINGLE_LABELS, TAGS, CANDIDATES, CROWD_CANDIDATES, DISTRIBUTIONS, RATINGS, COMPARISONS)


def kind_of(data: Data) -> Kind:
    return next(kind for kind in KINDS.values() if kind.container is type(data))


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
        *choosy, last = map(any_model, kind.defaults)
        return next((default for default in choosy if default.suits(data)), last)
    chosen = any_model(model)
    if chosen.task in (None, data.task):
        return chosen
    if chosen.task in kind.wrappers:
        return kind.wrappers[chosen.task](chosen)
    raise InputError(
        f"{chosen.name} is for {chosen.task} data, and these are {data.task}. "
        f"Read them with {kind_named(chosen.task).reader.how}."
    )
