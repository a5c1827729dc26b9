"""The delimiter and the header of delimited text, worked out from its first rows."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import filterfalse, islice
from typing import NamedTuple

from streamscale.errors import DataError, brief
from streamscale.files.options import Options
from streamscale.files.spelling import Spelling, is_number

MOST_COLUMNS = 100_000

_DELIMITERS = ",;\t|"
_ROWS_TO_JUDGE = 200
_CELLS_TO_JUDGE = 5_000
_MOST_TITLES = 50
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\n|\r)?")
_PREAMBLE = re.compile(r"(?:#[^\r\n]*+[\r\n]++(?=#))*+")  # All but the last, which may be a header.
_SEP = re.compile(r'"?sep=(.)"?[,;\t|]*\s*', re.IGNORECASE)


class Row(NamedTuple):
    cells: list[str]
    start: int  # In characters.
    end: int


class Layout(NamedTuple):
    delimiter: str
    header: list[str]  # A cell for each column, as written.
    titles: list[str]
    data_start: int  # In characters.
    rows: list[list[str]]  # The first well-formed ones.


def rows_of(text: str, delimiter: str, most_rows: int, most_cells: int) -> list[Row]:
    """Return the first rows that are not blank, read as `records` reads them."""
    mark = re.escape(delimiter)
    pad = "" if delimiter == " " else " *+"
    cell = re.compile(rf'(?:{pad}"((?:[^"]++|"")*+)"{pad}|([^{mark}\r\n]*+))({mark}|\r\n|\n|\r|\Z)')
    rows: list[Row] = []
    at = count = 0
    while at < len(text) and len(rows) < most_rows and (count < most_cells or len(rows) < 8):
        start, line = at, _LINE.match(text, at).group()  # type: ignore[union-attr]
        if '"' not in line:
            cells, at = line.rstrip("\r\n").split(delimiter, MOST_COLUMNS), at + len(line)
        else:
            cells = []
            for match in cell.finditer(text, at):
                quoted, plain, end = match.groups()
                cells.append(plain if quoted is None else quoted.replace('""', '"'))
                at = match.end()
                if end != delimiter or len(cells) > MOST_COLUMNS:
                    break
        if any(map(str.strip, cells)):
            rows.append(Row(cells, start, at))
            count += len(cells)
    return rows


def _is_comment(row: Row) -> bool:
    return row.cells[0].lstrip().startswith(("#", "//"))


def _usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """Return the number of cells that rows with numbers mostly have, and how many rows have it."""
    body = [row for row in rows if not _is_comment(row)] or rows
    numeric = [row for row in body if any(is_number(cell.strip()) for cell in row.cells)]
    widths, votes = Counter(len(row.cells) for row in body), Counter[int]()
    # Metadata lines can outnumber a short table, so later rows count for more.
    for rank, row in enumerate(numeric or body, 1):
        votes[len(row.cells)] += rank
    width = max(votes, key=lambda width: (votes[width] * widths[width], width))
    return width, widths[width]


def _delimiter_of(text: str) -> str:
    def merit(delimiter: str) -> tuple[bool, bool, float, float]:
        rows = (
            rows_of(text, delimiter, _ROWS_TO_JUDGE, _CELLS_TO_JUDGE) if delimiter in text else []
        )
        if not rows:
            return False, False, 0, 0
        width, count = _usual_width(rows)
        cells = [cell.strip() for row in rows[-20:] for cell in row.cells[:200]]
        # A delimiter that is none leaves the true one inside the cells.
        others = [mark for mark in ";\t|" if mark != delimiter]
        tidy = sum(not any(mark in cell for mark in others) for cell in cells) / len(cells)
        numeric = sum(map(is_number, cells)) / len(cells)
        return width > 1, count == len(rows) and numeric > 0, count / len(rows) * tidy, numeric

    merits = {delimiter: merit(delimiter) for delimiter in _DELIMITERS}
    best = max(merits, key=merits.__getitem__)
    return best if merits[best][0] else ","


def _looks_like_data(row: Row, below: Sequence[Row], spelling: Spelling) -> bool:
    """Tell whether a row has values, rather than words, in the columns that are numeric below it.

    Names may be whole numbers, such as years, so only fractions outweigh a word.
    """
    cells = [cell.strip() for cell in row.cells]
    numbers = list(filter(is_number, cells))
    values, fractions = len(numbers), sum("." in cell or "," in cell for cell in numbers)
    words = 0
    for index, cell in enumerate(cells):
        if any(map(str.isalpha, cell)) and not is_number(cell):
            others = spelling.present(b.cells[index] for b in below if index < len(b.cells))
            if 2 * sum(map(is_number, others)) <= len(others):
                continue
            if cell.lower() in spelling.missing and cell != "Na":  # That is sodium.
                values += 1
            elif (words := words + 1) >= fractions:
                return False
    return values > 0


def _is_title(rows: Sequence[Row], index: int, width: int, spelling: Spelling) -> bool:
    row, below = rows[index], rows[index + 1 : index + _MOST_TITLES]
    if not below:
        return False
    filled = len(spelling.present(row.cells))
    next_is_data = len(below[0].cells) != 1 or width == 1
    next_is_data = next_is_data and _looks_like_data(below[0], below[1:], spelling)
    if len(row.cells) != width:
        # Right above the data, a row of several names is the header, even of the wrong length.
        return filled < 2 or not next_is_data or _is_comment(row)
    if _is_comment(row):
        # It is the header only if no other comes between the comments and the data.
        plain = list(islice(filterfalse(_is_comment, rows[index:]), _MOST_TITLES))
        return not next_is_data or (
            bool(plain) and not _looks_like_data(plain[0], plain[1:], spelling)
        )
    if row.cells[-1].strip():
        return False
    # Spreadsheets pad a title with separators. The header has words, and the table is fuller.
    for at, other in enumerate(below, 1):
        words = spelling.present(other.cells)
        if len(words) > filled and not any(map(is_number, words)):
            fuller = [len(spelling.present(later.cells)) > filled for later in below[at:]]
            if 2 * sum(fuller) > len(fuller):
                return True
    return filled == 1 and len(spelling.present(below[0].cells)) > 1 and not next_is_data


def find_layout(text: str, name: str, options: Options, expected: Collection[str]) -> Layout:
    """`expected` has names that columns are known to have, which may well be numbers."""
    spelling, delimiter, offset = Spelling.of(options), options.delimiter, 0
    titles: list[str] = []
    first = _LINE.match(text).group()  # type: ignore[union-attr]
    if (declared := _SEP.fullmatch(first)) and declared[1].isascii():
        delimiter, offset, text = delimiter or declared[1], len(first), text[len(first) :]
        titles.append(first.strip())
    # A long preamble of comments says nothing of the table's form.
    table = text[_PREAMBLE.match(text).end() :] or text  # type: ignore[union-attr]
    delimiter = delimiter or _delimiter_of(table)
    rows = rows_of(text, delimiter, 2_000, 40_000)
    if not rows:
        after = f" after --skip-rows {options.skip_rows}" if options.skip_rows else ""
        raise DataError(f"{name} is empty{after}")
    judged = [row for row in rows if row.start >= len(text) - len(table)] or rows
    width, _ = _usual_width(judged[:_ROWS_TO_JUDGE])
    if max(len(row.cells) for row in rows) > MOST_COLUMNS:
        raise DataError(f"{name} has more than {MOST_COLUMNS:,} columns, which is the limit")
    index = 0
    while _is_title(rows, index, width, spelling):
        if options.header is False and _looks_like_data(rows[index], [], spelling):
            break
        index += 1
    top, body = rows[index], rows[index + 1 :]
    titles += [text[row.start : row.end].strip() for row in rows[:index]]
    if options.header is False:
        header, start, body = [""] * width, top.start, [top, *body]
    else:
        is_known = any(cell.strip() in expected for cell in top.cells)
        if not options.header and not is_known and _looks_like_data(top, body[:20], spelling):
            raise DataError(
                f"{name}: the first row, {brief.repr(text[top.start : top.end].strip())}, looks "
                "like data; pass --no-header if it is, or --header if it holds the names"
                + (" (or --delimiter ';' if there is one column with commas)" if titles else "")
            )
        header, start = _fitted(top.cells, width, body), top.end
        if len(body) > 1 and all(len(row.cells) == len(header) + 1 for row in body):
            raise DataError(
                f"{name}: every row has one more cell than the header; if the first is a row name, "
                f"start the header with {delimiter!r}, or pass --skip-rows 1 --no-header"
            )
        if len(header) == 1 and not options.decimal and not options.thousands:
            _refuse_fused(name, header[0].strip(), [row.cells[0].strip() for row in body])
    sample = [row.cells for row in body if len(row.cells) == len(header)]
    return Layout(delimiter, header, titles, offset + start, sample)


def _refuse_fused(name: str, heading: str, cells: list[str]) -> None:
    """Under `x y`, `1 200` may be two cells, and so may `"1,2"` under `"x,y"`."""
    mends = {
        " ": "pass --delimiter ' ' if it is several, or --thousands ' ' if it is one",
        ",": "take the quotes off the rows if it is several, or pass --decimal if it is one",
    }
    for mark, mend in mends.items():
        count = heading.count(mark)
        if count and cells and all(cell.count(mark) == count and is_number(cell) for cell in cells):
            raise DataError(
                f"{name}: {brief.repr(cells[0])} under {brief.repr(heading)} may be one number or "
                f"several; {mend}"
            )


def _fitted(header: list[str], width: int, body: Sequence[Row]) -> list[str]:
    """Allow for a trailing separator that only the header has, or only the rows."""
    if not any(map(str.strip, header[width:])) and len(header) >= width:
        return header[:width]
    longer = [row.cells[len(header) :] for row in body]
    if body and all(len(extra) == 1 and not extra[0].strip() for extra in longer):
        return [*header, ""]
    return header
