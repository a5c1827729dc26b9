"""One bucket of S3, Google Cloud Storage or Azure, through `pyarrow.fs`.

A URL is taken as it is written, without percent-escapes, as the stores' own tools take it.
"""

import contextlib
import errno
import fnmatch
import functools
import glob
import hashlib
import io
import os
import posixpath
import re
import secrets
from collections.abc import Iterator
from typing import IO, Any

from pyarrow import fs

from streamscale.errors import FileError, MissingFileError, SettingsError
from streamscale.stores.base import (
    Entry,
    Identity,
    PathLike,
    Stamp,
    Store,
    StoreError,
    changed_error,
    trying_to,
)
from streamscale.stores.clients import client_for, explained
from streamscale.stores.transfers import Download, Upload

_SCHEMES = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "abfs": "abfs", "abfss": "abfs"}
_PARTS = re.compile(r"([^:]+)://?([^/]*)/?(.*)", re.DOTALL)
# A password before the bucket, or a query. A question mark alone is a wildcard, or part of a key.
_HAS_CREDENTIALS = re.compile(
    r"[^:]+://?([^/]*:[^@]*@|.*\?(.*&)?[\w-]*(key|secret|token|sig|signature|override|region)=)",
    re.DOTALL | re.IGNORECASE,
).match


def store_for(url: str) -> "ObjectStore":
    """These errors do not repeat the URL, since it may hold a password or a token."""
    scheme, bucket, _ = _parts_of(url)
    if scheme.lower() not in _SCHEMES:
        raise SettingsError(
            f"cannot use a URL that starts with {scheme}://; give a path, or a URL that starts "
            "with s3://, gs:// or abfs://"
        )
    if _HAS_CREDENTIALS(url):
        raise SettingsError(
            "a URL cannot hold credentials or settings; give those in the store's own environment "
            "variables, such as AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL"
        )
    if not bucket or glob.has_magic(bucket):
        raise SettingsError(f"a URL must name one bucket, as in {scheme}://bucket/data.csv")
    return _store(f"{_SCHEMES[scheme.lower()]}://{bucket}")


def _parts_of(url: PathLike) -> tuple[str, ...]:
    """Return the scheme, the bucket and the key."""
    return _PARTS.match(os.fspath(url)).groups()  # type: ignore[union-attr]


class ObjectStore(Store):
    def __init__(self, root: str) -> None:
        self._root = root
        self._claims: dict[str, Stamp | None] = {}  # How outputs were when their runs began.

    def _place(self, path: PathLike) -> tuple[Any, str]:
        """Return Arrow's file system, and its name for a path."""
        client, bucket = client_for(self._root)
        return client, f"{bucket}/{_parts_of(path)[2]}".strip("/")

    def entry(self, path: PathLike) -> Entry | None:
        given = os.fspath(path)
        with trying_to("reach", path):
            with explained():
                client, key = self._place(path)
                info = client.get_file_info(key)
            # Some programs mark a folder with an empty object of its name.
            may_be_folder = info.is_file and (given.endswith("/") or not info.size)
            if may_be_folder and self.entries(given):
                return Entry(given, True, None)
        if info.type != fs.FileType.NotFound:
            return _entry(given, info)
        with contextlib.suppress(StoreError), explained():  # Rights may end at a folder.
            if client.get_file_info(key.split("/")[0]).type == fs.FileType.NotFound:
                raise MissingFileError(f"cannot reach {path}: its bucket does not exist")
        return None

    def entries(self, folder: str) -> list[Entry]:
        with explained():
            client, key = self._place(folder)
            infos = client.get_file_info(fs.FileSelector(key, allow_not_found=True))
        if any(info.path != posixpath.join(key, info.base_name) for info in infos):
            raise StoreError("it holds a key with two slashes in a row, which cannot be read")
        return [_entry(posixpath.join(folder, info.base_name), info) for info in infos]

    def matches(self, pattern: str) -> list[Entry]:
        """Only the folders that the pattern leads through are listed."""
        if not glob.has_magic(pattern):
            return []
        base = posixpath.dirname(re.split(r"[*?[]", pattern)[0])
        found = self._matches(Entry(base, True, None), pattern[len(base) :].strip("/").split("/"))
        return [one for one in dict.fromkeys(found) if one.is_folder or pattern[-1] != "/"]

    def _matches(self, entry: Entry, names: list[str]) -> Iterator[Entry]:
        if not names:
            yield entry
        elif entry.is_folder and names[0] == "**":
            yield from self._matches(entry, names[1:])
            for one in self._named(entry, "*"):
                yield from self._matches(one, names if one.is_folder else names[1:])
        elif entry.is_folder:
            for one in self._named(entry, names[0]):
                yield from self._matches(one, names[1:])

    def _named(self, folder: Entry, pattern: str) -> Iterator[Entry]:
        """As in a shell, a wildcard matches no hidden name."""
        for entry in self.entries(folder.path):
            name = posixpath.basename(entry.path)
            if fnmatch.fnmatchcase(name, pattern) and (name[0] != "." or pattern[0] == "."):
                yield entry

    def real_path(self, path: PathLike) -> str:
        return f"{self._root}/{_parts_of(path)[2]}".rstrip("/")

    def identity(self, path: PathLike) -> Identity:
        return (self.real_path(path),)

    def _opened(self, path: PathLike) -> Any:
        with explained():
            client, key = self._place(path)
            return client.open_input_file(key)

    def stamp(self, path: PathLike) -> Stamp:
        with self._opened(path) as file:
            return _stamp_of(file)

    def open(self, path: PathLike) -> IO[bytes]:
        stamp = _stamp_of(file := self._opened(path))

        def check_unchanged() -> None:
            if self.stamp(path) != stamp:
                raise changed_error(path)

        return io.BufferedReader(Download(file, check_unchanged))

    @contextlib.contextmanager
    def writing(self, path: PathLike) -> Iterator[IO[bytes]]:
        with explained():
            client, key = self._place(path)
        is_azure = self._root.startswith("abfs")
        with _through_draft(client, key) if is_azure else contextlib.nullcontext(key) as written:
            with explained():
                upload: Any = Upload(client.open_output_stream(written, compression=None))
            with upload:
                yield upload
                self._refuse_if_overtaken(path)
                upload.complete()

    @contextlib.contextmanager
    def exclusive(self, path: PathLike) -> Iterator[None]:
        """There is no lock, so the run that ends second finds the output changed, and stops."""
        if (name := self.real_path(path)) in self._claims:
            raise FileError(f"another run is writing {path}; repeat this one when that has ended")
        self._claims[name] = self._stamp_if_any(path)
        try:
            yield
        finally:
            del self._claims[name]

    def _stamp_if_any(self, path: PathLike) -> Stamp | None:
        return None if (entry := self.entry(path)) is None or entry.is_folder else self.stamp(path)

    def _refuse_if_overtaken(self, path: PathLike) -> None:
        name = self.real_path(path)
        if name in self._claims and self._claims[name] != self._stamp_if_any(path):
            raise OSError(errno.EBUSY, "another run has written it meanwhile; repeat this one")


_store = functools.cache(ObjectStore)


@contextlib.contextmanager
def _through_draft(client: Any, key: str) -> Iterator[str]:
    """On Azure, Arrow empties an object as it opens it."""
    draft = f"{posixpath.dirname(key)}/.{secrets.token_hex(6)}.tmp"
    try:
        yield draft
        with explained():
            client.copy_file(draft, key)
    finally:
        with contextlib.suppress(OSError):
            client.delete_file(draft)


def _entry(path: str, info: Any) -> Entry:
    is_folder = info.type == fs.FileType.Directory
    return Entry(path, is_folder, None if is_folder else info.size)


def _stamp_of(file: Any) -> Stamp:
    """An object's time has only whole seconds, and starts anew if it is moved. So it is left out,
    and the object's tag or its generation tells a change."""
    facts = {key.lower(): value for key, value in file.metadata().items()}
    version = b"".join(facts.get(key, b"") for key in ("etag", "generation"))
    return file.size(), 0, int(hashlib.sha256(version).hexdigest()[:12], 16)
