"""The options for reading a file. The commands that read data offer them as flags."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self, TypedDict

from streamscale import settings
from streamscale.errors import SettingsError, listing
from streamscale.table.missing import Na, words_of

WHITESPACE = "whitespace"  # As a delimiter, it stands for any run of spaces and tabs.
_CHARACTERS = [chr(code) for code in range(1, 128) if chr(code) not in '"\r\n']


class Reading(TypedDict, total=False):
    """The keyword arguments that every file function takes."""

    delimiter: str | None
    decimal: str | None
    thousands: str | None
    encoding: str | None
    na: Na
    skip_rows: int
    skip_after_header: int
    skip_footer: int
    header: bool | None
    no_header: bool
    skip_bad_rows: bool
    format: str | None
    comment: str | None
    escape_char: str | None
    sheet: str | None
    row_names: bool
    quote_char: str | None
    as_data: bool


@dataclass(frozen=True)
class Options:
    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    na: tuple[str, ...] = ()
    skip_rows: int = 0
    skip_after_header: int = 0
    skip_footer: int = 0
    header: bool | None = None
    skip_bad_rows: bool = False
    format: str | None = None
    comment: str | None = None
    escape_char: str | None = None
    sheet: str | None = None
    row_names: bool = False
    quote_char: str | None = None
    as_data: bool = False
    # These are no flags. Among several JSON Lines files, each may lack a key that another one has.
    may_lack_keys: bool = False
    table_keys: frozenset[str] = frozenset()  # The `name_key`s in a file that has needed columns.
    # Nor are these. A scaler remembers them from the files that it was fitted on.
    learned_na: tuple[str, ...] = ()
    learned_ranges: Mapping[Hashable, tuple[float, float]] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)  # A column's "%" or currency sign.
    learned_separators: tuple[str, ...] = ()  # A CSV file's delimiter, decimal and thousands.

    @classmethod
    def of(cls, reading: Reading) -> Self:
        given: dict[str, Any] = dict(reading)
        if given.pop("no_header", False):
            given["header"] = False
        if unknown := given.keys() - Reading.__annotations__.keys():
            raise SettingsError(f"unknown argument {listing(sorted(unknown))}")
        given = {name: value for name, value in given.items() if value is not None}
        given["na"] = words_of(given.get("na"))
        if given.get("delimiter") in ("tab", r"\t"):
            given["delimiter"] = "\t"
        return cls(**given)

    def __post_init__(self) -> None:
        given = self.delimiter
        if given not in (None, WHITESPACE, *_CHARACTERS):
            raise SettingsError(
                f"--delimiter must be one ASCII character, 'tab' or 'whitespace', got {given!r}"
            )
        if self.escape_char not in (None, *_CHARACTERS) or (given and given == self.escape_char):
            raise SettingsError(
                "--escape-char must be one ASCII character other than the quote and the "
                f"delimiter, got {self.escape_char!r}"
            )
        if self.comment is not None and not _is_comment_mark(self.comment):
            raise SettingsError(
                f"--comment must be what comments start with, such as '#', got {self.comment!r}"
            )
        if not isinstance(self.sheet, str | None):
            raise SettingsError(f"--sheet must be the name of a sheet, got {self.sheet!r}")
        if self.decimal is not None:
            settings.choice("--decimal", self.decimal, (".", ","))
        if self.thousands is not None:
            settings.choice("--thousands", self.thousands, (",", ".", " ", "'", "_"))
            if self.thousands == self.decimal:
                raise SettingsError("--decimal and --thousands must differ")
        if self.format is not None:
            settings.choice("--format", self.format, ("csv", "jsonl", "parquet"))
        settings.whole("--skip-rows", self.skip_rows, 0)
        settings.whole("--skip-after-header", self.skip_after_header, 0, 1000)
        if self.skip_after_header and self.header is False:
            raise SettingsError("--skip-after-header needs a header; without one, use --skip-rows")
        if self.quote_char is not None:
            settings.choice("--quote-char", self.quote_char, ('"', "none"))
        settings.whole("--skip-footer", self.skip_footer, 0, 1000)
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise SettingsError(f"--encoding {self.encoding!r} is not a text encoding") from None


def _is_comment_mark(mark: object) -> bool:
    return isinstance(mark, str) and mark.isprintable() and mark[:1] not in '" '
