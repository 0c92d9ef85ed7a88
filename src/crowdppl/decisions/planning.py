"""`cp.plan`: from a pilot, the accuracy and the cost of each number of answers an item.

The workers are the fit's. What a fit takes for skill may be easy items, though, and more answers
do not mend a misleading one. So items come in kinds, whose mix the pilot's votes and gold tell:

    log odds that worker j is right on item i = the fit's, for that class + ease[i]
    a wrong answer is the item's own lure with chance pull[i], and else as in the fit's table

Each kind's accuracy is simulated once. A posterior over the mixes then weighs the kinds.
"""

from collections.abc import Iterator
from itertools import product
from numbers import Integral, Real

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, logit, logsumexp, ndtr, softmax

from crowdppl.data.annotations import Annotations
from crowdppl.decisions.edges import by_decision, require_fit
from crowdppl.errors import InputError, counted, require_share, require_whole
from crowdppl.results.fit import Fit

TARGET, MOST_ANSWERS, LONGEST_PLAN = 0.95, 15, 100
EASE = np.array([-7, -5, -4, -3, -2.25, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2.25, 3, 4.5])
PULL = np.array([0, 0.5, 0.95])
STRETCH = 0, 1, 2  # of the workers' log odds, about their mean
MIXES = 20_000  # drawn from the prior
PILOT_ITEMS, PILOT_ANSWERS = 1500, 12_000  # the most that are read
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
    mixes = crowd.mixes(rng)
    likelihood = crowd.likelihood(_sample(data, rng), beliefs).astype(np.float32)
    blocks = np.array_split(mixes.astype(np.float32), 40)
    evidence = np.hstack(
        [np.log(likelihood @ x.T + 1e-30).sum(axis=0, dtype=float) for x in blocks]
    )
    curves = np.maximum.accumulate(mixes @ crowd.accuracy(most, rng), axis=1)
    low, middle, high = np.quantile(
        curves, [0.05, 0.5, 0.95], axis=0, weights=softmax(evidence), method="inverted_cdf"
    )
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
        self.tables = _rows(_rows(outcomes + 1e-12) + 1e-3 / k)  # (worker, class, response)
        self.recall = np.einsum("wkk->wk", self.tables)
        self.mistakes = _rows(self.tables * (1 - np.eye(k)))
        self.lures = np.average(self.mistakes, axis=0, weights=load + 1e-9)  # (class, lure)
        self.prevalence = _rows(beliefs.sum(axis=0) + 0.5)  # (decision, class)
        self.load, self.pulls = load, PULL if k > 2 else PULL[:1]
        right = np.average(self.recall, axis=0, weights=load) @ self.prevalence.mean(axis=0)
        self.mean = float(logit(right))

    def likelihood(self, data: Annotations, beliefs: np.ndarray) -> np.ndarray:
        """Of each answered item's answers and gold, as (item, kind), up to a factor an item."""
        items, row = np.unique(data.item, return_inverse=True)
        flat, gold = beliefs.reshape(-1, beliefs.shape[2])[items], data.gold[items, None]
        votes = np.zeros(flat.shape)
        np.add.at(votes, (row, data.label), data.weight)
        truth = np.argsort(-flat - _rows(votes), axis=1, kind="stable")[:, :CANDIDATES]
        prior = self.prevalence[items[:, None] % len(self.prevalence), truth]
        prior = prior * ((gold < 0) | (truth == gold)) + 1e-300
        # The lure is one of the same candidates, or last, a class that nobody gave.
        lures = self.lures[truth[:, :, None], truth[:, None]]
        lures = np.dstack([lures, (1 - lures.sum(axis=2)).clip(0)])
        log_prior = np.log(prior[..., None] * lures + 1e-300)  # (item, truth, lure)

        worker, label, truth = data.worker[:, None], data.label[:, None], truth[row]
        is_lure = np.pad(truth == label, ((0, 0), (0, 1)))[:, None]
        # Whole tables fit the pilot's noise, and so would favour the fit's own independent items.
        by_worker = logit(self.recall @ self.prevalence.mean(axis=0))
        by_class = logit(np.average(self.recall, axis=0, weights=self.load))
        odds = (by_worker[worker] + by_class[truth] - self.mean)[..., None].astype(np.float32)
        usual = self.lures[truth, label, None].astype(np.float32)
        by_item = sparse.csr_array((data.weight / data.axes.worth, (row, np.arange(len(row)))))
        logs = []
        for own, pull in self.kinds(odds):
            wrong = expit(-own) * (np.float32(pull) * is_lure + (1 - pull) * usual)
            chance = np.where((truth == label)[..., None], expit(own), wrong)
            joint = by_item @ np.log(chance).reshape(len(row), -1)
            logs.append(logsumexp(joint + log_prior.reshape(len(items), -1), axis=1))
        return softmax(np.column_stack(logs), axis=1)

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
        for odds, pull in self.kinds(logit(self.recall[worker, truth])):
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

    def mixes(self, rng: np.random.Generator) -> np.ndarray:
        """From the prior, as (mix, kind): normal ease, and perhaps some items that are harder."""

        def sometimes(values: np.ndarray) -> np.ndarray:
            return values * (rng.random(values.shape) < 0.5)

        def normal(centre: np.ndarray, spread: np.ndarray | float) -> np.ndarray:
            edges = np.r_[-np.inf, (EASE[1:] + EASE[:-1]) / 2, np.inf]
            return np.diff(ndtr((edges - centre) / spread), axis=1)

        def pulled(ease: np.ndarray) -> np.ndarray:
            pull = sometimes(rng.random(shape)) * (len(self.pulls) - 1)
            return ease[:, :, None] * _between(pull, len(self.pulls))[:, None]

        shape = MIXES, 1
        spread, hard = sometimes(rng.uniform(0, 2, shape)), sometimes(rng.beta(1.5, 6, shape))
        usual = normal(rng.uniform(-0.7, 1.8, shape), spread + 0.15)
        # The harder items lie around those on which the crowd guesses.
        harder = normal(logit(1 / len(self.lures)) - self.mean + rng.normal(0, 0.8, shape), 0.3)
        # Averaging over items shrinks the workers' log odds together, so they are stretched back.
        # On the harder items, skill may be of no help.
        right, is_idle = expit(self.mean + EASE), rng.random(shape) < 0.5
        ease = (1 - hard) * usual + hard * harder
        slope = (ease - is_idle * hard * harder) @ (right * (1 - right))
        stretch = ((ease @ right) * (ease @ (1 - right)) / slope).clip(1, STRETCH[-1])[:, None]
        parts = (
            np.einsum("mep,ms->meps", share[..., None] * pulled(x), _between(own, len(STRETCH)))
            for share, x, own in ((1 - hard, usual, stretch), (hard, harder, ~is_idle * stretch))
        )
        return np.add(*parts).reshape(MIXES, -1)

    def kinds(self, odds: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """For each kind of item, these log odds of being right as they are there, and its pull."""
        for ease, pull, stretch in product(EASE, self.pulls, STRETCH):
            yield self.mean + float(ease) + stretch * (odds - self.mean), float(pull)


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
        words += " This is the crowd's view: only gold shows items that mislead every worker."
    return words
