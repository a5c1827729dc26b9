"""Formats counts, flags and column names for messages, tables and plots."""

import shlex
import unicodedata


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_value(flag: str, text: str) -> str:
    """Return a flag and its value, quoted for a shell. A long or unprintable value is left out."""
    return f"{flag} {shlex.quote(text)}" if text.isprintable() and len(text) <= 40 else flag


def escaped(char: str) -> str:
    return char.encode("unicode_escape").decode()


def printable(name: object) -> str:
    """Return a user's text without the control characters that a screen would act on."""
    return "".join(char if char.isprintable() else escaped(char) for char in str(name))


def width_of(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)
