"""Simple low-rank tensor completion (SiLRTC; Liu, Musialski, Wonka and Ye 2013)."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from crowdppl.errors import InputError
from crowdppl.numerics.loop import Progress, repeat
from crowdppl.numerics.threads import one_blas_thread

MAX_CELLS = 10**8  # a sweep holds about ten copies
MAX_GRAM = 4000  # side of the largest matrix to decompose at every sweep
MOST_MOMENTUM = 0.9
ROUNDING = 1e-6  # of the objective, in float32


class Completion(NamedTuple):
    tensor: np.ndarray
    objective: np.ndarray  # (sweep,) never rises
    n_iter: int
    converged: bool


class State(NamedTuple):
    tensor: np.ndarray
    ahead: np.ndarray  # the tensor, carried on by its momentum
    run: int = 0  # sweeps since the momentum was last dropped
    objective: float = math.inf
    first_step: float = 0.0


class Observed(NamedTuple):
    observed: np.ndarray
    mask: np.ndarray
    alpha: np.ndarray  # (mode,)
    beta: np.ndarray  # (mode,)


def shrinker(gram: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """The matrix that lowers an unfolding's singular values by `threshold`, and those values.

    The Gram matrix of the short side takes the place of an SVD. Squaring blurs singular values
    below 3e-4 of the largest in float32, so the threshold should be above that.
    """
    squares, vectors = linalg.eigh(gram, check_finite=False, driver="evd")
    singular = np.sqrt(squares.clip(1e-30))
    return vectors * (1 - threshold / singular).clip(0) @ vectors.T, singular


def blend_by_mode(
    tensor: np.ndarray, thresholds: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The weighted mean of the shrunk unfoldings, and each one's singular values."""
    blend, spectra = np.zeros_like(tensor), []
    for mode in range(tensor.ndim):
        moved = np.moveaxis(tensor, mode, 0)
        matrix = moved.reshape(len(moved), -1)
        flip = np.transpose if matrix.shape[0] > matrix.shape[1] else np.asarray
        operator, singular = shrinker(flip(matrix) @ flip(matrix).T, thresholds[mode])
        shrunk = flip(operator @ flip(matrix)).reshape(moved.shape)
        blend += shares[mode] * np.moveaxis(shrunk, 0, mode)
        spectra.append(singular)
    return blend, spectra


def blend_at_once(
    tensor: np.ndarray, thresholds: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The same where the first axis is longer than all the others together, as items often are.

    The other modes' Gram matrices are then partial traces of the first's, and all the shrinkers
    add up to one matrix, so the tensor is read twice and never transposed.
    """
    matrix = tensor.reshape(len(tensor), -1)
    gram = matrix.T @ matrix
    operator, singular = shrinker(gram, thresholds[0])
    operator, spectra = shares[0] * operator, [singular]
    for mode in range(1, tensor.ndim):
        before, after = math.prod(tensor.shape[1:mode]), math.prod(tensor.shape[mode + 1 :])
        blocks = gram.reshape((before, tensor.shape[mode], after) * 2)
        own, singular = shrinker(np.einsum("aibajb->ij", blocks), thresholds[mode])
        operator += shares[mode] * np.kron(np.kron(np.eye(before), own), np.eye(after))
        spectra.append(singular)
    return (matrix @ operator).reshape(tensor.shape), spectra


def sweep(state: State, given: Observed) -> tuple[State, Progress]:
    """A sweep is a gradient step on a smooth convex function, so Nesterov's momentum applies.

    The momentum restarts when it points uphill (O'Donoghue and Candès 2015), and a step that
    raises the objective is discarded.
    """
    thresholds = given.alpha / np.maximum(given.beta, 1e-30)
    is_long = len(state.tensor) ** 2 >= state.tensor.size
    blend, spectra = (blend_at_once if is_long else blend_by_mode)(
        state.ahead, thresholds, given.beta / given.beta.sum()
    )
    objective = 0.0
    for singular, threshold, alpha, beta in zip(
        spectra, thresholds, given.alpha, given.beta, strict=True
    ):
        removed = np.minimum(singular, threshold)
        objective += float(alpha * (singular - removed).sum() + beta / 2 * (removed**2).sum())
    tensor = np.where(given.mask, given.observed, blend)
    if state.run and objective > state.objective * (1 + ROUNDING):
        return state._replace(ahead=state.tensor, run=0), Progress(1, state.objective)
    step, move = tensor - state.ahead, tensor - state.tensor
    size = float(np.linalg.norm(step))
    first_step = state.first_step or size
    run = 0 if np.vdot(step, move) < 0 else state.run + 1
    ahead = tensor + min(run / (run + 1), MOST_MOMENTUM) * move
    change = size / max(first_step, 1e-30)
    return State(tensor, ahead, run, objective, first_step), Progress(change, objective)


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
    observed = np.where(mask, tensor, 0).astype(np.float32)
    if not np.isfinite(observed).all():
        raise InputError("An observed entry is not a finite number. Make its mask false.")
    weights = [
        np.asarray(x, np.float32) for x in (1 / len(shape) if alpha is None else alpha, beta)
    ]
    if any(x.shape not in {(), (len(shape),)} or (x < 0).any() or not x.any() for x in weights):
        raise InputError(
            f"alpha and beta each take 1 or {len(shape)} numbers, not negative and not all 0."
        )
    given = Observed(observed, mask, *(np.broadcast_to(x, len(shape)) for x in weights))
    with one_blas_thread():
        state, objective, converged = repeat(
            partial(sweep, given=given),
            State(observed, observed),
            max_iter=max_iter,
            tol=tol,
            progress=progress,
        )
    return Completion(state.tensor, objective, len(objective), converged)
