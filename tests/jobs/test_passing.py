"""Every row comes out, and every cell that passes through keeps its value and its type."""

import csv
import datetime
import decimal
import json
import uuid
from pathlib import Path
from unittest import mock

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamscale as ss
from streamscale.files.json import values
from streamscale.files.streams import blocks
from tests.files.support import cells, write, write_tree

AWKWARD = ["NA", "?", "1.10", "007", "null", "a", "é語", ",", '"', "\\", "\t", "\n", "x y", "{}"]
texts = st.lists(st.sampled_from(AWKWARD), min_size=1, max_size=3).map("".join).filter(str.strip)
integers = st.integers(-(2**31), 2**31)
KINDS = {
    # The first text keeps a column of digits from being one of numbers, which CSV could not tell.
    "text": ("start", texts),
    "integer": (1, integers),
    "float": (0.5, st.floats(-1e12, 1e12).map(lambda x: round(x, 3) + 0.0)),
    "boolean": (True, st.booleans()),
    "list": (["a"], st.lists(texts | st.none(), max_size=3)),
    "object": ({"k": 1, "t": "a"}, st.fixed_dictionaries({"k": integers, "t": texts | st.none()})),
}


@st.composite
def tables(draw):
    kinds = draw(st.lists(st.sampled_from(list(KINDS)), min_size=1, unique=True))
    row = st.fixed_dictionaries(
        {"x": st.none() | st.integers(0, 9)} | {kind: st.none() | KINDS[kind][1] for kind in kinds}
    )
    # Text drops empty rows above and below its table, so a full one stands at either end.
    full = {"x": 1} | {kind: KINDS[kind][0] for kind in kinds}
    return [
        {key: one[key] for key in full} for one in [full, *draw(st.lists(row, max_size=12)), full]
    ]


def as_cell(value):
    return value if value is None or isinstance(value, str) else json.dumps(value)


def save(rows, name):
    if name.endswith("parquet"):
        pq.write_table(pa.Table.from_pylist(rows), name)
    elif name.endswith("jsonl"):
        write("".join(json.dumps(row) + "\n" for row in rows), name)
    elif name.endswith("json"):
        write(json.dumps(rows, indent=1), name)
    elif name.endswith("xlsx"):
        book = openpyxl.Workbook()
        for row in [list(rows[0]), *(row.values() for row in rows)]:
            values = [as_cell(v) if isinstance(v, list | dict) else v for v in row]
            book.active.append(["" if v is None else v for v in values])  # As pandas writes NaN.
        book.save(name)
    else:
        with open(name, "w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, delimiter="\t" if name.endswith("tsv") else ",")
            writer.writerows([rows[0], *(map(as_cell, row.values()) for row in rows)])


def records(name):
    return list(map(json.loads, Path(name).read_bytes().splitlines()))


def read(name, source):
    """Return the rows. Where either format has only text, that is parsed by the column's kind."""
    if name.endswith("parquet"):
        rows = pq.read_table(name).to_pylist()
    elif name.endswith("jsonl"):
        rows = records(name)
    else:
        header, *lines = cells(name, "\t" if name.endswith("tsv") else ",")
        rows = [dict(zip(header, line, strict=True)) for line in lines]
    as_text = {"text", "list", "object"} if source.endswith(("sv", "xlsx")) else set()
    as_text |= set(rows[0]) if name.endswith("sv") else set()
    for row in rows:
        for kind in as_text & row.keys():
            cell = row[kind].lower() if kind == "boolean" else row[kind]
            row[kind] = (
                None if cell in ("", "NaN") else cell if kind == "text" else json.loads(cell)
            )
    return rows


@pytest.mark.parametrize("source", ["a.csv", "a.tsv", "a.jsonl", "a.json", "a.parquet", "a.xlsx"])
@pytest.mark.parametrize("output", ["o.csv", "o.tsv", "o.jsonl", "o.parquet"])
@given(rows=tables(), block_bytes=st.integers(20, 400))
def test_every_row_and_cell_reaches_the_output(source, output, rows, block_bytes):
    save(rows, source)
    identity = ss.StandardScaler(with_mean=False, with_std=False).fit([{"x": 0}])
    with mock.patch.object(blocks, "BLOCK_BYTES", block_bytes):
        assert ss.transform_file(identity, source, output, as_data=True) == len(rows)
    written = read(output, source)
    assert written == rows
    for kind in {"integer", "boolean"} & rows[0].keys():
        assert type(written[0][kind]) is type(rows[0][kind])


def passed_through(output, *columns, **arguments):
    """Scale a Parquet file for each column, and return what becomes of those columns."""
    for index, column in enumerate(columns):
        table = pa.table({"x": [1.5] * len(column), "c": column})
        pq.write_table(table, f"{index}.pq", **arguments)
    ss.scale_file("?.pq", output, columns="x")
    if output.endswith("parquet"):
        return pq.read_table(output)["c"]
    if output.endswith("jsonl"):
        return [record["c"] for record in records(output)]
    return [row[1] for row in cells(output)[1:]]


ID = uuid.UUID(int=2**127 + 5)
IN_JSON = {
    "a map with integer keys": (
        pa.array([[(1, "a"), (-2, None)], []], pa.map_(pa.int32(), pa.string())),
        [{"1": "a", "-2": None}, {}],
    ),
    "a UUID": (pa.array([ID.bytes, None], pa.uuid()), [str(ID), None]),
    "text as bytes": (pa.array(["é".encode(), None]), ["é", None]),
    "a duration": (pa.array([-1500, 0], pa.duration("ms")), ["-PT1.5S", "PT0S"]),
    "float32": (
        pa.array([0.1, 16777216, 1e-30], pa.float32()),
        [0.1, 16777216, pytest.approx(1e-30)],
    ),
    "uint64": (pa.array([2**64 - 1], pa.uint64()), [2**64 - 1]),
    "a time": (pa.array([datetime.time(1, 2, 3)], pa.time32("ms")), ["01:02:03.000"]),
    "nested values": (
        pa.array([[{"d": datetime.date(2031, 1, 2), "p": decimal.Decimal("1.50")}, None], None]),
        [[{"d": "2031-01-02", "p": "1.50"}, None], None],
    ),
}


@pytest.mark.parametrize("kind", IN_JSON)
def test_parquets_types_are_written_as_text(kind):
    column, expected = IN_JSON[kind]
    assert passed_through("o.jsonl", column) == expected
    written = zip(passed_through("o.csv", column), expected, strict=True)
    assert [
        (c if isinstance(e, str) else json.loads(c)) if c else None for c, e in written
    ] == expected


@pytest.mark.parametrize("output", ["o.csv", "o.jsonl"])
@pytest.mark.parametrize(
    "column",
    [pa.array([b"\xff"]), pa.array([[{"k": b"\xff"}]]), pa.array([2**63 - 1], pa.timestamp("us"))],
)
def test_what_has_no_text_is_refused_by_its_column(column, output):
    with pytest.raises(ss.DataError, match=r"column 'c' has .* write Parquet instead"):
        passed_through(output, column)
    assert passed_through("o.parquet", column).combine_chunks().equals(column)


def test_infinity_is_written_as_csv_and_refused_as_json():
    assert passed_through("o.csv", pa.array([float("-inf"), 1])) == ["-inf", "1.0"]
    with pytest.raises(ss.DataError, match="column 'c' has an infinite number"):
        passed_through("o.jsonl", pa.array([float("-inf"), 1]))


def test_sparks_timestamps_keep_their_instant():
    end = datetime.datetime(9999, 12, 31)
    spark = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    column = passed_through("o.parquet", pa.array([end]), **spark)
    assert (column.type, column.to_pylist()) == (pa.timestamp("us"), [end])
    assert passed_through("o.csv", pa.array([end]), **spark) == ["9999-12-31T00:00:00.000000"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.nulls(1), pa.array(["a"])),
        (pa.array([1000], pa.timestamp("us")), pa.array([1], pa.timestamp("ns"))),
        (pa.array(["a"]), pa.array(["b"], pa.large_string())),
        (pa.array([1], pa.int8()), pa.array([2**40])),
        (pa.array(["a"]).dictionary_encode(), pa.array(["b"])),
        (pa.array([[]]), pa.array([[1]])),
    ],
)
def test_parquet_files_get_their_common_type(first, second):
    column = passed_through("o.parquet", first, second)
    assert column.type == second.type
    assert column.to_pylist() == first.to_pylist() + second.to_pylist()


def test_a_value_that_the_common_type_would_change_is_refused():
    with pytest.raises(ss.DataError, match=r"column 'c' has values in 0\.pq"):
        passed_through("o.parquet", pa.array([2**60 + 1]), pa.array([0.5]))


def test_results_are_float32_only_if_all_inputs_are():
    pq.write_table(pa.table({"x": pa.array([1], pa.float32())}), "a.pq")
    pq.write_table(pa.table({"x": [3.0]}), "b.pq")
    ss.scale_file("?.pq", "o.parquet")
    assert pq.read_table("o.parquet").equals(pa.table({"x": [-1.0, 1.0]}))


@pytest.mark.parametrize(
    "values",
    [
        ["1", '"a"'],
        ["{}"],
        [str(2**70)],
        [str(2**60 + 1), "0.5"],
        ["0.12345678901234567891"],
        ["1e999"],
    ],
)
def test_json_values_that_fit_no_one_type_keep_their_text(values, small_blocks):
    write("".join(f'{{"x": 1, "c": {value}}}\n' * 200 for value in values), "a.jsonl")
    ss.scale_file("a.jsonl", "o.parquet", columns="x")
    assert pq.read_table("o.parquet")["c"].to_pylist()[::200] == [v.strip('"') for v in values]


@pytest.mark.parametrize("wrap", [lambda cell: cell, lambda cell: [{"p": cell}]])
def test_decimals_do_not_become_floats(wrap):
    with pytest.raises(ss.DataError, match=r"column 'c' has values in 0\.pq.* give -o a folder"):
        passed_through("o.parquet", *(pa.array([wrap(n)]) for n in (decimal.Decimal("19.99"), 0.5)))


def test_a_time_keeps_its_instant_where_the_zones_offset_has_seconds():
    moments = [datetime.datetime(year, 1, 1, tzinfo=datetime.UTC) for year in (1874, 2024)]
    written = passed_through("o.csv", pa.array(moments, pa.timestamp("us", "Europe/Berlin")))
    assert list(map(datetime.datetime.fromisoformat, written)) == moments
    assert written[1].startswith("2024-01-01T01:00")


@pytest.mark.parametrize("count", [1, 3000])
def test_a_quoted_empty_cell_is_a_row_of_a_single_column(count, small_blocks):
    write("x\n" + '1.0\n""\n3.0\n""\n' * count + '""\n' * count + "\n")
    ss.scale_file("data.csv", "o.jsonl")
    assert [row["x"] for row in records("o.jsonl")] == [-1, None, 1, None] * count + [None] * count


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("key", ["zip", "Zip"])
def test_the_type_of_a_column_holds_what_files_of_all_formats_have(order, key):
    write("zip,ok,n,x\n1,true,1,1.5\n2,false,2,2.5\n", "a.csv")
    write(f'{{"{key}": "007", "ok": 1, "n": 3, "x": 3.5}}\n', "b.jsonl")
    ss.scale_file(["a.csv", "b.jsonl"][::order], "o.parquet", columns="x")
    rows = pq.read_table("o.parquet").sort_by("x").drop(["x"]).to_pydict()
    assert list(rows.values()) == [["1", "2", "007"], ["true", "false", "1"], [1, 2, 3]]


@pytest.mark.parametrize("first", ["a.parquet", "a.jsonl"])
def test_csv_gets_its_types_also_after_a_file_of_another_format(first):
    save([{"zip": 3, "x": 1.5}], first), write("zip,x\n1,2.5\n2,3.5\n", "b.csv")
    ss.scale_file([first, "b.csv"], "o.jsonl", columns="x")
    assert [record["zip"] for record in records("o.jsonl")] == [3, 1, 2]


@pytest.mark.parametrize("output", ["o.jsonl", "o.parquet", "out/"])
@pytest.mark.parametrize("name", ["d/0.jsonl", "d/z.jsonl"])
def test_a_json_file_about_something_else_is_not_written_as_rows(name, output):
    model = ss.ScaledRegressor(strict=False).fit([{"x": 1}, {"x": 3}], [1, 2])
    # Spark writes such a second file if all its features are null.
    write_tree({"d/a.jsonl": '{"x": 3, "id": 1}\n', "d/b.jsonl": '{"id": 2}\n'})
    assert ss.transform_file(model, "d", output) == ss.predict_file(model, "d", output) == 2
    write('{"meta": 5}\n', name)
    for job in ss.transform_file, ss.predict_file:
        with pytest.raises(ss.DataError, match=f"{name} has no feature in common .* --as-data"):
            job(model, "d", output)
        assert job(model, "d", output, as_data=True) == 3


def test_a_workbook_is_converted_once_for_all_passes():
    save([{"x": 1, "n": 7}, {"x": 3, "n": 8}], "a.xlsx")
    with mock.patch.object(openpyxl, "load_workbook", wraps=openpyxl.load_workbook) as load:
        ss.scale_file("a.xlsx", "o.parquet", columns="x")
    assert pq.read_table("o.parquet").to_pydict() == {"x": [-1, 1], "n": [7, 8]}
    assert load.call_count == 1


def test_features_pass_from_json_to_predictions_with_their_digits_and_unparsed(small_blocks):
    model = ss.ScaledRegressor().fit([{"x": 1}, {"y": 2}, {"x": 3, "y": 1}], [1, 2, 3])
    write('{"y": 2, "t": "u", "x": 1.50}\n{"x": "3"}\n{"y": 1e2, "x": null}\n' * 900, "a.jsonl")
    with mock.patch.object(
        values, "parse_keeping_numbers", wraps=values.parse_keeping_numbers
    ) as f:
        ss.predict_file(model, "a.jsonl", "o.csv")
    expected = [["2", "u", "1.50"], ["", "", "3"], ["1e2", "", ""]] * 900
    assert [row[:3] for row in cells("o.csv")[1:]] == expected
    assert f.call_count < 270  # The parser sees each line of the first block, and each later block.


def test_a_json_number_is_one_category_in_any_spelling_and_in_every_block(small_blocks):
    write('{"c": 1e2}\n{"c": 3.10}\n{"c": "3.10"}\n{"c": 3.1}\n' * 300, "a.jsonl")
    encoder = ss.OneHotEncoder(columns=["c"]).fit([{"c": 100}, {"c": 3.1}, {"c": "3.10"}])
    ss.transform_file(encoder, "a.jsonl", "o.parquet")
    sums = {name: sum(ones) for name, ones in pq.read_table("o.parquet").to_pydict().items()}
    assert sums == {"c=100": 300, "c=3.1": 600, "c=3.10": 300}
