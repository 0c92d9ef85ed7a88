"""Kept columns, items of several levels, several questions and unnamed workers, in every output."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, table

import crowdppl as cp
from crowdppl.cli import main

FILES = ROOT / "tests" / "files"
LEVELS = ["chat", "turn"]


@pytest.fixture(scope="module")
def chats(crowd):
    number = crowd[0]["item"].str[1:].astype(int)
    frame = crowd[0].drop(columns="item").assign(chat=number // 10, turn=number % 10)
    return frame.assign(text="<b>=" + frame["chat"].astype(str) + "/" + frame["turn"].astype(str))


def assert_has_its_text(result):
    rows = result.reset_index()
    assert len(rows)
    assert rows["text"].tolist() == [f"<b>={x}/{y}" for x, y in rows[LEVELS].to_numpy()]


def run(capfd, *arguments):
    assert main(list(map(str, arguments))) == 0
    out, err = capfd.readouterr()
    return out, err


@pytest.mark.parametrize("reader", [cp.read, cp.read_tags])
def test_levels_and_kept_columns_reach_every_table(chats, tmp_path, reader):
    frame = chats if reader is cp.read else chats.rename(columns={"label": "tags"})
    gold = pd.DataFrame({"turn": ["3"], "chat": [1], frame.columns[1]: ["ant"]})
    data = reader(frame, item=LEVELS, keep="text", gold=gold)
    assert data.items[data.has_gold].tolist() == [(1, 3)]
    assert data.subset([(2, 1)]).kept["text"].tolist() == ["<b>=2/1"]
    cp.fit(data, "dawid-skene").save(tmp_path / "fit.nc")
    fit = cp.load(tmp_path / "fit.nc")
    assert fit.labels.index.equals(pd.MultiIndex.from_product([range(15), range(10)]))
    for result in (
        fit.to_frame(),
        cp.review(fit, 1),
        cp.explain(fit, [(2, 1), "3 | 4"]),
        fit.changes(),
        cp.next_labels(fit, min_gain=0),
    ):
        assert_has_its_text(result)
    assert fit.predict(frame[frame["chat"] == 2].drop(columns="text")).index.names == LEVELS
    cp.report(fit, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;=" in page
    assert "<b>=" not in page


def test_features_go_by_the_same_levels(chats, tmp_path):
    features = chats[LEVELS].drop_duplicates()[::-1].assign(x=lambda x: 10 * x["chat"] + x["turn"])
    features.to_csv(path := tmp_path / "features.csv", index=False)
    for source in (features, features.set_index(LEVELS), path):
        assert cp.read(chats, item=LEVELS, features=source).features.ravel().tolist() == list(
            range(150)
        )


def test_the_commands_write_a_column_a_level_and_the_kept_ones(chats, tmp_path, capfd):
    chats.to_csv(path := tmp_path / "chats.csv", index=False)
    options = ["--item", "chat,turn", "--keep", "text", "--model", "dawid-skene"]
    out, err = run(capfd, "fit", path, *options, "--save", saved := tmp_path / "fit.nc")
    assert out.startswith("chat,turn,label,confidence,p_ant,p_bee,p_cat,text\n")
    assert "item 'chat', 'turn'; worker 'worker'; label 'label'" in err
    for command in (["predict", saved, path], ["review", saved, "--load"]):
        assert_has_its_text(pd.read_csv(io.StringIO(run(capfd, *command)[0])))


def test_a_kept_column_is_whole_even_where_it_varies_or_has_no_answers():
    frame = table([("a", "v", "x"), ("a", "w", "y"), ("b", "v", None)])
    data = cp.read(frame.assign(confidence=["low", "high", "none"]), keep=["confidence"])
    assert cp.fit(data, "majority-vote").to_frame()["confidence_kept"].tolist() == [
        "high | low",
        "none",
    ]
    assert "varies" in " ".join(data.notes)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mturk_reject_column.csv", {"keep": "Input.text"}),
        ("label_studio_reviews.json", {"keep": "data.text"}),
        ("doccano.zip", {"keep": "text"}),
        ("keyed_worker_map.json", {"keep": "text.body"}),
        ("wide_side_numbers.csv", {"keep": "Rating", "wide": ["Quality 1", "Quality 2"]}),
    ],
)
def test_any_layout_keeps_columns(name, options):
    (cells,) = cp.read(FILES / name, **options).kept.values()
    assert [cell[-1] for cell in cells[:4]] == [*"1234"]


def test_all_questions_make_one_table(tmp_path, capfd):
    files = sorted(FILES.glob("file_per_worker_r*.csv"))
    options = [*files, "--worker", "file", "--model", "majority-vote"]
    whole = pd.read_csv(io.StringIO(run(capfd, "fit", *options, "--question", "all")[0]))
    assert whole["question"].unique().tolist() == ["shape", "colour", "finish"]
    one = pd.read_csv(io.StringIO(run(capfd, "fit", *options, "--question", "colour")[0]))
    assert whole.set_index("question").loc["colour"].reset_index(drop=True).equals(one)
    assert run(capfd, "review", *options, "--question", "all")[0].startswith("question,item,")
    assert (
        main([*map(str, ["fit", *options, "--question", "all", "--save", tmp_path / "x.nc"])]) == 2
    )


def test_inspect_says_how_a_file_is_read(capfd):
    assert run(capfd, "inspect", FILES / "appen_full.csv")[0].splitlines() == [
        "8 answers, 4 items, 2 workers, 3 classes, gold on 1 item",
        "classes: 'blue', 'green', 'red'",
        "columns of Appen: item '_unit_id'; worker '_worker_id'; label 'label'",
        "first answers: '901' by '71': 'red'; '901' by '72': 'red'; '902' by '71': 'blue'",
        "Dropped 4 answers that Appen marks 'tainted'.",
    ]


def test_a_worker_without_answers_can_be_asked(capfd):
    out = run(capfd, "next", FILES / "idle_worker.csv", "--among", "idle")[0]
    assert set(pd.read_csv(io.StringIO(out))["worker"]) == {"idle"}


def test_unnamed_workers_are_an_exchangeable_crowd(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=600)
    said = np.where(rng.random((600, 5)) < 0.6, truth[:, None], rng.integers(3, size=(600, 5)))
    fit = cp.fit(cp.read(pd.DataFrame({"label": said.tolist()})))
    # The posterior of the process above, in which an answer is right 0.6 + 0.4 / 3 of the time.
    exact = 5.5 ** (said[:, :, None] == np.arange(3)).sum(axis=1)
    assert abs(fit.probabilities - exact / exact.sum(axis=1, keepdims=True)).mean(axis=None) < 0.04
    for asking in (lambda: fit.workers, lambda: cp.audit(fit)):
        with pytest.raises(cp.InputError, match="do not say who gave which answer"):
            asking()
    assert "unnamed" in str(fit.diagnose())
    assert sorted(cp.explain(fit, [0])["answer"].dropna()) == sorted(said[0])
    assert fit.join(pd.DataFrame({"x": range(600)}))["label"].equals(fit.labels)
    assert fit.predict(pd.DataFrame({"label": [[2, 2, 1]]})).idxmax(axis=1).tolist() == [2]
    cp.report(fit, tmp_path / "page.html")


def test_results_join_a_table_whose_names_pandas_parsed(tmp_path):
    (path := tmp_path / "x.csv").write_text("id,worker,label\n010,v,a\n9,v,b\n010,w,a\n")
    fit = cp.fit(cp.read(path, item="id"), "majority-vote")
    own = pd.read_csv(path).set_axis([7, 7, 3])
    for source in (own, own.set_index("id"), own.rename(columns={"id": "item"}), path):
        assert fit.join(source)["label_fit"].tolist() == ["a", "b", "a"]
    assert fit.join(own)[own.columns].equals(own)
    with pytest.warns(cp.DataWarning, match="1 row: '5'"):
        assert fit.join(pd.DataFrame({"n": [5, 9.0]}), item="n")["label"].isna().tolist() == [
            True,
            False,
        ]
    for other, message in (
        (pd.DataFrame({"id": [1]}), "No item"),
        (pd.DataFrame({"x": range(20)}), "No column"),
    ):
        with pytest.raises(cp.InputError, match=message):
            fit.join(other)
    with pytest.raises(cp.InputError, match="'007', '7'"):
        cp.fit(table([("007", "v", "a"), ("7", "v", "b")]), "majority-vote").join(
            pd.DataFrame({"item": [7]})
        )


def test_results_join_by_levels_or_by_row(chats):
    fit = cp.fit(cp.read(io.StringIO(chats.to_csv()), item=LEVELS, keep="text"), "majority-vote")
    assert (
        fit.join(chats)["label_fit"].tolist()
        == fit.to_frame().set_index("text")["label"][chats["text"]].tolist()
    )
    wide = pd.DataFrame({"ann": [*"abba"], "bob": [*"abba"]})
    assert cp.fit(wide, "majority-vote").join(wide)["label"].tolist() == [*"abba"]


def test_an_item_of_thousands_of_answers_is_explained_by_each_alone():
    rng = np.random.default_rng(0)
    said = rng.integers(2, size=(3, 600))
    fit = cp.fit(cp.read(said), "one-coin", method="em", max_iter=3)
    rows = cp.explain(fit, [0])
    top, second = np.sort(fit.probabilities.loc[0])[::-1] + 1e-9
    assert rows["weight"].sum() == pytest.approx(np.log(top / second), abs=0.02)
    answers = rows[rows["source"] == "answer"]
    assert len(answers) == 600
    accuracy = fit.workers["accuracy"][answers["worker"]].to_numpy()
    alone = answers["votes"] * np.log(accuracy / (1 - accuracy))  # its log likelihood ratio
    assert np.corrcoef(alone, answers["weight"])[0, 1] > 0.99


def test_few_answers_cannot_call_for_huge_tables():
    frame = table([(n // 3, n % 3000, n // 3 % 200) for n in range(9000)])
    with pytest.raises(cp.InputError, match="limit of 40,000,000"):
        cp.fit(frame, "dawid-skene")


def test_new_items_of_several_levels_are_predicted_from_features(chats):
    features = chats[LEVELS].drop_duplicates().assign(x=lambda x: x["turn"] % 3)
    fit = cp.fit(cp.read(chats, item=LEVELS, features=features), "raykar", max_iter=2)
    for new in (features[:4], chats.merge(features[:4])):
        assert fit.predict(new).index.tolist() == [(0, turn) for turn in range(4)]


@pytest.mark.parametrize(
    "said", ["candidates\nb,1,кот,x|y\na,2,пёс,y", "p_x,p_y\nb,1,кот,.5,.5\na,2,пёс,0,1"]
)
def test_a_table_with_a_row_an_item_keeps_columns_in_any_encoding(tmp_path, capfd, said):
    (path := tmp_path / "x.csv").write_bytes(f"item,size,text,{said}\n".encode("cp1251"))
    reader = cp.read_partial if "|" in said else cp.read_distributions
    data = reader(path, encoding="cp1251", keep=["text"])
    assert dict(zip(data.items, data.kept["text"], strict=True)) == {"b": "кот", "a": "пёс"}
    assert "1 feature" in run(capfd, "inspect", path, "--encoding", "cp1251", "--keep", "text")[0]
