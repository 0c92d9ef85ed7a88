"""What holds for every entry whose truth is a number an item. A new kind adds one `Task`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from contract_tasks import TASKS as DISCRETE
from helpers import duels, rated

import crowdppl as cp
from crowdppl.inference.programs.tracing import sites_of
from crowdppl.kinds import KINDS
from crowdppl.models.catalogue import CATALOGUE

pytestmark = pytest.mark.usefixtures("unoptimised")

SHORT = {
    "nuts": {"draws": 200, "warmup": 100, "chains": 1, "max_tree_depth": 5},
    "svi": {"draws": 200, "max_iter": 1000},
}


@dataclass(frozen=True, eq=False)
class Task:
    read: Callable
    table: pd.DataFrame
    truth: pd.Series
    new: pd.DataFrame  # something to predict
    gold: pd.Series  # against what the answers say
    keeps_gold: Callable  # of the labels of the gold items, and their gold
    tiny: pd.DataFrame  # a few answers, by which the first item is the highest


def comparisons():
    table, truth = duels(items=8, votes=600, workers=5, ties=True)
    return Task(
        read=cp.read_comparisons,
        table=table,
        truth=truth,
        new=table[:5].drop(columns="winner").assign(worker=["w0", "w1", "w0", "new", None]),
        gold=-truth.sort_values()[3:5],
        keeps_gold=lambda found, gold: found.rank().equals(gold.rank()),
        tiny=pd.DataFrame({"left": [*"aabc"], "right": [*"bccb"], "winner": [*"aabc"]}),
    )


def ratings():
    table, truth = rated(items=45, workers=6, per_item=5, grades=True)
    is_new = table["item"].isin(truth.index[40:])
    return Task(
        read=cp.read_ratings,
        table=table[~is_new],
        truth=truth[:40],
        new=table[is_new].replace({"w00": "new"}),
        gold=6 - truth[:2].round(),
        keeps_gold=lambda found, gold: (found == gold).all(),
        tiny=pd.DataFrame({"item": [*"aabbc"], "worker": [*"xyxyx"], "rating": [5, 4, 2, 3, 1]}),
    )


TASKS = {"comparison": comparisons(), "rating": ratings()}
ZOO = cp.zoo().query("task in @TASKS")
DEFAULTS = {name for kind in KINDS.values() for name in kind.defaults}


def cases(where=lambda name: True):
    """Only the defaults, and what needs no compiling, are in the quick run."""
    return pytest.mark.parametrize("name", [marked(x) for x in ZOO.index if where(x)])


def marked(name, *methods):
    is_quick = name in DEFAULTS or not CATALOGUE[name].is_generative
    is_quick &= not SHORT.keys() & methods
    return pytest.param(name, *methods, marks=() if is_quick else pytest.mark.slow)


def task_of(name):
    return TASKS[ZOO.loc[name, "task"]]


def cheapest(name):
    first, *others = ZOO.loc[name, "methods"]
    return "lbfgs" if first in SHORT and "lbfgs" in others else first


def fit(name, data, method=None):
    method = method or cheapest(name)
    return cp.fit(data, name, method=method, **SHORT.get(method, {}))


@functools.cache
def fitted(name, method=None):
    return fit(name, task_of(name).read(task_of(name).table), method)


def test_every_entry_is_under_a_contract():
    assert set(cp.zoo()["task"]) <= {*TASKS, *DISCRETE, "span", "box", "mask", "open", "text"}


# NUTS and SVI are the same code for every program, so each kind's default stands for its zoo.
@pytest.mark.parametrize(
    ("name", "method"),
    [
        marked(name, method)
        for name, methods in ZOO["methods"].items()
        for method in (methods if name in DEFAULTS else [cheapest(name)])
    ],
)
def test_the_engines_find_the_truth(name, method):
    found, truth = fitted(name, None if method == cheapest(name) else method), task_of(name).truth
    assert (found.model.name, found.method) == (name, method)
    assert found.labels.corr(truth) > 0.9
    assert found.workers.index.equals(found.data.workers)
    if found.has_draws:
        table = found.to_frame()
        assert found.labels.between(table["low"], table["high"]).all()
        gap = found.draw_truth(200).mean(axis=1) - found.labels
        assert (abs(gap) <= (table["high"] - table["low"]) / 8 + 1e-6).all()


@cases()
def test_the_order_of_the_rows_changes_nothing(name):
    task = task_of(name)
    shuffled = fit(name, task.read(task.table.sample(frac=1, random_state=0)))
    assert shuffled.to_frame().equals(fitted(name).to_frame())


@cases()
def test_gold_is_kept(name):
    task = task_of(name)
    found = fit(name, task.read(task.table, gold=task.gold)).labels[task.gold.index]
    assert task.keeps_gold(found, task.gold)


@cases()
def test_a_fit_predicts_and_so_does_its_saved_copy(name, tmp_path):
    found, new = fitted(name), task_of(name).new
    found.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    assert loaded.to_frame().equals(found.to_frame())
    assert loaded.workers.equals(found.workers)
    assert repr(loaded) == repr(found)
    assert np.isfinite(predicted := found.predict(new)).all(axis=None)
    assert loaded.predict(new).equals(predicted)


@cases()
def test_a_few_answers_are_enough(name):
    task = task_of(name)
    found = fit(name, task.read(task.tiny))
    assert np.isfinite(found.to_frame()).all(axis=None)
    assert found.labels.idxmax() == found.data.items[0]
    assert list(found.diagnose())


@cases(lambda name: CATALOGUE[name].is_generative)
def test_a_program_declares_its_axes_and_is_checked(name):
    found = fitted(name)
    names = found.data.coordinates()
    for site, about in sites_of(found.program, found.data).items():
        for axis, size in zip(about.axes, about.shape, strict=True):
            assert axis is not None, site
            assert size == len(names.get(axis, range(size))), site
    assert cp.check(found, draws=50)["outside"].mean() < 0.5


@cases(DEFAULTS.__contains__)
def test_a_default_simulates(name):
    data, truth, _ = cp.simulate(name, items=30, answers_per_item=10)
    assert (data.task, data.n_items) == (ZOO.loc[name, "task"], 30)
    assert cp.fit(data).labels.corr(truth) > 0.5
