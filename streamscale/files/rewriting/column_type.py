"""Gives a column that passes through the one type that holds what all the inputs have in it."""

import contextlib
import functools
from typing import Any

import pyarrow as pa

from streamscale.errors import DataError, listing
from streamscale.files.base.input_file import InputFile
from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.cells.numbers import common_type
from streamscale.files.json.types import JsonType


class ColumnType:
    """What the inputs have in one column. The output's format is `to`."""

    def __init__(self, name: str, to: str) -> None:
        self._name, self._to = name, to
        self.stored: dict[Any, None] = {}  # The Arrow types, where a file's cells come with one.
        self.json: JsonType | None = None
        self.text: Any = None  # A `TextType`. Its module is slow to import.

    def add_text(self, cells: Any, number_format: NumberFormat) -> None:
        from streamscale.files.rewriting.text_types import TextType

        self.text = self.text or TextType(for_json=self._to == "jsonl")
        self.text.add(cells, number_format)

    def add_json(self, values: list[Any]) -> None:
        self.json = self.json or JsonType()
        self.json.add(values)

    @functools.cached_property
    def common(self) -> Any:
        """The type in a Parquet output. Where guesses from text clash, the text itself is kept."""
        guessed = [one.type for one in (self.text, self.json) if one is not None]
        stored = list(self.stored)
        plain = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in stored]
        as_guessed = [pa.string() if kind is None else kind for kind in guessed]
        attempts = (
            stored + as_guessed,
            plain + as_guessed,  # A dictionary does not unite with the plain type of its values.
            plain + [pa.string()] * len(guessed),  # Any cell of CSV or JSON can stay text.
        )
        for kinds in attempts:
            if (common := common_type(kinds or [pa.string()])) is not None:
                return common
        raise self._clash(f"has the types {listing(map(str, stored + as_guessed))} in the inputs")

    def converted(self, cells: Any, file: InputFile, position: int) -> Any:
        is_partition, is_parquet = position in file.partitions, self._to == "parquet"
        is_typed = not is_parquet or self.common not in (pa.string(), pa.large_string())
        if is_typed and self.text is not None and (is_partition or file.holds_only_text):
            number_format = NumberFormat() if is_partition else file.format_of(position)
            cells = self.text.converted(cells, number_format)
        elif is_typed and self.json is not None and file.source.format == "jsonl":
            cells = self.json.converted(cells)
        if not is_parquet or cells.type == self.common:
            return cells
        # Arrow refuses a cast that changes a value, except that it rounds decimals to floats.
        if _count_decimals(cells.type) <= _count_decimals(self.common):
            with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                return cells.cast(self.common)
        raise self._clash(
            f"has values in {file.name} that the other inputs' {self.common} cannot hold"
        )

    def _clash(self, problem: str) -> DataError:
        return DataError(
            f"column {self._name!r} {problem}, so they cannot go into one Parquet file; give the "
            "column one type, or for files give -o a folder, to write them one by one"
        )


def _count_decimals(kind: Any) -> int:
    """Return how many decimal types a type is or contains."""
    inner = (_count_decimals(kind.field(at).type) for at in range(kind.num_fields))
    return 1 if pa.types.is_decimal(kind) else sum(inner)
