"""Features, gold, candidate sets and label distributions, from files."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import table
from hypothesis import given
from hypothesis import strategies as st
from saving import SUFFIXES, saved, typed
from scipy import sparse
from scipy.io import savemat

import crowdppl as cp
from crowdppl.data.features import read_features
from crowdppl.io.readers.any_kind import read_any
from crowdppl.io.readers.new_items import read_like
from crowdppl.io.reals import as_reals

ITEMS = ["007", "7", "NA"]
ANSWERS = table([(item, "w", label) for item, label in zip(ITEMS, "xyx", strict=True)])
FEATURES = pd.DataFrame({"item": ITEMS, "size": [1.5, None, -2], "colour": ["red", "NA", "red"]})
VALUES = [[1.5, 1], [np.nan, 0], [-2, 1]]
CLEAN = FEATURES.to_csv(index=False)
X = pd.DataFrame({"item": ITEMS, "x1": [0.5, 1.5, 2.5], "x2": [3, 4, 6]})
SETS, DEGREES = [[1, 1, 0], [0, 1, 0], [0, 1, 1]], [[0.25, 0.75], [1, 0], [0.5, 0.5]]


def assert_clean(source, **options):
    data = cp.read(ANSWERS, features=source, **options)
    assert (data.items[:3].tolist(), data.axes.features.tolist()) == (ITEMS, ["size", "colour"])
    np.testing.assert_array_equal(data.features[:3], VALUES)
    assert set(data.items[3:]) <= {"p4"}
    return data


@pytest.mark.parametrize("suffix", SUFFIXES[:7])
def test_every_kind_of_table_in_every_format(tmp_path, suffix):
    def file(name, frame):
        return saved(frame, tmp_path / f"{name}.{suffix}")

    gold = file("gold", pd.DataFrame({"Task ID": ["7"], "Truth": ["X"]}))
    assert assert_clean(file("features", FEATURES), gold=gold).gold.tolist() == [-1, 0, -1]
    sets = read_any(file("sets", X.assign(candidates=["01|02", "02", "02|03"])))
    assert (sets.classes.tolist(), sets.label.tolist()) == (["01", "02", "03"], SETS)
    degrees = read_any(file("degrees", X.join(pd.DataFrame(DEGREES, columns=["p_a", "p_b"]))))
    assert (degrees.classes.tolist(), degrees.label.tolist()) == (["a", "b"], DEGREES)
    for data in (sets, degrees):
        assert (data.items.tolist(), data.features.tolist()) == (
            ITEMS,
            [[0.5, 3], [1.5, 4], [2.5, 6]],
        )


@pytest.mark.parametrize(
    "text",
    [
        "Features of batch 4\n\n" + CLEAN + "\n,,\n",
        "Task,sentiment,\nExported,2024-02-05,\n,,\n" + CLEAN,
        "ids,numbers,words\n" + CLEAN,
        FEATURES.to_csv(),
        FEATURES.set_index("item").rename_axis(None).to_csv(),
        "Batch 4,,\n" + FEATURES.set_index("item").rename_axis(None).to_csv(),
        FEATURES.to_csv(index=False, sep=";", decimal=",", na_rep="n/a"),
        FEATURES.assign(label=[*"xyx"]).to_csv(index=False, quoting=1),
        CLEAN.replace("item", "ID").replace("-", "\u2212"),
        CLEAN.replace("item", "photo") + "p4,,\n",
    ],
)
def test_features_as_people_save_them(tmp_path, text):
    assert_clean(typed(tmp_path, text))


def test_features_from_frames_and_in_parts(tmp_path):
    indexed = FEATURES.set_index("item")
    parts = [saved(FEATURES[:1], tmp_path / "a.jsonl"), saved(FEATURES[1:], tmp_path / "b.csv")]
    unnamed = saved(indexed.rename_axis(None), tmp_path / "c.parquet")
    for source in (FEATURES, FEATURES[::-1], indexed, pl.from_pandas(FEATURES), parts, unnamed):
        assert_clean(source)


def test_a_column_of_embeddings(tmp_path):
    frame = pd.DataFrame({"item": ITEMS, "e": [[0.5, 1.0], [2.0, 3.0], [4.0, 5.0]]})
    for suffix in ("jsonl", "parquet", "csv"):
        features = read_features(saved(frame, tmp_path / f"e.{suffix}"), [])
        assert features.values.tolist() == frame["e"].tolist()


def test_a_late_word_in_a_column_of_numbers(tmp_path):
    text = "item,x\n" + "".join(f"i{at},{at}.5\n" for at in range(200))
    assert np.isnan(read_features(typed(tmp_path, text + "z,?\n"), []).values[-1, 0])
    with pytest.raises(cp.InputError, match="'x' holds numbers, but 'oops' for 'z'"):
        read_features(typed(tmp_path, text + "z,oops\n"), [])


def test_numbers_from_accounts():
    cells = pd.Series(["(1.5)", "2-", "$3", "-$4", "5,5 €", "60 %"])
    assert as_reals(cells).tolist() == [-1.5, -2, 3, -4, 5.5, 0.6]


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5), st.integers(0, 3))
def test_numbers_in_any_notation(cents, style):
    marks = [{}, {",": ".", ".": ","}, {",": "\xa0", ".": ","}, {",": "'"}][style]
    texts = [f"{x / 100:,.2f}".translate(str.maketrans(marks)) for x in cents]
    assert as_reals(pd.Series(texts)).tolist() == [x / 100 for x in cents]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,x\np,1\nq,2\n", "feature items are 'p', 'q'.*'007'"),
        ("item,x\n7,1\n7,2\n", "item '7' twice"),
        ("item,x,x\n7,1,2\n", "column 'x' twice"),
        ("item,x\n7,1\n,2\n", "Row 3 .* has no item"),
        ('item,x\n7,"1,234"\nNA,12\n', "thousands or decimals"),
        ("item,x\n7,inf\n", "not finite"),
        ("item;x;n\n7;0,5;1.234\n", "point of '1.234'"),
        ("item,x\n7,1\nNA,2\nTotal,3\n", "totals"),
        ("item,x\n" + "7,1\n" * 60 + '7,"1\nNA,2\n', "never closed"),
        ("item,x\n", "empty"),
        ("x,y\n1,2\n3,4\n5,6\n7,8\n9,0\n1,2\n3,4\n5,6\n", "no item column"),
    ],
)
def test_bad_features_get_their_cause(tmp_path, text, message):
    with pytest.raises(cp.InputError, match=message):
        cp.read(ANSWERS, features=typed(tmp_path, text))


def test_gold_and_features_may_use_the_answers_headings(tmp_path):
    answers = ANSWERS.set_axis(["photo", "worker", "species"], axis=1)
    gold = typed(tmp_path, "photo,species,by\n7,x,me\n", "gold.csv")
    features = typed(tmp_path, "size,photo\n5,7\n")
    data = cp.read(answers, item="photo", label="species", gold=gold, features=features)
    assert (data.gold[1], data.features[1, 0]) == (0, 5)


def test_the_layouts_of_candidate_sets(tmp_path):
    columns = pd.DataFrame(SETS, columns=[*"abc"])
    listed = pd.DataFrame({"item": ITEMS, "maybe": [["a", "b"], ["b"], ["b", "c"]]})
    for data in (
        read_any(saved(X.join(columns.add_prefix("candidate_")), tmp_path / "a.csv")),
        cp.read_partial(saved(X.join(columns), tmp_path / "b.csv"), candidates=[*"abc"]),
        cp.read_partial(listed, candidates="maybe", features=X[::-1], gold={"7": "b"}),
        cp.read_partial([X.merge(listed)[:1], X.merge(listed)[1:]], candidates="maybe"),
    ):
        assert (data.classes.tolist(), data.label.tolist()) == ([*"abc"], SETS)
        assert (data.items.tolist(), data.features[:, 1].tolist()) == (ITEMS, [3, 4, 6])
    crowd = read_any(io.StringIO("item,rater,candidates\n1,v,a|b\n1,w,b\n"))
    assert (crowd.task, crowd.label.tolist()) == ("partial-label", [[1, 1], [0, 1]])


def test_the_layouts_of_distributions():
    columns = pd.DataFrame(DEGREES, columns=["joy", "fear"])
    counts = (4 * columns).astype(int).add_prefix("count_")
    percentages = (100 * columns).astype(int).astype(str) + "%"
    for frame, options in (
        (X.join(columns), {}),
        (X.join(columns), {"labels": ["Joy", "Fear"]}),
        (X.join(counts).assign(p_value=0.3), {}),
        (X.join(percentages), {}),
        (X[["item"]].join(columns), {"features": X}),
    ):
        data = cp.read_distributions(io.StringIO(frame.to_csv(index=False)), **options)
        assert data.distributions.equals(columns.set_axis(data.items))


def test_array_files(tmp_path):
    features, sets = np.arange(8.0).reshape(4, 2), np.array([*SETS, [1, 0, 0]])
    truth = np.eye(3)[[0, 1, 2, 0]]
    arrays = {"data": features, "partial_target": sparse.csc_array(sets.T), "target": truth.T}
    savemat(tmp_path / "a.mat", arrays)
    np.savez(tmp_path / "a.npz", X=features, candidates=sets, y=[0, 1, 2, 0])
    for path in (tmp_path / "a.mat", tmp_path / "a.npz"):
        assert read_any(path).label.tolist() == sets.tolist()
        assert not read_any(path).has_gold.any()
        assert cp.read_partial(path, gold=path).gold.tolist() == [0, 1, 2, 0]
    savemat(tmp_path / "b.mat", {"features": features[:3], "labels": DEGREES})
    assert read_any(tmp_path / "b.mat").label.tolist() == DEGREES
    np.save(tmp_path / "votes.npy", sets)
    assert read_any(tmp_path / "votes.npy").n_workers == 3
    np.savez(tmp_path / "pickled.npz", X=np.array([{}]), candidates=sets)
    for path in (tmp_path / "pickled.npz", typed(tmp_path, "text", "c.mat")):
        with pytest.raises(cp.InputError, match="Cannot read"):
            read_any(path)


def test_new_features_are_told_from_new_answers():
    fitted = cp.read(ANSWERS, features=FEATURES)
    new = fitted.align(read_like(fitted, io.StringIO("colour,item,size\nRed,n,3\n")))
    assert (new.n_answers, new.features.tolist()) == (0, [[3, 1]])
    assert read_like(fitted, io.StringIO("task,judge,answer\nn,w,x\n")).n_answers == 1


def test_numbers_may_have_one_unit_or_full_width_digits():
    rows = [f"i{n},{n}.5 kg,{n % 2 + 4}G,{chr(0xFF10 + n)}" for n in range(10)]
    text, notes = "\n".join(["item,weight,network,age", *rows, "i10,,4G,3"]), []
    features = read_features(io.StringIO(text), notes)
    assert features.values[:10, ::2].tolist() == [[n + 0.5, n] for n in range(10)]
    assert features.levels == {"network": ["4G", "5G"]}
    assert notes == ["Read the feature 'weight' as numbers in 'kg'."]
