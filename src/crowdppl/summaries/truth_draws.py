"""Joint draws of a fit's truth, from which every figure that spans items gets its doubt."""

import numpy as np

from crowdppl.inference.posterior import affordable_draws
from crowdppl.models.workers import outcomes_at
from crowdppl.summaries.fitted import Fitted
from crowdppl.truth.base import Drawn

FEWEST_DRAWS = 200  # fewer would hide the doubt about the workers, since their mean is held fixed


def truth_draws(fit: Fitted, count: int, seed: int = 0) -> np.ndarray:
    """As (draw, item, ...): codes of classes, 0 or 1 for each tag, degrees, or values."""

    def sampler(count: int) -> Drawn:
        enough = max(count, min(FEWEST_DRAWS, affordable_draws(fit.data.n_answers)))
        is_exact = bool(fit.posterior.sample_stats) or not fit.posterior.by_site("estimates")
        draws = fit.model.draws(fit.posterior, fit.data, seed, None if is_exact else enough)
        truths, probabilities = draws.truths(enough, seed)
        outcomes = None if is_exact or not fit.data.has_workers else draws.mean(outcomes_at)
        return Drawn(truths[:count], probabilities, outcomes)

    rng = np.random.default_rng([seed, 1])
    own = fit.model.draw_truth(fit.posterior, fit.data, count, rng)
    return fit.truth.draw(sampler, count, rng) if own is None else own
