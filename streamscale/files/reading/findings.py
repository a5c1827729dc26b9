"""What some files have shown about their columns, which an incremental scaler saves."""

import os
from collections.abc import Hashable
from dataclasses import dataclass, field

from streamscale.storage import Document


@dataclass
class Findings:
    """What the files so far have shown about their columns. Later files are read by it."""

    first_file: str | None = None
    names: list[Hashable] = field(default_factory=list)  # The numeric features.
    texts: list[Hashable] = field(default_factory=list)  # The text that was picked as categories.
    others: list[str] = field(default_factory=list)
    # The columns of unknown kind, each with the error to raise if it turns out to be numeric.
    watched: dict[str, str | None] = field(default_factory=dict)
    codes: list[Hashable] = field(default_factory=list)  # Features that may turn out to be ids.
    # The features that the rule chose, and that have had only 0 and 1 so far. They do not bear on
    # how a file is read.
    booleans: list[Hashable] = field(default_factory=list, compare=False)
    passed: list[str] = field(default_factory=list)  # As `Origin.passed`.
    units: dict[str, str] = field(default_factory=dict)  # As `InputFile.units`.
    separators: tuple[str, ...] = field(default=(), compare=False)  # As `Origin.separators`.
    reasons: dict[str, str] = field(default_factory=dict)  # Why the others are no features.

    def export(self) -> Document:
        """Dicts are saved as pairs, since a column's name could clash with a reserved key.

        A watched column is no feature, so its error, which quotes a cell, is not saved.
        """
        return {
            "first_file": self.first_file and os.path.basename(self.first_file),
            "numeric": list(self.names),
            "text": list(self.texts),
            "others": list(self.others),
            "undecided": [[name, error and True] for name, error in self.watched.items()],
            "maybe_ids": list(self.codes),
            "booleans": list(self.booleans),
            "passed": list(self.passed),
            "units": list(map(list, self.units.items())),
            "reasons": list(map(list, self.reasons.items())),
        }

    @classmethod
    def restored(cls, saved: Document) -> "Findings":
        return cls(
            first_file=saved["first_file"],
            names=list(saved["numeric"]),
            texts=list(saved["text"]),
            others=list(saved["others"]),
            watched={
                name: had_word
                and f"column {name!r} has numbers, but had a word in an earlier "
                "file; fit all files afresh, to see that word and the flag that reads it"
                for name, had_word in saved["undecided"]
            },
            codes=list(saved["maybe_ids"]),
            booleans=list(saved.get("booleans", ())),  # Release 0.1 wrote neither of these.
            passed=list(saved.get("passed", ())),
            units=dict(saved["units"]),
            reasons=dict(saved["reasons"]),
        )
