"""Any model of candidate sets or of label distributions as a scikit-learn estimator."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from crowdppl.data.examples import Examples
from crowdppl.data.partial import PartialLabels, is_matrix, members_of
from crowdppl.errors import InputError, choices
from crowdppl.fitting import fit
from crowdppl.kinds import KINDS
from crowdppl.models.catalogue import ModelLike, any_model

TASKS = [
    name
    for name, x in KINDS.items()
    if issubclass(x.container, Examples) and name == x.container.task
]
NESTED = "model__"


class Estimator(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that learns from candidate sets or label distributions.

    `y` is what `cp.PartialLabels` or `cp.LabelDistributions` takes beside the features, or one
    plain label an item.

    Args:
        model: As in `cp.fit`. Its arguments can be searched, as in `model__neighbours`.
        task: `"partial-label"` or `"distribution"`. Left out, the model says; or else `y` is
            distributions if it is a matrix with other values than 0 and 1.
        classes: Their names, so that every fold knows them all.
        method, seed, options: As in `cp.fit`, with `options` as a dict.

    After `fit`, `fit_` is the `cp.Fit`, and `labels_` the fitted items' labels.
    """

    def __init__(
        self,
        model: ModelLike | None = None,
        *,
        task: str | None = None,
        classes: Any = None,
        method: str | None = None,
        seed: int = 0,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.model, self.task, self.classes = model, task, classes
        self.method, self.seed, self.options = method, seed, options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep=False)
        if deep and self.model is not None:
            with suppress(InputError):  # scikit-learn leaves it to `fit` to refuse a bad value
                model = any_model(self.model)
                params |= {NESTED + x.name: getattr(model, x.name) for x in fields(model)}
        return params

    def set_params(self, **params: Any) -> Self:
        nested = {x.removeprefix(NESTED): params.pop(x) for x in [*params] if x.startswith(NESTED)}
        super().set_params(**params)
        if nested:
            if self.model is None and self.task not in TASKS:
                raise InputError("Name the model, or the task, to set a model's arguments.")
            model = any_model(self.model or KINDS[str(self.task)].defaults[0])
            for name in nested.keys() - (known := [x.name for x in fields(model)]):
                raise InputError(f"{model.name} has no argument {name!r}. {choices(name, known)}")
            self.model = replace(model, **nested)
        return self

    def _task(self, y: Any) -> str:
        model = None if self.model is None else any_model(self.model)
        task = self.task or (model.task if model else None)
        if task is None:
            values = (
                (y.data if sparse.issparse(y) else np.asarray(y).tolist()) if is_matrix(y) else 0
            )
            return "partial-label" if np.isin(values, (-1, 0, 1)).all() else "distribution"
        if task not in TASKS:
            raise InputError(f"The estimator has no task {task!r}. {choices(task, TASKS)}")
        return task

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _features(self, X: Any, reset: bool) -> Any:
        """Numbers get scikit-learn's checks. A table may hold words, and goes by its headings."""
        if hasattr(X, "columns") or (isinstance(X, list) and X and isinstance(X[0], Mapping)):
            return _unnamed(validate_data(self, X, skip_check_array=True) if reset else X)
        first_row = np.ravel(X[:1]) if isinstance(X, list | np.ndarray) else ()
        dtype = None if any(isinstance(x, str) for x in first_row) else [np.float64, np.float32]
        return validate_data(self, X, reset=reset, accept_sparse="csr", dtype=dtype)

    def fit(self, X: Any, y: Any) -> Self:
        if y is None:
            raise InputError("The estimator requires y to be passed, but the target y is None.")
        X, y = self._features(X, reset=True), _targets(y)
        data = _examples(self._task(y), X, y, self.classes)
        self.fit_ = fit(data, self.model, method=self.method, seed=self.seed, **self.options or {})
        self.classes_, self.labels_ = data.classes.to_numpy(), self.fit_.labels.to_numpy()
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities, or the predicted distributions."""
        check_is_fitted(self)
        return self.fit_.apply_to(self._features(X, reset=False))[1]

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class, or the top label."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any) -> float:
        """Needs no true labels: how often the predicted class is a candidate, or minus the KL."""
        probabilities, known = self.predict_proba(X), self.fit_.data.classes
        y = _targets(y)
        # A test fold may name classes that the training fold never saw, or too few.
        names = [*dict.fromkeys([*known, *([] if is_matrix(y) else chain(*map(members_of, y)))])]
        if hasattr(y, "columns") and not isinstance(y.columns, pd.RangeIndex):
            y = y.reindex(columns=(names := [*dict.fromkeys([*known, *y.columns])]), fill_value=0)
        given = _examples(self.fit_.data.task, self._features(X, reset=False), y, names)
        return given.match(np.pad(probabilities, ((0, 0), (0, len(names) - len(known)))))


def _targets(y: Any) -> Any:
    """A column of plain labels is checked as for any classifier."""
    if sparse.issparse(y) or not hasattr(y, "__array__"):
        return y
    values = np.asarray(y)
    if values.shape[1:] == (1,):
        y = values = column_or_1d(y, warn=True)
    if values.ndim == 1 and values.dtype.kind == "f":
        check_classification_targets(check_array(values, ensure_2d=False, input_name="y"))
    return _unnamed(y) if hasattr(y, "__len__") else values


def _examples(task: str, X: Any, y: Any, classes: Any) -> Examples:
    """A model of distributions takes a plain label, or each of a set, as a vote."""
    if task == "distribution" and not is_matrix(y):
        sets = PartialLabels(X, y, classes=classes)
        y, classes = sets.label, sets.classes
    return KINDS[task].container(X, y, classes=classes)


def _unnamed(table: Any) -> Any:
    """Rows go by position here, and may repeat, as in a bootstrap."""
    return table.reset_index(drop=True) if hasattr(table, "reset_index") else table
