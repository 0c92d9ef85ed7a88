"""Adding vectors over the processes of one `jax.distributed` job."""

from functools import partial

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from crowdppl.data.hosts import Hosts
from crowdppl.numerics.padding import pad

SHORTEST = 2**12  # vectors are padded to powers of two from this, so that few sums are compiled


def of_this_job() -> Hosts:
    return Hosts(jax.process_count(), jax.process_index(), _add)


def _add(vector: np.ndarray) -> np.ndarray:
    mesh = Mesh([jax.local_devices(host)[0] for host in range(jax.process_count())], "host")
    padded = pad(vector, max(1 << (len(vector) - 1).bit_length(), SHORTEST))
    try:
        with jax.enable_x64():  # or a count of a billion would be rounded
            by_host = jax.make_array_from_process_local_data(
                NamedSharding(mesh, PartitionSpec("host")), padded[None]
            )
            summed = _all_reduce(by_host, NamedSharding(mesh, PartitionSpec()))
            return np.array(summed)[: len(vector)]
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        raise ConnectionError(
            "Lost touch with another host. See its messages, then start all of them again."
        ) from error


@partial(jax.jit, static_argnums=1)
def _all_reduce(by_host: Array, everywhere: NamedSharding) -> Array:
    return jax.lax.with_sharding_constraint(by_host.sum(axis=0, dtype=by_host.dtype), everywhere)
