"""Files, or another saved scaler, compared with what a scaler learned."""

from typing import Unpack

import numpy as np

from streamscale import storage
from streamscale.drift.base import Comparison, Thresholds
from streamscale.errors import DataError
from streamscale.files.locations.data_file import named
from streamscale.files.locations.paths import Data, expand
from streamscale.files.options import Reading
from streamscale.files.reading.choice import ColumnChoice
from streamscale.files.reading.progress import tracked
from streamscale.files.reading.reader import Reader
from streamscale.jobs import common, tap
from streamscale.jobs.saved_options import as_learned
from streamscale.steps.transformer import Transformer
from streamscale.table.overview import Overview


def drift_file(
    scaler: Transformer, data: Data, limits: Thresholds, **reading: Unpack[Reading]
) -> tuple[Overview, Comparison]:
    """Return the rows of the transformer's `drift`, with the worst first, and their source."""
    paths, comparison = expand(data), scaler.state.comparison()
    if len(paths) == 1 and storage.is_saved(paths[0].path):
        comparison.add_learned(list(common.scaler_of(paths[0].given).state.statistics()))
    else:
        options = as_learned(common.options_for(paths, reading), scaler)
        # A new code such as -999 is drift, and is reported as that.
        choice = ColumnChoice(scaler.state.function().needs)
        reader = Reader(paths, options, choice, seeks_sentinels=False)
        with tracked(reader, "Comparing", True) as parts:
            for part in parts:
                with part.locating_errors():
                    comparison.add(chunk := part.chunk)
                    tap.offer([chunk])
        if reader.is_empty:
            raise DataError(f"{named(paths)}: there are no rows to compare")
    table = comparison.result(limits)
    # Severity levels off once every value is out of range, so the shift breaks ties.
    keys = [-abs(table.fields[key]) for key in ("shift", "severity") if key in table.fields]
    return table.take(np.lexsort(keys).tolist()), comparison
