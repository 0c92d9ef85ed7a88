"""Labels that look more like accidents than classes: errors, fragments, typos and chatter."""

import difflib
import re

import numpy as np
import pandas as pd

from crowdppl.data.names import as_numbers, bare
from crowdppl.errors import counted, examples

FAILURE = re.compile(
    r"""\W*( \w*(error|exception)\W+(code\W*)?\d{3} | timed\ out | rate.?limit | traceback
           | http\W*[45]\d\d | (429|50[0-4])\W+(too|internal|bad|service|gateway|client|server)
           | too\ many\ req | (internal\ server|api|connection)\ error | service\ unavail
           | (request|api\ call)\ (failed|timed) | (i'm\ |i\ am\ )?sorry, | as\ an\ ai\b
           | i(\ can.?not|\ can.t|\ won.t|(.m|\ am)\ (unable|not\ able)\ to)
             \ (help|assist|provide|comply|fulfil|answer|continue)
           | i\ apologi | \#(n/a|value!|ref!|name\?) )""",
    re.VERBOSE,
)
# These may be failures, or the classes of a job about errors.
SUSPECT = re.compile(r"\W*((?!terror)\w*(error|exception)|time.?out|unable to)\b")
WAY_OUT = re.compile(r"(none|neither|not|other|no) ")  # "none of the above" is long, but a class
JOINTS = re.compile(r"(?<=[^\W\d])[ _-](?=\w)")
WORDS = re.compile(r"[\w+#*<>=%-]+")  # "A+" is not "A"
GAP_WORDS = {"na", "n/a", "nan", "null", "none"}
RARER = 4  # times than the class that it resembles
MOST_CLASSES_COMPARED = 50  # among more, similar names are usual
TINY_SHARE, SMALL_SHARE = 0.02, 0.1  # of the typical class's answers


def find_strays(names: pd.Index, uses: np.ndarray, confirmed: np.ndarray) -> dict[int, str]:
    """What each suspect label looks like, by position.

    A label is `confirmed` if two workers gave it to one item, which accidents of typing are not.
    """
    texts, strays = list(map(bare, names)), {}
    failures = np.array([bool(FAILURE.match(text) or SUSPECT.match(text)) for text in texts])
    for at in np.flatnonzero(failures):
        # An outage hits all the judges of an item, so agreement cannot clear a plain failure.
        is_paired = any(texts[at] in texts[other] for other in np.flatnonzero(~failures))
        is_class = is_paired or confirmed[at] or 2 * uses[failures].sum() > uses.sum()
        if FAILURE.match(texts[at]) or not is_class:
            strays[int(at)] = "an error"
    if failures.all() or _are_numbers(names):
        return strays
    largest = uses[~failures].max()
    common = np.flatnonzero(~failures & (RARER * uses > largest))
    likelier = common if len(names) > MOST_CLASSES_COMPARED else np.flatnonzero(~failures)
    shown = names.tolist()
    for at in np.flatnonzero(~failures & ~confirmed):
        twins = likelier[uses[likelier] >= RARER * uses[at]]
        if len(twins) <= MOST_CLASSES_COMPARED and (
            resemblance := _resemblance(texts[at], {texts[x]: shown[x] for x in twins}, uses[at])
        ):
            strays[int(at)] = resemblance
    return strays


def _resemblance(text: str, classes: dict[str, object], n_uses: int) -> str | None:
    words = WORDS.findall(text)
    for other, name in classes.items():
        if _is_near_copy(text, other, n_uses) or (words and words == WORDS.findall(other)):
            return f"a near-copy of {str(name)!r}"
    if len(words) > 1 and set(words) <= set(classes):
        return "several classes at once"
    longest = max((len(WORDS.findall(other)) for other in classes), default=len(words))
    # "very positive" may be a class; "the review is positive" is not.
    is_long = len(words) > longest + 2 and not WAY_OUT.match(text)
    if is_long or (set(words) & set(classes) and re.search(r"[:{(\n\t]", text)):
        return "free text"
    return None


def _is_near_copy(text: str, other: str, n_uses: int) -> bool:
    if re.findall(r"\d+", text) != re.findall(r"\d+", other):
        return False
    if JOINTS.sub("", text) == JOINTS.sub("", other):
        return True
    if other.startswith(text):  # cut off, though "A" is a class beside "AB"
        return other[len(text)].isalpha() and (len(other) > 4 or (n_uses == 1 and len(other) > 2))
    return (
        len(other) > 4
        and text[:1] == other[:1]
        and not text.endswith(other)  # "irrelevant"
        and re.sub(r"\w", "", text) == re.sub(r"\w", "", other)
        and [len(x) > 2 for x in set(text.split()) - set(other.split())] == [True]  # not "type b"
        and difflib.SequenceMatcher(None, text, other).ratio() > 0.8
    )


def _are_numbers(names: pd.Index) -> bool:
    return as_numbers(names) is not None


def doubts(names: pd.Index, uses: np.ndarray, confirmed: np.ndarray, are_tags: bool) -> list[str]:
    """Notes on the classes that are kept although they are odd."""
    notes, is_gap = [], names.map(bare).isin(GAP_WORDS)
    is_odd = np.array([bool(SUSPECT.match(bare(name))) for name in names], bool) | is_gap & are_tags
    if 0 < 2 * uses[is_odd].sum() < uses.sum():
        notes.append(
            f"Kept {examples(names[is_odd])}. If it marks a failure, drop it with mapping=."
        )
    if are_tags:  # many of which are rare
        return notes
    if is_gap.any() and np.sum(~is_gap) > 1 and _are_numbers(names[~is_gap]):
        notes.append(
            f"Kept {examples(names[is_gap])} as a class among numbers. If it means no answer, "
            "map it to nothing with mapping= (--map)."
        )
    typical = uses @ uses / max(uses.sum(), 1)  # the size of the average answer's class
    tiny = uses < np.where(confirmed, TINY_SHARE, SMALL_SHARE) * typical
    if len(names) <= MOST_CLASSES_COMPARED and tiny.any():
        notes.append(
            f"Kept the rare class {examples(names[tiny])} ({counted(uses[tiny].sum(), 'answer')} "
            "in all). If that is a mistake, list the real ones with classes= (--classes)."
        )
    return notes
