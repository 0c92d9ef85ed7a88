"""Rows of a table become sorted votes, among which a worker's repeats have their weights."""

from typing import NamedTuple

import numpy as np

from crowdppl.data.codes import first_of_pair, order_by, sort_together
from crowdppl.errors import InputError, choices, counted

REPEATS = {
    "share": "they share that worker's one vote (repeats='keep' counts each in full)",
    "keep": "each counts in full",
    "last": "only the latest counts",
}


class Votes(NamedTuple):
    item: np.ndarray
    worker: np.ndarray
    label: np.ndarray
    share: np.ndarray | None = None  # of its answer, where that was given as probabilities
    turn: np.ndarray | None = None  # which such answer the row belongs to
    row: np.ndarray | None = None  # in the table, where further columns must follow

    def take(self, rows: np.ndarray) -> "Votes":
        return Votes(*(None if column is None else column[rows] for column in self))


def check_repeats(repeats: str) -> None:
    if repeats not in REPEATS:
        raise InputError(f"Unknown repeats={repeats!r}. {choices(repeats, REPEATS)}")


def weighed(votes: Votes, repeats: str, notes: list[str]) -> tuple[Votes, np.ndarray]:
    """The votes that count, in order, and their weights. The given arrays may be reordered."""
    n_answers = len(votes.item) if votes.turn is None else len(np.unique(votes.turn))
    if repeats == "last":
        votes = _latest(votes)
    if votes.share is None and votes.row is None:
        sort_together(*votes[:3])
    else:
        votes = votes.take(order_by(*(column for column in votes[:4] if column is not None)))
    first = first_of_pair(votes.item, votes.worker)
    if n_repeats := n_answers - np.count_nonzero(first):
        notes.append(
            f"Found {counted(n_repeats, 'repeated answer')} by the same worker on the same item: "
            f"{REPEATS[repeats]}."
        )
    weight = np.ones(len(first), np.float32) if votes.share is None else votes.share
    if repeats != "keep":
        # A plain answer that stands alone has its weight already.
        sharing = ~(first & np.roll(first, -1)) | (votes.share is not None)
        vote, shares = np.cumsum(first[sharing]) - 1, weight[sharing]
        weight[sharing] = shares / np.bincount(vote, shares)[vote]
    return votes, weight.astype(np.float32, copy=False)


def _latest(votes: Votes) -> Votes:
    order = order_by(votes.item, votes.worker)
    last = order[np.roll(first_of_pair(votes.item[order], votes.worker[order]), -1)]
    return votes.take(last if votes.turn is None else np.isin(votes.turn, votes.turn[last]))
