"""Opens a path or standard input as a stream of UTF-8 bytes, decompressed if need be."""

import codecs
import contextlib
import glob
import io
import os
import stat
import sys
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any, cast

import pyarrow as pa

from streamscale.errors import DataError, FileError, MissingFileError, SettingsError, file_error
from streamscale.files.options import Options
from streamscale.storage import PathLike

Paths = PathLike | Iterable[PathLike]

_COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}
_COMPRESSION_BY_START = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_FORMAT_BY_SUFFIX = {
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
}


def expand(data: Paths) -> list[str]:
    """Return the paths, with each glob pattern replaced by its matches in sorted order."""
    paths: list[str] = []
    for given in [data] if isinstance(data, str | os.PathLike) else data:
        if not isinstance(given, str | os.PathLike):
            raise SettingsError(f"the data must be paths, got a {type(data).__name__}")
        path = os.fspath(given)
        if path != "-" and os.path.isdir(path):
            raise FileError(f"cannot read {path}: it is a folder; name its files, or a glob")
        if path == "-" or os.path.exists(path):
            paths.append(path)
        elif matches := sorted(glob.glob(path, recursive=True)):
            paths += matches
        else:
            raise MissingFileError(f"cannot read {path}: no such file")
    if not paths or paths.count("-") > 1:
        raise SettingsError("give at least one file, and standard input at most once")
    return paths


def format_and_compression(path: PathLike) -> tuple[str | None, str | None]:
    """Return the format and the compression that a file's suffixes name, or None for each."""
    name = PurePath(os.fspath(path).lower())
    compression = _COMPRESSION_BY_SUFFIX.get(name.suffix)
    suffix = PurePath(name.stem).suffix if compression else name.suffix
    return _FORMAT_BY_SUFFIX.get(suffix), compression


def size_of(path: str) -> int | None:
    status = None if path == "-" else os.stat(path)
    return status.st_size if status and stat.S_ISREG(status.st_mode) else None


def total_size(paths: Iterable[str]) -> int | None:
    """Return the size of all the files in bytes, or None if one of them is a pipe."""
    sizes = [size_of(path) for path in paths]
    return None if None in sizes else sum(size or 0 for size in sizes)


class _Pipe(io.RawIOBase):
    """Returns after each read, so that Ctrl-C is seen without waiting for a buffer to fill."""

    def __init__(self, file: Any) -> None:
        self._file, self._has_ended = file, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = 0 if self._has_ended else int(self._file.readinto1(buffer))
        self._has_ended = not count  # A terminal would wait for another Ctrl-D.
        return count


class Source:
    def __init__(self, path: str, options: Options) -> None:
        self.name = "standard input" if path == "-" else path
        self._is_owned = path != "-"
        try:
            self.file: Any = open(path, "rb") if self._is_owned else sys.stdin.buffer  # noqa: SIM115
            self._stream: Any = (
                self.file if self.file.seekable() else io.BufferedReader(_Pipe(self.file))
            )
            start = cast(io.BufferedReader, self._stream).peek(8)
        except OSError as error:
            raise file_error("read", self.name, error) from None
        found = [kind for magic, kind in _COMPRESSION_BY_START.items() if start.startswith(magic)]
        self.compression = found[0] if found else None
        # The fifth byte starts Parquet's first record, and tells it from a column named PAR1.
        by_start = "parquet" if start.startswith(b"PAR1\x15") else None
        self.format = options.format or by_start or format_and_compression(path)[0] or "csv"
        if self.compression:
            self._stream = pa.CompressedInputStream(pa.PythonFile(self._stream, "r"), found[0])
        self._encoding = options.encoding
        if options.encoding and codecs.lookup(options.encoding).name != "utf-8":
            self._stream = io.TextIOWrapper(self._stream, options.encoding, newline="")
        self._bytes_read = 0
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            self.close()
            raise DataError(f"{self.name} is a workbook or a zip archive; save the table as CSV")
        if start.startswith((b"\xfd7zXZ", b"BZh91AY")):
            self.close()
            raise DataError(
                f"{self.name} is an xz or bzip2 archive; unpack it, or use gzip or zstd"
            )

    def read(self, size: int) -> bytes:
        try:
            data: bytes | str = self._stream.read(size)
        except UnicodeError as error:
            raise DataError(
                f"{self.name} is not {self._encoding} text ({getattr(error, 'reason', error)}); "
                "name the right one with --encoding"
            ) from None
        except (OSError, pa.ArrowException) as error:
            if self.compression:
                raise DataError(
                    f"{self.name}: the {self.compression} archive is damaged or cut off, "
                    f"at or before byte {self.position():,} ({error})"
                ) from None
            raise file_error("read", self.name, error) from None
        self._bytes_read += len(data)
        return data.encode() if isinstance(data, str) else data

    def position(self) -> int:
        """Return how far into the stored file reading has come."""
        return int(self.file.tell()) if self.file.seekable() else self._bytes_read

    def close(self) -> None:
        if self._is_owned:
            with contextlib.suppress(OSError):
                self._stream.close()
            self.file.close()
