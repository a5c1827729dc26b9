"""Reads CSV with any delimiter. Several threads parse its blocks, and bad rows are reported."""

import functools
import re
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from streamscale import threads
from streamscale.arrays import Floats, Records
from streamscale.errors import DataError, brief, log
from streamscale.files import blocks, footers, numbers, records, row_advice, separators
from streamscale.files.bad_cells import without_bad_cells
from streamscale.files.batch import Batch
from streamscale.files.blocks import TextBlock
from streamscale.files.delimiters import find_delimiter
from streamscale.files.dialect import Dialect, StandardText
from streamscale.files.faults import SKIP, Extent, Fault
from streamscale.files.input_file import InputFile
from streamscale.files.layout import find_layout
from streamscale.files.number_format import NumberFormat
from streamscale.files.numbers import Mask
from streamscale.files.options import Options
from streamscale.files.plain import PlainReader
from streamscale.files.records import BAD_QUOTE, BLANK
from streamscale.files.sample import rows_of
from streamscale.files.source import Source, Text
from streamscale.files.wording import counted, with_value

_MOST_SPARE_CELLS = 1 << 22


class _Parsed(NamedTuple):
    block: TextBlock
    n_lines: int
    batch: Batch | None  # It is None if the text is not UTF-8.
    sums: Floats | float = 0.0  # The columns' sums help to recognise a row of totals.
    bad_rows: Any = ()
    n_blank: int = 0
    may_have_comments: bool = False


class CsvFile(InputFile):
    """`text` is the source itself, or for a workbook its sheet as CSV."""

    def __init__(
        self, source: Source, text: Text, options: Options, expected: Collection[str]
    ) -> None:
        super().__init__(source, options)
        data, start = blocks.read_start(text, options.skip_rows)
        if re.match(r'\s*(\[\s*)?\{\s*"', start):
            raise DataError(f"{self.name} looks like JSON; pass --format jsonl")
        self.delimiter = find_delimiter(start, self.name, options)
        self._dialect = Dialect(self.delimiter, options.escape_char, options.comment)
        if not self._dialect.is_standard:
            text = StandardText(text, data, self._dialect, options.header is not False)
            data, start = blocks.read_start(text, 0, options.skip_rows)
        layout = find_layout(start, self.name, self._dialect, options, expected)
        self._text, self._separator, self._width = text, self._dialect.separator, len(layout.header)
        self.header, self.has_header = layout.header, options.header is not False
        head = start[: layout.data_start].encode()
        self.newline = "\r\n" if head.endswith(b"\r\n") and source.format == "csv" else "\n"
        self._start, self._line = data[len(head) :], options.skip_rows + records.count_lines(head)
        if layout.titles:
            count, first = counted(len(layout.titles), "line"), brief.repr(layout.titles[0])
            log.info("%s: skipped %s above the table: %s", self.name, count, first)
        rows = layout.rows[: len(layout.rows) - options.skip_footer] or layout.rows
        self._sample = list(zip(*rows, strict=True)) or [()] * self._width
        self._looks_for_comments = not options.comment

    def _sample_of(self, position: int) -> Sequence[str | None]:
        return self._sample[position]

    def _batches(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> Generator[Batch]:
        self.number_format = separators.infer_number_format(self, self._width, as_numbers)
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
        results = threads.run_ahead(parse, cut, blocks.MOST_THREADS, lambda block: len(block.data))
        line, row, n_blank, sums = self._line, 0, 0, np.zeros(len(as_numbers))
        with closing(results):
            for parsed in results:
                batch, data = self._checked(parsed, line, row), parsed.block.data
                if batch.is_last and row and self.options.skip_footer and not data.strip():
                    raise footers.too_long(self.name)
                line += parsed.n_lines
                row += batch.n_rows
                n_blank += parsed.n_blank
                with np.errstate(all="ignore"):
                    sums += parsed.sums
                    if batch.is_last and batch.n_rows and not batch.bad_cells:
                        self._warn_of_footer(batch, data, sums if row > 3 else None)
                if parsed.may_have_comments and self._looks_for_comments and not batch.bad_cells:
                    self._warn_of_comments(batch, data)
                yield batch
        if n_blank:  # Comments have become such rows too.
            what = "comments or bare separators" if self.options.comment else "bare separators"
            log.info("%s: passed over %s of %s", self.name, counted(n_blank, "row"), what)

    def _checked(self, parsed: _Parsed, line: int, first_row: int) -> Batch:
        """Deal with a block's malformed rows, and return the others."""
        block, batch, bad = parsed.block, parsed.batch, parsed.bad_rows
        if block.is_too_long:
            raise blocks.too_long(f"{self.name}, line {line + 1}")
        if batch is None:
            blocks.decoded(block.data, self.name, line)
            raise AssertionError("well-formed rows are declined only if they are not UTF-8")
        good = functools.cache(lambda: self._classify_rows(block.data)[0])
        batch.place = functools.partial(self._place, block.data, good, line, first_row)
        batch.diagnose_row = functools.partial(self._diagnose_row, block, good, line)
        batch.is_last = block.is_last
        if len(bad):
            n_last = int((bad["start"] > good()["start"].max(initial=-1)).sum())
            goes_on = not block.is_last and n_last > footers.MOST_ROWS
            # Advice to skip the malformed rows would drop those with a bad cell as well.
            n_bad = len(bad) + int(batch.has_bad_cell().sum())
            extent = Extent(n_bad, len(bad) + batch.n_rows, goes_on)
            if not self.options.skip_bad_rows and len(bad) < batch.n_rows:
                without_bad_cells(self, batch, extent)
            self.bad_rows.reject(
                bad, functools.partial(self._diagnose_malformed, block, line), extent
            )
        return batch

    def _for_comment(self, problem: str, text: str) -> Fault | None:
        """Advise `--comment`, unless so many rows start with the mark that it is data, like #17."""
        marks = [row_advice.comment_mark(cell, self._separator) for cell in self._sample[0]]
        n_alike = marks.count(row_advice.comment_mark(text, self._separator))
        if self.options.comment or n_alike > max(1, len(marks) // 4):
            return None
        return row_advice.for_comment(problem, text, self._separator)

    def _diagnose_malformed(self, block: TextBlock, line: int, row: Any) -> Fault:
        data, start, end = block.data, row["start"], row["end"]
        place = f"{self.name}, line {line + records.count_lines(data[:start]) + 1}"
        if end - start > records.MOST_ROW_BYTES:
            return Fault(str(blocks.too_long(place)), "shorten such rows", SKIP)
        if row["flags"] & BAD_QUOTE:
            problem = "a quote is opened and not closed at the end of its cell"
        else:
            problem = f"the row has {counted(row['n_cells'], 'cell')}, not {self._width}"
        n_footer_rows = 0
        if block.is_last and start:
            good, bad, _ = self._classify_rows(data[start:])
            if not len(good) and len(bad) <= footers.MOST_ROWS:
                n_footer_rows = self.options.skip_footer + len(bad)
        text = _text_of(data, row)
        problem = f"{place}: {problem}: {brief.repr(self._dialect.as_written(text))}"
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
        is_bad: Mask,
        fault: Fault,
    ) -> Fault:
        """Given the fault of a cell, see whether its whole row is a comment, names or a footer."""
        text, header = _text_of(block.data, good()[row]), self.header[: self._width]
        if self._cells_of(text) == [name.strip() for name in header]:
            return fault
        if comment := self._for_comment(fault.problem, text):
            return comment
        n_early = min(footers.MOST_ROWS, len(is_bad) // 2) + 1 if line == self._line else 0
        if row < n_early and self.has_header and not is_bad[row:].all():
            # Below lines of metadata, the real names would be the last bad row.
            last = 0 if row == 0 and not is_bad[1] else int(np.flatnonzero(is_bad[:n_early])[-1])
            line += records.count_lines(block.data[: good()[last]["start"]])
            cells = self._cells_of(_text_of(block.data, good()[last]))
            return row_advice.for_early_row(fault, cells, header, line, last == 0)
        if block.is_last and 0 < row >= len(is_bad) - footers.MOST_ROWS and is_bad[row:].all():
            flag = f"--skip-footer {self._footer_from(block.data, row)}"
            remedy = f"{fault.remedy}. If this is a footer or totals, {flag} drops it"
            return fault._replace(remedy=remedy)
        return fault

    def _cells_of(self, text: str) -> list[str]:
        return [cell.strip() for row in rows_of(text, self._separator, 1, 1) for cell in row.cells]

    def _classify_rows(self, data: bytes) -> tuple[Records, Records, int]:
        """Return the good rows, the bad ones, and how many held nothing but delimiters."""
        rows, width = records.split(data, self._separator), self._width
        # With one column, a blank line is a missing value.
        blank = (rows["flags"] & BLANK > 0) & ((width > 1) | (rows["n_cells"] > 1))
        bad = (rows["n_cells"] != width) | (rows["flags"] & BAD_QUOTE > 0)
        bad |= rows["end"] - rows["start"] > records.MOST_ROW_BYTES
        return rows[~blank & ~bad], rows[~blank & bad], int((blank & (rows["n_cells"] > 1)).sum())

    def _place(
        self, data: bytes, good: Callable[[], Records], line: int, first_row: int, row: int
    ) -> str:
        line += records.count_lines(data[: good()[row]["start"]])
        return f"{self.name}, line {line + 1} (row {first_row + row + 1})"

    def _parse(
        self,
        plain: PlainReader,
        as_text: PlainReader,
        formats: dict[int, NumberFormat],
        block: TextBlock,
    ) -> _Parsed:
        """`formats` has the numeric columns' own formats, where they have one, by index."""
        data, n_blank = block.data, 0
        bad_rows: Any = ()
        if block.is_last and self.options.skip_footer:
            rows = records.split(data, self._separator)
            footer = rows[rows["flags"] & BLANK == 0][-self.options.skip_footer :]
            data = data[: footer[0]["start"]] if len(footer) else data
            block = block._replace(data=data)
        n_lines = records.count_lines(data)
        # The kernel allocates a row for each line, which wastes memory if most lines are not rows.
        is_small = n_lines * self._width <= len(data) + _MOST_SPARE_CELLS
        # The kernel would accept a number that lacks its column's unit.
        has_units = any(own.unit for own in formats.values())
        is_plain = is_small and len(data) <= records.MOST_ROW_BYTES and not has_units
        batch = plain.read(data, n_lines) if is_plain else None
        # A row without any number may hold nothing but delimiters, and then it must be dropped.
        if batch is None or _has_empty_row(batch.numbers):
            good, bad_rows, n_blank = self._classify_rows(data)
            if batch is None or batch.n_rows != len(good):
                data = records.joined(data, good)
                batch = None if has_units else plain.read(data, len(good))
        if batch is not None:
            for column, own in formats.items():
                numbers.drop_sentinels(batch.numbers[column], own)
        # The kernel declines numbers such as `1,234.5` and odd cells, so these are read as text.
        if batch is None and (texts := as_text.read(data, len(good))):
            wanted = {position: texts.cells[position] for position in plain.as_numbers}
            values, bad_cells = self.converted(wanted, texts.n_rows)
            cells = {position: texts.cells[position] for position in plain.as_cells}
            batch = Batch(values, cells, bad_cells=bad_cells)
        if batch is None:
            return _Parsed(block, n_lines, None)
        with np.errstate(all="ignore"):
            sums = batch.numbers.sum(axis=1)
            for index in np.flatnonzero(np.isnan(sums)):
                sums[index] = np.nansum(batch.numbers[index])
        return _Parsed(block, n_lines, batch, sums, bad_rows, n_blank, b"#" in block.data)

    def _footer_from(self, data: bytes, row: int) -> int:
        """Return the `--skip-footer` that drops a row of the last block, and all after it."""
        good, bad, _ = self._classify_rows(data)
        after = len(good) - row + int((bad["start"] > good[row]["start"]).sum())
        return self.options.skip_footer + after

    def _warn_of_footer(self, batch: Batch, data: bytes, sums: Floats | None) -> None:
        rows = self._classify_rows(data)[0][-footers.MOST_ROWS :]
        last = [self._cells_of(_text_of(data, row)) for row in rows]
        if footer := footers.detect(last, batch.numbers, sums, self._sample):
            count, what = footer
            log.warning(
                "%s: the last %s like %s, not data; pass --skip-footer %d if so",
                batch.place(batch.n_rows - count),
                "row looks" if count == 1 else f"{count} rows look",
                what,
                self._footer_from(data, batch.n_rows - count),
            )

    def _warn_of_comments(self, batch: Batch, data: bytes) -> None:
        """A row that was commented out has the form of data, so no error would tell of it."""
        if not (b"\n#" in data or data.startswith(b"#")):
            return
        rows = self._classify_rows(data)[0]
        marked = np.flatnonzero(np.frombuffer(data, np.uint8)[rows["start"]] == ord("#")).tolist()
        self._looks_for_comments = 2 * len(marked) <= len(rows)  # Or else they are ids, like #17.
        for row in marked[: footers.MOST_ROWS] if self._looks_for_comments else ():
            if row_advice.comment_mark(_text_of(data, rows[row]), self._separator):
                self._looks_for_comments = False
                return log.warning(
                    "%s starts with '#', and is read as data; pass %s if such lines are comments",
                    *(batch.place(row), with_value("--comment", "#")),
                )


def _text_of(data: bytes, row: Any) -> str:
    return data[row["start"] : row["end"]].decode(errors="replace").strip()


def _has_empty_row(values: Floats) -> bool:
    if not len(values):
        return True
    return bool(np.isnan(values[:, np.isnan(values[0])]).all(axis=0).any())
