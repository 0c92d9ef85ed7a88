"""Tables, COCO files and Label Studio's exports, as a row for each shape that was drawn."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.names import of_one_kind
from crowdppl.data.regions import CLASS, CORNERS
from crowdppl.errors import InputError, examples
from crowdppl.io.columns import HEADINGS, PERSON, Table, find_heading, is_filled, matches
from crowdppl.io.formats.tables import Sources, documents
from crowdppl.io.labels import listed
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.platforms import DROPPED, FILE, Platform, platform_of
from crowdppl.io.layouts.shapes import (
    SIZE,
    naming,
    numbers_of,
)
from crowdppl.io.layouts.steps import members
from crowdppl.io.work import as_tuples

type Record = dict[str, Any]

BOX_HEADINGS = "x0 y0 x1 y1", "x1 y1 x2 y2", "xmin ymin xmax ymax", "left top right bottom"
SIZED_HEADINGS = "x y width height", "x y w h", "left top width height", "xmin ymin width height"
CENTRED_HEADINGS = "x_center y_center width height", "cx cy w h"
MASK_HEADINGS = "segmentation", "polygon"  # a `mask` may be one that someone wears
SHAPE_HEADINGS = "segmentation", "mask", "polygon", "points", "boxes", "answer"
CLASS_HEADINGS = CLASS, "class", "category", "class_name", "category_id"
IMAGE_HEADINGS = *HEADINGS["item"], "image", "file_name"
COLUMNS = ["number", "item", "worker", "label", "answer", "image_height", "image_width"]
COLUMNS += ["file_name", "turn", "status"]  # the latest `turn` counts; a `status` may be "gold"


def drawn_rows(
    source: Sources, layout: Layout, are_boxes: bool, is_lenient: bool
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A row a shape, indexed by where it stood; and which columns had which role."""
    tables = [x.opened(layout.keys) for x in documents(source, layout.encoding)]
    stems, parts = [PurePath(table.name).stem for table in tables], []
    for at, table in enumerate(tables):
        platform, roles = platform_of(table), dict[str, Any]()
        if is_coco(table):
            with naming(table.name):
                rows, noun = coco_rows(table, are_boxes, layout.worker), "Annotation"
            roles["layout"] = "COCO"
        elif platform and platform.name == "Label Studio":
            with naming(table.name):
                rows, noun = label_studio_rows(table, platform, are_boxes), "Task"
            roles["layout"] = platform.name
        else:
            (rows, roles), noun = _table_rows(table, layout, are_boxes, is_lenient), "Row"
        if noun != "Row" and not is_lenient:
            for name in {*layout.keep, *listed(layout.item), *listed(layout.label)} - {"file_name"}:
                raise InputError(f"{table.name} is read by its own fields. Leave {name!r} out.")
        if "worker" not in rows or (layout.worker == FILE and noun == "Task"):
            rows["worker"] = stems[at] if len({*stems}) == len(stems) else table.name
        rows["turn"] = at * 2**32 + rows.get("turn", pd.Series(0, rows.index)).fillna(0).astype(int)
        parts.append(pd.concat({(noun, table.name): rows}))
    rows = pd.concat(parts)
    rows = rows.assign(**{x: None for x in [CLASS, "answer", "status", *SIZE] if x not in rows})
    is_unnamed = "file_name" in rows and not is_filled(rows["file_name"]).any()
    rows = rows.drop(columns=["file_name"] * is_unnamed)
    return rows.assign(item=of_one_kind(rows["item"])), roles


def _table_rows(
    table: Table, layout: Layout, are_boxes: bool, is_lenient: bool
) -> tuple[pd.DataFrame, dict[str, Any]]:
    def role(given: object, usual: Sequence[Any]) -> Sequence[Any]:
        return usual if given is None else [given, *usual] if is_lenient else [given]

    wanted = dict(layout.items)
    if not layout.levels:
        wanted["item"] = role(next(iter(listed(layout.item)), None), IMAGE_HEADINGS)
    if layout.worker is not False and (layout.worker != FILE or matches(table.headings, [FILE])):
        wanted["worker"] = role(layout.worker, HEADINGS["worker"])
    if corners := corner_headings(table) if are_boxes else []:
        wanted |= {role: [name] for role, name in zip(CORNERS, corners, strict=True)}
    elif find_heading(table.headings, SHAPE_HEADINGS) is None:
        needed = "the columns x0, y0, x1, y1" if are_boxes else "a column 'segmentation'"
        raise InputError(f"{table.name} needs {needed}. It has {examples(table.headings, 40)}.")
    else:
        wanted["answer"] = SHAPE_HEADINGS
    is_centred = " ".join(corners) in CENTRED_HEADINGS
    is_sized = is_centred or " ".join(corners) in SIZED_HEADINGS
    optional = {CLASS: role(layout.label, CLASS_HEADINGS), **layout.kept}
    optional |= {x: [x] if are_boxes else [x, x.removeprefix("image_")] for x in SIZE}
    named = set() if is_lenient else {*layout.kept, *[CLASS] * (layout.label is not None)}
    wanted |= {x: y for x, y in optional.items() if x in named or matches(table.headings, y)}
    found = [table.headings[at] for at in table.locate(wanted)]
    rows = table.select(wanted).rename(columns={f"kept {x}": x for x in layout.keep})
    if layout.levels:
        rows = rows.assign(item=as_tuples(rows[[*layout.items]]).array)
    if corners:
        places = pd.concat({("Row", table.name): rows[CORNERS]})
        rows[CORNERS] = np.column_stack([numbers_of(places[name]) for name in CORNERS])
        rows[CORNERS[:2]] -= rows[CORNERS[2:]].to_numpy() / 2 if is_centred else 0
        rows[CORNERS[2:]] += rows[CORNERS[:2]].to_numpy() * is_sized
    roles: dict[str, Any] = {"layout": "columns"}
    for name, heading in zip(wanted, found, strict=True):
        roles.setdefault("corners" if name in CORNERS else name.split()[0], []).append(str(heading))
    return rows, roles


def corner_headings(table: Table) -> list[str]:
    choices = (names.split() for names in (*BOX_HEADINGS, *SIZED_HEADINGS, *CENTRED_HEADINGS))
    return next((x for x in choices if all(matches(table.headings, [name]) for name in x)), [])


def holds_boxes(table: Table) -> bool:
    """Whether it has corners, and nothing that could be a single label."""
    return bool(corner_headings(table)) and not matches(table.headings, HEADINGS["label"])


def holds_masks(table: Table) -> bool:
    """Whether it has workers and their masks, and nothing that could be a single label."""
    has = partial(matches, table.headings)
    return bool(has(HEADINGS["worker"]) and has(MASK_HEADINGS) and not has(HEADINGS["label"]))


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
    frame, rows, has_results = table.whole(), list[Record](), False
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
        has_results |= any(isinstance(y, Mapping) for cell in cells for y in members(cell))
        rows += [own | shape for shape in shapes or [{}]]
    if has_results and not any("answer" in row for row in rows):
        raise InputError("its annotations hold no rectangles or polygons")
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
