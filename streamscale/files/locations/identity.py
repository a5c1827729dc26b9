"""Tells whether two paths lead to one file, and whether a file is still as it was."""

import os
from collections.abc import Iterator

from streamscale.stores import real_path, store_of
from streamscale.stores.base import Identity, PathLike, Stamp, is_url, trying_to


def identity_of(path: PathLike | int) -> Identity:
    """Return a key that all paths of a file or a folder share. A number is an open stream."""
    if not isinstance(path, int):
        return store_of(path).identity(path)
    try:
        status = os.stat(path)
    except OSError:
        return (path,)
    return status.st_dev, status.st_ino


def upwards_from(real: str) -> Iterator[str]:
    """Yield a real path, and then each folder above it up to the root or the bucket."""
    yield real
    above = os.path.dirname(real)
    if above != real and not (is_url(real) and real.count("/") == 2):
        yield from upwards_from(above)


def parts_below(path: PathLike, folder: PathLike) -> list[str] | None:
    """Return the names that lead from a folder to a path, or None if the path is not in it."""
    wanted, names = identity_of(folder), list[str]()
    for one in upwards_from(real_path(path)):
        if identity_of(one) == wanted:
            return names
        names.insert(0, os.path.basename(one))
    return None


def stamp_of(path: PathLike) -> Stamp:
    with trying_to("read", path):
        return store_of(path).stamp(path)
