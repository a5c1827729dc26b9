"""Judges a header by the rows below it.

They may hold units or more names, as those of data loggers do. Or they may start with row names,
for which R writes no name in the header.
"""

import re
from collections.abc import Sequence

from streamscale.errors import DataError, brief, log
from streamscale.files.base.faults import MOST_FOOTER_ROWS
from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.csv.row_advice import may_be_names, says_missing
from streamscale.files.csv.rows import are_mostly_numbers
from streamscale.files.csv.sample import SampleRow, is_comment
from streamscale.files.options import Options
from streamscale.files.streams import blocks
from streamscale.table import kinds
from streamscale.table.number_text import is_number
from streamscale.wording import counted, with_value

_MADE_UP_NAME = re.compile(r"|(?i:x|v|y|f|var|col|column|field|unnamed:)[ _]?[0-9]+").fullmatch
# A header that starts like this has named its first column, so the extra cell is another one.
_NAMES_A_KEY = re.compile(r"(?i)(.*[ _.])?(id|name|key|label|code|index|no|nr)").fullmatch
_QUOTED_NUMBER = re.compile(r'"-?[0-9.]+"').search


def refuse_rows_of_units(
    name: str,
    text: str,
    header: list[str],
    top: SampleRow,
    body: Sequence[SampleRow],
    options: Options,
) -> None:
    """`top` is the header's own row in `text`, and `body` has the rows below it."""
    rows = [[cell.strip() for cell in row.cells] for row in body[: 4 * MOST_FOOTER_ROWS]]
    count = next((at for at, row in enumerate(rows) if not may_be_names(row)), 0)
    if not 0 < count <= MOST_FOOTER_ROWS or any(map(is_comment, body[:count])):
        return
    number_format, words = NumberFormat.of(options), []
    for at, column in enumerate(header):
        cells = [row[at] if at < len(row) else "" for row in rows]
        above, below = number_format.present(cells[:count]), cells[count:]
        # A word that also stands among the numbers is a mark for a missing one.
        if are_mostly_numbers(below) and set(above).isdisjoint(below):
            own = [word for word in above if f"{column.strip()}={word}" not in options.na]
            words += [word for word in own if may_be_names([word])]
    if not words:
        return
    last = body[count - 1]
    n_lines = blocks.count_lines(text[top.end : last.end].encode())
    n_above = options.skip_rows + blocks.count_lines(text[: last.start].encode())
    advice = [f"--skip-after-header {n_lines} for units or further names"]
    if len(set(filter(None, rows[count - 1]))) == len(header):
        are_made_up = 2 * sum(bool(_MADE_UP_NAME(one.strip())) for one in header) > len(header)
        for_names = f"--skip-rows {n_above} if line {n_above + 1} is the real header"
        advice.insert(0 if are_made_up else 1, for_names)
    flags = " ".join(with_value("--na", word) for word in dict.fromkeys(words))
    if all(map(says_missing, words)):
        advice.insert(0, f"{flags} if that means missing")
    elif len(set(words)) == 1:
        advice.append(f"{flags} if that means missing")
    raise DataError(
        f"{name}: below the header, a column of numbers starts with {brief.repr(words[0])}, in "
        f"{counted(count, 'row')} without any number; pass {', or '.join(advice)}, or --as-data "
        "for rows of data"
    )


def has_row_names(
    name: str, header: list[str], rows: Sequence[SampleRow], lines: Sequence[str]
) -> bool:
    """Tell whether rows with one cell more than the header start with row names, or raise if
    that is in doubt. A wrong guess would give every column its neighbour's name."""
    if len(rows) < 2 or any(len(row.cells) == len(header) for row in rows):
        return False
    if all(map(is_number, lines)):
        raise DataError(
            f"{name}: {brief.repr(lines[0])} may be one number or two cells; pass --delimiter ';' "
            "if it is one number, or else give the header a name for each cell"
        )
    firsts = [row.cells[0].strip() for row in rows if len(row.cells) == len(header) + 1]
    counts = [list(map(str, range(start, start + len(firsts)))) for start in (0, 1)]
    is_text = not any(map(is_number, firsts)) and kinds.kind_of(name, firsts) is kinds.Kind.TEXT
    is_likely = (is_text or firsts in counts) and not _NAMES_A_KEY(header[0].strip())
    # R quotes row names even if they are numbers, and no other number.
    is_from_r = all(map(is_number, firsts)) and all(
        line.startswith('"') and not _QUOTED_NUMBER(line, 1) for line in lines
    )
    if len(set(firsts)) < len(firsts) or not (is_likely or is_from_r):
        raise DataError(
            f"{name}: the rows have one more cell than the header, as in {brief.repr(lines[0])}; "
            "pass --row-names if their first cell is a row name, or else add the name that the "
            "header lacks"
        )
    log.info("%s: the header is one cell short, so it is read as with --row-names", name)
    return True
