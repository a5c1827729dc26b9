"""The label of a category that is written as text.

Exported Python modules get a copy of these functions, so they may use only the standard library.
"""

import contextlib
import datetime
import hashlib
import re
import unicodedata
import zlib
from decimal import Decimal

LONGEST_LABEL = 256
HASH_FACTOR = 0x9E3779B1  # Saved models depend on it, so it must never change.

_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+][0-9]{1,2})?").fullmatch
_CLOCK = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?"
_TIME = re.compile(_CLOCK).fullmatch
_TIMESTAMP = re.compile(
    rf"[0-9]{{4}}(-[0-9]{{2}}){{2}}[ T]{_CLOCK}(Z|[-+][0-9:]{{2,5}})?"
).fullmatch


def label_of_text(text: str, *, is_number: bool = False, is_old: bool = False) -> str | None:
    """Return one spelling for each category: "7.0" and " 7" give "7". A blank text gives None.

    "3.10" stays as it is, unless the text stands for a typed number. With `is_old`, it follows the
    rule of format 1, which took any such text for a number, and did not compose Unicode.
    """
    is_plain = text.isascii() and (text.isalnum() or text.isidentifier())
    if is_plain and len(text) <= LONGEST_LABEL and text.lower() not in ("true", "false"):
        return text  # Most texts are, and need none of the slow checks.
    text = text.strip().replace("\N{NO-BREAK SPACE}", " ")  # Nobody can see the difference.
    text = text if is_old else unicodedata.normalize("NFC", text)
    if len(text) > LONGEST_LABEL:  # Otherwise free text could make the counts take any memory.
        digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
        return f"{text[: LONGEST_LABEL - 19]}...{digest}"
    if _NUMBER(text):
        digits = format(Decimal(text), "f")
        digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
        if is_number or is_old or text in (digits, f"{digits}.0") or "e" in text.lower():
            return "0" if digits == "-0" else digits
    if ":" in text:
        with contextlib.suppress(ValueError, OverflowError):  # It only looks like a time.
            return _label_of_time(text)
    return text.lower() if text.lower() in ("true", "false") else text or None


def _label_of_time(text: str) -> str:
    """Each library writes a time in its own way, and pandas leaves out that it is midnight."""
    if _TIME(text):
        return str(datetime.time.fromisoformat(text))
    if not _TIMESTAMP(text):
        return text
    moment = datetime.datetime.fromisoformat(text)
    if moment.tzinfo is not None:
        return str(moment.astimezone(datetime.UTC))
    return str(moment.date() if moment.time() == datetime.time() else moment)


def as_piece(label: str | None) -> str:
    """Return a label as it stands between the stars of a cross. A missing one is empty there."""
    return (label or "").replace("%", "%25").replace("*", "%2A")


def checksum_of(text: str) -> int:
    return zlib.crc32(text.encode("utf-8", "surrogatepass"))


def hash_of(label: str, seed: int) -> int:
    """Return 32 bits for a label, given the checksum of its column's name.

    It goes piece by piece, so the hash of a cross follows from the checksums of its columns. CRC-32
    is linear, and without the multiplication similar labels would collide in patterns.
    """
    for piece in label.split("*"):
        seed = (seed ^ checksum_of(piece)) * HASH_FACTOR & 0xFFFFFFFF
    return seed
