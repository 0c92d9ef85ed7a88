"""`cp.read_boxes` and `cp.read_masks`."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data import runs
from crowdppl.data.axes import Axes
from crowdppl.data.base import Data
from crowdppl.data.codes import MISSING, first_of_pair, order_by, totals
from crowdppl.data.names import encode, lookup, merge_spellings, of_one_kind
from crowdppl.data.regions import CLASS, CORNERS, Boxes, Masks, Regions
from crowdppl.errors import InputError, advice, counted, examples
from crowdppl.io.columns import is_filled
from crowdppl.io.formats.tables import Sources, file_names
from crowdppl.io.labels import listed
from crowdppl.io.layouts.drawings import drawn_rows
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.platforms import FILE
from crowdppl.io.layouts.shapes import (
    SIZE,
    checked,
    image_sizes,
    naming,
    numbers_of,
    place,
    with_corners,
    with_masks,
)
from crowdppl.io.readers.single_labels import plain_options, reported
from crowdppl.io.work import by_item, encode_items, kept_columns

MOST_BOXES, MOST_MASKS = 5_000, 255  # on one item, from all its workers

type Known = Sources | pd.Series | Mapping[Any, Any]


def read_boxes(
    source: Sources,
    *,
    item: Hashable | list[Hashable] | None = None,
    worker: Hashable | None = None,
    label: Hashable | None = None,
    gold: Known | None = None,
    keep: Sequence[Hashable] = (),
    encoding: str | None = None,
) -> Boxes:
    """Read boxes from a table with a row a box, from COCO files, or from Label Studio's export.

    A row with a worker and no corners says that they saw the image and drew nothing.

    Args:
        source: A table has `x0, y0, x1, y1`, `xmin, ymin, xmax, ymax`, or `width, height`
            with the top left corner `x, y` or with `x_center, y_center`. COCO takes a file for each
            worker, unless its annotations have a field such as `worker`.
        item, worker, keep, encoding: As in `cp.read`.
        label: The column of classes, if there is one and it is not `label`, `class` or `category`.
        gold: All the true boxes of some images: a source without workers, or corners by item.
    """
    layout = Layout(item, worker, label, encoding=encoding, keep=listed(keep))
    return reported(*read_regions(Boxes, source, layout, gold))


def read_masks(
    source: Sources,
    *,
    item: Hashable | list[Hashable] | None = None,
    worker: Hashable | None = None,
    label: Hashable | None = None,
    gold: Known | None = None,
    size: Sequence[int] | None = None,
    keep: Sequence[Hashable] = (),
    encoding: str | None = None,
) -> Masks:
    """Read masks and polygons from a table, from COCO files, or from Label Studio's export.

    A worker's rows on one image and class are joined. An empty cell says that they drew nothing.

    Args:
        source: A table's column `segmentation`, `mask`, `polygon` or `answer` holds boolean arrays,
            polygons in pixels as `x y x y ...` or as lists, or COCO's run-length encoding.
        item, worker, label, keep, encoding: As in `cp.read_boxes`.
        gold: The true masks of some images: a source without workers, or masks by item.
        size: The height and width of the images, where the source does not give them.
    """
    layout = Layout(item, worker, label, encoding=encoding, keep=listed(keep))
    with naming(f"size={size!r}"):
        size = None if size is None else checked(size)
    return reported(*read_regions(Masks, source, layout, gold, size))


def read_new_regions[Kind: Regions](fitted: Kind, source: Any, features: Any = None) -> Kind:
    """Read new answers in the way that the fitted ones were read."""
    if features is not None or (isinstance(source, Data) and type(source) is not type(fitted)):
        raise InputError(f"A fit of {fitted.task} data predicts from new {fitted.task} data alone.")
    if isinstance(source, Data):
        return source  # type: ignore[return-value]
    layout, size = Layout.of(fitted.axes.reader), fitted.axes.reader.get("size")
    return reported(*read_regions(type(fitted), source, layout, None, size, like=fitted))


def read_regions[Kind: Regions](
    container: type[Kind],
    source: Sources,
    layout: Layout,
    gold: Known | None,
    size: Sequence[int] | None = None,
    like: Regions | None = None,
    is_sized: bool = True,
) -> tuple[Kind, list[str]]:
    """The data, and what was dropped or mended. If `like` others, usual headings may stand in."""
    are_boxes, notes = container is Boxes, list[str]()
    rows, roles = drawn_rows(source, layout, are_boxes, like is not None)
    code, items = encode_items(rows["item"], None, layout.levels)
    kept = [x for x in ("file_name", *layout.keep) if x in rows]
    kept_cells = kept_columns(by_item(rows[kept], rows["item"]), items, notes)
    rows = _counted_rows(rows.assign(item=code, worker=of_one_kind(rows["worker"])), notes)
    if gold is not None:
        rows = pd.concat([rows, _gold_rows(gold, layout, are_boxes, items, notes)])
    is_gold = (rows["status"] == "gold").to_numpy(bool)
    worker, workers = encode(of_one_kind(rows["worker"].astype(object)[~is_gold]))
    if not len(workers):
        raise InputError("The table is empty of answers. Give one row for each shape.")
    rows = rows.assign(worker=len(workers))  # gold is drawn by one more worker
    rows.loc[~is_gold, "worker"] = worker
    rows[SIZE] = np.nan_to_num(np.column_stack([numbers_of(rows[side]) for side in SIZE]))
    rows = with_corners(rows, notes) if are_boxes else with_masks(rows, size, notes)
    label, classes = _classes(rows, rows["worker"] == len(workers), notes)
    sizes = image_sizes(rows, items) if is_sized else np.zeros((len(items), 2), np.int32)
    rows = rows.assign(label=label).reset_index(drop=True)
    is_split = len(classes) > 1 or (len(classes) and like and CLASS in like.items.names)
    if is_split and not are_boxes:
        rows, image, items = _by_class(rows, items, classes)
        sizes, kept_cells = sizes[image], {name: x[image] for name, x in kept_cells.items()}
    is_gold = (rows["worker"] == len(workers)).to_numpy()
    corners = [rows[name].to_numpy() for name in [*CORNERS, CLASS] * are_boxes]
    rows = rows.iloc[order_by(is_gold, rows["item"].values, rows["worker"].values, *corners)]
    first = np.flatnonzero(first_of_pair(rows["item"].values, rows["worker"].values))
    item, worker = rows[["item", "worker"]].to_numpy(np.int32)[first].T
    is_answer = worker < len(workers)
    counts = totals(item[is_answer], len(items))
    if are_boxes:
        boxes, is_drawn = rows[[*CORNERS, CLASS]].to_numpy(float), rows["is_drawn"].to_numpy()
        drawings = np.split(boxes[is_drawn], (is_drawn.cumsum() - is_drawn)[first[1:]])
        counts = totals(rows["item"].values[is_drawn], len(items))
    else:
        drawings = [runs.union([*masks]) for masks in np.split(rows["answer"].values, first[1:])]
    if counts.max() > (most := MOST_BOXES if are_boxes else MOST_MASKS):
        raise InputError(
            f"The item {examples(items[[counts.argmax()]])} has {counts.max():,} "
            f"{'boxes' if are_boxes else 'answers'}, past the limit of {most:,}."
        )
    options = {name: getattr(layout, name) for name in ("item", "worker", "label", "encoding")}
    reader = plain_options(**options, keep=layout.keep, size=size and [*size], columns=roles)
    data = container.of(
        Axes(items, workers, classes, reader=reader),
        drawings,
        totals(item[~is_answer], len(items)) > 0,
        item=item[is_answer],
        worker=worker[is_answer],
        image_size=sizes,
        kept=kept_cells,
        sources=file_names(source),
    )
    return data, notes


def _counted_rows(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Without rejected work, a worker's earlier tries, and the rows that only name an item."""
    is_drawn = is_filled(rows.filter([*CORNERS, "answer"])).any(axis=1).to_numpy()
    is_named = (is_filled(rows["worker"]) | (rows["status"] == "gold")).to_numpy(bool)
    for role, is_blank in (("item", rows["item"] == MISSING), ("worker", ~is_named)):
        if (is_blank := is_blank & is_drawn).any():
            raise InputError(f"{place(rows, is_blank)} has no {role}. Fill it in or remove it.")
    rows = rows[is_named & (rows["item"] != MISSING).to_numpy()]
    is_dropped = rows["status"].notna() & (rows["status"] != "gold")
    for status, count in rows["status"][is_dropped].value_counts().items():
        notes.append(f"Dropped {counted(count, 'row')} marked {status}.")
    rows = rows[~is_dropped.to_numpy()]
    if rows["turn"].nunique() < 2:
        return rows
    who = rows["worker"].astype(object).where(rows["status"] != "gold", "")
    turns = rows["turn"].groupby([rows["item"].to_numpy(), pd.factorize(who)[0]])
    if 2 * (n_repeats := (turns.nunique() > 1).sum()) > max(turns.ngroups, 2):
        raise InputError(
            "Most workers answered an image several times. If each file is another worker's, "
            f"pass {advice(worker=FILE)}."
        )
    if n_repeats:
        notes.append(f"Kept only the latest try of {counted(n_repeats, 'repeated answer')}.")
    return rows[(rows["turn"] == turns.transform("max")).to_numpy()]


def _gold_rows(
    gold: Known, layout: Layout, are_boxes: bool, items: pd.Index, notes: list[str]
) -> pd.DataFrame:
    if isinstance(gold, Mapping | pd.Series):
        names, cells = [*gold.keys()], np.fromiter((x for _, x in gold.items()), object)
        n_levels = max(len(layout.levels), 1)
        keys = [name if isinstance(name, tuple) else (name,) for name in names]
        headings = [*(layout.levels or ["item"]), CLASS][: max([n_levels, *map(len, keys)])]
        gold = pd.DataFrame(keys, columns=headings).assign(answer=cells)
    rows = drawn_rows(gold, layout._replace(worker=False, keep=()), are_boxes, True)[0]
    rows = _counted_rows(rows.assign(worker="gold", turn=0, name=rows["item"], item=0), notes)
    code, names = encode_items(rows["name"], None, layout.levels)
    item = np.append(position := lookup(items, names), MISSING)[code]
    if len(absent := names[position == MISSING]) == len(names) > 0:
        raise InputError(
            f"No gold item is in the table. The gold items are {examples(names, 3)}; "
            f"the table has {examples(items, 3)}."
        )
    if len(absent):
        notes.append(
            f"Dropped the gold of {counted(len(absent), 'item')} not in the table: "
            f"{examples(absent, 3)}."
        )
    return rows.assign(item=item, status="gold")[item != MISSING]


def _classes(
    rows: pd.DataFrame, is_gold: pd.Series, notes: list[str]
) -> tuple[np.ndarray, pd.Index]:
    """Gold's classes count only if the workers gave some. A lone class may go without saying."""
    is_told = rows["is_drawn"] & is_filled(rows[CLASS][~is_gold]).any()
    label, classes = encode(of_one_kind(rows[CLASS].astype(object).where(is_told)))
    if len(classes):
        label, classes, merged = merge_spellings(label, classes)
        notes += merged
    if len(classes) > 1 and (is_bare := rows["is_drawn"] & (label == MISSING)).any():
        raise InputError(f"{place(rows, is_bare)} has no class, though others do. Fill it in.")
    return label.clip(0) if len(classes) else label, classes


def _by_class(
    rows: pd.DataFrame, images: pd.Index, classes: pd.Index
) -> tuple[pd.DataFrame, np.ndarray, pd.Index]:
    """Each class that was drawn on an image is an item, seen by all who saw that image."""
    drawn = rows[rows["is_drawn"]]
    bare = pd.DataFrame({"item": np.setdiff1d(np.arange(len(images)), drawn["item"]), CLASS: 0})
    pairs = pd.concat([drawn[["item", CLASS]], bare]).drop_duplicates().sort_values(["item", CLASS])
    pairs = pairs.assign(pair=np.arange(len(pairs)))
    seen = rows[["item", "worker"]].drop_duplicates().merge(pairs)
    seen["answer"] = np.fromiter([runs.EMPTY] * len(seen), object)
    rows = pd.concat([drawn.merge(pairs, on=["item", CLASS]), seen])
    image = pairs["item"].to_numpy()
    names = (
        images[image].to_frame(index=False).set_axis([x or "item" for x in images.names], axis=1)
    )
    items = pd.MultiIndex.from_frame(names.assign(label=classes[pairs[CLASS]]))
    return rows.assign(item=rows["pair"]), image, items
