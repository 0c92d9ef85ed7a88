"""`cp.read_boxes` and `cp.read_masks`."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data import runs
from crowdppl.data.axes import Axes
from crowdppl.data.base import Data
from crowdppl.data.codes import MISSING, first_of_pair, order_by, totals
from crowdppl.data.names import encode, lookup, of_one_kind
from crowdppl.data.regions import CLASS, CORNERS, Boxes, Masks, Regions
from crowdppl.errors import InputError, advice, counted, examples
from crowdppl.io.columns import HEADINGS, Table, find_heading, is_filled, matches
from crowdppl.io.formats.tables import Sources, documents, file_names
from crowdppl.io.labels import listed
from crowdppl.io.layouts.drawings import coco_rows, is_coco, label_studio_rows
from crowdppl.io.layouts.layout import Layout
from crowdppl.io.layouts.platforms import FILE, platform_of
from crowdppl.io.layouts.shapes import checked, corners_in, mask_in
from crowdppl.io.readers.single_labels import plain_options, reported
from crowdppl.io.reals import as_reals
from crowdppl.io.work import as_tuples, by_item, encode_items, kept_columns

MOST_BOXES, MOST_MASKS = 5_000, 255  # on one item, from all its workers
MOST_ODD = 0.25  # the share of flat or inverted shapes past which the columns must be misread
BOX_HEADINGS = "x0 y0 x1 y1", "x1 y1 x2 y2", "xmin ymin xmax ymax", "left top right bottom"
SIZED_HEADINGS = "x y width height", "x y w h", "left top width height", "xmin ymin width height"
SHAPE_HEADINGS = "segmentation", "mask", "polygon", "points", "boxes", "answer"
CLASS_HEADINGS = CLASS, "class", "category", "class_name", "category_id"
IMAGE_HEADINGS = *HEADINGS["item"], "image", "file_name"
SIZE = ["image_height", "image_width"]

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
        source: A table has `x0, y0, x1, y1`, `xmin, ymin, xmax, ymax`, or the top left corner
            `x, y` with `width, height`. COCO takes a file for each worker, unless its annotations
            have a field such as `worker`.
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
    with _naming(f"size={size!r}"):
        size = None if size is None else checked(size)
    return reported(*read_regions(Masks, source, layout, gold, size))


def read_new_regions[Kind: Regions](fitted: Kind, source: Any, features: Any = None) -> Kind:
    """Read new answers in the way that the fitted ones were read."""
    if features is not None or (isinstance(source, Data) and type(source) is not type(fitted)):
        raise InputError(f"A fit of {fitted.task} data predicts from new {fitted.task} data alone.")
    if isinstance(source, Data):
        return source  # type: ignore[return-value]
    layout, size = Layout.of(fitted.axes.reader), fitted.axes.reader.get("size")
    return reported(*read_regions(type(fitted), source, layout, None, size, is_lenient=True))


def holds_boxes(table: Table) -> bool:
    """Whether it has corners, and nothing that could be a single label."""
    return bool(_corner_headings(table)) and not matches(table.headings, HEADINGS["label"])


def read_regions[Kind: Regions](
    container: type[Kind],
    source: Sources,
    layout: Layout,
    gold: Known | None,
    size: Sequence[int] | None = None,
    is_lenient: bool = False,
    is_sized: bool = True,
) -> tuple[Kind, list[str]]:
    """The data, and what was dropped or mended. If lenient, a usual heading may stand in."""
    are_boxes, notes = container is Boxes, list[str]()
    rows, roles = _rows(source, layout, are_boxes, is_lenient)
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
    rows[SIZE] = np.nan_to_num(np.column_stack([_numbers(rows[side]) for side in SIZE]))
    rows = _with_corners(rows, notes) if are_boxes else _with_masks(rows, size, notes)
    label, classes = _classes(rows, rows["worker"] == len(workers))
    sizes = _image_sizes(rows, items) if is_sized else np.zeros((len(items), 2), np.int32)
    rows = rows.assign(label=label).reset_index(drop=True)
    if len(classes) > 1 and not are_boxes:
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


def _rows(
    source: Sources, layout: Layout, are_boxes: bool, is_lenient: bool
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A row a shape, indexed by where it stood; and which columns had which role."""
    tables = [x.opened(layout.keys) for x in documents(source, layout.encoding)]
    stems, parts = [PurePath(table.name).stem for table in tables], []
    for at, table in enumerate(tables):
        platform, roles = platform_of(table), dict[str, Any]()
        if is_coco(table):
            with _naming(table.name):
                rows, noun = coco_rows(table, are_boxes, layout.worker), "Annotation"
            roles["layout"] = "COCO"
        elif platform and platform.name == "Label Studio":
            with _naming(table.name):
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
    def role(given: Hashable | None, usual: Sequence[Any]) -> Sequence[Any]:
        return usual if given is None else [given, *usual] if is_lenient else [given]

    wanted = dict(layout.items)
    if not layout.levels:
        wanted["item"] = role(next(iter(listed(layout.item)), None), IMAGE_HEADINGS)
    if layout.worker is not False and (layout.worker != FILE or matches(table.headings, [FILE])):
        wanted["worker"] = role(layout.worker, HEADINGS["worker"])
    if corners := _corner_headings(table) if are_boxes else []:
        wanted |= {role: [name] for role, name in zip(CORNERS, corners, strict=True)}
    elif find_heading(table.headings, SHAPE_HEADINGS) is None:
        needed = "the columns x0, y0, x1, y1" if are_boxes else "a column 'segmentation'"
        raise InputError(f"{table.name} needs {needed}. It has {examples(table.headings, 40)}.")
    else:
        wanted["answer"] = SHAPE_HEADINGS
    is_sized = " ".join(corners) in SIZED_HEADINGS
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
        rows[CORNERS] = np.column_stack([_numbers(places[name]) for name in CORNERS])
        rows[CORNERS[2:]] += rows[CORNERS[:2]].to_numpy() * is_sized
    roles: dict[str, Any] = {"layout": "columns"}
    for name, heading in zip(wanted, found, strict=True):
        roles.setdefault("corners" if name in CORNERS else name.split()[0], []).append(str(heading))
    return rows, roles


def _corner_headings(table: Table) -> list[str]:
    choices = (names.split() for names in (*BOX_HEADINGS, *SIZED_HEADINGS))
    return next((x for x in choices if all(matches(table.headings, [name]) for name in x)), [])


def _counted_rows(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Without rejected work, a worker's earlier tries, and the rows that only name an item."""
    is_drawn = is_filled(rows.filter([*CORNERS, "answer"])).any(axis=1).to_numpy()
    is_named = (is_filled(rows["worker"]) | (rows["status"] == "gold")).to_numpy(bool)
    for role, is_blank in (("item", rows["item"] == MISSING), ("worker", ~is_named)):
        if (is_blank := is_blank & is_drawn).any():
            raise InputError(f"{_place(rows, is_blank)} has no {role}. Fill it in or remove it.")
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
    rows = _rows(gold, layout._replace(worker=False, keep=()), are_boxes, True)[0]
    rows = _counted_rows(rows.assign(worker="gold", turn=0, name=rows["item"], item=0), notes)
    code, names = encode_items(rows["name"], None, layout.levels)
    item = np.append(position := lookup(items, names), MISSING)[code]
    if len(absent := names[position == MISSING]) == len(names) > 0:
        raise InputError(
            f"No gold item is in the table. The gold items are {examples(names, 3)}; "
            f"the table has {examples(items, 3)}."
        )
    if len(absent):
        notes.append(f"Dropped the gold of {counted(len(absent), 'item')} not in the table.")
    return rows.assign(item=item, status="gold")[item != MISSING]


def _with_corners(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """A row a box, whose corners are in order. A flat box becomes a blank row."""
    corners = rows.reindex(columns=CORNERS).to_numpy(float, copy=True)
    if (is_listed := is_filled(rows["answer"]).to_numpy()).any():
        boxes = [*corners[:, None]]
        for at in np.flatnonzero(is_listed):
            with _naming(rows, at):
                own = corners_in(rows["answer"].array[at])
            boxes[at] = own if len(own) else boxes[at]
        rows, corners = rows.iloc[np.arange(len(rows)).repeat([*map(len, boxes)])], np.vstack(boxes)
    is_drawn = ~np.isnan(corners).all(axis=1)
    if (is_broken := is_drawn & ~(abs(corners) < 1e12).all(axis=1)).any():
        raise InputError(f"{_place(rows, is_broken)} needs four finite numbers, or none.")
    sides = corners[:, 2:] - corners[:, :2]
    cause = "Boxes are read as two corners, unless their columns are x, y, width, height."
    _note_odd(rows, (sides < 0).any(axis=1), is_drawn, "Turned around {} inverted", cause, notes)
    is_flat = (sides == 0).any(axis=1)
    _note_odd(rows, is_flat, is_drawn, "Dropped {} flat", cause, notes)
    rows = rows.assign(is_drawn=is_drawn & ~is_flat)
    rows[CORNERS] = np.sort(corners.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    is_copy = rows.duplicated(["item", "worker", CLASS, *CORNERS]) & rows["is_drawn"]
    if is_copy.any():
        notes.append(f"Dropped {counted(is_copy.sum(), 'row')} with a box given twice.")
    return rows[~is_copy.to_numpy()]


def _with_masks(rows: pd.DataFrame, size: Sequence[int] | None, notes: list[str]) -> pd.DataFrame:
    """With runs for answers, and the sizes that arrays show."""
    sizes = rows[SIZE].groupby(rows["item"].to_numpy()).transform("max").to_numpy(int, copy=True)
    sizes[(sizes <= 0).any(axis=1)] = size or 0
    masks, is_flat = np.empty(len(rows), object), np.zeros(len(rows), bool)
    masks.fill(runs.EMPTY)
    cells = rows["answer"].to_numpy(object)
    for at in np.flatnonzero(is_given := is_filled(rows["answer"]).to_numpy()):
        with _naming(rows, at):
            mask, sizes[at] = mask_in(cells[at], checked(sizes[at]) if sizes[at, 0] else (0, 0))
        masks[at], is_flat[at] = (runs.EMPTY, True) if mask is None else (mask, False)
    cause = "Polygons are read in pixels, and not as shares of the image."
    _note_odd(rows, is_flat, is_given, "Dropped {} flat", cause, notes)
    rows = rows.assign(answer=masks, is_drawn=[len(mask) > 0 for mask in masks])
    rows[SIZE] = sizes
    return rows


def _note_odd(
    rows: pd.DataFrame, is_odd: np.ndarray, among: np.ndarray, did: str, cause: str, notes: list
) -> None:
    if count := int(is_odd.sum()):
        if count > max(MOST_ODD * among.sum(), 1):
            fault = f"{did.split()[-1]}, as are {counted(count - 1, 'other')}"
            raise InputError(f"{_place(rows, is_odd)} is {fault}. {cause}")
        shapes = f"{did.format(f'{count:,}')} shape{'s' * (count > 1)}"
        notes.append(f"{shapes}. {_place(rows, is_odd)} is the first.")


def _classes(rows: pd.DataFrame, is_gold: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Gold's classes count only if the workers gave some. A lone class may go without saying."""
    is_told = rows["is_drawn"] & is_filled(rows[CLASS][~is_gold]).any()
    label, classes = encode(of_one_kind(rows[CLASS].astype(object).where(is_told)))
    if len(classes) > 1 and (is_bare := rows["is_drawn"] & (label == MISSING)).any():
        raise InputError(f"{_place(rows, is_bare)} has no class, though others do. Fill it in.")
    return label.clip(0) if len(classes) else label, classes


def _image_sizes(rows: pd.DataFrame, items: pd.Index) -> np.ndarray:
    """Each item's height and width, or zeros."""
    item, given = rows["item"].to_numpy(int), rows[SIZE].to_numpy(int)
    sizes = np.zeros((len(items), 2), np.int32)
    np.maximum.at(sizes, item, given)
    if (differs := ((given != sizes[item]) & (given > 0)).any(axis=1)).any():
        raise InputError(
            f"{_place(rows, differs)} has the height and width {given[differs][0]}, but its image "
            f"elsewhere has {sizes[item][differs][0]}. Give all its answers on one scale."
        )
    for at in np.flatnonzero((given[:, 0] == 0) & (sizes[item, 0] > 0) & ("x0" not in rows)):
        if (np.flip(runs.bounds(rows["answer"].array[at])[2:]) > sizes[item[at]]).any():
            raise InputError(f"{_place(rows, at)} reaches past its image. To crop it, pass size=.")
    return sizes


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


def _numbers(column: pd.Series) -> np.ndarray:
    if not is_filled(column).any():
        return np.full(len(column), np.nan)
    if (numbers := as_reals(column.droplevel([0, 1]))) is None:
        is_word = pd.to_numeric(column, errors="coerce").isna() & is_filled(column)
        raise InputError(f"{_place(column, is_word)} needs a number for {column.name}.")
    return numbers


def _place(rows: pd.DataFrame | pd.Series, at: int | np.ndarray | pd.Series) -> str:
    """The row at this position, or the first that is marked, for a message."""
    noun, name, number = rows.index[np.argmax(at) if np.ndim(at) else at]
    return f"{noun} {number} of {name}"


@contextmanager
def _naming(rows: pd.DataFrame | str, at: int = 0) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        place = rows if isinstance(rows, str) else _place(rows, at)
        raise InputError(f"{place} cannot be read: {cause}.") from error
