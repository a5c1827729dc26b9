"""Rows on their way to a file, in any format."""

from typing import Any, NamedTuple

import numpy as np

from streamscale.errors import DataError
from streamscale.files.json.splicing import Splice
from streamscale.table.outputs import Indicators


class OutputRows(NamedTuple):
    """Columns to write. Results are NumPy arrays or `Indicators`, and cells that are kept as they
    were are Arrow arrays."""

    header: list[str]
    columns: list[Any]
    # From JSON to JSON, these records are written instead.
    records: list[dict[str, Any]] | Splice | None = None

    @property
    def n_bytes(self) -> int:
        return sum(
            len(column.names) * len(column.hot) if isinstance(column, Indicators) else column.nbytes
            for column in self.columns
        )

    def arrays(self) -> list[Any]:
        """Return an array for each name of the header."""
        parts = (c.matrix(np.uint8).T if isinstance(c, Indicators) else [c] for c in self.columns)
        return [array for part in parts for array in part]

    @property
    def keys(self) -> list[str]:
        """The header for a format in which each column needs a name of its own."""
        keys = [name.strip() or f"column_{index + 1}" for index, name in enumerate(self.header)]
        if len(set(keys)) < len(keys):
            raise DataError("columns with the same name can be written only as CSV; rename them")
        return keys
