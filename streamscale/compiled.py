"""How functions become machine code."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import overload
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
_Function = TypeVar("_Function", bound=Callable[..., Any])

_NEWEST_TESTED = (0, 68)


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Loads machine code without first setting up numba's compiler, which would be a third of a
    short command's time. Code that allocates would need that. It rests on numba's internals."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def _compile(function: _Function, **options: bool) -> _Function:
    # No fastmath: it would delete the NaN tests and the compensation terms.
    # Kernels never allocate, so they can do without numba's reference counting (`_nrt`).
    decorate = numba.njit(error_model="numpy", _nrt=False, no_cfunc_wrapper=True, **options)
    dispatcher = decorate(function)
    if not options.get("no_cpython_wrapper"):
        # Where no folder is writable, each process compiles for itself.
        with contextlib.suppress(RuntimeError):
            dispatcher.enable_caching()
            if numba.version_info.short <= _NEWEST_TESTED:
                dispatcher._cache.__class__ = _QuickCache
    return cast(_Function, dispatcher)


def kernel(function: _Function) -> _Function:
    """Compile a loop over a chunk. It runs without the GIL."""
    return _compile(function, nogil=True)


def row_kernel(function: _Function) -> _Function:
    """Compile the work for one row, which is too short to be worth releasing the GIL."""
    return _compile(function)


def helper(function: _Function) -> _Function:
    """Compile a function that only other compiled functions call."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)


def method(default: _Function) -> _Function:
    """Compile a helper whose first argument is a named tuple. If the tuple's class has a function
    of the same name, that is called instead."""
    options = {"error_model": "numpy", "_nrt": False, "forceinline": True}
    overload(default, jit_options=options, strict=False)(
        lambda memory, *rest: getattr(memory.instance_class, default.__name__, default)
    )
    return default


class Direct:
    """A row kernel called without numba's look at the argument types, which costs more than the
    work itself. Every call must therefore pass the same types as the first one."""

    __slots__ = ("_dispatcher", "call")

    def __init__(self, dispatcher: Callable[..., Any]) -> None:
        self._dispatcher: Any = dispatcher
        self.call: Callable[..., Any] = self._first_call

    def _first_call(self, *arguments: object) -> Any:
        self.call = self._dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return self.call(*arguments)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Return a read-only view, so that writable input does not compile a second kernel."""
    view = array.view()
    view.setflags(write=False)
    return view
