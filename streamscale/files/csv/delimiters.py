"""Infers what separates the cells of a text file."""

import re
from collections import Counter
from itertools import islice

from streamscale.errors import DataError, brief, log
from streamscale.files.csv.sample import COMMENT_MARKS, LINE, rows_of, usual_width, without_preamble
from streamscale.files.options import WHITESPACE, Options
from streamscale.table.number_text import is_decorated, is_number

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 5_000
_SAMPLE_CHARACTERS = 200_000
# With such a first line, Excel says which delimiter it has used.
declared_delimiter = re.compile(
    r'"?sep=((?!["\r\n])[\x00-\x7f])"?[,;\t|]*[ \t]*(?:\r\n?|\n)', re.I | re.A
).match
_QUOTED = re.compile(r'"((?:[^"\\\r\n]|\\.|"")*+)"')
_AS_ONE_WORD = str.maketrans(" \t;|,", "_____")


def find_delimiter(text: str, name: str, options: Options) -> str:
    """Return one character, or `WHITESPACE`."""
    if options.delimiter not in (None, " "):
        return options.delimiter
    if options.delimiter is None and (declared := declared_delimiter(text)):
        return declared[1]
    if options.comment:
        text = re.sub(rf"(?m)^[ \t]*{re.escape(options.comment)}.*$", "", text)
    if options.escape_char:
        text = re.sub(re.escape(options.escape_char) + ".", "_", text)
    if options.quote_char == "none":
        text = text.replace('"', "_")
    lines = _first_lines(text := without_preamble(text))
    if options.delimiter == " ":
        _refuse_alignment(lines, name)
        return " "
    if _is_aligned(lines, best := _best_character(text)):
        _refuse_split_names(lines, name)
        log.info("%s: spaces or tabs separate the columns, as with --delimiter whitespace", name)
        return WHITESPACE
    return best


def _best_character(text: str) -> str:
    def score(delimiter: str) -> tuple[bool, bool, float, float]:
        rows = rows_of(text, delimiter, _SAMPLE_ROWS, _SAMPLE_CELLS) if delimiter in text else []
        if not rows:
            return False, False, 0, 0
        width, count = usual_width(rows)
        cells = [cell.strip() for row in rows[-20:] for cell in row.cells[:200]]
        # Splitting at the wrong delimiter leaves the right one inside the cells.
        others = [other for other in ";\t|" if other != delimiter]
        tidy = sum(not any(other in cell for other in others) for cell in cells) / len(cells)
        numeric = sum(map(is_number, cells)) / len(cells)
        return width > 1, count == len(rows) and numeric > 0, count / len(rows) * tidy, numeric

    scores = {delimiter: score(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best][0] else ","


def _first_lines(text: str) -> list[str]:
    """Return the first lines that are no comments, with each quoted text made into one word."""
    found = islice(LINE.finditer(text), _SAMPLE_ROWS)
    lines = [one[0] for at, one in enumerate(found) if at < 8 or one.end() < _SAMPLE_CHARACTERS]
    lines = [line for line in lines if line.strip() and not line.lstrip().startswith(COMMENT_MARKS)]
    return [
        _QUOTED.sub(lambda cell: cell[1].translate(_AS_ONE_WORD) or "_", line.rstrip("\r\n"))
        for line in lines
    ]


def _is_aligned(lines: list[str], delimiter: str) -> bool:
    """Tell whether runs of spaces and tabs make a table of lines that the delimiter does not."""
    header, rows = _header_and_rows(lines)
    if not rows or all(is_number(row.strip()) or is_decorated(row.strip()) for row in rows):
        return False  # `1 200` and `12 kg` are single cells.
    width, count = Counter(len(row.split()) for row in rows).most_common(1)[0]
    words = [word for row in rows[-20:] for word in row.split()[:200]]
    if width < 2 or 2 * count <= len(rows) or any(map(_holds_delimiter, words)):
        return False
    if not any(delimiter in line for line in lines[lines.index(rows[0]) :]):
        return True
    is_header_apart = len(header.split()) == width and delimiter not in header
    if delimiter == "\t":
        if any('"' in row for row in rows):  # A quoted cell spans lines, so these are no rows.
            return False
        # Tabs that align differ in number from row to row, and still every row has all its cells.
        are_cells_words = all(len(cell.split()) < 2 for row in rows for cell in row.split("\t"))
        do_tabs_vary = count == len(rows) and len({row.count("\t") for row in rows}) > 1
        # Numbers that stand apart in one cell show that spaces separate columns too.
        has_runs = count == len(rows) and all(map(_has_aligned_numbers, rows))
        return has_runs or (are_cells_words and (do_tabs_vary or is_header_apart))
    # The commas may be decimal marks, as in `1,5 2,5`.
    return delimiter == "," and (is_header_apart or (not header and all(map(is_number, words))))


def _has_aligned_numbers(row: str) -> bool:
    cells = (cell.strip() for cell in row.split("\t"))
    return any("  " in cell and all(map(is_number, cell.split())) for cell in cells)


def _header_and_rows(lines: list[str]) -> tuple[str, list[str]]:
    """Return the header, or "" if there is none, and the lines in which some word is a number."""
    rows = [line for line in lines if any(map(is_number, line.split()))]
    start = lines.index(rows[0]) if rows else 0
    return lines[start - 1] if start else "", rows


def _holds_delimiter(word: str) -> bool:
    return word.endswith(",") or (not is_number(word) and any(one in word for one in ",;|"))


def _refuse_split_names(lines: list[str], name: str) -> None:
    """Raise if a name with a space would be split, and one half would name pandas' row index."""
    header, rows = _header_and_rows(lines)
    has_index = [row.split()[0] for row in rows] == list(map(str, range(len(rows))))
    is_above_nothing = header.startswith(" " * (rows[0].index("0") + 1)) if has_index else False
    if is_above_nothing and len(header.split()) == len(rows[0].split()):
        raise DataError(
            f"{name}: nothing stands above the first column, so a name in "
            f"{brief.repr(header.strip())} has a space in it; put quotes around that name"
        )


def _refuse_alignment(lines: list[str], name: str) -> None:
    """Raise if a single space as the delimiter would shift columns that runs of spaces align."""
    header, rows = _header_and_rows(lines)
    cells = [row.split(" ") for row in rows]
    places = {tuple(at for at, cell in enumerate(row) if cell) for row in cells}
    n_words = set(map(len, places))
    # If all rows have as many cells as a header has names, an empty cell is a missing value.
    widths = {*map(len, cells), *([len(header.split())] if header else [])}
    if len(places) > 1 and len(n_words) == 1 and len(widths) > 1:
        raise DataError(
            f"{name}: the columns are aligned with runs of spaces, and a single space as the "
            "delimiter would shift them; pass --delimiter whitespace"
        )
