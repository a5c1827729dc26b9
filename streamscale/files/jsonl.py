"""Reads JSON Lines, which has one object on each line."""

import functools
import itertools
import json
from collections.abc import Generator, Iterator, Sequence
from json.encoder import encode_basestring
from typing import Any

import pyarrow as pa

from streamscale.errors import DataError, SettingsError, brief
from streamscale.files import blocks, footers, records
from streamscale.files.input_file import Batch, InputFile, name_key, not_utf8
from streamscale.files.layout import MOST_COLUMNS
from streamscale.files.number_format import Kind, NumberFormat
from streamscale.files.options import Options
from streamscale.files.source import Source

_Rows = tuple[list[dict[str, Any]], list[int]]


class Number(str):
    """A JSON number that keeps its text, so that it is written back unchanged."""

    __slots__ = ()


_encode = json.JSONEncoder(ensure_ascii=False).encode


def dump(value: Any) -> str:
    try:
        return _dump(value)
    except RecursionError:
        raise DataError("a JSON value is nested too deeply; flatten or remove it") from None


def _dump(value: Any) -> str:
    if isinstance(value, Number):
        return value
    if isinstance(value, float):
        return repr(value)
    if isinstance(value, dict):
        pairs = [f"{encode_basestring(key)}: {_dump(item)}" for key, item in value.items()]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_dump, value)) + "]"
    return _encode(value)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("a key occurs twice")
    return record


_decode = json.JSONDecoder(
    parse_float=Number, parse_int=Number, parse_constant=Number, object_pairs_hook=_unique
).decode


class JsonLinesFile(InputFile):
    """An open JSON Lines file. Its header grows as new keys appear."""

    def __init__(self, source: Source, options: Options) -> None:
        super().__init__(source, options)
        self.header, self.number_format = [], NumberFormat.of(options)
        if self.number_format.decimal == ",":
            raise SettingsError(f"{self.name} is JSON, whose decimal mark is always '.'")
        self._awaited: set[str] = set()
        self._is_read = False
        start, text = blocks.read_start(source, options.skip_rows)
        if text.lstrip().startswith("["):
            raise DataError(f"{self.name} is one JSON array; write an object on each line instead")
        self._rest = self._rows(start)
        self._sample: _Rows = next((part for part in self._rest if part[0]), ([], []))
        if not self._sample[0]:
            raise DataError(f"{self.name} is empty")

    def _rows(self, start: bytes) -> Iterator[_Rows]:
        number, size = self.options.skip_rows, blocks.BLOCK_BYTES // 2
        for block in blocks.cut_blocks(self.source, start, records.whole_lines_end, size):
            if block.is_too_long:
                raise blocks.too_long(f"{self.name}, line {number + 1}")
            lines = block.data.splitlines()
            if block.is_last and self.options.skip_footer:
                lines = block.data.rstrip().splitlines()[: -self.options.skip_footer]
                if self.header and not lines:
                    raise footers.too_long(self.name)
            rows, places = [], []
            for line in lines:
                number += 1
                if line.strip() and (row := self._row(line, number)) is not None:
                    rows.append(row)
                    places.append(number)
            keys = dict.fromkeys(itertools.chain.from_iterable(rows))
            self._awaited -= keys.keys()
            self.header, self._is_read = list(dict.fromkeys(self.header) | keys), block.is_last
            if block.is_last and self._awaited:
                present = [key for key in self.header if key not in self._awaited]
                raise self.missing_columns_error(sorted(self._awaited), present)
            if len(self.header) > MOST_COLUMNS:
                raise DataError(f"{self.name} has more than {MOST_COLUMNS:,} keys, the limit")
            yield rows, places

    def _row(self, line: bytes, number: int) -> dict[str, Any] | None:
        try:
            row = _decode(line.decode())
            if isinstance(row, dict):
                return row
            problem = "it is no object"
        except UnicodeDecodeError:
            raise not_utf8(f"{self.name}, line {number}") from None
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", str(error))
        message = (
            f"{self.name}, line {number}: {brief.repr(line.decode())} is not a JSON record "
            f"({problem}); pass --skip-bad-rows to drop such lines"
        )
        self.reject([message], str)
        return None

    def texts(self, rows: list[dict[str, Any]], position: int) -> list[str | None]:
        key = self.header[position]
        values = (row.get(key) for row in rows)
        return [v if v is None or isinstance(v, str) else dump(v) for v in values]

    def column(self, rows: list[dict[str, Any]], position: int) -> Any:
        try:
            return pa.array(self.texts(rows, position), pa.string())
        except UnicodeError:
            raise DataError(f"{self.name}: {self.header[position]!r} holds broken text") from None

    def await_column(self, name: str) -> int:
        if self._is_read:
            return -1
        self._awaited.add(name)
        if name not in self.header:
            self.header.append(name)
        return self.header.index(name)

    def late_column(self, batch: Batch, position: int) -> Any:
        return self.column(batch.records or [], position)

    def kind_of(self, position: int) -> Kind:
        return self.number_format.kind_of(self.sample_of(position), self.header[position])

    def sample_of(self, position: int) -> Sequence[str | None]:
        return self.texts(self._sample[0][:2_000], position)

    def _place(self, places: list[int], row: int) -> str:
        return f"{self.name}, line {places[row]}"

    def _check_key_variants(
        self, rows: list[dict[str, Any]], places: list[int], features: Sequence[int]
    ) -> None:
        """Raise if a row has "X" for the feature "x", which would otherwise be left unscaled."""
        keys = {self.header[position] for position in features}
        by_name_key = {name_key(key): key for key in keys}
        for variant in self.header:
            key = by_name_key.get(name_key(variant))
            if key is not None and variant not in keys:
                for row, place in zip(rows, places, strict=True):
                    if variant in row and key not in row:
                        raise DataError(
                            f"{self.name}, line {place} spells {key!r} as {variant!r}; "
                            "give the key one spelling"
                        )

    def batches(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> Generator[Batch]:
        for rows, places in itertools.chain([self._sample], self._rest):
            self._check_key_variants(rows, places, as_numbers)
            columns = {position: self.column(rows, position) for position in as_numbers}
            values, bad_cells = self.converted(columns, len(rows))
            cells = {position: self.column(rows, position) for position in as_cells}
            place = functools.partial(self._place, places)
            yield self.without_bad_cells(Batch(values, cells, place, rows, bad_cells))
