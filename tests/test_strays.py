"""Raw output of language models: what is merged, what is refused, and what is a rare class."""

import json

import pytest
from helpers import table
from hypothesis import given
from hypothesis import strategies as st
from saving import rows_of

import crowdppl as cp
from crowdppl.io.readers.new_items import read_like


def judged(*odd, classes=("positive", "negative")):
    """Sixty clean answers, and then each odd one on an item of its own."""
    rows = [(f"i{i}", f"w{j}", classes[i % len(classes)]) for i in range(20) for j in range(3)]
    return table(rows + [(f"i{i}", "late", label) for i, label in enumerate(odd)])


DRESSES = ["{}.", "**{}**", '"{}"', "`{}`", "_{}_", " {} ", "Label: {}", "['{}']"]


@given(st.lists(st.sampled_from(DRESSES), min_size=1, max_size=3), st.booleans())
def test_a_dressed_label_is_its_class(dresses, with_classes):
    label = "Positive"
    for dress in dict.fromkeys(dresses):
        label = dress.format(label)
    data = cp.read(judged(label), classes=["negative", "positive"] if with_classes else None)
    assert data.same_answers(cp.read(judged("positive")))
    assert data.notes == (f"Read {label!r} as 'positive' in 1 answer.",)


@pytest.mark.parametrize(
    "stray",
    [
        *("ERROR 429", "error", "RateLimitError: slow down", "Request timed out", "#N/A"),
        *("I'm sorry, I can't help with that.", "The sentiment of this review is positive"),
        *("posi", "n", "postive", "positive!", "positive/negative", "Sentiment: positive"),
    ],
)
def test_a_stray_is_refused_until_a_rule_resolves_it(stray):
    with pytest.raises(cp.InputError, match=r"looks like .*mapping=.*unknown='drop'"):
        cp.read(judged(stray))
    assert cp.read(judged(stray), unknown="keep").n_classes == 3
    for options in ({"unknown": "drop"}, {"mapping": {stray: None}}):
        data = cp.read(judged(stray), **options)
        assert rows_of(data) == rows_of(cp.read(judged()))
        assert [note.split()[0] for note in data.notes] == ["Dropped"]
    mended = cp.read(judged(stray), mapping={stray: "negative"})
    assert mended.same_answers(cp.read(judged("negative")))


def test_an_error_is_no_class_however_common():
    failed = table([(f"i{i}", f"v{j}", "ERROR 429") for i in range(15) for j in range(2)])
    with pytest.raises(cp.InputError, match="looks like an error"):
        cp.read([judged(), failed])


@pytest.mark.parametrize(
    ("classes", "rare"),
    [
        (("positive", "negative"), "neutral"),
        (("positive", "negative"), "very positive"),
        (("relevant", "spam"), "irrelevant"),
        (("spam", "unsure"), "not spam"),
        (("class_10", "class_11"), "class_1"),
        (("type A", "type B"), "type C"),
        (("A", "B"), "A+"),
        (("AB", "O"), "A"),
        (("C", "Java"), "C++"),
        (("*", "**"), "***"),
        (("1", "10"), "-1"),
        (("5", "10"), ".5"),
        (("no error", "unsure"), "error"),
        (("comedy", "drama"), "terror"),
    ],
)
def test_a_rare_class_stays_even_when_unknown_labels_are_dropped(classes, rare):
    assert rare in cp.read(judged(rare, classes=classes), unknown="drop").classes


def test_a_similar_name_on_which_workers_agree_is_a_class():
    agreed = table([("x", "v", "cat"), ("x", "w", "cat")])
    assert cp.read([judged(classes=("cattle", "dog")), agreed]).n_classes == 3


def test_a_tiny_class_is_never_silent():
    data = cp.read(judged("banana"))
    assert any("rare class 'banana' (1 answer" in note for note in data.notes)
    assert "'NA' as a class among numbers" in cp.read(judged("NA", classes="12")).notes[0]


def test_free_text_is_told_from_classes_below_the_limit_too():
    remarks = table([(i, "w", f"remark {i}") for i in range(100)])
    with pytest.raises(cp.InputError, match=r"free text.*--label"):
        cp.read(remarks)
    many = table([(i, "v", f"failed, request {i}") for i in range(3000)])
    assert cp.read([judged(), many], classes=["positive"], unknown="drop").n_answers == 30


def test_gold_and_new_answers_follow_the_same_rules():
    options = {"mapping": {"pos": "positive", "n/a": None}, "unknown": "drop"}
    fitted = cp.read(judged("POS"), gold={"i1": "pos"}, **options)
    assert fitted.classes[fitted.gold[1]] == "positive"
    assert json.loads(json.dumps(fitted.axes.to_record()))["facts"]["reader"] == fitted.axes.reader
    new = table([("x", at, label) for at, label in enumerate(["Pos.", "N/A", "nega", "Negative."])])
    assert [row[2] for row in rows_of(read_like(fitted, new))] == ["positive", "negative"]
    strict = cp.read(judged())
    with pytest.raises(cp.InputError, match="has not seen the class 'nega'"):
        strict.align(read_like(strict, new[2:]))


def test_tags_follow_them_too():
    frame = judged("positive|ERROR 429", "neg|**positive**").rename(columns={"label": "tags"})
    with pytest.raises(cp.InputError, match="tag 'ERROR 429' looks like an error"):
        cp.read_tags(frame, mapping={"neg": "negative"})
    data = cp.read_tags(frame, mapping={"neg": "negative"}, unknown="drop")
    assert data.label[data.worker == 0].tolist() == [[0, 1], [1, 1]]
    assert read_like(data, frame[-2:]).label.tolist() == [[0, 1], [1, 1]]


@pytest.mark.parametrize("failure", ["Request timed out", "I'm not able to help with that."])
def test_an_outage_is_no_class_though_every_judge_agrees(failure):
    failed = table([(f"x{i}", f"w{j}", failure) for i in range(50) for j in range(3)])
    with pytest.raises(cp.InputError, match="looks like an error"):
        cp.read([judged(), failed])
    assert cp.read([judged(), failed], unknown="drop").n_answers == 60


@pytest.mark.parametrize("label", ["error", "I can't tell", "none of the above"])
def test_an_odd_class_on_which_workers_agree_stays(label):
    agreed = table([("x", worker, label) for worker in "vw"])
    assert label in cp.read([judged(), agreed]).classes


def test_a_failed_call_does_not_say_that_no_tag_applies():
    frame = judged("ERROR 429").rename(columns={"label": "tags"})
    assert cp.read_tags(frame, unknown="drop").n_answers == 60
