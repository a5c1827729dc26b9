"""Sends a large output to the disk while it is being written, so that its last sync is short."""

import contextlib
import os
import sys
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, TypeVar

_Part = TypeVar("_Part")

_BYTES_A_SYNC = 16 << 20


def syncing_meanwhile(parts: Iterable[_Part], file: IO[bytes]) -> Generator[_Part]:
    """Yield the parts that are to be written, while another thread syncs what `file` has so far."""
    synced_size = 0
    sync: Future[None] | None = None
    with ThreadPoolExecutor(1, "streamscale-sync") as pool:
        for part in parts:
            yield part
            size = os.fstat(file.fileno()).st_size  # For a pipe or a device, this stays 0.
            if size - synced_size >= _BYTES_A_SYNC and (sync is None or sync.done()):
                if sync is not None:
                    sync.result()  # The last sync would not report this one's error again.
                sync, synced_size = pool.submit(_sync, file.fileno()), size
        if sync is not None:
            sync.result()


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "linux":
        # Reusing the cache's pages is faster than taking new ones, and the input stays cached.
        with contextlib.suppress(OSError):
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
