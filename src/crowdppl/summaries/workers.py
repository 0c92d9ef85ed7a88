"""The columns of `Fit.workers`."""

import numpy as np
from scipy.special import betaincinv

from crowdppl.inference.programs.draws import SUMMARY_DRAWS
from crowdppl.models.workers import Accuracy, accuracy_at, accuracy_of
from crowdppl.summaries.fitted import Fitted

INTERVAL = np.array([0.05, 0.95])


def accuracy_columns(fit: Fitted) -> dict[str, np.ndarray]:
    """`accuracy`, and its 90% interval where the engine has one."""
    found = fit.model.accuracy(fit.posterior, fit.data)
    if found is None:
        outcomes = fit.outcomes
        has_classes = outcomes.shape[1] > 1
        found = Accuracy(accuracy_of(outcomes) if has_classes else np.full(len(outcomes), np.nan))
    mean = np.asarray(found.mean, float)
    if found.beta is not None:
        low, high = betaincinv(*found.beta.T.astype(float), INTERVAL[:, None])
    elif fit.posterior.has_draws:
        draws = (
            fit.draws(SUMMARY_DRAWS).stacked(accuracy_at) if found.draws is None else found.draws
        )
        low, high = np.quantile(draws.reshape(-1, len(mean)).astype(float), INTERVAL, axis=0)
    else:
        return {"accuracy": mean}
    # A discrete or very skewed posterior can put its mean outside its central interval.
    low, high = np.minimum(low, mean), np.maximum(high, mean)
    return {"accuracy": mean, "accuracy_low": low, "accuracy_high": high}


def site_columns(fit: Fitted) -> dict[str, np.ndarray]:
    """The posterior mean of each site that has one number a worker."""
    sites = fit.draws(most=1).sites() if fit.model.is_generative else {}
    estimates = fit.posterior.estimates
    by_worker = (name for name, (axes, _) in sites.items() if axes == ("worker",))
    return {name: estimates[name] for name in by_worker if estimates[name].ndim == 1}
