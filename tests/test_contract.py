"""What holds for every entry whose truth is discrete. A new model is tested here with no edit."""

import functools
import re
from typing import NamedTuple

import arviz as az
import numpy as np
import pandas as pd
import pytest
from contract_tasks import TASKS, Task
from helpers import ROOT, optimising

import crowdppl as cp
from crowdppl.inference.posterior import Run
from crowdppl.inference.programs.tracing import sites_of
from crowdppl.models.catalogue import CATALOGUE
from crowdppl.models.feature_model import FeatureModel

pytestmark = pytest.mark.usefixtures("unoptimised")

ROUNDING = 2e-3  # what an optimiser's stopping rule makes of float32
# With equally many draws, these engines share the compiled code that reads them.
SHORT = {
    "gibbs": {"draws": 200, "warmup": 100, "chains": 1},
    "nuts": {"draws": 200, "warmup": 60, "chains": 1, "max_tree_depth": 4},
    "svi": {"draws": 200, "max_iter": 1000},
}
# One of each sort that the wrapper treats in its own way.
ONCE_A_TAG = ["majority-vote", "dawid-skene", "calibrated", "glad"]
DEFAULTS = {"calibrated", "calibrated-tags", "calibrated-features", "pl-stack", "ldl-stack"}
# In the quick run, these stand for the zoo in the tests that fit a model again.
TYPICAL = DEFAULTS | {"dawid-skene", "glad", "latent-truth", "dirichlet-regression"}
WITHOUT_CROWD = {"partial-label", "distribution"}
# Near kin of dawid-skene or item-difficulty, which stand for them under NUTS and SVI where those
# are not their first method.
BASELINES = {
    "multinomial",
    "class-conditional-dawid-skene",
    "paun-item-difficulty",
    "logistic-random-effects",
    "community-bcc",
}
WORKERS_ALIKE = {"multinomial", "paun-item-difficulty"}
# These make random draws class by class, so a new order is like a new seed. The bound is on the
# mean change of a probability.
DRAWS_BY_CLASS = {
    "cpnn": 0.02,
    "m3pl": 0.003,
    "hierarchical-dawid-skene": 0.02,
    "item-difficulty": 0.01,
    "paun-item-difficulty": 0.03,
    "logistic-random-effects": 0.02,
    "community-bcc": 0.01,
    "latent-regression": 0.02,
}
REFUSALS = {
    ("fa-method", "unanimous"): "needs gold",
    ("fa-method", "one-label"): "needs gold",
    ("pl-ecoc", "one-item"): "no split",
}


class Entry(NamedTuple):
    name: str
    task: Task
    methods: tuple[str, ...]

    @property
    def cheapest(self):
        """L-BFGS, which compiles quickly and stops close to the mode; else the model's choice."""
        return "lbfgs" if "lbfgs" in self.methods else None

    def fit(self, data, method=None, seed=0):
        engine = method or self.methods[0]
        with optimising(engine == "mean-field"):  # which is quick to compile, and runs often
            return cp.fit(data, self.name, method=method, seed=seed, **SHORT.get(engine, {}))

    def fitted(self, method=None, seed=0):
        return shared_fit(self, None if method == self.methods[0] else method, seed)


@functools.cache
def shared_fit(entry, method, seed):
    return entry.fit(entry.task.data(), method, seed=seed)


def task_of(name, task):
    reads_features = task == "single-label" and issubclass(CATALOGUE[name], FeatureModel)
    return TASKS["with-features" if reads_features else task]


ZOO = cp.zoo()
ENTRIES = {
    x.Index: Entry(x.Index, task_of(x.Index, x.task), x.methods)
    for x in ZOO.itertuples()
    if x.task in TASKS
}
ENTRIES |= {
    f"{name}-once-a-tag": Entry(name, TASKS["multi-label"], ZOO.loc[name, "methods"][:1])
    for name in ONCE_A_TAG
}


def marked(name, *values, is_quick):
    return pytest.param(*values, id=name, marks=() if is_quick else pytest.mark.slow)


def every_entry(where=lambda entry: True, quick=lambda entry: True):
    cases = [marked(name, x, is_quick=quick(x)) for name, x in ENTRIES.items() if where(x)]
    return pytest.mark.parametrize("entry", cases)


def every_entry_with(argument, values, quick):
    cases = [
        marked(f"{name}-{y}", x, y, is_quick=quick(x, y))
        for name, x in ENTRIES.items()
        for y in values(x)
    ]
    return pytest.mark.parametrize(("entry", argument), cases)


def is_typical(entry, *_):
    return entry.name in TYPICAL


def is_quick_engine(entry, method):
    """Engines that draw take seconds to compile, and are the same code for every model."""
    return method == entry.methods[0] or method not in SHORT


def engines_to_run(entry):
    return [x for x in entry.methods if entry.name not in BASELINES or is_quick_engine(entry, x)]


def gaps(one, other):
    """Matched by name. Whatever only one side has is NaN, which is below no bound."""
    return abs(one - other).to_numpy()


def assert_probabilities(table, data):
    assert ((table >= 0) & (table <= 1)).all(axis=None)
    if data.task != "multi-label":
        np.testing.assert_allclose(table.sum(axis=1), 1, atol=1e-9)


def assert_predicts(fit, task):
    predicted = fit.predict(task.new)
    assert_probabilities(predicted, fit.data)
    assert predicted.index.tolist() == task.truth.index[fit.data.n_items :].tolist()
    assert task.score(predicted, task.truth.loc[predicted.index]) > task.new_floor


@every_entry_with("method", engines_to_run, is_quick_engine)
def test_every_engine_finds_the_truth_and_keeps_gold(entry, method):
    fit, task = entry.fitted(method), entry.task
    assert (fit.model.name, fit.method) == (entry.name, method)
    assert_probabilities(found := fit.probabilities, fit.data)
    if task.gold is not None:
        assert gaps(found.loc[task.gold.index], task.gold).max() == 0
        found = found.drop(task.gold.index)
    assert task.score(found, task.truth.loc[found.index]) > task.floor
    if fit.data.task == "multi-label":
        assert fit.labels.equals(fit.probabilities > 0.50001)
    if fit.data.task == "partial-label":
        assert not fit.probabilities.to_numpy()[~fit.data.candidates].any()
    if entry.name in WORKERS_ALIKE:
        assert np.ptp(fit.workers["accuracy"]) < 0.02
    elif fit.data.n_workers:
        assert fit.workers["accuracy"].iloc[0] > fit.workers["accuracy"].iloc[-1]
    else:
        assert_predicts(fit, task)


@every_entry(
    lambda entry: entry.task.praise is not None and entry.name not in WORKERS_ALIKE, is_typical
)
def test_gold_teaches_about_the_workers(entry):
    before = entry.fitted(entry.cheapest).workers["accuracy"]
    after = entry.fit(entry.task.data(gold=entry.task.praise), entry.cheapest).workers["accuracy"]
    assert after.iloc[-1] > before.iloc[-1] + 0.01


@every_entry(quick=is_typical)
def test_a_seed_repeats_and_another_gives_much_the_same(entry):
    first, other = entry.fitted(), entry.fitted(seed=1)
    assert entry.fit(entry.task.data()).probabilities.equals(first.probabilities)
    assert gaps(other.probabilities, first.probabilities).mean() < 0.05
    if first.method in SHORT:
        assert not other.probabilities.equals(first.probabilities)


@every_entry(
    lambda entry: entry.name in DEFAULTS or CATALOGUE[entry.name].task in WITHOUT_CROWD,
    lambda entry: entry.name in DEFAULTS,
)
def test_the_order_of_the_rows_changes_nothing(entry):
    """A crowd's answers are sorted on reading, so one model tests that for its container."""
    fit, shuffled = entry.fitted(entry.cheapest), entry.fit(entry.task.shuffled(), entry.cheapest)
    bound = 0 if fit.data.n_workers else ROUNDING  # other items keep their order, so sums differ
    assert gaps(shuffled.probabilities, fit.probabilities).max() <= bound


@every_entry(quick=is_typical)
def test_renaming_the_classes_changes_nothing(entry):
    before = entry.fitted(entry.cheapest).probabilities.rename(columns=entry.task.names)
    after = entry.fit(entry.task.renamed(), entry.cheapest).probabilities
    assert after.columns.tolist() == sorted(before) != before.columns.tolist()
    if entry.name in DRAWS_BY_CLASS:
        assert gaps(after, before).mean() < DRAWS_BY_CLASS[entry.name]
    else:
        assert gaps(after, before).max() < ROUNDING


@every_entry()
def test_a_fit_predicts_and_so_does_its_saved_copy(entry, tmp_path):
    fit, new = entry.fitted(), entry.task.new
    assert_predicts(fit, entry.task)
    fit.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    assert loaded.probabilities.equals(fit.probabilities)
    assert repr(loaded) == repr(fit)
    if fit.data.n_workers:
        # A loaded array may lie otherwise in memory, and so be summed in another order.
        pd.testing.assert_frame_equal(loaded.predict(new), fit.predict(new), rtol=0, atol=1e-6)
        pd.testing.assert_frame_equal(loaded.workers, fit.workers, rtol=0, atol=1e-6)
    else:
        for features in (new[["z", "x", "y"]], new.to_numpy()):
            np.testing.assert_allclose(loaded.predict(features), fit.predict(new), atol=1e-5)
        assert loaded.diagnose().ok


@every_entry_with("case", lambda entry: entry.task.tiny, is_typical)
def test_tiny_and_degenerate_data(entry, case):
    tables, first_label = entry.task.tiny[case]
    data = entry.task.read(**tables)
    if refusal := REFUSALS.get((entry.name, case)):
        with pytest.raises(cp.InputError, match=refusal):
            entry.fit(data)
        return
    fit = entry.fit(data, entry.cheapest)
    assert fit.probabilities.index.equals(data.items)
    assert_probabilities(fit.probabilities, data)
    assert np.array_equal(fit.labels.iloc[0], first_label)
    if data.n_workers:
        assert fit.workers["accuracy"].between(0, 1).all()
        assert "differ from the majority vote" in str(fit.diagnose())
    else:
        assert_probabilities(fit.predict([[0, 3], [1e4, -1e4]]), data)


@every_entry(
    lambda entry: CATALOGUE[entry.name].is_generative and entry is ENTRIES[entry.name], is_typical
)
@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
def test_a_generative_model_simulates_and_is_checked(entry):
    fit = entry.fitted()
    size = {"tags": 3} if fit.data.task == "multi-label" else {"classes": 2}
    data, truth, _ = cp.simulate(entry.name, items=30, **size)
    assert (data.task, data.n_items, len(truth)) == (fit.data.task, 30, 30)
    assert cp.check(fit, draws=50)["outside"].mean() < 0.5
    if fit.has_draws and fit.data.features is not None:
        tree = fit.to_arviz()
        assert tree.posterior["weights"].dims == ("chain", "draw", "feature", "class")
        assert tree.posterior["feature"].to_numpy().tolist() == [*entry.task.tables["features"]]
        assert np.isfinite(az.loo(tree).elpd)


@every_entry(
    lambda entry: CATALOGUE[entry.name].is_generative, lambda entry: entry.name in DEFAULTS
)
def test_draws_of_the_truth_follow_the_probabilities(entry):
    fit = entry.fitted()
    draws, table = fit.draw_truth(400), fit.probabilities
    if draws.index.equals(table.index):
        found = pd.DataFrame({name: draws.eq(name).mean(axis=1) for name in table})
    else:
        found = draws.mean(axis=1).unstack()
    assert gaps(found, table).max() < 0.1
    assert gaps(found, table).mean() < 0.02


def test_every_model_file_is_in_the_zoo_under_a_name_of_its_own():
    """The names are read from the source, so a model that lacks its line in `__init__` fails."""
    sources = (ROOT / "src" / "crowdppl" / "models").rglob("*.py")
    written = [
        x for path in sources for x in re.findall(r'(?m)^    name = "(.+)"', path.read_text())
    ]
    assert sorted(written) == sorted(ZOO.index)
    assert ZOO.loc["one-coin", "methods"][:2] == ("mean-field", "bp")


@every_entry(lambda entry: CATALOGUE[entry.name].is_generative and entry is ENTRIES[entry.name])
def test_a_program_declares_every_axis_of_its_sites(entry):
    """Each is as long as the names that it is given."""
    model, data = CATALOGUE[entry.name](), entry.task.data()
    program = model.as_program().adapted(data := model.prepared(data), Run())
    assert program.dims is not None
    names = data.coordinates()
    for name, site in sites_of(program, data).items():
        for axis, size in zip(site.axes, site.shape, strict=True):
            assert axis is not None, name
            assert (axis == "item") == (size == data.n_items), name
            assert size == len(names.get(axis, range(size))), name
