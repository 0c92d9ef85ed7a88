"""The columns of `Fit.workers`."""

import numpy as np
from scipy.special import betaincinv

from crowdppl.inference.posterior import SUMMARY_DRAWS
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
    """The posterior mean of each site that has one number a worker.

    Those that the program derives come first, with 90% intervals if there are draws.
    """
    if not fit.model.is_generative:
        return {}
    from crowdppl.inference.programs.tracing import sites_of

    sites, posterior, columns = sites_of(fit.model.as_program(), fit.data), fit.posterior, {}
    for name, site in sorted(sites.items(), key=lambda pair: pair[1].kind != "deterministic"):
        if site.axes == ("worker",) and posterior.estimates[name].ndim == 1:
            columns[name] = posterior.estimates[name]
            if site.kind == "deterministic" and name in posterior.draws:
                ends = np.quantile(posterior.draws[name], INTERVAL, axis=(0, 1)).astype(float)
                columns[f"{name}_low"], columns[f"{name}_high"] = ends
    return columns
