"""What the user said of a table's columns."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from crowdppl.data.names import spelling
from crowdppl.io.columns import Names, roles
from crowdppl.io.labels import listed

UNNAMED_WORKER = "unnamed"  # who gives all the answers where the workers are not known


class Layout(NamedTuple):
    """The options of `cp.read` that say where the answers are."""

    item: Hashable | list[Hashable] | None = None
    worker: Hashable | None = None  # False, where the workers are unnamed
    label: Hashable | list[Hashable] | None = None
    question: Hashable | None = None
    wide: bool | list[Hashable] | None = None
    count: Hashable | None = None  # type: ignore[assignment]
    header: bool | None = None
    encoding: str | None = None
    further: Mapping[str, Names] = {}  # columns that go with each answer
    keep: Sequence[Hashable] = ()  # columns that go with each item
    classes: Sequence[Any] | None = None
    declared: Sequence[str] = ()  # the labels that the options mention, which are taken whole
    has_tags: bool = False

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Layout":
        """From a reader's arguments, of which those that are not about columns are ignored."""
        own = {name: x for name, x in options.items() if name in cls._fields and x is not None}
        own |= {name: listed(own[name]) for name in ("keep", "classes") if name in own}
        if not isinstance(own.get("wide", False), bool):
            own["wide"] = listed(own["wide"])
        said = ("classes", "tags", "abstain", "mapping")
        return cls(
            **own, declared=[spelling(x) for name in said for x in listed(options.get(name))]
        )

    @property
    def names_workers(self) -> bool:
        return self.worker is not None and self.worker is not False  # 0 is a heading

    @property
    def levels(self) -> list[Hashable]:
        """The columns that name an item together, if there are several."""
        return self.item if isinstance(self.item, list) and len(self.item) > 1 else []

    @property
    def items(self) -> dict[str, Names]:
        if isinstance(self.item, list) and not self.levels:
            return roles(item=next(iter(self.item), None))
        return {f"item {name}": (name,) for name in self.levels} or roles(item=self.item)

    @property
    def keys(self) -> dict[str, Names]:
        return self.items | ({} if self.worker is False else roles(worker=self.worker))

    @property
    def columns(self) -> dict[str, Names]:
        if self.has_tags:
            return self.keys
        return self.keys | roles(label=None if isinstance(self.label, list) else self.label)

    @property
    def kept(self) -> dict[str, Names]:
        return {f"kept {name}": (name,) for name in self.keep}

    @property
    def named(self) -> list[Any]:
        """Every heading that the options mention."""
        options = self.item, self.worker, self.label, self.question, self.wide, self.count
        names = [
            x for option in options for x in (option if isinstance(option, list) else [option])
        ]
        names += [*self.keep, *(name for (name,) in self.further.values())]
        return [name for name in names if not isinstance(name, bool | None)]
