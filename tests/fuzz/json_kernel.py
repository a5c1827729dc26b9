"""Compares the JSON kernel with `json.loads`. The arguments are the rounds and the seed."""

import json
import math
from typing import NamedTuple

from streamscale.kafka.fields import Fields
from streamscale.table.schema import Schema
from tests.fuzz import common

FEATURES, IGNORED, TARGET = ["a", "bb", "é", 'q"'], ["id", "geo"], "y"
PIECES = [
    *(bytes([code]) for code in b'{}[]",:.-+eE09 \t\n\\\0\xff'),
    *(b"\\u", b"\\u0061", b"\\ud800", b"null", b"NaN", b"true", b"Infinity", b"e999", b'"a":1,'),
]


class Case(NamedTuple):
    records: list[bytes]
    is_named: bool  # If the user named the features, any other field is passed over.
    target: str | None


def fields_for(features, is_named, target=None, ignored=()):
    schema = Schema(tuple(features) if is_named else None, target=target, passthrough=(TARGET,))
    return Fields(schema, features, dict.fromkeys(ignored, ""))


def read_with_kernel(case):
    """Return the rows of numbers and the labels, or None if the kernel declines the records."""
    fields = fields_for(FEATURES, case.is_named, case.target, IGNORED)
    table = fields.read_json(case.records)
    return None if table is None else (table.numbers.tolist(), table.cells.get(case.target, []))


def string(chance):
    return "".join(chance.choices('ab é"\\/\n\0{]😀', k=chance.randint(0, 5)))


def anything(chance, depth):
    count = chance.randint(0, 3)
    match chance.randrange(5 if depth else 3):
        case 0:
            return string(chance)
        case 1:
            return json.loads(common.number(chance))
        case 2:
            return chance.choice([None, True, False, math.nan])
        case 3:
            return [anything(chance, depth - 1) for _ in range(count)]
    return {string(chance): anything(chance, depth - 1) for _ in range(count)}


def record(chance, is_named):
    def dumps(value):
        indent = chance.choice([None, 1])
        return json.dumps(value, ensure_ascii=chance.random() < 0.5, indent=indent)

    def feature():
        words = ["null", "NaN", *(["true", "false"] if is_named else [])]
        number = common.number(chance)
        return chance.choice([*words, f'"{number}"']) if chance.random() < 0.2 else number

    def spaced(text):
        return chance.choice(["{}", "{}", " {}", "\t{}\r\n"]).format(text)

    fields = {name: feature() for name in chance.sample(FEATURES, chance.randint(0, len(FEATURES)))}
    fields[TARGET] = dumps(chance.choice([0, 1, 2.5, True, string(chance)]))
    others = {"id": string(chance), "geo": [anything(chance, 3)]}
    others["other"] = anything(chance, 2) if is_named else None
    fields |= {name: dumps(value) for name, value in others.items() if chance.random() < 0.5}
    pairs = [f"{spaced(dumps(name))}:{spaced(text)}" for name, text in fields.items()]
    chance.shuffle(pairs)
    return spaced("{" + ",".join(pairs) + "}").encode()


def generate(chance):
    is_named = chance.random() < 0.5
    records = [record(chance, is_named) for _ in range(chance.randint(1, 3))]
    return Case(records, is_named, chance.choice([None, TARGET]))


def mutate(chance, case):
    records = list(case.records)
    index = chance.randrange(len(records))
    records[index] = common.mutated(chance, records[index], PIECES)
    return case._replace(records=records)


def python_float(value, is_named):
    assert value is None or type(value) in (int, float, str) or (is_named and type(value) is bool)
    return math.nan if value is None else float(value)


def check(case):
    """Tell whether the kernel accepts the records, and if so compare every value."""
    if (result := read_with_kernel(case)) is None:
        return False
    numbers, labels = result
    rows = [json.loads(text.decode()) for text in case.records]
    for row, values in zip(rows, numbers, strict=True):
        expected = [python_float(row.get(name), case.is_named) for name in FEATURES]
        # Adding 0.0 drops the sign of zero, which `json.loads` does not keep for the integer -0.
        assert [repr(x + 0.0) for x in values] == [repr(x + 0.0) for x in expected]
        if not case.is_named:  # A field that could become a feature must not be passed over.
            assert not any(type(x) in (int, float) and x == x for x in map(row.get, IGNORED))
            new = [row[name] for name in row.keys() - {*FEATURES, *IGNORED, TARGET}]
            assert all(value is None or value != value for value in new)
    assert repr(labels) == repr([row[TARGET] for row in rows] if case.target else [])
    return True


if __name__ == "__main__":
    common.run(generate, mutate, check)
