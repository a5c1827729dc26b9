"""The files of this machine, with its pipes, devices and links."""

import contextlib
import glob
import os
import re
import secrets
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from streamscale.errors import FileError, file_error, log
from streamscale.stores.base import Entry, Identity, PathLike, Stamp, Store

_MOST_LINKS = 40  # Links may form a circle.
_DRAFT = re.compile(r"\.(.*)\.[0-9a-f]{12}\.tmp", re.DOTALL).fullmatch


class LocalStore(Store):
    def entry(self, path: PathLike) -> Entry | None:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return None
        size = status.st_size if stat.S_ISREG(status.st_mode) else None
        return Entry(os.fspath(path), stat.S_ISDIR(status.st_mode), size)

    def entries(self, folder: str) -> list[Entry]:
        return [self._listed(os.path.join(folder, name)) for name in os.listdir(folder)]

    def matches(self, pattern: str) -> list[Entry]:
        return list(map(self._listed, glob.glob(pattern, recursive=True)))

    def _listed(self, path: str) -> Entry:
        """A broken link is an error only if it is read."""
        return self.entry(path) or Entry(path, False, None)

    def real_path(self, path: PathLike) -> str:
        return os.path.realpath(path)

    def identity(self, path: PathLike) -> Identity:
        """A bind mount, a hard link, or a disk that ignores letter case gives one file several
        real paths. So files are compared by device and inode."""
        try:
            status = os.stat(path)
        except OSError:
            folder, name = os.path.split(os.path.realpath(path))
            return (*self.identity(folder), name) if name else (folder,)
        return status.st_dev, status.st_ino

    def stamp(self, path: PathLike) -> Stamp:
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def open(self, path: PathLike) -> IO[bytes]:
        return open(path, "rb")

    @contextlib.contextmanager
    def writing(self, path: PathLike) -> Iterator[IO[bytes]]:
        if path == "-":
            sys.stdout.flush()
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif (descriptor := descriptor_of(path)) is not None:
            with open(descriptor, "wb", closefd=False) as stream:
                yield stream
        elif os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as pipe_or_device:
                yield pipe_or_device
        else:
            with _replacing(Path(os.path.realpath(path))) as file:
                yield file

    @contextlib.contextmanager
    def exclusive(self, path: PathLike) -> Iterator[None]:
        """The system releases the lock however the process ends. Pipes and devices have none."""
        target = Path(os.path.realpath(path))
        is_device = os.path.exists(target) and not (target.is_file() or target.is_dir())
        if sys.platform == "win32" or is_device or descriptor_of(path) is not None:
            yield
            return
        # A file is replaced as a whole, which would lose a lock on the file itself.
        lock = (
            target / ".streamscale.lock"
            if target.is_dir()
            else target.with_name(f".{target.name[:200]}.lock")
        )
        try:
            descriptor = _locked(lock, path)
        except FileError:
            raise
        except OSError as error:
            raise file_error("write", path, error) from None
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # It may belong to another user.
                lock.unlink()
            os.close(descriptor)

    def make_folder(self, path: PathLike) -> None:
        os.makedirs(path, exist_ok=True)

    def remove_drafts(self, paths: Iterable[PathLike]) -> None:
        names: dict[Path, set[str]] = {}
        for target in (Path(os.path.realpath(path)) for path in paths if path != "-"):
            names.setdefault(target.parent, set()).add(target.name[:50])
        for folder, targets in names.items():
            with contextlib.suppress(OSError):
                for name in os.listdir(folder):
                    if (draft := _DRAFT(name)) and draft[1] in targets:
                        os.unlink(folder / name)


def descriptor_of(path: PathLike) -> int | None:
    """Return the number of the open stream that a path such as /dev/stdout stands for, if any.

    The stream may lead to a file that the shell has opened to append, which must not be replaced.
    """
    if (name := os.fspath(path)) == "-":
        return 1
    for _ in range(_MOST_LINKS):
        folder, last = os.path.split(name)
        if last.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(last)
        if not os.path.islink(name):
            break
        name = os.path.join(folder, os.readlink(name))
    return None


@contextlib.contextmanager
def _replacing(target: Path) -> Iterator[IO[bytes]]:
    draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(6)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # Not every system can sync a folder.
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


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
