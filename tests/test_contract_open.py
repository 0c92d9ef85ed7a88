"""What holds for every entry for texts and other open answers. A new one needs no edit here."""

import functools

import pandas as pd
import pytest
from designs.texts import transcripts

import crowdppl as cp

pytestmark = pytest.mark.usefixtures("unoptimised")

ZOO = cp.zoo().query("task in ['open', 'text']")
TABLE, TRUTH, _ = transcripts(items=60, per_item=4)
every_entry = pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=[pytest.mark.slow] * ("lbfgs" in y)) for x, y in ZOO["methods"].items()],
)


def fit(name, table, **options):
    method = "lbfgs" if "lbfgs" in ZOO.loc[name, "methods"] else None
    return cp.fit(cp.read_texts(table, **options), name, method=method)


@functools.cache
def fitted(name):
    return fit(name, TABLE)


@every_entry
def test_it_beats_one_answer_whatever_the_order_of_the_rows(name):
    found, lone = fitted(name), fit("medoid", TABLE.drop_duplicates("item"))
    assert cp.metrics.score(found, TRUTH)["wer"] < 0.7 * cp.metrics.score(lone, TRUTH)["wer"]
    assert found.workers["distance"].iloc[0] < found.workers["distance"].iloc[-1]
    assert fit(name, TABLE.sample(frac=1, random_state=0)).to_frame().equals(found.to_frame())


@every_entry
def test_gold_is_kept(name):
    found = fit(name, TABLE, gold={3: "Nobody wrote this."})
    assert found.to_frame().loc[3].tolist() == ["Nobody wrote this.", 1]
    assert 3 not in cp.review(found, below=1).index


@every_entry
def test_a_fit_predicts_and_so_does_its_saved_copy(name, tmp_path):
    found, new = fitted(name), TABLE[:12].replace({"worker": {TABLE["worker"][0]: "new"}})
    found.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    assert loaded.to_frame().equals(found.to_frame())
    assert loaded.workers.equals(found.workers)
    assert repr(loaded) == repr(found)
    assert cp.agreement(loaded).equals(cp.agreement(found))
    assert loaded.predict(new).equals(predicted := found.predict(new))
    assert predicted.index.tolist() == [0, 1, 2]
    assert (predicted["answer"] == found.labels[:3]).any()


@every_entry
@pytest.mark.parametrize("said", [["x y", "x y", "z", "w", None], ["", "", "", "", None]], ids=str)
def test_a_few_answers_are_enough(name, said):
    table = pd.DataFrame({"item": [*"aaabc"], "worker": [*"uvwu", None], "answer": said})
    found = fit(name, table)
    assert found.labels.tolist() == [said[0], said[3], None]
    first, lone, unanswered = found.to_frame()["confidence"]
    assert 0 == unanswered < min(first, lone) <= max(first, lone) < 1
    assert found.workers.notna().all(axis=None)
    assert list(found.diagnose())
