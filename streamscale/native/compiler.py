"""How functions become machine code."""

import functools
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.core.registry import CPUDispatcher
from numba.extending import overload

from streamscale.errors import SettingsError
from streamscale.native import shortcuts
from streamscale.native.cache import KernelCache

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

if numba.config.DISABLE_JIT:
    raise SettingsError(
        "streamscale needs numba's compiler, which NUMBA_DISABLE_JIT turns off; "
        "unset that environment variable"
    )

# There is no fastmath, because it would delete the NaN tests and the compensation terms.
_OPTIONS: dict[str, Any] = {"error_model": "numpy"}
if shortcuts.is_on("no-refcounts"):
    # Kernels never allocate. Counting references to each view of an array would slow every loop.
    _OPTIONS["_nrt"] = False


def _cached(function: Callable[..., Any], *, nogil: bool) -> Any:
    dispatcher = numba.njit(nogil=nogil, no_cfunc_wrapper=True, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)  # noqa: SLF001 - numba has no public way to set a cache.
    return dispatcher


def kernel(function: _Function) -> _Function:
    """Compile a loop over a chunk. It runs without the GIL."""
    return cast(_Function, _cached(function, nogil=True))


class _Helper(functools.partial[Any]):
    """Most runs compile nothing, so a helper gets its dispatcher only when numba asks for it."""

    @functools.cached_property
    def _numba_type_(self) -> Any:
        options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
        self._dispatcher = CPUDispatcher(self.func, {}, {"nopython": True} | options | _OPTIONS)
        return numba.typeof(self._dispatcher)  # The type holds it only weakly.


def helper(function: _Function) -> _Function:
    """Let compiled functions call a function. To other callers it stays plain Python."""
    return cast(_Function, _Helper(function))


def method(default: _Function) -> _Function:
    """Compile a helper whose first argument is a named tuple. If the tuple's class has a method of
    the same name, that is compiled in its place. This is how kernels call through an interface."""

    @functools.wraps(default)
    def in_python(instance: Any, *rest: Any) -> Any:
        return getattr(type(instance), default.__name__, default)(instance, *rest)

    overload(in_python, jit_options=_OPTIONS | {"forceinline": True}, strict=False)(
        lambda instance, *rest: getattr(instance.instance_class, default.__name__, default)
    )
    return cast(_Function, in_python)


def is_compiled() -> bool:
    """Tell a helper whether it runs as machine code, since Python cannot call an intrinsic."""
    return False


overload(is_compiled, jit_options=_OPTIONS | {"forceinline": True})(lambda: lambda: True)


def _kinds_of(values: tuple[Any, ...]) -> tuple[object, ...]:
    """Return all that decides the numba types of arguments, faster than numba finds those types."""
    kinds: list[object] = []
    for value in values:
        if (kind := type(value)) is np.ndarray:
            kinds += value.dtype, value.ndim, value.flags.num
        else:
            kinds.append((kind, _kinds_of(value)) if isinstance(value, tuple) else kind)
    return tuple(kinds)


class row_kernel(Generic[_Arguments, _Result]):
    """Compile the work on one row or a few, which is too short to be worth releasing the GIL.

    Python sees Ctrl-C only before or after a kernel, so one call is an atomic update.
    """

    def __init__(self, function: Callable[_Arguments, _Result]) -> None:
        self.compiled = _cached(function, nogil=False)  # Other kernels can call this.
        self._entries: dict[object, Callable[..., _Result]] = {}

    def __call__(self, *arguments: _Arguments.args, **_: _Arguments.kwargs) -> _Result:
        return self._entry_for(*arguments)(*arguments)

    def _entry_for(self, *arguments: object) -> Callable[..., _Result]:
        """Return the machine code for such arguments. It must get the same types at every call,
        because it skips numba's look at them, which costs more than the work on a row."""
        if not shortcuts.is_on("direct-calls"):
            return cast(Callable[..., _Result], self.compiled)
        kinds = _kinds_of(arguments)
        if (entry := self._entries.get(kinds)) is None:
            types = tuple(map(numba.typeof, arguments))
            entry = self._entries[kinds] = self.compiled.compile(types)
        return entry

    def bind(self, *arguments: object, examples: tuple[object, ...] = ()) -> Callable[..., _Result]:
        """Return a call with these arguments, whose arrays may get new contents between calls.
        `examples` has a value of the type of each further argument that the call is to take."""
        return functools.partial(self._entry_for(*arguments, *examples), *arguments)
