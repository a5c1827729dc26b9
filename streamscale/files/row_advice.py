"""Says why a line of CSV is no row of the table, and which flag would read it."""

import re
from collections.abc import Sequence

from streamscale.files import records
from streamscale.files.dialect import Dialect
from streamscale.files.faults import SKIP, Fault
from streamscale.files.number_format import is_number, is_placeholder
from streamscale.files.options import WHITESPACE
from streamscale.files.sample import COMMENT_MARKS
from streamscale.files.wording import with_value

_MADE_UP_NAME = re.compile(r"|(?i:x|v|y|f|var|col|column|field|unnamed:)[ _]?[0-9]+").fullmatch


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


def for_early_row(
    fault: Fault, cells: Sequence[str], header: Sequence[str], n_lines_above: int, is_first: bool
) -> Fault:
    """Return the fault of a cell in one of the first rows, which may hold units or the names."""
    words = [cell for cell in cells if cell]
    if len(words) < 2 or any(map(is_number, words)) or all(map(is_placeholder, words)):
        return fault
    problem = f"{fault.problem}, and nor is any other cell of this row"
    for_names = f"pass --skip-rows {n_lines_above} if this row holds the names"
    may_be_names = len(set(words)) == len(cells)
    if not is_first:
        return (
            fault._replace(remedy=f"{for_names}; or else {fault.remedy}") if may_be_names else fault
        )
    if may_be_names and 2 * sum(bool(_MADE_UP_NAME(name.strip())) for name in header) > len(header):
        return Fault(problem, for_names)
    skipping = "if it holds units, --skip-bad-rows drops it"
    return Fault(
        problem, "remove the row", f"{skipping}; or {for_names}" if may_be_names else skipping
    )
