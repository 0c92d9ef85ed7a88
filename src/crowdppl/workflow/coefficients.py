"""`cp.coefficients`: the table of a latent regression."""

import numpy as np
import pandas as pd

from crowdppl.errors import InputError
from crowdppl.models import LatentRegression
from crowdppl.results.fit import Fit


def coefficients(fit: Fit, coverage: float = 0.9) -> pd.DataFrame:
    """By class and term: the log odds against the reference class, for one unit of the term.

    The posterior mean `estimate` stands beside its `sd` and its central interval, `low` to `high`.
    They are about the true class, and include the doubt about the workers.
    """
    if not isinstance(model := fit.model, LatentRegression):
        raise InputError(f"This is for a fit of latent-regression, not of {model.name}.")
    if not 0 < coverage < 1:
        raise InputError(f"coverage must lie between 0 and 1, not {coverage!r}.")
    others = np.arange(fit.data.n_classes) != model.reference_in(fit.data)
    draws = np.concatenate(fit.posterior.draws["coefficients"])[..., others].astype(float)
    draws = draws.swapaxes(1, 2).reshape(len(draws), -1)
    low, high = np.quantile(draws, [(1 - coverage) / 2, (1 + coverage) / 2], axis=0)
    names = fit.data.classes[others], [*model.terms(fit.data)]
    return pd.DataFrame(
        {"estimate": draws.mean(axis=0), "sd": draws.std(axis=0), "low": low, "high": high},
        pd.MultiIndex.from_product(names, names=["class", "term"]),
    )
