"""Reads JSON Lines, which has one object on each line."""

import functools
import itertools
import json
from collections.abc import Generator, Iterator, Sequence
from json.encoder import encode_basestring
from typing import Any

import numpy as np
import pyarrow as pa

from streamscale.arrays import Floats
from streamscale.errors import DataError, SettingsError, brief
from streamscale.files import blocks, footers, numbers, records, row_advice
from streamscale.files.batch import BadCells, Batch
from streamscale.files.faults import Extent, Fault
from streamscale.files.input_file import InputFile
from streamscale.files.names import name_key
from streamscale.files.number_format import Kind
from streamscale.files.options import Options
from streamscale.files.sample import MOST_COLUMNS
from streamscale.files.source import Source

_Rows = tuple[list[dict[str, Any]], list[int]]

_MOST_DEPTH = 200  # Far deeper values could be parsed, but Python could not walk them.
_BATCH_CELLS = 1 << 21
_SAMPLE_VALUES = 2_000
# A key that is wanted as a column of cells costs time in every row, whether it is there or not.
_MANY_KEYS, _LEAST_SHARE = 2_000, 0.01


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


def _text_of(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else dump(value)


def _check_depth(record: dict[str, Any]) -> None:
    level: list[Any] = [record]
    for _ in range(_MOST_DEPTH):
        members = (value.values() if isinstance(value, dict) else value for value in level)
        level = [item for items in members for item in items if isinstance(item, dict | list)]
    if level:
        raise RecursionError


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
        self.header = []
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
        comment = (self.options.comment or "").encode()
        for block in blocks.cut_blocks(self.source, start, records.whole_lines_end, size):
            if block.is_too_long:
                raise blocks.too_long(f"{self.name}, line {number + 1}")
            lines = block.data.splitlines()
            if block.is_last and self.options.skip_footer:
                lines = block.data.rstrip().splitlines()[: -self.options.skip_footer]
                if self.header and not lines:
                    raise footers.too_long(self.name)
            rows, places, faults = [], [], []
            for line in lines:
                number += 1
                if not line.strip() or (comment and line.lstrip().startswith(comment)):
                    continue
                if isinstance(row := self._row(line, number), Fault):
                    faults.append(row)
                else:
                    rows.append(row)
                    places.append(number)
            goes_on = not block.is_last and number - max(places, default=0) > footers.MOST_ROWS
            self.bad_rows.reject(
                faults, lambda fault: fault, Extent(len(faults), len(rows) + len(faults), goes_on)
            )
            keys = dict.fromkeys(itertools.chain.from_iterable(rows))
            self._awaited -= keys.keys()
            self.header, self._is_read = list(dict.fromkeys(self.header) | keys), block.is_last
            if block.is_last and self._awaited:
                present = [key for key in self.header if key not in self._awaited]
                raise self.missing_columns_error(sorted(self._awaited), present)
            if len(self.header) > MOST_COLUMNS:
                raise DataError(f"{self.name} has more than {MOST_COLUMNS:,} keys, the limit")
            yield rows, places

    def _row(self, line: bytes, number: int) -> dict[str, Any] | Fault:
        try:
            row = _decode(line.decode())
            if not isinstance(row, dict):
                raise ValueError("it is no object")
            if line.count(b"{") + line.count(b"[") > _MOST_DEPTH:
                _check_depth(row)
            return row
        except UnicodeDecodeError:
            raise blocks.not_utf8(f"{self.name}, line {number}") from None
        except RecursionError:
            reason = "it is nested too deeply"
        except ValueError as error:
            reason = getattr(error, "msg", str(error))
        problem = f"{brief.repr(line.decode())} is not a JSON record ({reason})"
        place = f"{self.name}, line {number}"
        if fault := row_advice.for_comment(problem, line.decode(), " "):
            return fault.at(place)
        remedy = "write one whole object on each line, or check --format"
        return Fault(problem, remedy, "pass --skip-bad-rows to drop such lines").at(place)

    def column(self, rows: list[dict[str, Any]], position: int) -> Any:
        key = self.header[position]
        try:
            return pa.array([_text_of(row.get(key)) for row in rows], pa.string())
        except UnicodeError:
            raise DataError(f"{self.name}: {self.header[position]!r} holds broken text") from None

    def await_column(self, name: str) -> int:
        if not self.may_lack_keys:
            if self._is_read:
                return -1
            self._awaited.add(name)
        if name not in self.header:
            self.header.append(name)
        return self.header.index(name)

    def late_column(self, batch: Batch, position: int) -> Any:
        self._check_density(len(batch.cells), batch.records or [])
        return self.column(batch.records or [], position)

    def _kind_of(self, position: int) -> Kind:
        kind = super()._kind_of(position)
        values = self._first_values.get(self.header[position], ())
        # JSON's own numbers cannot be zero-padded, so there is nothing to watch for.
        return Kind.NUMBER if kind is Kind.CODE and Number in map(type, values) else kind

    def _sample_of(self, position: int) -> Sequence[str | None]:
        return list(map(_text_of, self._first_values.get(self.header[position], ())))

    @functools.cached_property
    def _first_values(self) -> dict[str, list[Any]]:
        values: dict[str, list[Any]] = {}
        for row in self._sample[0]:
            for key, value in row.items():
                if len(own := values.setdefault(key, [])) < _SAMPLE_VALUES:
                    own.append(value)
        return values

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

    def _batches(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> Generator[Batch]:
        for all_rows, all_places in itertools.chain([self._sample], self._rest):
            self._check_key_variants(all_rows, all_places, as_numbers)
            size = max(_BATCH_CELLS // len(self.header), 1)
            for start in range(0, len(all_rows), size):
                rows, places = all_rows[start : start + size], all_places[start : start + size]
                self._check_density(len(as_cells), rows)
                values, bad_cells = self._numbers(rows, as_numbers)
                cells = {position: self.column(rows, position) for position in as_cells}
                place = functools.partial(self._place, places)
                is_last = self._is_read and start + size >= len(all_rows)
                yield Batch(values, cells, place, rows, bad_cells, is_last)

    def _numbers(
        self, rows: list[dict[str, Any]], positions: Sequence[int]
    ) -> tuple[Floats, BadCells]:
        """Convert JSON's own numbers where they stand, so that absent keys cost next to nothing."""
        slots = {self.header[position]: slot for slot, position in enumerate(positions)}
        values = np.full((len(positions), len(rows)), np.nan)
        # These columns need the rules for text: they have other values, or rules of their own.
        odd = {at for at in positions if self.format_of(at) is not self.number_format}
        places, texts = [], []
        for index, row in enumerate(rows):
            for key, value in row.items():
                if (slot := slots.get(key)) is None or value is None:
                    continue
                if type(value) is Number:
                    places.append(slot * len(rows) + index)
                    texts.append(value)
                else:
                    odd.add(positions[slot])
        values.put(places, list(map(float, texts)))
        numbers.drop_sentinels(values, self.number_format)
        odd.update(
            positions[slot] for slot in np.flatnonzero(np.isinf(values).any(axis=1)).tolist()
        )
        columns = {at: self.column(rows, at) for at in positions if at in odd}
        converted, bad_cells = self.converted(columns, len(rows))
        values[[slots[self.header[at]] for at in columns]] = converted
        return values, bad_cells

    def _check_density(self, n_keys: int, rows: list[dict[str, Any]]) -> None:
        """Raise if so many keys are wanted as whole columns that nearly all work would be waste."""
        if n_keys > _MANY_KEYS and sum(map(len, rows)) < _LEAST_SHARE * n_keys * len(rows):
            raise DataError(
                f"{self.name} has {len(self.header):,} keys, and each line has only a few of "
                "them; name the ones that are needed with --columns, and write JSON Lines"
            )
