"""Files, or another saved scaler, compared with what a scaler learned."""

from typing import Unpack

import pandas as pd

from streamscale import storage
from streamscale.errors import DataError
from streamscale.files.options import Options, Reading
from streamscale.files.reader import Reader
from streamscale.files.source import Paths, expand
from streamscale.jobs import common, tap
from streamscale.jobs.progress import tracked
from streamscale.scalers.base import Scaler
from streamscale.scalers.drift import Comparison, Thresholds
from streamscale.transformers.state import schema_of


def drift_file(
    scaler: Scaler, data: Paths, limits: Thresholds, **reading: Unpack[Reading]
) -> pd.DataFrame:
    """Return the table of `Scaler.drift`, with the worst column first."""
    paths, comparison = expand(data), Comparison(scaler)
    if len(paths) == 1 and storage.is_saved(paths[0]):
        comparison.add_scaler(common.scaler_of(paths[0]))
    else:
        reader = Reader(paths, Options.of(reading), schema_of(scaler))
        with tracked(reader, "Comparing", True) as parts:
            for part in parts:
                with part.locating_errors():
                    comparison.add(part.block)
                    tap.offer([part.block])
        if reader.is_empty:
            raise DataError(f"{', '.join(paths)}: there are no rows to compare")
    # Severity levels off once every value is out of range, so the shift breaks ties.
    return comparison.table(limits).sort_values(["severity", "shift"], ascending=False, key=abs)
