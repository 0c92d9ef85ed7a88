"""`cp.class_shares`: how many of the items are in each class, allowing for workers' errors."""

import numpy as np
import pandas as pd

from crowdppl.data.one_class import row_sums, top_classes
from crowdppl.decisions.estimation.estimates import COVERAGE, estimate, mean_of_votes
from crowdppl.decisions.estimation.groups import Grouping, each_group
from crowdppl.decisions.estimation.quantities import presence
from crowdppl.results.fit import Fit


def class_shares(
    fit: Fit, coverage: float = COVERAGE, *, by: Grouping | None = None, population: bool = False
) -> pd.DataFrame:
    """The `share` of the items that are in each class, or have each tag.

    With gold for ten or more items picked at random, the interval from `share_low` to `share_high`
    is about the truth, however wrong the workers or the model are. Otherwise it is the crowd's
    view, from `Fit.draw_truth`. The table's corner (`columns.name`) says which, and
    `attrs["note"]` says why. Data with neither workers nor such gold get no interval. Beside it
    stand the shares of the items that were `labelled` so, and of the `votes`, which errors distort.

    Args:
        by: Each item's group: a Series by item, or the name of a level or of a kept column. The
            result is then indexed by group and class.
        population: Whether the interval is about all the items that these are a random sample of.
    """
    quantity, beliefs = presence(fit), fit.truth.beliefs
    targets = each_group(fit.data, by)
    table = estimate(fit, targets, quantity, coverage, population)
    table = table.rename(columns={"value": "share", "low": "share_low", "high": "share_high"})
    top = top_classes(fit.data.single_probabilities(beliefs)).astype(float)
    top /= row_sums(top)[:, None]
    labelled = top if quantity.sums_to_one else top[:, 1].reshape(beliefs.shape)
    table["labelled"] = np.ravel(targets.means @ labelled)
    table["votes"] = mean_of_votes(fit, targets, quantity)
    return table.set_axis(quantity.names) if by is None else table
