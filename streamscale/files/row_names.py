"""Tells row names, for which R writes no name in the header, from a header that lacks a name."""

import re
from collections.abc import Sequence

from streamscale.errors import DataError, brief, log
from streamscale.files.sample import Row
from streamscale.table import kinds
from streamscale.table.number_text import is_number

# A header that starts like this has named its first column, so the extra cell is another one.
_NAMES_A_KEY = re.compile(r"(?i)(.*[ _.])?(id|name|key|label|code|index|no|nr)").fullmatch
_QUOTED_NUMBER = re.compile(r'"-?[0-9.]+"').search


def has_row_names(name: str, header: list[str], rows: Sequence[Row], lines: Sequence[str]) -> bool:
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
    is_text = (
        not any(map(is_number, firsts)) and kinds.kind_of(firsts, frozenset()) is kinds.Kind.TEXT
    )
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
