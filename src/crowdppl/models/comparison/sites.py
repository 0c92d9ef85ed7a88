"""The NumPyro sites that the programs of comparisons share."""

from collections.abc import Mapping
from contextlib import ExitStack

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

from crowdppl.data.comparisons import Comparisons
from crowdppl.inference.newton import PRIOR_EFFECTS, SHARPNESS
from crowdppl.models.comparison.program import SCORE_VARIANCE, known_order
from crowdppl.truth.base import TRUTH


def variance(name: str, typical: float) -> Array:
    """A learned variance, whose prior is worth a few effects of the `typical` one."""
    return numpyro.sample(name, dist.InverseGamma(PRIOR_EFFECTS / 2, PRIOR_EFFECTS / 2 * typical))


def normals(name: str, plates: Mapping[str, int], mean: float, variance: ArrayLike) -> Array:
    """Normal effects along the named axes."""
    with ExitStack() as stack:
        for dim, (axis, size) in enumerate(plates.items(), -len(plates)):
            stack.enter_context(numpyro.plate(f"{axis}/{dim}" if dim < -1 else axis, size, dim=dim))
        return numpyro.sample(name, dist.Normal(mean, jnp.sqrt(variance)))


def scores(data: Comparisons, name: str = TRUTH) -> Array:
    """The items' scores. A known order counts as a vote by a judge who is hardly ever wrong."""
    score = normals(name, {"item": data.n_items}, 0, variance("score_variance", SCORE_VARIANCE))
    better, worse, is_known = known_order(jnp.asarray(data.gold), jnp)
    gaps = SHARPNESS * (score[better] - score[worse])
    numpyro.factor("gold", jnp.sum(jax.nn.log_sigmoid(gaps) * is_known))
    return score
