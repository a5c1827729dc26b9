"""Machine code on disk, so that a kernel is compiled only once.

This replaces numba's cache, which notices a change only in a kernel's own file and raises an error
on a file that is damaged or cannot be written. Here any such file only means compiling again.
"""

import contextlib
import functools
import hashlib
import pickle
import sys
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize

from streamscale.native import shortcuts


def _digest_of(entry: Any) -> bytes:
    """Return a digest of the Python source in a file or folder."""
    if entry.name.endswith(".py"):
        return hashlib.sha256(entry.read_bytes()).digest()
    if entry.name == "__pycache__" or not entry.is_dir():
        return b""
    return hashlib.sha256(b"".join(map(_digest_of, sorted(entry.iterdir(), key=str)))).digest()


# A kernel inlines helpers and constants from many files, so it depends on all of them.
_STAMP = _digest_of(resources.files("streamscale")) + numba.__version__.encode()


def _checksum(payload: bytes) -> bytes:
    return hashlib.sha256(_STAMP + payload).hexdigest().encode()


def _has_outside_code(kind: Any) -> bool:
    """Tell whether a numba type holds a named tuple whose methods the stamp does not cover."""
    named_tuple = getattr(kind, "instance_class", None)
    if named_tuple is not None and not named_tuple.__module__.startswith("streamscale."):
        return True
    return any(map(_has_outside_code, getattr(kind, "types", ())))


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Keeps one file for each signature of a kernel: a checksum, and then the machine code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @functools.cached_property
    def cache_path(self) -> str | None:
        try:
            return str(caching.FunctionCache(self._function).cache_path)
        except (RuntimeError, OSError):  # No folder is writable.
            return None

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        if self.cache_path is None or any(map(_has_outside_code, signature)):
            return None
        modes = numba.config.BOUNDSCHECK, shortcuts.SWITCHED_OFF, sys.implementation.cache_tag
        key = repr((signature, codegen.magic_tuple(), modes))
        name = f"{self._function.__module__}.{self._function.__name__}"
        digest = hashlib.sha256(key.encode()).hexdigest()[:16]
        return Path(self.cache_path, f"{name}-{digest}.nbc")

    def load_overload(self, signature: Any, context: Any) -> Any:
        saved, path = b"", self._path(signature, context.codegen())
        with contextlib.suppress(OSError):
            saved = path.read_bytes() if path else b""
        checksum, _, payload = saved.partition(b"\n")
        if checksum != _checksum(payload):
            return None
        # Setting up numba's compiler would be a third of a short command's time. Only code that
        # counts references needs it.
        if not (shortcuts.is_on("quick-load") and shortcuts.is_on("no-refcounts")):
            context.refresh()
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))  # noqa: SLF001 - numba has no public way to load machine code.

    def save_overload(self, signature: Any, result: Any) -> None:
        if (path := self._path(signature, result.codegen)) is None:
            return
        payload = serialize.dumps(result._reduce())  # noqa: SLF001 - nor one to store it.
        # A file that is cut short, or that two processes write at once, fails its checksum.
        with contextlib.suppress(OSError):
            path.write_bytes(_checksum(payload) + b"\n" + payload)
