"""Compares the kernels that write text with their twins in Python, `repr` and `json`. The arguments
are the rounds and the seed."""

import itertools
import json
import math
import struct
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.cells.shortest import text_of, with_short_digits
from streamscale.files.json.decoding import JsonDecoder
from streamscale.files.json.kernel import Allowed
from streamscale.files.json.splicing import Splice
from streamscale.files.writing import row_text
from streamscale.files.writing.row_text import Style
from streamscale.files.writing.rows import OutputRows
from streamscale.table.outputs import Indicators
from tests.fuzz import common

DECODER = JsonDecoder(
    ("x", "y"), [NumberFormat()] * 2, cells=("id", "in"), unknown=Allowed.ANYTHING
)
PIECES = [bytes([code]) for code in b'{}[]":, \t\r\n\\-e09']


class Case(NamedTuple):
    floats: list[float]
    rows: OutputRows
    style: Style
    records: bytes


def any_float(chance):
    match chance.randrange(5):
        case 0:  # Any bits but those of infinity and NaN.
            x = struct.unpack("d", chance.randbytes(8))[0]
            return x if math.isfinite(x) else 5e-324
        case 1:  # The neighbours are uneven at a power of two, and the form changes at one of ten.
            x = chance.choice([2.0 ** chance.randint(-1074, 1023), 10.0 ** chance.randint(-8, 23)])
            return math.nextafter(x, chance.choice([0, x, math.inf]))
        case 2:
            return chance.choice([0.0, -0.0, 1.0, 1.7976931348623157e308, chance.gauss(0, 1)])
        case 3:  # These take the path that has only float arithmetic.
            return chance.gauss(0, 1) * 10.0 ** chance.randint(-8, 17)
    return float(common.number(chance))


def any_text(chance):
    return "".join(chance.choices('ab é",;:\\\t\r\n\x00\x1f', k=chance.randint(0, 9)))


def any_column(chance, n_rows):
    def each(make):
        return [make() for _ in range(n_rows)]

    match chance.randrange(4):
        case 0:
            return np.array(each(lambda: chance.randrange(10 ** chance.randint(1, 18))))
        case 1:
            width = chance.randint(1, 9)
            hot = np.array(each(lambda: chance.randrange(-1, width)))
            return Indicators(list(map(str, range(width))), hot)
        case 2:
            texts = each(lambda: chance.choice([None, any_text(chance), any_text(chance)]))
            return pa.array(["cut off", *texts], pa.string())[1:]
    return np.array(each(lambda: chance.choice([math.nan, any_float(chance), any_float(chance)])))


def any_record(chance):
    fields = {"x": chance.gauss(0, 1), "y": None, "id": any_text(chance), "in": [{"x": 1}, []]}
    fields = dict(chance.sample(sorted(fields.items()), len(fields)))
    separators = chance.choice([(",", ":"), (" ,\t", " :  ")])
    return json.dumps(fields, separators=separators, ensure_ascii=chance.random() < 0.5)


def generate(chance):
    n_rows = chance.randint(1, 5)
    columns = [any_column(chance, n_rows) for _ in range(chance.randint(1, 5))]
    header = ["name"] * len(OutputRows([], columns).arrays())
    delimiter, decimal = chance.choice([",.", ",,", ";,", ";.", "\t.", " ."])
    style = Style(delimiter, chance.choice(["\n", "\r\n"]), decimal, delimiter == " ")
    records = style.line_end.join(any_record(chance) for _ in range(n_rows)).encode()
    return Case([any_float(chance) for _ in range(70)], OutputRows(header, columns), style, records)


def mutate(chance, case):
    return case._replace(records=common.mutated(chance, case.records, PIECES))


def check_floats(floats):
    text = row_text.written_by_kernel([np.array(floats)], [""], Style(",", "\n", "."), len(floats))
    for cell, x in zip(bytes(text).decode().split(), floats, strict=True):
        assert Decimal(cell) == Decimal(repr(x)), (cell, x)
        assert repr(float(cell)) == repr(x), (cell, x)  # repr tells -0.0 from 0.0.
        assert cell == text_of(x)
    narrow = np.array([x for x in floats if 1e-12 < abs(x) < 1e9], np.float32)
    wide = with_short_digits(narrow)
    assert (wide.astype(np.float32) == narrow).all()
    assert [len(f"{x:.9e}".partition("e")[0].rstrip("0")) for x in wide] == [
        len(np.format_float_scientific(x).partition("e")[0]) for x in narrow
    ]


def check_rows(rows, style):
    width = len(rows.header)
    as_json = Style(",", "]\n", ".", is_json=True)
    for own, starts in (style, ["", *style.delimiter * width]), (as_json, ["[", *"," * width]):
        text = bytes(
            row_text.written_by_kernel(rows.columns, starts[:-1], own, len(rows.arrays()[0]))
        )
        assert text == row_text.written_in_python(rows.columns, starts[:-1], own)
    columns = [[x if x == x else None for x in column.tolist()] for column in rows.arrays()]
    assert list(map(json.loads, text.splitlines())) == list(map(list, zip(*columns, strict=True)))


def check_records(case):
    if (scan := DECODER.scan_lines(case.records, keeps_text=True)) is None:
        return False
    results = np.resize([*case.floats[:3], math.nan], scan.numbers.shape)
    new = dict(zip(DECODER.numbers, results, strict=True))
    names, hot = ["id=a", 'id="é'], np.resize([1, -1, 0], results.shape[1])
    if (splice := Splice.of(scan.text, new | {"id": Indicators(names, hot)})) is None:
        return False
    expected = [json.loads(line) for line in case.records.splitlines()]
    for record, values in zip(expected, results.T.tolist(), strict=True):
        new = zip(DECODER.numbers, values, strict=True)
        record |= {key: x if x == x else None for key, x in new if key in record}
    for row, record in enumerate(expected):
        fields = [(name, int(at == hot[row])) for at, name in enumerate(names)]
        pairs = (fields if key == "id" else [(key, value)] for key, value in record.items())
        expected[row] = dict(itertools.chain(*pairs))
    text = bytes(splice.text())
    assert repr([json.loads(line) for line in text.splitlines()]) == repr(expected)
    assert text == b"".join(splice.take(slice(at, at + 1)).text() for at in range(len(hot)))
    return True


def check(case):
    check_floats(case.floats)
    check_rows(case.rows, case.style)
    return check_records(case)


if __name__ == "__main__":
    common.run(generate, mutate, check)
