"""Infers where the header of a CSV file is, and where its data starts."""

import re
import sys
from collections.abc import Collection, Sequence
from itertools import filterfalse, islice, pairwise
from typing import NamedTuple

from streamscale.errors import DataError, brief
from streamscale.files.base.input_file import MOST_COLUMNS
from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.csv.delimiters import declared_delimiter
from streamscale.files.csv.dialect import Dialect
from streamscale.files.csv.header import has_row_names, refuse_rows_of_units
from streamscale.files.csv.sample import (
    LINE,
    SampleRow,
    is_comment,
    rows_of,
    usual_width,
    without_preamble,
)
from streamscale.files.options import WHITESPACE, Options
from streamscale.table.number_text import is_number

_SAMPLE_ROWS = 200
_MOST_TITLES = 50
_NEAR_A_YEAR = re.compile("[12][0-9]{3}(?![0-9])").match
_YEAR = re.compile("1[89][0-9][0-9]|2[01][0-9][0-9]").fullmatch


class Layout(NamedTuple):
    header: tuple[str, ...]  # It has one cell for each column, as written.
    titles: list[str]  # These lines stand above the header and are skipped.
    data_start: int  # This counts characters, not bytes.


def _looks_like_data(
    row: SampleRow, below: Sequence[SampleRow], number_format: NumberFormat
) -> bool:
    """Tell whether a row has values, rather than names, in the columns that are numeric below."""
    if _count_years(row, below) > 1:
        return False
    cells = [cell.strip() for cell in row.cells]
    numbers = list(filter(is_number, cells))
    n_values, n_names = len(numbers), 0
    # Whole numbers may be names too, so it takes numbers with decimals to outvote a name.
    n_fractions = sum("." in cell or "," in cell for cell in numbers)
    for index, cell in enumerate(cells):
        if any(map(str.isalpha, cell)) and not is_number(cell):
            others = number_format.present(b.cells[index] for b in below if index < len(b.cells))
            if 2 * sum(map(is_number, others)) <= len(others):
                continue
            if cell.lower() in number_format.missing and cell != "Na":  # "Na" is sodium.
                n_values += 1
                continue
            n_names += 1
            if n_names >= n_fractions:
                return False
    return n_values > 0


def _count_years(row: SampleRow, below: Sequence[SampleRow]) -> int:
    """Return how many years a row has, if it is like `Country,2029,2030` above other numbers."""
    cells = {index: cell.strip() for index, cell in enumerate(row.cells) if cell.strip()}
    years = {index: cell for index, cell in cells.items() if is_number(cell)}
    if len(years) == len(cells) or not all(map(_YEAR, years.values())):
        return 0
    steps = {int(later) - int(year) for year, later in pairwise(years.values())}
    under = [b.cells[index].strip() for b in below[:20] for index in years if index < len(b.cells)]
    n_alike = sum(bool(_NEAR_A_YEAR(cell)) for cell in under)
    return len(years) if len(steps) < 2 and 0 not in steps and 2 * n_alike < len(under) else 0


def _is_title(
    rows: Sequence[SampleRow], index: int, width: int, number_format: NumberFormat, names_rows: bool
) -> bool:
    """Tell whether a row lies above the header. `names_rows` says that rows start with names."""
    row, below = rows[index], rows[index + 1 : index + _MOST_TITLES]
    if not below:
        return False
    filled = len(number_format.present(row.cells))
    next_is_data = len(below[0].cells) != 1 or width == 1
    next_is_data = next_is_data and _looks_like_data(below[0], below[1:], number_format)
    if len(row.cells) != width:
        # Right above the data, a row of several names is the header, even of the wrong length.
        is_apart = row.end < below[0].start and len(row.cells) < width
        is_single = filled < 2 and not (width == 2 and names_rows)
        return is_single or not next_is_data or is_comment(row) or is_apart
    if is_comment(row):
        # It is the header only if no other comes between the comments and the data.
        plain = list(islice(filterfalse(is_comment, rows[index:]), _MOST_TITLES))
        return not next_is_data or (
            bool(plain) and not _looks_like_data(plain[0], plain[1:], number_format)
        )
    if row.cells[-1].strip():
        return False
    # Spreadsheets pad a title with delimiters. A header then follows, with more cells filled.
    for at, other in enumerate(below, 1):
        words = number_format.present(other.cells)
        is_header = not any(map(is_number, words)) or _count_years(other, below[at:])
        if len(words) > filled and is_header:
            fuller = [len(number_format.present(later.cells)) > filled for later in below[at:]]
            if 2 * sum(fuller) > len(fuller):
                return True
    return filled == 1 and len(number_format.present(below[0].cells)) > 1 and not next_is_data


def find_layout(
    text: str,
    rows: list[SampleRow],
    name: str,
    dialect: Dialect,
    options: Options,
    expected: Collection[str],
) -> Layout:
    """Infer the layout. A row with one of the `expected` names is a header, even if numeric."""
    declaration = rows[:1] if declared_delimiter(text) else []
    number_format, rows = NumberFormat.of(options), rows[len(declaration) :]
    if not rows:
        after = f" after --skip-rows {options.skip_rows}" if options.skip_rows else ""
        raise DataError(f"{name} is empty{after}")
    if max(len(row.cells) for row in rows) > MOST_COLUMNS:
        raise DataError(f"{name} has more than {MOST_COLUMNS:,} columns, which is the limit")
    table_start = len(text) - len(without_preamble(text[rows[0].start :]))
    width, _ = usual_width(
        ([row for row in rows if row.start >= table_start] or rows)[:_SAMPLE_ROWS]
    )
    lines = [text[row.start : row.end].strip() for row in rows]
    names_rows = options.row_names or all(line.startswith('"') for line in lines)
    index = 0
    while _is_title(rows, index, width, number_format, names_rows and options.header is not False):
        if options.header is False and _looks_like_data(rows[index], [], number_format):
            break
        index += 1
    if options.header is False and is_comment(rows[index]) and not is_comment(rows[-1]):
        index += not _looks_like_data(rows[index], [], number_format)  # It skips the names.
    top, body = rows[index], rows[index + 1 :]
    titles = [text[row.start : row.end].strip() for row in declaration] + lines[:index]
    if options.header is False:
        header, start = [""] * width, top.start
    else:
        is_known = any(cell.strip() in expected for cell in top.cells)
        if not options.header and not is_known and _looks_like_data(top, body[:20], number_format):
            is_below_one_name = index > 0 and len(rows[index - 1].cells) == 1 and width == 2
            raise _no_header_error(name, dialect.as_written(lines[index]), is_below_one_name)
        start = top.end
        for _ in range(options.skip_after_header):
            start = LINE.match(text, start).end()  # type: ignore[union-attr]
        body = [row for row in body if row.start >= start]
        header = _fit_header(top.cells, width, body)
        is_short = len(header) == width - 1
        if is_short and (
            options.row_names or has_row_names(name, header, body, lines[len(lines) - len(body) :])
        ):
            header = ["", *header]
        if len(header) == 1 and not options.decimal and not options.thousands:
            _check_single_column(name, header[0].strip(), [row.cells[0].strip() for row in body])
        if not options.as_data and not options.skip_bad_rows:
            refuse_rows_of_units(name, text, header, top, body, options)
    # A job keeps the layouts of all its files, which mostly have the same names.
    return Layout(tuple(map(sys.intern, header)), titles, start)


def first_rows(text: str, dialect: Dialect) -> list[SampleRow]:
    rows = rows_of(text, dialect.separator, 2_000, 40_000)
    for row in rows:
        # In `# x y`, the mark is no column.
        if dialect.delimiter == WHITESPACE and len(row.cells) > 1 and row.cells[0] == "#":
            row.cells[:2] = [f"# {row.cells[1]}"]
    return rows


def _no_header_error(name: str, line: str, is_below_one_name: bool) -> DataError:
    advice = "pass --no-header if it is, or --header if it holds the names"
    if is_below_one_name:
        advice += ". If the line above names the only column, pass "
        advice += "--delimiter ';' for numbers with commas, or " if is_number(line) else ""
        advice += "--row-names for rows that start with their names"
    return DataError(f"{name}: the first row, {brief.repr(line)}, looks like data; {advice}")


def _check_single_column(name: str, heading: str, cells: list[str]) -> None:
    """Raise if the only column may really be several, as with `1 200` under the header `x y`."""
    advice_for = {
        " ": "pass --delimiter whitespace if it is several, or --thousands ' ' if it is one",
        ",": "take the quotes off the rows if it is several, or pass --decimal ',' if it is one",
    }
    for separator, advice in advice_for.items():
        count = heading.count(separator)
        counts = {cell.count(separator) for cell in cells}
        if count and counts == {count} and all(map(is_number, cells)):
            raise DataError(
                f"{name}: {brief.repr(cells[0])} under {brief.repr(heading)} may be one number or "
                f"several; {advice}"
            )


def _fit_header(header: list[str], width: int, body: Sequence[SampleRow]) -> list[str]:
    """Allow for a trailing delimiter that only the header has, or only the rows."""
    if not any(map(str.strip, header[width:])) and len(header) >= width:
        return header[:width]
    longer = [row.cells[len(header) :] for row in body]
    if (
        body
        and width == len(header) + 1
        and not any("".join(extra[:1]).strip() for extra in longer)
    ):
        return [*header, ""]
    return header
