"""Each worker has one of a few abilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.errors import InputError
from crowdppl.inference.conjugate.factors import Priors
from crowdppl.inference.conjugate.tables import Tables
from crowdppl.inference.conjugate.updates import Statistics, coin_table
from crowdppl.likelihoods.classes import observe
from crowdppl.models.conjugate import ConjugateProgram
from crowdppl.models.priors import Prior, as_factor
from crowdppl.models.single_label.one_coin import coins

HAMMER = 0.9
MOST_CLASSES_FOR_BP = 50  # its cost grows with their square


@dataclass(frozen=True, eq=False, repr=False)
class SpammerHammer(ConjugateProgram):
    """One-coin with a discrete prior: by default a worker guesses, or is 90% right.

        prevalence  ~ Dirichlet(1)
        kind[j]     ~ Categorical(even)
        truth[i]    ~ Categorical(prevalence), summed out
        response[n] = truth[item[n]] with probability levels[kind[worker[n]]]

    Any discrete prior is `levels` with `kind=dist.Categorical(weights)`. Karger, Oh and Shah
    (2011); their hammers never err, which one slip would refute.

    `kind` cannot be summed out along with the truth. NUTS therefore alternates with Gibbs steps
    for it, and mean field, the exact optimum of a factorised guide, stands in for SVI.
    """

    name = "spammer-hammer"
    citation = "Karger, Oh and Shah (2011); Liu, Peng and Ihler (2012)"
    methods = ("bp", "mean-field", "em", "gibbs", "nuts")
    has_coins = True
    dims = {"prevalence": "class"}

    levels: Sequence[float] | None = None
    kind: Prior = None
    prevalence: Prior = None

    def program(self, data: Annotations) -> None:
        k, levels = data.n_classes, self.abilities(data)
        prevalence = sample("prevalence", dist.Dirichlet(np.ones(k)))
        with plate("worker", data.n_workers):
            kind = sample("kind", dist.Categorical(np.ones(len(levels)) / len(levels)))
        ability = jnp.asarray(levels)[kind]
        observe(data, prevalence, coin_table(ability, (1 - ability) / (k - 1), k))

    def best_method(self, data: Annotations) -> str:
        """Mean field can settle on everyone guessing, but takes abstentions and many classes."""
        method = super().best_method(data)
        is_plain = data.n_responses == data.n_classes <= MOST_CLASSES_FOR_BP
        return "mean-field" if method == "bp" and not is_plain else method

    def abilities(self, data: Annotations) -> np.ndarray:
        levels = np.array(
            [1 / data.n_classes, HAMMER] if self.levels is None else self.levels, float
        )
        if levels.ndim != 1 or not np.all((levels >= 0) & (levels <= 1)):
            raise InputError(f"levels must list probabilities, not {self.levels!r}.")
        weights = as_factor(self.kind) if isinstance(self.kind, dist.Distribution) else None
        if weights is not None and weights.parameter.shape[-1] != len(levels):
            raise InputError(
                f"The prior for kind needs one weight for each of {len(levels)} levels."
            )
        return levels.clip(1e-6, 1 - 1e-6)

    def priors(self, data: Annotations) -> Priors:
        priors, levels = super().priors(data), self.abilities(data)
        log_levels = np.log(np.stack([levels, 1 - levels], axis=1))
        return priors._replace(fixed={**priors.fixed, "log_levels": log_levels})

    @staticmethod
    def tables(statistics: Statistics) -> Tables:
        return coins(statistics["prevalence"], statistics["kind"] @ statistics["log_levels"])
