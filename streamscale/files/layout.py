"""Infers the delimiter and the header of a CSV file from its first rows."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import filterfalse, islice
from typing import NamedTuple

from streamscale.errors import DataError, brief
from streamscale.files.number_format import NumberFormat, is_number
from streamscale.files.options import Options

MOST_COLUMNS = 100_000

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 5_000
_MOST_TITLES = 50
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\n|\r)?")
# This matches the leading comment lines except the last, which may be the header.
_PREAMBLE = re.compile(r"(?:#[^\r\n]*+[\r\n]++(?=#))*+")
_SEP = re.compile(r'"?sep=([^"\r\n])"?[,;\t|]*\s*', re.IGNORECASE)


class Row(NamedTuple):
    cells: list[str]
    start: int  # Offsets count characters, not bytes.
    end: int


class Layout(NamedTuple):
    delimiter: str
    header: list[str]  # It has one cell for each column, as written.
    titles: list[str]  # These lines stand above the header and are skipped.
    data_start: int  # This counts characters, not bytes.
    rows: list[list[str]]  # These are the first well-formed rows of data.


def rows_of(text: str, delimiter: str, most_rows: int, most_cells: int) -> list[Row]:
    """Return the first rows that are not blank, split by the same rules as in records.py."""
    sep = re.escape(delimiter)
    pad = "" if delimiter == " " else " *+"
    cell = re.compile(rf'(?:{pad}"((?:[^"]++|"")*+)"{pad}|([^{sep}\r\n]*+))({sep}|\r\n|\n|\r|\Z)')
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
    def score(delimiter: str) -> tuple[bool, bool, float, float]:
        rows = rows_of(text, delimiter, _SAMPLE_ROWS, _SAMPLE_CELLS) if delimiter in text else []
        if not rows:
            return False, False, 0, 0
        width, count = _usual_width(rows)
        cells = [cell.strip() for row in rows[-20:] for cell in row.cells[:200]]
        # Splitting at the wrong delimiter leaves the right one inside the cells.
        others = [other for other in ";\t|" if other != delimiter]
        tidy = sum(not any(other in cell for other in others) for cell in cells) / len(cells)
        numeric = sum(map(is_number, cells)) / len(cells)
        return width > 1, count == len(rows) and numeric > 0, count / len(rows) * tidy, numeric

    scores = {delimiter: score(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best][0] else ","


def _looks_like_data(row: Row, below: Sequence[Row], number_format: NumberFormat) -> bool:
    """Tell whether a row has values, rather than words, in the columns that are numeric below it.

    Names may be whole numbers, such as years, so only numbers with decimals count against a word.
    """
    cells = [cell.strip() for cell in row.cells]
    numbers = list(filter(is_number, cells))
    values, fractions = len(numbers), sum("." in cell or "," in cell for cell in numbers)
    words = 0
    for index, cell in enumerate(cells):
        if any(map(str.isalpha, cell)) and not is_number(cell):
            others = number_format.present(b.cells[index] for b in below if index < len(b.cells))
            if 2 * sum(map(is_number, others)) <= len(others):
                continue
            if cell.lower() in number_format.missing and cell != "Na":  # "Na" is sodium.
                values += 1
            elif (words := words + 1) >= fractions:
                return False
    return values > 0


def _is_title(rows: Sequence[Row], index: int, width: int, number_format: NumberFormat) -> bool:
    row, below = rows[index], rows[index + 1 : index + _MOST_TITLES]
    if not below:
        return False
    filled = len(number_format.present(row.cells))
    next_is_data = len(below[0].cells) != 1 or width == 1
    next_is_data = next_is_data and _looks_like_data(below[0], below[1:], number_format)
    if len(row.cells) != width:
        # Right above the data, a row of several names is the header, even of the wrong length.
        return filled < 2 or not next_is_data or _is_comment(row)
    if _is_comment(row):
        # It is the header only if no other comes between the comments and the data.
        plain = list(islice(filterfalse(_is_comment, rows[index:]), _MOST_TITLES))
        return not next_is_data or (
            bool(plain) and not _looks_like_data(plain[0], plain[1:], number_format)
        )
    if row.cells[-1].strip():
        return False
    # Spreadsheets pad a title with delimiters. A header then follows, with more cells filled.
    for at, other in enumerate(below, 1):
        words = number_format.present(other.cells)
        if len(words) > filled and not any(map(is_number, words)):
            fuller = [len(number_format.present(later.cells)) > filled for later in below[at:]]
            if 2 * sum(fuller) > len(fuller):
                return True
    return filled == 1 and len(number_format.present(below[0].cells)) > 1 and not next_is_data


def find_layout(text: str, name: str, options: Options, expected: Collection[str]) -> Layout:
    """Infer the layout. A row with one of the `expected` names is a header, even if numeric."""
    number_format, delimiter, offset = NumberFormat.of(options), options.delimiter, 0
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
    table_rows = [row for row in rows if row.start >= len(text) - len(table)] or rows
    width, _ = _usual_width(table_rows[:_SAMPLE_ROWS])
    if max(len(row.cells) for row in rows) > MOST_COLUMNS:
        raise DataError(f"{name} has more than {MOST_COLUMNS:,} columns, which is the limit")
    index = 0
    while _is_title(rows, index, width, number_format):
        if options.header is False and _looks_like_data(rows[index], [], number_format):
            break
        index += 1
    top, body = rows[index], rows[index + 1 :]
    titles += [text[row.start : row.end].strip() for row in rows[:index]]
    if options.header is False:
        header, start, body = [""] * width, top.start, [top, *body]
    else:
        is_known = any(cell.strip() in expected for cell in top.cells)
        if not options.header and not is_known and _looks_like_data(top, body[:20], number_format):
            raise DataError(
                f"{name}: the first row, {brief.repr(text[top.start : top.end].strip())}, looks "
                "like data; pass --no-header if it is, or --header if it holds the names"
                + (" (or --delimiter ';' if there is one column with commas)" if titles else "")
            )
        header, start = _fit_header(top.cells, width, body), top.end
        if len(body) > 1 and all(len(row.cells) == len(header) + 1 for row in body):
            raise DataError(
                f"{name}: every row has one more cell than the header; if the first is a row name, "
                f"start the header with {delimiter!r}, or pass --skip-rows 1 --no-header"
            )
        if len(header) == 1 and not options.decimal and not options.thousands:
            _check_single_column(name, header[0].strip(), [row.cells[0].strip() for row in body])
    sample = [row.cells for row in body if len(row.cells) == len(header)]
    return Layout(delimiter, header, titles, offset + start, sample)


def _check_single_column(name: str, heading: str, cells: list[str]) -> None:
    """Raise if the only column may really be several, as with `1 200` under the header `x y`."""
    advice_for = {
        " ": "pass --delimiter ' ' if it is several, or --thousands ' ' if it is one",
        ",": "take the quotes off the rows if it is several, or pass --decimal if it is one",
    }
    for separator, advice in advice_for.items():
        count = heading.count(separator)
        counts = {cell.count(separator) for cell in cells}
        if count and counts == {count} and all(map(is_number, cells)):
            raise DataError(
                f"{name}: {brief.repr(cells[0])} under {brief.repr(heading)} may be one number or "
                f"several; {advice}"
            )


def _fit_header(header: list[str], width: int, body: Sequence[Row]) -> list[str]:
    """Allow for a trailing delimiter that only the header has, or only the rows."""
    if not any(map(str.strip, header[width:])) and len(header) >= width:
        return header[:width]
    longer = [row.cells[len(header) :] for row in body]
    if body and all(len(extra) == 1 and not extra[0].strip() for extra in longer):
        return [*header, ""]
    return header
