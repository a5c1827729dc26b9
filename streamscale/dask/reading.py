"""One file of several, read on a worker just as it would be read in its turn."""

import logging
import os
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, cast

from streamscale.errors import FileError, StreamscaleError, log
from streamscale.files.reader import Reader
from streamscale.transformers.base import Transformer

_Notes = list[tuple[int, str]]

_notes: ContextVar[_Notes] = ContextVar("notes")


@dataclass(frozen=True)
class Location:
    """A path that opens from any working folder, and is named as the user wrote it."""

    given: str
    folder: str = field(default_factory=os.getcwd)

    def __fspath__(self) -> str:
        return os.path.join(self.folder, self.given)

    def __str__(self) -> str:
        return self.given


@dataclass
class Outcome:
    reader: Reader
    scaler: Any
    rows: int = 0
    notes: _Notes = field(default_factory=list)
    error: StreamscaleError | None = None  # It is raised once the notes have been logged.


def _divert(record: logging.LogRecord) -> bool:
    if (notes := _notes.get(None)) is not None:
        notes.append((record.levelno, record.getMessage()))
    return notes is None


def read(earlier: Reader, path: Location, unfitted: Transformer, *, peeks: bool = False) -> Outcome:
    """Learn one file with a reader that goes on from `earlier`. If it `peeks`, read only the first
    block, and learn nothing."""
    outcome = Outcome(earlier.continued_on([cast(str, path)]), unfitted.clone())
    log.addFilter(_divert)
    log.setLevel(min(log.getEffectiveLevel(), logging.INFO))
    token = _notes.set(outcome.notes)
    try:
        with closing(iter(outcome.reader)) as parts:
            for part in parts:
                if peeks:
                    break
                with part.locating_errors():
                    outcome.scaler.partial_fit(part.chunk)
                outcome.rows += part.batch.n_rows
    except FileError as error:
        hint = "each worker must be able to read the files, under the same full path"
        outcome.error = type(error)(f"{error}; {hint}")
    except StreamscaleError as error:
        outcome.error = error
    finally:
        _notes.reset(token)
    return outcome
