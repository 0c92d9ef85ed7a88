"""How near `score` and `count` come to the speed of memory, on all cores.

A kernel must stream each answer's cell and each item's row. It also touches a row of the workers'
table for every answer, at random; `count` both reads and writes it.
"""

import jax
import jax.numpy as jnp
import numpy as np
from common import timed
from growth import crowd

import crowdppl as cp
from crowdppl.inference.conjugate.layout import lay_out
from crowdppl.numerics import kernels
from crowdppl.numerics.loop import in_threads

CLASSES, WORD = 5, 4
score = jax.jit(kernels.score, static_argnums=2)
count = jax.jit(kernels.count, donate_argnums=2)


def memory_speed():
    """Bytes a second, summing an array far larger than the caches."""
    array, total = jnp.ones(2**28), jax.jit(jnp.sum)
    return array.nbytes / timed(lambda: total(array).block_until_ready(), repeats=10)[1]


def kernel_seconds(data):
    laid = lay_out(data, CLASSES)
    table = kernels.by_cell(jnp.ones(laid.table_shape), laid.copied)
    beliefs, lanes = laid.split(data.vote_shares()), range(len(laid.lanes))

    def score_lane(lane):
        for shard in laid.shards[lane :: len(lanes)]:
            scores = score(shard, table, CLASSES)  # all but the last are dropped, as in a sweep
        return scores

    def count_lane(lane):
        counts = jax.device_put(np.zeros(table.shape, "f4"), may_alias=False)
        for at in range(lane, len(beliefs), len(lanes)):
            counts = count(laid.shards[at], beliefs[at], counts)
        return counts

    for name, work, touches in ("score", score_lane, 1), ("count", count_lane, 2):
        seconds = timed(lambda w=work: jax.block_until_ready(in_threads(w, lanes)), repeats=20)[1]
        yield name, seconds, touches


if __name__ == "__main__":
    speed = memory_speed()
    print(f"memory {speed / 1e9:.0f} GB/s")
    for answers, workers in (10**6, 5000), (10**7, 5000), (10**7, 50_000):
        data = cp.read(crowd(answers, workers, CLASSES)[0], repeats="keep")
        streamed = WORD * (answers + CLASSES * data.n_items)
        for name, seconds, touches in kernel_seconds(data):
            with_table = streamed + touches * WORD * CLASSES * answers
            print(
                f"{name} {answers:>11,} answers {workers:>7,} workers "
                f"{seconds / answers * 1e9:5.2f} ns an answer; of the memory's speed, "
                f"{streamed / seconds / speed:4.0%} streamed, "
                f"{with_table / seconds / speed:4.0%} with the table"
            )
