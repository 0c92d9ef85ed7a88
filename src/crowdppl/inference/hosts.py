"""What the processes of one `jax.distributed` job tell each other."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec


@dataclass(frozen=True)
class Hosts:
    """The processes that hold a fit's items. All must make the same calls in the same order."""

    count: int = 1
    rank: int = 0

    def combine(self, summed: Any, greatest: Any = ()) -> tuple[Any, Any]:
        """The sum over the hosts of one pytree, and the maximum of another."""
        if self.count == 1:
            return summed, greatest
        mesh = Mesh([jax.local_devices(host)[0] for host in range(self.count)], "host")
        by_host = jax.make_array_from_process_local_data(
            NamedSharding(mesh, PartitionSpec("host")),
            jax.tree.map(lambda x: np.asarray(x)[None], (summed, greatest)),
        )
        try:
            return jax.device_get(_all_reduce(by_host, NamedSharding(mesh, PartitionSpec())))
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            raise ConnectionError(
                "Lost touch with another host. See its messages, then start all of them again."
            ) from error

    def total(self, summed: Any) -> Any:
        return self.combine(summed)[0]

    def gather(self, value: Any) -> list[Any]:
        """Every host's JSON data, by rank."""
        if self.count == 1:
            return [value]
        text = json.dumps(value).encode()
        longest = int(self.combine((), len(text))[1])
        texts = process_allgather(np.frombuffer(text.ljust(longest), np.uint8))
        return [json.loads(row.tobytes()) for row in texts]


ALONE = Hosts()


@partial(jax.jit, static_argnums=1)
def _all_reduce(by_host: tuple[Any, Any], everywhere: NamedSharding) -> tuple[Any, Any]:
    summed = jax.tree.map(lambda x: x.sum(axis=0), by_host[0])
    greatest = jax.tree.map(lambda x: x.max(axis=0), by_host[1])
    return jax.lax.with_sharding_constraint((summed, greatest), everywhere)
