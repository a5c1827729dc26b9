"""The target column of a file as two labels."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np

from streamscale.arrays import Floats
from streamscale.errors import DataError, brief, listing
from streamscale.files.input_file import Batch
from streamscale.files.number_format import MINUS
from streamscale.files.reader import Part
from streamscale.inputs.numbers import is_missing

_WHOLE = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})").fullmatch
_DECIMAL = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})[.,][0-9]+([eE][-+]?[0-9]{1,2})?").fullmatch


class Targets:
    """Numbers the labels 0 and 1 in the order of their arrival."""

    def __init__(self, column: str) -> None:
        self._column = column
        self._seen: dict[Hashable, str] = {}  # Each label, with its text in the file.

    def labels(self) -> list[Any]:
        """Return the labels by number. If only one of them is text, both are."""
        is_mixed = len({isinstance(label, str) for label in self._seen}) > 1
        return list(self._seen.values() if is_mixed else self._seen)

    def coded(self, part: Part) -> tuple[Batch, Floats]:
        """Return the part's rows, less any that are skipped, and the number of each label."""
        cells = part.cells[self._column]
        cells = cells.combine_chunks() if hasattr(cells, "chunks") else cells
        if hasattr(cells, "dictionary"):
            cells = cells.dictionary_decode()
        encoded = cells.dictionary_encode(null_encoding="encode")
        indices: Any = np.from_dlpack(encoded.indices)
        codes = [
            self._code(cell, part, indices, index)
            for index, cell in enumerate(encoded.dictionary.to_pylist())
        ]
        numbers = np.array(codes)[indices]
        if not (are_missing := np.isnan(numbers)).any():
            return part.batch, numbers

        def describe(row: int) -> str:
            place = f"{part.batch.place(row)}, column {self._column!r}"
            return f"{place}: the label is missing; pass --skip-bad-rows to drop such rows"

        return part.file.rejecting(part.batch, are_missing, describe), numbers[~are_missing]

    def _code(self, cell: Any, part: Part, indices: Any, index: int) -> float:
        text = str(cell).strip()
        # "none" is a likely label, as in none and some.
        if is_missing(cell) or text.lower() in part.file.number_format.missing - {"none"}:
            return np.nan
        label = cell if isinstance(cell, int | float) else _typed(text, part.file.source.format)
        if label in part.file.number_format.missing_values:
            return np.nan
        if label not in self._seen and len(self._seen) == 2:
            place = part.batch.place(int(np.argmax(indices == index)))
            raise DataError(
                f"{place}, column {self._column!r}: {brief.repr(text)} is a third label, after "
                f"{listing(self._seen.values())}; the --target column must hold exactly two"
            )
        self._seen.setdefault(label, text)
        return float(list(self._seen).index(label))


def _typed(text: str, file_format: str) -> Hashable:
    number = text.replace(MINUS, "-")
    if _WHOLE(number):
        return int(number)
    if _DECIMAL(number):
        return float(number.replace(",", "."))
    if text in ("True", "False") or (file_format == "jsonl" and text in ("true", "false")):
        return text.lower() == "true"
    return text
