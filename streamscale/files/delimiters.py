"""Infers what separates the cells of a text file."""

import re
from collections import Counter
from itertools import islice

from streamscale.errors import DataError, log
from streamscale.files.number_format import is_number
from streamscale.files.options import WHITESPACE, Options
from streamscale.files.sample import COMMENT_MARKS, LINE, rows_of, usual_width, without_preamble

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 5_000
_SAMPLE_CHARACTERS = 200_000
# With such a first line, Excel says which delimiter it has used.
declared_delimiter = re.compile(
    r'"?sep=([^"\r\n\x80-\U0010ffff])"?[,;\t|]*[ \t]*(?:\r\n?|\n)', re.I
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
    lines = _first_lines(text := without_preamble(text))
    if options.delimiter == " ":
        _refuse_alignment(lines, name)
        return " "
    if _is_aligned(lines, best := _best_character(text)):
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


def _has_number(cells: list[str]) -> bool:
    return any(is_number(cell.strip()) for cell in cells)


def _is_aligned(lines: list[str], delimiter: str) -> bool:
    """Tell whether runs of spaces and tabs make a table of lines that the delimiter does not."""
    rows = [line for line in lines if _has_number(line.split())]
    if not rows or all(is_number(line.strip()) for line in rows):  # `1 200` is one number.
        return False
    width, count = Counter(len(line.split()) for line in rows).most_common(1)[0]
    rows = [line for line in rows if len(line.split()) == width] if 2 * count > len(rows) else []
    words = [word for line in rows[-20:] for word in line.split()[:200]]
    if width < 2 or not rows or any(map(_holds_delimiter, words)):
        return False
    above = lines[: lines.index(rows[0])][-1:]
    body = lines[lines.index(rows[0]) :]
    if not any(delimiter in line for line in body):
        return True
    if 10 * count < 9 * len(body):
        return False
    if len({line.count(delimiter) for line in rows}) > 1:
        return True
    # The delimiter makes a table too. That counts, unless its header or its numbers fall apart.
    if above and len(above[0].split()) == width:
        return delimiter not in above[0]
    has_only_decimal_commas = delimiter == "," and all(map(is_number, words))
    return has_only_decimal_commas


def _holds_delimiter(word: str) -> bool:
    return word.endswith(",") or (not is_number(word) and any(one in word for one in ",;|"))


def _refuse_alignment(lines: list[str], name: str) -> None:
    """Raise if all rows have the same number of words, but single spaces would shift them."""
    rows = [line for line in lines if _has_number(line.split())]
    places = {tuple(at for at, cell in enumerate(line.split(" ")) if cell) for line in rows}
    # An empty cell under a header of single spaces is a missing value.
    has_header = (
        bool(rows) and len(lines[0].split()) == len(rows[0].split(" ")) and lines[0] != rows[0]
    )
    if len(places) > 1 and len(set(map(len, places))) == 1 and not has_header:
        raise DataError(
            f"{name}: the columns are aligned with runs of spaces, and a single space as the "
            "delimiter would shift them; pass --delimiter whitespace"
        )
