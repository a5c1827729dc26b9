"""Turns a sheet of an Excel workbook into CSV, so that the same rules apply to both."""

import csv
import datetime
import gzip
import io
import itertools
import json
import re
import tempfile
import warnings
import zipfile
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from streamscale.errors import DataError, StreamscaleError, listing, log, missing_extra
from streamscale.files.options import Options
from streamscale.files.streams.input_stream import InputStream, Text
from streamscale.table.names import name_key

_MOST_ROWS = 1 << 20  # No spreadsheet program has more.
_MOST_PADDING = 50_000_000  # Cells that a stray value far from the table would add.
_MOST_EXPANSION, _SMALL_PART = 200, 16 << 20  # XML packs to a thirtieth at best.
_ZERO_PADDED = re.compile("00+").fullmatch  # With this format, Excel shows 2134 as 02134.
_MERGED = re.compile(rb"<(?:\w+:)?mergeCell ref=.([A-Z]+)([0-9]+):[A-Z]+([0-9]+)").findall
# This finds each cell that has a formula, with its attributes and its stored result.
_FORMULAS = re.compile(
    rb"<(?:\w+:)?c( [^>]*)?>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*</[^>]*>)"
    rb"\s*(?:<(?:\w+:)?v\b[^>]*>([^<\s]*))?"
).findall

# By the first row and then the column of merged cells, their last row.
_Merges = dict[int, dict[int, int]]


class _Unpacked:
    has_paused = False

    def __init__(self, name: str, packed: bytes) -> None:
        self.name, self._stream = name, gzip.GzipFile(fileobj=io.BytesIO(packed))

    def read(self, size: int) -> bytes:
        return self._stream.read(size)


@contextmanager
def open_sheet(source: InputStream, options: Options) -> Iterator[Text]:
    """Converting takes far longer than all else, so a job's later passes may share the result."""

    def packed() -> bytes:
        with closing(_SheetText(source, options)) as sheet:
            pieces = iter(lambda: sheet.read(1 << 20), b"")
            return b"".join(gzip.compress(piece, 1) for piece in pieces)

    if source.data_file.may_stay_in_memory:
        question = "sheet", options.sheet, options.decimal, options.skip_footer
        yield _Unpacked(source.name, source.data_file.once(question, packed))
    else:
        with closing(_SheetText(source, options)) as sheet:
            yield sheet


class _SheetText:
    """The rows wait in a temporary file, since only the last one settles how wide they all are."""

    has_paused = False

    def __init__(self, source: InputStream, options: Options) -> None:
        self.name, self._decimal = source.name, options.decimal or "."
        self._rows = tempfile.TemporaryFile("w+b")  # noqa: SIM115
        self._width, self._n_footer_rows = 0, options.skip_footer
        self._unworked: dict[int, str] = {}  # By the row, a formula's cell that has no result.
        try:
            import openpyxl
        except ImportError:
            raise missing_extra("openpyxl to read workbooks", "excel") from None
        try:
            # openpyxl warns of each feature that it would lose if it saved the workbook.
            with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(source.file) as archive:
                self._refuse_expansion(archive)
                book = openpyxl.load_workbook(source.file, read_only=True, data_only=True)
                with closing(book):
                    sheet = self._chosen_sheet(book, options.sheet)
                    # Reading row by row, openpyxl shows neither merged cells nor formulas.
                    self._copy(sheet, self._survey(archive, sheet._worksheet_path))  # noqa: SLF001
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

    def _refuse_expansion(self, archive: zipfile.ZipFile) -> None:
        for part in archive.infolist():
            if part.file_size > max(_SMALL_PART, _MOST_EXPANSION * part.compress_size):
                raise DataError(
                    f"{self.name} unpacks to more than {_MOST_EXPANSION} times its size, which is "
                    "the limit for a workbook; save the sheet as CSV"
                )

    def _survey(self, archive: zipfile.ZipFile, path: str) -> _Merges:
        """Note the formulas without results, and return the cells that are merged downwards."""
        from openpyxl.utils import column_index_from_string

        # XlsxWriter stores 0 for every formula, and asks for all to be worked out on opening.
        is_stale = re.search(rb"fullCalcOnLoad=.(1|true)", archive.read("xl/workbook.xml"))
        merges: _Merges = {}
        with archive.open(path) as file:
            rest = b""
            for data in itertools.chain(iter(lambda: file.read(1 << 20), b""), [b"row>"]):
                text, _, rest = (rest + data).rpartition(b"row>")  # No cell is cut in two.
                for column, top, bottom in _MERGED(text):
                    at = column_index_from_string(column.decode()) - 1
                    merges.setdefault(int(top), {})[at] = int(bottom)
                for attributes, result in _FORMULAS(text):
                    is_text = re.search(rb" t=.str", attributes)  # Its result may be empty.
                    if (not result and not is_text) or (result == b"0" and is_stale):
                        cell = b"".join(re.findall(rb" r=.(\w+)", attributes)).decode() or "a cell"
                        self._unworked.setdefault(int(re.sub(r"\D", "", cell) or 0), cell)
                        self._refuse_unworked(n_allowed=self._n_footer_rows)
        return merges

    def _refuse_unworked(self, n_allowed: int) -> None:
        if len(self._unworked) > n_allowed:
            raise DataError(
                f"{self.name}: the formula in {next(iter(self._unworked.values()))} has no saved "
                "result; open the workbook in a spreadsheet program, and save it"
            )

    def _copy(self, sheet: Any, merges: _Merges) -> None:
        sheet.reset_dimensions()  # Some programs state a wrong size, which would hide rows.
        merged: dict[int, tuple[int, str]] = {}  # By the column, the last row and the text.
        n_cells, n_rows, waiting = 0, 0, bytearray()  # Empty rows wait for one with a value.
        footer = deque[int](maxlen=self._n_footer_rows)
        for number, row in enumerate(sheet.iter_rows(), 1):
            if number > _MOST_ROWS:
                raise DataError(f"{self.name} has a row beyond {_MOST_ROWS:,}, which is the limit")
            cells = list(map(self._text_of, row))
            for at, last in merges.get(number, {}).items():
                merged[at] = last, cells[at] if at < len(cells) else ""
            # A merged cell shows its value in all its rows, but stores it only in the first.
            merged = {at: value for at, value in merged.items() if value[0] >= number}
            if any(cells):
                for at, (_, text) in merged.items():
                    cells += [""] * (at + 1 - len(cells))
                    cells[at] = text
            while cells and not cells[-1]:
                cells.pop()
            if number in self._unworked and not "".join(cells).strip():
                cells = ["="]  # The user sees this row, so --skip-footer must count it.
            if "".join(cells).strip():
                footer.append(number)
            # A row that is stored is one of missing values, and any other is an empty line.
            waiting += json.dumps(cells or [""]).encode() + b"\n" if row else b"[]\n"
            if cells:
                self._rows.write(waiting)
                waiting.clear()
                self._width, n_rows = max(self._width, len(cells)), number
                n_cells += len(cells)
        self._unworked = {row: cell for row, cell in self._unworked.items() if row not in footer}
        self._refuse_unworked(n_allowed=0)
        if n_rows * self._width > _MOST_PADDING + 10 * n_cells:
            raise DataError(
                f"{self.name} has {n_rows:,} rows and {self._width:,} columns, but nearly all are "
                "empty; delete the cells that lie far from the table"
            )

    def _text_of(self, cell: Any) -> str:
        value = cell.value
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
