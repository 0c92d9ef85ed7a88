"""Every layout of preferences gives the same votes as the plain table."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from helpers import duels

import crowdppl as cp

TABLE, _ = duels(items=4, votes=40, workers=3, ties=True)
SIDE = np.select([TABLE["winner"] == TABLE[x] for x in ("left", "right")], [0, 1], 2)
PLAIN = cp.read_comparisons(TABLE)
ARENA = TABLE.rename(columns={"left": "model_a", "right": "model_b", "worker": "judge"})


def sides(*words):
    return np.array(words)[SIDE]


def votes(data):
    """As (winner, loser), or for a tie the two names and "=", in order."""
    rows = data.to_frame()[["left", "right", "winner"]].itertuples(index=False)
    return sorted({"left": a + b, "right": b + a, "tie": f"{a}={b}"}[won] for a, b, won in rows)


@pytest.mark.parametrize(
    "table",
    [
        TABLE.rename(columns={"winner": "label"}),
        TABLE.assign(winner=sides("Left", " RIGHT", "Draw")),
        TABLE.assign(winner=sides("**A**", "B.", "same")),
        TABLE.assign(winner=sides("1", "2", "tie")),
        ARENA.assign(winner=sides("model_a", "model_b", "tie (bothbad)")),
        ARENA.drop(columns="winner").assign(
            **{
                f"winner_{x}": 1 * (at == SIDE)
                for at, x in enumerate(["model_a", "model_b", "tie"])
            }
        ),
    ],
)
def test_a_winner_is_an_item_a_side_or_a_tie(table):
    for text in (table.to_csv(index=False), table.to_json(orient="records", lines=True)):
        assert cp.read_comparisons(io.StringIO(text)).same_answers(PLAIN)


def test_several_files_and_unusual_headings():
    assert cp.read_comparisons([TABLE[:9], ARENA[9:]]).same_answers(PLAIN)
    odd = TABLE.assign(winner=sides("old", "new", "tie")).set_axis(
        ["who", "old", "new", "x"], axis=1
    )
    data = cp.read_comparisons(odd, left="old", right="new", winner="x", worker="who")
    assert data.same_answers(PLAIN)


def test_zeros_and_ones_are_not_guessed_at():
    table = TABLE.assign(winner=np.array([1, 0, -1])[SIDE])
    with pytest.raises(cp.InputError, match="mapping="):
        cp.read_comparisons(table)
    told = cp.read_comparisons(table, mapping={1: "left", 0: "right", -1: "tie"})
    assert told.same_answers(PLAIN)


def test_items_named_like_sides_are_items_unless_they_cannot_be():
    table = pd.DataFrame({"left": [*"BAC"], "right": [*"ACB"]})
    assert votes(cp.read_comparisons(table.assign(winner=[*"AAB"]))) == ["AB", "AC", "BC"]
    assert votes(cp.read_comparisons(table.assign(winner=[*"ABA"]))) == ["BA", "CA", "CB"]


def test_what_is_dropped_is_said_and_no_item_vanishes():
    extra = pd.DataFrame(
        [("w0", "m00", "lone", None), ("w0", "m01", "m01", "m01")], columns=[*TABLE]
    )
    with pytest.warns(cp.DataWarning) as caught:
        data = cp.read_comparisons(pd.concat([TABLE, extra]))
    assert [str(x.message)[:20] for x in caught] == ["Dropped 1 row withou", "Dropped 1 comparison"]
    table = cp.fit(data).to_frame()
    assert table.loc["lone"].drop("part").isna().all()
    assert table.drop("lone").notna().all(axis=None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"winner": "m09"}, "row 3, the winner 'm09' is neither"),
        ({"left": None}, "Row 3 has a winner but no left item"),
        ({"worker": None}, "Row 3 has a winner but no worker"),
        ({"gap": None}, "Row 3 has a winner but no 'gap'"),
    ],
)
def test_a_bad_row_is_named(change, message):
    table = TABLE.assign(gap=np.arange(40.0))
    table.loc[3, list(change)] = list(change.values())
    with pytest.raises(cp.InputError, match=message):
        cp.read_comparisons(table, covariates=["gap"])


def test_label_studios_pairwise_control(tmp_path):
    def annotation(row, side):
        result = {"from_name": "pw", "type": "pairwise", "value": {"selected": side}}
        return {"completed_by": row.worker, "result": [result], "was_cancelled": False}

    decided = TABLE[SIDE < 2]
    tasks = [
        {
            "id": at,
            "data": {"text1": row.left, "text2": row.right},
            "annotations": [annotation(row, x)],
        }
        for at, (row, x) in enumerate(
            zip(decided.itertuples(), sides("left", "right", "")[SIDE < 2], strict=True)
        )
    ]
    tasks[0]["annotations"].append({"completed_by": "w0", "result": [], "was_cancelled": True})
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    with pytest.warns(cp.DataWarning, match="1 skipped"):
        data = cp.fit(tmp_path / "export.json").data
    assert data.same_answers(cp.read_comparisons(decided))


def test_rankings_top_k_lists_and_best_worst_choices():
    long = pd.DataFrame({"worker": 1, "item": [*"abcd"], "rank": [2, 1, None, None]})
    listed = pd.DataFrame({"worker": [1], "ranking": ["b > a"], "shown": [[*"abcd"]]})
    assert votes(cp.read_comparisons(long)) == ["ac", "ad", "ba", "bc", "bd"]
    assert cp.read_comparisons(listed).same_answers(cp.read_comparisons(long))
    whole = cp.read_comparisons(pd.DataFrame({"ranking": ["c > a = b", "a, b"]}))
    assert votes(whole) == ["a=b", "ab", "ca", "cb"]
    assert sorted(whole.weight) == [0.75, 0.75, 0.75, 1]
    ends = cp.read_comparisons(pd.DataFrame({"items": ["a,b,c,d"], "best": "c", "worst": "a"}))
    assert votes(ends) == ["ba", "ca", "cb", "cd", "da"]
    assert ends.of_worst.sum() == 2
    assert not ends.has_sides
    slots = io.StringIO("Item1,Item2,Item3,Item4,Best,Worst\na,b,c,d,c,a\n")
    assert cp.read_comparisons(slots).same_answers(ends)
    with pytest.raises(cp.InputError, match="twice in one ranking"):
        cp.read_comparisons(pd.concat([long, long]))
    with pytest.raises(cp.InputError, match="limit of 200"):
        cp.read_comparisons(pd.DataFrame({"worker": 1, "item": range(201), "rank": range(201)}))


def test_a_style_is_named_by_its_stem_or_its_columns():
    table = TABLE.assign(length_a=np.arange(40.0), length_b=20.0)
    one, other = (cp.read_comparisons(table, covariates=x) for x in (["length"], [*table][-2:]))
    lead = (one.covariates["length_a"] - 20) / (one.covariates["length_a"] + 20)
    np.testing.assert_allclose(one.style[:, 0], lead / np.sqrt(np.mean(lead**2)), rtol=1e-6)
    assert np.array_equal(one.style, other.style)


def test_a_table_of_single_labels_stays_one():
    table = TABLE.rename(columns={"winner": "label"}).assign(item=np.arange(40) // 3)
    assert cp.fit(table, "majority-vote").data.task == "single-label"


def test_the_published_files_of_two_judges(tmp_path, monkeypatch):
    monkeypatch.setenv("CROWDPPL_DATA", str(tmp_path))
    (tmp_path / "llmfao_gpt").mkdir()
    table = TABLE[["left", "right"]].assign(
        prompt=8, model_x=1, winner=sides("left", "right", "tie")
    )
    for judge in ("gpt-3.5", "gpt-4"):
        table.rename_axis("id").to_csv(tmp_path / "llmfao_gpt" / f"{judge}.csv")
    data, truth = cp.datasets.load("llmfao_gpt")
    assert (data.workers.tolist(), truth.empty) == (["gpt-3.5", "gpt-4"], True)
    assert votes(data) == sorted(2 * votes(PLAIN))
