"""The command that writes a saved scaler or model as SQL, ONNX or Python."""

import sys
from typing import Any

import click

from streamscale.cli import flags
from streamscale.errors import SettingsError


@click.command()
@click.argument("file")
@click.option(
    "--to",
    "target",
    type=click.Choice(["sql", "onnx", "python"]),
    required=True,
    help="Write a SELECT query, an ONNX model, or a module that needs only the standard library.",
)
@flags.output(default="-", help="The file to write. [default: standard output]")
@click.option(
    "--dialect", metavar="NAME", help="For SQL: duckdb, sqlite or postgres. [default: duckdb]"
)
@click.option("--table", metavar="NAME", help="For SQL: the table of raw rows. [default: data]")
@click.option("--schema", metavar="NAME", help="For SQL: the schema that holds the table.")
@click.option(
    "--keep",
    multiple=True,
    callback=flags.split_names,
    metavar="A,B",
    help="For SQL: columns to put before the results as they are, such as an id.",
)
def export(file: str, target: str, output: str, **for_sql: Any) -> None:
    """Write a saved scaler or model as SQL, ONNX or Python."""
    from streamscale.export import to_onnx, to_python, to_sql
    from streamscale.jobs.common import check_output
    from streamscale.storage import atomic_write

    for_sql = {name: value for name, value in for_sql.items() if value is not None}
    if for_sql and target != "sql":
        raise SettingsError(f"--{next(iter(for_sql))} goes only with --to sql")
    if target == "onnx" and output == "-" and sys.stdout.isatty():
        raise SettingsError("an ONNX model is not text; name a file for it with -o")
    check_output(output, [file])
    if target == "onnx":
        content = to_onnx(file).SerializeToString()
    else:
        content = (to_sql(file, **for_sql) if target == "sql" else to_python(file)).encode()
    with atomic_write(output) as stream:
        stream.write(content)
