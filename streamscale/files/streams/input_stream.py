"""Opens a file or standard input as a stream of UTF-8 bytes, unpacked if need be."""

import codecs
import io
import lzma
import os
import select
import sys
import time
import zipfile
import zlib
from contextlib import ExitStack, suppress
from typing import Any, Protocol

import pyarrow as pa

from streamscale import stores
from streamscale.errors import DataError, StreamscaleError, file_error, listing
from streamscale.files.locations import formats
from streamscale.files.locations.data_file import DataFile
from streamscale.files.options import Options
from streamscale.stores.base import StoreError, is_url

_MOST_UNBOUNDED_BYTES = 100 << 20
# A live pipe has this long to fill the sample that shows its layout, and then each later block.
_FIRST_LOOK_SECONDS, _BLOCK_SECONDS = 1.0, 0.05
_READ_ERRORS = OSError, EOFError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, pa.ArrowException


class Text(Protocol):
    name: str
    has_paused: bool  # The next read may wait for long, so no row should be held back for it.

    def read(self, size: int) -> bytes:
        """Return about `size` bytes of UTF-8, and none only at the end."""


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


class InputStream:
    """`format` is "csv", "jsonl", "parquet" or "excel". `file` has the bytes as they are stored."""

    def __init__(self, data_file: DataFile, options: Options) -> None:
        self.data_file, self.name = data_file, str(data_file)
        self.compression: str | None = None
        self.has_paused = self._is_live = False
        self._encoding, self._n_unpacked, self._opened = options.encoding, 0, ExitStack()
        self._decoder: codecs.IncrementalDecoder | None = None
        try:
            self._open(options)
        except BaseException as error:
            with self._opened:
                if isinstance(error, _READ_ERRORS) and not isinstance(error, StreamscaleError):
                    raise self._failure(error) from None
                raise

    def _open(self, options: Options) -> None:
        path, copy, own = self.data_file.path, self.data_file.copy, self._opened.enter_context
        if copy is not None:
            os.lseek(copy, 0, os.SEEK_SET)
            self.file: Any = own(open(copy, "rb", closefd=False))  # noqa: SIM115
        else:
            self.file = sys.stdin.buffer if path == "-" else own(stores.open_to_read(path))
        stream = self.file if self.file.seekable() else io.BufferedReader(_Pipe(self.file))
        self.compression = formats.compression_of(stream.peek(formats.SIGNATURE_BYTES))
        name = self.data_file.given
        if self.compression == "zip":
            if (member := self._table_in_zip()) is None:
                self.format, self.compression, self._stream = "excel", None, stream
                self.file.seek(0)
                return
            name, stream = member.name, own(io.BufferedReader(own(member)))
        elif self.compression:
            stream = own(io.BufferedReader(_unpacked(stream, self.compression)))
        start = stream.peek(formats.SIGNATURE_BYTES)
        self.has_byte_order_mark = start.startswith(codecs.BOM_UTF8)
        by_name = formats.format_and_compression(name)[0]
        by_start = "parquet" if formats.is_parquet(start) else None
        # Many programs export plain text under a workbook's name.
        self.format = options.format or by_start or (by_name != "excel" and by_name) or "csv"
        if foreign := formats.foreign_format(start, bool(options.format or options.delimiter)):
            raise DataError(f"{self.name} is {foreign}")
        if self.compression and formats.compression_of(start):
            raise DataError(f"{self.name} holds a workbook or another archive; unpack it first")
        if options.encoding and codecs.lookup(options.encoding).name != "utf-8":
            self._decoder = codecs.getincrementaldecoder(options.encoding)()
        # An archive comes in blocks, and a footer shows only at the end.
        self._is_live = self.data_file.is_live and not (self.compression or options.skip_footer)
        self._first_look_end = time.monotonic() + _FIRST_LOOK_SECONDS
        self._stream = stream

    def _table_in_zip(self) -> Any:
        """Return the archive's only file, opened, or None if the archive is a workbook."""
        if not self.file.seekable():
            raise DataError(f"{self.name}: a workbook or a zip archive must be a file, not a pipe")
        archive = self._opened.enter_context(zipfile.ZipFile(self.file))
        names = [name for name in archive.namelist() if not name.endswith("/")]
        if "xl/workbook.xml" in names:
            return None
        if "xl/workbook.bin" in names or {"mimetype", "content.xml"} <= set(names):
            raise DataError(f"{self.name} is an .xlsb or .ods workbook; save it as .xlsx or as CSV")
        names = [name for name in names if not os.path.basename(name).startswith(".")]
        if len(names) != 1:
            raise DataError(
                f"{self.name} is a zip archive of {listing(names) or 'nothing'}, but it must hold "
                "exactly one table; unpack it, and name the files or the folder"
            )
        # Python unpacks bzip2 and LZMA in a zip archive without a bound on the memory.
        member = archive.getinfo(names[0])
        is_bounded = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not is_bounded and member.file_size > _MOST_UNBOUNDED_BYTES:
            raise DataError(
                f"{self.name} holds more than {_MOST_UNBOUNDED_BYTES >> 20} MB, which is the limit "
                "for its method of packing; unpack it first"
            )
        try:
            return archive.open(names[0])
        except RuntimeError as error:  # It has a password, or a method that Python lacks.
            raise DataError(f"{self.name}: {error}; unpack it first") from None

    def for_arrow(self) -> Any:
        """Return `file`, if possible as one of Arrow's own, which it reads without Python."""
        if self.data_file.copy is not None or self.data_file.path == "-":
            return self.file
        if is_url(self.data_file):
            return self.file.raw.file_for_arrow() or self.file
        return self._opened.enter_context(pa.OSFile(os.fsencode(self.data_file.path)))

    def read(self, size: int) -> bytes:
        try:
            data: bytes = self._arrived(size) if self._is_live else self._stream.read(size)
            text = data if self._decoder is None else self._decoder.decode(data, not data).encode()
        except UnicodeError as error:
            raise DataError(
                f"{self.name} is not {self._encoding} text ({getattr(error, 'reason', error)}); "
                "name the right one with --encoding"
            ) from None
        except _READ_ERRORS as error:
            raise self._failure(error) from None
        self._n_unpacked += len(data)
        return self.read(size) if data and not text else text  # Half a character is not the end.

    def _arrived(self, size: int) -> bytes:
        """Wait for the first byte as long as it takes, but only briefly for the others."""
        pieces = [self._stream.read1(size)]
        deadline = max(time.monotonic() + _BLOCK_SECONDS, self._first_look_end)
        self.has_paused = False
        while pieces[-1]:
            size -= len(pieces[-1])
            self.has_paused = not _has_more(self.file, deadline - time.monotonic())
            if self.has_paused or size <= 0:
                break
            pieces.append(self._stream.read1(size))
        return b"".join(pieces)

    def _failure(self, error: Any) -> Exception:
        if isinstance(error, MemoryError | StreamscaleError):  # The first may be Arrow's too.
            return error
        if not self.compression or isinstance(error, StoreError):
            return file_error("read", self.name, error)
        place = "" if self.file.closed else f", at or before byte {self.bytes_read():,}"
        return DataError(
            f"{self.name}: the {self.compression} archive is damaged or cut off{place} ({error})"
        )

    def bytes_read(self) -> int:
        """Return how far into the stored file reading has come."""
        return int(self.file.tell()) if self.file.seekable() else self._n_unpacked

    def close(self) -> None:
        with suppress(OSError):
            self._opened.close()


def _has_more(pipe: Any, seconds: float) -> bool:
    """Tell whether more bytes, or the end, come within some time."""
    try:
        return seconds > 0 and bool(select.select([pipe], [], [], seconds)[0])
    except (OSError, ValueError):  # Windows cannot wait for a pipe.
        return False


def _unpacked(stream: Any, compression: str) -> Any:
    if compression == "xz":
        return _XzStreams(stream)
    codec = "bz2" if compression == "bzip2" else compression
    return pa.CompressedInputStream(pa.PythonFile(stream, "r"), codec)


class _XzStreams(io.RawIOBase):
    """Python's own reader ends without an error at the padding between two streams."""

    def __init__(self, packed: Any) -> None:
        self._packed, self._stream = packed, lzma.LZMADecompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        text = b""
        while not text:
            data = b""
            if self._stream.eof:
                data = self._stream.unused_data.lstrip(b"\0")
                while not data:
                    if not (more := self._packed.read(1 << 16)):
                        return 0
                    data = more.lstrip(b"\0")
                self._stream = lzma.LZMADecompressor()
            elif self._stream.needs_input and not (data := self._packed.read(1 << 16)):
                raise EOFError("it ends inside a stream")
            text = self._stream.decompress(data, len(buffer))
        buffer[: len(text)] = text
        return len(text)
