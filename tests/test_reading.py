import hashlib

import numpy as np
import pandas as pd
import pytest
from helpers import CASES, table
from hypothesis import given
from hypothesis import strategies as st

import crowdppl as cp

ROWS = [("007", "José", "NA"), ("007", "None", "None"), ("7", "José", "None"), ("1e3", "x", "NA")]
CLEAN = "item,worker,label\n" + "".join(",".join(row) + "\n" for row in ROWS)


def rows_of(data):
    return sorted(data.to_frame().itertuples(index=False, name=None))


def written(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "labels.csv"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN, "utf-8-sig"),
        (CLEAN, "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        (CLEAN.replace(",", ";").replace("\n", "\r\n"), "utf-8"),
        (CLEAN.replace("\n", "\r"), "utf-8"),
        (CLEAN.replace(",", " , "), "utf-8"),
        (CLEAN.replace("item,worker,label", "Task,WORKER,Label"), "utf-8"),
        ("Batch 4, final,,\n\n" + CLEAN + ",,\n  \n\n", "utf-8"),
        (CLEAN.rstrip(), "utf-8"),
    ],
)
def test_a_file_as_people_save_it_keeps_its_text(tmp_path, text, encoding):
    assert rows_of(cp.read(written(tmp_path, text, encoding))) == sorted(ROWS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("item,worker,label\n", "empty"),
        ("item,person,label\na,b,c\n", "No column 'worker'.*'person'.*worker="),
        ("item,worker,label,label\na,b,c,d\n", "2 columns"),
        (CLEAN + "a,b,c,d\n", "4 cells"),
        (CLEAN + "\n,b,NA\n", "Row 7 has a label but no item"),
        (CLEAN + 'a,b,"NA\nc,d,NA\ne,f,None\n', "quotation mark"),
        ("item,worker,label\n1,x,a\n1,y,A\n", "classes="),
        ("PK\0\0\3", "not a text table"),
    ],
)
def test_a_bad_file_gets_its_cause(tmp_path, text, message):
    with pytest.raises(cp.InputError, match=message):
        cp.read(written(tmp_path, text))


def test_free_text_is_refused_as_a_label():
    with pytest.raises(cp.InputError, match="free text"):
        cp.read(table([(i, 0, f"remark {i}") for i in range(3000)]))


def test_a_frames_values_keep_their_type():
    data = cp.read(table([(10, "a", True), (2, "a", False)]))
    assert data.items.tolist() == [2, 10]
    assert data.classes.dtype == bool


def test_numbers_in_text_order_themselves():
    assert cp.read(table([(0, w, w) for w in ("10", "2", "-1")])).classes.tolist() == [
        "-1",
        "2",
        "10",
    ]


def test_empty_cells_do_not_change_the_order_of_numbers(tmp_path):
    data = cp.read(written(tmp_path, "item,worker,label\n10,a,10\n\n2,a,2\n2,b,\n"))
    assert data.items.tolist() == data.classes.tolist() == ["2", "10"]


def test_categories_read_as_text_does():
    path = CASES / "category_dtype.csv"
    assert cp.read(pd.read_csv(path, dtype="category")).same_answers(cp.read(path))


def test_an_ordered_category_gives_the_classes():
    frame = table([(0, 0, "high"), (1, 0, "low")])
    frame["label"] = pd.Categorical(frame["label"], ["low", "mid", "high"], ordered=True)
    assert cp.read(frame).classes.tolist() == ["low", "mid", "high"]


def test_missing_labels_are_counted_and_their_items_kept():
    with pytest.warns(cp.DataWarning) as caught:
        data = cp.read(table([("a", 0, "x"), ("a", 1, None), ("b", 0, ""), ("c", 0, "y")]))
    assert "Dropped 2 rows" in str(caught[0].message)
    assert cp.fit(data, "majority-vote").probabilities.loc["b"].tolist() == [0.5, 0.5]


def test_spellings_merge_and_are_reported():
    data = cp.read(table([(0, 0, "cat"), (0, 1, "cat"), (0, 2, "Cat "), (1, 0, "dog")]))
    assert data.classes.tolist() == ["cat", "dog"]
    assert data.notes == ("Read 'Cat ' as 'cat' in 1 answer.",)


@pytest.mark.parametrize(
    ("repeats", "votes"), [("share", [0.8, 0.2]), ("keep", [4, 1]), ("last", [0, 1])]
)
def test_repeats(repeats, votes):
    data = cp.read(table([(0, 0, label) for label in ["A"] * 4 + ["B"]]), repeats=repeats)
    assert data.vote_counts()[0] == pytest.approx(votes)
    assert "4 repeated answers" in data.notes[0]


def test_classes_give_the_order_and_bar_other_labels():
    frame = table([(0, 0, "1"), (1, 0, "2")])
    assert cp.read(frame, classes=[3, 2, 1]).label.tolist() == [2, 1]
    with pytest.raises(cp.InputError, match="'2' is not among"):
        cp.read(frame, classes=[1, 3])


def test_abstentions_are_responses_but_not_classes():
    data = cp.read(table([(0, 0, "-1"), (0, 1, "0"), (1, 0, "1")]), abstain=-1)
    assert data.classes.tolist() == ["0", "1"]
    assert data.responses.tolist() == ["0", "1", "-1"]


def test_gold_from_a_mapping_a_series_or_a_file(tmp_path):
    frame = table([("1", 0, "x"), ("2", 0, "y")])
    path = written(tmp_path, "Item;Gold\n2;X\n1;\n9;y\n")
    for gold in ({2: "x"}, pd.Series({"2": "x", "1": None}), path):
        assert cp.read(frame, gold=gold).gold.tolist() == [-1, 0]


@pytest.mark.parametrize(
    ("gold", "message"),
    [
        ({"q": "x"}, "'q'.*'a'"),
        ({"a": "z"}, "'z' is not among"),
        (pd.Series(["x", "y"], ["a", "a"]), "two labels"),
    ],
)
def test_bad_gold(gold, message):
    with pytest.raises(cp.InputError, match=message):
        cp.read(table([("a", 0, "x"), ("b", 0, "y")]), gold=gold)


def test_covariates_follow_their_answers():
    frame = table([("b", "v", "x"), ("a", "w", "y"), ("a", "v", "x")])
    frame = frame.assign(seconds=[3, 2, 1], team=["red", "blue", "red"], length=[9, 5, 5])
    data = cp.read(frame, covariates=["seconds", "team", "length"])
    assert data.covariates["seconds"].tolist() == [1, 2, 3]
    assert [data.levels["team"][code] for code in data.worker_covariates["team"]] == ["red", "blue"]
    assert data.item_covariates["length"].tolist() == [5, 9]
    assert "seconds" not in {*data.worker_covariates, *data.item_covariates}


names = st.sampled_from(["007", "7", "NA", "None", "a,b", 'say "x"', "中文", "1e3", "two\nlines"])


@given(
    rows=st.lists(st.tuples(names, names, names), min_size=1, max_size=30), seed=st.integers(0, 9)
)
def test_a_file_round_trips_in_any_row_order(tmp_path_factory, rows, seed):
    path = tmp_path_factory.mktemp("rows") / "labels.csv"
    table(rows).sample(frac=1, random_state=seed).to_csv(path, index=False)
    data = cp.read(path)
    assert rows_of(data) == sorted(rows)
    assert data.same_answers(cp.read(table(rows)))
    assert np.isclose(data.weight.sum(), len({row[:2] for row in rows}))


def test_public_sets(real):
    assert len(cp.datasets.names()) == 17
    data, truth = cp.datasets.load("dog")
    assert (data.n_answers, data.n_items, data.n_workers, len(truth)) == (8070, 807, 109, 807)
    vote = cp.metrics.score(cp.fit(data, "majority-vote"), truth)
    assert vote["accuracy"] == pytest.approx(0.8222, abs=1e-4)


def test_a_download_is_checked_by_hash(tmp_path, monkeypatch):
    import pooch.core

    served = {"label.csv": b"item,worker,label\n0,0,1\n", "truth.csv": b"item,truth\n0,1\n"}
    registry = {
        f"toy/{name}": {"url": name, "layout": "labels", "sha256": hashlib.sha256(body).hexdigest()}
        for name, body in served.items()
    }

    def download(url, path, _):
        with open(path, "wb") as file:  # noqa: PTH123
            file.write(served[url])

    monkeypatch.setattr(cp.datasets, "_registry", lambda: registry)
    monkeypatch.setattr(pooch.core, "choose_downloader", lambda *_, **__: download)
    monkeypatch.setenv("CROWDPPL_DATA", str(tmp_path / "good"))
    assert cp.datasets.load("toy")[1].to_dict() == {"0": "1"}
    served["label.csv"] += b"1,1,1\n"
    assert cp.datasets.load("toy")[0].n_answers == 1  # from the cache
    monkeypatch.setenv("CROWDPPL_DATA", str(tmp_path / "tampered"))
    with pytest.raises(cp.InputError, match="Cannot download"):
        cp.datasets.load("toy")


def test_other_ways_to_type_one_label():
    frame = table(
        [
            (0, 0, "1"),
            (0, 1, "1.0"),
            (0, 2, "-1.0"),
            (1, 0, "café"),
            (1, 1, "cafe\u0301"),
            (1, 2, " "),
        ]
    )
    data = cp.read(frame, abstain=-1, gold={0: 1.0})
    assert (data.n_classes, data.n_responses, data.n_answers) == (2, 3, 5)
    assert data.gold.tolist() == [0, -1]


@pytest.mark.parametrize("ordered", [True, False, None])
def test_whether_classes_are_grades_is_kept_with_a_fit(tmp_path, ordered):
    frame = table([(0, 0, "low"), (0, 1, "mid"), (1, 0, "high")])
    data = cp.read(frame, classes=["low", "mid", "high"], ordered=ordered)
    cp.fit(data, "majority-vote").save(tmp_path / "fit.nc")
    fit = cp.load(tmp_path / "fit.nc")
    assert fit.data.ordered is ordered
    assert fit.predict(frame).shape == (2, 3)
    with pytest.raises(cp.InputError, match="from low to high"):
        cp.read(frame, ordered=True)
