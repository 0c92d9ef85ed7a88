"""Any model of candidate sets or of label distributions as a scikit-learn estimator."""

from dataclasses import fields, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from crowdppl.data.examples import Examples
from crowdppl.data.partial import is_matrix, members_of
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


class Estimator(BaseEstimator):
    """A scikit-learn estimator for candidate sets or label distributions.

    `y` is what `cp.PartialLabels` or `cp.LabelDistributions` takes beside the features.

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

    def fit(self, X: Any, y: Any) -> Self:
        data = KINDS[self._task(y)].container(_unnamed(X), _unnamed(y), classes=self.classes)
        self.fit_ = fit(data, self.model, method=self.method, seed=self.seed, **self.options or {})
        self.classes_, self.labels_ = data.classes.to_numpy(), self.fit_.labels.to_numpy()
        self.n_features_in_ = len(data.axes.features)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Class probabilities, or the predicted distributions."""
        check_is_fitted(self)
        return self.fit_.apply_to(_unnamed(X))[1]

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class, or the top label."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any) -> float:
        """Needs no true labels: how often the predicted class is a candidate, or minus the KL."""
        probabilities, known = self.predict_proba(X), self.fit_.data.classes
        # A test fold may name classes that the training fold never saw, or too few.
        names = [*dict.fromkeys([*known, *([] if is_matrix(y) else chain(*map(members_of, y)))])]
        if hasattr(y, "columns") and not isinstance(y.columns, pd.RangeIndex):
            y = y.reindex(columns=(names := [*dict.fromkeys([*known, *y.columns])]), fill_value=0)
        given = type(self.fit_.data)(_unnamed(X), _unnamed(y), classes=names)
        return given.match(np.pad(probabilities, ((0, 0), (0, len(names) - len(known)))))


def _unnamed(table: Any) -> Any:
    """Rows go by position here, and may repeat, as in a bootstrap."""
    return table.reset_index(drop=True) if hasattr(table, "reset_index") else table
