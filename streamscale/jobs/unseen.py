"""A note when a file has categories that were never learned, as after a change of spelling."""

from collections.abc import Hashable
from typing import Any

from streamscale.errors import brief, log
from streamscale.files.reading.part import Part
from streamscale.jobs.common import transformer_in


class UnseenCategories:
    """Tells of the first in each column. `estimator` is a transformer or a model."""

    def __init__(self, estimator: Any) -> None:
        scaler = transformer_in(estimator)
        self._function = None if scaler is None else scaler.state.function()
        self._told: set[Hashable] = set()

    def check(self, part: Part) -> None:
        if self._function is None or part.table_names is None:
            return
        table = self._function.table_of(part.chunk)
        table = table.with_only([name for name in table if name not in self._told])
        with part.locating_errors():
            found = self._function.first_unseen(table)
        for name, (row, label) in found.items():
            log.info(
                "%s, column %r: %s was never learned, so it is not encoded as any category; "
                "`streamscale drift` tells how many rows are like that",
                *(part.batch.place(row), name, brief.repr(label)),
            )
        self._told.update(found)
