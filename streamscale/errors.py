"""The errors that streamscale raises, and the wording that they share."""

import contextlib
import functools
import logging
import math
import reprlib
import sys
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

log = logging.getLogger("streamscale")  # Notes and warnings for the user go here.
# At the level DEBUG, this names each kernel that is compiled.
compiler_log = log.getChild("compiler")


class StreamscaleError(Exception):
    """The base of every error that streamscale raises."""


class DataError(StreamscaleError, ValueError):
    """The data, or a saved file, cannot be used. Nothing was learned from the failed call."""


class SettingsError(StreamscaleError, ValueError, TypeError):
    """A setting or an argument has a wrong value or type."""


class FileError(StreamscaleError, OSError):
    """The system could not read or write a file."""


class NotFittedError(StreamscaleError, ValueError, AttributeError):
    """The estimator has learned nothing yet."""

    def __reduce__(self) -> tuple[Any, ...]:
        return not_fitted, self.args


class MissingFileError(FileError, FileNotFoundError):
    """A file or its folder does not exist."""


class CellError(DataError):
    """One value was refused. Callers that know its place better restate it with `at`."""

    def __init__(self, problem: str, column: Hashable | None, row: int | None) -> None:
        super().__init__(problem, column, row)
        self.problem, self.column, self.row = problem, column, row

    def at(self, column: Hashable | None, row: int | None) -> "CellError":
        return type(self)(self.problem, column, row)

    def __str__(self) -> str:
        place = [] if self.column is None else [f"column {self.column!r}"]
        if self.row is not None:
            place.append(f"row {self.row}")
        return f"{', '.join(place)}: {self.problem}" if place else self.problem


class OrderError(CellError):
    """A row's time is before that of an earlier row."""


class CellTypeError(CellError, TypeError):
    """A value is of a type that its column cannot take."""


class NotNumberError(CellTypeError):
    """A value is text or another object."""


INFINITE = "the value is infinity; replace it with a number, or with NaN to mark it missing"
TOO_LARGE = "gives a result that is too large for its float type"


def overflow_error(
    value: float, effect: str, column: Hashable | None, row: int | None
) -> CellError:
    """Return the error for a value that is infinite, or that has an infinite `effect`."""
    return CellError(INFINITE if math.isinf(value) else f"{value:.6g} {effect}", column, row)


def not_positive(value: float) -> str:
    return f"Box-Cox takes only values above 0, not {value:.6g}; Yeo-Johnson takes any"


@contextlib.contextmanager
def without_row_number() -> Iterator[None]:
    """Drop the row from a `CellError`, where its number would mean nothing to the user."""
    try:
        yield
    except CellError as error:
        raise error.at(error.column, None) from None


def not_fitted(message: str) -> NotFittedError:
    """Return the error, as one that scikit-learn also catches if that is in use."""
    theirs = sys.modules.get("sklearn.exceptions")
    return (_joined_with(theirs.NotFittedError) if theirs else NotFittedError)(message)


@functools.cache
def _joined_with(theirs: type) -> type[NotFittedError]:
    return type("NotFittedError", (NotFittedError, theirs), {"__module__": __name__})


def file_error(action: str, path: object, cause: OSError) -> FileError:
    kind = MissingFileError if isinstance(cause, FileNotFoundError) else FileError
    return kind(f"cannot {action} {path}: {cause.strerror or cause}")


def missing_extra(package: str, extra: str) -> StreamscaleError:
    return _MissingExtraError(
        f"this needs {package}, which is not installed; "
        f'in a clone of streamscale, run: pip install ".[{extra}]"'
    )


class _MissingExtraError(StreamscaleError, ImportError):
    """An optional dependency is not installed."""


brief = reprlib.Repr()
brief.maxstring = brief.maxother = 60


def listing(names: Iterable[object], most: int = 8) -> str:
    """Return the first few names, and how many more there are."""
    names = list(names)
    shown = ", ".join(map(brief.repr, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
