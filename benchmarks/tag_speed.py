"""SiLRTC beside the same sweeps with NumPy's SVD, and the default for tags on a large crowd."""

import resource
import sys

import numpy as np
from common import cold, tag_crowd, timed

import crowdppl as cp

SWEEPS = 50


def numpy_silrtc(tensor, mask, sweeps, threshold=10 / 3):
    completed = np.where(mask, tensor, 0.0)
    for _ in range(sweeps):
        blend = np.zeros(tensor.shape)
        for mode in range(tensor.ndim):
            moved = np.moveaxis(completed, mode, 0)
            left, singular, right = np.linalg.svd(
                moved.reshape(len(moved), -1), full_matrices=False
            )
            shrunk = left * (singular - threshold).clip(0) @ right
            blend += np.moveaxis(shrunk.reshape(moved.shape), 0, mode) / tensor.ndim
        completed = np.where(mask, tensor, blend)
    return completed


def ticks(items, tags, workers, seed=0):
    """A tensor of 1 and -1, and a mask in which each worker saw a third of the items."""
    rng = np.random.default_rng(seed)
    truth = rng.random((items, tags, 1)) < 0.2
    tensor = 2.0 * (truth ^ (rng.random((items, tags, workers)) < 0.15)) - 1
    return tensor, np.broadcast_to(rng.random((items, 1, workers)) < 1 / 3, tensor.shape)


def large():
    table = tag_crowd(100_000, 50, 2_000, 3, tags_per_item=4)[0].to_frame()
    fit, seconds = timed(lambda: cp.fit(cp.read_tags(table)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{len(table):,} rows fitted in {seconds:.0f} s, {fit.n_iter} sweeps, {peak:.1f} GB")


if __name__ == "__main__":
    if sys.argv[1:] == ["large"]:
        sys.exit(large())
    for shape in ((600, 6, 18), (1695, 16, 15)):
        problem = ticks(*shape)
        ours, fast = timed(
            lambda p=problem: cp.silrtc(*p, max_iter=SWEEPS, tol=0).tensor, repeats=4
        )
        theirs, slow = timed(lambda p=problem: numpy_silrtc(*p, SWEEPS), repeats=2)
        print(
            f"{shape}: {slow / fast:.1f} times ({slow:.2f} s, {fast:.3f} s), "
            f"differing by {abs(ours - theirs).max():.0e}"
        )
    print(cold(sys.executable, __file__, "large"), end="")
