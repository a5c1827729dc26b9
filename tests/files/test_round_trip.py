"""Random tables in random dialects, read at random block sizes."""

from unittest import mock

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import streamscale as ss
from streamscale.files.streams import blocks
from tests.files.support import cells, write

AWKWARD = [*",;\t|\"'\n\r #\\é語\ufeff\x00\x85\u2028", "\r\n", '""', "NA", "007", "1,5", "a"]
texts = st.lists(st.sampled_from(AWKWARD), max_size=5).map("".join)
values = st.none() | st.floats(-(2.0**52), 2.0**52) | st.integers(-5000, 5000).map(float)


@st.composite
def tables(draw):
    """Return the names, the rows, their text, and the text's delimiter and decimal separator."""
    delimiter, decimal = draw(st.sampled_from(",;\t|")), draw(st.sampled_from(".,"))
    ends = draw(st.sampled_from([["\n"], ["\r\n"], ["\r"], ["\n", "\r\n", "\r", "\n\n"]]))
    names = draw(
        st.permutations(["x", *draw(st.sets(st.sampled_from("yst"), min_size=1).map(sorted))])
    )
    row = st.tuples(*(values if name in "xy" else texts for name in names))
    rows = draw(st.lists(row, min_size=1, max_size=25))
    quotes_all = draw(st.booleans())

    def spelled(cell):
        if not isinstance(cell, str):
            cell = "NA" if cell is None else repr(cell).replace(".", decimal)
        needs_quotes = quotes_all or any(char in cell for char in f'{delimiter}"\r\n')
        return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell

    lines = [delimiter.join(map(spelled, row)) for row in [names, *rows]]
    text = "".join(line + draw(st.sampled_from(ends)) for line in lines[:-1]) + lines[-1]
    text = draw(st.sampled_from(["", "\ufeff"])) + text + draw(st.sampled_from(["", *ends]))
    return names, rows, text, delimiter, decimal


@settings(max_examples=5 * settings.default.max_examples)
@given(tables(), st.integers(1, 400), st.booleans())
def test_no_row_or_cell_changes(table, block_bytes, names_the_delimiter):
    names, rows, text, delimiter, decimal = table
    features = [name for name in names if name in "xy"]
    reading = {"decimal": decimal, "delimiter": delimiter if names_the_delimiter else None}
    reading["as_data"] = True  # Random rows may look like totals, or like comments.
    identity = ss.StandardScaler(with_mean=False, with_std=False)
    identity.fit(pd.DataFrame(dict.fromkeys(features, (0.0,))))
    with mock.patch.object(blocks, "BLOCK_BYTES", block_bytes):
        frame = pd.concat(ss.read_chunks(write(text), columns=features, **reading))
        ss.transform_file(identity, "data.csv", "out.csv", **reading)
    assert list(frame) == names
    assert [tuple(None if c != c else c for c in row) for row in frame.to_numpy(object)] == rows

    def parsed(name, cell):
        if name not in features:
            return cell
        return None if cell in ("", "NaN") else float(cell.replace(decimal, "."))

    header, *written = cells("out.csv", delimiter)
    assert header == names
    assert [tuple(map(parsed, names, row)) for row in written] == rows
