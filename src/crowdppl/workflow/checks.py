"""`cp.check`: do crowds drawn from the model look like the real one?"""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from jax import Array

from crowdppl.data.base import Data
from crowdppl.errors import InputError
from crowdppl.inference.programs.draws import AtDraw
from crowdppl.kinds import kind_of, model_for
from crowdppl.likelihoods.classes import Responses
from crowdppl.models.catalogue import ModelLike
from crowdppl.numerics.streams import generator
from crowdppl.results.fit import Fit
from crowdppl.summaries.statistics import Statistic, of_own
from crowdppl.workflow.simulation import prior_of


def check(
    subject: Fit | ModelLike,
    data: Data | None = None,
    *,
    statistics: Mapping[str, Statistic] | Iterable[Statistic] | Statistic | None = None,
    draws: int = 200,
    seed: int = 0,
) -> pd.DataFrame:
    """Predictive checks: `check(fit)` for the posterior, `check(model, data)` for the prior.

    Each replicate gives every item a new truth and has the same workers answer it. The rows are

    - `item agreement`: the share of items by how many of their votes the leading response has;
    - `pair agreement`: how often two of the 100 busiest workers agree on the items they share;
    - `class share`: how often each of those workers gives each response.

    `observed` stands beside the replicates' `expected` value and 90% range (`low`, `high`). In a
    model that fits, at most about a tenth of the rows are `outside` it. For tags, each tag
    of each item counts as an item. Candidate sets are checked on `set size`, `class share` and
    `class pair`; distributions on each label's `mean degree` and `spread`, and the `top degree`;
    ratings on their `quantile`s and their `spread` within items.

    `statistics` puts your own in their place: functions, or a mapping from names to functions.
    Each takes data like the real ones, and returns a number, an array or a Series.
    """
    if isinstance(subject, Fit):
        at = subject.draws(most=draws).for_new_items()
    elif isinstance(data, Data):
        at = prior_of(model_for(subject, data), data, seed)
    else:
        raise InputError("Check a fit with cp.check(fit), or a prior with cp.check(model, data).")
    data = at.data
    rows, measure = (
        kind_of(data).statistics(data) if statistics is None else of_own(statistics, data)
    )

    blocks = at.blocks(_replicate, repeat=-(-draws // len(at)), seed=seed)
    replicates = np.array([measure(labels) for block in blocks for labels in block])
    low, high = np.quantile(replicates, [0.05, 0.95], axis=0)
    observed = measure(data.label)
    columns = {"observed": observed, "expected": replicates.mean(axis=0), "low": low, "high": high}
    return pd.DataFrame(
        {**columns, "outside": (observed < low - 1e-9) | (observed > high + 1e-9)}, rows
    )


def _replicate(draw: AtDraw, key: Array) -> Array:
    likelihood = draw.likelihood()[0]
    # Philox compiles faster, but a user's distribution may refuse it, as a Poisson does.
    return likelihood.simulate(generator(draw.key) if isinstance(likelihood, Responses) else key)[1]
