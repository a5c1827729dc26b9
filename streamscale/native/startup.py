"""Spares a small first job the wait for the compiler.

Compiling a kernel takes seconds, and Python does the same work on a small file in a fraction of
one. So while a kernel has no machine code, its caller may run plain Python in its place, which must
give the same bits. Once that has cost a process too much, the kernel is compiled after all.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_seconds_left = 0.5


def prefers_python(kernel: Any, seconds: float) -> bool:
    """Tell whether to do a kernel's work in Python, where it would take about `seconds`."""
    global _seconds_left
    if kernel.overloads or seconds >= _seconds_left or _is_on_disk(kernel):
        return False
    _seconds_left -= seconds
    return True


def always_compile() -> None:
    global _seconds_left
    _seconds_left = 0.0


def interpreted(kernel: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Return a kernel's own source as a Python function. Like the kernel, it overflows silently."""
    return np.errstate(all="ignore")(kernel.py_func)  # type: ignore[attr-defined, no-any-return]


def quickest(
    kernel: Callable[_Arguments, _Result], seconds: float
) -> Callable[_Arguments, _Result]:
    """Return a kernel, or its source if that is preferred. Ctrl-C can stop the source midway, so
    a caller that updates an estimator in place must be able to undo that."""
    return interpreted(kernel) if prefers_python(kernel, seconds) else kernel


@functools.cache
def _is_on_disk(kernel: Any) -> bool:
    return bool(kernel._cache.has_machine_code())  # noqa: SLF001 - numba has no public way to get it.
