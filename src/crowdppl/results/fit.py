"""`Fit`: the data, the model and its posterior, in the user's names."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from crowdppl.data.answers import Answers
from crowdppl.errors import InputError, counted
from crowdppl.files import PathLike
from crowdppl.inference.gold import out_of_fold
from crowdppl.inference.hosts import ALONE
from crowdppl.inference.posterior import DEFERRED, Posterior, Run
from crowdppl.io.readers.new_items import read_like
from crowdppl.models.base import Model
from crowdppl.models.catalogue import ModelLike, generative
from crowdppl.models.program import Program
from crowdppl.numerics.interrupts import interruptible
from crowdppl.results import validation
from crowdppl.results.accuracy import accuracy_columns
from crowdppl.results.changes import changes
from crowdppl.results.diagnosis import MAX_R_HAT, Diagnosis, diagnose, worst_r_hat
from crowdppl.results.intervals import intervals

if TYPE_CHECKING:
    import xarray

HOSTS = "hosts"  # among the extras of a fit that several made together


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """What `cp.fit` returns."""

    data: Any  # one of the four containers
    model: Model  # with whatever it estimates from the data filled in
    method: str
    found: Posterior  # as the engine left it
    requested: Model  # as the user gave it, so that a refit estimates those parts afresh
    seed: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    @interruptible
    def of(cls, data: Any, requested: Model, method: str, run: Run, **options: Any) -> Self:
        """Run an engine and wrap its result."""
        requested.checked_method(method, options)
        if objection := requested.objection(data):
            raise InputError(objection)
        data = requested.prepared(data)
        model = requested.adapted(data, run)
        posterior = model.fit(data, method, run, **options)
        if not np.isfinite(posterior.probabilities).all():
            raise InputError(
                f"{model.name} by {method} gave probabilities that are not numbers. Check that the "
                "priors keep every probability between 0 and 1, and that init lies within them."
            )
        if posterior.probabilities is not DEFERRED:
            clamped = data.clamp(data.without_guesses(posterior.probabilities))
            posterior = replace(posterior, probabilities=clamped)
        if run.hosts != ALONE:
            posterior = replace(
                posterior, extras={**posterior.extras, HOSTS: np.array(run.hosts.count)}
            )
        return cls(data, model, method, posterior, requested, run.seed, options)

    @cached_property
    def posterior(self) -> Posterior:
        """The result as plain arrays."""
        if self.found.probabilities is not DEFERRED:
            return self.found
        predicted = self.model.predict(self.found, self.data, self.data)
        return replace(self.found, probabilities=self.data.clamp(predicted))

    def refit(self, data: Any) -> Self:
        """Fit the same model in the same way to other data, such as a fold."""
        if HOSTS in self.found.extras:
            raise InputError("This needs refits, and a fit over several hosts holds only a share.")
        return self.of(data, self.requested, self.method, Run(self.seed), **self.options)

    @property
    def probabilities(self) -> pd.DataFrame:
        """Items by classes, or by tags."""
        return self.data.name_probabilities(self.posterior.probabilities)

    @property
    def labels(self) -> pd.Series | pd.DataFrame:
        """Each item's likeliest class; for tags, whether each is more likely present than not."""
        return self.data.decide(self.posterior.probabilities)

    @property
    def ties(self) -> pd.Series | pd.DataFrame:
        """Whether each item's label won only by being the first of equally likely classes."""
        return self.data.ties(self.posterior.probabilities)

    @property
    def scores(self) -> pd.DataFrame:
        """Items by classes, for methods that yield scores in place of probabilities."""
        if self.posterior.scores is None:
            raise InputError(
                f"{self.model.name} gives probabilities, not scores; kos, bwa and tenc-val do."
            )
        return self.data.name_probabilities(self.posterior.scores)

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """Each site's posterior mean, or its mode for a point estimate. Axes follow `data`."""
        return dict(self.posterior.estimates)

    @property
    def objective(self) -> np.ndarray:
        """What the engine climbs, after each iteration."""
        if self.posterior.objective is None:
            raise InputError(f"{self.method} has no objective; em, mean-field, svi and lbfgs do.")
        return self.posterior.objective

    @property
    def n_iter(self) -> int:
        """Sweeps or steps taken; for a sampler, draws a chain."""
        return self.found.n_iter

    @cached_property
    def converged(self) -> bool:
        """Whether an optimiser met its tolerance, or chains agree to an R-hat of 1.01."""
        if self.found.sample_stats:
            return bool(worst_r_hat(self)[1] <= MAX_R_HAT)
        return self.found.converged

    @property
    def has_draws(self) -> bool:
        return bool(self.posterior.draws or self.posterior.factors)

    @property
    def program(self) -> Program:
        """The model, where it is generative."""
        return generative(self.model)

    @cached_property
    def outcomes(self) -> np.ndarray:
        """Each worker's chance of each true class and response, as (worker, class, response)."""
        if not self.data.n_workers:
            raise self.data.lack_of_workers()
        return self.model.outcomes(self.posterior, self.data)

    @property
    def workers(self) -> pd.DataFrame:
        """By worker: `labels` given, `accuracy`, and a 90% interval where the engine has one."""
        return self._workers.copy()

    @cached_property
    def _workers(self) -> pd.DataFrame:
        if not self.data.n_workers:
            raise self.data.lack_of_workers()
        table = pd.DataFrame({"labels": self.data.answers_by_worker()})
        return table.assign(
            **accuracy_columns(self), **self.model.worker_columns(self.posterior, self.data)
        ).set_axis(self.data.workers)

    @property
    def confusion(self) -> pd.DataFrame:
        """The chance of each response, by worker and true class."""
        rows = self.outcomes / (self.outcomes.sum(axis=-1, keepdims=True) + 1e-300)
        classes, responses = self.data.confusion_axes()
        index = pd.MultiIndex.from_product([self.data.workers, classes])
        return pd.DataFrame(rows.reshape(len(index), -1), index, responses)

    @property
    def tag_correlation(self) -> pd.DataFrame:
        """Tags by tags: how the model takes an item's true tags to go together."""
        tags = self._axis("tag", "a fit of cp.read_tags")
        return pd.DataFrame(self.program.tag_correlation(self.posterior, self.data), tags, tags)

    def _axis(self, axis: str, owner: str) -> pd.Index:
        if axis not in self.data.coordinates():
            raise InputError(f"These data have no {axis}s; only {owner} has this.")
        return self.data.coordinates()[axis]

    def tuned_labels(self) -> pd.DataFrame:
        """Tag sets cut at a threshold learned from the gold items, in place of 1/2."""
        self._axis("tag", "a fit of cp.read_tags")
        return validation.tuned_tags(self)

    def predict(self, new: Any, features: Any = None) -> pd.DataFrame:
        """Probabilities of new items, from their answers or their features.

        `new` is data, a DataFrame, a path or a feature matrix; `features` go with new answers.
        An unseen worker counts as a typical one; an unseen class is an error.
        """
        aligned, probabilities = self.apply_to(new, features)
        return aligned.name_probabilities(probabilities)

    def apply_to(self, new: Any, features: Any = None) -> tuple[Answers, np.ndarray]:
        """The new items in this fit's terms, and their probabilities."""
        aligned = self.data.align(read_like(self.data, new, features))
        probabilities = self.model.predict(self.found, self.data, aligned)
        return aligned, aligned.clamp(self.data.without_guesses(probabilities))

    def intervals(self, new: Any = None, coverage: float = 0.9) -> pd.DataFrame:
        """Predictive intervals for each degree of the fitted or the `new` items' distributions.

        `result["low"]` and `result["high"]` are shaped like `probabilities`.
        """
        items = self.data if new is None else self.data.align(read_like(self.data, new))
        return intervals(self, items, coverage)

    def changes(self, since: "Fit | None" = None) -> pd.DataFrame:
        """The labels that changed, `from` what `to` what, the most suspect first.

        They are compared with those of the earlier fit `since`. Without one, a fit that used
        features is compared with the crowd alone, and any other with the vote.
        """
        return changes(self, since)

    def to_arviz(self, unit: str | None = None) -> "xarray.DataTree":
        """The posterior for ArviZ.

        `unit` is what `log_likelihood` runs over: `"item"`, or `"answer"` for each answer given
        its item's others. Left out, it is the item unless the model has item effects.
        """
        from crowdppl.results.arviz_form import to_arviz

        return to_arviz(self, unit)

    @cached_property
    def out_of_fold(self) -> np.ndarray:
        """The gold items' probabilities from refits that did not know their gold labels."""
        if "out_of_fold" in self.posterior.extras:
            return self.posterior.extras["out_of_fold"]
        return out_of_fold(
            lambda fold: self.refit(fold).posterior.probabilities, self.data, self.seed
        )

    def gold_accuracy(self) -> pd.DataFrame:
        """Cross-validated accuracy with a 90% interval, beside the vote's.

        Gold is weighted to resemble all the items; where it cannot be, the error says why.
        """
        return validation.gold_accuracy(self)

    def label_sets(self, coverage: float = 0.9) -> pd.DataFrame:
        """Conformal sets, as items by classes, that hold the truth for `coverage` of the items.

        They rest on gold as `gold_accuracy` does, and always include the likeliest class.
        """
        return validation.label_sets(self, coverage)

    def diagnose(self) -> Diagnosis:
        """Findings in plain words, each problem with its remedy."""
        return diagnose(self)

    def save(self, path: PathLike) -> None:
        """Write one NetCDF file, which `cp.load` reads."""
        from crowdppl.results.storage import write

        write(self, path)

    def summary(self) -> list[str]:
        """A few phrases on what was fitted and how it went."""
        lines = [f"{self.model.name} by {self.method}", self.data.size()]
        if self.n_iter:
            work = counted(self.n_iter, "draw" if self.posterior.sample_stats else "iteration")
            lines.append(f"{'converged' if self.converged else 'NOT converged'} after {work}")
        lines.append(self.data.describe(self.posterior.probabilities))
        return [*lines, *self.model.decisions(self.posterior, self.data)]

    def __repr__(self) -> str:
        return "Fit: " + "\n  ".join([*self.summary(), *self.data.notes])


def load(path: PathLike, model: ModelLike | None = None) -> Fit:
    """Read a saved fit. A fit of your own model needs that `model` to do more than show labels."""
    from crowdppl.results.storage import read

    return Fit(**read(path, model))
