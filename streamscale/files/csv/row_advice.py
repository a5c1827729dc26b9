"""Says why a line of CSV is no row of the table, and which flag would read it."""

import re
from collections.abc import Sequence

from streamscale.files.base.faults import SKIP, Fault
from streamscale.files.csv import records
from streamscale.files.csv.dialect import Dialect
from streamscale.files.csv.sample import COMMENT_MARKS
from streamscale.files.options import WHITESPACE
from streamscale.table import kinds
from streamscale.table.number_text import is_decorated, is_number, is_placeholder
from streamscale.wording import with_value

# These words are not surely missing values, but are likelier to be such than names or units.
says_missing = re.compile(
    r"(?i)n[./ ]? ?[ad]\.?|missing|unknown|nil|no data|not (available|applicable)"
).fullmatch


def comment_mark(line: str, delimiter: str) -> str | None:
    """Return the mark with which a line starts, if it looks like a comment."""
    first = line.split(delimiter)[0].strip()
    if first.upper() in ("#N/A", "#NA") or (first[1:2].isalpha() and is_placeholder(first)):
        return None
    return next((mark for mark in (*COMMENT_MARKS, "%") if first.startswith(mark)), None)


def for_comment(problem: str, line: str, delimiter: str) -> Fault | None:
    if not (mark := comment_mark(line, delimiter)):
        return None
    return Fault(problem, f"pass {with_value('--comment', mark)} if such lines are comments")


def for_malformed(
    problem: str, line: bytes, above: bytes, width: int, dialect: Dialect, n_footer_rows: int
) -> Fault:
    """`above` is the text before the line. `n_footer_rows` is the `--skip-footer` that would drop
    the line, or 0 if none would."""
    # An escaped line end has split a row, or the rest of a quoted cell may be on the next line.
    is_escaped = (
        above.rstrip(b"\r\n").endswith(b"\\") or line.rstrip().endswith(b"\\") or b'\\"' in line
    )
    is_escaped = is_escaped or (
        b"\\" in line and _has_width(Dialect(dialect.separator, "\\"), line, width)
    )
    if is_escaped and not dialect.escape_char:
        return Fault(problem, r"pass --escape-char '\' if a backslash escapes the next character")
    if n_footer_rows:
        skipping = f"--skip-footer {n_footer_rows} or --skip-bad-rows drops it"
        return Fault(
            problem,
            "check the header and --delimiter",
            f"the file is cut off or has a footer: {skipping}",
        )
    has_runs = dialect.delimiter in (" ", "\t") and line.count(dialect.delimiter.encode()) >= width
    if has_runs and _has_width(Dialect(WHITESPACE), line, width):
        return Fault(
            problem, "pass --delimiter whitespace if runs of spaces or tabs align the columns"
        )
    if dialect.delimiter == WHITESPACE:
        remedy = "put quotes around any text or name with spaces, and write NA for a missing value"
        return Fault(problem, remedy, f"{remedy}, or {SKIP}")
    remedy = "check the header and --delimiter, and that the file holds one table"
    return Fault(problem, remedy, f"mend it, or {SKIP}")


def _has_width(dialect: Dialect, line: bytes, width: int) -> bool:
    rows = records.split(dialect.rewritten(line)[0], dialect.separator)
    return bool(len(rows) == 1 and rows[0]["n_cells"] == width and not rows[0]["flags"])


def may_be_names(cells: Sequence[str]) -> bool:
    """Tell whether a row has words, and no value such as a number, an amount or a date."""
    filled = list(filter(None, cells))
    return any(char.isalpha() or char in "%°$€£¥₹" for char in "".join(filled)) and not any(
        is_number(cell)
        or is_decorated(cell)
        or kinds.is_date(cell.strip())
        or (cell.startswith("#") and is_placeholder(cell))
        for cell in filled
    )


def for_early_row(fault: Fault, cells: Sequence[str], n_lines_above: int) -> Fault:
    """Return the fault of a cell in one of the first rows, which may hold the real names."""
    is_named = len(set(filter(None, cells))) == len(cells) > 1 and may_be_names(cells)
    if not is_named or any(map(is_placeholder, cells)):
        return fault
    for_names = f"pass --skip-rows {n_lines_above} if this row holds the names"
    return fault._replace(remedy=f"{for_names}; or else {fault.remedy}")
