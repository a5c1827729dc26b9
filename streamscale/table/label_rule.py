"""How a column's cells become labels, which differs only for what was saved in format 1."""

from collections.abc import Iterable
from typing import NamedTuple

from streamscale.errors import DataError, brief
from streamscale.storage import Document, require
from streamscale.table.text_labels import label_of_text


class LabelRule(NamedTuple):
    """A column from format 1 keeps the rule by which it was learned, and so its answers."""

    is_old: bool = False  # As in `label_of_text`.
    missing_words: frozenset[str] = frozenset()  # Those, such as "NA", that it learned as missing.

    def merged(self, other: "LabelRule", labels: Iterable[str | None]) -> "LabelRule":
        """Return a rule that leaves all the labels of two merged columns as they are."""
        if self == other:
            return self
        words = set(self.missing_words | other.missing_words)
        for label in filter(None, labels):
            words.discard(label)
            if (old := label_of_text(label, is_old=True)) != label:
                raise DataError(
                    f"cannot merge: one part has the category {brief.repr(label)}, which another, "
                    f"from streamscale 0.1, takes for {brief.repr(old)}; fit the older part again"
                )
        return LabelRule(True, frozenset(words))

    def export(self) -> Document:
        """Format 1 has this key in every column, so it also marks the old rule."""
        return {"missing_words": sorted(self.missing_words)} if self.is_old else {}

    @classmethod
    def restored(cls, saved: Document) -> "LabelRule":
        words = saved.get("missing_words", [])
        are_texts = isinstance(words, list) and set(map(type, words)) <= {str}
        require(are_texts, "missing_words is not a list of texts")
        return cls("missing_words" in saved, frozenset(words))


USUAL_RULE = LabelRule()
