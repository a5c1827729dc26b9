import json
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import streamscale as ss
from tests.files.support import means, refusal, tree


def append(name="t", mode="append", schema_mode=None, **columns):
    write_deltalake(
        name, pa.table(columns), mode=mode, partition_by=["town"], schema_mode=schema_mode
    )


def rows(data):
    frame = pd.concat(ss.read_chunks(data)).sort_values("x")
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


@pytest.mark.parametrize("name", ["t", "a b+é"])
def test_only_the_live_rows_are_read_with_their_partitions(bucket, tmp_path, name):
    append(x=[1.5, 2.5, 99.0], town=["a b/c", "50%", "a b/c"])
    DeltaTable("t").delete("x > 90")
    append(x=[3.5], town=pa.array([None], pa.string()), late=[7.5], schema_mode="merge")
    for _ in range(2):  # These two files are the same to the byte.
        append(x=[4.5], town=["Köln"], late=[8.5])
    Path("t").rename(name), bucket.put_folder(tmp_path / name)
    for data in name, f"{bucket}/{name}/":
        assert rows(data) == {
            "x": [1.5, 2.5, 3.5, 4.5, 4.5],
            "late": [None, None, 7.5, 8.5, 8.5],
            "town": ["a b/c", "50%", None, "Köln", "Köln"],
        }
        assert means(ss.scale_file(data, "z.parquet")) == pytest.approx({"x": 3.3, "late": 49 / 6})
    ss.scale_file(name, "z/")
    assert len(tree("z", read=False)) == 5
    assert rows("z")["town"] == rows(name)["town"]


def test_an_incremental_fit_follows_appends_and_stops_at_a_rewrite():
    for x in 2.0, 4.0, 4.0, 6.0:
        append(x=[x], town=["a"])
        scaler = ss.fit_file("t", output="s.json", incremental=True)
    assert (means(scaler), scaler.n_samples_seen_[0]) == ({"x": 4}, 4)
    DeltaTable("t").optimize.compact()
    assert "has been compacted" in refusal("t", output="s.json", incremental=True)


@pytest.mark.parametrize("feature", ["deletionVectors", "columnMapping"])
def test_a_table_whose_files_are_not_its_rows_is_refused(feature):
    append(x=[2.0], town=["a"])
    log = Path("t/_delta_log", f"{0:020}.json")
    actions = list(map(json.loads, log.read_text().splitlines()))
    for action in actions:
        if "protocol" in action:
            features = {"readerFeatures": [feature], "writerFeatures": [feature]}
            action["protocol"] = {"minReaderVersion": 3, "minWriterVersion": 7} | features
        if feature == "columnMapping" and (table := action.get("metaData")):
            table["configuration"] = {"delta.columnMapping.mode": "name"}
            schema = json.loads(table["schemaString"])
            for number, field in enumerate(schema["fields"], 1):
                own = {"id": number, "physicalName": field["name"]}
                field["metadata"] = {f"delta.columnMapping.{key}": own[key] for key in own}
            table["schemaString"] = json.dumps(schema)
    log.write_text("\n".join(map(json.dumps, actions)))
    assert f"uses '{feature}'" in refusal("t")


@pytest.mark.parametrize("part", ["lake", "lake/t/town=a", "lake/t/*/*.parquet"])
def test_a_table_is_read_only_as_a_whole(part):
    append("lake/t", x=[2.0], town=["a"])
    assert "name just that folder" in refusal(part)


def test_partitions_that_only_the_log_has_reach_an_output_folder():
    append(x=[2.0, 4.0], town=["a", "b"])
    log = Path("t/_delta_log", f"{0:020}.json")
    for town in "ab":
        Path(f"t/town={town}").rename(f"t/R{town}")
        log.write_text(log.read_text().replace(f"town={town}/", f"R{town}/"))
    scaler = ss.scale_file("t", "z/")
    assert rows("z") == {"x": [-1, 1], "town": ["a", "b"]}
    with pytest.raises(ss.SettingsError, match="whose log would not list the new files"):
        ss.transform_file(scaler, "z", "t/")
