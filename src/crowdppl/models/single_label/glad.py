"""An answer is right according to its worker's expertise and its item's ease."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import plate, sample

from crowdppl.data.annotations import Annotations
from crowdppl.likelihoods.classes import observe
from crowdppl.models.priors import Prior
from crowdppl.models.program import Program
from crowdppl.numerics.kernels import rows_of


@dataclass(frozen=True, eq=False, repr=False)
class GLAD(Program[Annotations]):
    """An answer is right more often if its worker is expert and its item is easy.

    The generative model of labels, abilities and difficulties.

        expertise[j] ~ Normal(1, 1)
        log_ease[i]  ~ Normal(1, 1)
        truth[i]     ~ Categorical(even), summed out
        response[n]  = the truth with log odds expertise[worker[n]] * exp(log_ease[item[n]]),
                       and otherwise any other class

    Whitehill et al. (2009). L-BFGS on the marginal posterior replaces their EM.
    """

    name = "glad"
    citation = "Whitehill et al. (2009)"
    methods = ("lbfgs", "nuts", "svi")
    dims = {}

    expertise: Prior = None
    log_ease: Prior = None

    def program(self, data: Annotations) -> None:
        k = data.n_classes
        with plate("worker", data.n_workers):
            expertise = sample("expertise", dist.Normal(1.0, 1.0))
        with plate("item", data.n_items):
            log_ease = sample("log_ease", dist.Normal(1.0, 1.0))
        log_odds = rows_of(expertise, data.worker) * rows_of(jnp.exp(log_ease), data.item)
        log_wrong = -_softplus(log_odds)

        def log_rows(label: Array) -> Array:
            is_right = label[:, None] == np.arange(k)
            return log_wrong[:, None] + jnp.where(is_right, log_odds[:, None], -np.log(k - 1))

        observe(data, np.ones(k) / k, log_rows)


@jax.custom_jvp
def _softplus(x: Array) -> Array:
    """JAX's own, by `log1p`, takes a quarter of the gradient's time."""
    return jnp.maximum(x, 0) + jnp.log(1 + jnp.exp(-jnp.abs(x)))


_softplus.defjvps(lambda change, value, x: change * jnp.exp(x - value))
