"""The default for ratings."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from crowdppl.data.rating_scales import SAMPLE
from crowdppl.data.ratings import Ratings
from crowdppl.errors import InputError
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.program import Program
from crowdppl.models.rating import propagation as ep
from crowdppl.models.rating.propagated_draws import draw_sites, sensitivities
from crowdppl.numerics.loop import Solution, repeat
from crowdppl.truth.typical_worker import DIMS

if TYPE_CHECKING:
    from crowdppl.inference.programs.tracing import Values

SLIPS, BLUNDERS = [4.0, 15.0], [300.0]
HEAPED = 0.1  # of the ratings, on one value


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedRatings(Program[Ratings]):
    """Each worker has a bias, a scale, a precision and a rate of slips, all pooled.

        value[i]        ~ Normal(0, 1)
        bias[j]         ~ Normal(crowd_bias, bias_precision ** -0.5)
        scale[j]        ~ crowd_scale * Normal(1, scale_precision ** -0.5)
        precision[j]    ~ Gamma(2.5 + likeness), with mean crowd_precision
        carelessness[j] ~ Exponential(1)
        width[n]        = 1, or one of `tails` at odds of carelessness[j] * tail_odds
        rating[n]       ~ Normal(bias[j] + scale[j] * value[i], width[n] * precision[j] ** -0.5)

    This is the congeneric model of Jöreskog (1971) on the standard scale, with a mixture for noise.
    Where ratings heap on one value, `tails` keeps only blunders: the ties would pass for a sharp
    core of the noise, and every other rating for a slip.
    """

    name = "calibrated-ratings"
    task = "rating"
    citation = "crowdppl"
    methods = ("ep", "nuts", "svi")
    dims = DIMS

    tails: list[float] | None = None  # left out, chosen from the data

    def __post_init__(self) -> None:
        if self.tails is not None and not (len(self.tails) and np.min(self.tails) > 1):
            raise InputError(f"tails takes multiples of the noise above 1, not {self.tails!r}.")

    @property
    def widths(self) -> np.ndarray:
        return np.array([1.0, *(self.tails or SLIPS)])

    def adapted(self, data: Ratings, run: Run) -> "CalibratedRatings":
        if self.tails is not None:
            return self
        ratings = data.label[:: -(-data.n_answers // SAMPLE)]
        ties = np.unique(ratings, return_counts=True)[1].max() - 1
        return replace(self, tails=BLUNDERS if ties > HEAPED * len(ratings) else SLIPS + BLUNDERS)

    def program(self, data: Ratings) -> None:
        import jax.numpy as jnp
        import numpyro.distributions as dist
        from numpyro import plate, sample

        from crowdppl.likelihoods.ratings import observe_ratings

        worth, usual = ep.USUAL_WORKERS / 2, 1 / (1 - ep.USUAL_SIGNAL)
        crowd_bias = sample("crowd_bias", dist.Normal(0.0, 1.0))
        crowd_scale = sample("crowd_scale", dist.LogNormal(np.log(0.7), 0.7))
        bias_precision = sample("bias_precision", dist.Gamma(worth, worth * ep.USUAL_BIAS**2))
        scale_precision = sample("scale_precision", dist.Gamma(worth, worth * ep.USUAL_SCALE**2))
        crowd_precision = sample("crowd_precision", dist.InverseGamma(1.0, usual))
        alike = ep.LEAST_ALIKE + sample("likeness", dist.LogNormal(np.log(ep.USUAL_ALIKE), 1.0))
        with plate("tail", len(self.widths) - 1):
            odds = sample("tail_odds", dist.Exponential(self.widths[1:] / ep.USUAL_ODDS))
        with plate("worker", data.n_workers):
            bias = sample("bias", dist.Normal(crowd_bias, bias_precision**-0.5))
            scale = sample("scale", dist.Normal(crowd_scale, crowd_scale * scale_precision**-0.5))
            precision = sample("precision", dist.Gamma(alike, alike / crowd_precision))
            carelessness = sample("carelessness", dist.Exponential(1.0))
        with plate("item", data.n_items):
            value = sample("value", dist.Normal(0.0, 1.0))
        odds = jnp.column_stack([jnp.ones(data.n_workers), carelessness[:, None] * odds])
        observe_ratings(
            data, value, bias=bias, scale=scale, noise=precision**-0.5, tails=(self.widths, odds)
        )

    def fit_ep(
        self,
        data: Ratings,
        run: Run,
        *,
        max_iter: int = 500,
        tol: float = 2e-4,
        draws: int | None = None,
    ) -> Posterior:
        """The population's sites, such as `crowd_bias`, are estimates: the same in each draw."""
        sites, panel, solution = self._propagate(data, None, run, max_iter, tol, draws)
        return Posterior(
            estimates={name: x.mean(axis=0, dtype=float) for name, x in sites.items()},
            draws={name: x[None] for name, x in sites.items()},
            objective=solution.objective,
            n_iter=len(solution.objective),
            converged=solution.converged,
            learned=panel,
        )

    def predict(self, posterior: Posterior, data: Ratings, new: Ratings) -> np.ndarray:
        if not isinstance(posterior.learned, ep.Panel):
            return super().predict(posterior, data, new)
        panel = posterior.learned.with_newcomers(new.n_workers - data.n_workers)
        new = replace(new, gold=np.full(new.n_items, np.nan))
        return self._propagate(new, panel, Run(progress=False), 100, 1e-5, None)[0]["truth"].T

    def starting_values(self, data: Ratings, run: Run) -> "Values":
        """Where expectation propagation ends, which is the right way up and past the outliers."""
        from crowdppl.inference.programs.tracing import sites_of

        found = {"departure": np.zeros(data.n_items), **self.fit_ep(data, run, draws=30).estimates}
        latent = [name for name, site in sites_of(self, data).items() if site.kind == "sample"]
        return super().starting_values(
            data, run._replace(values={x: found[x] for x in latent} | {**run.values})
        )

    def findings(self, posterior: Posterior, data: Ratings) -> list[str]:
        odds = np.sum(posterior.estimates["tail_odds"])
        wider = f"{self.widths[1]:g} or more times as noisy as their workers' others"
        return [f"About {odds / (1 + odds):.1%} of the ratings are {wider}."] * int(odds > 0.005)

    def _propagate(
        self,
        data: Ratings,
        held: ep.Panel | None,
        run: Run,
        max_iter: int,
        tol: float,
        draws: int | None,
    ) -> tuple[dict[str, np.ndarray], ep.Panel, Solution]:
        edges = ep.Edges.of(data)
        solution = repeat(
            partial(ep.sweep, edges=edges, widths=self.widths, data=None if held else data),
            ep.start(edges, data.n_items, data.n_workers, self.widths, held),
            max_iter=max_iter,
            tol=tol,
            progress=run.progress,
        )
        state, solution = solution.state, solution._replace(state=None)
        found = state.panel, state.values, sensitivities(state, edges)
        del state, edges  # the messages take as much memory as the draws will
        return draw_sites(*found, data, draws, run.seed), found[0], solution
