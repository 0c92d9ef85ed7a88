"""The log odds of each response against the true class, whose own are therefore 0."""

import numpy as np
import numpyro.distributions as dist
from jax import Array
from numpyro import plate, sample

from crowdppl.data.annotations import Annotations


def crowd_logits(data: Annotations) -> Array:
    """Sample the crowd's, as (class, response). The prior expects two right answers in three."""
    k = data.n_classes
    with plate("true_class/crowd", k, dim=-2), plate("response/crowd", k, dim=-1):
        crowd = sample("crowd_logit", dist.Normal(-np.log(2 * (k - 1)), 1.0))
    return crowd * (1 - np.eye(k))


def worker_logits(data: Annotations) -> Array:
    """Sample each worker's around the crowd's, as (worker, class, response)."""
    k, crowd = data.n_classes, crowd_logits(data)
    with plate("true_class", k, dim=-2), plate("response", k, dim=-1):
        scale = sample("worker_scale", dist.HalfNormal(1.0))
        with plate("worker", data.n_workers, dim=-3):
            effect = sample("worker_effect", dist.Normal(0.0, 1.0))
    return crowd + scale * effect * (1 - np.eye(k))


def item_logits(data: Annotations) -> Array:
    """Sample what each item adds to them, as (item, class, response).

    An item has one true class, so one standard effect a response can serve under every class.
    """
    k = data.n_classes
    with plate("response/item", k, dim=-1):
        with plate("true_class/item", k, dim=-2):
            scale = sample("item_scale", dist.HalfNormal(1.0))
        with plate("item", data.n_items, dim=-2):
            effect = sample("item_effect", dist.Normal(0.0, 1.0))
    return scale * effect[:, None, :] * (1 - np.eye(k))
