"""`cp.write_coco`."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data import runs
from crowdppl.data.names import spelling
from crowdppl.data.regions import Masks, Regions
from crowdppl.errors import DataWarning, InputError
from crowdppl.files import PathLike, replacing
from crowdppl.results.fit import Fit


def write_coco(fit: Fit, path: PathLike) -> None:
    """Write the merged boxes or masks as a COCO file, in which each has a `score`.

    An image's `file_name` is the kept column of that name, or else its item. Masks are run-length
    encoded, with an annotation for each image and class.
    """
    if not (isinstance(fit, Fit) and isinstance(data := fit.data, Regions)):
        raise InputError("A COCO file is written from a fit of cp.read_boxes or cp.read_masks.")
    if Path(path).suffix.lower() != ".json":
        raise InputError(f"A COCO file is JSON, so {path} must end in .json.")
    names, sizes = data.items, data.image_size
    if isinstance(data, Masks):
        if not sizes[data.is_answered].all():
            text = "Some images have no size, so they end where their masks do. Read with size=."
            warnings.warn(text, DataWarning, stacklevel=2)
        names, sizes = data.images, data.canvas
    files = data.kept.get("file_name", [None] * data.n_items)
    images, annotations = {}, list[dict[str, Any]]()
    for at, image in enumerate(names.factorize()[0].tolist()):
        name = spelling(names[at] if pd.isna(files[at]) else files[at])
        size = dict(zip(("height", "width"), sizes[at].tolist(), strict=True))
        images[image] = {"id": image + 1, "file_name": name, **(size if sizes[at].all() else {})}
        for category, (x0, y0, x1, y1), own in _shapes(fit, at):
            shared = {"id": len(annotations) + 1, "image_id": image + 1, "iscrowd": 0}
            box = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": (x1 - x0) * (y1 - y0)}
            annotations.append({**shared, "category_id": max(int(category), 0) + 1, **box, **own})
    classes = enumerate([*map(spelling, data.axes.classes)] or ["object"], start=1)
    content = {"info": {}, "images": [*images.values()], "annotations": annotations}
    content["categories"] = [{"id": number, "name": name} for number, name in classes]
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(content), encoding="utf-8")


def _shapes(fit: Fit, at: int) -> list[tuple[float, Any, dict[str, Any]]]:
    """Of one item: each shape's class, its corners, and its own fields."""
    data, (drawing, confidence) = fit.data, fit.truth.beliefs[at]
    if not isinstance(data, Masks):
        return [(box[4], box[:4], {"score": box[5]}) for box in drawing.tolist()]
    has_level = data.images.nlevels < data.items.nlevels
    category = np.argmax(data.axes.classes == data.items[at][-1]) if has_level else 0
    own = {"segmentation": runs.to_coco(drawing, data.canvas[at]), "area": runs.area(drawing)}
    return [(category, runs.bounds(drawing), own | {"score": confidence})] * bool(len(drawing))
