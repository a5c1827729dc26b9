"""Arrow columns to floats, with the cells that are no numbers marked."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamscale.arrays import Floats
from streamscale.errors import brief
from streamscale.files import spelling as spell
from streamscale.files.spelling import Spelling
from streamscale.files.wording import with_value

Mask = NDArray[np.bool_]


def is_text(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return bool(kind in (pa.string(), pa.large_string(), pa.string_view()))


def is_numeric(kind: Any) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def copy_floats(column: Any, target: Floats) -> None:
    """Copy a float64 column, with NaN for null. (`to_numpy` would import pandas.)"""
    start = 0
    for part in getattr(column, "chunks", [column]):
        size, (validity, values) = len(part), part.buffers()
        if size:
            stretch = target[start : start + size]
            stretch[:] = np.frombuffer(values, np.float64, size, 8 * part.offset)
            if part.null_count:
                bits = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
                stretch[bits[part.offset : part.offset + size] == 0] = np.nan
        start += size


def drop_sentinels(values: Floats, spelling: Spelling) -> None:
    for sentinel in spelling.missing_values:
        values[values == sentinel] = np.nan


def convert(column: Any, spelling: Spelling, target: Floats) -> Mask:
    """Write a column's numbers to `target`, and return which cells are bad."""
    bad = np.zeros(len(column), dtype=bool)
    if is_text(column.type):
        column, bad = _parse(column.cast(pa.string()), spelling)
    elif not is_numeric(column.type) and column.type not in (pa.bool_(), pa.null()):
        target[:] = np.nan
        return np.asarray(column.is_valid())
    elif pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # The direct cast does not round correctly.
    copy_floats(column.cast(pa.float64(), safe=False), target)
    drop_sentinels(target, spelling)
    if column.type == pa.float32():  # Its -999.9 is not float64's.
        with np.errstate(over="ignore"):
            target[np.isin(target, np.array(spelling.missing_values, np.float32))] = np.nan
    return bad | np.isinf(target)


def _parse(cells: Any, spelling: Spelling) -> tuple[Any, Mask]:
    """Return the cells spelled as pyarrow reads them, with null for missing and bad ones."""
    import pyarrow.compute as pc

    cells = pc.utf8_trim_whitespace(cells.fill_null(""))
    missing = pc.is_in(pc.utf8_lower(cells), pa.array(sorted(spelling.missing)))
    decimal, marks = spelling.decimal or ".", spelling.thousands + spell.SAFE_MARKS
    good = pc.match_substring_regex(cells, f"^(?:{spell.number_pattern(decimal, marks)})$")
    if spelling.decimal is None and spelling.doubts_point:
        good = pc.and_not(good, pc.match_substring_regex(cells, f"^(?:{spell.AMBIGUOUS})$"))
    bad = np.asarray(pc.invert(pc.or_(good, missing)))
    cells = pc.if_else(pc.and_not(good, missing), cells, None)
    if pc.any(pc.match_substring_regex(cells, f"[{marks}{spell.MINUS}]")).as_py():
        cells = pc.replace_substring_regex(cells, f"[{marks}]", "")
        cells = pc.replace_substring(cells, spell.MINUS, "-")
    return (cells if decimal == "." else pc.replace_substring(cells, decimal, ".")), bad


def complaint(cell: object, spelling: Spelling, can_exclude: bool) -> str:
    """Say what is wrong with a bad cell, and which flag mends it."""
    text = str(cell).strip()
    shown = brief.repr(text)
    or_exclude = ", or --exclude to leave the column alone" if can_exclude else ""
    if spell.reads_two_ways(text):
        mark = "," if "," in text else "."
        return (
            f"{shown} reads two ways: pass --thousands '{mark}' if it means "
            f"{text.replace(mark, '')}, or --decimal '{mark}' if it means {text.replace(',', '.')}"
        )
    if spell.is_decorated(text):
        return (
            f"{shown} has a unit, a currency or another sign; write it as a plain number"
            + or_exclude.replace("or ", "or pass ")
        )
    mend = f"pass {with_value('--na', text)} if it means missing"
    try:
        if np.isinf(float(text.replace(",", "."))):
            return f"{shown} is infinite in float64; {mend}, or --skip-bad-rows"
    except ValueError:
        pass
    if spell.is_number(text):
        return (
            f"{shown} does not fit the decimal mark {spelling.decimal or '.'!r} of the other "
            "numbers; set --decimal and --thousands, or pass --skip-bad-rows"
        )
    skip = f"{'' if can_exclude else 'or '}--skip-bad-rows to drop such rows"
    return f"{shown} is not a number; {mend}, {skip}{or_exclude}"
