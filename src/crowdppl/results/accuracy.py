"""Workers' accuracy, with its interval."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import betaincinv

from crowdppl.models.base import Accuracy, accuracy_of

if TYPE_CHECKING:
    from crowdppl.results.fit import Fit

INTERVAL = np.array([0.05, 0.95])


def accuracy_columns(fit: "Fit") -> dict[str, np.ndarray]:
    """`accuracy`, its 90% interval where the engine has one, and what the kind of data adds."""
    found, others = fit.model.accuracy(fit.posterior, fit.data), {}
    if found is None:
        outcomes, others = fit.outcomes, fit.data.worker_columns(fit.outcomes)
        has_classes = outcomes.shape[1] > 1
        found = Accuracy(accuracy_of(outcomes) if has_classes else np.full(len(outcomes), np.nan))
    mean = np.asarray(found.mean, float)
    if found.beta is not None:
        low, high = betaincinv(*found.beta.T.astype(float), INTERVAL[:, None])
    elif fit.has_draws:
        draws = fit.program.accuracy_draws(fit.posterior, fit.data, fit.seed)
        low, high = np.quantile(draws.astype(float), INTERVAL, axis=0)
    else:
        return {"accuracy": mean, **others}
    # A discrete or very skewed posterior can put its mean outside its central interval.
    low, high = np.minimum(low, mean), np.maximum(high, mean)
    return {"accuracy": mean, "accuracy_low": low, "accuracy_high": high, **others}
