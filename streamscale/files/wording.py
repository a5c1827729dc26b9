"""Phrases that the notes and errors about files share."""

import shlex


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_value(flag: str, text: str) -> str:
    """Return a flag that is safe to paste into a shell, without a value that is unfit to show."""
    return f"{flag} {shlex.quote(text)}" if text.isprintable() and len(text) <= 40 else flag
