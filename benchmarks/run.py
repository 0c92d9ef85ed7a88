"""Run studies, and write each one's table into docs/benchmarks.md as it ends.

A study is a file `studies/FOLDER/NAME.py` whose `study()` returns a DataFrame. The index comes
first in the table, and floats have three decimals unless the file's `FORMATS` maps their column to
another format. The table goes between `<!-- study FOLDER/NAME -->` and `<!-- end -->`.
"""

import argparse
import re
import time
from importlib import import_module
from pathlib import Path

import pandas as pd

STUDIES = Path(__file__).parent / "studies"
PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def names():
    return sorted(f"{path.parent.name}/{path.stem}" for path in STUDIES.glob("*/*.py"))


def load(name):
    return import_module("studies." + name.replace("/", "."))


def markdown(table, formats):
    def cell(value, column):
        if pd.isna(value):
            return ""
        if isinstance(value, float):
            return format(value, "z" + formats.get(column, ".3f"))
        return str(value)

    header = [*(name or "" for name in table.index.names), *map(str, table.columns)]
    rows = [map(cell, row, header) for row in table.reset_index().itertuples(index=False)]
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def place(page, name):
    """Where the study's table stands in the page's text."""
    between = rf"<!-- study {re.escape(name)} -->(.*?)<!-- (end|study)"
    found = re.search(between, page, re.DOTALL)
    if not found or found[2] != "end":
        raise SystemExit(f"{PAGE.name} needs the lines <!-- study {name} --> and <!-- end -->.")
    return found.span(1)


def rewritten(page, name, table):
    start, end = place(page, name)
    return f"{page[:start]}\n{table}\n{page[end:]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Studies: " + ", ".join(names()))
    parser.add_argument("studies", nargs="*", help="studies, or folders of them; all by default")
    parser.add_argument("--print", action="store_true", help="leave the page as it is")
    options, chosen = parser.parse_args(), []
    for wanted in options.studies:
        if not (found := [x for x in names() if wanted in (x, x.split("/")[0])]):
            parser.error(f"there is no study {wanted}")
        chosen += found
    chosen = chosen or names()
    for name in () if options.print else chosen:
        place(PAGE.read_text("utf-8"), name)
    for name in chosen:
        start, module = time.monotonic(), load(name)
        table = markdown(module.study(), getattr(module, "FORMATS", {}))
        print(f"{name}, in {time.monotonic() - start:.0f} s\n\n{table}\n", flush=True)
        if not options.print:
            PAGE.write_text(rewritten(PAGE.read_text("utf-8"), name, table), "utf-8")


if __name__ == "__main__":
    main()
