"""Tells whether two paths lead to one file, and whether a file is still as it was.

Paths cannot tell this, even with their links resolved: a bind mount, a hard link, or a disk that
ignores letter case gives one file several of them. So files are compared by device and inode.
"""

import os
from pathlib import Path

from streamscale.errors import file_error
from streamscale.storage import PathLike

Identity = tuple[int | str, ...]
Stamp = tuple[int, int, int]


def identity_of(path: PathLike | int) -> Identity:
    """Return a key that all paths of a file or a folder share, also before it exists."""
    try:
        status = os.stat(path)
    except OSError:
        if isinstance(path, int):
            return (path,)
        folder, name = os.path.split(os.path.realpath(path))
        return (*identity_of(folder), name) if name else (folder,)
    return status.st_dev, status.st_ino


def parts_below(path: PathLike, folder: PathLike) -> tuple[str, ...] | None:
    """Return the names that lead from a folder to a path, or None if the path is not in it."""
    real, wanted = Path(os.path.realpath(path)), identity_of(folder)
    above = next((one for one in (real, *real.parents) if identity_of(one) == wanted), None)
    return None if above is None else real.relative_to(above).parts


def stamp_of(path: PathLike) -> Stamp:
    """Return a file's size, and the times at which its content and its inode last changed."""
    try:
        status = os.stat(path)
    except OSError as error:
        raise file_error("read", path, error) from None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
