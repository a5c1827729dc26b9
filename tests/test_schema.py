"""Frames, files and topics all deliver their columns as one schema says."""

import json
import pickle

import pandas as pd
import pytest

from streamscale.containers.dispatch import as_table
from streamscale.files.locations.paths import expand
from streamscale.files.options import Options
from streamscale.files.reading.choice import ColumnChoice
from streamscale.files.reading.reader import Reader
from streamscale.kafka.fields import Fields
from streamscale.table.schema import Schema

FRAME = pd.DataFrame(
    {"id": [7, 8], "x": [1.5, 2.5], "town": ["Graz", "Linz"], "machine": [3, 4], "y": [0, 1]}
)
ROLES = {"categorical": ("town",), "keys": ("machine",), "target": "y"}
for_schemas = pytest.mark.parametrize(
    "schema",
    [Schema(("x",), **ROLES), pickle.loads(pickle.dumps(Schema(**ROLES, passthrough=("id",))))],
    ids=["named", "open"],
)


@for_schemas
def test_a_frame(schema):
    block = as_table(FRAME).select(schema)
    assert (block.names, block.matrix().tolist()) == (["x"], [[1.5], [2.5]])


@for_schemas
def test_a_file(schema, tmp_path):
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    (part,) = Reader(expand(tmp_path / "data.csv"), Options(), ColumnChoice(schema))
    assert (part.block.names, part.block.matrix().tolist()) == (["x"], [[1.5], [2.5]])
    cells = {name: column.to_pylist() for name, column in part.cells.items()}
    assert cells == FRAME[["town", "machine", "y"]].astype(str).to_dict("list")


@for_schemas
def test_a_topic(schema):
    values = [json.dumps(row).encode() for row in FRAME.to_dict("records")]
    batch = Fields(schema, ["x"]).read_json(values)
    assert (batch.block.names, batch.block.matrix().tolist()) == (["x"], [[1.5], [2.5]])
    assert batch.cells == FRAME[["town", "machine", "y"]].to_dict("list")
