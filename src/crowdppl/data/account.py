"""What a reader made of a table, in a few lines that a user can check against it."""

from crowdppl.data.answers import Answers
from crowdppl.data.base import Data
from crowdppl.data.names import spelling
from crowdppl.errors import counted, examples

SHOWN_ANSWERS, SHOWN_CLASSES = 3, 8


def account(data: Data) -> list[str]:
    """The sizes, the classes, how the table was read, and what was dropped or merged."""
    gold = [f"gold on {counted(data.has_gold.sum(), 'item')}"] * bool(data.has_gold.any())
    noun = {"multi-label": "tags", "rating": "grades"}.get(data.task, "classes")
    classes = [f"{noun}: {examples(data.axes.classes, SHOWN_CLASSES)}"] * bool(
        len(data.axes.classes)
    )
    return [", ".join([data.size(), *gold]), *classes, *as_read(data), *data.notes]


def as_read(data: Data) -> list[str]:
    """Which column had which role, and the first answers, if the data came from a crowd's table."""
    roles = dict(data.axes.reader.get("columns", {}))
    if not (roles and isinstance(data, Answers)):
        return []
    layout = roles.pop("layout")
    named = [f"{role} {examples(headings)}" for role, headings in roles.items() if headings]
    answers = range(0 if data.label is None else min(SHOWN_ANSWERS, data.n_answers))
    return [
        f"{layout}: {'; '.join(named + ['workers unnamed'] * data.is_anonymous)}",
        f"first answers: {'; '.join(_answer(data, at) for at in answers)}",
    ]


def _answer(data: Answers, at: int) -> str:
    item, worker = (
        examples([spelling(data.items[data.item[at]])]),
        examples([data.workers[data.worker[at]]]),
    )
    return f"{item} by {worker}: {data.in_words(at) or 'nothing'}"
