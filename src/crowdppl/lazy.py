"""Registries whose entries are imported on first use."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name


class Imported[Value](Mapping[str, Value]):
    """Each entry is a value, or the `module:name` to import it from, within `package`."""

    def __init__(self, package: str, entries: Mapping[str, Value | str]) -> None:
        self.package, self.entries = package, entries

    def __getitem__(self, name: str) -> Value:
        entry = self.entries[name]
        return resolve_name(f"{self.package}.{entry}") if isinstance(entry, str) else entry

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)
