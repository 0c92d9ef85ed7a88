"""Spans, texts, boxes and masks: odd files, and verbs that were first made for classes."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT

import crowdppl as cp
from crowdppl.__main__ import main
from crowdppl.io.readers.any_kind import task_of
from crowdppl.models.base import GENERATIVE
from crowdppl.models.catalogue import CATALOGUE

pytestmark = pytest.mark.filterwarnings("ignore::crowdppl.DataWarning")

EXAMPLES = {
    "spans": cp.read_spans,
    "texts": cp.read_texts,
    "boxes": cp.read_boxes,
    "outlines": cp.read_masks,
}


def csv(header, *rows, workers="xyz"):
    """Each row is given by each worker, who is the first column."""
    return io.StringIO("\n".join([header, *(f"{w},{row}" for w in workers for row in rows)]))


def studio(data, *regions):
    result = [{"from_name": "label", "type": "labels", **x} for x in regions]
    annotations = [{"id": at, "completed_by": at, "result": result} for at in (1, 2, 3)]
    return io.StringIO(json.dumps([{"id": 1, "data": data, "annotations": annotations}]))


def quoting(start, end, text, field="text"):
    return {"to_name": field, "value": {"start": start, "end": end, "text": text, "labels": ["X"]}}


def spans_of(source):
    return cp.fit(cp.read_spans(source), "token-vote").labels.tolist()


@pytest.mark.parametrize(
    ("text", "given", "start"),
    [
        ("😀😀 Bob Bob", 5, 3),
        ("😀😀 Bob Bob", 3, 3),
        ("😀😀 Bob Bob", 9, 7),
        ("a\r\n\r\nBob", 3, 5),
    ],
)
def test_a_span_lies_on_the_words_that_it_quotes(text, given, start):
    source = studio({"text": text}, quoting(given, given + 3, "Bob"))
    assert spans_of(source) == [[(start, start + 3, "X")]]


def test_a_link_is_not_the_text_that_was_marked():
    data = cp.read_spans(studio({"text": "https://a.org/1.txt"}, quoting(40, 43, "Bob")))
    assert data.text is None
    assert data.to_frame()["start"].tolist() == [40] * 3


def test_spans_in_two_texts_of_a_task_are_not_pooled():
    regions = quoting(0, 3, "Bob"), quoting(4, 7, "sat", "reply")
    with pytest.raises(cp.InputError, match="several texts of a task: 'reply', 'text'"):
        cp.read_spans(studio({"text": "Bob ran", "reply": "Ann sat"}, *regions))


def test_tags_in_lower_case():
    rows = (f"a,{at},{tag}" for at, tag in enumerate(["b-per", "i-per", "o", "b-loc"]))
    assert spans_of(csv("worker,item,position,label", *rows)) == [[(0, 2, "per"), (3, 4, "loc")]]


@pytest.mark.parametrize("comma", [",", ", "])
def test_texts_keep_their_rows_past_blank_lines(comma):
    text = "item,worker,start,end,label,text\na,x,0,3,X,Bob ran\n\nb,x,4,7,X,saw Ann\n\n"
    fit = cp.fit(cp.read_spans(io.StringIO(text.replace(",", comma))), "token-vote")
    assert fit.to_frame()["text"].to_dict() == {"a": "Bob", "b": "Ann"}


def test_a_table_whose_cells_end_in_tags_is_not_conll():
    with pytest.raises(cp.InputError, match="has no spans"):
        cp.read_spans(csv("worker,item,tags", "a,B-PER I-PER O"))


def test_nobody_marked_any_span(tmp_path):
    fit = cp.fit(cp.read_spans(csv("worker,item,start,end,label", "a,,,", "b,,,")))
    assert fit.labels.to_dict() == {"a": [], "b": []}
    assert cp.review(fit).empty
    cp.report(fit, tmp_path / "report.html")


def test_the_command_writes_items_without_spans(tmp_path):
    source, out, saved = (str(tmp_path / name) for name in ("in.csv", "out.csv", "fit.nc"))
    rows = "a,,,,2020", "b,0,3,7,2021", "b,5,8,7,2021", "c,,,,2022"
    (tmp_path / "in.csv").write_text(csv("worker,item,start,end,label,year", *rows).read())
    main(["fit", source, "--spans", "--keep", "year", "--out", out, "--save", saved])
    written = pd.read_csv(out, dtype=str, keep_default_na=False).drop(columns="probability")
    assert [*map(",".join, written.to_numpy())] == [*rows]
    main(["predict", saved, source, "--out", out])
    assert pd.read_csv(out)["item"].tolist() == [*"abbc"]


def test_polygons_in_shares_of_the_image():
    table = "worker,item,polygon", "a,.1 .2 .9 .2 .9 .6 .1 .6"
    expected = np.zeros((10, 20), bool)
    expected[2:6, 2:18] = True
    assert np.array_equal(cp.fit(cp.read_masks(csv(*table), size=(10, 20))).labels["a"], expected)
    with pytest.raises(cp.InputError, match=r"Row 2 .* shares of the image, so pass size="):
        cp.read_masks(csv(*table))


def test_boxes_by_their_centres():
    data = cp.read_boxes(csv("worker,item,x_center,y_center,width,height", "a,.5,.4,.2,.6"))
    np.testing.assert_allclose(cp.fit(data, "box-vote").labels["a"], [[0.4, 0.1, 0.6, 0.7]])


def test_spellings_of_a_class_of_masks_are_one_class():
    table = pd.DataFrame({"item": "a", "worker": [*"xyz"], "label": ["car", "Car", "CAR"]})
    fit = cp.fit(cp.read_masks(table.assign(polygon="0 0 4 0 4 4 0 4")))
    assert fit.to_frame()["area"].tolist() == [16]


def test_what_the_workers_were_shown_is_not_their_answer():
    table = pd.DataFrame(
        {"item": 1, "worker": [*"xyz"], "text": "hola", "mine": ["hi", "hi", "yo"]}
    )
    with pytest.raises(cp.InputError, match="answer='mine'"):
        cp.read_texts(table)
    assert cp.fit(cp.read_texts(table, answer="text")).labels[1] == "hola"
    assert cp.fit(cp.read_texts(table.drop(columns="mine"))).labels[1] == "hola"


def test_a_coco_file_names_its_flags(tmp_path, capsys):
    content = {"images": [{"id": 1}], "annotations": [{"image_id": 1, "bbox": [0, 0, 1, 1]}]}
    (tmp_path / "a.json").write_text(json.dumps(content))
    main(["fit", str(tmp_path / "a.json")])
    assert "--boxes" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("places", "flag"), [("x0,y0,x1,y1", "--boxes"), ("start,end,page,line", "--spans")]
)
def test_labels_with_places_name_the_flag_that_reads_those(places, flag):
    table = csv(f"worker,item,label,{places}", "a,car,0,1,5,5", "a,bus,0,1,5,5")
    with pytest.warns(cp.DataWarning, match=flag):
        assert task_of(pd.read_csv(table)) == "single-label"


@pytest.mark.parametrize("name", EXAMPLES)
def test_verbs_that_a_kind_lacks_say_so(name):
    fit = cp.fit(data := EXAMPLES[name](ROOT / "examples" / f"{name}.csv"))
    verbs = cp.audit, cp.next_labels, cp.class_shares, cp.drift
    for verb in (*verbs, lambda x: cp.explain(x, data.items[0]), lambda x: cp.fit(data, init=x)):
        with pytest.raises(cp.InputError, match="for classes or tags"):
            verb(fit)
    with pytest.raises(cp.InputError, match=f"NumPyro function cannot be fitted to {data.task}"):
        cp.fit(data, lambda data: None)
    if name in {"texts", "outlines"}:
        with pytest.raises(cp.InputError, match=f"such as: {GENERATIVE[data.task]}"):
            fit.draw_truth(2)
    if name == "texts":
        bars = cp.plots.uncertainty(fit)[1].patches
        np.testing.assert_allclose(min(x.get_width() for x in bars), 1 - fit.truth.doubt.max())


def test_the_suggested_models_are_generative():
    for names in GENERATIVE.values():
        assert all(CATALOGUE[name]().is_generative for name in names.split(", "))


def test_draws_of_boxes_follow_the_fit():
    gold = {"street00": [[1, 2, 30, 40]]}
    data = cp.read_boxes(ROOT / "examples/boxes.csv", gold=gold)
    fit = cp.fit(data, cp.models.BoxDetection(threshold=0))
    draws = fit.draw_truth(60)
    assert draws.shape == (data.n_items, 60)
    assert all(x.tolist() == gold["street00"] for x in draws.loc["street00"])
    totals = draws.map(len).sum()
    # A box's probability also asks that it lies near its object, so more are real.
    assert 0.98 < totals.mean() / fit.to_frame()["probability"].sum() < 1.2
    assert totals.std() > 1
    assert all(map(np.array_equal, fit.draw_truth(2)[1], fit.draw_truth(2)[1]))


def test_draws_of_a_mask_follow_bayes_rule():
    marks = np.array([[1, 1, 1, 1, 0, 0], [0, 0, 1, 1, 1, 1]], bool)
    table = pd.DataFrame({"item": "a", "worker": [*"xy"], "mask": [*marks[:, None]]})
    fit = cp.fit(cp.read_masks(table), "staple")
    hit, pass_ = (fit.posterior.draws[x][0, :, :, None] for x in ("sensitivity", "specificity"))
    inside = 2 / 3 * np.where(marks, hit, 1 - hit).prod(axis=1)
    outside = 1 / 3 * np.where(marks, 1 - pass_, pass_).prod(axis=1)
    share = np.mean(fit.draw_truth(400).loc["a"].tolist(), axis=0)[0]
    np.testing.assert_allclose(share, (inside / (inside + outside)).mean(axis=0), atol=0.09)
