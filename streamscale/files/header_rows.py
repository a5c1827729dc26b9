"""Stops at rows below the header that hold units or more names, as those of data loggers do."""

import re
from collections.abc import Sequence

from streamscale.errors import DataError, brief
from streamscale.files import footers, records
from streamscale.files.csv_rows import are_mostly_numbers
from streamscale.files.number_format import NumberFormat
from streamscale.files.options import Options
from streamscale.files.row_advice import may_be_names, says_missing
from streamscale.files.sample import Row, is_comment
from streamscale.files.wording import counted, with_value

_MADE_UP_NAME = re.compile(r"|(?i:x|v|y|f|var|col|column|field|unnamed:)[ _]?[0-9]+").fullmatch


def refuse_rows_of_units(
    name: str, text: str, header: list[str], top: Row, body: Sequence[Row], options: Options
) -> None:
    """`top` is the header's own row in `text`, and `body` has the rows below it."""
    rows = [[cell.strip() for cell in row.cells] for row in body[: 4 * footers.MOST_ROWS]]
    count = next((at for at, row in enumerate(rows) if not may_be_names(row)), 0)
    if not 0 < count <= footers.MOST_ROWS or any(map(is_comment, body[:count])):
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
    n_lines = records.count_lines(text[top.end : last.end].encode())
    n_above = options.skip_rows + records.count_lines(text[: last.start].encode())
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
