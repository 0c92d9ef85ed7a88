"""What a reader made of a table, in a few lines that a user can check against it."""

from typing import Any

import numpy as np

from crowdppl.data.names import spelling
from crowdppl.errors import counted, examples

SHOWN_ANSWERS = 3


def roles_read(data: Any) -> list[str]:
    """Which column had which role, if the data came from a table."""
    roles = dict(data.axes.reader.get("columns", {}))
    if not roles:
        return []
    layout = roles.pop("layout")
    named = (f"{role} {examples(headings)}" for role, headings in roles.items() if headings)
    unnamed = ["workers unnamed"] * bool(data.axes.reader.get("unnamed"))
    return [f"{layout}: {'; '.join([*named, *unnamed])}"]


def first_answers(data: Any) -> list[str]:
    """The first answers of a crowd, as item, worker and what they said."""
    if not (data.n_workers and data.n_answers and data.label is not None):
        return []
    start, shown = data.take(np.arange(min(SHOWN_ANSWERS, data.n_answers))), []
    for item, worker, label in zip(start.item, start.worker, start.label, strict=True):
        said = data.axes.classes[label > 0] if np.ndim(label) else data.responses[[label]]
        names = examples([spelling(data.items[item])]), examples([data.workers[worker]])
        shown.append(f"{names[0]} by {names[1]}: {examples(said) or 'nothing'}")
    return [f"first answers: {'; '.join(shown)}"]


def account(data: Any) -> list[str]:
    """The roles, the sizes, the classes, the first answers, and what was dropped or merged."""
    gold = [counted(data.has_gold.sum(), "gold item")] * bool(data.has_gold.any())
    return [
        *roles_read(data),
        ", ".join([data.size(), *gold]),
        f"{'tags' if data.task == 'multi-label' else 'classes'}: {examples(data.axes.classes, 12)}",
        *first_answers(data),
        *(data.notes or ["nothing was dropped or merged"]),
    ]
