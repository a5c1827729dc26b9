"""Follows the fields of all partitions, and stops a run whose features cannot be trusted."""

import math
import time
from collections.abc import Container, Iterable, Mapping

from streamscale.errors import DataError, listing, log
from streamscale.kafka.folder import Checkpoint, Folder
from streamscale.table.schema import Schema

_REVIEW_SECONDS = 60


class FieldReview:
    def __init__(self, schema: Schema, folder: Folder) -> None:
        self._schema, self._folder = schema, folder
        # These say where each field first held a number, and where it first held something else.
        self._numbers: dict[str, str] = {}
        self._others: dict[str, str] = {}
        self._due = -math.inf

    @property
    def numeric(self) -> Container[str]:
        """The fields that have held a number in some partition."""
        return self._numbers

    def opened(self, checkpoint: Checkpoint) -> None:
        if not (fields := checkpoint.fields).is_named:
            if problem := self.conflict(fields.features, fields.ignored, checkpoint.name):
                raise DataError(problem)
            self.add(fields.features, fields.ignored, checkpoint.name)

    def conflict(self, numeric: Iterable[str], other: Mapping[str, str], place: str) -> str | None:
        """Describe a field that would be a feature in some records and be ignored in others."""
        mixed = [(name, place, self._others[name]) for name in numeric if name in self._others]
        mixed += [
            (name, self._numbers[name], other[name]) for name in other if name in self._numbers
        ]
        if not mixed:
            return None
        name, number_at, other_at = mixed[0]
        use = "name the features in --columns"
        if self._schema.takes_text:
            use = f"add --method standard:{name} or --method onehot:{name}"
        is_learned = name in self._numbers or self._schema.takes_text
        return (
            f"field {name!r} is a number in {number_at}, but not in {other_at}. To use it, start a "
            f"new --state-dir and {use}. To leave it out, pass --exclude {name}"
            + (" and a new --state-dir" if is_learned else "")
        )

    def add(self, numeric: Iterable[str], other: Mapping[str, str], place: str) -> None:
        """Tell the user once of each field, however many checkpoints meet it."""
        source = f"from {place}"
        if new := [name for name in numeric if name not in self._numbers]:
            what = "More features" if self._numbers else "Features"
            log.info(f"{what} ({source}): {listing(new, 40)}")
            self._numbers |= dict.fromkeys(new, place)
        if new := [name for name in other if name not in self._others]:
            what = "Text" if self._schema.takes_text else "Not using ids, dates, text and objects"
            log.info(f"{what} ({source}): {listing(new, 40)}")
            if not self._others and not self._schema.takes_text:
                log.info(
                    "To use such fields, start with a new --state-dir. Name ids, quoted numbers "
                    "and nested fields (such as after.total) in --columns, and encode text "
                    "with --method onehot"
                )
            self._others |= {name: other[name] for name in new}

    def check_folder(self, is_last: bool) -> None:
        """Look at the work of all consumers, at the end and also before, as a run may never end."""
        if not is_last and time.monotonic() < self._due:
            return
        learned = [each for each in self._folder.read_all(is_whole=False) if each.counts["records"]]
        if not learned:
            return
        is_first, self._due = self._due == -math.inf, time.monotonic() + _REVIEW_SECONDS
        for checkpoint in learned:
            self.opened(checkpoint)
        if (problem := self._lack_in(learned)) and is_last:
            raise DataError(problem)
        if problem and is_first:
            log.warning(f"unless later records differ, this run will fail: {problem}")

    def _lack_in(self, learned: list[Checkpoint]) -> str | None:
        what = "a value" if self._schema.has_categories else "a number"
        if empty := sorted(set.intersection(*(each.empty for each in learned))):
            return (
                f"no record has had {what} in {listing(empty)}; start a new --state-dir, and "
                "correct the name in --columns or --method, or leave it out"
            )
        has_text = self._schema.categorical or (self._schema.takes_text and self._others)
        if not has_text and not any(each.fields.features for each in learned):
            return (
                f"no record has had {what} in a top-level field; start a new --state-dir, and name "
                "nested fields and quoted numbers, as in --columns after.total"
            )
        return None
