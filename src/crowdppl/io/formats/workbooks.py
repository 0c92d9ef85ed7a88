"""Excel and OpenDocument workbooks."""

import io
from dataclasses import dataclass

from crowdppl.errors import InputError, choices, examples
from crowdppl.io.columns import Rows, Table, Wanted, cell_text
from crowdppl.io.formats.header_rows import SEARCHED_ROWS, header_of, roles_named


@dataclass
class Workbook:
    name: str
    sheets: dict[str, list]  # the rows of each

    def opened(self, wanted: Wanted, header: bool = True) -> Table:
        """The one sheet that has most of the wanted columns."""
        tables = {title: self._table(title, wanted, header) for title in self.sheets}
        named = {title: roles_named(table.headings, wanted) for title, table in tables.items()}
        best = [title for title in named if named[title] == max(named.values())]
        # A sheet of the same width that lacks one heading may be more of the same.
        best += [
            title
            for title, table in tables.items()
            if 2 <= named[title] == max(named.values()) - 1
            and len(table.named_columns()) >= len(tables[best[0]].named_columns())
        ]
        if len(best) > 1:
            raise InputError(
                f"{self.name} has the sheets {examples(best, 20)}. Name one, or several as "
                f"separate files, as in '{self.name}#{best[0]}'."
            )
        return tables[best[0]]

    def by_sheet(self) -> list["Workbook"]:
        return [Workbook(f"{self.name}#{x}", {x: rows}) for x, rows in self.sheets.items()]

    def _table(self, title: str, wanted: Wanted, header: bool) -> Table:
        rows = self.sheets[title]
        start = [list(map(cell_text, row)) for row in rows[:SEARCHED_ROWS]]
        headings, first = header_of(start, wanted, header)
        columns = [column[1:] for column in zip(headings, *rows[first:], strict=True)]
        name = self.name if len(self.sheets) == 1 else f"{self.name}#{title}"
        return Rows(name, headings, columns, first + 1)


def read_workbook(name: str, content: bytes, sheet: str | None) -> Workbook:
    """The named sheet, or all the visible ones that hold anything."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(f"{name} has no sheet {sheet!r}. {choices(sheet, book.sheet_names)}")
        visible = [x.name for x in book.sheets_metadata if x.visible == SheetVisibleEnum.Visible]
        sheets = {
            title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for title in (visible if sheet is None else [sheet])
        }
    except CalamineError as error:
        raise InputError(f"Cannot read {name} as a workbook: {error}.") from error
    if not any(sheets.values()):
        raise InputError(f"{name} is empty. It needs a header and one row an answer.")
    return Workbook(name, {title: rows for title, rows in sheets.items() if rows})
