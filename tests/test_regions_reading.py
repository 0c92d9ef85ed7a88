"""Reading boxes and masks, and writing COCO."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from matplotlib.path import Path

import crowdppl as cp
from crowdppl.data import runs
from crowdppl.io.readers.any_kind import task_of

CORNERS = ["x0", "y0", "x1", "y1"]
# As pycocotools encodes the array.
PIXELS = np.zeros((40, 6), bool)
PIXELS[3:37, 1], PIXELS[30:, 2], PIXELS[:5, 3], PIXELS[7:9, 5] = True, True, True, True
ENCODED = {"size": [40, 6], "counts": "[1R1Q1]Oa1C]N"}


def boxes(*rows, **options):
    return cp.read_boxes(pd.DataFrame(rows, columns=["item", "worker", *CORNERS]), **options)


def masks(*cells, **options):
    table = pd.DataFrame({"task": "a", "worker": range(len(cells))})
    return cp.read_masks(table.assign(segmentation=np.fromiter(cells, object)), **options)


def saved(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def test_runs_agree_with_arrays():
    rng = np.random.default_rng(0)
    for density in np.linspace(0, 1, 21):
        one, other = rng.random((2, *rng.integers(1, 9, 2))) < density
        first, second = runs.from_array(one), runs.from_array(other)
        assert np.array_equal(runs.to_array(runs.union([first, second]), one.shape), one | other)
        coco = runs.to_coco(first, one.shape)
        assert np.array_equal(runs.from_coco(coco["counts"], one.shape), first)
        assert runs.iou(first, second) == (1 if not (one | other).any() else
                                           (one & other).sum() / (one | other).sum())  # fmt: skip
    assert runs.to_coco(runs.from_array(PIXELS), PIXELS.shape) == ENCODED


def test_a_polygon_holds_the_pixels_whose_centres_are_inside():
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:30, :40] + 0.5
    for _ in range(20):
        angle = np.arange(9) * 2 * np.pi / 9
        points = 15 + rng.uniform(2, 25, (9, 1)) * np.column_stack([np.cos(angle), np.sin(angle)])
        inside = Path(points).contains_points(np.column_stack([x.ravel(), y.ravel()]))
        assert np.array_equal(
            runs.to_array(runs.from_polygon(points, x.shape), x.shape).ravel(), inside
        )


def test_a_polygon_that_crosses_itself_keeps_all_that_it_encloses():
    bow_tie, twice_around = "0 0 100 100 100 0 0 100", "0 0 9 0 9 9 0 9 " * 2
    assert masks(bow_tie, twice_around).label.tolist() == [5000, 81]


def test_every_form_of_a_mask_reads_alike(tmp_path):
    square = np.zeros((6, 8), bool)
    square[1:4, 2:7] = True
    flat, counts = [2, 1, 7, 1, 7, 4, 2, 4], [13, 3, 3, 3, 3, 3, 3, 3, 3, 3, 8]
    halves = [[2, 1, 5, 1, 5, 4, 2, 4], [4, 1, 7, 1, 7, 4, 6, 4, 4, 4]]
    data = masks(
        *(square, 255 * square.astype("uint8"), square.astype(int).tolist()),
        *(flat, [flat], halves, np.reshape(flat, (4, 2)), np.reshape(flat, (4, 2)).tolist()),
        *("2 1 7 1 7 4 2 4", "2,1 7,1 7,4 2,4", json.dumps(halves)),
        {"size": [6, 8], "counts": counts},
    )
    assert data.to_frame()["segmentation"].nunique() == 1
    assert np.array_equal(cp.fit(data).labels["a"], square)
    cp.write(data.to_frame(), tmp_path / "masks.csv")
    assert np.array_equal(cp.read_masks(tmp_path / "masks.csv").parts, data.parts)


def test_drawing_nothing_is_a_vote_and_absence_is_not(tmp_path):
    text = "item,worker,x,y,width,height\na,u,1,1,4,4\nb,u,1,1,4,4\nb,v,,,,\nb,w,,,,\nc,,,,,\n"
    fit = cp.fit(cp.read_boxes(saved(tmp_path / "boxes.csv", text)), "box-vote")
    assert fit.labels.map(np.ndarray.tolist).tolist() == [[[1, 1, 5, 5]], [], []]
    assert fit.to_frame().index.tolist() == [*"abc"]
    assert cp.review(fit).index[0] == "c"
    square = "0 0 4 0 4 4 0 4"
    assert not cp.fit(masks(square, None, "", [])).labels["a"].any()
    assert cp.fit(masks(square)).labels["a"].all()


def test_odd_boxes_are_mended_and_reported():
    good = [("a", "u", at, 0, at + 1, 9) for at in range(8)]
    data = boxes(*good, good[0], ("a", "v", 5, 9, 1, 2), ("a", "w", 3, 3, 3, 8))
    assert data.label.tolist() == [8, 1, 0]
    assert data.drawing(1)[0, :4].tolist() == [1, 2, 5, 9]
    assert "1 inverted shape. Row 9" in data.notes[0]
    assert "1 flat shape. Row 10" in data.notes[1]


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda: boxes(("a", "u", 0, 0, 1, 1), ("a", "v", 0, 0, None, 1)), "Row 1 .* four finite"),
        (lambda: boxes(("a", "u", 0, 0, np.inf, 1)), "Row 0 .* four finite"),
        (lambda: boxes(("a", "u", 0, 0, 1, 1), ("a", "v", 0, "top", 1, 1)), "Row 1 .* for y0"),
        (lambda: boxes(("a", None, 0, 0, 1, 1)), "Row 0 .* no worker"),
        (lambda: boxes(*[("a", x, 50, 50, 9, 9) for x in "uvw"]), "inverted.*width, height"),
        (lambda: boxes(*[("a", "u", 0, 0, 1, 1 + x) for x in range(5001)]), "limit of 5,000"),
        (lambda: boxes(("a", "u", 0, 0, 1, 1), gold={"z": [[0, 0, 1, 1]]}), "No gold item"),
        (lambda: cp.read_boxes(ROOT / "tests/exports/label_studio.json"), "no rectangles"),
        (lambda: masks("0 0 9 0 9 9", "0 0 9 0 9"), "Row 1 .* an x and a y"),
        (lambda: masks("0 0 9 0 nine 9"), "Row 0 .*nine"),
        (lambda: masks(*["0.1 0.1 0.4 0.1 0.4 0.4"] * 3), "Row 0 .* pass size="),
        (lambda: masks("0 0 1e9 0 9 9"), "Row 0 .* 32,000 pixels"),
        (lambda: masks(np.ones((3, 4), bool), np.ones((4, 4), bool)), "Row 0 .* one scale"),
        (lambda: masks(np.ones((3, 4), bool), "0 0 9 0 9 9"), "Row 1 .* past its image"),
        (lambda: masks(np.full((3, 4), 0.7)), "Row 0 .* only 0 and 1"),
        (lambda: masks({"size": [3, 4], "counts": [2, 2]}), "Row 0 .* do not fill"),
        (lambda: masks(*["0 0 9 0 9 9"] * 256), "limit of 255"),
    ],
)
def test_bad_input_names_its_row(read, message):
    with pytest.raises(cp.InputError, match=message):
        read()


def coco(ids, shapes):
    """One worker's file, in which the images have these ids. Only the first has shapes."""
    images = [
        {"id": x, "file_name": f"{y}.jpg", "height": 40, "width": 6}
        for x, y in zip(ids, "ab", strict=True)
    ]
    annotations = [{"id": 9, "image_id": ids[0], "category_id": 7, **x} for x in shapes]
    categories = [{"id": 7, "name": "cat"}, {"id": 8, "name": "dog"}]
    return {"images": images, "annotations": annotations, "categories": categories}


def test_coco_is_read_and_written(tmp_path):
    cat = {"bbox": [1, 2, 3, 4], "segmentation": ENCODED}
    dog = {"bbox": [0, 20, 2, 9], "segmentation": [[0, 0, 2, 0, 2, 9, 0, 9]], "category_id": 8}
    contents = {"u": coco([1, 2], [cat, dog]), "v": coco([5, 1], [cat, dog]), "w": coco([1, 2], [])}
    paths = [saved(tmp_path / f"{name}.json", x) for name, x in contents.items()]
    data = cp.read_boxes(paths)
    assert (data.n_answers, data.workers.tolist()) == (6, [*"uvw"])
    found = (fit := cp.fit(data)).to_frame().loc["a.jpg"]
    assert found["label"].tolist() == ["dog", "cat"]
    np.testing.assert_allclose(found[CORNERS], [[0, 20, 2, 29], [1, 2, 4, 6]])
    cp.write_coco(fit, out := tmp_path / "out.json")
    assert json.loads(out.read_text())["images"][1] == contents["u"]["images"][1]
    assert cp.metrics.score(fit, out).tolist() == pytest.approx([1, 1])
    fit = cp.fit(cp.read_masks(paths))
    assert np.array_equal(fit.labels["a.jpg", "cat"], PIXELS)
    assert fit.to_frame()["area"].tolist() == [PIXELS.sum(), 18, 0]
    assert fit.predict(saved(out, coco([1, 2], [dog]))).index[0] == ("a.jpg", "dog")
    cp.write_coco(fit, out)
    assert json.loads(out.read_text())["annotations"][0]["segmentation"] == ENCODED
    assert cp.metrics.score(fit, out)["iou"] == 1
    named = coco([1, 2], [cat | {"worker": "u"}, cat | {"attributes": {"worker": "v"}}])
    assert cp.read_boxes(saved(out, named)).to_frame()["worker"].tolist() == [*"uv"]


def test_label_studio_percentages_become_pixels(tmp_path):
    def said(worker, *values, **flags):
        size = {"original_width": 200, "original_height": 100, "image_rotation": 0}
        result = [{"id": f"r{at}", **size, "value": x} for at, x in enumerate(values)]
        return {"completed_by": worker, "result": result, "was_cancelled": False, **flags}

    upright = {"x": 10, "y": 20, "width": 30, "height": 40, "rectanglelabels": ["cat"]}
    turned = upright | {"x": 40, "width": 20, "height": 60, "rotation": 90}
    polygon = {"points": [[10, 20], [40, 20], [40, 60], [10, 60]], "polygonlabels": ["cat"]}
    annotations = [said(1), said(1, upright), said(2, turned), said(3, polygon), said(4)]
    annotations += [said(5, was_cancelled=True), said(6, upright, ground_truth=True)]
    tasks = [{"id": 1, "data": {"image": "a.jpg"}, "annotations": annotations}]
    tasks += [{"id": 2, "data": {"image": "b.jpg"}, "annotations": []}]
    data = cp.read_boxes(path := saved(tmp_path / "export.json", tasks))
    assert data.to_frame()[CORNERS][:3].to_numpy().tolist() == [[20, 20, 80, 60]] * 3
    assert (data.label.tolist(), data.has_gold.tolist()) == ([1, 1, 1, 0], [True, False])
    assert data.kept["file_name"].tolist() == ["a.jpg", "b.jpg"]
    assert cp.read_masks(path).label.tolist() == [2400] * 3 + [0]
    row = {"id": 1, "annotator": 1, "annotation_id": 1, "lead_time": 2, "image": "a.jpg"}
    row["label"] = json.dumps([upright | {"original_width": 200, "original_height": 100}])
    pd.DataFrame([row]).to_csv(tmp_path / "export.csv", index=False)
    assert cp.read_boxes(tmp_path / "export.csv").parts.tolist() == [[20, 20, 80, 60, 0]]


def test_polygons_are_taken_for_masks_unless_the_table_has_labels():
    drawn = pd.DataFrame({"item": "a", "worker": ["x", "y"], "polygon": "0 0 4 0 4 4 0 4"})
    assert task_of(drawn) == "mask"
    assert task_of(drawn.assign(label="leaf")) == "single-label"
