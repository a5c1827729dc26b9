"""A temporary file without a name, which threads and child processes can use at once."""

import os
import tempfile
import threading
import weakref
from typing import Any, Self

from streamscale.errors import SettingsError
from streamscale.stores.base import PathLike


class SharedFile:
    """It only grows. Reading leaves its position at the end, since all processes share that."""

    def __init__(self, file: Any) -> None:
        self._file, self._lock = file, threading.Lock()
        self.close = weakref.finalize(self, file.close)
        self.close.atexit = False  # Other threads may still read it then.

    @classmethod
    def in_folder(cls, folder: PathLike | None) -> Self:
        return cls(tempfile.TemporaryFile(buffering=0, dir=folder))

    @property
    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def append(self, data: Any) -> None:
        rest = memoryview(data)
        while rest.nbytes:
            rest = rest.cast("B")[self._file.write(rest) :]

    def read_into(self, target: Any, offset: int) -> None:
        if hasattr(os, "preadv"):
            count = os.preadv(self._file.fileno(), [target], offset)
        else:  # This is Windows, where no other process gets the file.
            with self._lock:
                self._file.seek(offset)
                count = self._file.readinto(target)
                self._file.seek(0, os.SEEK_END)
        if count < memoryview(target).nbytes:
            raise OSError("a temporary file has lost its end")

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing import context, reduction

        if context.get_spawning_popen() is None or not hasattr(os, "preadv"):
            raise SettingsError(
                "these rows lie in a temporary file, so they cannot be pickled or copied; only a "
                "process that is being started can be given them, and none on Windows"
            )
        return _inherited, (reduction.DupFd(self._file.fileno()),)


def _inherited(descriptor: Any) -> SharedFile:
    return SharedFile(open(descriptor.detach(), "r+b", buffering=0))
