"""Wide tables, patterns with a count, matrices, and answers as probabilities."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import table
from hypothesis import given
from hypothesis import strategies as st
from saving import rows_of

import crowdppl as cp
from crowdppl.io.readers.any_kind import read_any
from crowdppl.io.readers.new_items import read_like

WIDE = "photo,ann,bob,cy\np1,cat,cat,\np2,dog,cat,dog\np3,,dog,dog\np4,cat,dog,cat\n"


def read(text, **options):
    return cp.read(io.StringIO(text), **options)


def test_a_pivoted_frame_gives_the_long_tables_answers(crowd):
    frame = crowd[0].sample(frac=0.7, random_state=0)
    wide = frame.pivot(index="item", columns="worker", values="label")
    for source in (wide, wide.rename_axis(None), wide.rename_axis("photo").reset_index()):
        assert cp.read(source).same_answers(cp.read(frame))
        assert read_any(io.StringIO(source.to_csv())).same_answers(cp.read(frame))


def test_a_wide_table_keeps_whole_numbers_whole():
    frame = pd.DataFrame({"item": [*"abc"], "v": [1, 2, 1], "w": [2, None, 1]})
    assert cp.read(frame).classes.dtype.kind == "i"


@pytest.mark.parametrize(
    "text",
    [
        "Exported by,Ann\nDate,2024\n\n" + WIDE + ",,,\n",
        "\n".join(",".join(line.split(",")[::-1]) for line in WIDE.splitlines()),
        "photo,text,ann,bob,cy,truth\np1,A,cat,cat,,cat\np2,B,dog,cat,dog,dog\n"
        "p3,C,,dog,dog,dog\np4,D,cat,dog,cat,cat\n",
    ],
)
def test_what_surrounds_the_workers_columns_is_left_out(text):
    assert read(text).same_answers(read(WIDE))


def test_numbered_label_columns_are_workers():
    assert read_any(io.StringIO("item,label_1,label_2\na,1,1\nb,0,1\nc,0,0\n")).n_workers == 2


@given(
    sizes=st.tuples(st.integers(2, 12), st.integers(2, 6), st.integers(2, 4)),
    as_words=st.booleans(),
    order=st.permutations(range(3)),
)
def test_a_long_table_with_odd_headings_is_never_wide(sizes, as_words, order):
    n_items, n_workers, n_classes = sizes
    item, worker = np.divmod(np.arange(n_items * n_workers), n_workers)
    label = np.random.default_rng(n_items).integers(n_classes, size=len(item))
    frame = pd.DataFrame({"q": item, "who": worker, "y": label})
    frame = frame.apply(lambda x: x.name + x.astype(str)) if as_words else frame
    with pytest.raises(cp.InputError, match=r"No column.*'who'"):
        read(frame.iloc[:, list(order)].to_csv(index=False))


@pytest.mark.parametrize(
    "text",
    [
        "item,person,species\na,ann,cat\nb,bob,dog\nc,ann,cat\n",
        "item,person,guess,first_guess\na,ann,cat,dog\nb,bob,dog,dog\nc,ann,cat,cat\n",
        "item,cat,dog\na,3,2\nb,5,0\nc,2,3\nd,0,5\n",
    ],
)
def test_other_tables_are_not_wide_either(text):
    with pytest.raises(cp.InputError, match=r"No column 'worker'(?!.*--wide)"):
        read(text)


def test_the_workers_columns_can_be_named():
    assert read(WIDE, wide=["ann", "cy"]).workers.tolist() == ["ann", "cy"]
    assert read(WIDE, wide=["ann", "cy"]).items.tolist() == ["p1", "p2", "p3", "p4"]
    assert rows_of(read("item,judge,b\nx,1,2\n", wide=True)) == [
        ("x", "b", "2"),
        ("x", "judge", "1"),
    ]


def test_patterns_with_a_count_are_the_expanded_table():
    patterns = pd.DataFrame({"a": [0, 1, 1, 0], "b": [0, 1, 0, 1], "c": [0, 1, 1, 1]})
    counts = [30, 20, 3, 0]
    expanded = patterns.loc[patterns.index.repeat(counts)].reset_index(drop=True)
    long = expanded.rename_axis("item").reset_index().melt("item", None, "worker", "label")
    assert cp.read(patterns.assign(n=counts)).same_answers(cp.read(long))
    assert cp.read([patterns.assign(Freq=counts)] * 2).n_items == 106
    named = cp.read(patterns.assign(item=[*"wxyz"], times=counts), count="times")
    assert named.items[-3:].tolist() == ["y#1", "y#2", "y#3"]
    for bad, message in (([1, 2, -1, 0], "whole numbers"), ([1, 1, 1, 10**12], "limit")):
        with pytest.raises(cp.InputError, match=message):
            cp.read(patterns.assign(count=bad))


def test_a_count_in_a_long_table_is_that_many_repeats():
    expanded = cp.read(table([("i", "w", "A")] * 4 + [("i", "w", "B")]), repeats="keep")
    data = read("item,worker,label,count\ni,w,A,4\n\ni,w,B,1\n", repeats="keep")
    assert data.same_answers(expanded)


def test_a_snorkel_matrix():
    matrix = np.array([[0, -1, 0], [-1, 1, 1], [-1, -1, -1]])
    for source in (matrix, matrix.tolist()):
        data = cp.read(source)
        assert (data.classes.tolist(), data.responses.tolist()) == ([0, 1], [0, 1, -1])
        assert data.item_counts().tolist() == [[2, 0, 1], [0, 2, 1], [0, 0, 3]]
    unseen = cp.read(matrix, mapping={-1: None})
    assert (unseen.n_answers, unseen.n_items, unseen.classes.tolist()) == (4, 3, [0, 1])
    assert cp.read(np.where(matrix < 0, np.nan, matrix)).same_answers(unseen)
    assert data.align(read_like(data, [[-1, 1, -1]])).label.tolist() == [2, 1, 2]
    with pytest.raises(cp.InputError, match=r"classes=\[-1, 1\]"):
        cp.read(np.array([[1, -1], [1, 1]]))
    assert cp.read(np.array([[1, -1], [1, 1]]), classes=[-1, 1]).n_classes == 2
    assert cp.read(np.ma.masked_less(matrix, 0)).same_answers(unseen)
    for triples in ([(i, j, i % 2) for i in range(10) for j in range(3)], [("a", "w", "x")]):
        with pytest.raises(cp.InputError, match="item, worker and label"):
            cp.read(triples)


def test_a_wide_table_of_tags():
    text = "photo,ann,bob\np1,a|b,a\np2,b,\np3,,[]\n"
    data = cp.read_tags(io.StringIO(text), wide=True)
    assert (data.item.tolist(), data.label.tolist()) == (
        [0, 0, 1, 2],
        [[1, 1], [1, 0], [0, 1], [0, 0]],
    )
    assert "did not see" in data.notes[-1]
    assert cp.read_tags(io.StringIO(text), wide=True, seen="all").n_answers == 6
    frame = pd.DataFrame({"ann": [["a", "b"], ["b"], None], "bob": [["a"], None, []]}, data.items)
    assert cp.read_tags(frame, wide=True).same_answers(data)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("item,worker,p_cat,p_dog\na,v,.8,.2\na,w,0,1\nb,w,,", {}),
        ('item,worker,p_cat,p_dog\n"a",v,.8,.2\n \na,w,0,1\nb,w,,\n', {}),
        ("item,worker,cat,dog\na,v,.8,.2\na,w,0,1\nb,w,,", {}),
        ("item;judge;prob_cat;prob_dog;ms\na;v;0,8;0,2;5\na;w;0;1;9\nb;w;;;3", {}),
        ("item,worker,cat,dog,ms\na,v,80,20,5\na,w,0,100,9\nb,w,,,3", {"label": ["cat", "dog"]}),
        (
            '{"item": "a", "worker": "v", "label": {"cat": 0.4, "dog": 0.1}}\n'
            '{"item": "a", "worker": "w", "label": {"dog": 1}}\n{"item": "b"}',
            {},
        ),
        (
            '{"item": "a", "worker": "v", "label": {"cat": 0.8, "dog": 0.2}}\n'
            '{"item": "a", "worker": "w", "label": "dog"}\n{"item": "b"}',
            {},
        ),
        (table([("a", "v", {"cat": 0.8, "dog": 0.2}), ("a", "w", "dog"), ("b", "w", None)]), {}),
        (
            table([("a", "v", [0.8, 0.2]), ("a", "w", [0.0, 1.0]), ("b", "w", None)]),
            {"classes": ["cat", "dog"]},
        ),
    ],
)
def test_an_answer_may_be_probabilities(source, options):
    data = read(source, **options) if isinstance(source, str) else cp.read(source, **options)
    assert [x[:3] for x in rows_of(data)] == [
        ("a", "v", "cat"),
        ("a", "v", "dog"),
        ("a", "w", "dog"),
    ]
    assert data.weight == pytest.approx([0.8, 0.2, 1])
    assert data.n_items == 2
    assert not any("repeat" in note for note in data.notes)


@pytest.mark.parametrize(
    ("repeats", "votes"), [("share", [0.6, 0.4]), ("keep", [1.2, 0.8]), ("last", [0.2, 0.8])]
)
def test_repeated_probabilities(repeats, votes):
    data = read("item,worker,p_a,p_b\ni,w,1,0\ni,w,.2,.8\n", repeats=repeats)
    assert data.vote_counts()[0] == pytest.approx(votes)
    assert "1 repeated answer" in data.notes[0]


def test_log_probabilities_are_refused():
    with pytest.raises(cp.InputError, match=r"Row 2 .* no probabilities"):
        read("item,worker,p_a,p_b\ni,w,-0.1,-2.3\n")


def test_one_new_row_is_read_as_the_wide_table_was():
    fitted = read(WIDE)
    new = read_like(fitted, io.StringIO("photo,ann,newcomer\np9,cat,dog\n"))
    assert rows_of(new) == [("p9", "ann", "cat"), ("p9", "newcomer", "dog")]
    assert rows_of(read_like(fitted, table([("p9", "ann", "cat")]))) == [("p9", "ann", "cat")]


PAIRS = [(i, ["cat", "dog"][i % 2]) for i in range(12)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "item,ann,ann_conf,bob,bob_conf\n"
            + "".join(
                f"{i},{x},{'high' if i % 3 else 'low'},{x},{'low' if i % 4 else 'high'}\n"
                for i, x in PAIRS
            ),
            "No column 'worker'",
        ),
        (
            "item,cat,dog,bird\np1,3,0,0\np2,1,2,1\np3,0,0,5\np4,0,3,0\np5,2,1,0\n",
            "No column 'worker'",
        ),
        (
            "ann,bob,cases\nyes,yes,40\nyes,no,3\nno,no,57\nno,yes,5\n",
            "may count items or name them",
        ),
        ("ann,bob,count\nyes,yes,40\nno,yes,3\nno,no,57\n,,100\n", "is a total"),
        ("item,worker,label\na,v,1\nb,v,2\nTotal,1,2\n", "is a total"),
        ("item,worker,label\na,v,x\nworker,item,label\nv,b,y\n", "another header"),
        ("task,image_id,worker,label\npets,1,v,cat\npets,2,v,dog\n", "never changes"),
        (
            "item,worker,answer,label\n"
            + "".join(f"{i},v,cat,{x}\n{i},w,dog,{x}\n" for i, x in PAIRS),
            "same for every worker",
        ),
    ],
)
def test_a_table_that_is_not_what_it_seems_is_refused(text, message):
    with pytest.raises(cp.InputError, match=message):
        read(text)


def test_a_row_of_probabilities_counts_as_one_answer():
    rows = [
        f'{{"item": {i}, "judge": {j}, "answer": {{"cat": 0.6, "dog": 0.4}}}}'
        for i in range(4)
        for j in range(3)
    ]
    fit = cp.fit(read("\n".join(rows)), "dawid-skene")
    assert fit.data.size() == "12 answers, 4 items, 3 workers, 2 classes"
    assert fit.workers["labels"].tolist() == [4] * 3
    assert cp.review(fit, 1)["answers"].eq(3).all()
    assert cp.explain(fit, ["0"])["answer"].dropna().tolist() == ["cat"] * 3


SHEET = "item,ann,bob\n" + "".join(f"i{at},{at % 3},{at // 2 % 3}\n" for at in range(20))
ROWS = "item,worker,label\n" + "".join(f"i{at // 2},w{at % 2},{at % 3}\n" for at in range(40))


@pytest.mark.parametrize(
    ("text", "edge"),
    [
        (SHEET + "Total,20,20\n", "last"),
        (SHEET + "Average,1,1\n", "last"),
        (SHEET.replace("\n", "\nname,(grade),(grade)\n", 1), "first"),
        (ROWS.replace("\n", "\nThe photo,Who judged it,Its grade\n", 1), "first"),
    ],
)
def test_a_row_of_units_or_totals_is_no_item(text, edge):
    with pytest.raises(cp.InputError, match=f"The {edge} row .* is unlike the others"):
        read(text)


def test_an_edge_row_that_is_odd_in_one_way_is_an_item():
    assert read(SHEET + "i20,7,7\n").n_items == read(SHEET + "extra,1,2\n").n_items == 21


@pytest.mark.parametrize(("top", "middle"), [("Job 1\n", "Job 2\n"), ("", ",,\nBatch 2,,\n")])
def test_titles_between_joined_tables_are_no_items(top, middle):
    header, *rows = ROWS.splitlines(keepends=True)
    joined = read("".join([top, header, *rows[:20], middle, header, *rows[20:]]))
    assert joined.same_answers(read(ROWS))
    assert joined.n_items == 20


def test_a_reference_column_is_no_worker():
    frame = pd.read_csv(io.StringIO(SHEET)).assign(Reference=lambda x: x["ann"])
    assert list(cp.read(frame, wide=True).workers) == ["ann", "bob"]


def test_whole_numbers_from_a_slider_are_no_classes():
    rng = np.random.default_rng(0)
    item, truth = np.arange(900) // 3, rng.integers(15, 85, 300).repeat(3)
    frame = pd.DataFrame({"item": item, "worker": np.arange(900) % 3})
    with pytest.raises(cp.InputError, match="read_ratings"):
        cp.read(frame.assign(label=truth + rng.integers(-12, 13, 900)))
    guesses = np.where(rng.random(900) < 0.4, truth, rng.integers(15, 85, 900))
    assert cp.read(frame.assign(label=guesses)).n_classes == 70
