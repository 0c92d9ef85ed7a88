"""The record of one kind of data. Generic code asks it, and never the data's class."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.data.base import Data
from crowdppl.errors import InputError
from crowdppl.io.readers.any_kind import Reader
from crowdppl.models.base import Model
from crowdppl.summaries.diagnosis import Finding
from crowdppl.summaries.fitted import Fitted
from crowdppl.summaries.statistics import Statistics
from crowdppl.summaries.workers import site_columns
from crowdppl.truth.base import Truth

# The sections of `cp.report` that any discrete truth has, and those that need workers too.
OF_LABELS = ("accuracy", "shares", "groups", "doubt", "vote", "data", "diagnosis")
OF_CROWDS = (*OF_LABELS[:-2], "workers", "agreement", "drift", "next", *OF_LABELS[-2:])


def lacking(what: str) -> Callable[..., Any]:
    def refuse(*_: object) -> None:
        raise InputError(f"This kind of data has no {what}.")

    return refuse


@dataclass(frozen=True, kw_only=True)
class Kind[Container: Data]:
    """Only the first four fields are needed to fit, diagnose, compare and save a program."""

    name: str  # in saved files; the container's `task`, unless two kinds share that
    container: type[Container]
    truth: type[Truth]
    reader: Reader

    # Of the fitted data, a source of new answers or features, and features to go with answers.
    read_new: Callable[[Container, Any, Any], Container] = lacking("predict. Fit all the answers")
    # In place of that, where what is predicted is not the truth of new items.
    predict: Callable[[Fitted[Container], Any], pd.DataFrame] | None = None
    # Without answers yet, for `cp.simulate`: from a crowd's design, any features, and any votes.
    blank: Callable[[Annotations, Any, int | None], Container] = lacking("design. Pass like=")

    defaults: tuple[str, ...] = ()  # models by name: the first that suits the data serves them
    need_features: tuple[str, ...] = ()  # those defaults, which other data need not import
    rivals: tuple[str, ...] = ()  # that `crowdppl compare` sets beside the default
    wrappers: Mapping[str, Callable[[Model], Model]] = field(default_factory=dict)  # by task
    stand_in: Callable[[Container], Model | None] = lambda data: None  # if nothing can be learned

    diagnoses: tuple[Callable[[Fitted[Container]], Iterable[Finding]], ...] = ()
    workers: Callable[[Fitted[Container]], dict[str, np.ndarray]] = site_columns
    # Of a fit and a certainty, for `cp.audit` of workers who do not choose among classes.
    audit: Callable[[Fitted[Container], float], pd.DataFrame] | None = None
    statistics: Callable[[Container], Statistics] = lacking("predictive checks")
    score: Callable[[Fitted[Container], Any], pd.Series] = lacking("metrics")
    # What stands for a unit's answers in ArviZ, and how it follows from their (..., label) tally.
    observation: tuple[str, Callable[..., np.ndarray]] = "sum of the answers", np.sum
    sections: tuple[str, ...] = ()  # of the report
