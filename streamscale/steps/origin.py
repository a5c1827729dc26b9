"""What a transformer remembers of the files that it has learned."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from streamscale.errors import DataError, listing
from streamscale.storage import Document, require


@dataclass(frozen=True)
class Origin:
    na: tuple[str, ...] = ()  # The values of `--na`.
    units: Mapping[str, str] = field(default_factory=dict)  # The signs, such as "%", by column.
    # Only `--incremental` keeps this list of the files, and only ledger.py looks into it.
    ledger: Document | None = None
    # The columns that only counted the rows or had only 0 and 1, which other files may not.
    passed: tuple[str, ...] = ()

    def export(self) -> Document:
        """Only what is there is written, so that equal scalers from any source have equal files."""
        units = [[name, unit] for name, unit in self.units.items()]
        members = {"na": list(self.na), "units": units, "ledger": self.ledger}
        members["passed"] = list(self.passed)
        return {key: value for key, value in members.items() if value}

    @classmethod
    def restored(cls, saved: Document) -> "Origin":
        na, units, ledger = saved.get("na", []), dict(saved.get("units", [])), saved.get("ledger")
        require(
            isinstance(na, list) and all(isinstance(word, str) for word in na),
            "na is not a list of texts",
        )
        signs = units.values()
        require(
            all(isinstance(sign, str) and len(sign) == 1 and sign in "%$€£¥₹" for sign in signs),
            "units has an unknown sign",
        )
        require(isinstance(ledger, dict | None), "ledger is not an object")
        return cls(tuple(na), units, ledger, tuple(map(str, saved.get("passed", ()))))

    def merged(self, other: "Origin") -> "Origin":
        """Combine the missing words and units. The ledger is dropped: each lists only a part."""
        na, passed = dict.fromkeys(self.na + other.na), dict.fromkeys(self.passed + other.passed)
        return Origin(tuple(na), {**other.units, **self.units}, None, tuple(passed))

    def refuse_passed(self, learned_elsewhere: Sequence[Hashable]) -> None:
        if both := [name for name in self.passed if name in learned_elsewhere]:
            raise DataError(
                f"cannot merge: one part learned {listing(both)}, and another did not, since there "
                "it had only 0 and 1 or counted the rows; fit the parts with the same --columns"
            )
