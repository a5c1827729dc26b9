"""Stops at CSV that can be read, but would probably give a wrong result.

Each error names the flag for either reading, since only the user knows which is meant.
"""

import re
from collections.abc import Callable, Sequence

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.errors import DataError, brief
from streamscale.files.base.batch import FileBatch
from streamscale.files.base.faults import MOST_FOOTER_ROWS
from streamscale.files.csv import records, row_advice
from streamscale.files.csv.records import BLANK
from streamscale.files.csv.rows import CsvRows, text_of
from streamscale.files.options import Options
from streamscale.table.number_text import is_number
from streamscale.wording import with_value

_MOST_TITLES = 3  # Between an empty line and the header of a second table.
_is_total = re.compile(r"(grand |sub)?(totals?|summe|gesamt|totale):?", re.I).fullmatch
# These labels may also be categories or names, so the row's numbers must bear them out.
_may_be_sum = re.compile(r"\b(sum|(sub)?totals?)\b", re.I).search
_may_be_mean = re.compile(r"(average|avg|mean):?", re.I).fullmatch
_is_statistic = re.compile(r"(average|avg|mean|median|min(imum)?|max(imum)?|count)\b", re.I).match
_LEAST_RARITY = 1_000  # At most one in so many rows of data may add up as well by chance.


class Doubts:
    """Looks at the blocks of one file. `place` names the line at an offset in a block."""

    def __init__(self, rows: CsvRows, options: Options) -> None:
        self._rows, self._options = rows, options
        self._may_have_comments = not options.comment and not options.as_data

    def check_quotes(self, data: bytes, place: Callable[[int], str]) -> None:
        """A stray quote, as in `12"`, takes all lines up to the next one into a single cell."""
        if self._options.quote_char is not None or self._options.as_data or self._rows.width < 2:
            return
        rows, text = self._rows.sorted(data).good, np.frombuffer(data, np.uint8)
        bounds = [rows["start"], rows["end"] - 1]
        n_breaks = np.diff(np.searchsorted(np.flatnonzero(text == ord("\n")), bounds), axis=0)[0]
        marks = np.flatnonzero(text == ord(self._rows.separator))
        n_marks = np.diff(np.searchsorted(marks, bounds), axis=0)[0]
        is_alike = (n_breaks > 0) & (n_marks >= (n_breaks + 1) * (self._rows.width - 1) - 1)
        for row in rows[is_alike][:MOST_FOOTER_ROWS]:
            if self._rows.fits_without_quotes(lines := text_of(data, row)):
                raise DataError(
                    f"{place(row['start'])}: a quote joins {len(lines.splitlines())} lines into "
                    "one row, though each looks like a row; pass --quote-char none if quotes are "
                    "plain text, or --quote-char '\"' if this is one row"
                )

    def check_second_table(
        self, data: bytes, batch: FileBatch, place: Callable[[int], str]
    ) -> None:
        """Skipping the bad rows between two tables would pool them.

        A second table starts after an empty line, or with names in place of several numbers.
        """
        rows = records.split(data, self._rows.separator)
        is_blank = rows["flags"] & BLANK > 0
        filled = np.flatnonzero(~is_blank)
        is_after_gap = is_blank[filled - 1] & (filled > 0)
        has_names = np.isin(rows[filled]["start"], self._rows_of_words(data, batch))
        # In a file with an empty line after each row, such a line sets nothing apart.
        is_apart = has_names | (2 * is_after_gap.sum() < len(filled) - 1)
        for at in np.flatnonzero(is_after_gap | has_names)[:MOST_FOOTER_ROWS].tolist():
            below = rows[filled[at : at + _MOST_TITLES + 2]]
            if self._starts_table([self._rows.cells_of(data, row) for row in below], is_apart[at]):
                count = self._options.skip_footer + len(filled) - at
                remedy = "move it to a file of its own. If this is only a bad row, delete it"
                if batch.is_last and count <= 1000:
                    remedy = f"pass --skip-footer {count} to read only the first, or {remedy}"
                start, shown = below[0]["start"], brief.repr(text_of(data, below[0]).strip())
                raise DataError(f"{place(start)}: a second table starts at {shown}; {remedy}")

    def _rows_of_words(self, data: bytes, batch: FileBatch) -> Ints:
        """Return the offsets of the rows that have several bad cells, below a row with none."""
        n_bad = sum((bad for bad, _ in batch.bad_cells.values()), np.zeros(batch.n_rows, int))
        starts: Ints = self._rows.sorted(data).good["start"]
        return starts[np.flatnonzero((n_bad[1:] > 1) & (n_bad[:-1] == 0)) + 1]

    def _starts_table(self, rows: list[list[str]], is_apart: bool) -> bool:
        """Tell whether rows are any titles, a header, and numbers.

        Unless they stand apart from the rows above, a header of all new names may be a bad row.
        """
        count = next((at for at, row in enumerate(rows) if any(map(is_number, row))), 0)
        if not count or len(names := rows[count - 1]) != len(rows[count]) or len(names) < 2:
            return False
        has_title = count > 1 and sum(map(bool, rows[0])) == 1
        first = [name.strip() for name in self._rows.header]
        are_new = len({*names}) == len(names) and not any(map(row_advice.says_missing, names))
        are_new &= not row_advice.comment_mark(names[0], self._rows.separator)
        is_other = len(names) != len(first) or (
            names != first and ((is_apart and are_new) or not {*first}.isdisjoint(names))
        )
        return row_advice.may_be_names(names) and (has_title or is_other)

    def check_comments(self, data: bytes, batch: FileBatch) -> None:
        """A row that was commented out has the form of data, so no other error would tell of it."""
        if not (self._may_have_comments and (b"\n#" in data or data.startswith(b"#"))):
            return
        rows = self._rows.sorted(data).good
        marked = np.flatnonzero(np.frombuffer(data, np.uint8)[rows["start"]] == ord("#")).tolist()
        if 2 * len(marked) > len(rows):  # Then they are ids, like #17.
            self._may_have_comments = False
            return
        is_bad = batch.has_bad_cell()
        for row in marked[:MOST_FOOTER_ROWS]:
            text = text_of(data, rows[row]).strip()
            if not is_bad[row] and row_advice.comment_mark(text, self._rows.separator):
                raise DataError(
                    f"{batch.place(row)} starts with '#'; pass {with_value('--comment', '#')} if "
                    "such lines are comments, or --as-data if they are rows"
                )

    def check_totals(self, data: bytes, batch: FileBatch, sums: Floats, n_rows: int) -> None:
        """`sums` are those of all `n_rows` rows of the file, which ends with this batch."""
        if self._options.as_data:
            return
        # Remarks may follow the totals, and have no numbers.
        n_last = min(batch.n_rows, MOST_FOOTER_ROWS)
        with_numbers = np.flatnonzero(~np.isnan(batch.numbers[:, -n_last:]).all(axis=0))
        if not len(with_numbers):
            return
        good, is_bad, first = self._rows.sorted(data).good, batch.has_bad_cell(), None
        # A mean may stand below the totals or above them, so each such row is judged in turn.
        for row in (batch.n_rows - n_last + with_numbers[::-1]).tolist():
            cells, numbers = self._rows.cells_of(data, good[row]), batch.numbers[:, : row + 1]
            count, sample = n_rows - (batch.n_rows - row - 1), self._rows.sample
            if not is_bad[row] and _holds_totals(cells, numbers, sums, count, sample):
                first = row
            if not _may_be_summary(cells):
                break
            sums = sums - np.nan_to_num(numbers[:, -1])
        if first is not None:
            count = self.footer_from(data, good[first]["start"])
            raise DataError(
                f"{batch.place(first)} looks like totals; pass --skip-footer {count} if it is, or "
                "--as-data if it is data"
            )

    def footer_from(self, data: bytes, start: int) -> int:
        """Return the `--skip-footer` that drops the last block from an offset on."""
        rows = records.split(data[start:], self._rows.separator)
        return self._options.skip_footer + int((rows["flags"] & BLANK == 0).sum())


def _may_be_summary(cells: Sequence[str]) -> bool:
    """Tell whether a row has a label that may stand below a row of totals, such as "Average"."""
    return any(_is_total(cell) or _may_be_sum(cell) or _is_statistic(cell) for cell in cells)


def _holds_totals(
    cells: Sequence[str], rows: Floats, sums: Floats, n_rows: int, sample: Sequence[Sequence[str]]
) -> bool:
    """Tell whether a file's last row, which has these `cells`, surely holds totals.

    `rows` has the numbers of the last rows, by column. `sums` has each column's sum over all
    `n_rows` of the file, and `sample` has its first cells.
    """
    is_term = ~np.isnan(rows) & (rows != 0)
    known = is_term[:, -1]
    values, above = rows[known, -1], (sums - rows[:, -1])[known]
    labels = [cell for cell, column in zip(cells, sample, strict=False) if column.count(cell) < 2]
    if n_rows < 3 or not len(values):
        return False
    if any(map(_is_total, labels)):
        return True
    if any(map(_may_be_sum, labels)):
        return bool(np.isclose(values, above, 0.01, 0).any())
    if any(map(_may_be_mean, labels)):
        return bool(np.isclose(values, above / (n_rows - 1), 0.01, 0).any())
    # A number that only repeats the one above it, or two, is no sign of a sum.
    totals = values[np.isclose(values, above, 1e-6, 0) & (is_term[known].sum(axis=1) > 3)]
    # A whole number n equals the sum above it by chance about once in n times, and a fraction
    # less often. A row without its label counts as a hundred times rarer.
    rarities = np.where(totals % 1, 100 + abs(totals), abs(totals))
    log_rarity = np.log(rarities).sum()
    if "" in labels:
        log_rarity += np.log(100)
    # Most columns must add up, but not all, because a row of totals may also hold a mean.
    return bool(2 * len(totals) > len(values) and log_rarity >= np.log(_LEAST_RARITY))
