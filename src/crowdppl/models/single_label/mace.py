"""Workers either know the answer or fall back on a habit."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.inference.conjugate.tables import Tables
from crowdppl.inference.conjugate.updates import Statistics
from crowdppl.likelihoods.classes import observe
from crowdppl.models.conjugate import ConjugateProgram
from crowdppl.models.priors import Prior


@dataclass(frozen=True, eq=False, repr=False)
class MACE(ConjugateProgram):
    """A worker either knows the answer or falls back on a habit of their own.

    Multi-annotator competence estimation.

        competence[j] ~ Beta(0.5, 0.5)
        habit[j]      ~ Dirichlet(10)
        truth[i]      ~ Categorical(even), summed out
        response[n]   = the truth with probability competence[worker[n]],
                        and otherwise a draw from habit[worker[n]]

    Hovy et al. (2013). One start from the vote replaces their ten random ones. Competence is not
    accuracy, since a habit is sometimes right, and nobody can be worse than chance.
    """

    name = "mace"
    citation = "Hovy et al. (2013)"
    methods = ("mean-field", "nuts", "svi")
    dims = {"habit": "response"}

    competence: Prior = None
    habit: Prior = None

    def program(self, data: Annotations) -> None:
        k = data.n_classes
        with plate("worker", data.n_workers):
            competence = sample("competence", dist.Beta(0.5, 0.5))[:, None, None]
            habit = sample("habit", dist.Dirichlet(np.full(k, 10.0)))[:, None, :]
        observe(data, np.ones(k) / k, competence * np.eye(k) + (1 - competence) * habit)

    @staticmethod
    def tables(statistics: Statistics) -> Tables:
        # The gradient of logaddexp splits each right answer's count between knowing and guessing.
        knows, guesses = statistics["competence"].T[..., None, None]
        guessed = guesses + statistics["habit"][:, None, :]
        k = guessed.shape[-1]
        log_confusion = jnp.where(np.eye(k, dtype=bool), jnp.logaddexp(knows, guessed), guessed)
        return Tables(jnp.full(k, -np.log(k)), log_confusion)
