"""What becomes of a file's features and its target on their way through a spool into a batch."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamscale.arrays import NONE, Floats, Ints
from streamscale.encoders.ordinal import Ordinal
from streamscale.errors import CellError, DataError, brief, listing
from streamscale.files.base.faults import SKIP, Fault
from streamscale.files.reading.part import Part
from streamscale.jobs.labels import GrowingLabelColumn, LabelColumn
from streamscale.jobs.targets import NumberColumn, TargetColumn, without_rows
from streamscale.steps.function import Function
from streamscale.steps.transformer import Transformer
from streamscale.table.number_text import is_decorated, is_number
from streamscale.table.outputs import (
    CategoryColumn,
    Column,
    FeatureRows,
    Indicators,
    not_encoded_error,
    parts_of,
    refuse_wide,
)
from streamscale.table.table import Table

_MISSING = (
    "the number is missing, and one NaN would spoil every weight of a network; give its scaler "
    "impute=True, so that an export fills in the same value"
)


class Packing:
    """A spooled row has four bytes for the target, each number, each code, and the place of the 1
    in each one-hot feature. The spool takes those for half as many floats, and only copies them."""

    def __init__(self, transformer: Transformer) -> None:
        function, features = transformer.state.function(), transformer.state.features
        names = function.model_columns(features.labels())
        if features.names is not None:
            names = list(filter(function.needs.is_feature, names))
        self._names = names
        self.number_names: list[Hashable] = []
        self.code_sizes: dict[Hashable, int] = {}
        # These say where each column starts among a batch's numbers.
        self._plain: dict[Hashable, int] = {}
        self._one_hot: dict[Hashable, int] = {}
        ordinals = {
            name: len(vocabulary.labels) + 2
            for key in (*names, *function.added)
            for part in function.functions_of(key)
            if isinstance(part, Ordinal)
            for name, vocabulary in part.vocabularies.items()
        }
        no_rows = Table.of_columns(dict.fromkeys([*names, *function.needs.keys], np.empty(0)), 0)
        for name, output in self._outputs(function, no_rows).items():
            if isinstance(output, Column) and output.values.dtype.kind == "i" and name in ordinals:
                self.code_sizes[name] = ordinals[name]
                continue
            refuse_wide(output.names)
            starts = self._plain if isinstance(output, Column) else self._one_hot
            starts[name] = len(self.number_names)
            self.number_names += output.names
        if not (self.number_names or self.code_sizes):
            raise DataError(f"this {transformer} has no features to put into batches")

    def _outputs(self, function: Function, table: Table) -> dict[Hashable, Column | Indicators]:
        """Return each feature by its name, or for one-hot columns by the first of theirs."""
        outputs = function.feature_outputs(table, True, False)
        found: dict[Hashable, Any] = {}
        for key in (*self._names, *function.added):
            for part in parts_of(outputs.get(key) or Column(key, table.floats(key))):
                if isinstance(part, CategoryColumn):
                    raise not_encoded_error(part.name)
                if isinstance(part, FeatureRows):
                    found |= {x.name: x for x in map(Column, part.names, part.matrix().T)}
                elif len(part.names):
                    found[part.names[0]] = part
        return found

    def packed(
        self, function: Function, table: Table, targets: Floats | None
    ) -> tuple[Floats, bool]:
        """Return the rows, and whether any has a category that is rare or was never learned."""
        outputs = self._outputs(function, table)
        names = [*self._plain, *self.code_sizes, *self._one_hot]
        n_floats = len(names) // 2 + 1  # They hold the target too, and may end in padding.
        integers = np.zeros((2 * n_floats, table.n_rows), np.int32)
        floats = integers.view(np.float32)
        with np.errstate(over="ignore"):
            floats[0] = 0 if targets is None else targets
            for at, name in enumerate(names, 1):
                output = outputs[name]
                values = output.values if isinstance(output, Column) else output.hot
                (floats if name in self._plain else integers)[at] = values
        for name, column in zip([None, *self._plain], floats, strict=False):
            if not (is_finite := np.isfinite(column)).all():
                row = int(is_finite.argmin())
                large = f"the {'target' if name is None else 'result'} is too large for float32"
                raise CellError(_MISSING if np.isnan(column[row]) else large, name, row)
        codes, hot = np.split(integers[1 + len(self._plain) :], [len(self.code_sizes)])
        has_other = bool((codes == 1).any() or (hot == NONE).any())
        return np.ascontiguousarray(integers.T).view(np.float64), has_other

    def unpacked(self, rows: Floats) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Return the numbers, the codes and the targets, each in an array of its own."""
        floats, integers = rows.view(np.float32), rows.view(np.int32)
        first_code = 1 + len(self._plain)
        first_hot = first_code + len(self.code_sizes)
        if self._one_hot:
            numbers = np.zeros((len(rows), len(self.number_names)), np.float32)
            numbers[:, list(self._plain.values())] = floats[:, 1:first_code]
            for start, hot in zip(self._one_hot.values(), integers.T[first_hot:], strict=False):
                known = np.flatnonzero(hot != NONE)
                numbers[known, start + hot[known]] = 1
        else:
            numbers = floats[:, 1:first_code].copy()
        return numbers, integers[:, first_code:first_hot].astype(np.int64), floats[:, 0].copy()


class Target:
    """Reads numbers, or labels if there are `classes` or the first rows have only words."""

    def __init__(self, name: str, classes: Sequence[Any] | None, as_data: bool) -> None:
        self._name, self._classes, self._as_data = name, classes, as_data
        self._column: TargetColumn | None = None if classes is None else LabelColumn(name, classes)

    def read(self, part: Part) -> tuple[Part, Floats]:
        if self._column is None:
            if not (texts := self._texts_in(part)):  # Either kind refuses or skips all these rows.
                return NumberColumn(self._name, "target").read(part)
            self._column = self._column_for(texts)
        part, values = self._column.read(part)
        if self._classes is None:
            return part, values

        def describe(row: int) -> Fault:
            label = brief.repr(part.cells[self._name][row].as_py())
            problem = f"{label} is none of the classes {listing(self._classes or ())}"
            return Fault(problem, "add it to classes=[...]", SKIP)

        return without_rows(part, self._name, values, values == NONE, describe)

    def _texts_in(self, part: Part) -> list[str]:
        cells = part.cells[self._name]
        if cells.type.num_fields or pa.types.is_temporal(cells.type):
            kind = "lists" if cells.type.num_fields else "times"
            raise DataError(f"{part.file.name}: column {self._name!r} holds {kind}, not targets")
        missing = part.file.format_of(part.places[self._name]).missing - {"none"}
        texts = (str(cell).strip() for cell in cells.unique().drop_null().to_pylist())
        return [text for text in texts if text.lower() not in missing]

    def _column_for(self, texts: list[str]) -> TargetColumn:
        is_boolean = all(text.lower() in ("true", "false") for text in texts)
        if is_boolean or any(is_number(text) or is_decorated(text) for text in texts):
            numbers = NumberColumn(self._name, "target")
            numbers.remedy_for_labels = "list the labels in classes=[...]"
            return numbers
        labels = GrowingLabelColumn(self._name, (), False, None, self._as_data)
        labels.remedy_for_many = "list them in classes=[...]"
        return labels

    def finish(self) -> tuple[list[Any] | None, Ints | None]:
        """Return any classes, and the index among them of each number that `read` gave."""
        if self._column is not None:
            self._column.check()
        if isinstance(self._column, GrowingLabelColumn):
            classes = sorted(labels := self._column.labels())
        elif self._classes is not None:
            labels = sorted(classes := list(self._classes))
        else:
            return None, None
        index_of = {label: index for index, label in enumerate(classes)}
        return classes, np.array([index_of[label] for label in labels], np.int64)
