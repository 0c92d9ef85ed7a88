"""`Fit`: the data, the model and its posterior, in the user's names."""

import threading
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd

from crowdppl.data.account import as_read
from crowdppl.data.annotations import Annotations
from crowdppl.data.base import Data
from crowdppl.data.distributions import LabelDistributions
from crowdppl.data.hosts import ALONE
from crowdppl.data.tags import TagAnnotations
from crowdppl.display import card
from crowdppl.errors import InputError, counted, require_whole
from crowdppl.files import PathLike
from crowdppl.inference.gold import out_of_fold
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.io.formats.tables import Source, Sources
from crowdppl.io.joining import joined_onto
from crowdppl.kinds import Kind, kind_of
from crowdppl.models.base import Model, check_options
from crowdppl.models.catalogue import ModelLike
from crowdppl.numerics.forks import guard_forks
from crowdppl.results.site_axes import named_estimates
from crowdppl.summaries import validation
from crowdppl.summaries.diagnosis import MAX_R_HAT, Diagnosis, Finding, convergence, worst_r_hat
from crowdppl.truth.base import Probabilities, Truth

if TYPE_CHECKING:
    import xarray

    from crowdppl.inference.programs.draws import Draws
    from crowdppl.inference.programs.tracing import Program

ONLY_TAGS, NOT_LABELS = "Only a fit of cp.read_tags has tags.", "For other data, see cp.compare."
# What serves the package itself, and is left out of tab completion.
INTERNAL = {"of", "apply_to", "discrete", "draws", "kind", "outcomes", "program", "truth"}
# All threads share NumPyro's stack of handlers, so fits take turns.
_TURN = threading.RLock()


@dataclass(frozen=True, eq=False, repr=False)
class Fit[Container: Data]:
    """What `cp.fit` returns."""

    data: Container
    model: Model  # with whatever it estimates from the data filled in
    method: str
    posterior: Posterior
    requested: Model  # as the user gave it, so that a refit estimates those parts afresh
    seed: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)
    hosts: int = 1  # how many made it together, each with a share of the items

    def __post_init__(self) -> None:
        guard_forks()

    @classmethod
    def of(cls, data: Container, requested: Model, method: str, run: Run, **options: Any) -> Self:
        """Run an engine and wrap its result."""
        check_options(requested, method, options)
        if refusal := requested.refusal(data):
            raise InputError(refusal)
        with _TURN:
            data = requested.prepared(data)
            model = requested.adapted(data, run)
            posterior = model.fit(data, method, run, **options)
        found = (
            posterior.estimates.values()
            if posterior.probabilities is None
            else [posterior.probabilities]
        )
        if any(np.isnan(x).any() for x in found):
            raise InputError(
                f"{model.name} by {method} gave results that are not numbers. Check that the "
                "priors keep every parameter within its range, and that init lies within them."
            )
        if posterior.probabilities is not None:
            truth = kind_of(data).truth(data, posterior.probabilities).constrained(data)
            posterior = replace(posterior, probabilities=truth.beliefs)
        # From here on, no host may wait for another.
        data, hosts = replace(data, hosts=ALONE), data.hosts.count
        return cls(data, model, method, posterior, requested, run.seed, options, hosts)

    @property
    def kind(self) -> Kind:
        return kind_of(self.data)

    @cached_property
    def truth(self) -> Truth:
        """What the fit believes of each item."""
        truth = self.kind.truth(self.data, self.model.truth(self.posterior, self.data))
        return (
            truth if truth.beliefs is self.posterior.probabilities else truth.constrained(self.data)
        )

    @property
    def discrete(self) -> Probabilities:
        """`truth`, for what needs it to be classes or tags."""
        if not isinstance(self.truth, Probabilities):
            raise InputError(
                f"This is for classes or tags, and the truth of {self.data.task} data is neither. "
                "See fit.labels and fit.to_frame()."
            )
        return self.truth

    def _of[Other: Data](self, container: type[Other], instead: str = "") -> "Fit[Other]":
        """This fit, for a method that serves one kind of data."""
        if self.data.task != container.task:
            raise InputError(
                f"This is for {container.task} data, and these are {self.data.task}. {instead}"
            )
        return cast("Fit[Other]", self)

    def refit(self, data: Container) -> Self:
        """Fit the same model in the same way to other data, such as a fold."""
        if self.hosts > 1:
            raise InputError("This needs refits, and a fit over several hosts holds only a share.")
        return self.of(data, self.requested, self.method, Run(self.seed), **self.options)

    @property
    def probabilities(self) -> pd.DataFrame:
        """Items by classes, or by tags."""
        return self.discrete.table

    @property
    def labels(self) -> pd.Series | pd.DataFrame:
        """Each item's likeliest class, its tags that are likelier than not, or its mean value."""
        return self.truth.labels

    def to_frame(self) -> pd.DataFrame:
        """What the command writes: each item's label or value, and how sure that is."""
        return self.truth.to_frame()

    def join(self, table: Source, item: Hashable | list[Hashable] | None = None) -> pd.DataFrame:
        """Your own table or file, with the columns of `to_frame` added to each row by its item.

        `item` is the column, if it is not the one that was read. A number finds the name that it
        was parsed from. A heading that the table has already gets the ending `_fit`.
        """
        return joined_onto(table, self.truth.columns(), item, self.data.axes.reader)

    @property
    def ties(self) -> pd.Series | pd.DataFrame:
        """Whether each item's label won only by being the first of equally likely classes."""
        return self.discrete.ties

    @property
    def scores(self) -> pd.DataFrame:
        """Items by classes, for methods that yield scores in place of probabilities."""
        if self.posterior.scores is None:
            raise InputError(
                f"{self.model.name} gives probabilities, not scores; kos, bwa and tenc-val do."
            )
        return replace(self.discrete, beliefs=self.posterior.scores).table

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """Each site's posterior mean, or its mode for a point estimate.

        These are NumPy arrays whose axes also have names: see their `dims`, `sel` and `to_pandas`.
        """
        return named_estimates(self)

    @property
    def objective(self) -> np.ndarray:
        """What the engine climbs, after each iteration."""
        if self.posterior.objective is None:
            raise InputError(
                f"{self.model.name} by {self.method} has no objective. For most models, em, "
                "mean-field, svi and lbfgs have one."
            )
        return self.posterior.objective

    @property
    def n_iter(self) -> int:
        """Sweeps or steps taken; for a sampler, draws a chain."""
        return self.posterior.n_iter

    @cached_property
    def converged(self) -> bool:
        """Whether an optimiser met its tolerance, or chains agree to an R-hat of 1.01."""
        if self.posterior.sample_stats:
            return bool(worst_r_hat(self)[1] <= MAX_R_HAT)
        return self.posterior.converged

    @property
    def has_draws(self) -> bool:
        return self.posterior.has_draws

    @property
    def program(self) -> "Program":
        """The model, where it is generative."""
        return self.model.as_program()

    def draws(self, most: int | None = None) -> "Draws":
        """The posterior of a generative model's sites, as about `most` draws at most."""
        return self.model.draws(self.posterior, self.data, self.seed, most)

    def draw_truth(self, n: int, seed: int = 0) -> pd.DataFrame:
        """`n` joint draws of the truth, as items by draws, for multiple imputation.

        Items share the doubt about the workers, and each item's draws follow `probabilities`.
        For tags and distributions there is a row for each item and tag, or item and class; for
        spans, one for each candidate. A draw of boxes, masks or open answers is like `labels`.
        """
        from crowdppl.summaries.truth_draws import truth_draws

        require_whole("n", n, 1, Integral)
        require_whole("seed", seed, 0, Integral)
        draws = truth_draws(self, int(n), int(seed))
        return self.truth.draws_table(draws).rename_axis(columns="draw")

    @cached_property
    def outcomes(self) -> np.ndarray:
        """Each worker's chance of each true class and response, as (worker, class, response)."""
        self.data.require_workers()
        return self.model.outcomes(self.posterior, self.discrete.data)

    @property
    def workers(self) -> pd.DataFrame:
        """By worker: `labels` given, `accuracy`, and a 90% interval where the engine has one.

        For ratings there is no accuracy, but the mean of each site with one number a worker.
        """
        return self._workers.copy()

    @cached_property
    def _workers(self) -> pd.DataFrame:
        self.data.require_named_workers()
        table = pd.DataFrame({"labels": self.data.answers_by_worker()})
        return table.assign(
            **self.kind.workers(self), **self.model.worker_columns(self.posterior, self.data)
        ).set_axis(self.data.workers)

    @property
    def confusion(self) -> pd.DataFrame:
        """The chance of each response, by worker and true class."""
        rows = self.outcomes / (self.outcomes.sum(axis=-1, keepdims=True) + 1e-300)
        classes, responses = self.discrete.data.confusion_axes()
        index = pd.MultiIndex.from_product([self.data.workers, classes])
        return pd.DataFrame(rows.reshape(len(index), -1), index, responses)

    @property
    def tag_correlation(self) -> pd.DataFrame:
        """Tags by tags: how the model takes an item's true tags to go together."""
        from crowdppl.summaries.tag_correlation import tag_correlation

        return tag_correlation(self._of(TagAnnotations, ONLY_TAGS))

    def tuned_labels(self) -> pd.DataFrame:
        """Tag sets cut at a threshold learned from the gold items, in place of 1/2."""
        return validation.tuned_tags(self._of(TagAnnotations, ONLY_TAGS))

    def predict(self, new: Data | Sources, features: Any = None) -> pd.DataFrame:
        """Probabilities of new items, from their answers or their features.

        `new` is data, a DataFrame, a path or a feature matrix; `features` go with new answers.
        An unseen worker counts as a typical one; an unseen class is an error. For comparisons,
        `new` holds pairs, and each gets the chances `left`, `right` and `tie`.
        """
        if self.kind.predict:
            if features is not None:
                raise InputError(f"A fit of {self.data.task} data takes no features.")
            return self.kind.predict(self, new)
        aligned, beliefs = self.apply_to(new, features)
        return self.kind.truth(aligned, beliefs).table

    def apply_to(self, new: Data | Sources, features: Any = None) -> tuple[Container, np.ndarray]:
        """The new items in this fit's terms, and their probabilities."""
        aligned = self._aligned(new, features)
        beliefs = self.model.predict(self.posterior, self.data, aligned)
        return aligned, self.kind.truth(aligned, beliefs).constrained(self.data).beliefs

    def _aligned(self, new: Data | Sources, features: Any = None) -> Container:
        return self.data.align(self.kind.read_new(self.data, new, features))

    def intervals(self, new: Data | Sources | None = None, coverage: float = 0.9) -> pd.DataFrame:
        """Predictive intervals for each degree of the fitted or the `new` items' distributions.

        `result["low"]` and `result["high"]` are shaped like `probabilities`.
        """
        from crowdppl.summaries.intervals import intervals

        fit = self._of(LabelDistributions, "Only label distributions have them; see label_sets.")
        return intervals(fit, fit.data if new is None else fit._aligned(new), coverage)

    def changes(self, since: "Fit | None" = None) -> pd.DataFrame:
        """The labels that changed, `from` what `to` what, the most suspect first.

        They are compared with those of the earlier fit `since`. Without one, a fit that used
        features is compared with the crowd alone, and any other with the vote.
        """
        from crowdppl.summaries.changes import changes

        return changes(self, since)

    def to_arviz(
        self, unit: str | None = None, *, full: bool = False, seed: int = 0
    ) -> "xarray.DataTree":
        """The posterior for ArviZ.

        `unit` is what `log_likelihood` and `observed_data` run over: `"item"`, or `"answer"` for
        each answer given its item's others. Left out, it is the item unless the model has item
        effects. `full` adds `posterior_predictive`, `prior`, `prior_predictive` and `log_prior`.
        """
        from crowdppl.results.arviz_form import to_arviz

        return to_arviz(self, unit, full, seed)

    @cached_property
    def pareto_k(self) -> float:
        """How far a variational fit is from the exact posterior: under 0.7 is close.

        It is the tail shape of the importance ratios, and NaN for other fits.
        """
        from crowdppl.summaries import approximation

        return approximation.pareto_k(self)

    @cached_property
    def out_of_fold(self) -> np.ndarray:
        """The gold items' probabilities from refits that did not know their gold labels."""
        return out_of_fold(lambda fold: self.refit(fold).truth.beliefs, self.data, self.seed)

    def gold_accuracy(self) -> pd.DataFrame:
        """Cross-validated accuracy with a 90% interval, beside the vote's.

        Gold is weighted to resemble all the items; where it cannot be, the error says why.
        """
        return validation.gold_accuracy(self._of(Annotations, NOT_LABELS))

    def label_sets(self, coverage: float = 0.9) -> pd.DataFrame:
        """Conformal sets, as items by classes, that hold the truth for `coverage` of the items.

        They rest on gold as `gold_accuracy` does, and always include the likeliest class.
        """
        return validation.label_sets(self._of(Annotations, NOT_LABELS), coverage)

    def diagnose(self) -> Diagnosis:
        """Findings in plain words, each problem with its remedy."""
        from crowdppl.summaries import approximation

        checks = convergence, approximation.closeness, *self.kind.diagnoses
        findings = [x for check in checks for x in check(self)]
        findings += [Finding("model", x) for x in self.model.findings(self.posterior, self.data)]
        return Diagnosis((*findings, *(Finding("data", note) for note in self.data.notes)))

    def save(self, path: PathLike) -> None:
        """Write one NetCDF file, which `cp.load` reads."""
        from crowdppl.results.storage import write

        write(path, **{x.name: getattr(self, x.name) for x in fields(self)})

    def summary(self) -> list[str]:
        """A few phrases on what was fitted and how it went."""
        lines = [f"{self.model.name} by {self.method}", self.data.size()]
        if self.n_iter:
            work = counted(self.n_iter, "draw" if self.posterior.sample_stats else "iteration")
            lines.append(f"{'converged' if self.converged else 'NOT converged'} after {work}")
        lines.append(self.truth.describe())
        return [*lines, *self.model.decisions(self.posterior, self.data)]

    def __repr__(self) -> str:
        return "Fit: " + "\n  ".join([*self.summary(), *as_read(self.data), *self.data.notes])

    def _repr_html_(self) -> str:
        head, *lines = repr(self).split("\n  ")
        return card(head, lines, self.to_frame())

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name not in INTERNAL]


def load(path: PathLike, model: ModelLike | None = None) -> Fit:
    """Read a saved fit. A fit of your own model needs that `model` to do more than show labels."""
    from crowdppl.results.storage import read

    return Fit(**read(path, model))
