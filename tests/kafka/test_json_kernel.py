"""The kernel gives exactly what Python's parser does, or declines."""

import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamscale.kafka.records import Record, decoded, from_json
from tests.fuzz.json_kernel import fields_for

USUAL = b'{"a": 1.5, "b": -2, "id": "x", "y": 1}'
TOKENS = [
    *b"0 -0 -0.0 01 1. .5 +1 1e 1E+2 0x1 1e400 -1e400 1e-400 5e-324".split(),
    *(b"2.4703282292062328e-324", b'"x: NaN"', rb'"\NaN"', b"[NaN]", b"NaN1", b"truex", b"nullx"),
    *b"9007199254740993 18446744073709551617 1.7976931348623159e308 0.1e-999999999999".split(),
    *b"NaN -NaN NaN.5 NaNe1 nan Inf -Inf Infinity -Infinity Infinity.0 Infe1 null true".split(),
    *rb'"1" "" "NaN" "\ud800" "\udc00" "\u0000" "\x" "2024-01-01" [] [1] [1,"a"] {} [1,]'.split(),
    *(b'"\xff"', b'"\xed\xa0\x80"', b'"\t"', b'"\n"', b'"\x7f"', b'{"a": 1, "a": 2}', b"1\0"),
    *(b"1" * 400, b"1" * 5_000, b"0." + b"1" * 5_000, b"[" * 5_000 + b"]" * 5_000),
    *(b'1, "a": 2', b'null, "a": 2', rb'1, "\u0061": 7', b"1,", b"1 /**/", b"\x0c1"),
]
WHOLES = [b"{}", b"", b"null", b"{}{}", b"{}\n{}", b"{} null {}", b"{}\0}", b"\xef\xbb\xbf{}"]

each_way = pytest.mark.parametrize(
    ("is_named", "target"), [(True, None), (False, None), (True, "y"), (False, "y")]
)


def is_taken(values, is_named, target):
    """Tell whether the fast path takes the values, and if so check it against the other."""
    fields = fields_for(["a", "b"], is_named, target, ignored=["id", "geo"])
    table = fields.read_json(values)
    if table is None:
        return False
    rows = [decoded(Record(0, 0, value), from_json) for value in values]
    assert all(fields.new_in(row, ()) == ([], []) for row in rows), values
    parsed, errors = fields.read_rows(rows, ["a", "b"])
    assert not errors, values
    np.testing.assert_array_equal(table.numbers, parsed.numbers)
    assert repr(table.cells.get(target, [])) == repr(
        [row[target] for row in rows] if target else []
    )
    return True


@each_way
def test_usual_records_take_the_fast_path_and_keep_every_bit(is_named, target):
    bits = np.random.default_rng(0).integers(1 << 52, 0x7FE0 << 48, 2_000).view(np.float64)
    rows = [
        {"a": x, "b": [None, np.nan, 3][i % 3], "id": "Info é", "geo": {"x": [i]}, "y": "n"}
        for i, x in enumerate(bits.tolist())
    ]
    values = [json.dumps(row, indent=i % 2 or None).encode() + b"\n" for i, row in enumerate(rows)]
    assert is_taken(values, is_named, target)


@each_way
def test_odd_tokens_are_read_alike_or_declined(is_named, target):
    odd = list(WHOLES)
    for token in TOKENS:
        odd += [USUAL.replace(old, token) for old in (b"1.5", b'"x"')]
        odd += [USUAL[:-2] + token + b"}", USUAL[:-1] + b', "new": ' + token + b"}"]
    taken = [
        is_taken(values, is_named, target)
        for value in odd
        for values in ([value], [USUAL, value], [value, USUAL])
    ]
    assert any(taken)


@each_way
def test_records_that_are_whole_only_together_are_declined(is_named, target):
    for values in (
        [USUAL + USUAL, b'{"a":', b"1}"],
        [USUAL + USUAL, b'{"geo": {}', b"{}}"],
        [USUAL + USUAL, b'{"geo": [{}', b", {}]}"],
        [USUAL + USUAL, b'{"id": "}', b'{"}'],
    ):
        assert not is_taken(values, is_named, target)


@each_way
def test_damaged_records_are_read_alike_or_declined(is_named, target):
    chance, taken = random.Random(0), 0
    for _ in range(3_000):
        value = bytearray(USUAL)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(value))
            value[at : at + chance.randint(0, 2)] = chance.choice(
                [bytes([chance.choice(b'{}[]",:.-+eE09 \n\\u\0')]), chance.choice(TOKENS[:40]), b""]
            )
        taken += is_taken([USUAL, bytes(value), USUAL], is_named, target)
    assert taken > 50


def test_any_spelling_of_a_key_is_found_or_declined():
    fields = fields_for(["é", 'a"b'], is_named=True)
    values = [json.dumps({"é": 1, 'a"b': 2}, ensure_ascii=escapes) for escapes in (False, True)]
    table = fields.read_json([value.encode() for value in values])
    assert table.numbers.tolist() == [[1, 2], [1, 2]]
    assert fields.read_json([rb'{"\u00E9": 1}']) is None


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@given(anything, st.sampled_from([None, 1]), st.booleans(), st.data())
def test_any_value_is_passed_over_and_no_damage_to_it_is(value, indent, escapes, data):
    row = {"a": 1, "geo": value, "b": False}
    record = json.dumps(row, indent=indent, ensure_ascii=escapes).encode()
    assert is_taken([record], True, None)
    at = data.draw(st.integers(0, len(record) - 1))
    for byte in [b"", *(bytes([code]) for code in b'{}[]",:.-e0 \\')]:
        is_taken([record[:at] + byte + record[at + 1 :]], True, None)
