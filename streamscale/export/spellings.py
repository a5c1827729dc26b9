"""How SQL and ONNX recognise a category, though they cannot run the code that makes its label."""

import itertools
import re
from collections.abc import Iterable

from streamscale.errors import DataError, brief, listing
from streamscale.export.plan import TextColumn
from streamscale.table.text_labels import LONGEST_LABEL

MISSING = ""  # No label is empty, so this can stand for a missing one.
# These are the characters that `str.strip` removes.
WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))

is_number = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?").fullmatch
_is_date = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}").fullmatch
_is_timestamp = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}:[0-9]{2}").fullmatch
_is_fine_time = re.compile(r"([0-9-]{10} )?[0-9]{2}:[0-9]{2}:[0-9]{2}[.+][0-9:+]+").fullmatch
_is_duration = re.compile(
    r"(-?[0-9]+ days?, [0-9]{1,2}|[0-9]):[0-9]{2}:[0-9]{2}(\.[0-9]+)?"
).fullmatch
_has_raw_bytes = re.compile(r"\\x[89a-f][0-9a-f]").search
_is_shortened = re.compile(r"(?s).*\.\.\.[0-9a-f]{16}").fullmatch


def aliases_of(column: TextColumn, target: str) -> dict[str, str]:
    """Return the other texts that engines write for a column's labels, each with its label."""
    aliases: dict[str, str] = {}
    for label in column.labels:
        _refuse_unmatchable(label, column, target)
        aliases |= dict.fromkeys(_other_spellings(label), label)
    for word in sorted(column.missing_words):
        aliases |= dict.fromkeys([word, *_other_spellings(word)], MISSING)
    if set(column.labels) <= {"true", "false"}:  # SQLite has no other booleans.
        aliases |= {"1": "true", "0": "false"}
    return aliases


def _other_spellings(label: str) -> Iterable[str]:
    if label in ("true", "false"):
        return label.title(), label.upper()
    if _is_date(label):
        return f"{label} 00:00:00", f"{label}T00:00:00"
    if _is_timestamp(label):
        return [label.replace(" ", "T")]
    if label == "0":
        return ["-0"]
    if is_number(label) and not 1e-4 <= abs(float(label)) < 1e15:
        from numpy import format_float_scientific

        return {format_float_scientific(float(label), trim=trim) for trim in "-0"}  # type: ignore[arg-type]
    return ()


def _refuse_unmatchable(label: str, column: TextColumn, target: str) -> None:
    if len(label) == LONGEST_LABEL and _is_shortened(label):
        reason = f"it has more than {LONGEST_LABEL} characters, so only its start was kept"
    elif _is_duration(label) or _has_raw_bytes(label):
        reason = "each engine writes durations and bytes in its own way"
    elif _is_fine_time(label):
        reason = "each engine writes time zones and fractions of a second in its own way"
    else:
        return
    raise DataError(
        f"{target} cannot recognise the category {brief.repr(label)} of column {column.name!r}: "
        f"{reason}. Export to Python, or fit without that column"
    )


def refuse_unwritable(text: str, target: str) -> None:
    if re.search("[\0\ud800-\udfff]", text):
        raise DataError(
            f"{target} cannot hold the text {brief.repr(text)}, which has a NUL character or is "
            "not valid Unicode. Export to Python, or clean the text and fit again"
        )


def refuse_confusable(names: Iterable[tuple[str, object]], target: str, reason: str) -> None:
    """`names` has pairs of what the target makes of a name, and the name."""
    for _, alike in itertools.groupby(sorted(names, key=lambda pair: pair[0]), lambda p: p[0]):
        if len(pairs := list(alike)) > 1:
            raise DataError(
                f"{target} would confuse the columns {listing(name for _, name in pairs)}: "
                f"{reason}. Rename one and fit again, or export to Python"
            )
