"""Splits the first rows of CSV text, from which its delimiter and its layout are inferred."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from streamscale.files.base.input_file import MOST_COLUMNS
from streamscale.table.number_text import is_number

COMMENT_MARKS = ("#", "//")
LINE = re.compile(r"[^\r\n]*(?:\r\n|\n|\r)?")
# This matches the leading comment lines except the last, which may be the header. The group
# is not possessive, since Python before 3.11.5 gets that wrong around a lookahead.
_PREAMBLE = re.compile(r"(?:#[^\r\n]*+[\r\n]++(?=#))*")


class SampleRow(NamedTuple):
    cells: list[str]
    start: int  # Offsets count characters, not bytes.
    end: int


def rows_of(text: str, delimiter: str, most_rows: int, most_cells: int) -> list[SampleRow]:
    """Return the first rows that are not blank, split by the same rules as in records.py."""
    sep = re.escape(delimiter)
    pad = "" if delimiter == " " else " *+"
    cell = re.compile(rf'(?:{pad}"((?:[^"]++|"")*+)"{pad}|([^{sep}\r\n]*+))({sep}|\r\n|\n|\r|\Z)')
    rows: list[SampleRow] = []
    at = count = 0
    while at < len(text) and len(rows) < most_rows and (count < most_cells or len(rows) < 8):
        start, line = at, LINE.match(text, at).group()  # type: ignore[union-attr]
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
            rows.append(SampleRow(cells, start, at))
            count += len(cells)
    return rows


def is_comment(row: SampleRow) -> bool:
    return row.cells[0].lstrip().startswith(COMMENT_MARKS)


def usual_width(rows: Sequence[SampleRow]) -> tuple[int, int]:
    """Return the number of cells that rows with numbers mostly have, and how many rows have it."""
    body = [row for row in rows if not is_comment(row)] or rows
    numeric = [row for row in body if any(is_number(cell.strip()) for cell in row.cells)]
    widths, votes = Counter(len(row.cells) for row in body), Counter[int]()
    # Metadata lines can outnumber a short table, so later rows count for more.
    for rank, row in enumerate(numeric or body, 1):
        votes[len(row.cells)] += rank
    width = max(votes, key=lambda width: (votes[width] * widths[width], width))
    return width, widths[width]


def without_preamble(text: str) -> str:
    """A long preamble of comments says nothing of the table's form."""
    return text[_PREAMBLE.match(text).end() :] or text  # type: ignore[union-attr]
