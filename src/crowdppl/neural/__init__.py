"""Train a classifier of your own on a crowd's answers, together with a model of the workers.

Everything here is a pure JAX function or a pytree of arrays, so it serves Flax, Equinox or any
other library, and needs none.
"""

from crowdppl.neural.batching import Batch, batches
from crowdppl.neural.layers import CoNAL, Confusions, CrowdLayer, log_likelihood

__all__ = ["Batch", "CoNAL", "Confusions", "CrowdLayer", "batches", "log_likelihood"]
