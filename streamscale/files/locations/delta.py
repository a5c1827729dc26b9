"""The live files of a Delta Lake table, by its log."""

from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import pyarrow as pa

from streamscale import stores
from streamscale.errors import DataError, listing, missing_extra
from streamscale.stores.base import Entry, is_url
from streamscale.wording import printable

# With any other feature, the files that the log lists do not simply hold the table's rows.
# Column mapping is harmless only while its mode is "none".
_HARMLESS_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "columnMapping"}


class DeltaFile(NamedTuple):
    entry: Entry
    partitions: dict[str, str | None]
    schema: Any  # It has all stored columns, of which an older file may lack some.


def is_delta_table(folder: str) -> bool:
    return stores.exists(f"{folder.rstrip('/')}/_delta_log")


def live_files(folder: str) -> list[DeltaFile]:
    """Return the files of the table's latest version, the oldest first."""
    try:
        from deltalake import DeltaTable
    except ImportError:
        raise missing_extra("deltalake", "delta") from None
    from streamscale.stores.clients import cause_of, s3_endpoint, s3_region

    name, real, options = printable(folder), stores.real_path(folder), {}
    try:
        if real.startswith("s3://"):  # deltalake must reach S3 where Arrow does.
            options["AWS_REGION"] = s3_region(real.split("/")[2])
            if endpoint := s3_endpoint():
                options |= {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": "true"}
        url = quote(real, safe=":/@") if is_url(real) else Path(real).as_uri()
        table = DeltaTable(url, storage_options=options)
        unreadable = _unreadable_features(table)
        if not unreadable:
            keys, schema = table.metadata().partition_columns, pa.schema(table.schema().to_arrow())
            actions = pa.table(table.get_add_actions(flatten=True))
    except Exception as error:  # Its errors have no common base.
        raise DataError(f"cannot read the Delta Lake table {name}: {cause_of(error)}") from None
    if unreadable:
        raise DataError(
            f"the Delta Lake table {name} uses {listing(unreadable)}, which streamscale cannot "
            "read; export the table as plain Parquet first"
        )
    if not len(actions):
        raise DataError(f"the Delta Lake table {name} has no rows")
    actions = actions.sort_by([("modification_time", "ascending"), ("path", "ascending")])
    stored = pa.schema([field for field in schema if field.name not in keys])
    values = [actions[f"partition.{key}"].cast(pa.string()).to_pylist() for key in keys]
    paths, sizes = actions["path"].to_pylist(), actions["size_bytes"].to_pylist()
    if any(is_url(path) or path.startswith("/") for path in paths):
        raise DataError(f"the Delta Lake table {name} is a shallow clone; name its source instead")
    return [
        DeltaFile(
            Entry(f"{folder.rstrip('/')}/{unquote(path)}", False, size),
            dict(zip(keys, own, strict=True)),
            stored,
        )
        for path, size, *own in zip(paths, sizes, *values, strict=True)
    ]


def _unreadable_features(table: Any) -> list[str]:
    unreadable = set(table.protocol().reader_features or ()) - _HARMLESS_FEATURES
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        unreadable.add("columnMapping")
    return sorted(unreadable)
