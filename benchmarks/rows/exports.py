"""What an export costs: to start, to scale a row, and to write and run a large query."""

import runpy
from functools import partial
from statistics import median

import streamscale as ss
from benchmarks import data
from benchmarks.processes import python
from benchmarks.race import Entry, Race, timed
from benchmarks.registry import Setup, row
from benchmarks.report import Table, duration
from streamscale import export

_ROWS = 20_000


@row("export-start")
def export_start(setup: Setup) -> Race:
    """A process that scales one row with an exported module, beside one that loads our file."""
    rows = data.dict_rows(data.raw(100)[0])
    scaler, saved = ss.StandardScaler().fit(rows), setup.folder / "scaler.json"
    scaler.save(saved)
    (setup.folder / "scaler.py").write_text(export.to_python(scaler), encoding="utf-8")
    call = f"import sys; sys.path[0] = {str(setup.folder)!r}; import scaler; f = scaler.transform"
    load = f"import streamscale as ss; f = ss.load({str(saved)!r}).transform_one"

    def process(name: str, start: str) -> Entry:
        script = f"{start}; print(*f({rows[0]!r}).values())"
        return Entry(name, partial(python, "-c", script), lambda out: {"row": out.split()})

    work = f"exported module: start and scale one row of {data.WIDTH}"
    return Race(work, process("streamscale", call), [process("ss.load", load)])


@row("export-row")
def export_row(setup: Setup) -> Race:
    """Dict rows through an exported module, beside our own transform_one."""
    rows = data.dict_rows(data.raw(setup.size(_ROWS, 100))[0])
    scaler, module = ss.StandardScaler().fit(rows), setup.folder / "scaler.py"
    module.write_text(export.to_python(scaler), encoding="utf-8")
    functions = {
        "streamscale": runpy.run_path(str(module))["transform"],
        "transform_one": scaler.transform_one,
    }
    ours, peer = (
        Entry(name, lambda f=function: [f(one) for one in rows][-1], dict)
        for name, function in functions.items()
    )
    return Race(f"exported module: {len(rows):,} rows of {data.WIDTH}", ours, [peer])


@row("export-sql")
def export_sql(setup: Setup) -> Table:
    """Writing a large query, and running it in DuckDB."""
    import duckdb
    import pandas as pd

    size, rows, lines = setup.size(1_000, 20), setup.size(_ROWS, 100), []
    wide = pd.DataFrame(data.raw(rows, size)[0], columns=data.names(size))
    narrow = wide[data.names(min(size, data.WIDTH))]
    cases = {
        f"{size:,} columns": (ss.StandardScaler(), wide),
        f"{size:,} groups": (ss.GroupedScaler(by="key"), narrow.assign(key=narrow.index % size)),
        "quantiles": (ss.QuantileTransformer(), narrow),
    }
    for name, (scaler, frame) in cases.items():
        runs = [timed(partial(export.to_sql, scaler.fit(frame))) for _ in range(3)]
        with duckdb.connect() as database:
            database.register("data", frame)
            running = timed(partial(database.execute, f"CREATE TABLE scaled AS {runs[0][1]}"))[0]
        writing, megabytes = median(seconds for seconds, _ in runs), len(runs[0][1]) / 1e6
        lines.append([name, duration(writing), f"{megabytes:.1f} MB", duration(running)])
    title = f"Queries for {rows:,} rows, of {narrow.shape[1]} columns unless it says otherwise."
    return Table(title, ["scaler", "to_sql", "text", "DuckDB"], lines)
