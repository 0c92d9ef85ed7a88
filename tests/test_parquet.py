"""Folders of Parquet files, and each host's share of them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from saving import rows_of

import crowdppl as cp
from crowdppl.io.formats.parquet import dataset_in
from crowdppl.io.readers.parquet_shares import read_rows, share_of

KINDS = {
    "integer": lambda items: items,
    "float": lambda items: items / 4,
    "text": lambda items: items.map("é{:05d}".format),
    "dictionary": lambda items: items.map("{:05d}".format).astype("category"),
}


def answers(kind="integer", shuffled=False, n=30_000):
    rows = np.random.default_rng(0).permutation(n) if shuffled else np.arange(n)
    items = KINDS[kind](pd.Series(rows // 3))
    return pd.DataFrame({"task": items, "worker": rows % 7, "label": rows % 2, "row": rows})


def shares_of(path, n_shares, item=None):
    return [read_rows(path, item, share, n_shares) for share in range(n_shares)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shuffled", [False, True])
def test_shares_are_even_and_split_no_item(tmp_path, kind, shuffled):
    frame = answers(kind, shuffled)
    frame.to_parquet(path := tmp_path / "answers.parquet", row_group_size=500)
    shares = shares_of(path, 3)
    assert sorted(pd.concat(shares)["row"]) == list(range(len(frame)))
    assert sum(cp.read(share).n_items for share in shares) == frame["task"].nunique()
    assert [len(share) for share in shares] == pytest.approx([len(frame) / 3] * 3, rel=0.06)


@pytest.mark.parametrize("kind", ["integer", "text", "dictionary"])
def test_sorted_rows_spare_other_shares_row_groups(tmp_path, kind):
    frame = answers(kind)
    for at in range(0, len(frame), 500):  # so that each has a dictionary of its own items
        part = frame[at : at + 500].astype({"task": "str"} if kind == "dictionary" else {})
        part = part.astype({"task": "category"} if kind == "dictionary" else {})
        part.to_parquet(tmp_path / f"{at:05d}.parquet", index=False)
    dataset = dataset_in(tmp_path, "answers")
    for share in range(3):
        kept, wanted = share_of(dataset, "task", share, 3)
        files = kept.get_fragments()
        assert 20 <= sum(len(x.split_by_row_group(wanted, dataset.schema)) for x in files) <= 22


@pytest.mark.parametrize("kind", KINDS)
def test_rows_without_an_item_reach_the_first_reader(tmp_path, kind):
    frame = answers(kind, n=60).convert_dtypes()
    frame.loc[59, "task"] = None
    frame.to_parquet(path := tmp_path / "answers.parquet", row_group_size=10)
    first, second = shares_of(path, 2)
    assert len(first) + len(second) == 60
    assert cp.read(second).n_answers == len(second)
    with pytest.raises(cp.InputError, match="a label but no item"):
        cp.read(first)


def test_a_heavy_item_empties_no_share_but_too_few_items_do(tmp_path):
    frame = pd.DataFrame({"photo": [1, 2, *[3] * 100, 4], "worker": range(103), "label": 0})
    frame.to_parquet(path := tmp_path / "answers.parquet")
    assert [len(share) for share in shares_of(path, 4)] == [1, 1, 100, 1]
    with pytest.raises(cp.InputError, match=r"4 items .* 5 shares would be empty"):
        read_rows(path, "photo", 0, 5)
    with pytest.raises(cp.InputError, match="No column 'foto'"):
        read_rows(path, "foto", 0, 2)
    with pytest.raises(cp.InputError, match="from 0 to 1, not 2"):
        read_rows(path, None, 2, 2)


def test_a_folder_is_one_table_and_its_partitions_are_text(tmp_path):
    rows = [("007", "v", 1), ("007", "w", 0), ("7", "v", 1), ("8", "w", 0)]
    frame = pd.DataFrame(rows, columns=["item", "worker", "label"])
    frame.to_parquet(tmp_path, partition_cols=["item"])
    (tmp_path / "_SUCCESS").touch()
    assert rows_of(cp.read(tmp_path)) == rows
    assert [rows_of(cp.read(share)) for share in shares_of(tmp_path, 2)] == [rows[:2], rows[2:]]


def test_a_folder_of_unlike_files_is_refused(tmp_path):
    with pytest.raises(cp.InputError, match="without Parquet files"):
        cp.read(tmp_path)
    columns = {"item": [1], "worker": [1], "label": [1]}
    parquet.write_table(pa.table(columns), tmp_path / "a")
    for odd, message in [({"note": [1]}, "has 'note'"), ({"item": ["x"]}, "differ")]:
        parquet.write_table(pa.table(columns | odd), tmp_path / "b")
        with pytest.raises(cp.InputError, match=message):
            cp.read(tmp_path)
    (tmp_path / "b").write_text("item,worker,label")
    with pytest.raises(cp.InputError, match="not of Parquet files alone"):
        cp.read(tmp_path)


@pytest.mark.parametrize("index", [["a", "b", "c"], range(3)])
def test_an_index_that_pandas_stored_is_a_column(tmp_path, index):
    frame = pd.DataFrame({"worker": "w", "label": [0, 1, 0]}, pd.Index(index, name="item"))
    frame.to_parquet(tmp_path / "answers.parquet")
    assert cp.read(tmp_path / "answers.parquet").items.tolist() == list(index)
