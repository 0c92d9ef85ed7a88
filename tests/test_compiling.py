"""A fold or a similar file does not compile again; padding and earlier fits change no result."""

import subprocess
import sys
from dataclasses import dataclass

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import ROOT, blobs, compiles, simulated

import crowdppl as cp
from crowdppl.inference.conjugate import small_mixture

ITEMS = 200
ACCURACIES = np.linspace(0.65, 0.95, 12)


@pytest.fixture(autouse=True)
def compiled_tags(monkeypatch):
    """Data this small would be swept in NumPy, which neither compiles nor pads."""
    monkeypatch.setattr(small_mixture, "MOST_ENTRIES", 0)


def renamed(frame, items):
    return frame.assign(item=f"{items}-" + frame["item"], worker=f"{items}-" + frame["worker"])


def workers_for(items):
    return ACCURACIES[: len(ACCURACIES) * items // (ITEMS + 2)]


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


def test_compiles_are_counted():
    with compiles() as names:
        jax.jit(lambda x: x + 1)(1.0)
    assert len(names) == 1


@pytest.mark.parametrize(
    ("build", "model", "method"),
    [
        (tags, "calibrated-tags", "mean-field"),
        pytest.param(tags, "tag-mixture", "mean-field", marks=pytest.mark.slow),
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
    data = build(ITEMS)
    cp.fit(data, model, method=method, **options)
    with compiles() as names:
        for other in data.hold_out(np.arange(data.n_answers) % 5 == 0), build(ITEMS + 1):
            cp.fit(other, model, method=method, **options)
    assert names == []


def test_a_subset_takes_the_sizes_of_its_parent():
    data, options = candidates(ITEMS), {"max_iter": 3, "tol": 0}
    cp.fit(data, "pl-em", **options)
    with compiles() as names:
        for folds in (3, 5, 10):
            cp.fit(data.subset(np.arange(ITEMS) % folds > 0), "pl-em", **options)
    assert names == []


def test_a_fold_of_many_shards_does_not_compile_again():
    data = cp.simulate("one-coin", items=100_000, workers=40, answers_per_item=4).data
    cp.fit(data, "dawid-skene", max_iter=2, tol=0)
    with compiles() as names:
        cp.fit(data.hold_out(np.arange(data.n_answers) % 5 == 0), "dawid-skene", max_iter=2, tol=0)
    assert names == []


ALONE = """
import sys, numpy as np, crowdppl as cp
from test_compiling import HISTORY
fits = [cp.fit(build(140), model, **options) for build, model, options in HISTORY]
np.savez(sys.argv[1], *(fit.probabilities for fit in fits))
"""
HISTORY = [
    (labels, "raykar", {"method": "em", "max_iter": 5, "tol": 0}),
    (labels, "one-coin", {"method": "gibbs", "draws": 20, "warmup": 0}),
    (tags, "tag-mixture", {}),
]


@pytest.mark.slow
def test_an_earlier_fit_changes_no_bit_of_a_result(tmp_path):
    path = tmp_path / "alone.npz"
    subprocess.run([sys.executable, "-c", ALONE, path], cwd=ROOT / "tests", check=True)
    with np.load(path) as alone:
        for (build, model, options), expected in zip(HISTORY, alone.values(), strict=True):
            cp.fit(build(ITEMS), model, **options)
            later = cp.fit(build(140), model, **options)
            np.testing.assert_array_equal(later.probabilities, expected)


def by_name(data):
    return {data.workers[2]: dist.Dirichlet(1 + 50 * np.eye(2))}


def undeclared(model):
    """The same program from a class that makes no promise about its axes, and so is not padded."""

    @dataclass(frozen=True, eq=False, repr=False)
    class Unpadded(type(model)):
        def program(self, data):
            super().program(data)

    return Unpadded(**model.arguments)


@pytest.mark.parametrize(
    ("build", "model", "method"),
    [
        (labels, cp.models.GLAD(), "lbfgs"),
        (candidates, cp.models.PLEM(kernel="rbf"), "lbfgs"),
        pytest.param(candidates, cp.models.LatentTruth(), "svi", marks=pytest.mark.slow),
    ],
)
def test_padding_changes_no_result(build, model, method):
    # A line search magnifies rounding on its way, so only its end can be compared.
    options, bound = ({}, 1e-2) if method == "lbfgs" else ({"max_iter": 5, "tol": 0}, 1e-3)
    padded, exact = (
        cp.fit(build(ITEMS), x, method=method, **options) for x in (model, undeclared(model))
    )
    np.testing.assert_allclose(padded.probabilities, exact.probabilities, atol=bound)
    assert padded.objective[-1] == pytest.approx(exact.objective[-1], rel=1e-5)
    for name, value in exact.parameters.items():
        np.testing.assert_allclose(padded.parameters[name], value, atol=bound)


@pytest.mark.parametrize(
    "model", ["calibrated-tags", cp.models.TagMixture(confusion=by_name(tags(ITEMS)))]
)
def test_more_padding_changes_no_result_for_tags(model):
    """A subset is padded to its parent's sizes; a subset of all of that, to its own."""
    part = tags(ITEMS).subset(np.arange(140))
    wide, narrow = (
        cp.fit(x, model, max_iter=5, tol=0) for x in (part, part.subset(np.arange(140)))
    )
    np.testing.assert_allclose(wide.probabilities, narrow.probabilities, atol=1e-3)
    for name, value in narrow.parameters.items():
        np.testing.assert_allclose(wide.parameters[name], value, atol=1e-3)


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
