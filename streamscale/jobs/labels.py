"""The target column of a file as labels."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamscale.arrays import NONE, Floats
from streamscale.errors import DataError, brief, listing, log
from streamscale.files.base.faults import SKIP, Fault
from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.reading.part import Part
from streamscale.jobs.targets import TargetColumn, without_rows
from streamscale.models.decision import index_of_positive
from streamscale.models.labels import MOST_CLASSES, Classes, too_many_classes
from streamscale.table.categories import label_of
from streamscale.table.kinds import are_ids
from streamscale.table.number_text import MINUS, is_decorated
from streamscale.table.numbers import is_missing
from streamscale.wording import counted

_WHOLE = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})").fullmatch
_DECIMAL = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})[.,][0-9]+([eE][-+]?[0-9]{1,2})?").fullmatch
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}").fullmatch
_is_padded = re.compile(r"[^eE]*[.,][0-9]+0").fullmatch
_UNKNOWN_TO_SHOW = 5
_MOST_FRACTIONS = 20  # Ratings in half steps have no more values than this.
_FOR_AMOUNTS = "to predict a number, write it without its unit, and pass --task regression"


class LabelColumn(TargetColumn):
    """Gives each row the index of its label among a model's classes, or NONE."""

    def __init__(self, name: str, classes: Sequence[Any]) -> None:
        self.name, self.classes = name, list(classes)
        self._index = Classes(classes)
        self._unknown: dict[str, None] = {}

    def read(self, part: Part) -> tuple[Part, Floats]:
        cells = part.cells[self.name]
        if part.file.source.format == "jsonl":  # Without quotes, its 3.10 is the number 3.1.
            cells = part.file.categories_in(part.batch, part.places[self.name])
        if isinstance(cells, pa.ChunkedArray):
            cells = cells.combine_chunks()
        if isinstance(cells, pa.DictionaryArray):
            cells = cells.dictionary_decode()
        if cells.type.num_fields:
            raise DataError(f"{part.file.name}: column {self.name!r} holds lists, not labels")
        encoded = cells.dictionary_encode(null_encoding="encode")
        indices: Any = np.from_dlpack(encoded.indices)
        codes = np.empty(len(encoded.dictionary))
        for index, cell in enumerate(encoded.dictionary.to_pylist()):
            try:
                codes[index] = self._code(cell, part)
            except DataError as error:
                place = part.batch.place(int(np.argmax(indices == index)))
                raise DataError(f"{place}, column {self.name!r}: {error}") from None
        numbers = codes[indices]
        fault = Fault(
            "the label is missing", "check --target, or keep only the labelled rows", SKIP
        )
        return without_rows(part, self.name, numbers, np.isnan(numbers), lambda row: fault)

    def _code(self, cell: Any, part: Part) -> float:
        text, number_format = str(cell).strip(), part.file.format_of(part.places[self.name])
        # "none" is a likely label, as in none and some.
        if is_missing(cell) or text.lower() in number_format.missing - {"none"}:
            return np.nan
        label = cell if isinstance(cell, int | float) else _typed(text, part, number_format)
        if label in number_format.missing_values:
            return np.nan
        if label in (np.inf, -np.inf):
            raise DataError(f"a label cannot be infinite; pass --na {text} if it means missing")
        found = self._index.find(text, label)
        if isinstance(cell, str) and isinstance(label, float) and _is_padded(text):
            label = text  # As a category, "3.10" is not 3.1.
        return self._code_of_other(label, text) if found is None else found

    def _code_of_other(self, label: Hashable, text: str) -> int:
        if len(self._unknown) <= _UNKNOWN_TO_SHOW:
            self._unknown[text] = None
        return NONE

    def report(self, n_unknown: int, n_rows: int) -> None:
        """Say that some rows have labels that are no classes, or fail if all do."""
        if not self._unknown:
            return
        shown = listing(list(self._unknown)[:_UNKNOWN_TO_SHOW])
        if len(self._unknown) > _UNKNOWN_TO_SHOW:
            shown += " and others"
        if n_unknown == n_rows:
            raise DataError(
                f"column {self.name!r} of the test rows has {shown}, but the model learned "
                f"{listing(self.classes)}; check --target, or write the labels in the same way"
            )
        _note_unknown(shown, n_unknown)


def _note_unknown(labels: str, n_rows: int) -> None:
    log.info(
        "The model never learned %s, so %s counted as wrong, and left out of the log loss",
        labels,
        counted(n_rows, "test row") + (" is" if n_rows == 1 else " are"),
    )


class GrowingLabelColumn(LabelColumn):
    """Numbers the labels that are not yet classes in the order of their arrival."""

    remedy_for_many = "predict a number with --task regression"

    def __init__(
        self, name: str, classes: Sequence[Any], is_binary: bool, positive: Any, as_data: bool
    ) -> None:
        super().__init__(name, classes)
        self._is_binary, self._positive, self._as_data = is_binary, positive, as_data
        self._new: dict[Hashable, str] = {}  # Each label, with its text in the file.
        # `Classes` cannot number these, since it sorts, and they may mix text and numbers.
        self._codes: dict[Hashable, int] = {}

    def labels(self) -> list[Any]:
        """Return the labels by number. If only some of them are text, all the new ones are."""
        is_mixed = len({isinstance(label, str) for label in [*self.classes, *self._new]}) > 1
        return [*self.classes, *(self._new.values() if is_mixed else self._new)]

    def register(self, classes: Sequence[Any]) -> None:
        """Take the classes that the model has made of the labels, which must be two or more."""
        labels = self.labels()
        if len(classes) < 2 or len(labels) < 2:
            only = listing(labels if len(labels) < 2 else classes)
            raise DataError(f"column {self.name!r} has only the label {only}; it needs two")
        self._held_out = [label for label in labels if label not in classes]

    def report(self, n_unknown: int, n_rows: int) -> None:
        """Say which labels are no classes, because only held-out rows had them."""
        if n_unknown:
            _note_unknown(listing(self._held_out), n_unknown)

    def _code_of_other(self, label: Hashable, text: str) -> int:
        if (code := self._codes.get(label_of(text), self._codes.get(label))) is not None:
            return code
        code = len(self.classes) + len(self._new)
        if self._is_binary and code == 2:
            raise DataError(self._third_label(label, text))
        if code == MOST_CLASSES:
            raise DataError(too_many_classes(text, self.remedy_for_many))
        if not self._is_binary and not self._as_data and (twin := self._twin_of(text)):
            raise DataError(
                f"the labels {twin!r} and {text!r} differ only in letter case; write both in one "
                "way, or pass --as-data if they are two classes"
            )
        self._new[label], self._codes[label] = text, code
        self._codes[label_of(text)] = code
        if self._is_binary and code == 1 and self._positive is not None:
            index_of_positive(tuple(self.labels()), self._positive)
        return code

    def check_classes(self, counts: Floats, n_rows: int) -> None:
        """Refuse labels that cannot be learned as classes. `counts` has the weight of each."""
        if self._is_binary:
            return
        name, labels, n_classes = self.name, self.labels(), int(np.count_nonzero(counts))
        if are_ids(n_classes, n_rows) and not self.classes:
            raise DataError(
                f"column {name!r} has {n_classes:,} labels in {counted(n_rows, 'row')}, "
                "which is too few rows for each label; if it is an id, choose another target, or "
                "else predict a number with --task regression"
            )
        has_units = all(is_decorated(str(label)) for label in labels)
        has_fractions = any(isinstance(label, float) and label % 1 for label in labels)
        if (has_units or has_fractions) and n_classes > _MOST_FRACTIONS and not self._as_data:
            remedy = _FOR_AMOUNTS if has_units else "to predict a number, pass --task regression"
            raise DataError(
                f"each of the {n_classes:,} numbers in column {name!r} would be a class of its "
                f"own; {remedy}, or pass --as-data if they are classes"
            )
        if self.classes and counts[len(self.classes) :].any():
            self._check_contrast(counts)

    def _check_contrast(self, counts: Floats) -> None:
        """A new label is learned only from rows that have it beside rows that do not."""
        known = zip(self.classes, counts, strict=False)
        if not (absent := [label for label, count in known if not count]):
            return
        new = self.labels()[len(self.classes) :]
        problem = (
            f"column {self.name!r} brings {listing(new)}, but has no "
            f"rows of {listing(absent)} to compare with; add some of the earlier rows"
        )
        if 2 * len(absent) > len(self.classes):
            raise DataError(problem)
        if not self._as_data:
            raise DataError(f"{problem}, or pass --as-data to learn it from these rows alone")

    def _twin_of(self, text: str) -> str | None:
        texts = [*map(str, self.classes), *self._new.values()]
        return next((other for other in texts if other.casefold() == text.casefold()), None)

    def _third_label(self, label: Hashable, text: str) -> str:
        if twin := self._twin_of(text):
            remedy = f"it differs from {twin!r} only in letter case, so write both in one way"
        elif self.classes:
            remedy = "the model is for two, so train a new one with --task multiclass"
        elif all(map(is_decorated, [*self._new.values(), text])):
            remedy = f"{_FOR_AMOUNTS}; for classes, pass --task multiclass"
        elif any(isinstance(one, str) for one in [*self._new, label]):
            remedy = "pass --task multiclass to predict more than two"
        else:
            remedy = "pass --task regression to predict a number, or --task multiclass for classes"
        known = listing([*self.classes, *self._new.values()])
        return f"{brief.repr(text)} is a third label, after {known}; {remedy}"


def _typed(text: str, part: Part, number_format: NumberFormat) -> Hashable:
    number, file_format = text.replace(MINUS, "-"), part.file.source.format
    grouped = _MAYBE_THOUSANDS(number)
    if grouped and grouped[1] != (number_format.decimal or "."):
        return text  # As a fraction, "1,000" would become the same label as "1".
    if _WHOLE(number):
        return int(number)
    if _DECIMAL(number):
        return float(number.replace(",", "."))
    if text in ("True", "False") or (file_format == "jsonl" and text in ("true", "false")):
        return text.lower() == "true"
    return text
