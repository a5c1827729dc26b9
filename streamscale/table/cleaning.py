"""Has a frame, an array or a dict read as a transformer's files were: with its `na` and signs."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from streamscale.errors import CellError, DataError
from streamscale.table.categories import Cells, categories_of, is_arrow, label_of, python_values
from streamscale.table.features import positional_names
from streamscale.table.missing import labels_among, numbers_among, words_in_column
from streamscale.table.number_text import is_ambiguous, without_unit
from streamscale.table.table import Table

_MOST_KEPT_COLUMNS = 10_000


class Sign(NamedTuple):
    """The percent or currency sign that a column's numbers had in a file."""

    unit: str
    least: float  # Of the learned numbers.
    has_decimal_comma: bool

    def read(self, value: Any, name: Hashable, row: int | None) -> Any:
        if isinstance(value, str) and self.unit in value:
            text = without_unit(value, self.unit)
            if self.has_decimal_comma and is_ambiguous(text):
                raise CellError(f"{value!r} is ambiguous; write it as a plain number", name, row)
            with contextlib.suppress(ValueError):
                return float(text)
        is_fraction = (
            isinstance(value, float | np.floating | Decimal) and 0 < abs(float(value)) <= 1
        )
        if self.unit == "%" and is_fraction and value < self.least - abs(self.least) / 2:
            problem = (
                f"{value:g} looks like a fraction, but the column was learned in percent; "
                f"write {100 * value:g} if you mean {100 * value:g}%, or else '{value:g}%'"
            )
            raise CellError(problem, name, row)
        return value


class _Missing(NamedTuple):
    numbers: frozenset[float]
    labels: frozenset[str]

    def has(self, value: Any) -> bool:
        if type(value) in (float, int):
            return value in self.numbers
        if isinstance(value, np.floating):  # In 32 bits, -999.9 is -999.90002.
            return bool(self.mask_of(np.array([value]))[0])
        with contextlib.suppress(CellError):  # A list is no value that `na` can name.
            return label_of(value) in self.labels
        return False

    def mask_of(self, cells: Cells) -> Any:
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf":
            with np.errstate(over="ignore"):
                kind = cells.dtype if cells.dtype.kind == "f" else float
                return np.isin(cells, np.array(list(self.numbers), kind))
        if isinstance(cells, list | np.ndarray):
            return np.fromiter(map(self.has, cells), bool, len(cells))
        with contextlib.suppress(CellError):
            return categories_of(cells).lookup(dict.fromkeys(self.labels, True), False)
        return np.zeros(len(cells), bool)


@dataclass(frozen=True)
class Cleaning:
    na: frozenset[str] = frozenset()
    signs: Mapping[Hashable, Sign] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.na or self.signs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Cleaning, (self.na, self.signs)

    @functools.cached_property
    def _missing_in(self) -> Callable[[Hashable], _Missing]:
        def find(name: Hashable) -> _Missing:
            words = words_in_column(self.na, name)
            return _Missing(frozenset(numbers_among(words)), labels_among(words))

        return functools.lru_cache(_MOST_KEPT_COLUMNS)(find)

    def of_row(self, row: Mapping[Any, Any]) -> dict[Any, Any]:
        missing_in = self._missing_in
        clean = {name: None if missing_in(name).has(x) else x for name, x in row.items()}
        for name in self.signs.keys() & row.keys():
            clean[name] = self._without_sign(clean[name], name, None)
        return clean

    def _without_sign(self, value: Any, name: Hashable, row: int | None) -> Any:
        number = self.signs[name].read(value, name, row)
        return None if self._missing_in(name).has(number) else number

    def of_table(self, table: Table, names: Any = None) -> Table:
        """Return a view of a table. If its columns have no names, they count as these."""
        if not self or table.is_interpreted:
            return table
        if table.is_sparse:
            raise DataError("na does not apply to a sparse matrix; put NaN in place of its values")
        labels = table.names or names or positional_names(table.width)
        if len(labels) != table.width:  # The estimator will refuse it.
            return table
        return table.mapped(lambda at, cells: self.of_column(cells, labels[at]))

    def of_column(self, cells: Cells, name: Hashable) -> Cells:
        if (mask := self._missing_in(name).mask_of(cells)).any():
            cells = _without(cells, mask)
        if name not in self.signs:
            return cells
        return [self._without_sign(x, name, row) for row, x in enumerate(python_values(cells))]


def _without(cells: Cells, mask: Any) -> Cells:
    if is_arrow(cells):
        import pyarrow as pa

        return cells.take(pa.array(np.arange(len(cells)), mask=mask))
    if isinstance(cells, list):
        return [None if is_missing else x for x, is_missing in zip(cells, mask, strict=True)]
    holds_no_gap = isinstance(cells, np.ndarray) and cells.dtype.kind != "f"
    cells = cells.astype(object) if holds_no_gap else cells.copy()
    cells[mask] = None
    return cells
