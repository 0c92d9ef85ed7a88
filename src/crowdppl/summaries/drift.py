"""Workers who changed during a job: a scan of each one's answers, in order of time, for one step.

A fit takes its workers to be steady. So each changed worker's table is split in two here, starting
from the fit's beliefs, lest their change be laid on the workers who are judged against them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtr, softmax

from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Discrete
from crowdppl.data.names import MISSING
from crowdppl.errors import InputError, counted
from crowdppl.inference.conjugate.tables import check_table_size
from crowdppl.summaries.diagnosis import Finding
from crowdppl.summaries.fitted import Fitted

FEWEST_ITEMS = 15  # on each side of a change
FALSE_ALARMS, WORKERS_FALSE_ALARMS = 0.05, 0.005  # the most, for a steady crowd and a steady worker
SMALLEST_STEP = 0.1  # in standard deviations of one answer: about 4 points of accuracy
PERIODS = 24  # with equally many answers; each has its own mix of classes
BLOCKS = 16  # of a worker's answers, which show how much they vary from day to day
LEANINGS = 12  # the commonest responses, which are each scanned for a change in their use
PRIOR_ANSWERS, PRIOR_ITEMS = 3.0, 20.0  # the pull of a table's row, and of a period, to the whole
ROUNDS, EM_STEPS = 12, 4
SHOWN_WORKERS = 3


class Drift(NamedTuple):
    """By worker, but for `beliefs`. A steady worker has `when` NaN, and all answers "after"."""

    when: np.ndarray  # the time of the first answer after the change
    p_value: np.ndarray  # NaN where there are too few answers to test
    leaning: np.ndarray  # the response that the change made much more common, or `MISSING`
    answers: np.ndarray  # (worker, 2) the weight of the checked ones, before and after
    tables: np.ndarray  # (worker, 2, class, response) joint chances, before and after
    beliefs: np.ndarray  # (item, class) of `single_labels`, allowing for the changes

    @property
    def changed(self) -> np.ndarray:
        return ~np.isnan(self.when)

    @property
    def accuracy(self) -> np.ndarray:
        """As (worker, 2)."""
        return np.einsum("wekk->we", self.tables)

    def is_current(self, data: Annotations) -> np.ndarray:
        """Mark the answers that no later change has outdated."""
        return ~(data.covariates["time"] < self.when[data.worker])


def has_times(data: Discrete) -> bool:
    return "time" in data.axes.reader and "time" in data.covariates and not data.is_anonymous


def named_times(data: Discrete, times: np.ndarray) -> pd.Index:
    """As the dates, in UTC, or the numbers that were read."""
    if not data.axes.reader.get("dated"):
        return pd.Index(times)
    return pd.to_datetime((times * 86_400_000).round(), unit="ms")


def spoken_time(time: pd.Timestamp | float) -> str:
    if isinstance(time, pd.Timestamp):
        return f"{time:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    return f"time {time:.12g}"


_FOUND: WeakKeyDictionary[Fitted, Drift] = WeakKeyDictionary()


def drift_of(fit: Fitted[Discrete]) -> Drift:
    """The changes among a fit's workers, kept for as long as the fit is."""
    if fit not in _FOUND:
        data = fit.data.single_labels().without_abstentions()
        if data.n_classes == 1:
            raise InputError(data.ONE_CLASS)
        check_table_size(data, data.n_classes)
        timeline = Timeline.of(data, data.n_items // fit.data.n_items)
        _FOUND[fit] = timeline.search(fit.data.single_probabilities(fit.truth.beliefs))
    return _FOUND[fit]


def known_drift(fit: Fitted[Discrete]) -> Drift | None:
    """The same, if there are times and anybody changed."""
    return found if has_times(fit.data) and (found := drift_of(fit)).changed.any() else None


def changed_workers(fit: Fitted[Discrete]) -> Iterator[Finding]:
    if not has_times(fit.data):
        return
    try:
        found = drift_of(fit)
    except InputError as refusal:
        yield Finding("drift", f"Changes over time were not looked for. {refusal}")
        return
    if not found.changed.any():
        tested = counted(np.sum(found.p_value >= 0), "worker")
        yield Finding("drift", f"No change over time shows, of {tested} with enough answers.")
        return
    changed = np.flatnonzero(found.changed)
    shown = changed[np.argsort(-found.answers[changed, 1], kind="stable")[:SHOWN_WORKERS]]
    cases = "; ".join(
        f"{str(name)!r} from {spoken_time(when)} ({before:.0%} right before, {after:.0%} after)"
        for name, when, (before, after) in zip(
            fit.data.workers[shown],
            named_times(fit.data, found.when[shown]),
            found.accuracy[shown],
            strict=True,
        )
    )
    yield Finding(
        "drift",
        f"{counted(len(changed), 'worker')} changed during the job: {cases}"
        f"{'; ...' if len(changed) > len(shown) else '.'}",
        "The labels take them for steady. See cp.drift (crowdppl drift), and fit again with their "
        "later answers dropped or under another name.",
    )


class Step(NamedTuple):
    """The likeliest change in one worker."""

    score: float = 0.0  # in standard errors
    p_value: float = np.nan
    when: float = np.nan


@dataclass(frozen=True)
class Timeline:
    """The answers that gold or another worker can check. For tags, an item is one tag of one."""

    data: Annotations  # sorted by worker and time
    n_tags: int
    period: np.ndarray  # (answer,)
    stratum: np.ndarray  # (item,) a number for each period and tag

    @classmethod
    def of(cls, data: Annotations, n_tags: int) -> Self:
        data = data.take(data.weight > 0)
        data = data.take((data.overlap() + data.has_gold > 1)[data.item])
        data = data.take(np.lexsort((data.covariates["time"], data.worker)))
        time = data.covariates["time"]
        ends = np.quantile(time, np.arange(1, PERIODS) / PERIODS) if len(time) else time
        period, first = np.searchsorted(ends, time), np.full(data.n_items, PERIODS)
        np.minimum.at(first, data.item, period)
        return cls(data, n_tags, period, first * n_tags + np.arange(data.n_items) % n_tags)

    def search(self, beliefs: np.ndarray) -> Drift:
        """Take the clearest changes first, since each makes the other workers look changed."""
        when = np.full(self.data.n_workers, np.nan)
        for _ in range(ROUNDS):
            beliefs, by_others, _ = self.reread(beliefs, when)
            score, p_value, found = self.steps(by_others, beliefs).T
            level = min(FALSE_ALARMS / max(np.sum(p_value >= 0), 1), WORKERS_FALSE_ALARMS)
            is_new = (p_value < level) & np.isnan(when)
            is_next = is_new & (score >= 0.8 * score.max(where=is_new, initial=0))
            found = np.where((p_value < level) & (is_next | ~is_new), found, np.nan)
            if np.array_equal(found, when, equal_nan=True):
                break
            when = found
        beliefs, _, counts = self.reread(beliefs, when)
        answers = counts.sum(axis=(2, 3))
        counts = np.where(np.isnan(when)[:, None, None, None], counts[:, 1:], counts)
        with np.errstate(invalid="ignore"):  # a worker whom nothing checks has no table
            tables = counts / counts.sum(axis=(2, 3), keepdims=True)
        return Drift(when, p_value, _leaning(counts), answers, tables, beliefs)

    def counts(self, beliefs: np.ndarray, when: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
        """As (worker, 2, class, response), and the answers as (item, those cells' responses)."""
        data, k = self.data, self.data.n_classes
        cells = data.item, self._cell(when)
        said = sparse.csr_array((data.weight, cells), (data.n_items, data.n_workers * 2 * k))
        return (said.T @ beliefs).reshape(-1, 2, k, k).swapaxes(2, 3), said

    def _cell(self, when: np.ndarray) -> np.ndarray:
        data = self.data
        is_after = ~(data.covariates["time"] < when[data.worker])
        return (data.worker * np.int64(2) + is_after) * data.n_classes + data.label

    def reread(
        self, beliefs: np.ndarray, when: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """By a few steps of EM: the beliefs, each answer's without its worker, and the counts."""
        data, k = self.data, self.data.n_classes
        is_open = (np.bincount(data.item, minlength=data.n_items) > 0) & ~data.has_gold
        strata = _adder(self.stratum, (PERIODS + 1) * self.n_tags)
        for _ in range(EM_STEPS):
            counts, said = self.counts(beliefs, when)
            logs = np.log(_confusion(counts)).swapaxes(2, 3).reshape(-1, k)
            mix = (strata @ beliefs).reshape(-1, self.n_tags, k)
            mix += PRIOR_ITEMS * _rows(mix.sum(axis=0) + 0.5)
            joint = said @ logs + np.log(_rows(mix)).reshape(-1, k)[self.stratum]
            beliefs = np.where(is_open[:, None], softmax(joint, axis=1), beliefs)
        pairs, pair = np.unique(data.worker * np.int64(data.n_items) + data.item, False, True)
        own = _adder(pair, len(pairs)) @ (data.weight[:, None] * logs[self._cell(when)])
        by_others = softmax(joint[data.item] - own[pair], axis=1)
        is_gold = data.has_gold[data.item]
        by_others[is_gold] = beliefs[data.item[is_gold]]
        return beliefs, by_others, self.counts(beliefs, when)[0]

    def steps(self, by_others: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
        """A `Step` for each worker, as rows."""
        data, k = self.data, self.data.n_classes
        steady = _confusion(self.counts(beliefs, np.full(data.n_workers, np.nan))[0])[:, 1]
        common = np.argsort(-np.bincount(data.label, minlength=k), kind="stable")
        common = common[: min(LEANINGS, k if k > 2 else 1)]
        # Residuals of being right, and of each response, against a steady worker's chances.
        right = by_others[np.arange(data.n_answers), data.label]
        residual = np.column_stack([right, data.label[:, None] == common])
        starts = np.searchsorted(data.worker, np.arange(data.n_workers + 1))
        runs = [slice(*starts[at : at + 2]) for at in range(data.n_workers)]
        for rows, table in zip(runs, steady, strict=True):
            expected = by_others[rows] @ table
            residual[rows, 0] -= np.einsum("nk,nk->n", expected, by_others[rows])
            residual[rows, 1:] -= expected[:, common]
        residual *= data.weight[:, None]

        # Harder items take the most from the most skilled, so peers count by their skill.
        skill = ((np.einsum("wkk->w", steady) - 1) / (k - 1)).clip(0.05)
        by_period = _adder(self.period, PERIODS)
        crowd, mass = by_period @ residual, by_period @ (data.weight * skill[data.worker])
        steps = np.tile(Step(), (data.n_workers, 1))
        for worker in np.flatnonzero(np.diff(starts) >= 2 * FEWEST_ITEMS):
            rows = runs[worker]
            own, weight = by_period[:, rows], data.weight[rows].astype(float)
            others = mass - skill[worker] * (own @ weight) + FEWEST_ITEMS
            peers = skill[worker] * (crowd - own @ residual[rows]) / others[:, None]
            peers = weight[:, None] * peers[self.period[rows]]
            item, time = data.item[rows] // self.n_tags, data.covariates["time"][rows]
            steps[worker] = _scan(time, item, weight, residual[rows], peers)
        return steps


def _scan(
    time: np.ndarray, item: np.ndarray, weight: np.ndarray, residual: np.ndarray, peers: np.ndarray
) -> Step:
    """The largest standardised CUSUM over the times and the columns of (answer, column) residuals.

    As much of a step as `peers` took too is a change in the items, so it does not count.
    """
    spread = np.sqrt((residual**2).sum(axis=0) / (weight @ weight))
    # The tags of one item are one observation.
    first = np.flatnonzero(np.diff(item, prepend=-1) | (np.diff(time, prepend=np.nan) != 0))
    weight, residual, peers = (np.add.reduceat(x, first) for x in (weight, residual, peers))
    time, n = time[first], len(first)
    cuts = np.flatnonzero(np.diff(time)) + 1
    if not len(cuts := cuts[(cuts >= FEWEST_ITEMS) & (cuts <= n - FEWEST_ITEMS)]):
        return Step()
    residual -= weight[:, None] * residual.sum(axis=0) / weight.sum()

    def sides(values: np.ndarray) -> np.ndarray:
        before = values.cumsum(axis=0)[cuts - 1]
        return np.array([before, values.sum(axis=0) - before])

    size, squares = sides(weight[:, None]), sides(residual**2)
    step, shared = (np.diff(sides(x) / size, axis=0)[0] for x in (residual, peers))
    variance = (residual**2).sum(axis=0) / weight.sum() + 1e-12
    pooled = variance * (1 / size).sum(axis=0)
    at, columns = (step**2 / pooled).argmax(axis=0), np.arange(residual.shape[1])
    # Rare errors are skewed, for which the larger of the pooled and Welch's variance allows.
    error = np.maximum(pooled, (squares / size**2).sum(axis=0))[at, columns]
    error *= _dispersion(residual, weight, variance)
    step, shared = step[at, columns], shared[at, columns]
    is_own = (abs(step) >= SMALLEST_STEP * spread) & (step * shared <= step**2 / 2)
    scores = is_own * np.minimum(abs(step), abs(step - shared)) / np.sqrt(error)
    score = max(scores.max(), 1.0)
    # The tail of a scan's maximum (James, James and Siegmund, 1987), or Bonferroni's if smaller.
    span = np.log(cuts[-1] * (n - cuts[0]) / (cuts[0] * (n - cuts[-1])))
    scanned = (
        np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi) * ((score - 1 / score) * span + 4 / score)
    )
    p_value = min(len(columns) * min(scanned, 2 * len(cuts) * ndtr(-score)), 1)
    return Step(score, p_value if score > 1 else 1, time[cuts[at[scores.argmax()]]])


def _dispersion(residual: np.ndarray, weight: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """How many times the variance of chance neighbouring blocks differ by, the step's aside."""
    first = np.linspace(0, len(weight), BLOCKS, endpoint=False).astype(int)
    size = np.add.reduceat(weight, first)[:, None]
    gaps = np.diff(np.add.reduceat(residual, first) / size, axis=0)
    ratios = np.sort(gaps**2 / (variance * (1 / size[1:] + 1 / size[:-1])), axis=0)
    # The smallest 13 of 15 squared normals have a mean of about 0.6.
    return np.maximum(ratios[:-2].mean(axis=0) / 0.6, 1)


def _leaning(counts: np.ndarray) -> np.ndarray:
    """The response that took most of the new mistakes, if one did."""
    k = counts.shape[2]
    rise = np.diff(_rows(counts + 1e-9), axis=1)[:, 0]
    gained = (counts[:, 1].sum(axis=2, keepdims=True) * rise).sum(axis=1)
    # Guessing favours the rare classes too, but unlike a lean it lowers every class's recall.
    best, recall = gained.argmax(axis=1), np.einsum("wkk->wk", rise)
    own, rest = recall[np.arange(len(best)), best], recall.sum(axis=1)
    rest = (rest - own) / (k - 1)
    return np.where((rest < -0.02) & (own > rest / 4), best, MISSING)


def _confusion(counts: np.ndarray) -> np.ndarray:
    return _rows(counts + PRIOR_ANSWERS * _rows(counts.sum(axis=(0, 1)) + 0.5))


def _rows(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-1, keepdims=True)


def _adder(group: np.ndarray, size: int) -> sparse.csc_array:
    columns = np.ones(len(group)), group, np.arange(len(group) + 1)
    return sparse.csc_array(columns, (size, len(group)))
