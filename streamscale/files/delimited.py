"""Reads CSV with any delimiter. Several threads parse its blocks, and bad rows are reported."""

import functools
import re
from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from streamscale import threads
from streamscale.arrays import Floats, Records
from streamscale.errors import DataError, brief, log
from streamscale.files import blocks, footers, records, separators
from streamscale.files.blocks import TextBlock
from streamscale.files.input_file import Batch, InputFile
from streamscale.files.layout import find_layout, rows_of
from streamscale.files.number_format import Kind, NumberFormat
from streamscale.files.options import Options
from streamscale.files.plain import PlainReader
from streamscale.files.records import BAD_QUOTE, BLANK
from streamscale.files.source import Source
from streamscale.files.wording import counted

MOST_THREADS = 8  # Each thread holds a few blocks, so this bounds the memory.


class _Parsed(NamedTuple):
    block: TextBlock
    n_lines: int
    batch: Batch | None  # It is None if the text is not UTF-8.
    sums: Floats | float = 0.0  # The columns' sums help to recognise a row of totals.
    bad_rows: Sequence[Any] = ()
    n_blank: int = 0


class CsvFile(InputFile):
    def __init__(self, source: Source, options: Options, expected: Collection[str]) -> None:
        super().__init__(source, options)
        data, text = blocks.read_start(source, options.skip_rows)
        if re.match(r'\s*(\[\s*)?\{\s*"', text):
            raise DataError(f"{self.name} looks like JSON; pass --format jsonl")
        layout = find_layout(text, self.name, options, expected)
        self.header, self.delimiter = layout.header, layout.delimiter
        self.has_header = options.header is not False
        head = text[: layout.data_start].encode()
        self.newline = "\r\n" if head.endswith(b"\r\n") else "\n"
        self._start, self._line = data[len(head) :], options.skip_rows + records.count_lines(head)
        if layout.titles:
            count, first = counted(len(layout.titles), "line"), brief.repr(layout.titles[0])
            log.info("%s: skipped %s above the table: %s", self.name, count, first)
        rows = layout.rows[: len(layout.rows) - options.skip_footer] or layout.rows
        self._sample = list(zip(*rows, strict=True)) or [()] * len(self.header)
        self.number_format = NumberFormat.of(options)

    def kind_of(self, position: int) -> Kind:
        return self.number_format.kind_of(self._sample[position], self.header[position])

    def sample_of(self, position: int) -> Sequence[str | None]:
        return self._sample[position]

    def batches(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> Generator[Batch]:
        self.number_format = separators.infer_number_format(self, self._sample, as_numbers)
        size = blocks.BLOCK_BYTES * (8 if len(self.header) > 2_000 else 1)
        rows_end = functools.partial(records.rows_end, delimiter=self.delimiter)
        cut = blocks.cut_blocks(self.source, self._start, rows_end, size)
        reader = functools.partial(
            PlainReader, len(self.header), self.delimiter, self.number_format
        )
        plain, as_text = reader(as_numbers, as_cells), reader([], [*as_numbers, *as_cells])
        parse = functools.partial(self._parse, plain, as_text)
        results = threads.run_ahead(parse, cut, MOST_THREADS)
        line, row, n_blank, sums = self._line, 0, 0, np.zeros(len(as_numbers))
        with closing(results):
            for parsed in results:
                batch, data = self._checked(parsed, line), parsed.block.data
                batch.place = functools.partial(self._place, data, line, row)
                if parsed.block.is_last:
                    if row and self.options.skip_footer and not data.strip():
                        raise footers.too_long(self.name)
                    batch.footer_from = functools.partial(self._footer_from, data)
                line += parsed.n_lines
                row += batch.n_rows
                n_blank += parsed.n_blank
                with np.errstate(all="ignore"):
                    sums += parsed.sums
                    if parsed.block.is_last and batch.n_rows and not batch.bad_cells:
                        self._warn_of_footer(batch, data, sums if row > 3 else None)
                yield self.without_bad_cells(batch)
        if n_blank:
            log.info("%s: passed over %s of bare separators", self.name, counted(n_blank, "row"))

    def _checked(self, parsed: _Parsed, line: int) -> Batch:
        if parsed.block.is_too_long:
            raise blocks.too_long(f"{self.name}, line {line + 1}")
        if parsed.batch is None:
            blocks.decoded(parsed.block.data, self.name, line)
            raise AssertionError("well-formed rows are declined only if they are not UTF-8")
        self.reject(parsed.bad_rows, functools.partial(self._row_error, parsed.block, line))
        return parsed.batch

    def _row_error(self, block: TextBlock, line: int, row: Any) -> str:
        data, start, end = block.data, row["start"], row["end"]
        place = f"{self.name}, line {line + records.count_lines(data[:start]) + 1}"
        text = brief.repr(data[start:end].decode(errors="replace").strip())
        if end - start > records.MOST_ROW_BYTES:
            return f"{blocks.too_long(place)}; --skip-bad-rows drops it"
        if row["flags"] & BAD_QUOTE:
            problem = "a quote is opened and not closed at the end of its cell"
        else:
            problem = f"the row has {counted(row['n_cells'], 'cell')}, not {len(self.header)}"
        advice = "check --delimiter, or pass --skip-bad-rows to drop such rows"
        if block.is_last:
            good, bad, _ = self._classify_rows(data[start:])
            if start and not len(good) and len(bad) <= footers.MOST_ROWS:
                advice = (
                    "the file is cut off or has a footer: --skip-footer "
                    f"{self.options.skip_footer + len(bad)} or --skip-bad-rows drops it"
                )
        return f"{place}: {problem}: {text}; {advice}"

    def _classify_rows(self, data: bytes) -> tuple[Records, Records, int]:
        """Return the good rows, the bad ones, and how many held nothing but delimiters."""
        rows, width = records.split(data, self.delimiter), len(self.header)
        # With one column, a blank line is a missing value.
        blank = (rows["flags"] & BLANK > 0) & ((width > 1) | (rows["n_cells"] > 1))
        bad = (rows["n_cells"] != width) | (rows["flags"] & BAD_QUOTE > 0)
        bad |= rows["end"] - rows["start"] > records.MOST_ROW_BYTES
        return rows[~blank & ~bad], rows[~blank & bad], int((blank & (rows["n_cells"] > 1)).sum())

    def _place(self, data: bytes, line: int, first_row: int, row: int) -> str:
        line += records.count_lines(data[: self._classify_rows(data)[0][row]["start"]])
        return f"{self.name}, line {line + 1} (row {first_row + row + 1})"

    def _parse(self, plain: PlainReader, as_text: PlainReader, block: TextBlock) -> _Parsed:
        data, n_blank = block.data, 0
        bad_rows: Any = ()
        if block.is_last and self.options.skip_footer:
            rows = records.split(data, self.delimiter)
            footer = rows[rows["flags"] & BLANK == 0][-self.options.skip_footer :]
            data = data[: footer[0]["start"]] if len(footer) else data
            block = block._replace(data=data)
        n_lines = records.count_lines(data)
        batch = plain.read(data, n_lines) if len(data) <= records.MOST_ROW_BYTES else None
        # A row without any number may hold nothing but delimiters, and then it must be dropped.
        if batch is None or _has_empty_row(batch.numbers):
            good, bad_rows, n_blank = self._classify_rows(data)
            if batch is None or batch.n_rows != len(good):
                data = records.joined(data, good)
                batch = plain.read(data, n_lines)
        # The kernel declines numbers such as `1,234.5` and odd cells, so these are read as text.
        if batch is None and (texts := as_text.read(data, n_lines)):
            wanted = {position: texts.cells[position] for position in plain.as_numbers}
            values, bad_cells = self.converted(wanted, texts.n_rows)
            cells = {position: texts.cells[position] for position in plain.as_cells}
            batch = Batch(values, cells, str, bad_cells=bad_cells)
        if batch is None:
            return _Parsed(block, n_lines, None)
        with np.errstate(all="ignore"):
            sums = batch.numbers.sum(axis=1)
            for index in np.flatnonzero(np.isnan(sums)):
                sums[index] = np.nansum(batch.numbers[index])
        return _Parsed(block, n_lines, batch, sums, bad_rows, n_blank)

    def _footer_from(self, data: bytes, row: int) -> int:
        """Return the `--skip-footer` that drops a row of the last block, and all after it."""
        good, bad, _ = self._classify_rows(data)
        after = len(good) - row + int((bad["start"] > good[row]["start"]).sum())
        return self.options.skip_footer + after

    def _warn_of_footer(self, batch: Batch, data: bytes, sums: Floats | None) -> None:
        rows = self._classify_rows(data)[0][-footers.MOST_ROWS :]
        texts = [data[row["start"] : row["end"]].decode(errors="replace") for row in rows]
        last = [
            [cell.strip() for row in rows_of(text, self.delimiter, 1, 1) for cell in row.cells]
            for text in texts
        ]
        if footer := footers.detect(last, batch.numbers, sums, self._sample):
            count, what = footer
            log.warning(
                "%s: the last %s like %s, not data; pass --skip-footer %d if so",
                batch.place(batch.n_rows - count),
                "row looks" if count == 1 else f"{count} rows look",
                what,
                self._footer_from(data, batch.n_rows - count),
            )


def _has_empty_row(values: Floats) -> bool:
    if not len(values):
        return True
    return bool(np.isnan(values[:, np.isnan(values[0])]).all(axis=0).any())
