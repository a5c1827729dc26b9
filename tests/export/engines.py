"""The real engines that run an export. Each takes an estimator and a frame, and returns a frame."""

import contextlib
import json
import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pg8000.dbapi
import pytest

from streamscale import export


class EngineError(Exception):
    """The exported code has refused a row."""


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column.tolist()]


class Database:
    def __init__(self, dialect, connection, errors):
        self.dialect, self.connection, self.errors = dialect, connection, errors

    def export(self, estimator, **options):
        return export.to_sql(estimator, dialect=self.dialect, **options)

    def query(self, sql):
        cursor = self.connection.cursor()
        try:
            cursor.execute(sql)
            if cursor.description:
                rows = [list(row) for row in cursor.fetchall()]
                return pd.DataFrame(rows, columns=[column[0] for column in cursor.description])
        except self.errors as error:
            raise EngineError(str(error)) from None

    def fill(self, table, frame):
        """The rows are bound as parameters, so that they owe nothing to the quoting under test."""
        types = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN"}
        kinds = ["REAL" if t == np.float32 else types.get(t.kind, "TEXT") for t in frame.dtypes]
        columns = [f"c{index} {kind}" for index, kind in enumerate(kinds)]
        self.query(f"CREATE TABLE filling ({', '.join(columns)})")
        if self.dialect == "duckdb":
            rows = frame.set_axis(range(frame.shape[1]), axis=1)  # The query finds it by this name.
            self.connection.execute("INSERT INTO filling SELECT * FROM rows")
        else:
            marks = ", ".join(["%s" if self.dialect == "postgres" else "?"] * len(kinds))
            rows = list(zip(*(cells(column) for _, column in frame.items()), strict=True))
            self.connection.cursor().executemany(f"INSERT INTO filling VALUES ({marks})", rows)
        names = [f"c{index} AS {quoted(name)}" for index, name in enumerate(frame)]
        self.query(f"CREATE TABLE {quoted(table)} AS SELECT {', '.join(names)} FROM filling")
        self.query("DROP TABLE filling")

    def run(self, estimator, frame, **options):
        sql, table = self.export(estimator, **options), options.get("table", "data")
        self.fill(table, frame)
        try:
            return self.query(sql)
        finally:
            self.query(f"DROP TABLE {quoted(table)}")


class Onnx:
    dialect = "onnx"
    export = staticmethod(export.to_onnx)

    def run(self, estimator, frame):
        model = self.export(estimator)
        onnx.checker.check_model(model, full_check=True)
        facts = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        feed = {}
        for each in session.get_inputs():
            if len(each.shape) == 2:
                feed[each.name] = frame[facts["inputs"]].to_numpy(np.float64)
            elif each.type == "tensor(string)":
                feed[each.name] = np.array(
                    ["" if c is None else c for c in cells(frame[each.name])], object
                )
            else:
                feed[each.name] = frame[each.name].to_numpy(np.float64)
        try:
            results = session.run(None, feed)
        except onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument as error:
            raise EngineError(str(error)) from None
        if "features" in facts:
            return pd.DataFrame(results[0], columns=facts["features"])
        return pd.DataFrame(dict(zip(["prediction", "probability"], results, strict=False)))


_SERVE = """
import pickle, sys
source, rows = pickle.load(sys.stdin.buffer)
module = {}
exec(source, module)
results = [{name: module[name](row) for name in module["__all__"]} for row in rows]
pickle.dump(results, sys.stdout.buffer)
"""


class Python:
    dialect = "python"
    export = staticmethod(export.to_python)

    def call(self, estimator, rows):
        """Return what each of the module's functions gives for each row, without any package."""
        given = pickle.dumps((self.export(estimator), rows))
        command = [sys.executable, "-I", "-S", "-W", "error", "-c", _SERVE]
        process = subprocess.run(command, input=given, capture_output=True)
        if process.returncode:
            raise EngineError(process.stderr.decode())
        return pickle.loads(process.stdout)

    def run(self, estimator, frame):
        columns = [cells(column) for _, column in frame.items()]
        rows = [dict(zip(frame, row, strict=True)) for row in zip(*columns, strict=True)]
        results = self.call(estimator, rows)
        if "transform" in results[0]:
            names = list(estimator.get_feature_names_out()) if estimator.is_fitted else None
            return pd.DataFrame([result["transform"] for result in results], columns=names)
        table = pd.DataFrame({"prediction": [result["predict"] for result in results]})
        if "predict_proba" in results[0]:
            shares = [result["predict_proba"] for result in results]
            positive = getattr(estimator, "positive_", estimator.classes_[-1])
            is_binary = len(estimator.classes_) == 2
            table["probability"] = [p[positive] if is_binary else max(p.values()) for p in shares]
        return table


@contextlib.contextmanager
def postgres(encoding="UTF8"):
    """Start a server that listens only on a socket file in a temporary folder."""
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if initdb is None:
        pytest.skip("PostgreSQL is not installed; on Debian, run: apt-get install postgresql")
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "tests", "-A", "trust", "-E", encoding, "--no-locale", "--no-sync")
        settings = f"-k {folder} -c listen_addresses= -c fsync=off -c client_encoding=UTF8"
        run("pg_ctl", "-o", settings, "-l", f"{folder}/log", "-w", "start")
        try:
            connection = pg8000.dbapi.connect(
                "tests", database="postgres", unix_sock=f"{folder}/.s.PGSQL.5432"
            )
            connection.autocommit = True
            with contextlib.closing(connection):
                yield Database("postgres", connection, pg8000.dbapi.DatabaseError)
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@contextlib.contextmanager
def started(name):
    if name == "postgres":
        with postgres() as database:
            yield database
    elif name in ("duckdb", "sqlite"):
        library = duckdb if name == "duckdb" else sqlite3
        with contextlib.closing(library.connect(":memory:")) as connection:
            yield Database(name, connection, library.Error)
    else:
        yield Onnx() if name == "onnx" else Python()


def our_output(estimator, frame):
    """Return what streamscale itself gives, in the columns that an export has."""
    if not hasattr(estimator, "predict"):
        return estimator.transform_many(frame).reset_index(drop=True)
    table = pd.DataFrame({"prediction": estimator.predict(frame)})
    if hasattr(estimator, "predict_proba"):
        shares, classes = estimator.predict_proba(frame), list(estimator.classes_)
        positive = classes.index(getattr(estimator, "positive_", None) or classes[-1])
        table["probability"] = shares[:, positive] if len(classes) == 2 else shares.max(axis=1)
    return table


def assert_agrees(engine, estimator, frame, passing=(), **options):
    """`passing` lists the columns that are no features."""
    expected = our_output(estimator, frame).drop(columns=list(passing))
    result = engine.run(estimator, frame, **options)
    assert [name for name in result if name not in passing] == list(expected)
    for name, column in expected.items():
        if column.dtype.kind == "f" or column.dtype == "Int64":  # That may have gaps.
            values = result[name].astype(float), column.astype(float)
            np.testing.assert_allclose(*values, 1e-9, 1e-9, err_msg=name)
        else:
            assert result[name].tolist() == column.tolist()
