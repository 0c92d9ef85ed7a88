"""MATLAB and NumPy files, in the layouts that the field's benchmarks have."""

import math
import os
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
import pandas as pd
import scipy

from crowdppl.errors import InputError, examples
from crowdppl.files import PathLike

MAX_BYTES = 2**33  # of one array, made dense
FEATURES = ("data", "features", "X", "x", "embeddings")
CANDIDATES = ("partial_target", "candidates")
DISTRIBUTIONS = ("labels", "distributions", "counts")
TRUTH = ("target", "y")


def is_array_file(source: Any) -> TypeGuard[PathLike]:
    suffix = Path(source).suffix.lower() if isinstance(source, str | os.PathLike) else None
    return suffix in {".mat", ".npz", ".npy"}


def _load(path: PathLike) -> dict[str, Any]:
    from scipy.io import loadmat, matlab

    file = Path(path).expanduser()
    try:
        with file.open("rb") as stream:
            if file.suffix.lower() == ".mat":
                arrays = loadmat(stream, spmatrix=False)
                return {name: x for name, x in arrays.items() if not name.startswith("__")}
            loaded = np.load(stream)
            if isinstance(loaded, np.ndarray):
                return {"features": loaded}
            _check_size(path, max((x.file_size for x in loaded.zip.infolist()), default=0))
            return dict(loaded)
    except NotImplementedError as error:
        raise InputError(f"{path} is a MATLAB 7.3 file. Save it again with '-v7'.") from error
    except InputError:
        raise
    except (
        *(OSError, ValueError, TypeError, EOFError, IndexError),
        *(matlab.MatReadError, zipfile.BadZipFile, zlib.error),
    ) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or holds more than arrays"
        raise InputError(f"Cannot read {path}: {cause}.") from error


def _check_size(path: PathLike, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} holds an array of over {MAX_BYTES // 2**30} GB, the limit.")


def _pick(arrays: dict[str, Any], names: Sequence[str], path: PathLike) -> np.ndarray:
    for name in names:
        if name in arrays:
            array = arrays[name]
            _check_size(path, 8 * math.prod(array.shape))
            return array.toarray() if scipy.sparse.issparse(array) else array
    raise InputError(f"{path} has no array {names[0]!r} or {names[1]!r}, only {examples(arrays)}.")


def task_of(path: PathLike) -> str:
    """The kind of data that the names of the arrays point to. A lone matrix holds answers."""
    if Path(path).suffix.lower() == ".npy":
        return "single-label"
    return "distribution" if _load(path).keys().isdisjoint(CANDIDATES) else "partial-label"


def matrix_in(path: PathLike) -> np.ndarray:
    """The one matrix of a file of answers."""
    arrays = _load(path)
    if len(arrays) != 1:
        raise InputError(f"{path} has the arrays {examples(arrays)}, not one of items by workers.")
    return next(iter(arrays.values()))


def _features(arrays: dict[str, Any], path: PathLike) -> pd.DataFrame:
    features, items = _pick(arrays, FEATURES, path), arrays.get("item")
    if features.ndim != 2 or (items is not None and items.size != len(features)):
        raise InputError(f"The features in {path} need a row an item, not {features.shape}.")
    return pd.DataFrame(features, None if items is None else items.ravel(), copy=False)


def feature_table(path: PathLike) -> pd.DataFrame:
    """The features, indexed by the array `item` if there is one."""
    return _features(_load(path), path)


def features_and(names: Sequence[str], path: PathLike) -> tuple[pd.DataFrame, np.ndarray]:
    """The features, and the first of the named arrays, turned to have a row an item."""
    arrays = _load(path)
    features, said = _features(arrays, path), _pick(arrays, names, path)
    # The field stores candidates and targets as (class, item), which settles a square one.
    by_column = names[0] in arrays and names != DISTRIBUTIONS
    if said.shape[-1] == len(features) and (by_column or len(said) != len(features)):
        said = said.T
    return features, said


def truth_in(path: PathLike) -> pd.Series:
    """The true classes that a benchmark file keeps for scoring."""
    features, truth = features_and(TRUTH, path)
    classes = truth.argmax(axis=1) if truth.size > len(truth) else truth.ravel()
    return pd.Series(classes, features.index)
