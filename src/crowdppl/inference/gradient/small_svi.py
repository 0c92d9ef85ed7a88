"""SVI's default steps, taken in NumPy: for few parameters, that is quicker than to compile them.

The family, the optimiser and the stopping rule are those of `guides.Normals` and `svi.Step`.
"""

from collections.abc import Iterator

import jax
import numpy as np

from crowdppl.inference.gradient.potential import Potential
from crowdppl.inference.posterior import Arrays, Run
from crowdppl.inference.programs.draws import BLOCK_ENTRIES, gather_completed
from crowdppl.numerics.loop import Solution, progress_bar

MOST_PARAMETERS = 50_000
WINDOW = 250  # the fewest steps over which the noisy objective and parameters are averaged
DECAYS = 0.9, 0.999  # of Adam's moments


def learning_rate[Count: (int, jax.Array)](step: Count) -> float | jax.Array:
    return 0.05 / (1 + step / WINDOW)


def optimise(
    potential: Potential, centre: np.ndarray, scale: np.ndarray, run: Run, max_iter: int, tol: float
) -> Solution:
    """The state is the normals' centres, above their scales before a softplus."""
    params = np.stack([centre, np.log(np.expm1(scale))]).astype(jax.numpy.result_type(float))
    first, second, mean = np.zeros((3, *params.shape), params.dtype)
    rng, losses, moves, gain = np.random.default_rng(run.seed), list[float](), 0, np.inf
    with progress_bar(max_iter, "sweeps", run.progress) as bar, np.errstate(all="ignore"):
        while len(losses) < max_iter and not gain < tol:
            loss, gradient = _gradient(potential, params, rng)
            if np.isfinite(loss + gradient.sum()):
                first += (1 - DECAYS[0]) * (gradient - first)
                second += (1 - DECAYS[1]) * (gradient * gradient - second)
                rate, moves = learning_rate(moves), moves + 1
                spread = np.sqrt(second / (1 - DECAYS[1] ** moves)) + 1e-8
                params -= rate / (1 - DECAYS[0] ** moves) * first / spread
            mean += (params - mean) / (len(losses) % WINDOW + 1)
            losses.append(loss)
            if len(losses) > WINDOW and len(losses) % WINDOW == 0:
                last_two = np.nan_to_num(losses[-2 * WINDOW :], posinf=0, neginf=0)
                before, now = last_two.reshape(2, WINDOW).mean(axis=1)
                gain = max(before - now, 0) / abs(now)
            bar.update()
    return Solution(mean, -np.array(losses), bool(gain < tol))


def _gradient(
    potential: Potential, params: np.ndarray, rng: np.random.Generator
) -> tuple[float, np.ndarray]:
    """The negative ELBO at one draw, and its path derivative (Roeder et al. 2017)."""
    centre, raw = params
    scale = np.maximum(raw, 0) + np.log1p(np.exp(-np.abs(raw)))
    noise = rng.standard_normal(len(centre), centre.dtype)
    loss, slope, _ = potential.at(centre + scale * noise, potential.summed_out)
    entropy = np.sum(np.log(scale) + noise * noise / 2, dtype=float)
    slope -= noise / scale
    gradient = np.stack([slope, slope * noise * np.exp(raw - scale)])
    return loss - entropy - len(noise) * np.log(2 * np.pi) / 2, gradient


def complete(potential: Potential, positions: np.ndarray) -> tuple[Arrays, np.ndarray | None]:
    """`draws.complete` at (draw, parameter) positions, by the code that is compiled already."""

    def blocks() -> Iterator[tuple]:
        size = max(BLOCK_ENTRIES // potential.part.data.n_answers, 1)
        for block in np.split(positions, range(size, len(positions), size)):
            points = [potential.point(x, potential.summed_out)[1][1:] for x in block]
            yield jax.tree.map(lambda *x: np.stack([*map(np.asarray, x)]), *points)

    return gather_completed(blocks(), len(positions))
