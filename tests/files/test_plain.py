"""The one-pass reader, against Python's `float` and `csv`."""

import csv
import io
import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.csv.plain import PlainReader


def read(text, width, as_numbers, as_cells=(), delimiter=",", decimal=None):
    reader = PlainReader(width, delimiter, NumberFormat(decimal), as_numbers, as_cells)
    return reader.read(text.encode(), text.count("\n") + text.count("\r"))


def assert_read_exactly(cells):
    batch = read("".join(f"{cell},{cell}\n" for cell in cells), 2, [0, 1])
    expected = np.array([float(cell) for cell in cells]).view(np.int64)
    np.testing.assert_array_equal(batch.numbers.view(np.int64), [expected, expected])


def random_floats(count, most_power):
    random = np.random.default_rng(0)
    return random.standard_normal(count) * 10.0 ** random.integers(-most_power, most_power, count)


@pytest.mark.parametrize("form", ["{!r}", "{:.18e}", "{:.15G}", "{:+.3e}", "{:.30e}"])
def test_floats_of_any_size_are_read_to_the_last_bit(form):
    assert_read_exactly([form.format(x) for x in random_floats(20_000, 300).tolist()])


@pytest.mark.parametrize("places", range(12))
def test_fixed_decimals_are_read_to_the_last_bit(places):
    assert_read_exactly([f"{x:.{places}f}" for x in random_floats(5_000, 8).tolist()])


def test_halfway_between_two_floats_goes_to_the_even_one():
    wholes = [
        str(2**power + step * 2 ** (power - 53)) for power in range(53, 63) for step in range(9)
    ]
    assert_read_exactly(
        [*wholes, *(f"{2**52 + step}.5" for step in range(4)), "1e23", "-0", "0e999"]
    )


@given(st.floats(1e-300, 1e300), st.integers(15, 40), st.sampled_from([-1, 0, 1]))
def test_a_number_close_to_halfway_is_right_or_declined(x, digits, nudge):
    with localcontext(prec=digits):
        middle = (Decimal(x) + Decimal(math.nextafter(x, math.inf))) / 2
        cell = str(middle.next_toward(middle * (1 + nudge)))
    batch = read(cell, 1, [0])
    assert batch.numbers[0, 0] == float(cell) if batch else digits > 19


@given(st.text('0123456789.-+eE "x', max_size=12))
def test_nothing_is_read_that_is_no_number(cell):
    if batch := read(f"{cell},1\n", 2, [0, 1]):
        text = next(csv.reader([f"{cell},1"]))[0].strip()
        np.testing.assert_array_equal(batch.numbers[:, 0], [float(text or "nan"), 1])


@pytest.mark.parametrize(
    "text",
    [
        *(f"1,2\n{cell},2\n" for cell in ["-", ".", "1e", "1.2.3", "1 2", "--1", "inf", "1e400"]),
        *("1,2\n3\n", "1,2,3\n", '1,"2\n', '1,"2"x\n', "1,2\n3,4,", "1,4e-320\n", "1,NA\0\n"),
    ],
)
def test_anything_irregular_is_declined(text):
    assert read(text, 2, [0, 1]) is None


def test_quotes_spaces_missing_values_and_any_line_end_are_accepted():
    batch = read('"1,5"; 2 ;a\r\n\nNA;"";"b ""c""\n"\r,5;-3,;é"', 3, [1, 0], [2, 0], ";", ",")
    np.testing.assert_array_equal(batch.numbers, [[2, np.nan, -3], [1.5, np.nan, 0.5]])
    assert batch.cells[2].to_pylist() == ["a", 'b "c"\n', 'é"']
    assert batch.cells[0].to_pylist() == ["1,5", "NA", ",5"]


@given(st.lists(st.tuples(st.text('a",\r\n é'), st.integers(-(10**18), 10**18)), min_size=1))
def test_cells_come_back_as_they_were_written(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    batch = read(text.getvalue(), 2, [1], [0])
    assert batch.cells[0].to_pylist() == [cell for cell, _ in rows]
    assert batch.numbers[0].tolist() == [float(number) for _, number in rows]
