"""Converts Arrow columns to floats, and finds the cells that are not numbers."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamscale.arrays import Floats
from streamscale.errors import brief
from streamscale.files import number_format as syntax
from streamscale.files.number_format import NumberFormat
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
    size, (validity, values) = len(column), column.buffers()
    if size:
        target[:] = np.frombuffer(values, np.float64, size, 8 * column.offset)
    if column.null_count:
        bits = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
        target[bits[column.offset : column.offset + size] == 0] = np.nan


def drop_sentinels(values: Floats, number_format: NumberFormat) -> None:
    """Replace the numbers that `--na` lists, such as -999, by NaN."""
    for sentinel in number_format.missing_values:
        values[values == sentinel] = np.nan


def convert(column: Any, number_format: NumberFormat, target: Floats) -> Mask:
    """Write a column's numbers to `target`, and return which cells are bad."""
    bad = np.zeros(len(column), dtype=bool)
    if is_text(column.type):
        column, bad = _parse(column.cast(pa.string()), number_format)
    elif not is_numeric(column.type) and column.type not in (pa.bool_(), pa.null()):
        target[:] = np.nan
        return np.asarray(column.is_valid())
    elif pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # The direct cast does not round correctly.
    copy_floats(column.cast(pa.float64(), safe=False), target)
    drop_sentinels(target, number_format)
    if column.type == pa.float32():  # -999.9 is another number in float32 than in float64.
        with np.errstate(over="ignore"):
            target[np.isin(target, np.array(number_format.missing_values, np.float32))] = np.nan
    return bad | np.isinf(target)


def _parse(cells: Any, number_format: NumberFormat) -> tuple[Any, Mask]:
    """Return the cells in pyarrow's number format, null if missing or bad, and which are bad."""
    import pyarrow.compute as pc

    cells = pc.utf8_trim_whitespace(cells.fill_null(""))
    missing = pc.is_in(pc.utf8_lower(cells), pa.array(sorted(number_format.missing)))
    decimal = number_format.decimal or "."
    thousands = number_format.thousands + syntax.THOUSANDS_ONLY
    good = pc.match_substring_regex(cells, f"^(?:{syntax.number_pattern(decimal, thousands)})$")
    if number_format.decimal is None and number_format.point_is_ambiguous:
        good = pc.and_not(good, pc.match_substring_regex(cells, f"^(?:{syntax.AMBIGUOUS})$"))
    bad = np.asarray(pc.invert(pc.or_(good, missing)))
    cells = pc.if_else(pc.and_not(good, missing), cells, None)
    if pc.any(pc.match_substring_regex(cells, f"[{thousands}{syntax.MINUS}]")).as_py():
        cells = pc.replace_substring_regex(cells, f"[{thousands}]", "")
        cells = pc.replace_substring(cells, syntax.MINUS, "-")
    return (cells if decimal == "." else pc.replace_substring(cells, decimal, ".")), bad


def with_decimal_points(cells: Any, number_format: NumberFormat) -> Any:
    """Return a column of categories in which 1,5 has become the 1.5 that other sources have."""
    if number_format.decimal != "," or not is_text(cells.type):
        return cells
    import pyarrow.compute as pc

    cells, thousands = cells.cast(pa.string()), number_format.thousands + syntax.THOUSANDS_ONLY
    pattern = rf"^\s*(?:{syntax.number_pattern(',', thousands)})\s*$"
    plain = pc.replace_substring(pc.replace_substring_regex(cells, f"[{thousands}]", ""), ",", ".")
    return pc.if_else(pc.match_substring_regex(cells, pattern), plain, cells)


def describe_bad_cell(cell: object, number_format: NumberFormat, can_exclude: bool) -> str:
    """Say what is wrong with a bad cell, and which flag fixes it."""
    text = str(cell).strip()
    shown = brief.repr(text)
    or_exclude = ", or --exclude to leave the column alone" if can_exclude else ""
    if syntax.is_ambiguous(text):
        sep = "," if "," in text else "."
        return (
            f"{shown} reads two ways: pass --thousands '{sep}' if it means "
            f"{text.replace(sep, '')}, or --decimal '{sep}' if it means {text.replace(',', '.')}"
        )
    if syntax.is_decorated(text):
        return (
            f"{shown} has a unit, a currency or another sign; write it as a plain number"
            + or_exclude.replace("or ", "or pass ")
        )
    advice = f"pass {with_value('--na', text)} if it means missing"
    try:
        if np.isinf(float(text.replace(",", "."))):
            return f"{shown} is infinite in float64; {advice}, or --skip-bad-rows"
    except ValueError:
        pass
    if syntax.is_number(text):
        return (
            f"{shown} does not fit the decimal mark {number_format.decimal or '.'!r} of the "
            "other numbers; set --decimal and --thousands, or pass --skip-bad-rows"
        )
    skip = f"{'' if can_exclude else 'or '}--skip-bad-rows to drop such rows"
    return f"{shown} is not a number; {advice}, {skip}{or_exclude}"
