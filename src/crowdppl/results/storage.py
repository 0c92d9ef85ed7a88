"""A fit as one NetCDF file. docs/saved-format.md describes the layout."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import h5netcdf
import numpy as np

from crowdppl.errors import InputError
from crowdppl.files import STANDARD_STREAM, PathLike, replacing
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.io.readers.any_kind import CONTAINERS
from crowdppl.models.base import Model
from crowdppl.models.catalogue import ModelLike, as_model, from_record, to_record
from crowdppl.models.priors import to_plain
from crowdppl.models.program import Program

if TYPE_CHECKING:
    from crowdppl.results.fit import Fit

FORMAT_VERSION = 1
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

    def why_no_program(self) -> str:
        arguments = sorted({*self.record.get("arguments", ())} - {"function"})
        given = f"the model with its {', '.join(arguments)}" if arguments else self.name
        return f"A file cannot hold the code of {self.name}. Use cp.load(path, model={given})."

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise InputError(self.why_no_program())

    checked_method = predict = outcomes = _refuse


def write(fit: "Fit", path: PathLike) -> None:
    if str(path) == STANDARD_STREAM:
        raise InputError("A fit is saved to a file, not to standard output.")
    data_arrays, data_text = fit.data.to_record()
    posterior = {f.name: getattr(fit.posterior, f.name) for f in fields(Posterior)}
    scalars = {name: posterior.pop(name) for name in ("n_iter", "converged")}
    record = {
        **_describe(fit),
        **_plain_options(scalars),
        "task": fit.data.task,
        "method": fit.method,
        "seed": int(fit.seed),
        "options": _plain_options(fit.options),
    }
    texts = {"fit": json.dumps(record), "names": data_text}
    tree = {name: np.frombuffer(text.encode(), np.uint8) for name, text in texts.items()}
    content = io.BytesIO()  # HDF5 crashes the process if one of its own writes fails
    with h5netcdf.File(content, "w") as file:
        file.attrs[VERSION_ATTRIBUTE] = FORMAT_VERSION
        _write_group(file, {**tree, "data": data_arrays, "posterior": posterior})
    with replacing(path) as scratch:
        scratch.write_bytes(content.getvalue())


def _describe(fit: "Fit") -> dict[str, Any]:
    if isinstance(fit.model, Unavailable):
        return dict(fit.model.record)
    return {
        "model": fit.model.name,
        "arguments": sorted(fit.requested.arguments),
        "requested": to_record(fit.requested),
        "adapted": to_record(fit.model),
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
            array = np.asarray(value)
            axes = {f"v{number}_{axis}": size for axis, size in enumerate(array.shape)}
            group.dimensions.update(axes)
            variable = group.create_variable(
                f"v{number}",
                tuple(axes),
                data=array.view(np.uint8) if array.dtype == bool else array,
                fletcher32=array.ndim > 0,
            )
            variable.attrs.update(long_name=name, dtype=array.dtype.name)


def _read_group(group: h5netcdf.Group) -> dict[str, Any]:
    arrays = {
        variable.attrs["long_name"]: np.asarray(variable[...], variable.attrs["dtype"])
        for variable in group.variables.values()
    }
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
        record = json.loads(tree["fit"].tobytes())
        data = CONTAINERS[record["task"]].from_record(
            tree["data"], tree["names"].tobytes().decode()
        )
        posterior = Posterior(
            **tree["posterior"], n_iter=record["n_iter"], converged=record["converged"]
        )
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a fit saved by crowdppl, or it is cut off or damaged."
        ) from error
    requested, adapted = _models(record, model, data)
    if model is not None and record["adapted"] is None and isinstance(adapted, Program):
        saved, sites = set(posterior.estimates), set(adapted.axes(data))
        # The fast engines keep no deterministic sites.
        if not (saved <= sites if posterior.extras else saved == sites):
            raise InputError(
                f"{path} has the sites {sorted(saved)}, and {adapted.name} has "
                f"{sorted(sites)}. Pass {record['model']}."
            )
    return {
        "data": data,
        "model": adapted,
        "requested": requested,
        "found": posterior,
        **{name: record[name] for name in ("method", "seed", "options")},
    }


def _models(record: Mapping[str, Any], given: ModelLike | None, data: Any) -> tuple[Model, Model]:
    """The model as it was requested, and as it adapted itself to the data."""
    if record["requested"] is not None and record["adapted"] is not None:
        return from_record(record["requested"]), from_record(record["adapted"])
    if given is None:
        absent = Unavailable({name: record[name] for name in record.keys() & DESCRIPTION})
        return absent, absent
    model = as_model(given, data)
    if lacking := {*record.get("arguments", ())} - {"function", *model.arguments}:
        raise InputError(
            f"The saved {record['model']} had its own {min(lacking)}. Pass that model."
        )
    return model, model.adapted(data, Run(record["seed"]))
