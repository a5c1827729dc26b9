"""Turns a sheet of an Excel workbook into CSV, so that the same rules apply to both."""

import csv
import datetime
import io
import json
import re
import tempfile
import warnings
from contextlib import closing
from typing import Any

from streamscale.errors import DataError, StreamscaleError, listing, log, missing_extra
from streamscale.files.names import name_key
from streamscale.files.options import Options
from streamscale.files.source import Source

_MOST_BLANKS = 100_000
_ZERO_PADDED = re.compile("00+").fullmatch  # With this format, Excel shows 2134 as 02134.


class SheetText:
    """The rows wait in a temporary file, since only the last one settles how wide they all are."""

    def __init__(self, source: Source, options: Options) -> None:
        self.name, self._decimal = source.name, options.decimal or "."
        self._rows = tempfile.TemporaryFile("w+b")  # noqa: SIM115
        self._width = 0
        self._blanks: set[tuple[int, int]] = set()  # These cells are stored, but have no value.
        try:
            import openpyxl
        except ImportError:
            raise missing_extra("openpyxl to read workbooks", "excel") from None
        try:
            # openpyxl warns of each feature that it would lose if it saved the workbook.
            with warnings.catch_warnings(action="ignore"):
                book = openpyxl.load_workbook(source.file, read_only=True, data_only=True)
                with closing(book):
                    self._copy(sheet := self._chosen_sheet(book, options.sheet))
                if self._blanks:
                    with closing(openpyxl.load_workbook(source.file, read_only=True)) as formulas:
                        self._warn_of_formulas(formulas[sheet.title])
        except (StreamscaleError, MemoryError):
            raise
        except Exception as error:  # Damaged XML can fail in any way.
            raise DataError(f"{self.name} is a damaged workbook ({error})") from None
        self._rows.seek(0)

    def _chosen_sheet(self, book: Any, wanted: str | None) -> Any:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        if wanted is None:
            first = next(sheet for sheet in sheets.values() if sheet.sheet_state == "visible")
            others = listing(title for title in sheets if title != first.title)
            hint = f"; --sheet chooses another of {others}" if others else ""
            log.info("%s: reading the sheet %r%s", self.name, first.title, hint)
            return first
        alike = [title for title in sheets if name_key(title) == name_key(wanted)]
        if wanted not in sheets and len(alike) != 1:
            raise DataError(f"{self.name} has no sheet {wanted!r}; it has {listing(sheets, 20)}")
        return sheets[wanted if wanted in sheets else alike[0]]

    def _copy(self, sheet: Any) -> None:
        sheet.reset_dimensions()  # Some programs state a wrong size, which would hide rows.
        for row in sheet.iter_rows():
            cells = list(map(self._text_of, row))
            while cells and not cells[-1]:
                cells.pop()
            self._width = max(self._width, len(cells))
            self._rows.write(json.dumps(cells).encode() + b"\n")

    def _warn_of_formulas(self, sheet: Any) -> None:
        """Programs other than spreadsheets save formulas without working out their results."""
        sheet.reset_dimensions()
        for row in sheet.iter_rows(max_row=max(self._blanks)[0]):
            for cell in row:
                if cell.data_type == "f" and (cell.row, cell.column) in self._blanks:
                    return log.warning(
                        "%s: the formula in %s has no saved result, so such cells are read as "
                        "empty; open the workbook in a spreadsheet program, and save it",
                        *(self.name, cell.coordinate),
                    )

    def _text_of(self, cell: Any) -> str:
        value = cell.value
        is_blank = value is None and cell.data_type == "n" and hasattr(cell, "row")
        if is_blank and len(self._blanks) < _MOST_BLANKS:
            self._blanks.add((cell.row, cell.column))
        if type(value) is float:
            return repr(value).replace(".", self._decimal)
        if type(value) is int and _ZERO_PADDED(cell.number_format):
            return str(value).zfill(len(cell.number_format))
        if isinstance(value, datetime.datetime) and value.time() == datetime.time():
            return str(value.date())
        return "" if value is None else str(value)

    def read(self, size: int) -> bytes:
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\r\n")
        while text.tell() < size and (line := self._rows.readline()):
            cells = json.loads(line)
            writer.writerow(cells and cells + [""] * (self._width - len(cells)))
        return text.getvalue().encode()

    def close(self) -> None:
        self._rows.close()
