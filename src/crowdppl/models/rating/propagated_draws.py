"""Draws of the default model's sites, from what expectation propagation believes of them."""

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit

from crowdppl.data.codes import blocks
from crowdppl.data.rating_scales import Scale
from crowdppl.data.ratings import Ratings
from crowdppl.inference.posterior import DRAWN_ENTRIES, SUMMARY_DRAWS
from crowdppl.models.rating.propagation import LEAST_ALIKE, Edges, Lines, Panel, State
from crowdppl.truth.typical_worker import KNOWN_FREEDOM, KNOWN_WIDTH, Crowd

FEWEST_DRAWS = 30  # then the second and the last but one are the ends of a 90% interval


def sensitivities(state: State, edges: Edges) -> sparse.csr_array:
    """How far each item's value falls as each worker's bias rises: (item, worker)."""
    scale, (_, variance) = state.panel.lines.scale, state.values
    inverse = (scale / (scale**2 + state.panel.lines.scale_variance)).astype(np.float32)
    gain = state.to_items[0] * inverse[edges.worker] * variance.astype(np.float32)[edges.item]
    return sparse.csr_array((gain, (edges.item, edges.worker)), (len(variance), len(scale)))


def draw_sites(
    panel: Panel,
    values: tuple[np.ndarray, np.ndarray],
    gains: sparse.csr_array,
    data: Ratings,
    count: int | None,
    seed: int,
) -> dict[str, np.ndarray]:
    """As (draw, ...). Items that share a worker share the doubt about that worker.

    An item's draws are evenly spaced quantiles, so its value and interval have no sampling error.
    """
    size, rng = 2 * data.n_items + 6 * data.n_workers, np.random.default_rng(seed)
    count = count or int(np.clip(DRAWN_ENTRIES // size, FEWEST_DRAWS, SUMMARY_DRAWS))
    lines, crowd = panel.lines, panel.crowd(data)
    bias, scale = _draw_lines(lines, count, rng)
    precision = rng.gamma(panel.shape, 1 / panel.rate, bias.shape)
    # A shift that all the workers share moves the typical worker too, and so no value.
    shifts = [
        (x - x[:, :-1].mean(axis=1, keepdims=True)).T
        for x in (bias - lines.bias, scale - lines.scale)
    ]
    known = Lines(*(x[-1] for x in lines))
    gap = panel.rate[-1] / panel.shape[-1]
    # The gap is estimated, so intervals take the width of Student's.
    student = (stdtrit(max(panel.n_known - 2, 3), 0.95) / ndtri(0.95)) ** 2

    shape = data.n_items, count
    value = np.empty(shape, np.float32)
    truth = np.empty(shape, float if value.size <= DRAWN_ENTRIES else np.float32)
    for rows in blocks(*shape, 2**20):
        mean, variance = (x[rows, None] for x in values)
        shared = -(gains[rows] @ shifts[0] + mean * (gains[rows] @ shifts[1]))
        own = np.sqrt(np.maximum(variance - shared.var(axis=1, keepdims=True), variance / 100))
        drawn = _spaced(shared + own * rng.standard_normal(shared.shape), mean, variance)
        value[rows] = drawn
        standard = crowd.bias + crowd.scale * drawn
        if data.is_anchored.any():
            noise = rng.standard_normal(drawn.shape) / np.sqrt(precision[:, -1])
            anchored = _spaced(
                bias[:, -1] + scale[:, -1] * drawn + noise,
                known.bias + known.scale * mean,
                student * (known.variance_at(mean, variance) + gap) + known.scale**2 * variance,
            )
            standard = np.where(data.is_anchored[data.criterion[rows], None], anchored, standard)
        truth[rows] = Scale(*data.scales[data.criterion[rows]].T[..., None]).rating(standard)
    truth[data.has_gold] = data.gold[data.has_gold, None]

    noise = np.sqrt(1 / precision[:, :-1] + np.mean(data.scale_of().rounding))
    workers = Crowd.of(data, bias[:, :-1], scale[:, :-1], noise)
    stretch = scale[:, -1] / crowd.scale
    offset = bias[:, -1] - stretch * crowd.bias
    if not data.is_anchored.any():
        offset, stretch = KNOWN_WIDTH * rng.standard_t(KNOWN_FREEDOM, (2, count)) + [[0], [1]]
    careless = rng.gamma(panel.carelessness[0], 1 / panel.carelessness[1], bias.shape)
    return {
        "truth": truth.T,
        "value": value.T,
        "harshness": workers.harshness,
        "consistency": workers.consistency,
        "bias": bias[:, :-1],
        "scale": scale[:, :-1],
        "precision": precision[:, :-1],
        "carelessness": careless[:, :-1],
        "known_offset": offset,
        "known_stretch": stretch,
        "known_precision": precision[:, -1],
        **{name: np.repeat([x], count, axis=0) for name, x in _population(panel).items()},
    }


def _population(panel: Panel) -> dict[str, float | np.ndarray]:
    """The sites that are only estimated."""
    usual = Lines.of(panel.prior[:, 0])
    return {
        "crowd_bias": usual.bias,
        "crowd_scale": max(usual.scale, 1e-6),
        "bias_precision": 1 / usual.bias_variance,
        "scale_precision": usual.scale**2 / usual.scale_variance,
        "crowd_precision": panel.precision,
        "likeness": panel.alike - LEAST_ALIKE,
        "tail_odds": panel.odds[1:],
    }


def _draw_lines(
    lines: Lines, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """In mirrored pairs, so that their means are exact."""
    half = rng.standard_normal((2, -(-count // 2), len(lines.bias)))
    first, second = np.stack([half, -half], axis=2).reshape(2, -1, len(lines.bias))[:, :count]
    shared = lines.covariance / np.sqrt(lines.bias_variance)
    own = np.sqrt(np.maximum(lines.scale_variance - shared**2, 0))
    bias = lines.bias + np.sqrt(lines.bias_variance) * first
    return bias, lines.scale + shared * first + own * second


def _spaced(draws: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Normal quantiles in the order of each row's draws."""
    count, spaced = draws.shape[1], np.empty_like(draws)
    np.put_along_axis(
        spaced, draws.argsort(axis=1), ndtri((np.arange(count) + 0.5) / count), axis=1
    )
    return mean + np.sqrt(variance) * spaced
