"""Texts: their words, their reader, and the methods that merge them."""

import json

import numpy as np
import pandas as pd
import pytest
from designs.texts import transcripts
from helpers import ROOT

import crowdppl as cp
from crowdppl.cli import main
from crowdppl.data.words import Words

merging = pytest.mark.parametrize("model", ["rover", "calibrated-texts"])


def one_item(*answers):
    return pd.DataFrame({"item": "i", "worker": range(len(answers)), "answer": answers})


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("“Well-known,” he said: DON\u2019T!", ["well", "known", "he", "said", "don't"]),
        ("-4 or (3.5), 5% of =1+1", ["-4", "or", "3.5", "5%", "of", "=1+1"]),
        ("東京は「晴れ」。OK", [*"東京は晴れ", "ok"]),
        ("नमस्ते दुनिया।", ["नमस्ते", "दुनिया"]),
        ("?", ["?"]),
        ("", []),
    ],
)
def test_words(text, words):
    found = Words([text])
    assert found.vocabulary[found.word].tolist() == words


def test_the_scores_by_hand():
    words, first, second = Words(["a b c d", "A b x d e.", "", ""]), [0, 2, 2], [1, 3, 0]
    np.testing.assert_allclose(words(first, second), [2 / 5, 0, 1])
    np.testing.assert_allclose(words.error_rate(second, first), [2 / 4, 0, 4])
    np.testing.assert_allclose(words.gleu(first, second), [(3 + 1) / (5 + 4 + 3 + 2), 1, 0])


@merging
@pytest.mark.parametrize(
    ("answers", "merged"),
    [
        (["Yes, the cat sat.", "Yes, a cat sits.", "No, the cat sits."], "Yes, the cat sits."),
        (["fox ran far by", "a fox ran far", "a fox um ran far by"], "a fox ran far by"),
        (["今日は晴れです。", "今日は腫れでした。", "京は晴れでした。"], "今日は晴れでした。"),
        (["Paris", "paris", "Paris", "Lyon"], "Paris"),
        (["", "", "", "um"], ""),
        (["", "Hello there."], "Hello there."),
        (["", None], ""),
    ],
)
def test_merging_keeps_spelling_and_punctuation(model, answers, merged):
    assert cp.fit(cp.read_texts(one_item(*answers)), model).labels["i"] == merged


def test_a_few_items_are_too_few_for_one_worker_to_outvote_two():
    fit = cp.fit(cp.read_texts(ROOT / "examples" / "texts.csv"))
    assert fit.labels["clip-3"] == "We counted 14 herons by the north bank."


def test_any_text_of_a_large_majority_comes_back_as_it_was_typed():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice([*"aB1 -.'(。日\n\u200b"], rng.integers(12))) for _ in range(600)]
    rows = [(at, x, texts[at + 300 * (x == at % 7)]) for at in range(300) for x in range(7)]
    fit = cp.fit(cp.read_texts(pd.DataFrame(rows, columns=["item", "worker", "answer"])))
    assert fit.labels.tolist() == [text.strip() for text in texts[:300]]


@pytest.mark.parametrize("shape", [{}, {"words": 1}, {"per_item": 2}, {"spammers": 4}], ids=str)
def test_the_default_beats_the_vote_and_the_medoid(shape):
    table, truth, _ = transcripts(items=300, **shape)
    data = cp.read_texts(table)
    wer = {x: cp.metrics.score(cp.fit(data, x), truth)["wer"] for x in (None, "rover", "medoid")}
    assert wer[None] < 0.95 * min(wer["rover"], wer["medoid"])


def test_confidence_and_error_rates_follow_the_truth():
    table, truth, rates = transcripts(items=400)
    fit = cp.fit(cp.read_texts(table))
    is_right, confidence = fit.labels == truth, fit.to_frame()["confidence"]
    assert is_right[confidence > 0.6].mean() > is_right[confidence < 0.3].mean() + 0.25
    assert np.corrcoef(fit.workers["error_rate"], rates)[0, 1] > 0.95
    assert fit.workers["error_rate_high"].iloc[0] < fit.workers["error_rate_low"].iloc[-1]


def test_paraphrases_are_selected_and_not_mixed():
    table, _, _ = transcripts(items=100)
    halves = table["answer"].str.split().map(lambda x: " ".join(x[5:] + x[:5]))
    table["answer"] = table["answer"].where(table.index % 3 > 0, halves)
    fit = cp.fit(data := cp.read_texts(table))
    assert "paraphrases" in repr(fit)
    assert fit.labels.isin(table["answer"]).all()
    assert (
        not cp.fit(data, cp.models.CalibratedTexts(merge=True)).labels.isin(table["answer"]).all()
    )


def test_digits_that_meet_by_chance_are_no_sign_of_paraphrases():
    rng = np.random.default_rng(0)
    digits = rng.integers(10, size=(200, 1, 12))
    heard = np.where(rng.random((200, 5, 12)) < 0.15, rng.integers(10, size=(200, 5, 12)), digits)
    rows = [(*at, " ".join(map(str, heard[at]))) for at in np.ndindex(200, 5)]
    table = pd.DataFrame(rows, columns=["item", "worker", "answer"])
    assert "merged word by word" in repr(cp.fit(cp.read_texts(table)))


def test_the_command_keeps_texts_that_look_like_something_else(tmp_path, capsys):
    texts = ["NA", "=1+1", "007", "null", "[1]", 'a "b",\nc', "<script>x</script>", ""]
    table = pd.DataFrame({"item": [*range(8)] * 2, "worker": np.repeat([*"ab"], 8)})
    table.assign(heard=texts * 2).to_csv(path := tmp_path / "in.csv", index=False)
    options = [str(path), "--texts", "--answer", "heard", "--out"]
    main(["fit", *options, str(tmp_path / "out.jsonl")])
    rows = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [row["answer"] for row in rows] == texts
    main(["fit", *options, str(tmp_path / "out.csv")])
    assert "'=1+1" in (tmp_path / "out.csv").read_text()
    main(["report", *options, str(tmp_path / "out.html")])
    page = (tmp_path / "out.html").read_text()
    assert "&lt;script&gt;x" in page
    assert "<script>x" not in page
    assert "alpha is <b>1.00</b>" in page


def test_the_report_marks_the_words_that_lost(tmp_path):
    cp.report(cp.fit(cp.read_texts(one_item("a b c", "a b c", "a x c"))), tmp_path / "out.html")
    marked = '<span>a </span><span class="against">x </span><span>c</span>'
    assert marked in (tmp_path / "out.html").read_text()


def test_exports_are_not_cut_into_choices(tmp_path):
    texts = ["one, two|three", "four"]
    toloka = {"INPUT:audio": "a", "OUTPUT:said": texts, "ASSIGNMENT:worker_id": [*"xy"]}
    turk = {"HITId": "a", "Answer.said": texts, "WorkerId": [*"xy"]}
    results = [[{"from_name": "said", "type": "textarea", "value": {"text": [x]}}] for x in texts]
    notes = [{"completed_by": at, "result": x} for at, x in enumerate(results)]
    (path := tmp_path / "a.json").write_text(
        json.dumps([{"id": 1, "data": {}, "annotations": notes}])
    )
    for source in (pd.DataFrame(toloka), pd.DataFrame(turk), path):
        assert cp.read_texts(source).to_frame()["answer"].tolist() == texts


def test_an_overlong_answer_is_refused_by_its_row():
    with pytest.raises(cp.InputError, match="row 1 has 100,001 characters"):
        cp.read_texts(one_item("a", "b" * 100_001))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["speech_clean", "wsa_j1", "wsa_t1"])
def test_real_texts(shared, name):
    folder = shared / "open" / name
    data = cp.read_texts(next(folder.glob("answers.*")))
    found, medoid = (
        cp.metrics.score(cp.fit(data, x), folder / "truth.csv") for x in (None, "medoid")
    )
    assert found["gleu"] > medoid["gleu"]
    assert name != "speech_clean" or found["wer"] < 0.063
