"""COCO files and Label Studio's exports, as a row for each shape that was drawn."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.errors import InputError
from crowdppl.io.columns import HEADINGS, PERSON, Table, find_heading
from crowdppl.io.layouts.platforms import DROPPED, Platform
from crowdppl.io.layouts.steps import members

type Record = dict[str, Any]

COLUMNS = ["number", "item", "worker", "label", "answer", "image_height", "image_width"]
COLUMNS += ["file_name", "turn", "status"]  # the latest `turn` counts; a `status` may be "gold"


def is_coco(table: Table) -> bool:
    return {"images", "annotations"} <= {*table.headings}


def coco_rows(table: Table, are_boxes: bool, worker: Hashable | None) -> pd.DataFrame:
    """COCO names no workers. Unless its annotations do, the file is one who saw every image."""
    content = table.whole().iloc[0]
    images = {image["id"]: image for image in members(content["images"])}
    names = {category["id"]: category["name"] for category in members(content.get("categories"))}
    annotations = [(x.get("attributes") or {}) | x for x in members(content["annotations"])]
    usual = (*HEADINGS["worker"], *PERSON.split(), "user_id") if worker is None else [worker]
    key = find_heading([*{name for annotation in annotations for name in annotation}], usual)

    def row(image: Record, **more: object) -> Record:
        size = {f"image_{side}": image.get(side) for side in ("height", "width")}
        name = image.get("file_name")
        return {"item": name or str(image["id"]), "file_name": name, **size, **more}

    rows = [row(image, number=f"on image {at}") for at, image in images.items()]
    for at, x in enumerate(annotations, start=1):
        shape = x.get("bbox" if are_boxes else "segmentation")
        if x.get("image_id") not in images or not shape or (are_boxes and len(shape) != 4):
            lacking = "bbox" if are_boxes else "segmentation"
            raise InputError(
                f"Annotation {x.get('id', at)} of {table.name} needs a {lacking}, and an image_id "
                "that is among the images."
            )
        if are_boxes:
            shape = [*shape[:2], *np.add(shape[:2], shape[2:])]
        own = {"number": x.get("id", at), "worker": x.get(key), "answer": shape}
        own["label"] = names.get(x.get("category_id"), x.get("category_id"))
        own["status"] = "iscrowd" if are_boxes and x.get("iscrowd") else None
        rows.append(row(images[x["image_id"]], **own))
    frame = pd.DataFrame(rows, columns=COLUMNS, dtype=object).set_index("number")
    return frame.drop(columns="worker") if key is None else frame


def label_studio_rows(table: Table, platform: Platform, are_boxes: bool) -> pd.DataFrame:
    frame, rows = table.whole(), []
    for step in platform.steps[:2] if "annotations" in frame else ():
        frame = step(frame)
    for turn, x in enumerate(frame.fillna("").to_dict("records")):
        status = [word for flag, word in platform.flags.items() if x.get(flag) in (True, "True")]
        status += [x["last_action"]] if x.get("last_action") in DROPPED else []
        own = {"number": x["id"], "item": x["id"], "file_name": x.get("data.image", x.get("image"))}
        own |= {"worker": next(filter(None, map(x.get, platform.worker)), None)}
        own |= {"turn": turn, "status": status[-1] if status else None}
        cells = [x.get("result")] if "data" in platform.marks else x.values()
        shapes = [*_shapes([y for cell in cells for y in members(cell)], are_boxes)]
        rows += [own | shape for shape in shapes or [{}]]
    return pd.DataFrame(rows, columns=COLUMNS, dtype=object).set_index("number")


def _shapes(results: list[Any], are_boxes: bool) -> Iterator[Record]:
    """A region's shape and its class may be two results with one id."""
    regions: dict[object, Record] = {}
    for at, result in enumerate(x for x in results if isinstance(x, Mapping)):
        regions.setdefault(result.get("id", at), {}).update({**result, **result.get("value", {})})
    for region in regions.values():
        if "original_width" not in region:
            continue
        size = np.array([region["original_width"], region["original_height"]], float)
        if region.keys() & {"rle", "radiusX", "item_index"} or region.get("image_rotation"):
            raise InputError(
                "Of Label Studio's regions, rectangles and polygons on one upright image a task "
                "are read. Export brush strokes as arrays."
            )
        if "points" in region:
            points = np.array(region["points"], float) * size / 100
        elif "height" in region:  # turned clockwise about its top left corner
            sides = np.array([region["width"], region["height"]]) * size / 100
            angle = np.radians(region.get("rotation") or 0)
            turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            points = (np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * sides) @ turn
            points += np.array([region["x"], region["y"]]) * size / 100
        else:
            continue
        names = [x for key in region if key.endswith("labels") for x in members(region[key])]
        shape = np.hstack([points.min(axis=0), points.max(axis=0)]) if are_boxes else points
        sizes = {"image_width": size[0], "image_height": size[1]}
        yield {"answer": shape.ravel().round(6), "label": "|".join(sorted({*names})), **sizes}
