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

from streamscale.errors import compiler_log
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


def _payload_of(path: Path) -> bytes | None:
    """Return a file's machine code, unless the file is absent, damaged or from other source."""
    saved = b""
    with contextlib.suppress(OSError):
        saved = path.read_bytes()
    checksum, _, payload = saved.partition(b"\n")
    return payload if checksum == _checksum(payload) else None


def _has_outside_code(kind: Any) -> bool:
    """Tell whether a numba type holds a named tuple whose methods the stamp does not cover."""
    named_tuple = getattr(kind, "instance_class", None)
    if named_tuple is not None and not named_tuple.__module__.startswith("streamscale."):
        return True
    return any(map(_has_outside_code, getattr(kind, "types", ())))


def is_writable() -> bool:
    return KernelCache(is_writable).cache_path is not None


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Keeps one file for each signature of a kernel: a checksum, and then the machine code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._name = function, f"{function.__module__}.{function.__name__}"

    @functools.cached_property
    def cache_path(self) -> str | None:
        try:
            return str(caching.FunctionCache(self._function).cache_path)
        except (RuntimeError, OSError):  # No folder is writable.
            return None

    @functools.cached_property
    def _folders(self) -> list[Path]:
        """Return where to look for machine code. A container's cache is often filled by root and
        used by someone who cannot write there, and `cache_path` then names another folder."""
        source = self._function.__code__.co_filename
        usual = Path(source).with_name("__pycache__")
        if chosen := numba.config.CACHE_DIR:
            usual = Path(chosen, caching._CacheLocator.get_suitable_cache_subpath(source))  # noqa: SLF001 - numba has no public name for it.
        return list(dict.fromkeys([Path(self.cache_path or usual), usual]))

    def _file_name(self, signature: Any, codegen: Any) -> str | None:
        if any(map(_has_outside_code, signature)):
            return None
        modes = numba.config.BOUNDSCHECK, shortcuts.SWITCHED_OFF, sys.implementation.cache_tag
        key = repr((signature, codegen.magic_tuple(), modes))
        return f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.nbc"

    def has_machine_code(self) -> bool:
        """Tell whether this kernel has been compiled before, for any signature."""
        files = (file for folder in self._folders for file in folder.glob(f"{self._name}-*.nbc"))
        with contextlib.suppress(OSError):
            return any(map(_payload_of, files))
        return False

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context.codegen())
        payloads = (_payload_of(folder / name) for folder in self._folders if name)
        if (payload := next(filter(None, payloads), None)) is None:
            compiler_log.debug("Compiling %s", self._name)
            return None
        # Setting up numba's compiler would be a third of a short command's time. Only code that
        # counts references needs it.
        if not (shortcuts.is_on("quick-load") and shortcuts.is_on("no-refcounts")):
            context.refresh()
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))  # noqa: SLF001 - numba has no public way to load machine code.

    def save_overload(self, signature: Any, result: Any) -> None:
        if self.cache_path is None or (name := self._file_name(signature, result.codegen)) is None:
            return
        payload = serialize.dumps(result._reduce())  # noqa: SLF001 - nor one to store it.
        # A file that is cut short, or that two processes write at once, fails its checksum.
        with contextlib.suppress(OSError):
            Path(self.cache_path, name).write_bytes(_checksum(payload) + b"\n" + payload)
