"""Reads JSON Lines, which has one object on each line."""

import functools
import itertools
from collections.abc import Collection, Container, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from streamscale.arrays import Flags, Floats
from streamscale.errors import DataError, SettingsError, brief
from streamscale.files.base.batch import BadCells, FileBatch
from streamscale.files.base.faults import MOST_FOOTER_ROWS, Extent, Fault
from streamscale.files.base.input_file import MOST_COLUMNS, InputFile
from streamscale.files.csv import row_advice
from streamscale.files.json import values
from streamscale.files.json.arrays import JsonText
from streamscale.files.json.decoding import MOST_CELLS, Decoded, JsonDecoder
from streamscale.files.json.kernel import Allowed
from streamscale.files.json.nesting import Nesting
from streamscale.files.json.splicing import RecordText
from streamscale.files.json.values import Number, text_of
from streamscale.files.options import Options
from streamscale.files.streams import blocks
from streamscale.files.streams.blocks import MOST_THREADS, TextBlock
from streamscale.files.streams.input_stream import InputStream
from streamscale.files.streams.pauses import run_between_pauses
from streamscale.table.kinds import ColumnFacts
from streamscale.table.names import name_key
from streamscale.table.number_text import is_number, unit_of

_Rows = list[dict[str, Any]]

_SAMPLE_VALUES = 2_000
_LONG_SPELLING = r"^-?[0-9]+(\.[0-9]*[1-9]0+|[.0-9]*[eE][-+]?[0-9]+)$"
# A key that is wanted as a column of cells costs time in every row, whether it is there or not.
_MANY_KEYS, _LEAST_SHARE = 2_000, 0.01


class _Lines(NamedTuple):
    """The lines of a block that are neither empty nor comments."""

    texts: list[bytes]
    numbers: Sequence[int]
    is_last: bool


@dataclass
class JsonBatch(FileBatch):
    """It also has its rows whole: parsed, or else as the text that the kernel has accepted."""

    records: _Rows | RecordText | None = None

    def without(self, dropped: Flags) -> Self:
        batch = super().without(dropped)
        if isinstance(self.records, RecordText):
            batch.records = self.records.only(np.flatnonzero(~dropped))
        elif self.records:
            batch.records = list(itertools.compress(self.records, ~dropped))
        return batch


class JsonLinesFile(InputFile):
    """An open JSON Lines file. Its header grows as new keys appear.

    Dotted names among the `expected` ones open nested objects.
    """

    keeps_records = False  # If set, `records_of` works for each batch.
    reads_new_keys = False  # If set, a batch also has the cells of the keys that came late.

    def __init__(self, source: InputStream, options: Options, expected: Collection[str]) -> None:
        super().__init__(source, options)
        self.header, self.nesting, self._expected = [], Nesting(expected), expected
        if self.number_format.decimal == ",":
            raise SettingsError(f"{self.name} is JSON, whose decimal mark is always '.'")
        self._awaited: set[str] = set()
        self._first_values: dict[str, list[Any]] = {}
        self.is_read = False
        self._checks_na = self._wants_arrow = False
        text = JsonText(source)
        self._line_name = "record" if text.is_array else "line"
        start = blocks.read_start(text, options.skip_rows, fewest_lines=1)[0]
        size, self._n_lines = blocks.BLOCK_BYTES // 2, options.skip_rows
        self._rest = blocks.cut_blocks(text, start, blocks.whole_lines_end, size)
        parsed = (self._parsed(self._lines_of(block)) for block in self._rest)
        self._first = next((part for part in parsed if part[0]), ([], []))
        if not self._first[0]:
            raise DataError(f"{self.name} is empty")

    def _lines_of(self, block: TextBlock) -> _Lines:
        """Split the next block."""
        if block.is_too_long:
            raise blocks.too_long(self._place([self._n_lines + 1], 0))
        lines, comment = block.data.splitlines(), (self.options.comment or "").encode()
        if block.is_last and self.options.skip_footer:
            lines = block.data.rstrip().splitlines()[: -self.options.skip_footer]
            if self.header and not lines:
                raise blocks.footer_too_long(self.name)
        places = self._line_numbers(len(lines), block.is_last)
        is_kept = [
            bool(text) and not (comment and text.startswith(comment))
            for text in map(bytes.lstrip, lines)
        ]
        if not all(is_kept):
            lines, places = (list(itertools.compress(one, is_kept)) for one in (lines, places))  # type: ignore[assignment]
        return _Lines(lines, places, block.is_last)

    def _line_numbers(self, count: int, is_last: bool) -> Sequence[int]:
        """Count the lines of the next block, and return their numbers."""
        self._n_lines, self.is_read = self._n_lines + count, is_last
        return range(self._n_lines - count + 1, self._n_lines + 1)

    def _parsed(self, lines: _Lines) -> tuple[_Rows, Sequence[int]]:
        """Return the records and their line numbers, and take in their keys."""
        rows, places, faults = [], [], []
        for text, number in zip(lines.texts, lines.numbers, strict=True):
            if isinstance(row := self._row(text, number), Fault):
                faults.append(row)
            else:
                rows.append(row)
                places.append(number)
        n_bad_at_end = max(lines.numbers, default=0) - max(places, default=0)
        goes_on = not lines.is_last and n_bad_at_end > MOST_FOOTER_ROWS
        extent = Extent(len(faults), len(lines.texts), goes_on)
        self.bad_rows.reject(faults, lambda fault: fault, extent)
        self.bad_rows.add_rows(len(faults))
        keys = dict.fromkeys(itertools.chain.from_iterable(rows))
        self._awaited -= keys.keys()
        self.header = list(dict.fromkeys(self.header) | keys)
        if len(self.header) > MOST_COLUMNS:
            raise DataError(f"{self.name} has more than {MOST_COLUMNS:,} keys, the limit")
        # A key's first values come from the block in which it first has one.
        new = {key: [] for key in keys if not self._first_values.get(key)}  # type: ignore[var-annotated]
        if new:
            for key, value in itertools.chain.from_iterable(map(dict.items, rows)):
                if key in new and value is not None and len(new[key]) < _SAMPLE_VALUES:
                    new[key].append(value)
        self._first_values |= new
        return rows, places

    def _row(self, line: bytes, number: int) -> dict[str, Any] | Fault:
        place = self._place([number], 0)
        try:
            row: dict[str, Any] = self.nesting.flat(values.parse_keeping_numbers(line))
            return row
        except UnicodeDecodeError:
            raise blocks.not_utf8(place) from None
        except values.NotJsonError as error:
            problem = f"{brief.repr(line.decode())} is not a JSON record ({error})"
        remedy = "write one whole object on each line, or check --format"
        fault = Fault(problem, remedy, "pass --skip-bad-rows to drop such lines")
        return (row_advice.for_comment(problem, line.decode(), " ") or fault).at(place)

    def await_column(self, name: str) -> int:
        """Return the position of a key that may yet turn up, or -1 if none can."""
        if not self.options.may_lack_keys:
            if self.is_read:
                return -1
            self._awaited.add(name)
        if name not in self.header:
            self.header.append(name)
        return self.header.index(name)

    def add_keys(self, keys: Iterable[str]) -> None:
        """Add columns for these keys, whether or not a record has them."""
        self.header = list(dict.fromkeys([*self.header, *keys]))

    def read_keys(self) -> None:
        """Read to the end, so that the header has all keys."""
        for _ in self._decoded([], []):
            pass

    def read_values(self, skipped: Container[int]) -> Iterator[tuple[int, list[Any]]]:
        """Yield the position and the values of each key but the `skipped`, batch by batch."""
        self.reads_new_keys = True
        for batch in self._decoded([], [at for at in range(len(self.header)) if at not in skipped]):
            yield from batch.cells.items()

    def check_na(self) -> None:
        """A key may first occur on the last line, so the check has to wait for that."""
        self._checks_na = not self.options.may_lack_keys

    def is_nested(self, position: int) -> bool:
        first = self._first_of(position)
        return bool(first) and all(map(values.is_nested, first))

    def facts_of_cells(self, position: int, cells: Sequence[str | None]) -> ColumnFacts:
        facts = super().facts_of_cells(position, cells)
        if Number in map(type, self._first_of(position)):
            return facts._replace(has_typed_numbers=True)
        quoted = self.format_of(position).present(self._sample_of(position))
        return facts._replace(has_quoted_numbers=any(is_number(x) or unit_of(x) for x in quoted))

    def _sample_of(self, position: int) -> Sequence[str | None]:
        return list(map(text_of, self._first_of(position)))

    def _batches(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> Generator[FileBatch]:
        self._wants_arrow = True
        with closing(self._decoded(as_numbers, as_cells)) as batches:
            for batch in batches:
                batch.cells = {at: self._as_arrow(column, at) for at, column in batch.cells.items()}
                yield batch

    def _decoded(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> Generator[JsonBatch]:
        """Yield batches whose cells may still be lists of values."""
        width = len(self.header)

        def wanted() -> list[int]:
            return [*as_cells, *range(width, len(self.header) if self.reads_new_keys else 0)]

        @functools.lru_cache(1)
        def decoder_for(*known: object) -> JsonDecoder:
            """The arguments only key the cache: a new decoder is made when one of them changes."""
            return self._decoder(as_numbers, wanted())

        yield from self._from_records(*self._first, as_numbers, as_cells)
        # Each task gets the value that `decoder` has when the task is made, and the loop changes
        # that value when a new key comes. A block that was read by an older one is read again.
        decoder = self._decoder(as_numbers, as_cells)
        tasks = ((block, decoder) for block in self._rest)
        results = run_between_pauses(self._read_ahead, tasks, self.has_paused, MOST_THREADS)
        with closing(results):
            for block, used, scan in results:
                n_sampled = sum(map(bool, self._first_values.values()))
                decoder = decoder_for(len(self.header), n_sampled, *self.units.items())
                batch = self._batch_of(scan if used == decoder else None, wanted())
                if batch is not None:
                    places = self._line_numbers(batch.n_rows, block.is_last)
                else:
                    # The kernel may take the block without its blank lines and comments.
                    lines = self._lines_of(block)
                    scan = decoder.scan_lines(b"\n".join(lines.texts), self.keeps_records)
                    batch, places = self._batch_of(scan, wanted()), lines.numbers
                if batch is None:
                    yield from self._from_records(*self._parsed(lines), as_numbers, wanted())
                else:
                    place = functools.partial(self._place, places)
                    yield replace(batch, place=place, is_last=block.is_last)
        if self._awaited:
            present = [key for key in self.header if key not in self._awaited]
            raise self.missing_columns_error(sorted(self._awaited), present)
        if self._checks_na:
            super().check_na()

    def _read_ahead(
        self, task: tuple[TextBlock, JsonDecoder]
    ) -> tuple[TextBlock, JsonDecoder, Decoded | None]:
        block, decoder = task
        if block.is_last and self.options.skip_footer:
            return block, decoder, None
        return block, decoder, decoder.scan_lines(block.data, self.keeps_records)

    def _decoder(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> JsonDecoder:
        """Return how the kernel is to read a block that has nothing new and nothing odd in it."""
        formats = list(map(self.format_of, as_numbers))
        features, cells = (tuple(self.header[at] for at in one) for one in (as_numbers, as_cells))
        # A key that has had no value needs a look once it has one.
        known = {
            key: Allowed.ANYTHING if self._first_values.get(key) else Allowed.MISSING
            for key in self.header
        }
        known |= dict.fromkeys(self._variants_of(as_numbers), Allowed.NOTHING)
        named = [self.header[at] for at in as_numbers if self._is_named(at)]
        texts = {key for key in cells if self._wants_arrow and self._first_values.get(key)}
        opened = self.nesting.opened
        return JsonDecoder(features, formats, named, cells, opened, known, may_be_arrow=texts)

    def _batch_of(self, scan: Decoded | None, as_cells: Sequence[int]) -> JsonBatch | None:
        if scan is None or self._awaited:  # Only parsed records show that an awaited key has come.
            return None
        cells = {at: scan.cells[self.header[at]] for at in as_cells}
        if any(not self._first_of(at) and any(map(text_of, cells[at])) for at in cells):
            return None
        return JsonBatch(scan.numbers, cells, records=scan.text)

    def records_of(self, batch: FileBatch) -> _Rows:
        records = batch.records if isinstance(batch, JsonBatch) else None
        if not isinstance(records, RecordText):
            return records or []
        lines = records.lines()
        return [self.nesting.flat(values.parse_keeping_numbers(line)) for line in lines]

    def categories_in(self, batch: FileBatch, position: int) -> Any:
        """The cells do not show whether 3.10 had quotes. Without them it is the number 3.1."""
        import pyarrow.compute as pc

        cells = super().categories_in(batch, position)
        if position in self.partitions:
            return cells
        if not pc.match_substring_regex(cells.unique(), _LONG_SPELLING).true_count:
            return cells
        rows = pc.indices_nonzero(pc.match_substring_regex(cells, _LONG_SPELLING))
        records, texts, key = self.records_of(batch), cells.to_pylist(), self.header[position]
        for row in rows.to_pylist():
            if values.is_number(records[row].get(key)):
                texts[row] = repr(float(texts[row]))
        return pa.array(texts, pa.string())

    def _is_named(self, position: int) -> bool:
        """Tell whether the user or a scaler named a feature. Only then are booleans numbers."""
        return not self.picks_features or self.header[position] in self._expected

    def _first_of(self, position: int) -> Sequence[Any]:
        return self._first_values.get(self.header[position], ())

    def _from_records(
        self,
        all_rows: _Rows,
        all_places: Sequence[int],
        as_numbers: Sequence[int],
        as_cells: Sequence[int],
    ) -> Iterator[JsonBatch]:
        for variant, key in self._variants_of(as_numbers).items():
            for row, place in zip(all_rows, all_places, strict=True):
                if variant in row and key not in row:
                    raise DataError(
                        f"{self._place([place], 0)} spells {key!r} as {variant!r}; "
                        "give the key one spelling"
                    )
        size = max(MOST_CELLS // max(len(self.header), 1), 1)
        for start in range(0, len(all_rows), size):
            rows, places = all_rows[start : start + size], all_places[start : start + size]
            self._check_density(len(as_cells), rows)
            matrix, bad_cells = self._numbers(rows, as_numbers)
            cells = {position: self._column(rows, position) for position in as_cells}
            where = functools.partial(self._place, places)
            is_last = self.is_read and start + size >= len(all_rows)
            yield JsonBatch(matrix, cells, where, bad_cells, is_last, records=rows)

    def _variants_of(self, features: Sequence[int]) -> dict[str, str]:
        """Return the keys like "X" for the feature "x", which would be left unscaled."""
        keys = {self.header[position] for position in features}
        by_name_key = {name_key(key): key for key in keys}
        others = (key for key in self.header if key not in keys)
        return {key: by_name_key[name_key(key)] for key in others if name_key(key) in by_name_key}

    def _numbers(self, rows: _Rows, positions: Sequence[int]) -> tuple[Floats, BadCells]:
        matrix, is_bad = self._decoder(positions, ()).convert(rows)
        odd = {positions[i]: is_bad[i] for i in np.flatnonzero(is_bad.any(axis=1)).tolist()}
        return matrix, {at: (odd[at], self._as_arrow(self._column(rows, at), at)) for at in odd}

    def _column(self, rows: _Rows, position: int) -> list[Any]:
        key = self.header[position]
        return [row.get(key) for row in rows]

    def _as_arrow(self, column: Any, position: int) -> Any:
        if isinstance(column, pa.Array):
            return column
        try:
            return pa.array(list(map(text_of, column)), pa.string())
        except UnicodeEncodeError as error:
            raise DataError(
                f"{self.name}: {self.header[position]!r} holds broken text, since "
                f"{error.object[error.start]!a} is only half of a character; search the file for "
                "that escape, and complete or remove it"
            ) from None

    def _place(self, places: Sequence[int], row: int) -> str:
        return f"{self.name}, {self._line_name} {places[row]}"

    def _check_density(self, n_keys: int, rows: _Rows) -> None:
        """Raise if so many keys are wanted as whole columns that nearly all work would be waste."""
        if n_keys > _MANY_KEYS and sum(map(len, rows)) < _LEAST_SHARE * n_keys * len(rows):
            raise DataError(
                f"{self.name} has {len(self.header):,} keys, and each line has only a few of "
                "them; name the ones that are needed with --columns, and write JSON Lines"
            )
