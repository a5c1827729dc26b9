"""The options for reading a file. Each option is also a flag of every command."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, TypedDict

from streamscale import settings
from streamscale.errors import SettingsError, listing

FORMATS = ("csv", "jsonl", "parquet")
_DELIMITERS = [chr(code) for code in range(1, 128) if chr(code) not in '"\r\n']


class Reading(TypedDict, total=False):
    """The keyword arguments that every file function takes."""

    delimiter: str | None
    decimal: str | None
    thousands: str | None
    encoding: str | None
    na: Sequence[str | float] | str | float
    skip_rows: int
    skip_footer: int
    header: bool | None
    no_header: bool
    skip_bad_rows: bool
    format: str | None


@dataclass(frozen=True)
class Options:
    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    na: tuple[str, ...] = ()
    skip_rows: int = 0
    skip_footer: int = 0
    header: bool | None = None
    skip_bad_rows: bool = False
    format: str | None = None

    @classmethod
    def of(cls, reading: Reading) -> Self:
        given: dict[str, Any] = dict(reading)
        if given.pop("no_header", False):
            given["header"] = False
        if unknown := given.keys() - {field.name for field in fields(cls)}:
            raise SettingsError(f"unknown argument {listing(sorted(unknown))}")
        given = {name: value for name, value in given.items() if value is not None}
        na = given.get("na", ())
        given["na"] = tuple(map(str, [na] if isinstance(na, str | int | float) else na))
        if given.get("delimiter") in ("tab", r"\t"):
            given["delimiter"] = "\t"
        return cls(**given)

    def __post_init__(self) -> None:
        given = self.delimiter
        if given is not None and given not in _DELIMITERS:
            raise SettingsError(f"--delimiter must be one ASCII character or 'tab', got {given!r}")
        if self.decimal is not None:
            settings.choice("--decimal", self.decimal, (".", ","))
        if self.thousands is not None:
            settings.choice("--thousands", self.thousands, (",", ".", " ", "'", "_"))
            if self.thousands == self.decimal:
                raise SettingsError("--decimal and --thousands must differ")
        if self.format is not None:
            settings.choice("--format", self.format, FORMATS)
        settings.whole("--skip-rows", self.skip_rows, 0)
        settings.whole("--skip-footer", self.skip_footer, 0, 1000)
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)
        except (LookupError, UnicodeError):
            raise SettingsError(f"--encoding {self.encoding!r} is not a text encoding") from None
