"""Where files lie: on this machine, or in an object store. A path's start says which."""

import contextlib
import os
from collections.abc import Iterator
from typing import IO

from streamscale.errors import StreamscaleError, file_error
from streamscale.stores.base import PathLike, Store, is_url
from streamscale.stores.local import LocalStore

_LOCAL = LocalStore()


def store_of(path: PathLike) -> Store:
    if not is_url(path):
        return _LOCAL
    from streamscale.stores.objects import store_for  # Arrow's clients are slow to import.

    return store_for(os.fspath(path))


def exists(path: PathLike) -> bool:
    return store_of(path).entry(path) is not None


def is_folder(path: PathLike) -> bool:
    return (entry := store_of(path).entry(path)) is not None and entry.is_folder


def size_of(path: PathLike) -> int | None:
    """Return the number of bytes of a plain file, and None for anything else or for nothing."""
    return None if (entry := store_of(path).entry(path)) is None else entry.size


def real_path(path: PathLike) -> str:
    return store_of(path).real_path(path)


def open_to_read(path: PathLike) -> IO[bytes]:
    return store_of(path).open(path)


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Open `path` so that it changes only if the block ends well. `-` is standard output."""
    try:
        with store_of(path).writing(path) as file:
            yield file
    except (BrokenPipeError, StreamscaleError):
        raise
    except OSError as error:
        raise file_error("write", "standard output" if path == "-" else path, error) from None


def exclusive(output: PathLike | None) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if output is None else store_of(output).exclusive(output)
