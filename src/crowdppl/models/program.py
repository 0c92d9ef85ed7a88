"""Models that are NumPyro programs, and all that follows from being one."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.infer.autoguide import AutoNormal
from scipy.special import logsumexp

from crowdppl.errors import InputError
from crowdppl.inference import lbfgs, nuts, svi
from crowdppl.inference.factors import Dirichlet, Factor, draw_values
from crowdppl.inference.loop import chain_keys
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs import (
    Values,
    axes_of,
    count_draws,
    flatten_chains,
    has_item_effects,
    likelihood_in,
    replay,
    sites_of,
    stack_blocks,
)
from crowdppl.models.base import Model, accuracy_of
from crowdppl.models.priors import Prior, WithPriors

JITTER = 0.5  # enough for R-hat to see a chain that is stuck, too little to swap classes
SUMMARY_DRAWS = 1000
DRAWN_ENTRIES = 2 * 10**7  # how many numbers the draws of a closed-form posterior may hold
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

    def starting_beliefs(self, data: Any) -> np.ndarray:
        """Probabilities under which classes mean what the workers, or the gold labels, say."""
        from crowdppl.models.single_label.dawid_skene import oriented_shares

        return oriented_shares(data) if data.task == "single-label" else data.vote_shares()

    def anchor(self, data: Any, run: Run) -> np.ndarray:
        return self.starting_beliefs(data) if run.beliefs is None else run.beliefs

    def starts(self, data: Any, run: Run, chains: int) -> list[Values]:
        """A value of every latent site, for each chain."""
        return [lbfgs.climb(self, data, run._replace(beliefs=self.anchor(data, run)))[0]] * chains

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
        max_iter: int = 10_000,
        tol: float = 1e-5,
        draws: int = 1000,
    ) -> Posterior:
        """`guide` is a NumPyro guide or an `AutoGuide` class; `AutoNormal` by default."""
        if not (guide is None or callable(guide)):
            raise InputError(
                f"guide takes a function or a class such as AutoNormal, not {guide!r}."
            )
        optimiser = svi.Optimiser(self, guide or AutoNormal, optimizer, loss)
        start = self.starts(data, run, 1)[0]
        return svi.fit(optimiser, data, start, run, max_iter=max_iter, tol=tol, draws=draws)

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
            return int(np.clip(DRAWN_ENTRIES // size, FEWEST_DRAWS, SUMMARY_DRAWS))
        return count_draws(flatten_chains(posterior.draws))

    def draws(self, posterior: Posterior, data: Any, seed: int) -> dict[str, np.ndarray]:
        """Posterior draws as (chain, draw, ...); none for a point estimate."""
        if not posterior.factors:
            return dict(posterior.draws)
        drawn = draw_values(
            self.factors(posterior, data), chain_keys(seed, self.n_draws(posterior))
        )
        return {name: np.asarray(values)[None] for name, values in drawn.items()}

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
        """Average each item's posterior over the draws.

        Where an item brings unknowns of its own (an effect, an unseen worker), they are drawn
        afresh each time and weighted by how well they explain its answers.
        """
        draws = self.new_item_draws(posterior, data, most=SUMMARY_DRAWS)
        if new.worker_covariates and new.n_workers > data.n_workers:
            # Unseen workers bring their own covariates, and borrow only a fitted worker's sites.
            draws = _with_more_workers(draws, self.axes(data), data.n_workers, new.n_workers)
            unknowns = np.bincount(new.item, new.worker >= data.n_workers, new.n_items) > 0
            new, strangers = new.with_stand_ins(new)
        else:
            new, strangers = new.with_stand_ins(data)
            unknowns = np.bincount(new.item, strangers, new.n_items) > 0
        unknowns |= self.best_unit(data) != "item"
        repeat = SUMMARY_DRAWS // count_draws(draws) if unknowns.any() else 1
        blocks = replay(_weighed, self, new, draws, strangers, repeat=repeat)
        return _weighted_mean((unknowns * log_weights, values) for log_weights, values in blocks)

    def axes(self, data: Any) -> dict[str, tuple[str | None, ...]]:
        """The names of each site's axes, where they have any."""
        return axes_of(self, data)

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
        sampled = {name for name, site in sites_of(self, data).items() if site.kind == "sample"}
        axes = self.axes(data)
        return "answer" if any(has_item_effects(axes[name]) for name in sampled) else "item"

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


def _weighed(run: Callable, data: Any, key: Array, strangers: Array) -> tuple[Array, Array]:
    """Each item's likelihood and posterior, with a random fitted worker for each unseen one."""
    stand_in = jax.random.randint(key, (len(strangers) + 1,), 0, data.n_workers)[strangers]
    data = replace(data, worker=jnp.where(strangers > 0, stand_in, data.worker))
    likelihood, value = likelihood_in(run(data))
    return likelihood.log_prob(value), likelihood.probabilities(value)


def _with_more_workers(
    draws: Mapping[str, np.ndarray], axes: Mapping[str, tuple], n_fitted: int, n_workers: int
) -> dict[str, np.ndarray]:
    """Lengthen every worker axis with fitted workers, picked anew for each draw."""
    rows = np.resize(np.arange(count_draws(draws)), SUMMARY_DRAWS)
    workers = np.random.default_rng(0).integers(n_fitted, size=(len(rows), n_workers))
    workers[:, :n_fitted] = np.arange(n_fitted)

    def lengthened(values: np.ndarray, names: tuple) -> np.ndarray:
        if "worker" not in names:
            return values[rows]
        axis = 1 + names.index("worker")
        return np.moveaxis(np.moveaxis(values, axis, 1)[rows[:, None], workers], 1, axis)

    return {name: lengthened(values, axes[name]) for name, values in draws.items()}


def _weighted_mean(blocks: Iterator[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    log_total, mean = np.array(-np.inf), np.array(0.0)
    for log_weights, values in blocks:
        log_before, log_total = (
            log_total,
            np.logaddexp(log_total, logsumexp(log_weights.astype(float), axis=0)),
        )
        added = np.einsum("di,dik->ik", np.exp(log_weights - log_total), values)
        mean = mean * np.exp(log_before - log_total)[:, None] + added
    return mean
