"""One file of several, read on a worker just as it would be read in its turn."""

import copy
import logging
import os
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, cast

from streamscale.errors import FileError, StreamscaleError
from streamscale.files.input_file import InputFile, log
from streamscale.files.reader import Reader
from streamscale.jobs import common
from streamscale.scalers.base import Scaler

_Notes = list[tuple[int, str]]

_OF_ONE_FILE = {"_paths", "_is_first", "position", "is_empty"}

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


class Relay(Reader):
    """Reads one file, going on from what another reader has found out about the columns."""

    def __init__(self, earlier: Reader, path: Location) -> None:
        vars(self).update(copy.deepcopy(vars(earlier)))
        self._paths, self._is_first = [cast(str, path)], not isinstance(earlier, Relay)

    def _choose(self, table: InputFile) -> None:
        if self._is_first:
            super()._choose(table)


def findings(reader: Reader) -> dict[str, Any]:
    """Return all that earlier files can change in how a reader takes the next one."""
    watched = [(name, str(odd_cell)) for name, odd_cell in reader._watched.items()]
    lasting = {key: value for key, value in vars(reader).items() if key not in _OF_ONE_FILE}
    return lasting | {"_watched": watched}


@dataclass
class Outcome:
    reader: Relay
    scaler: Scaler
    rows: int = 0
    notes: _Notes = field(default_factory=list)
    error: StreamscaleError | None = None  # Not raised, as the notes before it must be told too.


def _divert(record: logging.LogRecord) -> bool:
    if (notes := _notes.get(None)) is not None:
        notes.append((record.levelno, record.getMessage()))
    return notes is None


def _read(outcome: Outcome, is_named: bool, *, start_only: bool = False) -> Outcome:
    log.addFilter(_divert)
    log.setLevel(min(log.getEffectiveLevel(), logging.INFO))
    token = _notes.set(outcome.notes)
    try:
        with closing(iter(outcome.reader)) as parts:
            for part in parts:
                if start_only:
                    break
                block = common.block_of(part)
                with common.placed(part):
                    outcome.scaler.partial_fit(block if is_named else block.renamed(None))
                outcome.rows += block.n_rows
    except FileError as error:
        hint = "each worker must be able to read the files, under the same full path"
        outcome.error = type(error)(f"{error}; {hint}")
    except StreamscaleError as error:
        outcome.error = error
    finally:
        _notes.reset(token)
    return outcome


def learn(earlier: Reader, path: Location, blank: Scaler, is_named: bool) -> Outcome:
    return _read(Outcome(Relay(earlier, path), blank.clone()), is_named)


def glance(earlier: Reader, path: Location, blank: Scaler) -> Outcome:
    """Read only the first block of a file, and learn nothing."""
    return _read(Outcome(Relay(earlier, path), blank), True, start_only=True)
