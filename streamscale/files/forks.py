"""Runs polars in a helper process where a fork has made it unsafe to run in this one.

The threads of polars do not survive a fork, so a child would wait for them for ever.
"""

import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

from streamscale.errors import StreamscaleError

_SERVE = (
    "import sys; sys.path[:] = sys.argv[1:]; from streamscale.files.forks import serve; serve()"
)


class _Helper:
    """The process starts at first use, and ends when its input closes."""

    def __init__(self) -> None:
        self._lock, self._process = threading.Lock(), None

    def call(self, function: Callable[..., Any], *arguments: Any) -> bytes:
        with self._lock:
            pipe, command = subprocess.PIPE, [sys.executable, "-c", _SERVE, *sys.path]
            # It is put back only after an answer, so that an interrupted call leaves none behind.
            process: Any = self._process or subprocess.Popen(command, stdin=pipe, stdout=pipe)
            self._process = None
            pickle.dump((function, arguments), process.stdin)
            process.stdin.flush()
            result, self._process = pickle.load(process.stdout), process
        if isinstance(result, StreamscaleError):
            raise result
        return result  # type: ignore[no-any-return]


_helper: _Helper | None = None


def _after_fork() -> None:
    global _helper
    _helper = _Helper() if "polars" in sys.modules else None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
    # The fork may also have come before this module was imported.
    if type(multiprocessing.current_process()).__name__ in ("ForkProcess", "Process"):
        _after_fork()


def with_polars(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return the bytes that a function of a module makes with polars."""
    return function(*arguments) if _helper is None else _helper.call(function, *arguments)


def serve() -> None:
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            result: object = bytes(function(*arguments))
        except StreamscaleError as error:
            result = error
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.buffer.flush()
