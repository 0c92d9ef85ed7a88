"""The typical worker, whose ratings are the truth, and how known values relate to them."""

from typing import Any, NamedTuple

import numpy as np

from crowdppl.data.rating_scales import Scale
from crowdppl.data.ratings import Ratings

# Known values are offset + stretch * the crowd's view + noise, on the standard scale.
KNOWN_FREEDOM, KNOWN_WIDTH = 3.0, 0.3  # of Student's t priors around offset 0 and stretch 1
KNOWN_SHAPE, KNOWN_RATE = 0.5, 0.008  # of the Gamma prior on that noise's precision
HALF_A_SAY = 20  # ratings, with which a worker counts half towards the typical bias
DIMS = {"truth": "item", "harshness": "worker", "consistency": "worker"}


class Crowd(NamedTuple):
    """The typical worker, who rates `bias + scale * value`, and how the others compare."""

    bias: Any
    scale: Any
    harshness: Any  # (worker,) how far below the typical worker, in the ratings' units
    consistency: Any  # (worker,) the correlation of their ratings with the values

    @classmethod
    def of(cls, data: Ratings, bias: Any, scale: Any, noise: Any, xp: Any = np) -> "Crowd":
        """Its bias is a mean. Its scale is a geometric mean, by ratings times reliability.

        A plain mean would let workers who ignore the items squeeze everyone's values together.
        """
        load = xp.asarray(data.load)[: data.n_workers]
        consistency = scale / xp.sqrt(scale**2 + noise**2)
        weight = (load * xp.maximum(consistency, 1e-6) ** 2).astype(scale.dtype)
        log_scale = (weight * xp.log(xp.maximum(scale, 1e-6))).sum(-1) / weight.sum(-1)
        say = load / (load + HALF_A_SAY)
        mean = (bias * say).sum(-1) / say.sum()
        unit = Scale(*xp.asarray(data.scales).T).spread.mean()
        return cls(mean, xp.exp(log_scale), unit * (mean[..., None] - bias), consistency)
