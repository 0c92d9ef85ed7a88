import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import crowdppl as cp

TICKS = {
    ("007", "ann"): ["NA", "red"],
    ("007", "bob"): [],
    ("7", "ann"): ["red"],
    ("7", "bob"): ["NA"],
}
EXPECTED = sorted(
    (*pair, tag, int(tag in ticks)) for pair, ticks in TICKS.items() for tag in ("NA", "red")
)
LAYOUTS = {
    "values": "item,worker,tag,value\n"
    + "".join(",".join(map(str, row)) + "\n" for row in EXPECTED),
    "ticks": "item,worker,tag\n007,ann,NA\n007,ann,red\n007,bob,\n7,ann,red\n7,bob,NA\n",
    "lists": "item,worker,tags\n007,ann,red | NA\n007,bob,\n7,ann,red\n7,bob,NA\n",
    "commas": "Task;Worker;Tag\n007;ann;NA, Red\n007;bob;\n7;ann;red\n7;ann;red\n7;bob;NA\n\n",
    "json": 'item,worker,tags\n007,ann,"[""NA"", ""red""]"\n007,bob,[]\n'
    "7,ann,['red']\n7,bob,[NA]\n",
    "numpy": "item,worker,tags\n007,ann,['NA' 'red']\n007,bob,[]\n7,ann,red\n7,bob,{'NA'}\n",
    "columns": "item,worker,NA,red\n007,ann,1,TRUE\n007,bob,0,false\n7,ann,no,yes\n7,bob,1.0,0\n",
    "crosses": "item,worker,NA,red\n007,ann,x,X\n007,bob,,\n7,ann,,x\n7,bob,x,\n",
}


def rows_of(data):
    return sorted(data.to_frame().itertuples(index=False, name=None))


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "tags.csv").write_text(text)
        return cp.read_tags(tmp_path / "tags.csv", **options)

    return read


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_answers(read, layout):
    assert sorted(set(rows_of(read(LAYOUTS[layout])))) == EXPECTED


def test_lists_in_a_frame_and_a_compressed_file(tmp_path):
    frame = pd.DataFrame(
        [(*pair, ticks) for pair, ticks in TICKS.items()], columns=["item", "worker", "tags"]
    )
    assert rows_of(cp.read_tags(frame)) == EXPECTED
    (tmp_path / "tags.csv.gz").write_bytes(gzip.compress(LAYOUTS["values"].encode()))
    assert rows_of(cp.read_tags(tmp_path / "tags.csv.gz")) == EXPECTED


def test_not_asked_is_not_the_same_as_not_ticked(read):
    for text in (
        "item,worker,tag,value\na,w,x,0\na,w,y,\nb,w,y,1\n",
        "item,worker,x,y\na,w,0,\nb,w,,1\n",
    ):
        assert rows_of(read(text)) == [("a", "w", "x", 0), ("b", "w", "y", 1)]


def test_ticks_alone_need_to_say_who_saw_what(read):
    text = LAYOUTS["ticks"].replace("007,bob,\n", "")
    with pytest.raises(cp.InputError, match=r"nothing applies.*seen="):
        read(text)
    assert rows_of(read(text, seen="all")) == EXPECTED
    assert (
        rows_of(read(text, seen=pd.DataFrame(list(TICKS), columns=["item", "worker"]))) == EXPECTED
    )
    assert read(text, seen="ticked").n_answers == 3


def test_a_comma_in_a_name_is_no_separator(read):
    assert read('item,worker,tag\na,w,"salt, sea"\na,v,\nb,w,oil\n').tags.tolist() == [
        "oil",
        "salt, sea",
    ]
    text = 'item,worker,tags\na,w,"salt, sea"\nb,w,oil\n'
    assert read(text, tags=["salt, sea", "oil"]).label.tolist() == [[1, 0], [0, 1]]


def test_declared_tags_give_the_order_and_bar_others(read):
    data = read(LAYOUTS["lists"], tags=["red", "blue", "NA"])
    assert data.label[0].tolist() == [1, 0, 1]
    assert data.asked.all()
    with pytest.raises(cp.InputError, match="'NA' is not among"):
        read(LAYOUTS["lists"], tags=["red"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,worker,tag,value\n", "empty"),
        ("item,worker,tag,value\na,w,x,maybe\n", "'maybe'"),
        ("item,worker,tag,value\na,w,x,0\na,w,y,-1\n", "both 0 and -1"),
        ("item,worker,tag,value\na,w,x,1\na,w,,1\n", "Row 3 has a tick but no tag"),
        ("item,worker,tag,value\na,,x,1\n", "no worker"),
        ("item,worker,tag,chosen\na,w,x,1\na,w,y,0\na,v,,0\n", "value='chosen'"),
        ("item,worker,tag,checked\na,w,x,yes\na,w,y,No\n", "value='checked'"),
        ("item,worker,x,comment\na,w,1,fine\n", "'comment'.*tags="),
        ("item,worker\na,w\n", "tag="),
    ],
)
def test_a_bad_table_gets_its_cause(read, text, message):
    with pytest.raises(cp.InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("repeats", "share", "votes"), [("share", 2 / 3, 1), ("keep", 2 / 3, 3), ("last", 0, 1)]
)
@pytest.mark.parametrize(
    "text",
    [
        "item,worker,tag,value\na,w,x,1\na,w,x,1\na,w,x,0\n",
        "item,worker,tags\na,w,x\na,w,x\na,w,\n",
    ],
)
def test_repeats(read, text, repeats, share, votes):
    data = read(text, repeats=repeats)
    assert (data.vote_shares()[0, 0], data.cell_weight.sum()) == pytest.approx((share, votes))
    assert "2 repeats" in data.notes[0]


def test_gold_in_every_form(read):
    whole = [
        {"007": ["red"], "7": None},
        {"007": {"red": 1, "NA": 0}},
        pd.DataFrame({"NA": [False], "red": [True]}, ["007"]),
        pd.DataFrame({"item": ["007"], "tag": ["Red"]}),
    ]
    for gold in whole:
        assert read(LAYOUTS["values"], gold=gold).gold.tolist() == [[0, 1], [-1, -1]]
    part = pd.DataFrame({"item": [7], "tag": ["NA"], "value": [0]})
    assert read(LAYOUTS["values"], gold=part).gold.tolist() == [[-1, -1], [0, -1]]


@given(
    rows=st.lists(
        st.tuples(*[st.sampled_from(["a", "b", "007"])] * 3, st.integers(0, 1)),
        min_size=1,
        max_size=25,
    ),
    seed=st.integers(0, 9),
)
def test_rows_round_trip_in_any_order(rows, seed):
    frame = pd.DataFrame(rows, columns=["item", "worker", "tag", "value"])
    data = cp.read_tags(frame.sample(frac=1, random_state=seed))
    assert rows_of(data) == sorted(rows)
    assert data.same_answers(cp.read_tags(frame))
    assert np.isclose(data.cell_weight.sum(), len({row[:3] for row in rows}))


def test_a_tag_that_nobody_was_asked_is_reported_and_never_chosen(read):
    fit = cp.fit(read(LAYOUTS["values"], tags=["NA", "red", "blue"]))
    assert "Nobody was asked about the tag 'blue'" in repr(fit)
    assert fit.probabilities["blue"].tolist() == [0.5, 0.5]
    with pytest.raises(cp.InputError, match=r"'rde'.*'red'"):
        read(LAYOUTS["columns"], tags=["NA", "rde"])
