"""What a worker does with one file. Its notes and its error go back with the result."""

import logging
from collections.abc import Callable
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from streamscale.errors import FileError, StreamscaleError, log
from streamscale.files.locations.data_file import DataFile
from streamscale.files.reading.reader import Reader
from streamscale.jobs.workers import Workers
from streamscale.steps.transformer import Transformer

_Notes = list[tuple[int, str]]

_notes: ContextVar[_Notes] = ContextVar("notes")


@dataclass
class Outcome:
    result: Any = None
    notes: _Notes = field(default_factory=list)
    error: StreamscaleError | None = None

    def delivered(self) -> Any:
        """Log the notes here, and then raise the error or return the result."""
        for level, note in self.notes:
            log.log(level, "%s", note)
        if self.error is not None:
            raise self.error
        return self.result


def _divert(record: logging.LogRecord) -> bool:
    if (notes := _notes.get(None)) is not None:
        notes.append((record.levelno, record.getMessage()))
    return notes is None


def run(work: Callable[..., Any], *arguments: Any) -> Outcome:
    outcome = Outcome()
    if _divert not in log.filters:
        log.filters.insert(0, _divert)  # The worker may be a thread of the command's own process.
    log.setLevel(min(log.getEffectiveLevel(), logging.INFO))
    token = _notes.set(outcome.notes)
    try:
        outcome.result = work(*arguments)
    except FileError as error:
        hint = "each worker must be able to reach the files, under the same full path"
        outcome.error = type(error)(f"{error}; {hint}")
    except StreamscaleError as error:
        outcome.error = error
    finally:
        _notes.reset(token)
    return outcome


def learn(
    earlier: Reader, file: DataFile, unfitted: Transformer, peeks: bool
) -> tuple[Reader, Transformer]:
    """Learn one file with a reader that goes on from `earlier`. If it `peeks`, read only the first
    block, and learn nothing."""
    reader = earlier.continued_on([file])
    if not peeks:
        return reader, Workers().learn(unfitted.clone(), reader, False)
    with closing(iter(reader)) as parts:
        next(parts, None)
    return reader, unfitted
