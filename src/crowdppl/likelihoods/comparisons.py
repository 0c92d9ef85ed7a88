"""What a model of comparisons observes."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

from crowdppl.data.comparisons import Comparisons
from crowdppl.errors import InputError
from crowdppl.likelihoods.base import SITE


def observe_comparisons(data: Comparisons, logit: ArrayLike, tie: ArrayLike | None = None) -> Array:
    """Observe the votes, and return the log probability of each outcome as (answer, outcome).

    Args:
        data: What the program was given.
        logit: For each answer, the log odds that left wins rather than right.
        tie: Davidson's tie term: left : right : tie = exp(logit / 2) : exp(-logit / 2) : exp(tie).
            Without it, ties come at one rate (the site `tie_rate`) and say nothing of the items.
    """
    if not isinstance(data, Comparisons):
        raise InputError("cp.observe_comparisons needs data from cp.read_comparisons.")
    for name, value in {"logit": logit, "tie": 0.0 if tie is None else tie}.items():
        if jnp.shape(value) not in {(), (data.n_answers,)}:
            raise InputError(
                f"{name} has shape {jnp.shape(value)}, but needs one number an answer. Index by "
                "the data, as in score[data.left] - score[data.right]."
            )
    half = jnp.broadcast_to(logit, (data.n_answers,)) / 2
    weights = [half, -half]
    if data.has_ties and tie is None:
        rate = numpyro.sample("tie_rate", dist.Beta(1, 1))
        weights.append(jnp.logaddexp(half, -half) + jax.scipy.special.logit(rate))
    elif data.has_ties:
        weights.append(jnp.broadcast_to(tie, half.shape))
    log_chances = jax.nn.log_softmax(jnp.stack(weights, axis=-1))
    with numpyro.plate("answer", data.n_answers):
        numpyro.sample(SITE, dist.Categorical(logits=log_chances), obs=data.label)
    return log_chances
