"""A fit as one NetCDF file. docs/reference.md describes the layout."""

import io
import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, NoReturn

import h5netcdf
import numpy as np

from crowdppl.data.axes import Axes
from crowdppl.data.base import Data
from crowdppl.data.basis import Basis
from crowdppl.errors import DataWarning, InputError
from crowdppl.files import STANDARD_STREAM, PathLike, replacing
from crowdppl.inference.posterior import Learned, Posterior, Run
from crowdppl.inference.programs.tracing import sites_of
from crowdppl.kinds import kind_named, kind_of, model_for
from crowdppl.models.base import Model
from crowdppl.models.catalogue import CATALOGUE, ModelLike, from_record, to_record
from crowdppl.models.multi_label.per_tag import PerTag
from crowdppl.models.priors import to_plain
from crowdppl.models.program import Program
from crowdppl.results.migration import Tree, from_format_1, with_todays_default

FORMAT_VERSION = 2
DESCRIPTION = {"model", "arguments", "requested", "adapted"}
VERSION_ATTRIBUTE = "crowdppl_format"


@dataclass(frozen=True, eq=False, repr=False)
class Unavailable(Model):
    """Stands for a model that only the user's code can rebuild."""

    is_generative = True

    record: Mapping[str, Any]

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.record["model"]

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        arguments = sorted({*self.record.get("arguments", ())} - {"function"})
        given = f"the model with its {', '.join(arguments)}" if arguments else self.name
        raise InputError(
            f"A file cannot hold the code of {self.name}. Use cp.load(path, model={given})."
        )

    engine = as_program = predict = outcomes = _refuse
    truth = Program.truth  # it needs only the posterior


def write(
    path: PathLike,
    *,
    data: Data,
    posterior: Posterior,
    model: Model,
    requested: Model,
    options: Mapping[str, object],
    **facts: object,
) -> None:
    """The arguments are the fields of a `Fit`."""
    if str(path) == STANDARD_STREAM:
        raise InputError("A fit is saved to a file, not to standard output.")
    record = {
        **_describe(model, requested),
        **_plain_options(facts),
        "kind": kind_of(data).name,
        "options": _plain_options(options),
    }
    names = data.axes.to_record() | {"repeats": data.repeats, "notes": data.notes}
    names["sources"] = data.sources
    arrays = {name: getattr(data, name) for name in data.arrays() if name != "design"}
    tree = {
        "fit": _as_bytes(record),
        "names": _as_bytes(names),
        "data": arrays | {"basis": data.basis and data.basis._asdict()},
        "posterior": _posterior_tree(posterior),
    }
    content = io.BytesIO()  # HDF5 crashes the process if one of its own writes fails
    with h5netcdf.File(content, "w") as file:
        file.attrs[VERSION_ATTRIBUTE] = FORMAT_VERSION
        _write_group(file, tree)
    with replacing(path) as scratch:
        scratch.write_bytes(content.getvalue())


def _as_bytes(plain: object) -> np.ndarray:
    return np.frombuffer(json.dumps(plain, default=_as_json).encode(), np.uint8)


def _as_json(value: Any) -> object:
    """What stands for a value that JSON lacks, such as an open answer."""
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, np.ndarray | np.number | np.bool_):
        return value.tolist()
    if not isinstance(value, date):
        warnings.warn(f"Each {type(value).__name__} is saved as text.", DataWarning, stacklevel=2)
    return str(value)


def _posterior_tree(posterior: Posterior) -> Tree:
    learned = posterior.learned
    return vars(posterior) | {
        "learned": learned and {type(learned).__name__: vars(learned)},
        "children": {name: _posterior_tree(x) for name, x in posterior.children.items()},
    }


def _learned_class(name: str, model: str) -> type[Learned]:
    """It is known once its model is imported: the saved one, or else one that this wraps."""
    CATALOGUE.get(model)
    if name not in Learned.BY_NAME:
        list(CATALOGUE)
    return Learned.BY_NAME[name]


def _posterior_from(tree: Tree, model: str) -> Posterior:
    def with_numbers(fields: Tree) -> Tree:
        is_number = {name for name, x in fields.items() if getattr(x, "shape", None) == ()}
        return fields | {name: fields[name].item() for name in is_number}

    found = tree.get("learned", {})
    learned = [_learned_class(name, model)(**with_numbers(x)) for name, x in found.items()]
    children = {name: _posterior_from(x, model) for name, x in tree.get("children", {}).items()}
    parts: Tree = {"learned": next(iter(learned), None), "children": children}
    return Posterior(**with_numbers(tree) | parts)


def _data_from(kind: str, arrays: Tree, names: Tree) -> Data:
    arrays = {"features": None, **arrays}
    if "basis" in arrays:
        arrays["basis"] = Basis(**arrays["basis"])
        arrays["design"] = arrays["basis"].apply(arrays["features"])
    facts = {"repeats": names["repeats"], "notes": tuple(names["notes"])}
    facts["sources"] = tuple(names.get("sources", ()))
    return kind_named(kind).container(axes=Axes.from_record(names), **arrays, **facts)


def _describe(model: Model, requested: Model) -> dict[str, Any]:
    if isinstance(model, Unavailable):
        return dict(model.record)
    return {
        "model": model.name,
        "arguments": sorted(requested.arguments),
        "requested": to_record(requested),
        "adapted": to_record(model),
    }


def _plain_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that JSON can hold. A guide or an optimiser is code, and is left out."""
    simple = (bool, int, float, str, np.generic)
    return {name: to_plain(value) for name, value in options.items() if isinstance(value, simple)}


def _write_group(group: h5netcdf.Group, tree: Mapping[str, Any]) -> None:
    """Variables go by number, with the name as an attribute: a site may be called "a/b"."""
    for number, (name, value) in enumerate(tree.items()):
        if isinstance(value, Mapping):
            _write_group(group.create_group(name), value)
        elif value is not None:
            array, dtype = np.asarray(value), np.asarray(value).dtype.name
            if array.dtype.kind in "OUM":  # text, or values of several types
                array, dtype = _as_bytes(array.tolist()), "json"
            axes = {f"v{number}_{axis}": size for axis, size in enumerate(array.shape)}
            group.dimensions.update(axes)
            variable = group.create_variable(
                f"v{number}",
                tuple(axes),
                data=array.view(np.uint8) if array.dtype == bool else array,
                fletcher32=array.ndim > 0,
            )
            variable.attrs.update(long_name=name, dtype=dtype)


def _read_group(group: h5netcdf.Group) -> Tree:
    def values(variable: h5netcdf.Variable) -> np.ndarray:
        if variable.attrs["dtype"] == "json":
            return np.fromiter(json.loads(variable[...].tobytes()), object)
        return np.asarray(variable[...], variable.attrs["dtype"])

    arrays = {x.attrs["long_name"]: values(x) for x in group.variables.values()}
    return arrays | {name: _read_group(child) for name, child in group.groups.items()}


def read(path: PathLike, model: ModelLike | None) -> dict[str, Any]:
    """The fields of the `Fit` in a file."""
    if not Path(path).expanduser().is_file():
        raise InputError(f"Cannot read {path}: there is no such file.")
    try:
        with h5netcdf.File(Path(path).expanduser(), "r") as file:
            version = int(file.attrs[VERSION_ATTRIBUTE])
            if version > FORMAT_VERSION:
                raise InputError(f"{path} has format {version}, which needs a newer crowdppl.")
            tree = _read_group(file)
        record, names = (json.loads(tree[x].tobytes()) for x in ("fit", "names"))
        if version == 1:
            record, tree["posterior"] = from_format_1(record, tree["data"], tree["posterior"])
        data = _data_from(record["kind"], tree["data"], names)
        posterior = _posterior_from(tree["posterior"], record["model"])
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a fit saved by crowdppl, or it is cut off or damaged."
        ) from error
    requested, adapted = _models(record, model, data)
    if version == 1:
        adapted, posterior = with_todays_default(adapted, posterior, data, record)
    if model is not None and record["adapted"] is None:
        _check_sites(adapted, posterior, data, f"{path}", record["model"])
    return {
        "data": data,
        "model": adapted,
        "requested": requested,
        "posterior": posterior,
        **{name: record[name] for name in ("method", "seed", "options", "hosts")},
    }


def _check_sites(model: Model, posterior: Posterior, data: Any, path: str, wanted: str) -> None:
    """Refuse a program that is not the one that was fitted."""
    if isinstance(model, PerTag) and posterior.children:
        model, posterior, data = model.fitted[0], posterior.children["0"], data.one_tag(0)
    if isinstance(model, Program):
        saved, sites = set(posterior.estimates), set(sites_of(model, data))
        # The conjugate engines keep no deterministic sites.
        if not (saved <= sites if posterior.tables else saved == sites):
            raise InputError(
                f"{path} has the sites {sorted(saved)}, and {model.name} has {sorted(sites)}. "
                f"Pass {wanted}."
            )


def _models(record: Mapping[str, Any], given: ModelLike | None, data: Data) -> tuple[Model, Model]:
    """The model as it was requested, and as it adapted itself to the data."""
    if record["requested"] is not None and record["adapted"] is not None:
        requested, adapted = (from_record(record[name]) for name in ("requested", "adapted"))
        return model_for(requested, data), model_for(adapted, data)
    if given is None:
        absent = Unavailable({name: record[name] for name in record.keys() & DESCRIPTION})
        return absent, absent
    model = model_for(given, data)
    if lacking := {*record.get("arguments", ())} - {"function", *model.arguments}:
        raise InputError(
            f"The saved {record['model']} had its own {min(lacking)}. Pass that model."
        )
    return model, model.adapted(data, Run(record["seed"]))
