"""A Gaussian classifier, with each item counted under every label by its degree."""

from dataclasses import dataclass

import numpy as np

from crowdppl.data.distributions import LabelDistributions
from crowdppl.inference.posterior import Arrays, Posterior, Run
from crowdppl.models.distribution.method import DistributionMethod


@dataclass(frozen=True, eq=False, repr=False)
class PTBayes(DistributionMethod):
    """A Gaussian classifier, with each item counted under every label by its degree.

    Features are independent given the label; `smoothing` x the largest variance is added to all.

    Geng (2016). Weighted moments replace the paper's resampling, which only adds noise.
    """

    name = "pt-bayes"
    citation = "Geng (2016)"
    methods = ("direct",)

    smoothing: float = 0.1

    def fit_direct(self, data: LabelDistributions, run: Run) -> Posterior:
        degrees = data.vote_shares()
        totals = degrees.sum(axis=0) + 1e-30
        shares = (degrees / totals).astype(np.float32)
        mean, square = (x.T @ shares for x in (data.design, np.square(data.design)))
        largest = (square @ totals).max() / data.n_items  # the design is centred
        variance = np.maximum(square - mean**2, 0) + max(self.smoothing, 1e-6) * largest + 1e-30
        fitted = {"prevalence": totals / data.n_items, "mean": mean, "variance": variance}
        return Posterior(estimates=fitted)

    def scores(self, fitted: Arrays, data: LabelDistributions, design: np.ndarray) -> np.ndarray:
        mean, variance = fitted["mean"], fitted["variance"]
        constant = np.log(fitted["prevalence"]) - (np.log(variance) + mean**2 / variance).sum(0) / 2
        slope, bend = (mean / variance).astype(np.float32), (0.5 / variance).astype(np.float32)
        return constant + design @ slope - np.square(design) @ bend
