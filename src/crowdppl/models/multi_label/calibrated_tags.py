"""The default model of tag sets."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import plate, sample
from scipy.special import expit, logit

from crowdppl.data.error_correlation import moments_of_being_right
from crowdppl.data.tags import TagAnnotations
from crowdppl.inference.conjugate import small_mixture
from crowdppl.inference.conjugate.expected_counts import Factors
from crowdppl.inference.conjugate.factors import Dirichlet, Priors
from crowdppl.inference.conjugate.updates import Statistics
from crowdppl.inference.posterior import Learned, Posterior, Run
from crowdppl.inference.programs.tracing import Values
from crowdppl.likelihoods.tags import observe_tags
from crowdppl.models.multi_label.program import TICK_PRIOR, ConjugateTagProgram
from crowdppl.models.multi_label.tag_mixture import TagMixture, sample_confusion
from crowdppl.numerics.padding import pad

CLUSTERS = 8
WORKER_PRIOR = 8.0  # judgements' worth of pull towards the crowd's sensitivity and specificity
# A rate is pulled towards its prior mean by so many items, or by as many as hold so many uses of
# the tag. Under a weaker pull, a lone tick would multiply its rare tag's rate and vouch for itself.
OVERALL_ITEMS, CLUSTER_ITEMS, PRIOR_USES = 2.0, 10.0, 2.0
MISSED = 0.1  # the most that softening adds to a probability, as a share of the tag's rate
MISFIT = 0.01  # simulated independent workers stay under this error correlation
# Real crowds' errors correlate by about this much, which little data cannot refute.
USUAL_CORRELATION, USUAL_PAIRS = 0.05, 5000.0
CORRELATION_CELLS = 10**6  # enough to measure it
FEW_EMPTY = 0.02  # of the answers; workers who leave fewer empty tick their best guesses


class Calibration(NamedTuple):
    """The final pass at full strength, fitted by `benchmarks/studies/kinds/tags.py`."""

    forgiveness: float = 0.45  # the share of an empty box's evidence that is dropped
    lean: float = 0.4  # log odds towards presence: a subtle tag is missed by everyone
    tail: float = 1.5  # log odds past about this grow only logarithmically
    hedge: float = 0.7  # the weight of the skill-weighted vote


@dataclass(frozen=True, eq=False)
class Softening(Learned):
    error_correlation: float  # between two workers on one tag of one item
    missed: float = MISSED
    direction: float = 1.0  # from 1, where workers overlook tags, to -1, where they tick guesses


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedTags(ConjugateTagProgram):
    """`TagMixture` with workers and clusters pooled, softened by how much workers err together.

        crowd_confusion[z] ~ Dirichlet(4 on z, 1.01 otherwise)
        confusion[j, z]    ~ Dirichlet, worth 8 judgements, around crowd_confusion[z]
        usual_rate         ~ Beta(1, 1)
        overall_rate[l]    ~ Beta, worth 2 items or 2 uses, around usual_rate
        tag_rate[r, l]     ~ Beta, worth 10 items or 2 uses, around overall_rate[l], in 8 clusters

    Mean field adds a final pass (docs/guides/tags.md). NUTS and SVI leave it out.
    """

    name = "calibrated-tags"
    citation = "crowdppl"
    methods = ("mean-field", "nuts", "svi")
    exchangeable = TagMixture.exchangeable
    dims = {"cluster_share": "cluster", "crowd_confusion": "response", "confusion": "response"}

    likelihood = staticmethod(TagMixture.likelihood)

    def program(self, data: TagAnnotations) -> None:
        share = sample("cluster_share", dist.Dirichlet(np.ones(CLUSTERS)))
        with plate("true_class", 2):
            crowd = sample("crowd_confusion", dist.Dirichlet(TICK_PRIOR))
        usual = sample("usual_rate", dist.Beta(1.0, 1.0))
        with plate("tag", data.n_tags):
            overall = sample("overall_rate", dist.Beta(*_around(usual, OVERALL_ITEMS).T))
            with plate("cluster", CLUSTERS, dim=-2):
                rate = sample("tag_rate", dist.Beta(*_around(overall, CLUSTER_ITEMS).T))
        observe_tags(data, rate, sample_confusion(data, WORKER_PRIOR * crowd), share)

    def priors(self, data: TagAnnotations) -> Priors:
        """Only their shapes matter, since `pool` estimates them."""
        shared = {
            "cluster_share": Dirichlet(np.ones(CLUSTERS)),
            "tag_rate": Dirichlet(np.ones((CLUSTERS, data.n_tags, 2)), scalar=True),
        }
        return Priors(shared, {"confusion": Dirichlet(np.ones((data.n_workers, 2, 2)))})

    @staticmethod
    def pool(priors: Factors, counts: Statistics) -> Factors:
        crowd = counts["confusion"].sum(axis=0) + TICK_PRIOR
        by_tag = counts["tag_rate"].sum(axis=0)
        everywhere = by_tag.sum(axis=0) + 1
        overall = by_tag + _around(everywhere[0] / everywhere.sum(), OVERALL_ITEMS)
        return {
            **priors,
            "tag_rate": Dirichlet(
                _around(overall[:, 0] / overall.sum(axis=1), CLUSTER_ITEMS), scalar=True
            ),
            "confusion": Dirichlet(WORKER_PRIOR * crowd / crowd.sum(-1, keepdims=True)),
        }

    def first_statistics(self, data: TagAnnotations, beliefs: np.ndarray) -> dict[str, np.ndarray]:
        return TagMixture(CLUSTERS).first_statistics(data, beliefs)

    def starting_values(self, data: TagAnnotations, run: Run) -> Values:
        sites = super().starting_values(data, run)
        means = {
            "crowd_confusion": sites["confusion"].mean(axis=0),
            "usual_rate": sites["tag_rate"].mean(),
            "overall_rate": sites["tag_rate"].mean(axis=0),
        }
        return {**means, **sites}

    def fit_mean_field(
        self, data: TagAnnotations, run: Run, *, max_iter: int = 500, tol: float = 3e-3
    ) -> Posterior:
        posterior = self._ascend(data, run, max_iter=max_iter, tol=tol)
        rho = _error_correlation(data, self.truth(posterior, data))
        posterior = replace(
            posterior, learned=Softening(rho, direction=_direction(data, posterior))
        )
        return replace(posterior, probabilities=self.predict(posterior, data, data))

    def _ascend(self, data: TagAnnotations, run: Run, **limits: Any) -> Posterior:
        if not small_mixture.is_small(data, CLUSTERS):
            return self.engines["mean-field"](self, data, run, first_order=True, **limits)
        beliefs = np.asarray(self.start(data, run).beliefs, float)
        priors, first = self.priors(data).random, self.first_statistics(data, beliefs)
        return small_mixture.ascend(
            data, priors, self.pool, first, beliefs, progress=run.progress, **limits
        )

    def probabilities(self, data: TagAnnotations, logs: Statistics) -> np.ndarray:
        if small_mixture.is_small(data, CLUSTERS):
            return small_mixture.Ticks.of(data).expected(logs).beliefs
        return super().probabilities(data, logs)

    def predict(
        self,
        posterior: Posterior,
        data: TagAnnotations,
        new: TagAnnotations,
        constants: Calibration | None = None,
    ) -> np.ndarray:
        if posterior.learned is None:
            return super().predict(posterior, data, new)
        forgiveness, lean, tail, hedge = constants or Calibration()
        found = posterior.found(Softening)
        strength = found.error_correlation / (found.error_correlation + MISFIT) + 1e-6
        doubted = np.where(new.label, max(-found.direction, 0), max(found.direction, 0))
        kept = (1 - forgiveness * strength * doubted).astype(np.float32)
        plain = super().predict(posterior, data, replace(new, asked=new.asked * kept))
        log_odds = logit(plain.clip(1e-6, 1 - 1e-6)) + lean * strength * found.direction
        softened = expit(tail / strength * np.arcsinh(log_odds * strength / tail))
        # What every worker missed is no likelier than the tag is common.
        softened = np.minimum(softened, expit(log_odds) + found.missed * _rates(posterior))

        skill = (np.einsum("wzz->w", posterior.estimates["confusion"]) - 1).clip(0)  # Youden's J
        skill = pad(skill, new.n_workers, skill.mean())[new.worker, None]
        vote = (new.by_item(skill * new.label) + softened) / (new.by_item(skill) + 1)
        return softened + hedge * strength * (vote - softened)

    def findings(self, posterior: Posterior, data: TagAnnotations) -> list[str]:
        if posterior.learned is None:
            return ["This is the program's own posterior; only mean-field calibrates it."]
        found = posterior.found(Softening)
        lines = [
            f"Errors on one tag of one item correlate by {found.error_correlation:.3f}. The more "
            "that workers make the same mistakes, the less sure their agreement makes a tag."
        ]
        if found.direction < 0:
            lines.append(
                "Workers tick guesses, so a tick counts for less. If each item has one true tag, "
                "say so with cp.PartialLabels.from_tags."
            )
        return lines


def _rates(posterior: Posterior) -> np.ndarray:
    return posterior.estimates["cluster_share"] @ posterior.estimates["tag_rate"]


def _direction(data: TagAnnotations, posterior: Posterior) -> float:
    """-1 for workers who must name a best guess, and add others where they are unsure.

    They leave no answer empty, tick one tag more often than two, and invent more than they miss.
    """
    load, present = data.support()["worker"] + 1e-9, _rates(posterior).sum()
    confusion = np.average(posterior.estimates["confusion"], axis=0, weights=load)
    invented, missed = confusion[0, 1] * (data.n_tags - present), confusion[1, 0] * present
    empty, one, two = np.bincount(data.label.sum(axis=1), data.weight, 3)[:3] / load.sum()
    signs = [1 - empty / FEW_EMPTY, 4 * (one / (two + 1e-9) - 1), invented / missed]
    return float(1 - 2 * np.clip(signs, 0, 1).prod())


def _around(rate: Array, items: float) -> Array:
    """The Beta prior of that mean, as counts of (present, absent) on a last axis."""
    xp = np if isinstance(rate, np.ndarray | np.generic) else jnp
    return xp.maximum(items, PRIOR_USES / rate)[..., None] * xp.stack([rate, 1 - rate], axis=-1)


def _error_correlation(data: TagAnnotations, beliefs: np.ndarray) -> float:
    step = -(-data.asked.size // CORRELATION_CELLS)
    chosen, present = data.of_items(np.arange(0, data.n_items, step))[0], beliefs[::step]
    states = np.stack([1 - present, present], axis=-1)
    moments = moments_of_being_right(chosen, chosen.cell_weight, states)
    measured, pairs = moments.correlation, moments.pairs
    return (pairs * measured + USUAL_PAIRS * USUAL_CORRELATION) / (pairs + USUAL_PAIRS)
