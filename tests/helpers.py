"""Simulators and brute-force oracles that share no code with the package."""

import itertools
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from scipy.special import betaln, gammaln, softmax

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
CASES = ROOT / "tests" / "cases"
TAGS = ["beach", "sea", "snow", "ski", "dog"]


@contextmanager
def optimising(wanted):
    """Without optimisation XLA compiles in about half the time, to code a third as fast."""
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", not wanted)
    try:
        yield
    finally:
        jax.config.update("jax_disable_most_optimizations", before)


@contextmanager
def compiles():
    """Collect the functions that JAX lowers. A cache on disk hides none of them."""
    names = []

    def note(event, seconds, **details):
        if event == "/jax/core/compile/jaxpr_to_mlir_module_duration":
            names.append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(note)


def table(rows):
    return pd.DataFrame(rows, columns=["item", "worker", "label"])


def simulated(accuracies, items=200, classes=("no", "yes"), per_item=None, seed=0):
    """One-coin workers. Returns the table and the truth."""
    k = len(classes)
    tables = [q * np.eye(k) + (1 - q) * (1 - np.eye(k)) / (k - 1) for q in accuracies]
    return from_tables(tables, items, classes, per_item, seed)


def from_tables(tables, items, classes, per_item=None, seed=0):
    rng, tables = np.random.default_rng(seed), np.asarray(tables)
    truth = rng.integers(len(classes), size=items)
    workers = rng.random((items, len(tables))).argsort(axis=1)[:, :per_item]
    item = np.arange(items).repeat(workers.shape[1])
    cumulative = tables[workers.ravel(), truth[item]].cumsum(axis=1)
    label = (rng.random((len(item), 1)) > cumulative[:, :-1]).sum(axis=1)
    names, classes = np.array([f"i{i:04}" for i in range(items)]), np.array(list(classes))
    frame = pd.DataFrame(
        {
            "item": names[item],
            "worker": [f"w{j:02}" for j in workers.ravel()],
            "label": classes[label],
        }
    )
    return frame, pd.Series(classes[truth], names)


def tag_crowd(items, workers=6, per_item=3, seed=0):
    """Sea goes with beach and ski with snow; dogs turn up anywhere."""
    rng = np.random.default_rng(seed)
    summer = rng.random(items) < 0.5
    truth = np.column_stack([summer, summer, ~summer, ~summer, rng.random(items) < 0.3])
    truth ^= rng.random(truth.shape) < 0.03
    worker = rng.random((items, workers)).argsort(axis=1)[:, :per_item].ravel()
    item = np.arange(items).repeat(per_item)
    wrong = rng.random((len(item), 5)) > np.linspace(0.9, 0.65, workers)[worker, None]
    frame = pd.DataFrame(truth[item] ^ wrong, columns=TAGS).assign(item=item, worker=worker)
    return frame, pd.DataFrame(truth, columns=TAGS)


def accuracy(fit, truth):
    return np.mean(fit.labels[truth.index].to_numpy() == truth.to_numpy())


def enumerate_truths(data, log_joint):
    """Exact item posteriors and log evidence, from `log_joint(counts, truth)`.

    `counts` is (worker, true class, response) under that assignment of the truth.
    """
    k = data.n_classes
    truths = np.array(list(itertools.product(range(k), repeat=data.n_items)))
    truths = truths[((truths == data.gold) | (data.gold < 0)).all(axis=1)]
    logs = []
    for truth in truths:
        counts = np.zeros((data.n_workers, k, k))
        np.add.at(counts, (data.worker, truth[data.item], data.label), data.weight)
        logs.append(log_joint(counts, truth))
    return np.einsum("t,tik->ik", softmax(logs), np.eye(k)[truths]), np.logaddexp.reduce(logs)


def one_coin_joint(a, b, prevalence):
    def log_joint(counts, truth):
        right = counts.trace(axis1=1, axis2=2)
        wrong = counts.sum(axis=(1, 2)) - right
        workers = betaln(a + right, b + wrong) - betaln(a, b) - wrong * np.log(len(prevalence) - 1)
        return workers.sum() + np.log(prevalence)[truth].sum()

    return log_joint


def discrete_joint(levels, weights, prevalence):
    def log_joint(counts, truth):
        right = counts.trace(axis1=1, axis2=2)[:, None]
        wrong = counts.sum(axis=(1, 2))[:, None] - right
        by_level = levels**right * ((1 - levels) / (len(prevalence) - 1)) ** wrong
        return np.log(by_level @ weights).sum() + np.log(prevalence)[truth].sum()

    return log_joint


def log_polya(prior, counts):
    def log_beta(x):
        return gammaln(x).sum(-1) - gammaln(x.sum(-1))

    return (log_beta(prior + counts) - log_beta(prior)).sum()


def dawid_skene_joint(rows, prevalence=None):
    """With no fixed prevalence, it has a flat Dirichlet prior."""

    def log_joint(counts, truth):
        k = len(rows)
        if prevalence is None:
            return log_polya(rows, counts) + log_polya(np.ones(k), np.bincount(truth, minlength=k))
        return log_polya(rows, counts) + np.log(prevalence)[truth].sum()

    return log_joint


def blobs(items=150, classes=4, gap=1.5, seed=0):
    """Features around a corner of a tetrahedron for each class, and the classes."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(items) % classes
    centres = gap * np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    return centres[truth] + rng.normal(size=(items, 3)), truth


def standardised(features):
    return (features - features.mean(axis=0)) / features.std(axis=0)


def duels(items, votes, workers=5, ties=False, gain=1.0, lean=0.0, seed=0):
    """Davidson's votes, with a `gain` and a `lean` for all workers or each. And the true scores."""
    rng, names = np.random.default_rng(seed), np.array([f"m{at:02}" for at in range(items)])
    score, worker = rng.permutation(np.linspace(-1.5, 1.5, items)), np.arange(votes) % workers
    left = rng.integers(items, size=votes)
    right = (left + rng.integers(1, items, votes)) % items
    gain, lean = (np.broadcast_to(x, workers)[worker] for x in (gain, lean))
    logit = gain * (score[left] - score[right]) + lean
    utility = np.array([logit / 2, -logit / 2, np.full(votes, -0.7 if ties else -np.inf)])
    outcome = (utility + rng.gumbel(size=utility.shape)).argmax(axis=0)
    columns = {"worker": [f"w{j}" for j in worker], "left": names[left], "right": names[right]}
    winner = np.choose(outcome, [names[left], names[right], "tie"])
    return pd.DataFrame({**columns, "winner": winner}), pd.Series(score, names)


def rated(items=200, workers=20, per_item=5, grades=False, freedom=1000, seed=0):
    """Workers with a bias, a scale and t noise each, around 3. And the mean worker's ratings."""
    rng, names = np.random.default_rng(seed), np.array([f"i{at:04}" for at in range(items)])
    value, bias = rng.normal(size=items), rng.normal(0, 0.4, workers)
    scale, noise = rng.normal(1, 0.2, workers), rng.lognormal(-0.6, 0.4, workers)
    item = np.arange(items).repeat(per_item)
    worker = rng.random((items, workers)).argsort(axis=1)[:, :per_item].ravel()
    rating = 3 + bias[worker] + scale[worker] * value[item]
    rating += noise[worker] * rng.standard_t(freedom, len(item))
    truth = pd.Series(3 + bias.mean() + scale.mean() * value, names)
    if grades:
        rating, truth = rating.round().clip(1, 5), truth.clip(1, 5)
    columns = {"item": names[item], "worker": [f"w{j:02}" for j in worker], "rating": rating}
    return pd.DataFrame(columns), truth
