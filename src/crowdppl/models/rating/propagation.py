"""Expectation propagation for the default model of ratings (Minka, 2001).

Each rating sends one Gaussian message to its item's value, and one to its worker's bias and scale.
It is judged against its *cavity*: what all the other ratings say of both. So no worker looks
precise by agreeing with themselves, which is how maximum likelihood collapses. Spreads and
precisions take MacKay's (1992) fixed-point steps. It runs in NumPy, where nothing is compiled.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln, softmax

from crowdppl.data.codes import cached_blocks, totals
from crowdppl.data.ratings import Ratings
from crowdppl.inference.posterior import Learned
from crowdppl.numerics.loop import Progress
from crowdppl.truth.typical_worker import KNOWN_FREEDOM, KNOWN_RATE, KNOWN_SHAPE, KNOWN_WIDTH, Crowd

DAMPING = 0.7  # the share of each step that is taken
USUAL_WORKERS = 4.0  # how many workers the usual spreads are worth
USUAL_BIAS, USUAL_SCALE = 0.3, 0.5  # those spreads; the second as a share of the crowd's scale
USUAL_SIGNAL = 0.8  # the share of the ratings' variance that is the items', worth one item
USUAL_ALIKE, LEAST_ALIKE = 4.0, 2.5  # the shape of the precisions is the least, plus a lognormal
USUAL_ODDS = 0.005  # a tail's prior odds are this, over its width
SHAPES = np.linspace(-3.0, 3.0, 25)  # on which that lognormal is integrated, in standard units
LEAST_VARIANCE = 1e-7


class Edges(NamedTuple):
    """The ratings on the standard scale. Known values follow, as those of one more worker."""

    item: np.ndarray
    worker: np.ndarray
    rating: np.ndarray
    weight: np.ndarray
    rounding: np.ndarray

    @classmethod
    def of(cls, data: Ratings) -> "Edges":
        known = np.flatnonzero(data.has_gold).astype(np.int32)
        rating, rounding = np.zeros((2, data.n_answers + len(known)), np.float32)
        for part in cached_blocks(data.n_answers):
            scale, rows = data.scale_of(data.item[part]), np.arange(*part.indices(data.n_answers))
            rating[rows], rounding[rows] = scale.standard(data.label[part]), scale.rounding
        rating[data.n_answers :] = data.scale_of(known).standard(data.gold[known])
        return cls(
            np.append(data.item, known),
            np.append(data.worker, np.full_like(known, data.n_workers)),
            rating.clip(-1e6, 1e6),
            np.append(data.weight, np.ones(len(known), np.float32)),
            rounding,
        )


class Lines(NamedTuple):
    """Gaussian beliefs about `bias + scale * value`."""

    bias: np.ndarray
    scale: np.ndarray
    bias_variance: np.ndarray
    covariance: np.ndarray
    scale_variance: np.ndarray

    @classmethod
    def of(cls, natural: np.ndarray) -> "Lines":
        """From the precision matrix's three entries, and its two products with the mean."""
        p, q, r, first, second = natural
        determinant = p * r - q * q
        p, q, r = r / determinant, -q / determinant, p / determinant
        return cls(p * first + q * second, q * first + r * second, p, q, r)

    def variance_at(self, value: np.ndarray, variance: np.ndarray) -> np.ndarray:
        tilt = self.scale_variance * (value**2 + variance)
        return self.bias_variance + 2 * self.covariance * value + tilt


@dataclass(frozen=True, eq=False)
class Panel(Learned):
    """The workers, in the last place the known values, and their population."""

    evidence: np.ndarray  # (5, worker) the sum of their messages, as `Lines.of` takes it
    prior: np.ndarray  # (5, worker) likewise
    shape: np.ndarray  # (worker,) of a Gamma belief about the precision
    rate: np.ndarray
    carelessness: np.ndarray  # (2, worker) the shape and rate of a Gamma belief
    odds: np.ndarray  # (width,) of each width of noise, the first 1
    alike: float  # the shape and the mean of the workers' precisions
    precision: float
    n_known: int = 0

    @property
    def lines(self) -> Lines:
        return Lines.of(self.evidence + self.prior)

    def crowd(self, data: Ratings) -> Crowd:
        lines, rounding = self.lines, np.mean(data.scale_of().rounding)
        noise = np.sqrt(self.rate / self.shape + rounding)
        return Crowd.of(data, lines.bias[:-1], lines.scale[:-1], noise[:-1])

    def with_newcomers(self, count: int) -> "Panel":
        """With workers of whom nothing is known, before the known values."""

        def added(values: np.ndarray, new: np.ndarray | float) -> np.ndarray:
            columns = np.multiply.outer(new, np.ones(count))
            return np.concatenate([values[..., :-1], columns, values[..., -1:]], axis=-1)

        return replace(
            self,
            evidence=added(self.evidence, np.zeros(5)),
            prior=added(self.prior, self.prior[:, 0]),
            shape=added(self.shape, self.alike),
            rate=added(self.rate, self.alike / self.precision),
            carelessness=added(self.carelessness, np.ones(2)),
        )


class State(NamedTuple):
    panel: Panel
    to_items: np.ndarray  # (2, edge) a precision, and its product with the mean; updated in place
    to_workers: np.ndarray  # (5, edge)
    items: np.ndarray  # (2, item) the sum of `to_items`

    @property
    def values(self) -> tuple[np.ndarray, np.ndarray]:
        """Each item's mean and variance."""
        variance = 1 / (self.items[0] + 1)
        return variance * self.items[1], variance


def start(
    edges: Edges, n_items: int, n_workers: int, widths: np.ndarray, panel: Panel | None
) -> State:
    """Every rating vouches for its item's median, so that outliers start outside."""
    is_used = (edges.weight > 0) & (edges.worker < n_workers)
    medians = pd.Series(edges.rating[is_used]).groupby(edges.item[is_used]).median()
    median = medians.reindex(range(n_items), fill_value=0).to_numpy()[edges.item]
    if panel is None:
        misses = (edges.rating - median)[is_used].clip(-3, 3)
        noise = float(np.mean(misses**2)) if misses.any() else 0.1
        spread = max(medians.clip(-3, 3).std(ddof=0), 0.2)
        panel = _first_panel(n_workers, widths, 1 / noise, spread)
        # From below, the known values' noise would stop at the mode of its prior.
        if len(known := edges.rating[edges.worker == n_workers]):
            panel.rate[-1] = panel.shape[-1] * (1 + known.var())
            panel = replace(panel, n_known=len(known))
    usual = Lines.of(panel.prior[:, 0])
    told = edges.weight * is_used * np.float32(panel.precision * usual.scale)
    to_items = np.stack([told * usual.scale, told * (median - usual.bias)], dtype=np.float32)
    to_workers = np.zeros((5, len(told)), np.float32)
    return State(panel, to_items, to_workers, _sums(edges.item, n_items, to_items))


def _first_panel(n_workers: int, widths: np.ndarray, precision: float, scale: float) -> Panel:
    size, alike = n_workers + 1, LEAST_ALIKE + USUAL_ALIKE
    prior = np.tile(_natural(0, USUAL_BIAS**2, scale, (USUAL_SCALE * scale) ** 2)[:, None], size)
    prior[:, -1] = _natural(0, 1e4, scale, 1e4)  # known values may be on another scale altogether
    shape, rate = np.full(size, alike), np.full(size, alike / precision)
    odds = np.append(1, USUAL_ODDS / widths[1:])
    return Panel(0 * prior, prior, shape, rate, np.ones((2, size)), odds, alike, precision)


def sweep(
    state: State, edges: Edges, widths: np.ndarray, data: Ratings | None
) -> tuple[State, Progress]:
    """Renew every message. Without the `data`, the workers are held as they are.

    The objective is the log density of each rating given all the others.
    """
    panel, to_items, to_workers, items = state
    size, squares = len(panel.shape), widths[:, None] ** 2
    by_item = items + np.array([[1], [0]])
    by_worker, noise = panel.evidence + panel.prior, panel.rate / panel.shape
    odds = panel.odds[:, None] * np.divide(*panel.carelessness)
    odds[0], odds[1:, -1] = 1, 1e-300  # a known value is never a slip
    log_shares = np.log(odds / odds.sum(axis=0))
    sums, objective = np.zeros((2 + len(widths), size)), 0.0
    for part in cached_blocks(len(edges.item)):
        item, worker, rating, weight, rounding = (x[part] for x in edges)
        precision, pull = by_item.take(item, axis=1) - to_items[:, part]
        value, doubt = pull / precision, 1 / precision
        lines = Lines.of(by_worker.take(worker, axis=1) - to_workers[:, part])
        mean, from_value = lines.bias + lines.scale * value, lines.scale**2 * doubt
        from_worker, own = lines.variance_at(value, doubt), squares * noise[worker]
        inverse, miss = 1 / (own + (rounding + from_value + from_worker)), rating - mean

        # (width, edge): how likely each width of noise is, and so what the rating says of `mean`
        logs = log_shares.take(worker, axis=1) + (np.log(inverse) - miss**2 * inverse) / 2
        shares = np.exp(logs - (top := logs.max(axis=0)))
        objective += weight @ (top + np.log(total := shares.sum(axis=0)))
        shares *= weight / total
        curvature = (pulls := shares * inverse).sum(axis=0)

        gain = curvature / (1 - from_value * curvature)
        told = gain * lines.scale
        _damp(to_items[:, part], [told * lines.scale, told * (rating - lines.bias)])
        if data is not None:
            gain = curvature / (1 - (from_worker - lines.scale_variance * doubt) * curvature)
            tilt = gain * value
            _damp(to_workers[:, part], [gain, tilt, tilt * value, gain * rating, tilt * rating])
            pulls *= own
            counts = pulls.sum(axis=0), (pulls * inverse).sum(axis=0) * miss**2 * noise[worker]
            sums += _sums(worker, size, [*counts, *shares])

    after = state._replace(items=_sums(edges.item, items.shape[1], to_items))
    if data is not None:
        after = _standardised(after, edges)
        panel = _with_noise(_with_lines(after.panel, data), *sums[:2] / 2)
        after = after._replace(panel=_with_tails(panel, sums[2:], widths))
    change = np.sqrt(np.mean((_view(after) - _view(state)) ** 2))
    return after, Progress(change, objective - np.log(2 * np.pi) / 2 * edges.weight.sum())


def _view(state: State) -> np.ndarray:
    """The mean worker's ratings of the items, and what is expected of known values there."""
    panel, lines, value = state.panel, state.panel.lines, state.values[0]
    known = lines.bias[-1] + lines.scale[-1] * value + np.sqrt(panel.rate[-1] / panel.shape[-1])
    known *= (panel.evidence[0, -1] > 0) / max(abs(lines.scale[-1]), 1)
    return np.stack([lines.bias[:-1].mean() + lines.scale[:-1].mean() * value, known])


def _standardised(state: State, edges: Edges) -> State:
    """Shift and stretch the values to mean 0 and variance 1, and the workers' lines to match.

    The ratings cannot tell the difference, so sweeps alone would take thousands of steps there.
    """
    panel, to_items, to_workers, items = state
    mean, variance = (x[items[0] > 0] for x in state.values)
    level, usual = float(mean.mean()), Lines.of(panel.prior[:, 0])
    squares = mean.var() * len(mean) + USUAL_SIGNAL / max(float(usual.scale), 1e-3) ** 2
    spread = float(np.clip(np.sqrt(squares / (np.sum(1 - variance) + 1)), 0.5, 2))

    to_items[1] -= level * to_items[0]
    to_items *= np.float32([[spread**2], [spread]])
    prior = panel.prior.copy()
    for p, q, r, first, second in (to_workers, prior):
        r[:] = (r - 2 * level * q + level**2 * p) / spread**2
        q[:] = (q - level * p) / spread
        second[:] = (second - level * first) / spread
    evidence = _sums(edges.worker, len(panel.shape), to_workers)
    items = _sums(edges.item, items.shape[1], to_items)
    return state._replace(panel=replace(panel, evidence=evidence, prior=prior), items=items)


def _with_lines(panel: Panel, data: Ratings) -> Panel:
    lines, prior = panel.lines, panel.prior.copy()
    is_seen = np.append(panel.evidence[0, :-1] > 0, False)

    def pooled(mean: np.ndarray, shrunk: np.ndarray, usual: float) -> tuple[float, float]:
        mean, freedom = mean[is_seen], np.sum(1 - shrunk[is_seen])
        squares = mean.var() * len(mean) + USUAL_WORKERS * usual**2
        return mean.mean(), squares / (freedom + USUAL_WORKERS)

    usual = USUAL_SCALE * max(lines.scale[is_seen].mean(), 0.05)
    prior[:, :-1] = _natural(
        *pooled(lines.bias, lines.bias_variance * prior[0], USUAL_BIAS),
        *pooled(lines.scale, lines.scale_variance * prior[2], usual),
    )[:, None]
    if panel.evidence[0, -1] > 0:
        bias, scale, *_ = panel.crowd(data)

        def student(miss: np.ndarray, variance: np.ndarray, width: float) -> float:
            """The variance of the normal that stands in for a t prior."""
            return float(KNOWN_FREEDOM * width**2 + miss**2 + variance) / (KNOWN_FREEDOM + 1)

        own = Lines(*(x[-1] for x in lines))
        prior[:, -1] = _natural(
            bias,
            student(own.bias - bias, own.bias_variance, KNOWN_WIDTH),
            scale,
            student(own.scale - scale, own.scale_variance, KNOWN_WIDTH * scale),
        )
    return replace(panel, prior=prior)


def _with_noise(panel: Panel, count: np.ndarray, squares: np.ndarray) -> Panel:
    """`count` and `squares` are half of each worker's degrees of freedom and sum of squares."""
    own, sums, mean = count[:-1], squares[:-1], panel.precision
    shapes = LEAST_ALIKE + USUAL_ALIKE * np.exp(SHAPES)

    def evidence(k: float) -> float:
        terms = gammaln(k + own) - (k + own) * np.log(k / mean + sums)
        return terms.sum() + len(own) * (k * np.log(k / mean) - gammaln(k))

    alike = float(np.exp(softmax([*map(evidence, shapes)] - SHAPES**2 / 2) @ np.log(shapes)))
    for _ in range(3):  # the prior keeps the noise usual where the ratings do not tell
        total = np.sum((alike + own) / (alike / mean + sums))
        mean = (total * alike + 1 / (1 - USUAL_SIGNAL)) / (len(own) * alike + 1)
    mean = min(mean, 1 / LEAST_VARIANCE)
    shape = count + np.append(np.full(len(own), alike), KNOWN_SHAPE)
    rate = squares + np.append(np.full(len(own), alike / mean), KNOWN_RATE)
    noise = (rate / shape) ** DAMPING * (panel.rate / panel.shape) ** (1 - DAMPING)
    return replace(panel, shape=shape, rate=shape * noise, alike=alike, precision=mean)


def _with_tails(panel: Panel, counts: np.ndarray, widths: np.ndarray) -> Panel:
    """Slips are rare, so that a worker's count of them is Poisson, and Gamma priors conjugate."""
    exposure = counts[0, :-1] @ np.divide(*panel.carelessness)[:-1]
    odds = (counts[1:, :-1].sum(axis=1) + 1) / (exposure + widths[1:] / USUAL_ODDS)
    carelessness = 1 + np.stack([counts[1:].sum(axis=0), counts[0] * odds.sum()])
    return replace(panel, odds=np.append(1, odds), carelessness=carelessness)


def _natural(bias: float, bias_variance: float, scale: float, scale_variance: float) -> np.ndarray:
    p, r = 1 / bias_variance, 1 / scale_variance
    return np.array([p, 0, r, p * bias, r * scale])


def _damp(messages: np.ndarray, new: list[np.ndarray]) -> None:
    for old, fresh in zip(messages, new, strict=True):
        old += DAMPING * (fresh - old)


def _sums(group: np.ndarray, size: int, rows: np.ndarray | list[np.ndarray]) -> np.ndarray:
    return np.array([totals(group, size, row) for row in rows])
