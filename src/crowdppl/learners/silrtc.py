"""Simple low-rank tensor completion (SiLRTC; Liu, Musialski, Wonka and Ye 2013)."""

import math
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from crowdppl.errors import InputError
from crowdppl.numerics.loop import Progress, iterate

MAX_CELLS = 10**8  # a sweep holds about ten copies
MAX_GRAM = 4000  # side of the largest matrix to decompose at every sweep
MOST_MOMENTUM = 0.9
ROUNDING = 1e-6  # of the objective, in float32

matmul = partial(jnp.matmul, precision="highest")  # a GPU would otherwise round to ten bits


class Completion(NamedTuple):
    tensor: np.ndarray
    objective: np.ndarray  # (sweep,) never rises
    n_iter: int
    converged: bool


class State(NamedTuple):
    tensor: Array
    ahead: Array  # the tensor, carried on by its momentum
    run: Array  # sweeps since the momentum was last dropped
    objective: Array
    first_step: Array


class Observed(NamedTuple):
    observed: Array
    mask: Array
    alpha: Array  # (mode,)
    beta: Array  # (mode,)


def shrinker(gram: Array, threshold: Array) -> tuple[Array, Array]:
    """The matrix that lowers an unfolding's singular values by `threshold`, and those values.

    The Gram matrix of the short side takes the place of an SVD. Squaring blurs singular values
    below 3e-4 of the largest in float32, so the threshold should be above that.
    """
    squares, vectors = jnp.linalg.eigh(gram, symmetrize_input=False)
    singular = jnp.sqrt(squares.clip(1e-30))
    return matmul(vectors * (1 - threshold / singular).clip(0), vectors.T), singular


def blend_by_mode(tensor: Array, thresholds: Array, shares: Array) -> tuple[Array, list[Array]]:
    """The weighted mean of the shrunk unfoldings, and each one's singular values."""
    blend, spectra = jnp.zeros_like(tensor), []
    for mode in range(tensor.ndim):
        moved = jnp.moveaxis(tensor, mode, 0)
        matrix = moved.reshape(len(moved), -1)
        flip = jnp.transpose if matrix.shape[0] > matrix.shape[1] else jnp.asarray
        operator, singular = shrinker(matmul(flip(matrix), flip(matrix).T), thresholds[mode])
        shrunk = flip(matmul(operator, flip(matrix))).reshape(moved.shape)
        blend += shares[mode] * jnp.moveaxis(shrunk, 0, mode)
        spectra.append(singular)
    return blend, spectra


def blend_at_once(tensor: Array, thresholds: Array, shares: Array) -> tuple[Array, list[Array]]:
    """The same where the first axis is longer than all the others together, as items often are.

    The other modes' Gram matrices are then partial traces of the first's, and all the shrinkers
    add up to one matrix, so the tensor is read twice and never transposed.
    """
    matrix = tensor.reshape(len(tensor), -1)
    gram = matmul(matrix.T, matrix)
    operator, singular = shrinker(gram, thresholds[0])
    operator, spectra = shares[0] * operator, [singular]
    for mode in range(1, tensor.ndim):
        before, after = math.prod(tensor.shape[1:mode]), math.prod(tensor.shape[mode + 1 :])
        blocks = gram.reshape((before, tensor.shape[mode], after) * 2)
        own, singular = shrinker(jnp.einsum("aibajb->ij", blocks), thresholds[mode])
        operator += shares[mode] * jnp.kron(jnp.kron(jnp.eye(before), own), jnp.eye(after))
        spectra.append(singular)
    return matmul(matrix, operator).reshape(tensor.shape), spectra


def sweep(state: State, given: Observed) -> tuple[State, Progress]:
    """A sweep is a gradient step on a smooth convex function, so Nesterov's momentum applies.

    The momentum restarts when it points uphill (O'Donoghue and Candès 2015), and a step that
    raises the objective is discarded.
    """
    thresholds = given.alpha / jnp.maximum(given.beta, 1e-30)
    is_long = len(state.tensor) ** 2 >= state.tensor.size
    blend, spectra = (blend_at_once if is_long else blend_by_mode)(
        state.ahead, thresholds, given.beta / given.beta.sum()
    )
    objective = 0.0
    for singular, threshold, alpha, beta in zip(
        spectra, thresholds, given.alpha, given.beta, strict=True
    ):
        removed = jnp.minimum(singular, threshold)
        objective += alpha * (singular - removed).sum() + beta / 2 * (removed**2).sum()
    tensor = jnp.where(given.mask, given.observed, blend)
    step = jnp.linalg.norm((tensor - state.ahead).ravel())
    first_step = jnp.where(state.first_step < 0, step, state.first_step)
    rose = (objective > state.objective * (1 + ROUNDING)) & (state.run > 0)
    restart = rose | (jnp.vdot(tensor - state.ahead, tensor - state.tensor) < 0)
    tensor = jnp.where(rose, state.tensor, tensor)
    objective = jnp.where(rose, state.objective, objective)
    run = jnp.where(restart, 0, state.run + 1)
    ahead = tensor + jnp.minimum(run / (run + 1), MOST_MOMENTUM) * (tensor - state.tensor)
    change = jnp.where(rose, 1, step / jnp.maximum(first_step, 1e-30))
    state = State(tensor, ahead, run, objective, first_step)
    return state, Progress(change, objective)


def check_size(shape: tuple[int, ...], advice: str = "Complete a part of it.") -> None:
    cells = math.prod(shape)
    if cells > MAX_CELLS or max(min(size, cells // size) for size in shape) > MAX_GRAM:
        raise InputError(
            f"A dense tensor of {' x '.join(f'{size:,}' for size in shape)} is too large: the "
            f"limits are {MAX_CELLS:,} cells and {MAX_GRAM:,} on the short side of an "
            f"unfolding. {advice}"
        )


def silrtc(
    tensor: ArrayLike,
    mask: ArrayLike,
    *,
    alpha: ArrayLike | None = None,
    beta: ArrayLike = 0.1,
    max_iter: int = 1000,
    tol: float = 1e-3,
    progress: bool | None = None,
) -> Completion:
    """Fill in a tensor where `mask` is false, so that each of its unfoldings is nearly low-rank.

    Minimises the sum over modes of `alpha` times the nuclear norm of a matrix, plus `beta / 2`
    times its squared distance from that unfolding. Both take one number or one a mode; `alpha` is
    even by default. Observed entries never change. It stops when a step is `tol` times the first:
    the published rule, on the error at observed entries, would stop after one sweep.
    """
    shape = np.shape(tensor)
    if len(shape) < 2 or np.shape(mask) != shape or 0 in shape:
        raise InputError(
            f"tensor and mask need one shape of two axes or more, not {shape} and {np.shape(mask)}."
        )
    check_size(shape)
    mask = np.asarray(mask, bool)
    observed = np.where(mask, tensor, 0).astype(jnp.result_type(float))
    if not np.isfinite(observed).all():
        raise InputError("An observed entry is not a finite number. Make its mask false.")
    weights = [np.asarray(x, float) for x in (1 / len(shape) if alpha is None else alpha, beta)]
    if any(x.shape not in {(), (len(shape),)} or (x < 0).any() or not x.any() for x in weights):
        raise InputError(
            f"alpha and beta each take 1 or {len(shape)} numbers, not negative and not all 0."
        )
    given = Observed(observed, mask, *(np.broadcast_to(x, len(shape)) for x in weights))
    start = State(observed, observed, 0.0, np.inf, -1.0)
    solution = iterate(sweep, start, given, max_iter=max_iter, tol=tol, progress=progress)
    return Completion(
        np.asarray(solution.state.tensor),
        solution.objective,
        len(solution.objective),
        solution.converged,
    )
