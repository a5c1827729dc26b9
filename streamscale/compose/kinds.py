"""How a `Preprocessor` settles the kind of a column, over several chunks and several parts."""

from collections.abc import Hashable

import numpy as np

from streamscale.errors import DataError
from streamscale.table.kinds import AS_TEXT, FEWEST_ROW_NUMBERS, REASONS, Kind, kind_of
from streamscale.table.table import Table


def kind_in(table: Table, name: Hashable, before: Kind | None, is_listed: bool) -> Kind | None:
    """Return the kind of a column that so far had no value, or was `UNKNOWN` `before`."""
    cells = table[name]
    is_float = isinstance(cells, np.ndarray) and cells.dtype.kind == "f"
    if table.is_interpreted and is_float:
        return None if np.isnan(cells).all() else Kind.NUMBER
    kind = kind_of(name, cells, is_listed)
    if before is Kind.UNKNOWN and kind not in (None, *AS_TEXT):
        raise DataError(
            f"column {name!r} began with a text such as 'NA', but now {REASONS[kind]}; set na "
            "(--na) to that text if it means missing, or else name the column in an encoder"
        )
    is_text = table.is_interpreted and kind in (Kind.NUMBER, Kind.ROW_NUMBER)
    return Kind.TEXT if is_text else kind


def common_kind(name: Hashable, rows: dict[Kind, int]) -> Kind:
    """Return the kind of a column in two parts, given its kind in each with that part's rows."""
    if len(rows) == 1 or set(rows) <= set(AS_TEXT):
        return min(rows, key=lambda kind: kind is Kind.UNKNOWN)
    if Kind.ROW_NUMBER in rows and min(rows.values()) < FEWEST_ROW_NUMBERS:  # Too few to tell.
        return Kind.ROW_NUMBER
    own, other = (kind.value for kind in rows)
    raise DataError(
        f"cannot merge: column {name!r} is of the kind {own} in one part, and {other} in another; "
        "name it in a step, or exclude it"
    )
