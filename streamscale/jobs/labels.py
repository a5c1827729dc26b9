"""The target column of a file as labels."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from streamscale.arrays import NONE, Floats
from streamscale.errors import DataError, brief, listing, log
from streamscale.files.base.faults import SKIP, Fault
from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.reading.part import Part
from streamscale.jobs.targets import TargetColumn, without_rows
from streamscale.models.decision import index_of_positive
from streamscale.models.multiclass import MOST_CLASSES, too_many_classes
from streamscale.table.categories import label_of
from streamscale.table.number_text import MINUS, is_decorated
from streamscale.table.numbers import is_missing
from streamscale.wording import counted

_WHOLE = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})").fullmatch
_DECIMAL = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})[.,][0-9]+([eE][-+]?[0-9]{1,2})?").fullmatch
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}").fullmatch
_UNKNOWN_TO_SHOW = 5

FOR_AMOUNTS = "to predict a number, write it without its unit, and pass --task regression"


class LabelColumn(TargetColumn):
    """Gives each row the index of its label among a model's classes, or NONE."""

    def __init__(self, name: str, classes: Sequence[Any]) -> None:
        self.name, self.classes = name, list(classes)
        # A file has only text, so "1" finds the class 1, and "true" finds True.
        self._by_text = {label_of(label): index for index, label in enumerate(classes)}
        self._by_value = {label: index for index, label in enumerate(classes)}
        self._unknown: dict[str, None] = {}

    @property
    def has_met_unknown(self) -> bool:
        return bool(self._unknown)

    def read(self, part: Part) -> tuple[Part, Floats]:
        cells = part.cells[self.name]
        cells = cells.combine_chunks() if hasattr(cells, "chunks") else cells
        if hasattr(cells, "dictionary"):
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
        found = self._by_value.get(text, self._by_value.get(label))
        found = self._by_text.get(label_of(label)) if found is None else found
        return self._code_of_new(label, text) if found is None else found

    def _code_of_new(self, label: Hashable, text: str) -> int:
        if len(self._unknown) <= _UNKNOWN_TO_SHOW:
            self._unknown[text] = None
        return NONE

    def report(self, n_unknown: int, n_rows: int) -> None:
        """Say that some rows have labels that are no classes, or fail if all do."""
        if not self._unknown:
            return
        shown = listing(list(self._unknown)[:_UNKNOWN_TO_SHOW])
        shown += " and others" * (len(self._unknown) > _UNKNOWN_TO_SHOW)
        if n_unknown == n_rows:
            raise DataError(
                f"column {self.name!r} of the test rows has {shown}, but the model learned "
                f"{listing(self.classes)}; check --target, or write the labels in the same way"
            )
        note_unknown(shown, n_unknown)


def note_unknown(labels: str, n_rows: int) -> None:
    log.info(
        "The model never learned %s, so %s counted as wrong, and left out of the log loss",
        labels,
        counted(n_rows, "test row") + (" is" if n_rows == 1 else " are"),
    )


class GrowingLabelColumn(LabelColumn):
    """Numbers the labels that are not yet classes in the order of their arrival."""

    def __init__(
        self, name: str, classes: Sequence[Any], is_binary: bool, positive: Any, as_data: bool
    ) -> None:
        super().__init__(name, classes)
        self._is_binary, self._positive, self._as_data = is_binary, positive, as_data
        self._new: dict[Hashable, str] = {}  # Each label, with its text in the file.

    def labels(self) -> list[Any]:
        """Return the labels by number. If only some of them are text, all the new ones are."""
        is_mixed = len({isinstance(label, str) for label in [*self.classes, *self._new]}) > 1
        return [*self.classes, *(self._new.values() if is_mixed else self._new)]

    def _code_of_new(self, label: Hashable, text: str) -> int:
        code = len(self.classes) + len(self._new)
        if self._is_binary and code == 2:
            raise DataError(self._third_label(label, text))
        if code == MOST_CLASSES:
            raise DataError(too_many_classes(text, "predict a number with --task regression"))
        if not self._is_binary and not self._as_data and (twin := self._twin_of(text)):
            raise DataError(
                f"the labels {twin!r} and {text!r} differ only in letter case; write both in one "
                "way, or pass --as-data if they are two classes"
            )
        self._new[label], self._by_value[label] = text, code
        if self._is_binary and code == 1 and self._positive is not None:
            index_of_positive(tuple(self.labels()), self._positive)
        return code

    def _twin_of(self, text: str) -> str | None:
        texts = [*map(str, self.classes), *self._new.values()]
        return next((other for other in texts if other.casefold() == text.casefold()), None)

    def _third_label(self, label: Hashable, text: str) -> str:
        if twin := self._twin_of(text):
            remedy = f"it differs from {twin!r} only in letter case, so write both in one way"
        elif self.classes:
            remedy = "the model is for two, so train a new one with --task multiclass"
        elif all(map(is_decorated, [*self._new.values(), text])):
            remedy = f"{FOR_AMOUNTS}; for classes, pass --task multiclass"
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
