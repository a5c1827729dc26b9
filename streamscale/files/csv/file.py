"""Reads CSV with any delimiter. Several threads parse its blocks, and bad rows are reported."""

import functools
import re
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Flags, Floats, Records
from streamscale.errors import DataError, brief, log
from streamscale.files.base.bad_cells import without_bad_cells
from streamscale.files.base.batch import FileBatch
from streamscale.files.base.faults import MOST_FOOTER_ROWS, SKIP, Extent, Fault
from streamscale.files.base.input_file import InputFile
from streamscale.files.cells import numbers
from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.csv import records, row_advice, separators
from streamscale.files.csv.delimiters import find_delimiter
from streamscale.files.csv.dialect import Dialect, StandardText
from streamscale.files.csv.doubts import Doubts
from streamscale.files.csv.layout import find_layout, first_rows
from streamscale.files.csv.plain import PlainReader
from streamscale.files.csv.records import BAD_QUOTE, BLANK
from streamscale.files.csv.rows import CsvRows, text_of
from streamscale.files.options import Options
from streamscale.files.streams import blocks
from streamscale.files.streams.blocks import TextBlock
from streamscale.files.streams.input_stream import InputStream, Text
from streamscale.files.streams.pauses import run_between_pauses
from streamscale.wording import counted

_MOST_SPARE_CELLS = 1 << 22
_has_quoted_cell = re.compile(r'(?m)(^|[,;\t|])"[^"\r\n]*"\r?([,;\t|]|$)').search


class _Parsed(NamedTuple):
    block: TextBlock
    n_lines: int
    batch: FileBatch | None  # It is None if the text is not UTF-8.
    sums: Floats | float = 0.0  # The columns' sums help to recognise a row of totals.
    bad_rows: Any = ()
    n_empty_at_end: int = 0
    may_have_comments: bool = False


class CsvFile(InputFile):
    """`text` is the source itself, or for a workbook its sheet as CSV."""

    def __init__(
        self, source: InputStream, text: Text, options: Options, expected: Collection[str]
    ) -> None:
        super().__init__(source, options)
        data, start = blocks.read_start(text, options.skip_rows)
        if re.match(r'\s*(\[\s*)?\{\s*"', start):
            raise DataError(f"{self.name} looks like JSON; pass --format jsonl")
        once = source.data_file.once
        self.delimiter = once("delimiter", lambda: find_delimiter(start, self.name, options))
        has_quotes = options.quote_char != "none"
        self._dialect = Dialect(self.delimiter, options.escape_char, options.comment, has_quotes)
        if not self._dialect.is_standard:
            text = StandardText(text, data, self._dialect, options.header is not False)
            data, start = blocks.read_start(text, 0, options.skip_rows)
        sampled = first_rows(start, self._dialect)
        layout = once(
            ("layout", self.number_format),
            lambda: find_layout(start, sampled, self.name, self._dialect, options, expected),
        )
        self._text, self._separator, self._width = text, self._dialect.separator, len(layout.header)
        self.header, self.has_header = list(layout.header), options.header is not False
        head = start[: layout.data_start].encode()
        self.newline = "\r\n" if head.endswith(b"\r\n") and source.format == "csv" else "\n"
        self._start, self._line = data[len(head) :], options.skip_rows + blocks.count_lines(head)
        if layout.titles:
            count, first = counted(len(layout.titles), "line"), brief.repr(layout.titles[0])
            log.info("%s: skipped %s above the table: %s", self.name, count, first)
        body = (row.cells for row in sampled if row.start >= layout.data_start)
        rows = [cells for cells in body if len(cells) == self._width]
        rows = rows[: len(rows) - options.skip_footer] or rows
        self._sample = list(zip(*rows, strict=True)) or [()] * self._width
        self._rows = CsvRows(self._separator, self.header, self._sample)
        self._doubts = Doubts(self._rows, options)
        has_quoted_cell = '"' in start and _has_quoted_cell(start)
        self._may_lack_quotes = options.quote_char is None and not has_quoted_cell

    def _sample_of(self, position: int) -> Sequence[str | None]:
        return self._sample[position]

    def _batches(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> Generator[FileBatch]:
        self.number_format = self.source.data_file.once(
            ("separators", self.number_format, *as_numbers),
            lambda: separators.infer_number_format(self, self._width, as_numbers),
        )
        size = blocks.BLOCK_BYTES * (4 if self._width > 2_000 else 1)
        rows_end = functools.partial(records.rows_end, delimiter=self._separator)
        cut = blocks.cut_blocks(self._text, self._start, rows_end, size)
        reader = functools.partial(PlainReader, self._width, self._separator, self.number_format)
        plain, as_text = reader(as_numbers, as_cells), reader([], [*as_numbers, *as_cells])
        formats = {
            at: own
            for at, own in enumerate(map(self.format_of, as_numbers))
            if own is not self.number_format
        }
        parse = functools.partial(self._parse, plain, as_text, formats)
        results = run_between_pauses(
            parse, cut, self.has_paused, blocks.MOST_THREADS, lambda block: len(block.data)
        )
        line, row, n_empty, sums = self._line, 0, 0, np.zeros(len(as_numbers))
        with closing(results):
            for parsed in results:
                data = parsed.block.data
                if parsed.batch is not None and parsed.batch.n_rows:
                    yield from self._empty_rows(n_empty, len(as_numbers), as_cells)
                    row, n_empty = row + n_empty, 0
                batch = self._checked(parsed, line, row)
                if batch.is_last and row and self.options.skip_footer and not data.strip():
                    raise blocks.footer_too_long(self.name)
                line += parsed.n_lines
                row += batch.n_rows
                n_empty += parsed.n_empty_at_end
                # An error about a bad cell may explain these too, and so comes first.
                is_kept = batch.n_rows and (self.options.skip_bad_rows or not batch.bad_cells)
                with np.errstate(all="ignore"):
                    sums += parsed.sums
                    if is_kept and batch.is_last:
                        self._doubts.check_totals(data, batch, sums, row)
                if is_kept and parsed.may_have_comments:
                    self._doubts.check_comments(data, batch)
                yield batch
        if n_empty and self._width > 1:
            count = counted(n_empty, "row")
            log.info("%s: passed over %s of bare separators below the table", self.name, count)

    def _empty_rows(
        self, count: int, n_numbers: int, as_cells: Sequence[int]
    ) -> Generator[FileBatch]:
        """Yield the rows of bare separators with which earlier blocks ended."""
        step = max(_MOST_SPARE_CELLS // 4 // self._width, 1)
        for size in (min(step, count - start) for start in range(0, count, step)):
            cells = dict.fromkeys(as_cells, numbers.text_column([""] * size))
            yield FileBatch(np.full((n_numbers, size), np.nan), cells, lambda row: self.name)

    def _checked(self, parsed: _Parsed, line: int, first_row: int) -> FileBatch:
        """Deal with a block's malformed rows, and return the others."""
        block, batch, bad = parsed.block, parsed.batch, parsed.bad_rows
        place = functools.partial(self._line_at, block.data, line)
        if block.is_too_long:
            raise blocks.too_long(place(0))
        if batch is None:
            blocks.decoded(block.data, self.name, line)
            raise AssertionError("well-formed rows are declined only if they are not UTF-8")
        good = functools.cache(lambda: self._rows.sorted(block.data).good)
        batch.place = lambda row: f"{place(good()[row]['start'])} (row {first_row + row + 1})"
        batch.diagnose_row = functools.partial(self._diagnose_row, block, good, line)
        batch.is_last = block.is_last
        n_lines = parsed.n_lines + (not block.data.endswith((b"\r", b"\n")))
        if batch.n_rows < n_lines and b'"' in block.data:
            self._doubts.check_quotes(block.data, place)
        if len(bad) or batch.bad_cells:
            self._doubts.check_second_table(block.data, batch, place)
        if len(bad):
            n_last = int((bad["start"] > good()["start"].max(initial=-1)).sum())
            goes_on = not block.is_last and n_last > MOST_FOOTER_ROWS
            # Advice to skip the malformed rows would drop those with a bad cell as well.
            n_bad = len(bad) + int(batch.has_bad_cell().sum())
            extent = Extent(n_bad, len(bad) + batch.n_rows, goes_on)
            if not self.options.skip_bad_rows and len(bad) < batch.n_rows:
                without_bad_cells(self, batch, extent)
            self.bad_rows.reject(
                bad, functools.partial(self._diagnose_malformed, block, line), extent
            )
            self.bad_rows.add_rows(len(bad))
        return batch

    def _line_at(self, data: bytes, n_lines_before: int, offset: int) -> str:
        return f"{self.name}, line {n_lines_before + blocks.count_lines(data[:offset]) + 1}"

    def _for_comment(self, problem: str, text: str) -> Fault | None:
        """Advise `--comment`, unless so many rows start with the mark that it is data, like #17."""
        marks = [row_advice.comment_mark(cell, self._separator) for cell in self._sample[0]]
        n_alike = marks.count(row_advice.comment_mark(text, self._separator))
        if self.options.comment or n_alike > max(1, len(marks) // 4):
            return None
        return row_advice.for_comment(problem, text, self._separator)

    def _diagnose_malformed(self, block: TextBlock, line: int, row: Any) -> Fault:
        data, start, end = block.data, row["start"], row["end"]
        place = self._line_at(data, line, start)
        if end - start > blocks.MOST_ROW_BYTES:
            return Fault(str(blocks.too_long(place)), "shorten such rows", SKIP)
        if row["flags"] & BAD_QUOTE:
            problem = "a quote is opened and not closed at the end of its cell"
        else:
            problem = f"the row has {counted(row['n_cells'], 'cell')}, not {self._width}"
        n_footer_rows = 0
        if block.is_last and start:
            good, bad, _ = self._rows.sorted(data[start:])
            if not len(good) and len(bad) <= MOST_FOOTER_ROWS:
                n_footer_rows = self.options.skip_footer + len(bad)
        text = text_of(data, row).strip()
        problem = f"{place}: {problem}: {brief.repr(self._dialect.as_written(text))}"
        is_quoted = self._may_lack_quotes and '"' in text and self._dialect.is_standard
        is_whole = data[:end].endswith((b"\r", b"\n"))  # Or else the file was cut off.
        if is_quoted and is_whole and self._rows.fits_without_quotes(text_of(data, row)):
            return Fault(problem, "pass --quote-char none if quotes are plain text in this file")
        above = data[max(start - 3, 0) : start]
        return self._for_comment(problem, text) or row_advice.for_malformed(
            problem, data[start:end], above, self._width, self._dialect, n_footer_rows
        )

    def _diagnose_row(
        self,
        block: TextBlock,
        good: Callable[[], Records],
        line: int,
        row: int,
        is_bad: Flags,
        fault: Fault,
    ) -> Fault:
        """Given the fault of a cell, see whether its whole row is a comment, names or a footer."""
        text, header = text_of(block.data, good()[row]).strip(), self._rows.header
        if self._rows.cells_of(block.data, good()[row]) == [name.strip() for name in header]:
            return fault
        if comment := self._for_comment(fault.problem, text):
            return comment
        n_early = min(MOST_FOOTER_ROWS, len(is_bad) // 2) + 1 if line == self._line else 0
        if row < n_early and self.has_header and not is_bad[row:].all():
            # Below lines of metadata, the real names would be the last bad row.
            last = good()[int(np.flatnonzero(is_bad[:n_early])[-1])]
            line += blocks.count_lines(block.data[: last["start"]])
            return row_advice.for_early_row(fault, self._rows.cells_of(block.data, last), line)
        if block.is_last and 0 < row >= len(is_bad) - MOST_FOOTER_ROWS and is_bad[row:].all():
            flag = f"--skip-footer {self._doubts.footer_from(block.data, good()[row]['start'])}"
            remedy = f"{fault.remedy}. If this is a footer or totals, {flag} drops it"
            return fault._replace(remedy=remedy)
        return fault

    def _parse(
        self,
        plain: PlainReader,
        as_text: PlainReader,
        formats: dict[int, NumberFormat],
        block: TextBlock,
    ) -> _Parsed:
        """`formats` has the numeric columns' own formats, where they have one, by index."""
        data, n_empty = block.data, 0
        bad_rows: Any = ()
        if block.is_last and self.options.skip_footer:
            rows = records.split(data, self._separator)
            footer = rows[rows["flags"] & BLANK == 0][-self.options.skip_footer :]
            data = data[: footer[0]["start"]] if len(footer) else data
            block = block._replace(data=data)
        n_lines = blocks.count_lines(data)
        # The kernel allocates a row for each line, which wastes memory if most lines are not rows.
        is_small = n_lines * self._width <= len(data) + _MOST_SPARE_CELLS
        # The kernel would accept a number that lacks its column's unit.
        has_units = any(own.unit for own in formats.values())
        is_plain = is_small and len(data) <= blocks.MOST_ROW_BYTES and not has_units
        batch = plain.read(data, n_lines) if is_plain else None
        # A row without any number may be a comment, or bare separators below the table.
        if batch is None or _has_empty_row(batch.numbers):
            good, bad_rows, n_empty = self._rows.sorted(data)
            if (mended := self._rows.with_ends_mended(data, bad_rows)) is not data:
                block = block._replace(data=(data := mended))
                good, bad_rows, n_empty = self._rows.sorted(data)
            if batch is None or batch.n_rows != len(good):
                data = records.joined(data, good)
                batch = None if has_units else plain.read(data, len(good))
        if batch is not None:
            for column, own in formats.items():
                numbers.drop_na_values(batch.numbers[column], own)
        # The kernel declines numbers such as `1,234.5` and odd cells, so these are read as text.
        if batch is None and (texts := as_text.read(data, len(good))):
            wanted = {position: texts.cells[position] for position in plain.as_numbers}
            values, bad_cells = self.converted(wanted, texts.n_rows)
            cells = {position: texts.cells[position] for position in plain.as_cells}
            batch = FileBatch(values, cells, bad_cells=bad_cells)
        if batch is None:
            return _Parsed(block, n_lines, None)
        with np.errstate(all="ignore"):
            sums = batch.numbers.sum(axis=1)
            for index in np.flatnonzero(np.isnan(sums)):
                sums[index] = np.nansum(batch.numbers[index])
        return _Parsed(block, n_lines, batch, sums, bad_rows, n_empty, b"#" in block.data)


def _has_empty_row(values: Floats) -> bool:
    if not len(values):
        return True
    return bool(np.isnan(values[:, np.isnan(values[0])]).all(axis=0).any())
