"""The rows by name, and what each is given to work with."""

import contextlib
import fnmatch
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from benchmarks import rows
from benchmarks.race import Race
from benchmarks.report import Table

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Setup:
    folder: Path  # Empty at first, and removed after the row.
    quick: bool

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full


@dataclass(frozen=True)
class Row:
    name: str
    function: Callable[[Setup], Any]

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    @contextlib.contextmanager
    def prepared(self, setup: Setup) -> Iterator[Race | Table]:
        if inspect.isgeneratorfunction(self.function):
            with contextlib.contextmanager(self.function)(setup) as work:
                yield work
        else:
            yield self.function(setup)


_ROWS: dict[str, Row] = {}


def row(name: str) -> Callable[[_Function], _Function]:
    """Register a function of a `Setup` that returns a `Race` or a `Table`.

    One that has something to stop afterwards yields it instead, inside `with` or `try`.
    """

    def register(function: _Function) -> _Function:
        if name in _ROWS:
            raise ValueError(f"two rows are named {name!r}")
        _ROWS[name] = Row(name, function)
        return function

    return register


def find(patterns: Sequence[str]) -> list[Row]:
    """Return the rows whose names match the shell patterns; without patterns, all."""
    for module in pkgutil.iter_modules(rows.__path__):
        importlib.import_module(f"{rows.__name__}.{module.name}")
    found: dict[str, Row] = {}
    for pattern in patterns or ["*"]:
        if not (names := fnmatch.filter(_ROWS, pattern)):
            raise LookupError(f"no row matches {pattern!r}; see --list")
        found |= {name: _ROWS[name] for name in names}
    return list(found.values())
