"""Models that are NumPyro programs, and all that follows from being one."""

import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from jax import Array

from crowdppl.errors import require_whole
from crowdppl.inference.conjugate.factors import Dirichlet, Factor
from crowdppl.inference.gradient import lbfgs, nuts, svi
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs import prediction
from crowdppl.inference.programs.resizing import EVERY_AXIS
from crowdppl.inference.programs.tracing import (
    Axes,
    Values,
    count_draws,
    flatten_chains,
    given_values,
    has_item_effects,
    layout_of,
    likelihood_in,
    local_sites,
    replay,
    sites_of,
    stack_blocks,
)
from crowdppl.models.base import Model, accuracy_of
from crowdppl.models.priors import Prior, WithPriors, tied_axes
from crowdppl.numerics.padding import afresh

JITTER = 0.5  # enough for R-hat to see a chain that is stuck, too little to swap classes
SUMMARY_DRAWS = 1000
DRAWN_ENTRIES = 2 * 10**7  # how many numbers draws may hold where their count is ours to choose
FEWEST_DRAWS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Program(Model):
    """A generative model. Subclasses write `program`, and a field for each site a user may set.

    The object is itself the NumPyro program, with those fields applied.
    """

    is_generative = True
    methods: ClassVar[tuple[str, ...]] = ("nuts", "svi", "lbfgs")

    abstention: Prior = field(default=None, kw_only=True)

    def program(self, data: Any) -> None:
        """The model with its default priors, in plain NumPyro."""
        raise NotImplementedError

    def __call__(self, data: Any) -> None:
        with WithPriors(self.arguments, data):
            self.program(data)

    def fit(self, data: Any, method: str, run: Run, **options: Any) -> Posterior:
        """Engines that follow gradients pad afresh, so that the seed alone fixes their result."""
        with afresh() if method in Program.methods else nullcontext():
            return super().fit(data, method, run, **options)

    def free_axes(self, data: Any) -> set[str]:
        """The axes that can be renamed and padded, so that compiled code serves similar data.

        The zoo's programs use them only in plates and as indices. Another's may do anything.
        """
        is_of_the_zoo = type(self).__module__.startswith(f"{__package__}.")
        return EVERY_AXIS - tied_axes(self.arguments, data) if is_of_the_zoo else set()

    def starting_beliefs(self, data: Any) -> np.ndarray:
        """Probabilities under which classes mean what the workers, or the gold labels, say."""
        from crowdppl.models.single_label.dawid_skene import oriented_shares

        return oriented_shares(data) if data.task == "single-label" else data.vote_shares()

    def anchor(self, data: Any, run: Run) -> np.ndarray:
        return self.starting_beliefs(data) if run.beliefs is None else run.beliefs

    def starts(self, data: Any, run: Run, chains: int) -> list[Values]:
        """A value of every latent site, for each chain."""
        sites = sites_of(self, data)
        values = given_values(sites, run.values)
        latent = [name for name, site in sites.items() if site.kind == "sample"]
        if not values.keys() >= {*latent}:
            run = run._replace(beliefs=self.anchor(data, run))
            values = dict(lbfgs.find_mode(self, data, run).estimates)
        return [{name: values[name] for name in latent}] * chains

    def fit_nuts(
        self,
        data: Any,
        run: Run,
        *,
        draws: int = 1000,
        warmup: int = 500,
        chains: int = 4,
        thin: int = 1,
        **settings: Any,
    ) -> Posterior:
        """`settings` go to `numpyro.infer.NUTS`. Starting values come from `init`."""
        return nuts.sample(
            self,
            data,
            self.starts(data, run, chains),
            jitter=0.0 if run.values else JITTER,
            seed=run.seed,
            warmup=warmup,
            draws=draws,
            thin=thin,
            progress=run.progress,
            settings=settings,
        )

    def fit_svi(
        self,
        data: Any,
        run: Run,
        *,
        guide: Callable | None = None,
        optimizer: Any = None,
        loss: Any = None,
        batch_size: int | None = None,
        max_iter: int | None = None,
        tol: float = 1e-5,
        draws: int | None = None,
    ) -> Posterior:
        """`guide` is a NumPyro guide or an `AutoGuide` class; independent normals by default.

        With `batch_size`, each step sees that many items, and a large model keeps fewer `draws`.
        """

        def start(data: Any, run: Run) -> Values:
            return self.starts(data, run, 1)[0]

        settings = svi.Settings(guide, optimizer, loss, max_iter, tol, draws or SUMMARY_DRAWS)
        if batch_size is None:
            return svi.fit(self, data, start, settings, run)
        require_whole("batch_size", batch_size, 1, Integral)
        size = sum(math.prod(site.shape) for site in sites_of(self, data).values())
        settings = settings._replace(draws=draws or _affordable_draws(size))
        return svi.fit_in_batches(self, data, start, settings, run, int(batch_size))

    def fit_lbfgs(
        self, data: Any, run: Run, *, max_iter: int = 2000, tol: float = 1e-8
    ) -> Posterior:
        return lbfgs.find_mode(
            self, data, run._replace(beliefs=self.anchor(data, run)), max_iter=max_iter, tol=tol
        )

    def factors(self, posterior: Posterior, data: Any) -> dict[str, Factor]:
        """The closed-form posterior of each site."""
        return {
            name: Dirichlet(parameter, scalar=parameter.ndim > posterior.estimates[name].ndim)
            for name, parameter in posterior.factors.items()
        }

    def n_draws(self, posterior: Posterior) -> int:
        if size := sum(parameter.size for parameter in posterior.factors.values()):
            return _affordable_draws(size)
        return count_draws(flatten_chains(posterior.draws))

    def draws(self, posterior: Posterior, data: Any, seed: int) -> dict[str, np.ndarray]:
        """Posterior draws as (chain, draw, ...); none for a point estimate."""
        if not posterior.factors:
            return dict(posterior.draws)
        factors, rng = self.factors(posterior, data), np.random.default_rng(seed)
        return {x: factors[x].values(rng, self.n_draws(posterior))[None] for x in sorted(factors)}

    def flat_draws(
        self, posterior: Posterior, data: Any, seed: int = 0, most: int | None = None
    ) -> dict[str, np.ndarray]:
        """At most `most` evenly spaced draws as (draw, ...). A point estimate is one draw."""
        draws = flatten_chains(self.draws(posterior, data, seed))
        draws = draws or {name: x[None] for name, x in posterior.estimates.items()}
        return {name: x[:: -(-len(x) // (most or len(x)))] for name, x in draws.items()}

    def new_item_draws(self, posterior: Posterior, data: Any, most: int) -> dict[str, np.ndarray]:
        """Draws without the fitted items' own effects, which a replay then takes from the prior."""
        axes, draws = self.axes(data), self.flat_draws(posterior, data, most=most)
        return {name: x for name, x in draws.items() if not has_item_effects(axes[name])}

    def predict(self, posterior: Posterior, data: Any, new: Any) -> np.ndarray:
        draws = self.new_item_draws(posterior, data, most=SUMMARY_DRAWS)
        return prediction.predict(self, draws, data, new, SUMMARY_DRAWS)

    def axes(self, data: Any) -> dict[str, Axes]:
        """The names of each site's axes, where they have any."""
        return {name: x.axes for name, x in layout_of(self, data).items() if x.kind != "observed"}

    def labelled(
        self, draws: Mapping[str, np.ndarray], data: Any
    ) -> dict[str, tuple[tuple, np.ndarray]]:
        """Each site's axes beside its (chain, draw, ...) values, for ArviZ."""
        axes = self.axes(data)
        return {name: (axes[name], values) for name, values in draws.items()}

    def tag_correlation(self, posterior: Posterior, data: Any) -> np.ndarray:
        """The correlation between the true tags of a new item, as (tag, tag)."""
        draws = self.flat_draws(posterior, data, most=SUMMARY_DRAWS // 5)
        both = stack_blocks(replay(_second_moments, self, data, draws), count_draws(draws)).mean(
            0, float
        )
        covariance = (both + both.T) / 2 - np.outer(both.diagonal(), both.diagonal())
        return covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))

    def best_unit(self, data: Any) -> str:
        """What leave-one-out can leave out. An item's own effect would outlive the item."""
        return "answer" if local_sites(self, data) else "item"

    def log_likelihood(
        self, draws: Mapping[str, np.ndarray], data: Any, unit: str, whole: Any = None
    ) -> np.ndarray:
        """Log probability of each item, or of each vote given its item's others: (draw, unit).

        If answers were held out of `data`, `whole` is the data with them.
        """
        if unit == "item":
            blocks = replay(_item_log_prob, self, data, draws, (whole or data).answered_items())
        else:
            blocks = replay(_vote_log_prob, self, data, draws, *(whole or data).votes())
        return stack_blocks(blocks, count_draws(draws))

    def outcomes(self, posterior: Posterior, data: Any) -> np.ndarray:
        draws = self.flat_draws(posterior, data, most=SUMMARY_DRAWS)
        totals = [block.sum(0, float) for block in replay(_outcomes, self, data, draws)]
        return np.sum(totals, axis=0) / count_draws(draws)

    def accuracy_draws(self, posterior: Posterior, data: Any, seed: int) -> np.ndarray:
        """Draws of each worker's accuracy, as (draw, worker)."""
        draws = self.flat_draws(posterior, data, seed, SUMMARY_DRAWS)
        return stack_blocks(replay(_accuracy, self, data, draws), count_draws(draws))


def _affordable_draws(size: int) -> int:
    return int(np.clip(DRAWN_ENTRIES // max(size, 1), FEWEST_DRAWS, SUMMARY_DRAWS))


def _item_log_prob(run: Callable, data: Any, key: Array, items: Array) -> Array:
    likelihood, value = likelihood_in(run(data))
    return likelihood.log_prob(value)[items]


def _vote_log_prob(run: Callable, data: Any, key: Array, *votes: Array) -> Array:
    likelihood, value = likelihood_in(run(data))
    return likelihood.vote_log_prob(value, *votes)


def _second_moments(run: Callable, data: Any, key: Array) -> Array:
    return likelihood_in(run(data))[0].second_moments()


def _outcomes(run: Callable, data: Any, key: Array) -> Array:
    return likelihood_in(run(data))[0].outcomes()


def _accuracy(run: Callable, data: Any, key: Array) -> Array:
    return accuracy_of(_outcomes(run, data, key))
