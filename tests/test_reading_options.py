"""Lists and maps of answers, a file a worker, several questions, times, and what is refused."""

import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest
from helpers import table
from hypothesis import given
from hypothesis import strategies as st
from saving import rows_of, saved, typed, workbook

import crowdppl as cp
from crowdppl.io.formats import streams

ANSWERS = [("a", "v", "x"), ("a", "w", "y"), ("b", "w", "y"), ("c", "u", "x"), ("c", "w", "x")]


def read(text, **options):
    return cp.read(io.StringIO(text), **options)


def nested(rows, shape):
    def record(own):
        people, said = own["worker"].tolist(), own["label"].tolist()
        return {
            "lists": {"annotators": people, "annotations": said},
            "joined": {"annotators": ",".join(people), "annotations": ", ".join(said)},
            "map": {"annotations": dict(zip(people, said, strict=True))},
            "records": {"label": "?", "work": own[["worker", "label"]].to_dict("records")},
        }[shape]

    return pd.DataFrame([{"uid": item} | record(own) for item, own in table(rows).groupby("item")])


@pytest.mark.parametrize("shape", ["lists", "joined", "map", "records"])
@given(
    said=st.dictionaries(
        st.tuples(st.sampled_from("abcd"), st.sampled_from("uvw")), st.sampled_from("xy")
    ),
    suffix=st.sampled_from(["csv", "jsonl", "json", "parquet"]),
)
def test_a_record_an_item_gives_the_long_tables_rows(tmp_path_factory, shape, said, suffix):
    rows = sorted((*pair, x) for pair, x in ({x[:2]: x[2] for x in ANSWERS} | said).items())
    frame = nested(rows, shape)
    assert rows_of(cp.read(frame)) == rows
    assert rows_of(cp.read(saved(frame, tmp_path_factory.mktemp("x") / f"x.{suffix}"))) == rows


def test_a_map_of_many_workers_is_not_spread_over_columns():
    records = {
        f"i{n}": {"text": "t", "votes": {f"w{n}": 1, f"w{n + 1}": n % 2}} for n in range(300)
    }
    data = read(json.dumps(records))
    assert (data.n_answers, data.n_workers, data.classes.tolist()) == (600, 301, ["0", "1"])


def test_lists_that_do_not_pair_up_are_refused():
    with pytest.raises(cp.InputError, match=r"Row 3 .* 2 workers and 1 answer"):
        read('item,raters,votes\na,"[1, 2]","[0, 1]"\nb,"[1, 2]",[0]\n')


def test_a_comma_in_a_workers_name_makes_no_list():
    assert read('item,worker,label\na,"Lee, Ann",x\n').workers.tolist() == ["Lee, Ann"]


def test_json_in_a_cell_is_reached_by_a_dotted_name():
    frame = table(ANSWERS)
    frame["out"] = [json.dumps({"verdict": x, "why": "so"}) for x in frame.pop("label")]
    assert rows_of(read(frame.to_csv(index=False), label="out.verdict")) == ANSWERS
    with pytest.raises(cp.InputError, match=r"label='out.verdict'"):
        read(frame.to_csv(index=False), label="out")


def test_unnamed_workers_each_have_a_whole_vote():
    lists = pd.DataFrame({"item": [*"ab"], "label": [["x", "x", "y"], ["y"]]})
    long = lists.explode("label")
    for data in (cp.read(lists), cp.read(long, worker=False)):
        assert (data.vote_counts().tolist(), data.notes) == ([[2, 1], [0, 1]], ())
        assert len(data.to_frame()) == 4


def test_a_worker_is_named_by_a_file_a_folder_or_a_sheet(tmp_path):
    own = {who: x[["item", "label"]] for who, x in table(ANSWERS).groupby("worker")}
    files = [saved(x, tmp_path / f"{who}.csv") for who, x in own.items()]
    assert rows_of(cp.read(files, worker="file")) == ANSWERS
    assert rows_of(cp.read(tmp_path, worker="file")) == ANSWERS
    sheets = {who: [["Item", "Label"], *x.to_numpy().tolist()] for who, x in own.items()}
    assert rows_of(cp.read(workbook(tmp_path / "job.xlsx", **sheets), worker="sheet")) == ANSWERS
    for who, rows in own.items():
        (tmp_path / "by" / who).mkdir(parents=True)
        saved(rows, tmp_path / "by" / who / "labels.csv")
    with pytest.raises(cp.InputError, match="'folder'"):
        cp.read(tmp_path / "by", worker="file")
    assert rows_of(cp.read(tmp_path / "by", worker="folder")) == ANSWERS
    with_column = typed(tmp_path, "item,file,label\na,v,x\n")
    assert cp.read(with_column, worker="file").workers.tolist() == ["v"]


FORM = pd.DataFrame(
    [
        ("a", "v", "big", "red", "T"),
        ("a", "w", "tiny", "red", "T"),
        ("b", "v", "tiny", "blue", "U"),
        ("b", "w", "tiny", "red", "U"),
    ],
    columns=["item", "worker", "size", "colour", "text"],
)
LONG_FORM = FORM.melt(["item", "worker", "text"], var_name="question", value_name="label")
GOLD = pd.DataFrame({"item": ["a", "b"], "size": ["big", None], "colour": [None, "blue"]})


@pytest.mark.parametrize("form", [FORM, LONG_FORM])
@pytest.mark.parametrize("gold", [GOLD, GOLD.melt("item", var_name="question", value_name="gold")])
def test_each_question_gets_its_own_answers_and_gold(form, gold):
    found = cp.read_questions(form, gold=gold)
    assert set(found) == {"size", "colour"}
    assert (found["size"].gold.tolist(), found["colour"].gold.tolist()) == ([0, -1], [-1, 0])
    for name, data in found.items():
        assert data.to_frame()["label"].tolist() == FORM[name].tolist()
        assert cp.read(form, question=name, gold=gold).same_answers(data)
    assert list(cp.read_questions(form, ["size"])) == ["size"]
    with pytest.raises(cp.InputError, match="does not say which"):
        cp.read_questions(form, gold={"a": "big"})


@pytest.mark.parametrize(
    ("times", "days"),
    [
        (["3", "1.5"], [3, 1.5]),
        (["1970-01-03T12:00:00Z", "1970-01-02"], [2.5, 1]),
        (["13/01/1970", "02/01/1970"], [12, 1]),
        (["1/13/1970 12:00:00", "1/2/1970 00:00:00"], [12.5, 1]),
        (["03.01.1970", "02.01.1970"], [2, 1]),
        (["Sat Jan 03 04:00:00 PST 1970", "Fri Jan 02 05:00:00 PDT 1970"], [2.5, 1.5]),
        (["1970/01/03 2:00:00 PM GMT+2", "1970/01/02 2:00:00 AM GMT+2"], [2.5, 1]),
        (pd.to_datetime(["1970-01-03", "1970-01-02"]), [2, 1]),
    ],
)
def test_times_go_with_their_answers_and_tell_the_last(times, days):
    frame = table([("a", "v", "x"), ("a", "v", "y")]).assign(day=times)
    assert cp.read(frame, time="day").to_frame().set_index("label")["time"].to_dict() == dict(
        zip("xy", days, strict=True)
    )
    assert cp.read(frame, time="day", repeats="last").to_frame()["label"].tolist() == ["x"]


@pytest.mark.parametrize(
    ("time", "message"), [("01/02/2025", "day or the month"), ("soon", "no date"), ("", "no 'day'")]
)
def test_an_unclear_time_is_refused(time, message):
    with pytest.raises(cp.InputError, match=message):
        cp.read(table([("a", "v", "x")]).assign(day=time), time="day")


def judged(heading, values):
    index = pd.MultiIndex.from_product(
        [range(12), ["v", "w"], values], names=["item", "judge", heading]
    )
    frame = index.to_frame(index=False)
    return frame.assign(label=np.random.default_rng(0).choice(["good", "bad"], len(frame)))


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("model", ["gpt", "llama", "qwen", "phi"]),
        ("bot", ["A", "B"]),
        ("turn", [1, 2, 3]),
        ("x", ["a", "b"] * 3),
    ],
)
def test_items_that_pass_for_repeats_are_refused(heading, values):
    frame = judged(heading, values)
    with pytest.raises(
        cp.InputError, match=rf"'{heading}' tells them apart.*--item item,{heading}"
    ):
        cp.read(frame)
    with pytest.raises(cp.InputError, match="tells them apart"):
        cp.read_tags(frame.rename(columns={"label": "tags"}))
    assert cp.read(frame, repeats="share").n_items == 12


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("run", ["a", "b"]),
        ("k", [1, 2, 3]),
        ("x", ["run 1", "run 2"]),
        ("at", ["2025-01-01", "2025-01-02"]),
        ("run_id", [1, 2]),
    ],
)
def test_a_time_or_a_runs_number_leaves_repeats(heading, values):
    frame = judged(heading, values)
    frame["sure"] = np.random.default_rng(1).choice(["high", "low"], len(frame))
    frame["why"] = [f"reason {n}" for n in range(len(frame))]
    assert "repeated answers" in cp.read(frame).notes[0]


def test_one_item_of_hundreds_of_answers_beside_its_real_name():
    frame = table([("job", n % 5, "xy"[n % 2]) for n in range(300)]).assign(ref=np.arange(300) // 5)
    with pytest.raises(cp.InputError, match=r"--item ref\)"):
        cp.read(frame)


@pytest.mark.parametrize("scale", [100, 1])
def test_real_numbers_are_no_classes(scale):
    values = np.random.default_rng(0).integers(0, 3000, 1200) / scale
    with pytest.raises(cp.InputError, match="measurements"):
        cp.read(table([(n // 6, n % 6, x) for n, x in enumerate(values)]))
    codes = table([(n // 3, n % 3, f"{n // 12}.1") for n in range(1200)])
    assert cp.read(codes).n_classes == 100


@pytest.mark.parametrize(
    "both", ["x|y", "x, y", '["x", "y"]', "['x' 'y']", '{"choices": ["x", "y"]}']
)
@pytest.mark.parametrize("first", [0, 600])
def test_several_choices_are_no_class(both, first):
    labels = ["x", "y"] * (first // 2) + [both, both, "x", "y"] * 100
    frame = table([(n // 2, n % 2, x) for n, x in enumerate(labels)])
    with pytest.raises(cp.InputError, match=r"several choices.*read_tags"):
        cp.read(frame)
    assert cp.read(frame, classes=["x", "y", both]).n_classes == 3


def test_a_file_that_unpacks_to_too_much_is_refused_before_it_is_held(monkeypatch):
    monkeypatch.setattr(streams, "CHEAP_BYTES", 2**20)
    with pytest.raises(cp.InputError, match="times its size"):
        cp.read(io.BytesIO(gzip.compress(b"item,worker,label\n" + b"a,v,x\n" * 10**6)))
    sound = "item,worker,label\n" + "".join(f"{n},v,x\n" for n in range(3 * 10**5))
    assert cp.read(io.BytesIO(gzip.compress(sound.encode(), 1))).n_items == 3 * 10**5


def test_chatbots_with_uneven_numbers_of_runs_are_no_repeats():
    frame = judged("model", [*"ABCD"]).merge(pd.DataFrame({"run": range(3)}), how="cross")
    with pytest.raises(cp.InputError, match="'model' tells them apart"):
        cp.read(frame.sample(frac=0.8, random_state=0))


def test_pairs_of_a_worker_and_a_label_column():
    text = "text,annotator1,label1,annotator2,label2\na,v,x,w,y\nb,w,y,,\nc,u,x,w,x\n"
    assert rows_of(read(text)) == ANSWERS


def test_listed_records_without_workers_are_unnamed():
    records = [{"id": "a", "experts": [{"fluency": 1}, {"fluency": 2}, {"fluency": 2}]}]
    assert read(json.dumps(records), label="experts.fluency").vote_counts().tolist() == [[1, 2]]


def test_lists_of_shares_are_no_answers():
    with pytest.raises(cp.InputError, match="sum to 1"):
        cp.read(pd.DataFrame({"item": [1, 2], "label": [[0.7, 0.3], [0, 1]]}))


@pytest.mark.parametrize("separator", ["\t", " "])
def test_advice_on_a_table_without_a_header_beside_its_gold(separator):
    rng = np.random.default_rng(0)
    rows = [
        (f"A{w}Z", n, rng.integers(2), n % 2) for n in range(40) for w in rng.permutation(9)[:4]
    ]
    text = pd.DataFrame(rows).to_csv(sep=separator, header=False, index=False)
    with pytest.raises(cp.InputError, match=r"\(--no-header --item 2 --worker 1 --label 3\)"):
        read(text)
    assert read(text, header=False, item=2, worker=1, label=3).n_answers == 160


def test_a_survey_with_questions_about_its_respondents():
    answers = np.random.default_rng(0).choice(["x", "y"], (12, 3))
    form = pd.DataFrame(answers, columns=["Q one", "Q two", "Q three"])
    about = {"Timestamp": "1/1/2025 10:00:00", "Age": [20, 30, 40] * 4, "Name": [*"abcdefghijkl"]}
    text = pd.concat([pd.DataFrame(about), form], axis=1).to_csv(index=False)
    with pytest.raises(cp.InputError, match=r"--wide 'Q one,Q two,Q three' --worker Timestamp"):
        read(text, wide=True, worker="Timestamp")
    data = read(text, wide=list(form), worker="Timestamp")
    assert (data.n_items, data.n_workers, data.notes) == (3, 12, ())
    for source in (
        text,
        form.assign(Timestamp=about["Timestamp"]).iloc[:, ::-1].to_csv(index=False),
    ):
        with pytest.raises(cp.InputError, match=r"--wide.* --worker Timestamp"):
            read(source)


def test_a_row_of_small_numbers_is_no_second_header():
    assert read("1,2,3\n3,1,2\n", header=False, item=1, worker=2, label=3).n_answers == 2


def test_labels_beside_confidences_are_not_all_workers():
    frame = pd.DataFrame(
        {"ann": [*"xyxy"], "ann_sure": [*"1212"], "bob": [*"xyyy"], "bob_sure": [*"2212"]}
    )
    with pytest.raises(cp.InputError, match="groups"):
        cp.read(frame, wide=True)


def test_the_records_of_two_files_do_not_merge_by_their_numbers():
    def split(text):
        return io.StringIO(json.dumps({"1": {"text": text, "annotations": {"v": "x", "w": "y"}}}))

    with pytest.raises(cp.InputError, match=r"different data .*'text'"):
        cp.read([split("train"), split("dev")])
    assert cp.read([split("train"), split("dev")], item="text").n_items == 2
    lists = pd.DataFrame({"label": [["x", "y"], ["y"]]})
    assert cp.read([lists, lists]).vote_counts().tolist() == [[1, 1], [0, 1]] * 2
