"""Tables of preferences in any of the usual layouts, brought to a row a pair."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from crowdppl.data.codes import MISSING
from crowdppl.data.names import encode, folded, spelling
from crowdppl.errors import InputError, advice, counted, examples
from crowdppl.io.columns import HEADINGS, Frame, Table, cell_text, find_heading, is_filled, matches
from crowdppl.io.layouts.platforms import DROPPED, Platform, platform_of
from crowdppl.io.layouts.steps import members, parsed
from crowdppl.io.layouts.tags import WORDS
from crowdppl.io.reals import as_reals

THINGS = ("model", "system", "item", "player", "option", "response", "answer", "text", "image")
SIDES = (
    *((f"left{x}", f"right{x}") for x in ("", "_id", *(f"_{thing}" for thing in THINGS))),
    *((f"{x}_{a}", f"{x}_{b}") for x in THINGS for a, b in ("ab", "12", ("left", "right"))),
    ("first", "second"),
    ("a", "b"),
)
WINNERS = ("winner", "preferred", "preference", "chosen", "outcome", "result", *HEADINGS["label"])
USUAL: Mapping[str, Sequence[Any]] = {
    "worker": (*HEADINGS["worker"], "user_id", "user", "voter"),
    "prompt": ("prompt_id", "question_id", "prompt", "question"),
    "ranking": ("ranking_id", "ranking"),
}
SHOWN = ("shown", "items", "options")
LONGEST_RANKING = 200

type Given = Mapping[str, Hashable | None]  # the headings that the user named, by role


def holds_comparisons(table: Table) -> bool:
    """Whether the headings can mean nothing else: none that would make them single labels."""

    def has(*names: Any) -> bool:
        return bool(matches(table.headings, names))

    if (platform := platform_of(table)) is not None:
        head = table.head(range(len(table.headings)))
        return platform.name == "Label Studio" and "'pairwise'" in str(
            head[:20].to_numpy().tolist()
        )
    if has(*HEADINGS["item"]) and has(*HEADINGS["label"]):
        return False
    is_paired = _sides(table) is not None and has(*WINNERS, "winner_tie")
    return is_paired or (has("winner") and has("loser"))


def pairs_in(
    table: Table, given: Given, further: Sequence[Hashable], notes: list[str], *, voted: bool = True
) -> pd.DataFrame:
    """The columns `left`, `right` and `winner`, those of `USUAL` that there are, and `further`.

    Unless they were `voted` on, the pairs need no winner. The frame's attrs hold the headings.
    """
    if (platform := platform_of(table)) is not None and platform.name == "Label Studio":
        table, given = _label_studio(table, platform, given, notes)
    wanted: dict[str, Sequence[Any]] = {
        role: usual if given.get(role) is None else (given[role],)
        for role, usual in USUAL.items()
        if given.get(role) is not False
        and (given.get(role) is not None or matches(table.headings, usual))
    }
    wanted |= {f"covariate {name}": (name,) for name in further}
    sides = None if matches(table.headings, ["worst"]) else _sides(table)
    if sides is None and given.get("left") is None and given.get("right") is None:
        if matches(table.headings, ["loser"]):
            won = {"left": (given.get("winner") or "winner",), "right": ("loser",)}
            return _select(table, wanted | won).assign(winner=lambda x: x["left"])
        if voted and (ranked := _rankings(table, wanted)) is not None:
            return ranked
    for role, usual in zip(("left", "right"), sides or SIDES[0], strict=True):
        wanted[role] = (usual if given.get(role) is None else given[role],)
    if not voted:
        return _select(table, wanted)
    if given.get("winner") is None and matches(table.headings, ["winner_tie"]):
        return _one_column_an_outcome(table, wanted)
    winners = WINNERS if given.get("winner") is None else (given["winner"],)
    return _select(table, wanted | {"winner": winners})


def _sides(table: Table) -> tuple[str, str] | None:
    return next((x for x in SIDES if all(matches(table.headings, [y]) for y in x)), None)


def _select(table: Table, wanted: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    positions = table.locate(wanted)
    names = [at for role, at in zip(wanted, positions, strict=True) if " " not in role]
    rows = table.cells(positions, names=names).set_axis(list(wanted), axis=1)
    rows.attrs = {role: table.headings[at] for role, at in zip(wanted, positions, strict=True)}
    return rows


def _one_column_an_outcome(table: Table, wanted: dict[str, Sequence[Any]]) -> pd.DataFrame:
    """As in `winner_model_a`, `winner_model_b` and `winner_tie`, of which a row ticks one."""
    columns = {f"{x} won": (f"winner_{wanted[x][0]}",) for x in ("left", "right")}
    rows = _select(table, wanted | columns | {"neither won": ("winner_tie",)})
    ticks = rows.iloc[:, -3:].map(lambda cell: bool(WORDS.get(folded(cell)))).to_numpy()
    if (is_torn := ticks.sum(axis=1) > 1).any():
        raise InputError(f"Row {rows.index[is_torn][0]} has several winners. Keep one.")
    winner = np.where(ticks.any(axis=1), np.array(["left", "right", "tie"])[ticks.argmax(1)], "")
    return rows.iloc[:, :-3].assign(side=winner)


def _label_studio(
    table: Table, platform: Platform, given: Given, notes: list[str]
) -> tuple[Table, Given]:
    """A plain table of an export's pairwise control, whose task's data name the two items."""
    frame = table.whole()
    for step in platform.steps:
        frame = step(frame)
    is_dropped = pd.Series(False, frame.index)
    if platform.status in frame:
        is_dropped |= frame[platform.status].map(folded).isin(DROPPED)
    if "was_cancelled" in frame:
        is_dropped |= frame["was_cancelled"].map(lambda cell: bool(WORDS.get(folded(cell))))
    if is_dropped.any():
        notes.append(f"Dropped {counted(is_dropped.sum(), 'skipped or rejected annotation')}.")
    frame = frame[~is_dropped.to_numpy()].rename(columns=lambda x: str(x).removeprefix("data."))
    picks = {x.removeprefix("result."): own.map(_selected) for x, own in frame.items()}
    controls = [name for name, own in picks.items() if own.ne("").any()]
    control = given.get("winner") or (controls[0] if len(controls) == 1 else None)
    if control not in controls:
        raise InputError(
            f"{table.name} has the pairwise controls {examples(controls) or 'none'}. "
            "Name one with winner= (--winner)."
        )
    named = {role: x.removeprefix("data.") for role, x in given.items() if isinstance(x, str)}
    plain = Frame(frame.assign(**{"pairwise winner": picks[control].array}), table.name)
    if "left" not in named and _sides(plain) is None:
        shown = [x.removeprefix("data.") for x in table.headings if x.startswith("data.")]
        if len(shown) != 2:
            raise InputError(
                f"The tasks of {table.name} hold {examples(shown or table.headings, 20)}. Say "
                f"which two name the items, as in {advice(left='text1', right='text2')}."
            )
        named["left"], named["right"] = shown
    worker = find_heading(plain.headings, platform.worker)
    return plain, {**given, "worker": worker, **named, "winner": "pairwise winner"}


def _selected(cell: Any) -> str:
    """The side in a pairwise control's result, or in the value that a CSV export keeps of it."""
    for result in members(cell):
        value = result.get("value", result) if isinstance(result, dict) else None
        if isinstance(value, dict) and "selected" in value:
            return value["selected"] if value["selected"] != "none" else ""
    return ""


def _rankings(table: Table, wanted: dict[str, Sequence[Any]]) -> pd.DataFrame | None:
    """The pairs in a table of rankings, top-k lists or best-worst choices, if it is one."""

    def has(*names: str) -> bool:
        return bool(matches(table.headings, names))

    if has("rank"):
        items = (*HEADINGS["item"], *THINGS)
        rows = _select(table, wanted | {"item": items, "rank": ("rank",)})
        if (rank := as_reals(pd.Series(rows["rank"].to_numpy(object), name="rank"))) is None:
            raise InputError(f"Ranks must be numbers, not {examples(rows['rank'].unique())}.")
        keys = [encode(rows[role])[0] for role in USUAL if role in rows]
        if not keys:
            raise InputError("Say which rows make one ranking, in a column 'ranking' or 'worker'.")
        ballot = np.unique(keys, axis=1, return_inverse=True)[1].ravel()
        rows = rows.assign(ranking=ballot, rank=np.nan_to_num(rank, nan=np.inf))
        return _cut_into_pairs(rows[is_filled(rows["item"]).to_numpy()])
    is_best_worst = has("best")
    slots = [x for x in table.headings if re.fullmatch(r"(item|option)[ _]?\d+", folded(x))]
    if not (is_best_worst or "ranking" in wanted):
        return None
    lists: dict[str, Sequence[Any]] = {
        x: (x,) for x in ("best", "worst") if is_best_worst and has(x)
    }
    lists |= {"shown": SHOWN} if has(*SHOWN) or (is_best_worst and not slots) else {}
    rows = _select(table, wanted | lists | {f"slot {x}": (x,) for x in slots})
    if slots and "shown" not in rows:
        rows["shown"] = rows.iloc[:, -len(slots) :].to_numpy().tolist()
    ranks = [_ranks_in(row, is_best_worst) for row in rows.to_dict("records")]
    # Numbered by content, so that the order of the rows changes no score.
    ballot = np.argsort(np.argsort(list(map(repr, ranks))))
    each = np.arange(len(rows)).repeat(list(map(len, ranks)))
    long = rows.iloc[each].assign(
        ranking=ballot[each],
        item=[item for own in ranks for item in own],
        rank=[rank for own in ranks for rank in own.values()],
    )
    return _cut_into_pairs(long, ties=not is_best_worst)


def _ranks_in(row: Mapping[str, Any], is_best_worst: bool) -> dict[str, float]:
    """A row's ranks by item. What was shown and not ranked comes after the rest."""

    def listed(cell: Any, marks: str) -> list[str]:
        cell = parsed(cell)
        parts = re.split(marks, cell) if isinstance(cell, str) else members(cell)
        return [name for part in parts if (name := spelling(cell_text(part)))]

    shown = listed(row.get("shown"), "[,;|]")
    if is_best_worst:
        places = [(x, at) for at, y in ((1, "best"), (3, "worst")) for x in listed(row.get(y), "$")]
        if strangers := [name for name, _ in places if name not in shown]:
            raise InputError(f"{examples(strangers)} was chosen from {examples(shown, 10)}.")
    else:
        levels = listed(row["ranking"], ">" if ">" in str(row["ranking"]) else "[,;|]")
        places = [(x, at) for at, level in enumerate(levels) for x in listed(level, "=")]
    if len(dict(places)) < len(places):
        raise InputError(f"An item has two places among {examples(dict(places), 10)}.")
    return dict.fromkeys(shown, 2 if is_best_worst else np.inf) | dict(places)


def _cut_into_pairs(long: pd.DataFrame, ties: bool = True) -> pd.DataFrame:
    """From a row for each `item` of a `ranking`, with its `rank`: without `ties`, 1, 2 or 3."""
    code = encode(long["item"])[0]
    places = pd.DataFrame({"ranking": long["ranking"].to_numpy(), "code": code}).reset_index()
    if (is_twice := places.duplicated(["ranking", "code"]) & (code != MISSING)).any():
        raise InputError(
            f"{examples(long['item'][is_twice.to_numpy()], 1)} is twice in one ranking. If a "
            "worker gave several, name the column that tells them apart: ranking= (--ranking)."
        )
    if (longest := places["ranking"].value_counts().max()) > LONGEST_RANKING:
        raise InputError(f"A ranking has {longest:,} items, past the limit of {LONGEST_RANKING}.")
    both = places.merge(places, on="ranking").query("code_x < code_y")
    left, right = both["index_x"].to_numpy(), both["index_y"].to_numpy()
    rank, item = long["rank"].to_numpy(float), long["item"].to_numpy(object)
    is_known = (rank[left] != rank[right]) | (np.isfinite(rank[left]) & ties)
    left, right = left[is_known], right[is_known]
    side = np.select([rank[left] < rank[right], rank[left] > rank[right]], ["left", "right"], "tie")
    of_worst = (not ties) & (np.minimum(rank[left], rank[right]) > 1)
    pairs = long.iloc[left].assign(left=item[left], right=item[right], side=side, of_worst=of_worst)
    return pairs.drop(columns=["item", "rank"])
