"""How SQL and ONNX recognise a category, though they cannot run the code that makes its label."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from streamscale.errors import DataError, brief, listing
from streamscale.export.parts import TextColumn
from streamscale.table.text_labels import LONGEST_LABEL

MISSING = ""  # No label is empty, so this can stand for a missing one.
NOT_COMPOSED = "has an unknown text that may not be in Unicode's composed form (NFC); compose it"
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
    for word in sorted(column.rule.missing_words):
        aliases |= dict.fromkeys([word, *_other_spellings(word)], MISSING)
        if not column.is_encoded:
            _refuse_unmatchable(word, column, target)
            times = [text for text in (word, *_other_spellings(word)) if ":" in text]
            aliases |= {f"{text}.{'0' * n}": MISSING for text in times for n in range(1, 10)}
    # SQLite has no other booleans.
    takes_digits = column.is_encoded or (target == "sqlite" and column.labels)
    if takes_digits and set(column.labels) <= {"true", "false"}:
        aliases |= {"1": "true", "0": "false"}
    return aliases


class OtherForms(NamedTuple):
    """What a target needs for a column's labels if it cannot compose Unicode."""

    aliases: dict[str, str]  # The decomposed form of each label that has one.
    # Any further form of a label has one of these, so an unknown text that has one is refused.
    characters: str


def other_forms(column: TextColumn) -> OtherForms:
    if column.rule.is_old:
        return OtherForms({}, "")
    own = {label: label for label in column.labels}
    own |= dict.fromkeys(sorted(column.rule.missing_words), MISSING)
    aliases = {other: own[text] for text in own if (other := _decomposed(text)) != text}
    written = set("".join(own))
    found = {mark for one in written for mark in _decomposed(one)[1:]}
    for text in itertools.filterfalse(str.isascii, map(_decomposed, own)):
        for pair in itertools.pairwise(text):  # Two marks on one letter can change places.
            found.update(pair if all(map(unicodedata.combining, pair)) else ())
    parts = set(_decomposed("".join(written)))
    found.update(one for one in _never_composed() if parts.issuperset(_decomposed(one)))
    return OtherForms(aliases, "".join(sorted(found)))


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text)


@functools.cache
def _never_composed() -> list[str]:
    """Return the characters that composing replaces, as it replaces the kelvin sign by a K."""
    characters = map(chr, range(0x30000))  # There is none beyond these.
    return [one for one in characters if not unicodedata.is_normalized("NFC", one)]


def _other_spellings(label: str) -> Iterable[str]:
    if label in ("true", "false"):
        return label.title(), label.upper()
    if _is_date(label):
        return f"{label} 00:00:00", f"{label}T00:00:00"
    if _is_timestamp(label):
        return [label.replace(" ", "T")]
    if label == "0":
        return ["-0"]
    is_padded = "." in label and label.endswith("0")  # No engine writes a float like that.
    if is_number(label) and not is_padded and not 1e-4 <= abs(float(label)) < 1e15:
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
