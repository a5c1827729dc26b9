"""Compares the CSV kernels with pyarrow and `float`. The arguments are the rounds and the seed."""

import math
import re
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from streamscale.files.cells.number_format import MISSING, NumberFormat
from streamscale.files.csv import records
from streamscale.files.csv.plain import PlainReader
from streamscale.files.streams import blocks
from tests.fuzz import common

PIECES = [
    *(bytes([code]) for code in b',;\t|"\r\n .-+eE09\0\xff'),
    *(b'""', b"\r\n", b"NA", b"e999", b"e-320", b"0" * 40, b"9" * 8),
]


class Case(NamedTuple):
    text: bytes
    width: int
    delimiter: str
    decimal: str
    as_numbers: list[int]
    as_cells: list[int]


def number_cell(chance, decimal):
    if chance.random() < 0.15:
        cell = chance.choice(["", "NA", "NaN", "null", "?", "+1", ".5", "5.", "-0", "007"])
    else:
        cell = common.number(chance)
    return chance.choice(["{}"] * 9 + [" {} "]).format(cell.replace(".", decimal))


def generate(chance):
    width, delimiter, decimal = chance.randint(1, 6), chance.choice(",;\t|"), chance.choice("..,")
    as_numbers = chance.sample(range(width), chance.randint(0, width))
    as_cells = chance.sample(range(width), chance.randint(0, min(width, 2)))

    def cell(column):
        if column in as_numbers:
            text = number_cell(chance, decimal)
        else:
            text = "".join(chance.choices('ab1 é",;\r\n', k=chance.randint(0, 6)))
        is_quoted = chance.random() < 0.1 or any(char in text for char in f'{delimiter}"\r\n')
        quoted = chance.choice(['"{}"'] * 9 + [' "{}"', '"{}"  ']).format(text.replace('"', '""'))
        return quoted if is_quoted else text

    newline = chance.choice(["\n", "\r\n", "\r"])
    rows = [delimiter.join(map(cell, range(width))) for _ in range(chance.randint(1, 5))]
    text = newline.join(rows) + newline * chance.randint(0, 2)
    return Case(text.encode(), width, delimiter, decimal, as_numbers, as_cells)


def mutate(chance, case):
    return case._replace(text=common.mutated(chance, case.text, PIECES))


def without_padding(case):
    """Remove the spaces before opening quotes, which pyarrow would take for a cell's text."""
    delimiter = re.escape(case.delimiter).encode()
    padding = " \t".replace(case.delimiter, "").encode()
    cell = rb'[%s]*("(?:[^"]|"")*"(?!"))|([^%s\r\n]+)' % (padding, delimiter)
    return re.sub(cell, rb"\1\2", case.text)


def pyarrow_columns(case):
    if not case.text:
        return [[]] * case.width
    names = list(map(str, range(case.width)))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(without_padding(case)),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=case.delimiter, newlines_in_values=True, ignore_empty_lines=case.width > 1
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary())),
    )
    return [column.to_pylist() for column in table.columns]


def python_float(cell, decimal):
    text = cell.decode().strip(" ")
    if text.lower() in MISSING:
        return math.nan
    # Swapping the two separators makes `float` refuse the one that is not the decimal separator.
    return float(text.translate(str.maketrans(decimal + ".", "." + decimal)))


def check_cells(case):
    """Tell whether the reader accepts the text, and if so compare every cell."""
    number_format = NumberFormat(case.decimal)
    reader = PlainReader(case.width, case.delimiter, number_format, case.as_numbers, case.as_cells)
    batch = reader.read(case.text, blocks.count_lines(case.text))
    if batch is None:
        return False
    columns = pyarrow_columns(case)
    assert batch.n_rows == len(columns[0])
    for position, values in zip(case.as_numbers, batch.numbers.tolist(), strict=True):
        expected = [python_float(cell, case.decimal) for cell in columns[position]]
        assert repr(values) == repr(expected), (values, expected)  # repr tells -0.0 from 0.0.
    for position in case.as_cells:
        assert batch.cells[position].cast(pa.binary()).to_pylist() == columns[position]
    return True


def check_rows(case):
    """Check where the rows begin and end, and that pyarrow agrees about the well-formed ones."""
    text, delimiter = case.text, case.delimiter
    lines = text.splitlines(keepends=True)
    assert blocks.count_lines(text) == sum(line.endswith((b"\r", b"\n")) for line in lines)
    rows = records.split(text, delimiter)
    borders = [0, *rows["end"].tolist()]
    assert borders == [*rows["start"].tolist(), len(text)]
    for size in range(len(text) % 7, len(text) + 1, 7):
        assert records.rows_end(text[:size], False, delimiter) in borders
    is_good = (rows["n_cells"] == case.width) & (rows["flags"] == 0)
    if is_good.any():
        good = case._replace(text=records.joined(text, rows[is_good]))
        assert len(pyarrow_columns(good)[0]) == is_good.sum()
        check_cells(good)
        # As text, well-formed rows are declined only if they are not UTF-8.
        as_text = good._replace(as_numbers=[], as_cells=list(range(case.width)))
        assert check_cells(as_text) or "\N{REPLACEMENT CHARACTER}" in text.decode(errors="replace")


def check(case):
    check_rows(case)
    return check_cells(case)


if __name__ == "__main__":
    common.run(generate, mutate, check)
