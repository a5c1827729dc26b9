"""The saved format."""

import base64
import contextlib
import datetime
import json
import math
import os
import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale.errors import DataError, SettingsError, brief, file_error
from streamscale.lazy import LazyNames
from streamscale.stores import atomic_write, open_to_read, size_of
from streamscale.stores.base import PathLike, trying_to

FORMAT = "streamscale"
VERSION = 2
MOST_ROWS = 2**53  # Counts are also kept as floats, which are exact up to here.

_LONGEST_PIECE = 1 << 16  # A longer list is written in pieces.
_LONGEST_UNPACKED = 256
_PACKED_TYPES = "<f8", "<i8"
_LONGEST_TAIL = 1 << 20

Document = dict[str, Any]


def _check_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike) or path == "":
        raise SettingsError(
            f"path must name a file, got {brief.repr(path)}; to_dict and from_dict need none"
        )


def write_document(path: PathLike, document: Document, *, packs: bool = False) -> None:
    """If it `packs`, long arrays are written as base64, which is many times as fast as digits."""
    _check_path(path)
    with atomic_write(path) as file:
        pieces = as_text(document, packs=packs)
        file.writelines(piece.encode(errors="backslashreplace") for piece in pieces)
        file.write(b"\n")


def read_last_member(path: PathLike, key: str) -> Any:
    """Return the value of a document's last key from the end of the file alone, or None if the
    file does not end as `write_document` would have ended it."""
    with contextlib.suppress(OSError, ValueError, RecursionError), open(path, "rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _LONGEST_TAIL, 0))
        _, start, rest = file.read().rpartition(f"\n  {_dumps(key)}: ".encode())
        return json.loads(b"{" + start + rest)[key] if start else None
    return None


def read_document(path: PathLike) -> Any:
    _check_path(path)
    try:
        opened = contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open_to_read(path)
        with opened as file:
            # A data file given by mistake may be far larger than memory.
            start = file.read(4096)
            if b"{" not in start[:64]:
                raise DataError("it does not start like JSON")
            return json.loads(start + file.read())
    except SettingsError:
        raise
    except OSError as error:
        raise file_error("read", path, error) from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is damaged, or is not a saved scaler or model: {error}") from None


def is_saved(path: str) -> bool:
    """Tell a saved scaler or model from a data file by how it starts."""
    if not size_of(path):
        return False  # Looking would use up a pipe's data.
    with trying_to("read", path), open_to_read(path) as file:
        return b"".join(file.read(64).split()).startswith(b'{"format":"%b"' % FORMAT.encode())


def as_text(value: object, indent: str = "", *, packs: bool = False) -> Iterator[str]:
    """Yield strict JSON with a line for each key, and each list of plain values on one line.

    It comes in pieces, so that a large document is never in memory as text.
    """
    if isinstance(value, dict) and value:
        brackets = "{}"
        members = [(f"{_dumps(key)}: ", item) for key, item in value.items()]
    elif isinstance(value, list) and value and isinstance(value[0], list | dict | np.ndarray):
        brackets, members = "[]", [("", item) for item in value]
    elif (
        packs
        and isinstance(value, np.ndarray)
        and value.ndim == 1
        and len(value) > _LONGEST_UNPACKED
    ):
        kind, step = value.dtype.newbyteorder("<"), 3 * _LONGEST_PIECE  # So no piece is padded.
        yield f'{{"dtype": "{kind.str}", "base64": "'
        for start in range(0, len(value), step):
            yield base64.b64encode(value[start : start + step].astype(kind).data).decode()
        yield '"}'
        return
    elif isinstance(value, list | np.ndarray | LazyNames) and len(value) > _LONGEST_PIECE:
        names = iter(value) if isinstance(value, LazyNames) else None  # Slicing those is slow.
        for start in range(0, len(value), size := _LONGEST_PIECE):
            piece = list(islice(names, size)) if names else value[start : start + size]
            yield (", " if start else "[") + _dumps(piece)[1:-1]
        yield "]"
        return
    else:
        yield _dumps(value)
        return
    for index, (key, item) in enumerate(members):
        yield f"{',' if index else brackets[0]}\n{indent}  {key}"
        yield from as_text(item, indent + "  ", packs=packs)
    yield f"\n{indent}{brackets[1]}"


def _dumps(value: object) -> str:
    return json.dumps(value, allow_nan=False, ensure_ascii=False, default=encode)


def encode(value: Any, *, keep_arrays: bool = False) -> Any:
    """Return `value` in JSON's types. A tuple or a timedelta is tagged, so that it returns as one.

    With `keep_arrays`, arrays of numbers and lists of texts stay as they are, to save memory.
    """
    if isinstance(value, np.ndarray) and value.dtype in (np.float64, np.int64):
        if keep_arrays:
            return value
        is_finite = np.isfinite(value)
        return (value if is_finite.all() else np.where(is_finite, value, None)).tolist()  # type: ignore[call-overload]
    if isinstance(value, np.timedelta64):
        value = value.astype("timedelta64[us]").item()
    if isinstance(value, datetime.timedelta):
        return {"timedelta_us": value // datetime.timedelta(microseconds=1)}
    if isinstance(value, np.bool_ | np.integer | np.floating | np.str_):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, tuple):
        return {"tuple": [encode(item, keep_arrays=keep_arrays) for item in value]}
    if isinstance(value, Mapping):
        return {key: encode(item, keep_arrays=keep_arrays) for key, item in value.items()}
    if isinstance(value, list) and set(map(type, value)) <= {str}:  # There may be a million.
        return value if keep_arrays else list(value)
    if isinstance(value, LazyNames):
        is_kept = keep_arrays and set(map(type, value)) <= {str}
        return value if is_kept else encode(list(value))
    if isinstance(value, list | np.ndarray):
        return [encode(item, keep_arrays=keep_arrays) for item in value]
    raise DataError(
        f"cannot save {brief.repr(value)}: names and labels must be text, finite numbers, "
        "booleans or tuples of those"
    )


def decode(value: Any) -> Any:
    if isinstance(value, dict):
        if value.keys() == {"tuple"}:
            return tuple(map(decode, value["tuple"]))
        if value.keys() == {"timedelta_us"}:
            return datetime.timedelta(microseconds=value["timedelta_us"])
        if value.keys() == {"dtype", "base64"} and value["dtype"] in _PACKED_TYPES:
            packed = np.frombuffer(base64.b64decode(value["base64"], validate=True), value["dtype"])
            return packed.astype(packed.dtype.newbyteorder("="))
        return {key: decode(item) for key, item in value.items()}
    is_nested = isinstance(value, list) and not {dict, list}.isdisjoint(map(type, value))
    return list(map(decode, value)) if is_nested else value


def saved_floats(
    saved: Document, key: str, length: int | None, *, null: float | None = None
) -> NDArray[np.float64]:
    """Return a saved list of finite numbers. Where `null` is given, it replaces JSON's."""
    return checked_floats(saved[key], key, length, null=null)


def checked_floats(
    values: Any, what: str, length: int | None, *, null: float | None = None
) -> NDArray[np.float64]:
    if not isinstance(values, np.ndarray):
        require(
            isinstance(values, list) and set(map(type, values)) <= {int, float, type(None)},
            f"{what} is not a list of numbers",
        )
    floats = np.array(values, dtype=np.float64)
    require(length is None or len(floats) == length, f"{what} has the wrong length")
    are_null = ~np.isfinite(floats)
    require(null is not None or not are_null.any(), f"{what} has a null")
    floats[are_null] = null
    return floats


def saved_counts(saved: Document, key: str, length: int) -> NDArray[np.int64]:
    counts = saved_floats(saved, key, length)
    require(((counts % 1 == 0) & (counts >= 0) & (counts <= MOST_ROWS)).all(), f"{key} is no count")
    return counts.astype(np.int64)


def saved_count(saved: Document, key: str, most: int = MOST_ROWS) -> int:
    count = saved[key]
    require(type(count) is int and 0 <= count <= most, f"{key} is not a count")
    return int(count)


def require(condition: object, problem: str) -> None:
    if not condition:
        raise DataError(problem)
