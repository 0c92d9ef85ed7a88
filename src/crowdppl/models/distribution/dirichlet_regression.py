"""Distributions scatter around a softmax of the features."""

from dataclasses import dataclass

import numpy as np
import numpyro.distributions as dist
from numpyro import sample

from crowdppl.data.distributions import LabelDistributions
from crowdppl.errors import counted
from crowdppl.inference.posterior import Posterior, Run
from crowdppl.inference.programs.tracing import Values
from crowdppl.likelihoods.distributions import observe_distributions, zero_stand_in
from crowdppl.models.priors import Prior
from crowdppl.models.regression import ShrunkRegression


@dataclass(frozen=True, eq=False, repr=False)
class DirichletRegression(ShrunkRegression[LabelDistributions]):
    """Each item has a distribution of its own, around the one that its features predict.

        scale              ~ HalfNormal(1 / sqrt(features))
        weights, intercept ~ Normal(0, 1), Normal(0, 2)
        precision          ~ LogNormal(3, 2)
        mean[i]            = softmax(design[i] @ (scale * weights) + intercept)
        degrees[i]         ~ Dirichlet(precision * mean[i])
        counts[i]          ~ Multinomial(votes[i], degrees[i]), where the data are counts

    A standard model (Hijazi and Jernigan 2009), with priors of this project's choosing.
    """

    name = "dirichlet-regression"
    task = "distribution"
    citation = "Hijazi and Jernigan (2009)"
    reconstructed = True
    methods = ("svi", "nuts", "lbfgs")
    SPREAD = 1.0
    dims = {}

    precision: Prior = None

    def program(self, data: LabelDistributions) -> None:
        precision = sample("precision", dist.LogNormal(3, 2))
        observe_distributions(data, self.shrunk_probabilities(data), precision)

    def starting_values(self, data: LabelDistributions, run: Run) -> Values:
        """The mean distribution, from which SVI settles sooner than from the mode."""
        degrees = data.vote_shares()
        mean = degrees.mean(axis=0) + 1e-6
        guesses = {
            "scale": 0.1 * self.prior_scale(data),
            "weights": 0.0,
            "intercept": np.log(mean) - np.log(mean).mean(),
            "precision": min((1 - mean @ mean) / (degrees.var(axis=0).sum() + 1e-4), 1e3),
        }
        free = {name: x for name, x in guesses.items() if name not in self.arguments}
        return super().starting_values(data, run._replace(values=free | dict(run.values)))

    def findings(self, posterior: Posterior, data: LabelDistributions) -> list[str]:
        if data.is_counts or not (n_zeros := np.sum(data.label.min(axis=1) == 0)):
            return []
        return [
            f"A zero has no Dirichlet density, so in {counted(n_zeros, 'row')} it was read as "
            f"{float(zero_stand_in(data.label)):.2g}. Counts of votes need no such repair."
        ]
