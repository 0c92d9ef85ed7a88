"""Names for the axes of sites, and an array that carries them."""

from collections.abc import Callable, Mapping, Sized
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from crowdppl.errors import InputError
from crowdppl.summaries.fitted import Fitted

if TYPE_CHECKING:
    import xarray

    from crowdppl.inference.programs.tracing import Axes

RESERVED = {"label", "variable", "summary", "sample", "column", "chain", "draw"}  # by ArviZ


class NamedArray(np.ndarray):
    """A NumPy array that also offers xarray's `dims`, `coords`, `sel`, `loc` and `to_pandas`.

    Indexing and arithmetic are NumPy's, and give plain arrays. `to_xarray()` has the rest.
    """

    OF_XARRAY = (
        "dims",
        "coords",
        "sizes",
        "values",
        "sel",
        "isel",
        "loc",
        "to_pandas",
        "to_series",
    )

    _named: Callable[[], "xarray.DataArray"] | None = None  # views and copies have no names

    @classmethod
    def of(cls, values: np.ndarray, named: Callable[[], "xarray.DataArray"]) -> Self:
        array = np.asarray(values).view(cls)
        array._named = named
        return array

    def to_xarray(self) -> "xarray.DataArray":
        import xarray

        return self._named() if self._named else xarray.DataArray(np.asarray(self))

    def __getattr__(self, name: str) -> Any:
        if name not in self.OF_XARRAY:
            raise AttributeError(name)
        return getattr(self.to_xarray(), name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.OF_XARRAY]

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return repr(self.to_xarray() if self._named else np.asarray(self))


def named_estimates(fit: Fitted) -> dict[str, Any]:
    """A program is traced for its axes only once a name is asked for."""

    @cache
    def declared() -> dict[str, "Axes"]:
        with suppress(InputError):  # without a program, the lengths must tell
            return {name: axes for name, (axes, _) in fit.draws(most=1).sites().items()}
        return {}

    def named(name: str, values: np.ndarray) -> "xarray.DataArray":
        import xarray

        coordinates = {x: plain_names(y) for x, y in fit.model.coordinates(fit.data).items()}
        tag, _, site = name.rpartition(": ")
        axes = declared().get(name) or declared().get(site, ())[bool(tag) :]
        if name in declared() and values.ndim > len(axes):  # a categorical site's probabilities
            axes += ("value",)
        axes = axes[: values.ndim] or _by_length(values.shape, coordinates)
        dims = dimensions(
            name, axes + (None,) * (values.ndim - len(axes)), values.shape, coordinates
        )
        return xarray.DataArray(
            values, {x: coordinates[x] for x in dims if x in coordinates}, dims, name
        )

    return {
        name: NamedArray.of(x, partial(named, name, np.asarray(x))) if np.ndim(x) else x
        for name, x in fit.posterior.by_site("estimates").items()
    }


def _by_length(shape: tuple[int, ...], coordinates: Mapping[str, Sized]) -> "Axes":
    """An axis is the items, workers, features or tags if nothing else is as long."""
    lengths = {
        x: len(coordinates.get(x, ())) for x in ("item", "worker", "feature", "tag", "class")
    }
    fitting = ([axis for axis, length in lengths.items() if length == size] for size in shape)
    return tuple(x[0] if len(x) == 1 and x != ["class"] else None for x in fitting)


def plain_names(names: pd.Index) -> np.ndarray:
    """Numbers stay numbers. Anything else becomes text, which NetCDF can hold."""
    if names.nlevels > 1:
        return np.array([" | ".join(map(str, name)) for name in names], object)
    return names.to_numpy() if names.dtype.kind in "iufb" else names.map(str).to_numpy(object)


def dimensions(
    site: str,
    axes: tuple[str | None, ...],
    shape: tuple[int, ...],
    coordinates: Mapping[str, Sized],
) -> list[str]:
    """Name the axes of a site. One that a user left nameless is the classes if it is as long."""
    n_classes = len(coordinates.get("class", ()))
    open_axes = [at for at, axis in enumerate(axes) if axis is None and shape[at] == n_classes]
    guesses = ["true_class", "response"] if len(open_axes) > 1 else ["class"]
    if "true_class" in axes:
        guesses = ["response"]
    guessed = dict(zip(reversed(open_axes), reversed(guesses), strict=False))
    if (
        axes[-1:] in {(None,), ("response",)}
        and shape[-1] == len(coordinates.get("any_response", ())) != n_classes
    ):
        guessed = dict.fromkeys(open_axes[-1:], "true_class") | {len(axes) - 1: "any_response"}
    names: list[str] = []
    for at, axis in enumerate(axes):
        name = guessed.get(at, axis)
        wrong_size = name in coordinates and len(coordinates[str(name)]) != shape[at]
        unusable = name is None or name in RESERVED or name in names or name == site or wrong_size
        names.append(f"{site}_dim_{at}" if unusable else str(name))
    return names
