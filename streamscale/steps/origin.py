"""What a transformer remembers of the files that it has learned."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from streamscale.errors import DataError, listing
from streamscale.storage import Document, require
from streamscale.table.names import name_key
from streamscale.table.number_text import UNITS


@dataclass(frozen=True)
class Origin:
    units: Mapping[str, str] = field(default_factory=dict)  # The signs, such as "%", by column.
    # A CSV file's delimiter, decimal mark and thousands separator, if its numbers had a comma.
    separators: tuple[str, ...] = ()
    # The columns that only counted the rows or had only 0 and 1, which other files may not.
    passed: tuple[str, ...] = ()
    # Only `--incremental` keeps this list of the files, and only ledger.py looks into it.
    ledger: Document | None = None
    online: Document | None = None  # After `scale --online`: how it has chosen its columns so far.

    def export(self) -> Document:
        """Only what is there is written, so that equal scalers from any source have equal files."""
        members = {
            "units": [[name, unit] for name, unit in self.units.items()],
            "separators": list(self.separators),
            "passed": list(self.passed),
            "ledger": self.ledger,
            "online": self.online,
        }
        return {key: value for key, value in members.items() if value}

    @classmethod
    def restored(cls, saved: Document) -> "Origin":
        units, ledger = dict(saved.get("units", [])), saved.get("ledger")
        separators, passed = (tuple(map(str, saved.get(k, ()))) for k in ("separators", "passed"))
        require(set(units.values()) <= set(UNITS), "units has an unknown sign")
        require(separators[1:2] in [(), (".",), (",",)], "separators has an unknown decimal mark")
        require(len(separators) in (0, 3), "separators is incomplete")
        require(isinstance(ledger, dict | None), "ledger is not an object")
        require(isinstance(online := saved.get("online"), dict | None), "online is not an object")
        return cls(units, separators, passed, ledger, online)

    def merged(self, other: "Origin") -> "Origin":
        """The ledger is dropped, since each lists only a part."""
        passed = tuple(dict.fromkeys(self.passed + other.passed))
        return Origin({**other.units, **self.units}, self.separators or other.separators, passed)

    def refuse_passed(self, learned_elsewhere: Sequence[Hashable]) -> None:
        if both := [name for name in self.passed if name in learned_elsewhere]:
            raise DataError(
                f"cannot merge: one part learned {listing(both)}, and another did not, since there "
                "it had only 0 and 1 or counted the rows; fit the parts with the same --columns"
            )

    def refuse_other_signs(self, other: "Origin", names: Iterable[Hashable]) -> None:
        """Plain numbers may well be in a currency, but beside percentages they may be fractions."""
        for name in names:
            signs = {origin.units.get(name_key(name), "") for origin in (self, other)}
            if len(signs) > 1 and ("%" in signs or all(signs)):
                told = " and ".join(repr(sign) if sign else "no sign" for sign in sorted(signs))
                raise DataError(
                    f"cannot merge: the numbers of {name!r} had {told}; convert one part's file, "
                    "and fit it again"
                )
