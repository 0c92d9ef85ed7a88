"""Simulated jobs of single labels, on which the default must stay near the vote and be calibrated.

Each design takes a generator and the numbers of items and classes, and returns (item, worker,
label, truth).
"""

import numpy as np
import pandas as pd

import crowdppl as cp

ABSTAIN = -1


def _said(rng, truth, right, k):
    """The truth at the chance `right`, and otherwise any other class."""
    other = (truth + rng.integers(1, k, len(truth))) % k
    return np.where(rng.random(len(truth)) < right, truth, other)


def _deal(rng, n, workers, each):
    return np.arange(n).repeat(each), rng.random((n, workers)).argsort(axis=1)[:, :each].ravel()


def _coins(rng, truth, abilities, each, k):
    item, worker = _deal(rng, len(truth), len(abilities), each)
    return item, worker, _said(rng, truth[item], abilities[worker], k), truth


def _one_rare(rng, n, k, share):
    return rng.choice(k, n, p=[*np.full(k - 1, (1 - share) / (k - 1)), share])


def crowd(rng, n, k):
    return _coins(rng, rng.integers(k, size=n), rng.uniform(0.55, 0.9, 30), 3, k)


def panel(rng, n, k):
    return _coins(rng, rng.integers(k, size=n), rng.uniform(0.6, 0.95, 5), 5, k)


def experts(rng, n, k):
    return _coins(rng, rng.integers(k, size=n), rng.uniform(0.9, 0.98, 20), 5, k)


def spammers(rng, n, k):
    return _coins(rng, rng.integers(k, size=n), np.repeat([0.9, 1 / k], [6, 24]), 7, k)


def tables(rng, n, k):
    """Every worker has a confusion table of their own."""
    truth, (item, worker) = rng.choice(k, n, p=rng.dirichlet(np.full(k, 4))), _deal(rng, n, 15, 4)
    rows = rng.gamma(1 + (k + 1) * np.eye(k), size=(15, k, k))[worker, truth[item]]
    return item, worker, (np.log(rows) + rng.gumbel(size=rows.shape)).argmax(axis=1), truth


def hard_items(rng, n, k):
    truth, (item, worker) = rng.integers(k, size=n), _deal(rng, n, 30, 7)
    knows = 1 / (1 + np.exp(-rng.normal(0, 1.5, n)[item] - rng.normal(1, 0.5, 30)[worker]))
    return item, worker, _said(rng, truth[item], 1 / k + (1 - 1 / k) * knows, k), truth


def sorted_runs(rng, n, k):
    """Items are sorted by class, and each worker does 50 in a row."""
    truth, item = np.sort(rng.integers(k, size=n)), np.tile(np.arange(n), 3)
    turn = np.arange(3).repeat(n)
    return item, turn * n + (item + 17 * turn) // 50, _said(rng, truth[item], 0.8, k), truth


def sorted_teams(rng, n, k):
    """Each class goes to a team of its own."""
    item, worker, label, truth = _coins(
        rng, np.sort(rng.integers(k, size=n)), np.full(5, 0.8), 3, k
    )
    return item, worker + 5 * truth[item], label, truth


def routed(rng, n, k):
    """Four workers take a queue that is 90% of class 0, and ten one that is 5%."""
    is_queued = rng.random(n) < 0.2
    truth = np.where(rng.random(n) < np.where(is_queued, 0.9, 0.05), 0, rng.integers(1, k, n))
    item, worker, label, _ = _coins(rng, truth, np.full(10, 0.9), 3, k)
    return item, np.where(is_queued[item], 10 + _deal(rng, n, 4, 3)[1], worker), label, truth


def specialists(rng, n, k):
    """Three more workers see only the items of class 0."""
    truth, (item, worker) = rng.integers(k, size=n), _deal(rng, n, 10, 3)
    own = np.flatnonzero(truth == 0)
    item, worker = np.r_[item, own.repeat(3)], np.r_[worker, np.tile([10, 11, 12], len(own))]
    return item, worker, _said(rng, truth[item], 0.8, k), truth


def adjudicator(rng, n, k, sees=False):
    """A third worker answers only where two disagree."""
    truth = rng.integers(k, size=n)
    first, second, third = (_said(rng, truth, right, k) for right in (0.8, 0.8, 0.95))
    if sees:
        third = np.where((second == truth) == (rng.random(n) < 0.88), second, first)
    split = np.flatnonzero(first != second)
    item, worker = np.r_[np.tile(np.arange(n), 2), split], np.repeat([0, 1, 2], [n, n, len(split)])
    return item, worker, np.r_[first, second, third[split]], truth


def tie_breaker(rng, n, k):
    """The third worker picks one of the two answers."""
    return adjudicator(rng, n, k, sees=True)


def busy_worker(rng, n, k):
    """One 70% worker answers all, and a different 90% worker each."""
    truth, each = rng.integers(k, size=n), np.arange(n)
    label = np.r_[_said(rng, truth, 0.7, k), _said(rng, truth, 0.9, k)]
    return np.tile(each, 2), np.r_[0 * each, 1 + each], label, truth


def lone_labels(rng, n, k):
    """85% of the items have one answer, and one class has 3% of them."""
    item, worker, label, truth = _coins(rng, _one_rare(rng, n, k, 0.03), np.full(6, 0.87), 3, k)
    kept = (np.arange(3 * n) % 3 == 0) | (rng.random(n) < 0.15)[item]
    return item[kept], worker[kept], label[kept], truth


def rare_class(rng, n, k):
    truth, (item, worker) = _one_rare(rng, 3 * n, k, 0.02), _deal(rng, 3 * n, 12, 3)
    return (
        item,
        worker,
        _said(rng, truth[item], np.where(truth[item] == k - 1, 0.8, 0.97), k),
        truth,
    )


def lure(rng, n, k):
    """Four in five wrong answers fall on one tempting option."""
    k = max(k, 4)
    item, worker, label, truth = _coins(
        rng, rng.integers(k, size=n), rng.uniform(0.45, 0.75, 20), 5, k
    )
    is_lured = (label != truth[item]) & (rng.random(len(item)) < 0.75)
    return item, worker, np.where(is_lured, _said(rng, truth, 0, k)[item], label), truth


def lenient_grades(rng, n, k):
    """Five grades, and 60% of the raters give one too many."""
    truth, (item, worker) = rng.integers(5, size=n), _deal(rng, n, 10 * k, 5)
    seen = truth[item] + (worker < 6 * k) + rng.normal(0, 0.5, len(item))
    return item, worker, seen.round().clip(0, 4).astype(int), truth


def clique(rng, n, k):
    """On a tenth of the usual number of items, 30% of the workers give one random answer."""
    n = max(n // 10, 100)
    item, worker, label, truth = _coins(rng, rng.integers(k, size=n), np.full(20, 0.75), 7, k)
    return item, worker, np.where(worker < 6, rng.integers(k, size=n)[item], label), truth


def weak_classifiers(rng, n, k):
    """Five are 20% to 64% right on five classes, and the two worst mostly say class 0."""
    item, worker, label, truth = _coins(
        rng, rng.integers(5, size=n), np.linspace(0.2, 0.64, 5), 5, 5
    )
    return item, worker, np.where((worker < 2) & (rng.random(len(item)) < 0.8), 0, label), truth


def rules(rng, n, k):
    """Each rule names one class or abstains."""
    truth, (item, rule) = rng.integers(k, size=n), _deal(rng, n, 4 * k, 4 * k)
    side, coverage = np.r_[np.arange(k), rng.integers(k, size=3 * k)], rng.uniform(0.1, 0.5, 4 * k)
    chance = coverage[rule] * np.where(side[rule] == truth[item], 1, 0.15 / (k - 1))
    return item, rule, np.where(rng.random(len(item)) < chance, side[rule], ABSTAIN), truth


def rules_without_silence(rng, n, k):
    """The same, in a file with no row where a rule abstains."""
    item, rule, label, truth = rules(rng, n, k)
    return item[label != ABSTAIN], rule[label != ABSTAIN], label[label != ABSTAIN], truth


DESIGNS = {
    design.__name__: design
    for design in (
        *(crowd, panel, experts, spammers, tables, hard_items, sorted_runs, sorted_teams, routed),
        *(specialists, adjudicator, tie_breaker, busy_worker, lone_labels, rare_class, lure),
        *(lenient_grades, clique, weak_classifiers, rules, rules_without_silence),
    )
}


def job(design, items, classes, seed):
    """The data, and each answered item's truth."""
    item, worker, label, truth = DESIGNS[design](np.random.default_rng(seed), items, classes)
    table = pd.DataFrame({"item": item, "worker": worker, "label": label})
    data = cp.read(table, **{"abstain": ABSTAIN} if (label == ABSTAIN).any() else {})
    return data, pd.Series(truth).loc[data.items]


def measure(data, truth, model=None):
    """Accuracy beside the vote's, confidence less accuracy, and the 90% intervals' coverage."""
    fit = cp.fit(data, model)
    accuracy, vote = (
        cp.metrics.score(x, truth)["accuracy"] for x in (fit, cp.fit(data, "majority-vote"))
    )
    answers = data.without_abstentions().to_frame()
    right = (
        (answers["label"] == truth[answers["item"]].to_numpy()).groupby(answers["worker"]).mean()
    )
    workers = fit.workers.loc[right.index]
    is_busy = workers["labels"] >= 10  # with fewer answers, a record says little of the chance
    covered = right.between(workers["accuracy_low"], workers["accuracy_high"])[is_busy]
    return {
        "accuracy": accuracy,
        "gain": accuracy - vote,
        "overconfidence": fit.probabilities.max(axis=1).mean() - accuracy,
        "coverage": covered.mean(),
    }
