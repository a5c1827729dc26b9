"""The jobs give the same results in a bucket as in a local folder."""

import gzip
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyarrow import fs

import streamscale as ss
from streamscale.files.arrow import parquet
from streamscale.stores import clients
from tests.dask.conftest import local_cluster
from tests.files.support import labelled, means, tree, write, write_tree
from tests.stores.server import REAL

ODD = "a b+c%20d&é#(1),'x'"


def table():
    rows = labelled(120).round(3)
    files = {
        "t/day=1/a.csv": rows[:30].to_csv(index=False),
        f"t/day=2/{ODD}.csv.gz": gzip.compress(rows[30:60].to_csv(index=False).encode()),
        "t/day=10/[b].jsonl": rows[60:90].to_json(orient="records", lines=True),
        "t/day=x%2Fy/c.parquet": rows[90:].to_parquet(index=False),
        "t/day=1/_SUCCESS": "",
        "t/_temporary/d.csv": "a,b,c\n9,9,9\n",
        "t/README.md": "A table.",
    }
    write_tree(files)
    return rows


def test_every_command_writes_what_it_would_locally(bucket, command, tmp_path):
    rows = table()
    bucket.put_folder(tmp_path / "t")
    lines = [
        "scale @t -o @scaled/ --save @s.json",
        "fit '@t/day=1*' --method standard -o @one.json",
        "fit '@t/**/*.parquet' '@t/day=2/*' -o @two.json",
        "merge @one.json @two.json -o @both.json",
        "transform @both.json @t/ -o @all.parquet",
        "scale @t --online -o @online.csv.gz",
        "train @t --target label -o @model.json",
        "train @t/day=1/a.csv --update @model.json -o @model.json",
        "predict @model.json @t -o @predicted.jsonl",
        "export @model.json --to python -o @model.py",
        "evaluate @model.json @t --json",
        "drift @s.json @both.json --json",
        "show @s.json --json",
    ]
    for line in lines:
        local, remote = (command(line.replace("@", root)) for root in ("", f"{bucket}/"))
        assert remote.out.replace(f"{bucket}/", "") == local.out
        assert remote.err.replace(f"{bucket}/", "") == local.err
    assert sorted(bucket.keys()) == sorted(tree(".", read=False))
    for key in bucket.keys():  # noqa: SIM118
        assert bucket.get(key) == Path(key).read_bytes(), key
    np.testing.assert_allclose(ss.load(f"{bucket}/s.json").mean_, rows[list("abc")].mean())


@pytest.mark.parametrize(
    "pattern", ["t/*/*.csv*", "t/**", "t/*/", "t/day=?", "t/**/[ac].*", "*/day=10/[[]b].jsonl"]
)
def test_a_pattern_matches_what_it_would_locally(bucket, tmp_path, pattern):
    table(), Path("t/README.md").unlink()
    bucket.put_folder(tmp_path / "t")
    local, remote = (pd.concat(ss.read_chunks(root + pattern)) for root in ("", f"{bucket}/"))
    pd.testing.assert_frame_equal(remote, local)


def test_more_objects_than_one_listing_has(bucket):
    for index in range(1005):
        bucket.put(f"t/{index}.{'csv' if index > 995 or index < 3 else 'md'}", f"x\n{index}.5\n")
    indices = [0, 1, 2, *range(996, 1005)]
    for data in "t", "t/*.csv":
        values = pd.concat(ss.read_chunks(f"{bucket}/{data}")).x
        assert sorted(values) == [index + 0.5 for index in indices]


@pytest.mark.parametrize("name", ["big.csv", "big.parquet"])
def test_a_large_object_is_read_in_ranges_and_written_in_parts(server, bucket, monkeypatch, name):
    monkeypatch.setattr(parquet, "_FETCHED_BYTES", 8 << 20)
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(200_000, 8)), columns=list("abcdefgh"))
    frame["t"] = random.choice(["u", "v"], len(frame))
    ss.scale_file(frame, name)
    bucket.put(name, content := Path(name).read_bytes())
    ss.scale_file(f"{bucket}/{name}", f"{bucket}/z{name}", ss.MinMaxScaler())
    ranges = [
        asked for method, path, asked in server.requests if method == "GET" and path.endswith(name)
    ]
    for asked in ranges:
        start, end = map(int, asked.removeprefix("bytes=").split("-"))
        assert end - start < min(len(content) - 1, 8 << 20)
    ss.scale_file(name, f"z{name}", ss.MinMaxScaler())
    assert len(content) > 10 << 20
    assert len(ranges) > 2 or REAL  # Only the tests' own server lists the requests.
    assert bucket.get(f"z{name}") == Path(f"z{name}").read_bytes()


@pytest.mark.parametrize("is_saved_locally", [False, True])
def test_an_incremental_fit_learns_each_object_once(bucket, command, is_saved_locally):
    saved = "s.json" if is_saved_locally else f"{bucket}/s.json"
    line = f"fit {bucket}/t --incremental -o {saved}"
    bucket.put("t/1.csv", "x\n2\n4\n"), command(line)
    bucket.put("t/2.csv", "x\n9\n")
    assert "Learning 1 new file; 1 already learned" in command(line).err
    command(f"fit {write('x' + chr(10) + '25')} --incremental -o {saved}")
    assert "Learning 0 new files; 2 already learned" in command(line).err
    assert means(ss.load(saved)) == {"x": 10}
    assert str(Path.cwd()) not in json.dumps(ss.load(saved).to_dict())
    bucket.put("t/2.csv", "x\n8\n")
    assert "has changed since" in command(line, 1).err


def test_workers_read_and_write_the_bucket(bucket, command, tmp_path):
    table(), bucket.put_folder(tmp_path / "t")
    with local_cluster(1) as cluster:
        command(f"scale {bucket}/t -o {bucket}/z/ --scheduler {cluster.scheduler_address}")
    command("scale t -o z/")
    assert len(bucket.keys("z/")) == 4
    remote = pd.read_parquet(io.BytesIO(bucket.get("z/day=x%2Fy/c.parquet")))
    pd.testing.assert_frame_equal(remote, pd.read_parquet("z/day=x%2Fy/c.parquet"), rtol=1e-12)


def test_the_guards_of_local_outputs_hold(bucket, command):
    data = bucket.put("t/a.csv", "x\n2\n4\n")
    bucket.put("z/old.csv", "x\n1\n"), bucket.put("ice/metadata/v1.metadata.json", "{}")
    bucket.put("ice/data/a.parquet", pd.DataFrame({"x": [2]}).to_parquet())
    ss.fit_file(Path(data), output=Path(f"{bucket}/s.json"))  # A `Path` drops one slash.
    before = bucket.keys()
    for line, status, problem in [
        (f"scale {data} -o {data.replace('s3:', 's3a:')}", 2, "is also an input"),
        (f"scale {bucket}/t -o {bucket}/t/z.csv", 2, "lies in the input folder"),
        (f"scale {bucket}/t -o {bucket}/z", 2, "would not write again"),
        (f"scale {data} -o {bucket}/s.json", 2, "holds a saved scaler"),
        (f"fit {data} -o {bucket}/t", 1, "it is a folder"),
        (f"fit {bucket}/ice -o s.json", 1, "an Iceberg table"),
        (f"fit {bucket}/ice/data -o s.json", 1, "an Iceberg table"),
        (f"fit {bucket}/b.csv -o s.json", 1, "b.csv: no such file"),
        (f"show {bucket}/b.json", 1, "b.json: no such file"),
    ]:
        assert problem in command(line, status).err
    assert bucket.keys() == before


def test_on_azure_an_output_is_copied_from_a_draft(monkeypatch, tmp_path):
    """A local folder stands in, since there too a file is emptied as it is opened."""
    client = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    monkeypatch.setattr(clients, "_other_client", lambda root: (client, "box"))
    write_tree({"box/a.csv": "x\n2\n4\n", "box/bad.csv": "x\n2\n4\n-999\n"})
    root = f"abfs://box@{tmp_path.name[-20:]}.example"
    scaler = ss.scale_file(f"{root}/a.csv", f"{root}/z.csv")
    with pytest.raises(ss.DataError):
        ss.transform_file(scaler, f"{root}/bad.csv", f"{root}/z.csv")
    assert tree("box").keys() == {"a.csv", "bad.csv", "z.csv"}
    assert tree("box")["z.csv"] == "x\n-1.0\n1.0\n"


@pytest.mark.skipif(REAL, reason="a server that is built on folders cannot hold such keys")
def test_odd_keys_lose_no_row(bucket):
    for key, content in {
        "t/d=0/a?b=1.csv": "x\n2\n",
        "t/d=1/a.csv": "x\n4\n",
        "t": "",
        "t/d=1": "",
    }.items():
        bucket.put(key, content)
    for data in "t", "t/", "t/?=?/*.csv":
        assert means(ss.fit_file(f"{bucket}/{data}")) == {"x": 3}
    bucket.put("t/d=1//b.csv", "x\n9\n")
    with pytest.raises(ss.FileError, match="two slashes in a row"):
        ss.fit_file(f"{bucket}/t")


def test_rights_may_end_at_a_folder(faulty, bucket):
    bucket.put("mine/t/a.csv", "x\n2\n4\n")
    faulty.before = lambda method, path, _: method == "HEAD" and "/mine" not in path and "denied"
    ss.scale_file(f"{bucket}/mine/t/", f"{bucket}/mine/z/")
    assert bucket.get("mine/z/a.csv") == b"x\n-1.0\n1.0\n"
