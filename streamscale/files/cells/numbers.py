"""Converts Arrow columns to floats, and finds the cells that are not numbers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamscale.arrays import Flags, Floats
from streamscale.files.cells.number_format import NumberFormat
from streamscale.table import number_text as syntax
from streamscale.table.categories import categories_of, label_of, spellings_of


def is_text(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return bool(kind in (pa.string(), pa.large_string(), pa.string_view()))


def is_numeric(kind: Any) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def common_type(kinds: Iterable[Any]) -> Any:
    """Return the Arrow type that holds the values of all these, or None if there is none."""
    schemas = [pa.schema({"": kind}) for kind in kinds]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None


def is_null(column: Any) -> Flags:
    """Tell which cells are null. (Arrow's own way would import its compute module.)"""
    if not column.null_count:
        return np.zeros(len(column), bool)
    bits = np.unpackbits(np.frombuffer(column.buffers()[0], np.uint8), bitorder="little")
    return bits[column.offset : column.offset + len(column)] == 0  # type: ignore[no-any-return]


def offsets_of(texts: Any) -> NDArray[np.int32]:
    """Return where each cell of a string column starts in its buffer, and where the last ends."""
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)


def copy_floats(column: Any, target: Floats) -> None:
    """Copy a float64 column, with NaN for null. (`to_numpy` would import pandas.)"""
    if len(column):
        target[:] = np.frombuffer(column.buffers()[1], np.float64, len(column), 8 * column.offset)
    if column.null_count:
        target[is_null(column)] = np.nan


def arrow_column(values: NDArray[Any]) -> Any:
    """Return a NumPy column as Arrow's, with null for NaN. (`pa.array` would import pandas.)"""
    if values.dtype.kind not in "iuf":
        return pa.array(values)
    validity = None
    if np.isnan(values.min(initial=0)):  # The least value is NaN if any is.
        validity = pa.py_buffer(np.packbits(values == values, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def text_column(texts: list[str]) -> Any:
    """Return texts as an Arrow column, without importing pandas."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), *map(pa.py_buffer, (offsets, b"".join(encoded))))


def is_blank(column: Any) -> Flags:
    """Tell which cells are null, or an empty text."""
    blank = np.array(column.is_null()) if column.null_count else np.zeros(len(column), bool)
    if column.type == pa.string() and len(column):
        blank |= np.diff(offsets_of(column)) == 0
    return blank


def drop_na_values(values: Floats, number_format: NumberFormat) -> None:
    """Replace the numbers that `--na` lists, such as -999, by NaN."""
    for value in number_format.missing_values:
        values[values == value] = np.nan


def convert(column: Any, number_format: NumberFormat, target: Floats) -> Flags:
    """Write a column's numbers to `target`, and return which cells are bad."""
    if column.type == pa.float64():
        copy_floats(column, target)
        drop_na_values(target, number_format)
        return np.isinf(target)
    bad = np.zeros(len(column), dtype=bool)
    if is_text(column.type):
        column, bad = _parse(column.cast(pa.string()), number_format)
    elif not is_numeric(column.type) and column.type not in (pa.bool_(), pa.null()):
        target[:] = np.nan
        return np.asarray(column.is_valid())
    elif pa.types.is_decimal(column.type):
        column = column.cast(pa.string())  # The direct cast does not round correctly.
    copy_floats(column.cast(pa.float64(), safe=False), target)
    drop_na_values(target, number_format)
    if column.type == pa.float32():  # -999.9 is another number in float32 than in float64.
        with np.errstate(over="ignore"):
            target[np.isin(target, np.array(number_format.missing_values, np.float32))] = np.nan
    return bad | np.isinf(target)


def _parse(cells: Any, number_format: NumberFormat) -> tuple[Any, Flags]:
    """Return the cells in pyarrow's number format, null if missing or bad, and which are bad."""
    import pyarrow.compute as pc

    cells = pc.utf8_trim_whitespace(cells.fill_null(""))
    missing = pc.is_in(pc.utf8_lower(cells), pa.array(sorted(number_format.missing)))
    if number_format.has_booleans:
        cells = pc.replace_substring_regex(cells, "(?i)^true$", "1")
        cells = pc.replace_substring_regex(cells, "(?i)^false$", "0")
    lacks_unit = None
    if unit := number_format.unit:
        lacks_unit = pc.invert(pc.match_substring_regex(cells, f"[{unit}]|^[0.,]+$"))
        cells = pc.replace_substring_regex(
            cells, syntax.unit_pattern(unit), r"\1", max_replacements=1
        )
    decimal = number_format.decimal or "."
    thousands = number_format.thousands + syntax.THOUSANDS_ONLY
    good = pc.match_substring_regex(cells, f"^(?:{syntax.number_pattern(decimal, thousands)})$")
    if number_format.decimal is None and number_format.point_is_ambiguous:
        good = pc.and_not(good, pc.match_substring_regex(cells, f"^(?:{syntax.AMBIGUOUS})$"))
    if lacks_unit is not None:  # Among percentages, a bare 0.5 could be 0.5% or 50%.
        good = pc.and_not(good, lacks_unit)
    bad = np.asarray(pc.invert(pc.or_(good, missing)))
    cells = pc.if_else(pc.and_not(good, missing), cells, None)
    if pc.any(pc.match_substring_regex(cells, f"[{thousands}{syntax.MINUS}]")).as_py():
        cells = pc.replace_substring_regex(cells, f"[{thousands}]", "")
        cells = pc.replace_substring(cells, syntax.MINUS, "-")
    return (cells if decimal == "." else pc.replace_substring(cells, decimal, ".")), bad


def with_decimal_mark(cells: Any, number_format: NumberFormat, mark: str) -> Any:
    """Return a column of text whose numbers have this decimal mark, and no thousands separator."""
    own = number_format.decimal or "."
    if own == mark or not is_text(cells.type):
        return cells
    import pyarrow.compute as pc

    cells, thousands = cells.cast(pa.string()), number_format.thousands + syntax.THOUSANDS_ONLY
    pattern = rf"^\s*(?:{syntax.number_pattern(own, thousands)})\s*$"
    plain = pc.replace_substring(pc.replace_substring_regex(cells, f"[{thousands}]", ""), own, mark)
    return pc.if_else(pc.match_substring_regex(cells, pattern), plain, cells)


def without_words(cells: Any, words: Iterable[str]) -> Any:
    """Return a column of categories with null in place of these words."""
    labels = spellings_of(filter(None, map(label_of, words)))
    is_missing = categories_of(cells).lookup(dict.fromkeys(labels, 1), 0) > 0
    return cells.take(pa.array(np.arange(len(cells)), mask=is_missing))
