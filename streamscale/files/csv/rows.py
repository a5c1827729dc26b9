"""Sorts the lines of a block of CSV into the rows of its table, bad rows, and what is neither."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Records
from streamscale.files.csv import records
from streamscale.files.csv.records import BAD_QUOTE, BLANK, COMMENT
from streamscale.files.csv.sample import rows_of
from streamscale.files.streams import blocks
from streamscale.table.number_text import is_number


class SortedRows(NamedTuple):
    good: Records
    bad: Records
    # So many rows of bare separators end the block. They count only if another row follows.
    n_empty_at_end: int


class CsvRows:
    """`sample` has the first cells of each column of the `header`."""

    def __init__(self, separator: str, header: list[str], sample: Sequence[Sequence[str]]) -> None:
        self.separator, self.header, self.sample = separator, list(header), sample
        self.width = len(header)

    def sorted(self, data: bytes) -> SortedRows:
        rows = records.split(data, self.separator)
        is_blank, fits = rows["flags"] & BLANK > 0, rows["n_cells"] == self.width
        first_bytes = np.frombuffer(data, np.uint8)[rows["start"]]
        is_comment = first_bytes == COMMENT
        if self.width == 1:  # There pandas writes NaN as "", to tell it from an empty line.
            is_blank &= first_bytes != ord('"')
        is_bad = ~fits | (rows["flags"] & BAD_QUOTE > 0)
        is_bad |= rows["end"] - rows["start"] > blocks.MOST_ROW_BYTES
        # A row of bare separators is how pandas writes a row of NaN.
        is_good = ~is_bad & ~(is_blank & is_comment)
        after_text = np.flatnonzero(~is_blank).max(initial=-1) + 1
        n_empty = int(is_good[after_text:].sum())
        is_good[after_text:] = False
        return SortedRows(rows[is_good], rows[is_bad & ~is_blank], n_empty)

    def with_ends_mended(self, data: bytes, bad: Records) -> bytes:
        """Allow for a delimiter that ends only some rows, where no cell can have shifted."""
        mark, last = self.separator.encode(), self.sample[-1]
        is_always_filled = self.width > 1 and all(map(str.strip, last))
        is_spare = not self.header[-1].strip() and not any(map(str.strip, last))
        if not is_always_filled and not is_spare:
            return data
        pieces, done = list[bytes](), 0
        for start, end, n_cells, flags in bad.tolist():
            text, n_extra = data[start:end].rstrip(b"\r\n"), n_cells - self.width
            if flags:
                continue
            if n_extra > 0 and text.endswith(mark * n_extra):
                pieces += data[done:start], text[:-n_extra]
            elif n_extra == -1 and is_spare and not text.endswith(mark):
                pieces += data[done:start], text + mark
            else:
                continue
            done = start + len(text)
        return b"".join([*pieces, data[done:]]) if pieces else data

    def cells_of(self, data: bytes, row: Any) -> list[str]:
        rows = rows_of(text_of(data, row), self.separator, 1, 1)
        return [cell.strip() for one in rows for cell in one.cells]

    def fits_without_quotes(self, text: str) -> bool:
        """Tell whether each line would be a row like the others, were quotes plain text."""
        rows = [line.split(self.separator) for line in text.splitlines()]
        if any(len(row) != self.width for row in rows):
            return False
        numeric = [at for at, cells in enumerate(self.sample) if are_mostly_numbers(cells)]
        cells = [[row[at].strip() for at in numeric] for row in rows]
        has_numbers = all(any(map(is_number, row)) for row in cells) and not any(
            '"' in cell for row in cells for cell in row
        )
        return has_numbers if numeric else self.separator == "\t"


def are_mostly_numbers(cells: Sequence[str]) -> bool:
    filled = [text for cell in cells[:50] if (text := cell.strip())]
    return 2 * sum(map(is_number, filled)) > len(filled)


def text_of(data: bytes, row: Any) -> str:
    return data[row["start"] : row["end"]].decode(errors="replace")
