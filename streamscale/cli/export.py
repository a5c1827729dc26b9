"""The command that writes a saved scaler or model as SQL, ONNX or Python."""

import sys
from typing import Any

import click

from streamscale.cli import flags, layout
from streamscale.errors import SettingsError

_sql_option = layout.options_under("With --to sql")


@layout.command(
    (
        "Write a query that scores the rows of the table 'customers'.",
        "streamscale export model.json --to sql --table customers --keep id -o model.sql",
    ),
    ("Write a Python module.", "streamscale export model.json --to python -o model.py"),
)
@click.argument("file")
@click.option(
    "--to",
    "target",
    type=click.Choice(["sql", "onnx", "python"]),
    required=True,
    help="Write a SELECT query, an ONNX model, or a module that needs only the standard library.",
)
@flags.output(default="-", help="Write to this file. [default: standard output]")
@_sql_option(
    "--dialect",
    metavar="NAME",
    help="Write for this database: duckdb, sqlite or postgres. [default: duckdb]",
)
@_sql_option(
    "--table", metavar="NAME", help="Select the raw rows from this table or view. [default: data]"
)
@_sql_option("--schema", metavar="NAME", help="Look for the table in this database schema.")
@_sql_option("--keep", **flags.NAMES, help="Also select these columns as they are, such as an id.")
def export(file: str, target: str, output: str, **for_sql: Any) -> None:
    """Write a saved scaler or model as SQL, ONNX or Python.

    FILE is the JSON file of the scaler or model. The result runs without streamscale. Writing SQL
    needs the extra 'sql', and writing ONNX the extra 'onnx'.
    """
    from streamscale.export import to_onnx, to_python, to_sql
    from streamscale.files.locations.replacing import check_output
    from streamscale.stores import atomic_write

    for_sql = {name: value for name, value in for_sql.items() if value is not None}
    if for_sql and target != "sql":
        raise SettingsError(f"--{next(iter(for_sql))} goes only with --to sql")
    if target == "onnx" and output == "-" and sys.stdout.isatty():
        raise SettingsError("an ONNX model is not text; name a file for it with -o")
    check_output(output, [file], "export")
    if target == "onnx":
        content = to_onnx(file).SerializeToString()
    else:
        content = (to_sql(file, **for_sql) if target == "sql" else to_python(file)).encode()
    with atomic_write(output) as stream:
        stream.write(content)
