"""From what workers said to classes: the mapping, other spellings, and unknown labels."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowdppl.data.codes import first_of_pair, recode, sort_together, totals
from crowdppl.data.names import (
    MISSING,
    as_numbers,
    encode,
    lookup,
    merge_spellings,
    of_one_kind,
    read_as,
    spelling,
)
from crowdppl.errors import InputError, choices, counted, examples
from crowdppl.io.strays import doubts, find_strays

MAX_CLASSES = 2_000
UNKNOWN = ("error", "drop", "keep")
QUOTED_LIST = re.compile(r"""(\{.*)?\[["'].*["'],? ?["']""")  # of several texts
MOST_GRADES = 21  # as from 0 to 10 in halves
FEWEST_TO_TELL_FREE_TEXT = 50  # answers


class NotLabels(InputError):
    """Answers that are no classes or tags, such as spans or free text."""


@dataclass(frozen=True)
class Rules:
    """What the user said to do with labels that are no class."""

    mapping: Mapping[Any, Any] | None = None
    unknown: str = "keep"

    def __post_init__(self) -> None:
        if self.unknown not in UNKNOWN:
            raise InputError(f"No rule unknown={self.unknown!r}. {choices(self.unknown, UNKNOWN)}")
        if not isinstance(self.mapping, Mapping | None):
            raise InputError("mapping takes a dict from labels to their classes, or to None.")

    def plain(self) -> dict[str, Any]:
        """As options that a saved fit can hold."""
        pairs = (self.mapping or {}).items()
        mapping = {spelling(old): None if new is None else spelling(new) for old, new in pairs}
        return {"mapping": mapping, "unknown": "drop" if self.unknown == "drop" else None}

    def mapped(
        self, codes: np.ndarray, said: pd.Index, notes: list[str]
    ) -> tuple[np.ndarray, pd.Index]:
        """Apply the mapping to encoded labels."""
        if not self.mapping:
            return codes, said
        keys, values = pd.Index(list(self.mapping)), list(self.mapping.values())
        # A key also takes its other spellings, unless it is one letter, as "a" is not "A".
        is_letter = np.array([len(spelling(name)) == 1 for name in said], bool)
        key = np.where(is_letter, lookup(keys, said), lookup(keys, said, any_case=True))
        names, uses = said.tolist(), totals(codes, len(said))
        for at in np.flatnonzero(key != MISSING):
            old, names[at] = names[at], values[key[at]]
            dropped = f"Dropped {old!r} in {counted(uses[at], 'answer')}."
            notes.append(dropped if names[at] is None else read_as(old, names[at], uses[at]))
        new_codes, said = encode(of_one_kind(pd.Series(names, dtype=object, name="label")))
        return recode(codes, new_codes), said


class Labelled(NamedTuple):
    codes: np.ndarray  # positions among the classes, then the abstentions
    classes: pd.Index
    abstentions: pd.Index
    ordered: bool  # whether the classes were given


def listed(values: Any) -> list[Any]:
    if values is None:
        return []
    return list(values) if pd.api.types.is_list_like(values) else [values]


def encode_labels(
    column: pd.Series,
    classes: Iterable[Any] | None,
    abstain: Any,
    notes: list[str],
    rules: Rules | None = None,
    voters: tuple[np.ndarray, np.ndarray] | None = None,
    controls: pd.Series | None = None,
) -> Labelled:
    """Encode a column of labels or tags. `voters` are each row's item and worker, as codes.

    The labels of a platform's `controls` are classes, even if no worker gave them.
    """
    rules, noun = rules or Rules(), str(column.name)
    option = "tags" if noun == "tag" else "classes"
    codes, said = rules.mapped(*encode(column), notes)
    if classes is None and isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        classes = None if rules.mapping else column.cat.categories
    is_wary = classes is None and rules.unknown != "keep"
    if is_wary and noun != "tag":
        _refuse_measures(codes, said, voters)
    if classes is None or rules.unknown != "drop":
        _refuse_free_text(codes, said, noun, is_wary)
    declared = pd.Index(listed(abstain)).unique()
    if classes is None:
        codes, said, merges = merge_spellings(codes, said)
        notes += merges
    abstains = lookup(declared, said, any_case=True) != MISSING
    if len(declared) and not abstains.any():
        notes.append(f"Nobody gave the abstention {examples(declared)}.")
    uses, strays = totals(codes, len(said)), {}
    if classes is not None:
        known = _given(classes, declared, option)
    else:
        named = np.flatnonzero(~abstains)
        if rules.unknown != "keep" and len(named):
            confirmed = _confirmed(codes, uses, voters)
            found = find_strays(said[named], uses[named], confirmed[named])
            strays = {named[at]: resemblance for at, resemblance in found.items()}
            named = np.setdiff1d(named, list(strays))
            notes += doubts(said[named], uses[named], confirmed[named], noun == "tag")
            if noun != "tag":
                _refuse_lists(said[named])
        known = said[named].infer_objects()
        if controls is not None and len(known):
            more = rules.mapped(*encode(controls), [])[1]
            if len(more := more[lookup(said, more, any_case=True) == MISSING]):
                known = encode(of_one_kind(known.append(more).to_series()))[1]
    if len(said) and not (len(known) or strays):
        raise InputError("Every answer is an abstention, so there is no class to choose.")

    responses = known.append(said[abstains]) if abstains.any() else known
    positions = lookup(responses, said, any_case=True)
    for at in np.flatnonzero(positions != MISSING):
        if spelling(said[at]) != spelling(responses[positions[at]]):
            notes.append(read_as(said[at], responses[positions[at]], uses[at]))
    if len(outside := np.flatnonzero(positions == MISSING)):
        outside = outside[np.argsort(-uses[outside], kind="stable")]
        if rules.unknown != "drop" or (noun != "tag" and len(outside) == len(said)):
            raise _unknown(said[outside], strays.get(outside[0]), known, noun, option)
        notes.append(
            f"Dropped the unknown {noun} {examples(said[outside])} "
            f"({counted(uses[outside].sum(), 'answer')} in all)."
        )
    return Labelled(recode(codes, positions), known, said[abstains], classes is not None)


def _refuse_free_text(codes: np.ndarray, said: pd.Index, noun: str, is_wary: bool) -> None:
    n_answers = np.count_nonzero(codes != MISSING)
    never_repeat = is_wary and n_answers >= FEWEST_TO_TELL_FREE_TEXT and len(said) > 0.9 * n_answers
    if len(said) > MAX_CLASSES or never_repeat:
        limit = f", past the limit of {MAX_CLASSES:,} classes" * (len(said) > MAX_CLASSES)
        role = "tag" if noun == "tag" else "label"
        raise NotLabels(
            f"The {noun}s take {len(said):,} values in {counted(n_answers, 'answer')} "
            f"({examples(said, 3)}){limit}. If that column is free text, read it with "
            f"cp.read_texts (--texts), pick another with {role}= (--{role}), or list the real "
            "ones and pass unknown='drop' (--unknown drop)."
        )


def _refuse_measures(
    codes: np.ndarray, said: pd.Index, voters: tuple[np.ndarray, np.ndarray] | None
) -> None:
    """Many numbers on which workers seldom agree exactly."""
    numbers, n_answers = as_numbers(said), np.count_nonzero(codes != MISSING)
    if numbers is None or len(said) <= MOST_GRADES or voters is None:
        return
    given = np.flatnonzero(codes != MISSING)
    answers = pd.DataFrame({"item": voters[0][given], "number": numbers[codes[given]]})
    n_agreeing, n_later = answers.duplicated().sum(), answers["item"].duplicated().sum()
    are_free = (numbers % 1).any() or len(said) > 0.6 * n_answers
    # On a slider, workers who differ are still close. Numbered classes are confused at random.
    scatter = answers.drop_duplicates().groupby("item")["number"].var().mean()
    are_close = n_later >= MOST_GRADES and scatter < answers["number"].var() / 2
    if (are_free and 4 * n_agreeing <= n_later) or (are_close and 3 * n_agreeing <= n_later):
        raise NotLabels(
            f"The labels are {len(said):,} different numbers in {counted(n_answers, 'answer')} "
            f"({examples(said, 3)}), on which workers seldom agree. They look like "
            "measurements, not classes. Read them with cp.read_ratings (--ratings), or if they "
            "are classes, list them with classes=."
        )


def _refuse_lists(classes: pd.Index) -> None:
    """Combinations of ticks, each of which would become a class."""
    names = {name for name in classes if isinstance(name, str)}
    for name in sorted(names):
        parts = list(map(str.strip, re.split(r"[|;,\n]", name.strip("[]"))))
        if (len(parts) > 1 and names.issuperset(parts)) or QUOTED_LIST.match(name):
            raise InputError(
                f"The label {examples([name])} holds several choices. Read such answers with "
                "cp.read_tags, naming their column with tag=. If it is one class, list the "
                "classes with classes=."
            )


def _given(classes: Iterable[Any], abstentions: pd.Index, option: str) -> pd.Index:
    names = pd.Index(listed(classes), tupleize_cols=False)
    if names.has_duplicates:
        raise InputError(f"{option} lists {examples(names[names.duplicated()])} twice.")
    if len(names) > MAX_CLASSES:
        raise InputError(f"{option} lists {len(names):,}, past the limit of {MAX_CLASSES:,}.")
    return names[lookup(abstentions, names, any_case=True) == MISSING].infer_objects()


def _confirmed(
    codes: np.ndarray, uses: np.ndarray, voters: tuple[np.ndarray, np.ndarray] | None
) -> np.ndarray:
    """Mark the labels of which a fair share was given by two workers to one item."""
    confirmed = 2 * uses > uses.max()  # too common to be doubted, which spares the search
    if voters is not None and not confirmed.all():
        rows = ~np.append(confirmed, True)[codes]
        code, item, worker = codes[rows], voters[0][rows], voters[1][rows]
        sort_together(item, code, worker)
        seconded = ~first_of_pair(item, code) & first_of_pair(item, worker)
        confirmed |= 5 * totals(code[seconded], len(uses)) >= uses
    return confirmed


def _unknown(
    labels: pd.Index, resemblance: str | None, known: pd.Index, noun: str, option: str
) -> InputError:
    remedies = (
        "map it with mapping= (--map FROM=TO), or drop all such with unknown='drop' "
        "(--unknown drop)"
    )
    if resemblance is None:
        also = " or abstain=" * (noun == "label")
        return InputError(
            f"The {noun} {examples(labels)} is not among the {option} {examples(known, 10)}. "
            f"Add it to {option}={also}, {remedies}."
        )
    rest = f" Also in doubt: {examples(labels[1:])}." if len(labels) > 1 else ""
    return InputError(
        f"The {noun} {examples(labels[:1])} looks like {resemblance}, unlike "
        f"{examples(known, 10)}.{rest} If it is real, list the {option} with {option}= "
        f"(--{option}) or pass unknown='keep'. If not, {remedies}."
    )
