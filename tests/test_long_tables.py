"""The lean ways of coding, sorting and counting, against the plain ways."""

import io
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from saving import rows_of, saved

import crowdppl as cp
from crowdppl.data import codes
from crowdppl.data.agreement import agreement_by_worker
from crowdppl.data.names import encode


@pytest.fixture
def short_blocks(monkeypatch):
    monkeypatch.setattr(codes, "CACHED_ENTRIES", 7)


@pytest.mark.parametrize("largest", [3, 2**21 - 3, 2**21, 2**31 - 1])  # 63 bits a row, and more
def test_rows_are_sorted_however_wide_their_codes(short_blocks, largest):
    rows = np.random.default_rng(0).choice([-1, 0, 2, largest], (50, 3)).astype(np.int32)
    expected = sorted(rows.tolist())
    assert rows[codes.order_by(*rows.T)].tolist() == expected
    codes.sort_together(*rows.T)
    assert rows.tolist() == expected


@pytest.mark.parametrize(
    "names",
    [
        [f"{start}{n}" for start in ("photo_é", "photo_éé" * 3, "photo_z") for n in range(500)],
        [f"item{n}" for n in range(2000)],
        np.array([-128, 127, 0] * 100, np.int8),
        [2**63 - 1, 2**63 - 3, 2**63 - 2],
        [-(2**63), 2**63 - 1],
    ],
)
def test_names_are_sorted_and_coded(names):
    column = pd.Series(names).sample(frac=1, random_state=0)
    code, found = encode(column)
    assert found.tolist() == sorted(set(column))
    assert found[code].tolist() == column.tolist()


def test_blocks_change_no_count(monkeypatch):
    frame = pd.DataFrame(
        np.random.default_rng(0).integers(0, [12, 6, 3], (200, 3)),
        columns=["item", "worker", "label"],
    )
    whole = agreement_by_worker(cp.read(frame))
    monkeypatch.setattr(codes, "CACHED_ENTRIES", 7)
    data = cp.read(frame)
    share = 1 / frame.groupby(["item", "worker"])["label"].transform("size")
    expected = pd.crosstab(frame["item"], frame["label"], share, aggfunc="sum").fillna(0)
    assert data.vote_counts() == pytest.approx(expected.to_numpy())
    assert agreement_by_worker(data) == pytest.approx(whole)


@pytest.mark.skipif(pd.__version__ < "3", reason="pandas 2 copies the columns that are picked")
def test_reading_takes_little_more_memory_than_its_result():
    n, rng = 10**6, np.random.default_rng(0)
    frame = pd.DataFrame({"item": rng.permutation(n) // 5, "worker": rng.integers(0, 5000, n)})
    frame["label"], read = rng.integers(0, 5, n), cp.read
    before = frame.copy()
    tracemalloc.start()
    read(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 32 * n  # bytes; the result takes 16 an answer
    assert frame.equals(before)


@pytest.mark.parametrize("name", ["{}", "class_{}"])
@pytest.mark.parametrize("skew", [0, 1])
def test_a_thousand_classes_are_all_kept(name, skew):
    labels = np.arange(1000).repeat(2 + skew * 2000 // np.arange(1, 1001))
    rows = np.random.default_rng(0).permutation(len(labels))
    frame = pd.DataFrame({"item": rows // 3, "worker": rows % 3, "label": map(name.format, labels)})
    data = cp.read(frame)
    assert (data.n_classes, data.notes) == (1000, ())


def test_files_whose_names_repeat_join_those_whose_names_do_not(tmp_path):
    rows = [(f"i{n // 4}", f"w{n % 4}", "ab"[n % 2]) for n in range(16)]
    frame = pd.DataFrame(rows, columns=["item", "worker", "label"])
    parts = {"a.csv": frame[:8], "b.parquet": frame[8:15], "c.jsonl": frame[15:]}
    assert rows_of(cp.read([saved(x, tmp_path / name) for name, x in parts.items()])) == rows


@pytest.mark.parametrize(
    "last",
    [
        {"item": " 2020-01-01 ", "by": {"id": 2**60}, "label": 2, "seen": False},
        {"item": 7, "by": {"id": "x"}, "label": 1.5, "seen": True},
        {"by": {"id": 2**70}, "item": "b", "label": None, "more": [1]},
        {"item": "\udc00", "by": {"id": 1}, "label": 1.0},
    ],
)
def test_json_lines_read_as_the_same_records_in_a_list_do(last):
    records = [{"item": "2020-01-01", "by": {"id": 1}, "label": 1.0, "seen": True}] * 4 + [last]
    lines, whole = (
        cp.read(io.StringIO(text), worker="by.id")
        for text in ("\n".join(map(json.dumps, records)), json.dumps(records))
    )
    assert lines.same_answers(whole)


def test_a_null_among_json_lines_is_no_record():
    line = json.dumps({"item": 1, "worker": 1, "label": 1})
    with pytest.raises(cp.InputError, match=r"Record 2 .* not an object"):
        cp.read(io.StringIO(f"{line}\nnull\n{line}"))
