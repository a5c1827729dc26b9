"""Tells formats and compressions by the first bytes of a file, or by the end of its name."""

import os
import re
from pathlib import PurePath

from streamscale.stores.base import PathLike

SIGNATURE_BYTES = 512

COMPRESSION_BY_SUFFIX = {
    ".gz": "gzip",
    ".zst": "zstd",
    ".zstd": "zstd",
    ".bz2": "bzip2",
    ".xz": "xz",
    ".lz4": "lz4",
    ".zip": "zip",
}
_COMPRESSION_BY_START = {
    rb"\x1f\x8b": "gzip",
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": "zstd",  # The second is a skippable frame.
    rb"BZh[1-9](1AY&SY|\x17rE8P)": "bzip2",
    rb"\xfd7zXZ|\x5d\0\0.\0\xff{8}|\x5d\0\0\x80\0": "xz",
    rb"\x04\x22\x4d\x18": "lz4",
    rb"PK(\x03\x04|\x05\x06)": "zip",
}
_FORMAT_BY_SUFFIX = {
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm"], "excel"),
}

_CONVERT, _UNPACK = "convert it to CSV or Parquet", "unpack it, and name the folder"
_SAVE = "save it as .xlsx or as CSV"
# These are formats that are not read: how each starts, what it is, and what to do about it.
_FOREIGN = [
    (rb"ARROW1\0|FEA1.\0|\xff\xff\xff\xff", "a Feather or Arrow IPC file", _CONVERT),
    (rb"\x93NUMPY", "a NumPy file", _CONVERT),
    (rb"\x89HDF\r", "an HDF5 file", _CONVERT),
    (rb"SQLite format 3\0|.{8}DUCK.\0", "a database", "export the table as CSV or Parquet"),
    (rb"Obj\x01", "an Avro file", _CONVERT),
    (rb"ORC[\0-\x08\x0e-\x1f]|ORC..\0", "an ORC file", _CONVERT),
    (rb"\x80[\x02-\x05]", "a Python pickle", _CONVERT),
    (rb"\$FL[23]@|<stata_dta>|RD[XA][23]\n|X\n\0\0", "a file of SPSS, Stata or R", _CONVERT),
    (rb"%PDF-", "a PDF document", _CONVERT),
    (rb"\xd0\xcf\x11\xe0", "an .xls workbook, or one with a password", _SAVE),
    (rb".{257}ustar(\x0000|  \0)", "a tar archive", _UNPACK),
    (rb"7z\xbc\xaf|Rar!\x1a", "a 7z or RAR archive", _UNPACK),
]
_LABEL, _PAIR = rb"[-+]?[0-9.]++(?: qid:\d+)?", rb"(?: +\d+:[-+.\deE]++)"
_FOREIGN_TEXT = [
    (rb"(?i:(\s|%[^\n]*+)*+@relation\s)", "an ARFF file", _CONVERT),
    (
        rb"(#[^\n]*+\n|%b%b? *\r?\n)*%b%b{2}" % (_LABEL, _PAIR, _LABEL, _PAIR),
        "a LIBSVM file",
        _CONVERT,
    ),
    (rb"\s*<(\?xml|(?i:!doctype|html))", "an XML or HTML document", _CONVERT),
]
# These endings name no format, but tables of text often have them, as in `part-0001` or `a.txt`.
_TEXT_SUFFIX = re.compile(r"(\.(txt|dat|data|tab|[0-9]+))?")


def format_and_compression(path: PathLike) -> tuple[str | None, str | None]:
    """Return the format and the compression that a file's suffixes name, or None for each."""
    compression = COMPRESSION_BY_SUFFIX.get(PurePath(path).suffix.lower())
    return _FORMAT_BY_SUFFIX.get(suffix_of(path)), compression


def suffix_of(path: PathLike) -> str:
    """Return the suffix that names a file's format, such as `.csv` for `A.CSV.gz`."""
    name = PurePath(os.fspath(path).lower())
    return PurePath(name.stem).suffix if name.suffix in COMPRESSION_BY_SUFFIX else name.suffix


def may_be_text_table(path: PathLike) -> bool:
    return bool(_TEXT_SUFFIX.fullmatch(suffix_of(path)))


def compression_of(start: bytes) -> str | None:
    return next(
        (kind for sign, kind in _COMPRESSION_BY_START.items() if re.match(sign, start)), None
    )


def is_parquet(start: bytes) -> bool:
    # The fifth byte starts Parquet's first record, and tells it from a column named PAR1.
    return start.startswith(b"PAR1\x15")


def foreign_format(start: bytes, is_said_to_be_table: bool) -> str | None:
    """If a file has a format that is not read, return words for what it is and what to do."""
    for signature, name, remedy in _FOREIGN if is_said_to_be_table else _FOREIGN + _FOREIGN_TEXT:
        if re.match(signature, start, re.DOTALL):
            return f"{name}, which streamscale does not read; {remedy}"
    return None


def is_writable(path: PathLike, like: PathLike) -> bool:
    """Tell whether a name is a true one for the output of the input `like`."""
    kind, compression = format_and_compression(path)
    if kind == "excel" or compression == "zip" or (kind == "parquet" and compression):
        return False
    is_like_input = suffix_of(path) == suffix_of(like) != ".xls"
    return kind is not None or may_be_text_table(path) or is_like_input
