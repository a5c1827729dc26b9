"""Keeps two runs from writing the same output at once."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from streamscale.errors import FileError, file_error, log
from streamscale.stores.base import PathLike


@contextlib.contextmanager
def exclusive(output: PathLike) -> Iterator[None]:
    """Hold the lock of a file or a folder, or raise if another run has it.

    The system releases it when the process ends, however that ends. Pipes and devices have none.
    """
    if sys.platform == "win32":
        yield
        return
    target = Path(os.path.realpath(output))
    if target.exists() and not (target.is_file() or target.is_dir()):
        yield
        return
    # A file is replaced as a whole, which would lose a lock on the file itself.
    path = (
        target / ".streamscale.lock"
        if target.is_dir()
        else target.with_name(f".{target.name[:200]}.lock")
    )
    try:
        descriptor = _locked(path, output)
    except FileError:
        raise
    except OSError as error:
        raise file_error("write", output, error) from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # It may belong to another user.
            path.unlink()
        os.close(descriptor)


def _locked(path: Path, output: PathLike) -> int:
    import fcntl

    while True:
        with contextlib.ExitStack() as stack:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FileError(
                    f"another run is writing {output}, so this one has done nothing; "
                    "repeat it when the other has ended"
                ) from None
            except OSError as error:
                log.info("Cannot lock %s (%s), so run no other job on it", output, error.strerror)
            # The last holder may have removed the file between our opening and our locking it.
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), path.stat()):
                    stack.pop_all()
                    return descriptor
