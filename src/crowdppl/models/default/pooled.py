"""The members of the default: one program of pooled workers, under a few sets of priors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from crowdppl.data.annotations import Annotations
from crowdppl.inference.conjugate import centres, pooling
from crowdppl.inference.conjugate.centres import Priors, Scale, Workers
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.models.program import Program
from crowdppl.numerics.arrays import softmax

if TYPE_CHECKING:
    from crowdppl.inference.programs.tracing import Values


MEMBERS = {
    "plain": Priors(),
    # A contested kind can mimic another class at no cost, so it needs a firm anchor.
    "contested": Priors(kinds=2, habit=0.1, cell=3, anchor=0.5),
    "bare": Priors(
        pattern=0, cell=1e4
    ),  # a pattern of mistakes would hide how grades' errors correlate
    "graded": Priors(habit=0.15, pattern=0),
    # Rules seldom overlap and never independently, so their answers cannot rank them.
    "rules": Priors(habit=4.5, pattern=0, cell=1e4, anchor=5, evenness=0.75, skill=2.5),
}


@dataclass(frozen=True, eq=False, repr=False)
class Pooled(Program[Annotations]):
    """Each worker's table is near a log-linear one, of their skill and their habits.

        skill[j]           ~ Normal(typical, spread), or 0 for a share of spammers
        habit[j, r]        ~ Normal(0, `Priors.habit`)     a taste for response r
        pattern[k, r]      ~ Normal(0, `Priors.pattern`)   the whole crowd's mistakes
        centre[j, k]       = softmax(skill[j] likeness[k] + habit[j] + heed[j] pattern[k])
        confusion[j, g, k] ~ Dirichlet(centre[j, k], worth `Priors.cell` answers a cell)
        truth[i], kind[i]  ~ prevalence[k] exp(queue[i, k]) kind_share[k, g], summed out
        response[n]        ~ Categorical(confusion[worker[n], kind, truth])

    `heed` is a worker's skill over the typical one, from 0 to 1.
    `likeness` is 1 for the true class and 0 for others. With `levels`, each class's place on a
    scale, it falls with the distance, and workers also lean up or down (see `centres.centre`).
    The data may bring the item covariates `queue` and `anchor` (prior counts of the classes), and
    the worker covariate `referee`, which holds a worker's skill at the typical one.
    """

    methods = ("mean-field", "nuts", "svi")
    dims = {
        "prevalence": "class",
        "kind_share": "kind",
        "pattern": "true_class response",
        "habit": "response",
        "confusion": "response",
    }

    member: str = "plain"
    levels: Sequence[int] | None = None

    def program(self, data: Annotations) -> None:
        import jax.numpy as jnp
        import numpyro.distributions as dist
        from numpyro import plate, sample

        from crowdppl.likelihoods.classes import observe

        k, priors, scale = data.n_classes, self._priors(data), Scale.of(data, self.levels)
        anchor = data.item_covariates.get("anchor", np.zeros((1, k))).sum(axis=0)
        prevalence = sample("prevalence", dist.Dirichlet(1 + anchor.clip(0)))
        prevalence *= jnp.exp(data.item_covariates.get("queue", 0.0))
        prevalence /= prevalence.sum(axis=-1, keepdims=True)
        if priors.kinds > 1:
            with plate("true_class/kind_share", k):
                share = sample("kind_share", dist.Dirichlet(np.ones(priors.kinds)))
            prevalence = jnp.concatenate([prevalence * x for x in share.T], axis=-1)

        typical = sample("typical", dist.Normal(*priors.typical(scale)))
        spread = jnp.sqrt(sample("variance", dist.InverseGamma(*priors.variance)))
        spam_share = sample("spam_share", dist.Beta(*centres.SPAM))
        pattern = priors.pattern_spread(k, data.n_responses)
        pattern *= sample("pattern", dist.Normal().expand(pattern.shape).to_event(2))
        is_graded = self.levels is not None
        curvature = sample("curvature", dist.Uniform(0, centres.MOST_CURVED)) if is_graded else 0
        with plate("worker/centre", data.n_workers):
            is_referee = data.worker_covariates.get("referee", False)
            honest = dist.Normal(typical, jnp.where(is_referee, 0.01, spread))
            camps = dist.Categorical(jnp.stack([1 - spam_share, spam_share]))
            spammer = dist.Normal(0, 0.1).expand(honest.batch_shape)
            skill = sample("skill", dist.MixtureGeneral(camps, [honest, spammer]))
            habit = sample("habit", dist.Normal(0, priors.habit_spread(data)).to_event(1))
            lean = sample("lean", dist.Normal(0, centres.LEAN)) if is_graded else 0 * skill
        workers = Workers(typical, spread**2, spam_share, pattern, curvature, skill, habit, lean)
        rows = priors.cell * k * softmax(centres.centre(workers, scale)) + 1e-3
        states = plate("true_class" if priors.kinds == 1 else "state", priors.kinds * k, dim=-1)
        with plate("worker", data.n_workers, dim=-2), states:
            confusion = sample("confusion", dist.Dirichlet(jnp.tile(rows, (1, priors.kinds, 1))))
        observe(data, prevalence, confusion, readout=pooling.readout(k, priors.kinds))

    def _priors(self, data: Annotations) -> Priors:
        """A rule whose silences have no rows shows no habit: it would explain every answer."""
        if self.member == "rules" and data.n_responses == data.n_classes:
            return MEMBERS["rules"]._replace(habit=0.01)
        return MEMBERS[self.member]

    def fit_mean_field(
        self, data: Annotations, run: Run, *, max_iter: int = 500, tol: float = 5e-4
    ) -> Posterior:
        return pooling.fit(
            self._priors(data), Scale.of(data, self.levels), data, run, max_iter, tol
        )

    def starting_values(self, data: Annotations, run: Run) -> "Values":
        return self.fit_mean_field(data, run).estimates
