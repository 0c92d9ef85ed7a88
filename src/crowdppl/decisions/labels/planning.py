"""`cp.plan`: from a pilot, the accuracy and the cost of each number of answers an item.

The workers are the fit's. What a fit takes for skill may be easy items, though, and more answers
do not mend a misleading one. So items come in kinds, whose mix the pilot's votes and gold tell:

    log odds that worker j is right on item i = the fit's, for that class + ease[i]
    a wrong answer is the item's own lure with chance pull[i], and else as in the fit's table

A crowd may also settle on a wrong class as smoothly as on the right one. Only gold can show how
often, so without it that share keeps its prior, which is as wide as real crowds differ.

Each kind's accuracy is simulated once. A posterior over the mixes then weighs the kinds.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise, product
from numbers import Integral, Real

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import betaincinv, expit, logit, logsumexp, ndtr, ndtri, softmax

from crowdppl.data.annotations import Annotations
from crowdppl.decisions.edges import by_decision, require_fit
from crowdppl.errors import InputError, counted, require_share, require_whole
from crowdppl.results.fit import Fit

TARGET, MOST_ANSWERS, LONGEST_PLAN = 0.95, 15, 100
EASE = np.array([-7, -5, -4, -3, -2.25, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2.25, 3, 4.5])
PULL = np.array([0, 0.5, 0.95])
STRETCH = 0, 1, 2, 3.5  # of the workers' log odds, about their mean
PARTICLES, PARAMETERS, MOVES = 600, 9, 4
MOST_MISLED = 0.8  # of the items, for each unit of a worker's error rate
TEMPERING = np.r_[0, np.geomspace(0.003, 1, 12)]
PILOT_ITEMS, PILOT_ANSWERS = 1500, 12_000  # the most that are read
ENTRY_ANSWERS = 50  # for each entry of a worker's table, at which it is half trusted
CANDIDATES = 4  # classes that are weighed as an item's truth or its lure
SIMULATED, SIMULATED_CELLS, SIMULATED_WORKERS = 20_000, 5 * 10**5, 200


def plan(
    fit: Fit,
    accuracy: float = TARGET,
    *,
    items: int | None = None,
    price: float = 1.0,
    most: int = MOST_ANSWERS,
) -> pd.DataFrame:
    """By `answers` an item, up to `most`: the `accuracy` to expect of a job like this pilot.

    `low` and `high` are its 90% interval, `cost` is that of so many `items` at `price` an answer,
    and `enough` marks the rows that reach the target `accuracy`. `attrs["answers"]` is the first of
    them, or None, and `attrs["note"]` says so in words. For tags, accuracy is over item-tag pairs.
    """
    require_fit(fit)
    require_share("accuracy", accuracy)
    fit.data.require_workers()
    items = fit.data.n_items if items is None else items
    require_whole("items", items, 1, Integral)
    require_whole("most", most, 1, Integral)
    if most > LONGEST_PLAN:
        raise InputError(f"A plan goes up to {LONGEST_PLAN} answers an item, not {most:,}.")
    if not (isinstance(price, Real) and 0 <= price < np.inf):
        raise InputError(f"price must be a number from 0 up, not {price!r}.")
    data = fit.data.single_labels().without_abstentions()
    if data.n_classes == 1:
        raise InputError(data.ONE_CLASS)
    if not data.reveals_accuracy:
        raise InputError(
            "This pilot cannot show how good its workers are. Have five workers answer each of a "
            "few hundred items, or add gold labels."
        )
    rng, beliefs = np.random.default_rng(fit.seed), by_decision(fit, fit.truth.beliefs)
    crowd = Crowd(fit.outcomes[..., : data.n_classes], data.support()["worker"], beliefs)
    pilot, others = _sample(data, rng), data.n_classes - 1
    likelihood, if_misled = crowd.likelihoods(pilot, beliefs)
    known = np.flatnonzero(pilot.has_gold[np.unique(pilot.item)])
    excess = (if_misled - likelihood)[known].T

    def evidence(points: np.ndarray) -> np.ndarray:
        mixes, misled = (x.astype(np.float32) for x in crowd.mixes(points))
        by_item = mixes @ likelihood.T
        by_item[:, known] += misled * (mixes @ excess)
        return np.log(by_item.clip(1e-30)).sum(axis=1, dtype=float)

    mixes, misled = crowd.mixes(_posterior_points(evidence, rng))
    curves = np.maximum.accumulate(mixes @ crowd.accuracy(most, rng), axis=1)
    curves += misled * ((1 - curves) / others - curves)
    low, middle, high = np.quantile(curves, [0.05, 0.5, 0.95], axis=0)
    answers = pd.RangeIndex(1, most + 1, name="answers")
    columns = {"accuracy": middle, "low": low, "high": high, "cost": answers * items * price}
    table = pd.DataFrame(columns | {"enough": middle >= accuracy}, answers)
    table.attrs["answers"] = int(table["enough"].idxmax()) if table["enough"].any() else None
    table.attrs["note"] = _in_words(fit, table, accuracy, items)
    return table


class Crowd:
    """The fit's workers, on items of each kind."""

    def __init__(self, outcomes: np.ndarray, load: np.ndarray, beliefs: np.ndarray) -> None:
        k = outcomes.shape[1]
        tables = _rows(_rows(outcomes + 1e-12) + 1e-3 / k)  # (worker, class, response)
        crowd = np.average(tables, axis=0, weights=load)
        self.prevalence = _rows(beliefs.sum(axis=0) + 0.5)  # (decision, class)
        self.load, self.pulls = load, PULL if k > 2 else PULL[:1]
        self.lures = _rows(crowd * (1 - np.eye(k)))  # (class, wrong answer)
        # The log odds of being right: overall, for each class, and each worker's above the mean.
        mix = self.prevalence.mean(axis=0)
        self.mean, self.usual = logit(crowd.diagonal() @ mix), logit(crowd.diagonal())
        self.offset = logit(np.einsum("wkk,k->w", tables, mix)) - self.mean
        # A table's other entries are mostly noise until it has many answers for each.
        right = expit(self.usual + self.offset[:, None])[..., None]
        plain = right * np.eye(k) + (1 - right) * self.lures
        trust = (load / (load + ENTRY_ANSWERS * k**2))[:, None, None]
        self.tables = plain + trust * (tables - plain)
        self.recall = np.einsum("wkk->wk", self.tables)
        self.mistakes = _rows(self.tables * (1 - np.eye(k)))

    def likelihoods(self, data: Annotations, beliefs: np.ndarray) -> np.ndarray:
        """Of each answered item's answers and gold, as (2, item, kind), up to a factor an item.

        The second is for a crowd that is misled, and so answers as if another class were true.
        """
        items, row = np.unique(data.item, return_inverse=True)
        flat, gold = beliefs.reshape(-1, beliefs.shape[2])[items], data.gold[items, None]
        votes = np.zeros(flat.shape)
        np.add.at(votes, (row, data.label), data.weight)
        truth = np.argsort(-flat - _rows(votes), axis=1, kind="stable")[:, :CANDIDATES]
        prior = self.prevalence[items[:, None] % len(self.prevalence), truth]
        of_gold = np.where(gold < 0, 1, [truth == gold, (truth != gold) / (flat.shape[1] - 1)])
        # The lure is one of the same candidates, or last, a class that nobody gave.
        lures = self.lures[truth[:, :, None], truth[:, None]]
        lures = np.dstack([lures, (1 - lures.sum(axis=2)).clip(0)])
        log_prior = np.log(prior[..., None] * lures + 1e-300)  # (item, truth, lure)

        worker, label, truth = data.worker[:, None], data.label[:, None], truth[row]
        is_lure = np.pad(truth == label, ((0, 0), (0, 1)))[:, None]
        # Whole tables fit the pilot's noise, and so would favour the fit's own independent items.
        offset = self.offset[worker, None].astype(np.float32)
        usual = self.lures[truth, label, None].astype(np.float32)
        by_item = sparse.csr_array((data.weight / data.axes.worth, (row, np.arange(len(row)))))
        logs = []
        for own, pull in self.kinds(self.usual[truth, None].astype(np.float32), offset):
            wrong = expit(-own) * (np.float32(pull) * is_lure + (1 - pull) * usual)
            chance = np.where((truth == label)[..., None], expit(own), wrong)
            joint = by_item @ np.log(chance).reshape(len(row), -1)
            logs.append(logsumexp(joint.reshape(log_prior.shape) + log_prior, axis=2))
        chances = softmax(np.stack(logs, axis=2), axis=(1, 2))  # (item, truth, kind)
        return np.einsum("mit,itk->mik", of_gold, chances).astype(np.float32)

    def accuracy(self, most: int, rng: np.random.Generator) -> np.ndarray:
        """Of the labels that the fit's tables would give, as (kind, answers an item)."""
        k = len(self.lures)
        n = int(np.clip(SIMULATED_CELLS // (most * k), 1000, SIMULATED))
        prior = self.prevalence[np.arange(n) % len(self.prevalence)]
        truth = _drawn(prior, rng)
        worker, lure = self._hired(n, most, rng), _drawn(self.lures[truth], rng)
        mistake = np.array([_drawn(self.mistakes[x, truth], rng) for x in worker])
        luck, temptation = logit(rng.random(worker.shape)), rng.random(worker.shape)
        logs = np.log(self.tables).swapaxes(1, 2).reshape(-1, k).astype(np.float32)
        start, curves = np.log(prior).T.astype(np.float32, order="C"), []
        offset = self.offset[worker]
        for odds, pull in self.kinds(logit(self.recall[worker, truth]) - offset, offset):
            said = np.where(odds > luck, truth, np.where(temptation < pull, lure, mistake))
            joint, curve = start.copy(), []
            for cells in worker * k + said:
                joint += logs.take(cells, axis=0).T
                is_top = joint >= joint.max(axis=0) - 1e-5
                curve.append(np.mean(is_top[truth, np.arange(n)] / is_top.sum(axis=0)))
            curves.append(curve)
        return np.array(curves)

    def _hired(self, n: int, most: int, rng: np.random.Generator) -> np.ndarray:
        """As (answer, item): workers by their workload, and once all are used, more like them."""
        pool, load = np.arange(len(self.load)), self.load + 1e-9
        if len(pool) > SIMULATED_WORKERS:
            return rng.choice(pool, (most, n), p=load / load.sum())
        order = np.argsort(rng.exponential(size=(n, len(pool))) / load, axis=1)
        return order[:, np.arange(most) % max(np.count_nonzero(self.load), 1)].T

    def mixes(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As (mix, kind), and each mix's share of misled items, from a uniform unit cube.

        Ease is normal, and perhaps some items are about as hard as guessing. Its spread, their
        share and each pull are 0 for half of the prior. Items mislead only if they differ and lure.
        """
        centre, hardness, stretch, idle, misled, *optional = points.T[..., None]
        spread, hard, *pulls = (2 * np.array(optional) - 1).clip(0)
        hard = betaincinv(1.5, 6, hard)
        luring = 2 * spread * np.minimum(4 * pulls[0], 1) + 6 * hard * np.minimum(4 * pulls[1], 1)
        misled = misled if len(self.lures) > 2 else misled**3  # which is rarer on real crowds
        misled = MOST_MISLED * misled * expit(-self.mean) * np.minimum(luring, 1)
        guessing = logit(1 / len(self.lures)) - self.mean
        usual = (1 - hard) * _normal(2.5 * centre - 0.7, 2 * spread + 0.15)
        harder = hard * _normal(guessing + 0.8 * ndtri(hardness), 0.3)
        # Averaging over items shrinks the workers' log odds together, so they are stretched back.
        # On the harder items, skill may be of no help.
        stretch, helps = 0.8 + 2.2 * stretch, idle < 0.5
        n = len(self.pulls)
        parts = (
            np.einsum("me,mp,ms->meps", x, _between(pull * (n - 1), n), _between(own, len(STRETCH)))
            for x, pull, own in zip((usual, harder), pulls, (stretch, helps * stretch), strict=True)
        )
        return np.add(*parts).reshape(len(points), -1), misled

    def kinds(self, odds: np.ndarray, offset: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """For each kind of item: the log odds of being right, given `offset`, and its pull."""
        for ease, pull, stretch in product(EASE, self.pulls, STRETCH):
            yield odds + float(ease) + stretch * offset, float(pull)


def _posterior_points(
    evidence: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Sequential Monte Carlo on the unit cube, moved by differential evolution (ter Braak 2006)."""
    points = rng.random((PARTICLES, PARAMETERS))
    logs = evidence(points)
    for before, power in pairwise(TEMPERING):
        kept = rng.choice(PARTICLES, PARTICLES, p=softmax((power - before) * logs))
        points, logs = points[kept], logs[kept]
        for _ in range(MOVES):
            step = rng.permutation(points) - rng.permutation(points)
            step = step * (rng.random(step.shape) < 0.4) * rng.random((PARTICLES, 1))
            proposed = (points + step + rng.normal(0, 0.002, step.shape)) % 1
            found = evidence(proposed)
            moves = power * (found - logs) > -rng.exponential(size=PARTICLES)
            points[moves], logs[moves] = proposed[moves], found[moves]
    return points


def _normal(centre: np.ndarray, spread: np.ndarray | float) -> np.ndarray:
    """Each row's normal distribution, rounded to the nearest `EASE`."""
    edges = np.r_[-np.inf, (EASE[1:] + EASE[:-1]) / 2, np.inf]
    return np.diff(ndtr((edges - centre) / spread), axis=1)


def _between(position: np.ndarray, n: int) -> np.ndarray:
    """Each row's position, shared between the nearest two of `n` whole numbers."""
    return (1 - abs(position - np.arange(n))).clip(0)


def _sample(data: Annotations, rng: np.random.Generator) -> Annotations:
    """The answers about as many items as can be read quickly, those with gold first."""
    data = data.take(data.weight > 0)
    load = np.bincount(data.item, minlength=data.n_items)
    order = np.lexsort((rng.random(data.n_items), ~data.has_gold, load + data.has_gold < 2))
    count = np.clip(np.searchsorted(load[order].cumsum(), PILOT_ANSWERS), 1, PILOT_ITEMS)
    return data.take(np.isin(data.item, order[:count]))


def _drawn(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (chances.cumsum(axis=1)[:, :-1] < rng.random((len(chances), 1))).sum(axis=1)


def _rows(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-1, keepdims=True)


def _in_words(fit: Fit, table: pd.DataFrame, target: float, items: int) -> str:
    needed = table.attrs["answers"]
    row = table.loc[needed or len(table)]
    outcome = (
        f"{counted(row.name, 'answer')} an item should give {row['accuracy']:.1%} "
        f"({row['low']:.1%} to {row['high']:.1%})"
    )
    words = (
        f"{outcome}, at a cost of {row['cost']:,.2f} for {counted(items, 'item')}."
        if needed
        else f"{target:.1%} is out of reach: {outcome}. Better workers or instructions are needed."
    )
    if not fit.data.has_gold.any():
        words += (
            " How often the whole crowd is misled is assumed: gold on the pilot would measure it."
        )
    return words
