"""A fold or a slightly different file does not compile again, and padding changes no result."""

from contextlib import contextmanager
from dataclasses import dataclass

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import blobs, simulated

import crowdppl as cp
from crowdppl.inference.conjugate import layout
from crowdppl.models.single_label import calibrated
from crowdppl.numerics import padding

ITEMS = 200
ACCURACIES = np.linspace(0.65, 0.95, 12)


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


def renamed(frame, items):
    return frame.assign(item=f"{items}-" + frame["item"], worker=f"{items}-" + frame["worker"])


def workers_for(items):
    return ACCURACIES[: len(ACCURACIES) * items // (ITEMS + 1)]


def labels(items):
    frame = renamed(simulated(workers_for(items), items, "abc", per_item=4)[0], items)
    return cp.read(frame, features=pd.DataFrame(blobs(items)[0], frame["item"].unique()))


def tags(items):
    rng, pairs = np.random.default_rng(0), simulated(workers_for(items), items, per_item=3)[0]
    truth = (np.random.default_rng(1).random((items, 6)) < 0.15).repeat(3, axis=0)
    frame = renamed(pairs, items).loc[pairs.index.repeat(6), ["item", "worker"]]
    ticks = truth ^ (rng.random(truth.shape) < 0.05)
    return cp.read_tags(frame.assign(tag=[*"abcdef"] * len(pairs), value=ticks.ravel().astype(int)))


def candidates(items):
    features, truth = blobs(items)
    others = np.random.default_rng(0).random((items, 4)) < 0.3
    return cp.PartialLabels(features, (np.eye(4, dtype=bool)[truth] | others).astype(int))


def assert_compiles_once(build, model, method, **options):
    """`build(items)` reads a file of that many items, with names of its own."""
    data = build(ITEMS)
    fold = data.hold_out(np.arange(data.n_answers) % 5 == 0)
    cp.fit(data, model, method=method, **options)
    with compiles() as names:
        for other in fold, build(ITEMS * 80 // 100), build(ITEMS * 103 // 100):
            cp.fit(other, model, method=method, **options)
    assert names == []


@pytest.fixture(autouse=True)
def no_earlier_sizes():
    """Sizes that other tests left could be just too small for the longer file."""
    with padding.afresh():
        yield


def test_compiles_are_counted():
    with compiles() as names:
        jax.jit(lambda x: x + 1)(1.0)
    assert len(names) == 1


@pytest.mark.parametrize(
    ("build", "model", "method"),
    [
        (tags, "calibrated-tags", "mean-field"),
        pytest.param(tags, "tag-mixture", "mean-field", marks=pytest.mark.slow),
        pytest.param(tags, "d-ds", "mean-field", marks=pytest.mark.slow),
        pytest.param(tags, "p-ds", "mean-field", marks=pytest.mark.slow),
        pytest.param(tags, "nd-ds", "em", marks=pytest.mark.slow),
        (tags, "mlnb", "em"),
        (tags, "dawid-skene", "em"),
        (labels, "raykar", "em"),
        (labels, "dawid-skene", "mean-field"),
        pytest.param(labels, "one-coin", "gibbs", marks=pytest.mark.slow),
        (labels, "bwa", "em"),
        (candidates, "pl-em", "em"),
        (candidates, cp.models.PLEM(kernel="rbf"), "em"),
    ],
)
def test_a_fold_or_a_similar_file_does_not_compile_again(build, model, method):
    options = {"draws": 4, "warmup": 0} if method == "gibbs" else {"max_iter": 3, "tol": 0}
    assert_compiles_once(build, model, method, **options)


def test_many_shards_do_not_compile_again(monkeypatch):
    monkeypatch.setattr(layout, "SMALL_ANSWERS", 0)
    monkeypatch.setattr(layout, "SHARD_ENTRIES", 2**9)
    monkeypatch.setattr(layout, "FEW_ITEMS", 16)
    monkeypatch.setattr(calibrated, "MISFIT", 1)  # or a fold could be the first with two stages
    assert_compiles_once(labels, "dawid-skene", "em", max_iter=3, tol=0)
    assert_compiles_once(labels, "calibrated", "mean-field", max_iter=3, tol=0)


@pytest.mark.parametrize(("model", "method"), [("glad", "lbfgs"), ("one-coin", "gibbs")])
def test_an_earlier_fit_changes_no_result(model, method):
    options = {"draws": 20, "warmup": 0} if method == "gibbs" else {}
    with padding.afresh():
        first = cp.fit(labels(140), model, method=method, **options)
    cp.fit(labels(ITEMS), model, method=method, **options)
    later = cp.fit(labels(140), model, method=method, **options)
    np.testing.assert_allclose(later.probabilities, first.probabilities, atol=1e-6)


def by_name(data):
    return {data.workers[2]: dist.Dirichlet(1 + 50 * np.eye(2))}


@pytest.mark.parametrize(
    ("build", "model", "method"),
    [
        (tags, "calibrated-tags", "mean-field"),
        (tags, cp.models.TagMixture(confusion=by_name(tags(ITEMS))), "mean-field"),
        pytest.param(tags, "d-ds", "mean-field", marks=pytest.mark.slow),
        (tags, "mlnb", "em"),
        (labels, "glad", "lbfgs"),
        (candidates, cp.models.PLEM(kernel="rbf"), "lbfgs"),
        pytest.param(candidates, "latent-truth", "svi", marks=pytest.mark.slow),
    ],
)
def test_padding_changes_no_result(build, model, method, monkeypatch):
    # A line search magnifies rounding on its way, so only its end can be compared.
    options, slack = ({}, 10) if method == "lbfgs" else ({"max_iter": 5, "tol": 0}, 1)
    data = build(ITEMS)
    padded = cp.fit(data, model, method=method, **options).posterior
    monkeypatch.setattr(padding, "reused", lambda kind, serves, fresh: fresh)
    monkeypatch.setattr(padding, "with_headroom", int)
    exact = cp.fit(data, model, method=method, **options).posterior
    np.testing.assert_allclose(padded.probabilities, exact.probabilities, atol=1e-3 * slack)
    if exact.objective is not None:
        assert padded.objective[-1] == pytest.approx(exact.objective[-1], rel=1e-5)
    for name, value in exact.estimates.items():
        np.testing.assert_allclose(padded.estimates[name], value, atol=1e-3 * slack)


def test_a_prior_by_name_stays_with_its_worker():
    data = labels(ITEMS)
    model = cp.models.GLAD(expertise={data.workers[2]: dist.Normal(-3.0, 0.01)})
    expertise = cp.fit(data, model).parameters["expertise"]
    assert expertise[2] == pytest.approx(-3, abs=0.1)
    assert np.delete(expertise, 2).min() > -1


def test_the_program_of_a_subclass_sees_the_data_as_they_are():
    seen = set()

    @dataclass(frozen=True, eq=False, repr=False)
    class Watching(cp.models.GLAD):
        def program(self, data):
            seen.add(data.workers[0])
            super().program(data)

    data = labels(ITEMS)
    cp.fit(data, Watching(), max_iter=1, tol=0)
    assert seen == {data.workers[0]}
