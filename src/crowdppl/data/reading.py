"""`cp.read`: a long table of answers becomes `Annotations`."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.annotations import Annotations
from crowdppl.data.answers import Answers, Axes, first_of_pair
from crowdppl.data.array_files import is_array_file, truth_in
from crowdppl.data.covariates import attach_covariates
from crowdppl.data.features import read_features
from crowdppl.data.names import MISSING, encode, lookup, merge_spellings, recode, spelling
from crowdppl.data.tables import HEADINGS, Source, read_columns
from crowdppl.errors import DataWarning, InputError, choices, counted, examples

type Labels = Source | pd.Series | Mapping[Any, Any]

MAX_CLASSES = 2_000
REPEATS = {
    "share": "they share that worker's one vote (repeats='keep' counts each in full)",
    "keep": "each counts in full",
    "last": "only the latest counts",
}


def read(
    source: Source,
    *,
    item: Hashable | None = None,
    worker: Hashable | None = None,
    label: Hashable | None = None,
    gold: Labels | None = None,
    classes: Iterable[Any] | None = None,
    features: Any = None,
    abstain: Any = None,
    repeats: str = "share",
    covariates: Sequence[str] = (),
) -> Annotations:
    """Read a table with one row an answer.

    Args:
        source: A CSV path or a DataFrame. Text from a file stays text.
        item, worker, label: The columns, if not `item` (or `task`), `worker` and `label`.
        gold: Known labels by item: a Series, a mapping, or a table with `item` and `label`.
        classes: The classes, in order. Any other label is an error.
        features: Numbers and categories that describe the items: a DataFrame indexed by item,
            or a file. Columns named after the classes are a classifier's probabilities.
        abstain: A response, or a list of them, that is never a true class.
        repeats: What several answers by one worker on one item count for: `"share"` one vote,
            `"keep"` a vote each, or only the `"last"`.
        covariates: Further columns, for a model of your own.

    Whatever is dropped or merged is warned of, and listed in the result's `notes`.
    """
    if repeats not in REPEATS:
        raise InputError(f"Unknown repeats={repeats!r}. {choices(repeats, REPEATS)}")
    given = {"item": item, "worker": worker, "label": label}
    wanted = {role: HEADINGS[role] if name is None else (name,) for role, name in given.items()}
    extra = {f"covariate {name}": name for name in listed(covariates)}
    table = read_columns(source, wanted | {role: (name,) for role, name in extra.items()})

    options = plain_options(**given, abstain=[spelling(name) for name in listed(abstain)])
    notes: list[str] = []
    item_code, items = encode(table["item"])
    worker_code, workers = encode(table["worker"])
    label_code, known, abstentions, ordered = encode_labels(table["label"], classes, abstain, notes)
    rows = answered_rows(table.index, item_code, worker_code, label_code != MISSING, notes)

    pair = item_code.astype(np.int64) * len(workers) + worker_code
    n_answered = len(rows)
    if repeats == "last":
        rows = rows[~pd.Index(pair[rows]).duplicated(keep="last")]
    rows = rows[np.argsort(pair[rows] * (len(known) + len(abstentions)) + label_code[rows])]
    vote = np.cumsum(first_of_pair(item_code[rows], worker_code[rows])) - 1
    weight = (1 / np.bincount(vote))[vote] if repeats == "share" else np.ones(len(rows))
    if n_repeats := n_answered - vote[-1] - 1:
        notes.append(
            f"Found {counted(n_repeats, 'repeated answer')} by the same worker on the same item: "
            f"{REPEATS[repeats]}."
        )

    data = Annotations(
        Axes(items, workers, known, abstentions, ordered, reader=options),
        item=item_code[rows],
        worker=worker_code[rows],
        label=label_code[rows],
        weight=weight.astype(np.float32),
        gold=np.full(len(items), MISSING, np.int32),
        repeats=repeats,
    )
    if extra:
        data = attach_covariates(data, table[list(extra)].iloc[rows].rename(columns=extra))
    if features is not None:
        data = data.with_features(read_features(features, notes, item), notes)
    if gold is not None:
        data = data.with_gold(read_labels(gold, item, label), notes)
    return reported(data, notes)


def read_labels(
    source: Labels, item: Hashable | None = None, label: Hashable | None = None
) -> pd.Series:
    """Read one label an item, such as gold or truth. Empty labels are left out."""
    if is_array_file(source):
        return truth_in(source)
    if isinstance(source, pd.DataFrame) and source.shape[1] == 1:
        source = source.iloc[:, 0]
    if isinstance(source, pd.Series | Mapping):
        labels = pd.Series(source)
    else:
        columns = {
            "item column": (*HEADINGS["item"], item or "item"),
            "label column": ("gold", "truth", "true_label", "label", label or "label"),
        }
        labels = read_columns(source, columns).set_index("item column")["label column"]
    return labels[labels.notna() & (labels != "")]


def plain_options(**options: Any) -> dict[str, Any]:
    """The options that were given and that a saved fit can hold."""
    return {name: x for name, x in options.items() if isinstance(x, str | int | list) and x != []}


def listed(values: Any) -> list[Any]:
    if values is None:
        return []
    return list(values) if pd.api.types.is_list_like(values) else [values]


def encode_labels(
    column: pd.Series, classes: Iterable[Any] | None, abstain: Any, notes: list[str]
) -> tuple[np.ndarray, pd.Index, pd.Index, bool]:
    """Return the codes, the classes, the abstentions, and whether the classes were given."""
    codes, said = encode(column)
    if len(said) > MAX_CLASSES:
        raise InputError(
            f"The labels take {len(said):,} values ({examples(said, 3)}), past the limit of "
            f"{MAX_CLASSES:,} classes. If that column is free text, pick another with label=."
        )
    if classes is None and isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        classes = column.cat.categories
    if classes is None:
        codes, said, merges = merge_spellings(codes, said)
        notes += merges
    candidates = said if classes is None else pd.Index(listed(classes), tupleize_cols=False)
    if candidates.has_duplicates:
        raise InputError(f"classes lists {examples(candidates[candidates.duplicated()])} twice.")

    declared = pd.Index(listed(abstain)).unique()
    known = candidates[lookup(declared, candidates, any_case=True) == MISSING].infer_objects()
    abstentions = said[lookup(declared, said, any_case=True) != MISSING]
    if len(declared) and not len(abstentions):
        notes.append(f"Nobody gave the abstention {examples(declared)}.")
    if len(said) and not len(known):
        raise InputError("Every answer is an abstention, so there is no class to choose.")
    responses = known.append(abstentions) if len(abstentions) else known
    positions = lookup(responses, said, any_case=True)
    if (outside := positions == MISSING).any():
        option, also = ("tags", "") if column.name == "tag" else ("classes", " or abstain=")
        raise InputError(
            f"The {column.name} {examples(said[outside])} is not among the {option} "
            f"{examples(known, 10)}. Add it to {option}={also}, or mend the table."
        )
    return recode(codes, positions), known, abstentions, classes is not None


def answered_rows(
    index: pd.Index, item: np.ndarray, worker: np.ndarray, answered: np.ndarray, notes: list[str]
) -> np.ndarray:
    """Positions of the rows that hold an answer, each of which needs its item and its worker."""
    for role, codes in (("item", item), ("worker", worker)):
        if (nameless := answered & (codes == MISSING)).any():
            raise InputError(
                f"Row {index[nameless][0]} has a label but no {role} "
                f"({counted(nameless.sum(), 'row')} in all). Fill it in or remove the row."
            )
    if not answered.any():
        raise InputError("The table is empty of answers. Give one row an answer.")
    if n_blank := np.sum(~answered & ((item != MISSING) | (worker != MISSING))):
        notes.append(f"Dropped {counted(n_blank, 'row')} with a missing label.")
    return np.flatnonzero(answered)


def reported[Data: Answers](data: Data, notes: list[str]) -> Data:
    """Warn of what a reader dropped or merged, and keep the notes with the data."""
    if n_silent := data.n_items - len(data.answered_items()):
        notes.append(f"Kept {counted(n_silent, 'item')} without any answer.")
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=3)
    return replace(data, notes=tuple(notes))
