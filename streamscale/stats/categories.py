"""How often each category of a column occurs, in bounded memory.

Counts are exact up to `MOST_CATEGORIES` distinct values. Beyond that, the rarest sixth of them is
dropped, and the highest count among those is taken off all the others (the method of Misra and
Gries). Those amounts add up to at most a millionth of the rows, also across merges, and so no
frequent value is lost. A value whose count falls to 0 stays, or else a tie would leave none.

Saving leaves out the values that are not in use, so counts that were loaded may lack those too.
"""

import math
from collections import deque
from collections.abc import Callable, Container, Sequence
from functools import partial
from itertools import compress, repeat
from operator import setitem
from typing import Any, NamedTuple, Self

import numpy as np

from streamscale import threads
from streamscale.arrays import Floats, Ints, Records
from streamscale.errors import CellError
from streamscale.native.compiler import row_kernel
from streamscale.native.dicts import add_to_item, list_item
from streamscale.rollback import Rollback, Undo, restoring_attributes
from streamscale.stats.distinct import Distinct, hashes_of, sketch_of
from streamscale.storage import Document, checked_floats, require, saved_count, saved_floats
from streamscale.table.categories import Categories
from streamscale.table.features import Match
from streamscale.table.label_rule import USUAL_RULE, LabelRule
from streamscale.table.rows import Commits

MOST_CATEGORIES = 1_200_000

# A chunk is counted in pieces. With one more piece, a full dict does not yet double its size.
_PIECE_ROWS = 1 << 16
_RECENT_ROWS = 64
_TOTALS = np.dtype([("present", np.int64), ("weight", np.float64)])
_FEW_ROWS = 1024  # So few are not worth threads.
_OLD_SURE_SHARE = 1e-4  # Of inexact counts, format 1 used only those with this share of the rows.


class Counts(NamedTuple):
    """The counts of one column. With sample weights, a count is a sum of weights."""

    of: dict[str, float]
    present: int  # The rows that had a value, whatever their weight.
    weight: float  # Their total weight.
    error: float  # A count may be too low by this much.
    rule: LabelRule = USUAL_RULE
    # The rest is set only once some values were left out.
    distinct: Distinct | None = None  # It covers those values too.
    dropped: float = 0.0  # The weight of the rare categories that a frozen encoder did not keep.
    uncounted: float = 0.0  # The weight of the rows that were saved as ids, whatever their values.
    sorts_as_text: bool = False  # Ties do, because a dropped category was no number.

    @classmethod
    def empty(cls) -> "Counts":
        return cls({}, 0, 0.0, 0.0)

    def array(self) -> Floats:
        return np.fromiter(self.of.values(), np.float64, len(self.of))

    @property
    def n_distinct(self) -> int:
        return len(self.of) if self.distinct is None else round(self.distinct.number)

    @property
    def counted(self) -> float:
        """The weight of which a category's count is a share."""
        return self.weight - self.uncounted

    def keeping(self, labels: Container[str]) -> "Counts":
        """Return the counts of these categories, and only the total of the others."""
        of = {label: count for label, count in self.of.items() if label in labels}
        if len(of) == len(self.of):
            return self
        dropped = self.dropped + math.fsum(n for label, n in self.of.items() if label not in of)
        return self._replace(of=of, distinct=self.estimate(), dropped=dropped)

    def without_values(self) -> "Counts":
        return self._replace(of={}, distinct=self.estimate(), dropped=0.0, uncounted=self.weight)

    def lacks_values(self) -> bool:
        """Tell whether the sketch proves that some value which occurred has no count."""
        return self.estimate().sketch != sketch_of(self.of)

    def estimate(self) -> Distinct:
        return self.distinct or Distinct(float(len(self.of)), sketch_of(self.of))

    def absorb(self, other: "Counts") -> "Counts":
        """Add the other's counts to this one's dict, in place. Return it with the new totals."""
        if distinct := max(filter(None, (self.distinct, other.distinct)), default=None):
            distinct = distinct.including(*(one.estimate().sketch for one in (self, other)))
        old = np.fromiter(map(self.of.get, other.of, repeat(0.0)), np.float64, len(other.of))
        self.of.update(zip(other.of, _shared_floats(old + other.array()), strict=True))
        sums = self.present + other.present, self.weight + other.weight, self.error + other.error
        unsaved = self.dropped + other.dropped, self.uncounted + other.uncounted
        rule = self.rule.merged(other.rule, self.of)
        sorts_as_text = self.sorts_as_text or other.sorts_as_text
        return Counts(self.of, *sums, rule, distinct, *unsaved, sorts_as_text)

    def bounded(self) -> "Counts":
        if len(self.of) <= MOST_CATEGORIES:
            return self
        counts, room = self.array(), MOST_CATEGORIES * 5 // 6
        cut = float(np.partition(counts, -room - 1)[-room - 1])
        stays, is_tied = counts > cut, counts == cut
        # Ties go by their hashes, since the order of the labels changes when they are saved.
        hashes, left = hashes_of(compress(self.of, is_tied.tolist())), room - int(stays.sum())
        stays[is_tied] = hashes < np.partition(hashes, left)[left]
        labels, sizes = compress(self.of, stays.tolist()), _shared_floats(counts[stays] - cut)
        of = dict(zip(labels, sizes, strict=True))
        return self._replace(of=of, error=self.error + cut, distinct=self.estimate())


def _shared_floats(counts: Floats) -> list[float]:
    """Return a list in which equal counts are one object, which saves ids 32 bytes each."""
    if len(counts) <= _FEW_ROWS:
        return counts.tolist()  # type: ignore[no-any-return]
    distinct = np.unique(counts)
    return distinct.astype(object).take(distinct.searchsorted(counts)).tolist()  # type: ignore[no-any-return]


def counts_of(column: Categories, weights: Floats | None, rule: LabelRule) -> Counts:
    """Return the exact counts of a column, in which None is the only missing label."""
    labels, codes = column
    rows = np.bincount(codes if weights is None else codes[weights > 0], minlength=len(labels))
    sums = rows if weights is None else np.bincount(codes, weights, len(labels))
    of: dict[Any, float] = dict(zip(labels, sums.astype(np.float64).tolist(), strict=True))
    if len(of) < len(labels) or not rows.all():  # Two spellings had one label, or one was unused.
        of = {}
        for index in np.flatnonzero(rows).tolist():
            of[labels[index]] = of.get(labels[index], 0.0) + float(sums[index])
    is_present = np.ones(len(labels), bool)
    if of.pop(None, None) is not None:
        is_present = np.not_equal(np.fromiter(labels, dtype=object), None)  # type: ignore[call-overload]
    return Counts(of, int(rows[is_present].sum()), float(sums[is_present].sum()), 0.0, rule)


class CategoryCounts:
    """The `Counts` of each slot."""

    rows = 0
    _columns: list[Counts]
    _totals: Records

    def __init__(self) -> None:
        self.columns = []
        # The labels of the last rows that were learned one by one. They are never saved.
        self.recent: deque[Sequence[str | None]] = deque(maxlen=_RECENT_ROWS)

    @property
    def columns(self) -> list[Counts]:
        """A new list of the counts of each slot. Their dicts are the statistic's own."""
        return list(map(self.column, range(len(self._columns))))

    @columns.setter
    def columns(self, columns: list[Counts]) -> None:
        # A kernel counts single rows, so the totals that they change are kept in an array.
        totals = np.array([(one.present, one.weight) for one in columns], _TOTALS)
        vars(self).update(_columns=list(columns), _totals=totals)

    def __deepcopy__(self, memo: dict[int, Any]) -> "CategoryCounts":
        twin = CategoryCounts()  # Labels and counts are immutable, so the dicts are all it takes.
        twin.columns = [counts._replace(of=counts.of.copy()) for counts in self.columns]
        twin.rows = self.rows
        return twin

    def column(self, slot: int) -> Counts:
        of, _, _, *rest = self._columns[slot]
        return Counts(of, *self._totals.item(slot), *rest)

    def widen(self, width: int) -> None:
        """Make room for this many slots."""
        if (more := width - len(self._columns)) > 0:
            self.columns += [Counts.empty() for _ in range(more)]

    def update(
        self,
        count_piece: Callable[[int, slice, LabelRule], Counts],
        match: Match,
        weights: Floats | None,
        n_rows: int,
        rollback: Rollback,
    ) -> None:
        """Count rows, so that `rollback` can undo it. `count_piece` takes a column's position, some
        of its rows, and its rule."""
        rollback.add(restoring_attributes(self, "_columns", "_totals", "rows"))
        self.widen(match.width)
        columns, slots = self.columns, match.slots.tolist()

        def count(position: int) -> Counts | CellError:
            total: Counts = columns[slots[position]]
            # To undo, note the counts that change or copy them all, whichever is less work.
            is_in_place = 4 * n_rows < len(total.of) or n_rows <= _FEW_ROWS
            total = total if is_in_place else total._replace(of=total.of.copy())
            for start in range(0, n_rows, _PIECE_ROWS):
                try:
                    new = count_piece(position, slice(start, start + _PIECE_ROWS), total.rule)
                except CellError as error:
                    return error
                if is_in_place:
                    rollback.add(_restoring_counts(total.of, list(new.of)))
                total = total.absorb(new).bounded()
            return total

        totals = threads.run_all(count, range(len(slots)), n_rows > _FEW_ROWS)
        for slot, total in zip(slots, totals, strict=True):
            if isinstance(total, CellError):  # The first column's, whichever thread was first.
                raise total
            columns[slot] = total
        self.columns = columns
        self.rows += n_rows if weights is None else int(np.count_nonzero(weights))

    def row_counter(self) -> Callable[[list[str | None], float], Commits | None]:
        """Return a function that stages a row with a label for each slot: it gives the calls that
        count the row, or None if only `update` can. It serves until the next `update`."""
        tables, weights = [counts.of for counts in self._columns], self._totals["weight"]
        count = _count_row.bind(
            np.array(list(map(id, tables)), np.int64), self._totals, id(None), examples=(0, 1.0)
        )

        def stage(labels: list[str | None], weight: float) -> Commits | None:
            assert len(labels) == len(tables)  # The kernel trusts this, and that they are alive.
            if weight != 1.0 and float(weights.max(initial=0)) + weight == math.inf:
                return None
            # The first call keeps the list alive, whose address the second one gets.
            return [
                partial(self.recent.append, labels),
                partial(count, id(labels), weight),
                partial(setattr, self, "rows", self.rows + 1),
            ]

        return stage

    def stage_label(self, slot: int, label: str) -> Commits | None:
        """Return the calls that a new label needs before it is counted, or None if it is one too
        many for exact counts."""
        counts = self._columns[slot]
        if len(counts.of) == MOST_CATEGORIES:
            return None
        if counts.distinct is None or counts.distinct.covers(label):
            return []
        wider = counts._replace(distinct=counts.distinct.including(sketch_of([label])))
        return [partial(setitem, self._columns, slot, wider)]

    def merge(self, other: Self, match: Match) -> None:
        self.widen(match.width)
        columns = self.columns
        for theirs, slot in zip(other.columns, match.slots.tolist(), strict=False):
            columns[slot] = columns[slot].absorb(theirs).bounded()
        self.columns = columns
        self.rows += other.rows

    def export(self, width: int) -> Document:
        return {"rows": self.rows, "categories": list(map(_exported, self.columns[:width]))}

    def restore(self, saved: Document, width: int) -> None:
        self.rows = saved_count(saved, "rows")
        require(len(saved["categories"]) == width, "a column lacks its categories")
        self.columns = [_restored(column, self.rows) for column in saved["categories"]]


@row_kernel
def _count_row(tables: Ints, totals: Records, none: int, labels: int, weight: float) -> None:
    """All but `totals` and `weight` are addresses of Python's objects."""
    for slot in range(len(tables)):
        label = list_item(labels, slot)
        if label != none:
            add_to_item(tables[slot], label, weight)
            totals[slot].present += 1
            totals[slot].weight += weight


def _restoring_counts(counts: dict[str, float], labels: list[str]) -> Undo:
    old = list(map(counts.get, labels))

    def undo() -> None:
        for label, count in zip(labels, old, strict=True):
            if count is None:
                counts.pop(label, None)
            else:
                counts[label] = count

    return undo


def _exported(column: Counts) -> Document:
    labels = sorted(column.of)
    saved = {
        "labels": labels,
        "counts": np.fromiter(map(column.of.__getitem__, labels), np.float64, len(labels)),
        "present": column.present,
        "weight": column.weight,
        "error": column.error,
    } | column.rule.export()
    if column.distinct is not None:
        totals = {"dropped": column.dropped, "uncounted": column.uncounted}
        order = {"sorts_as_text": column.sorts_as_text}
        saved["left_out"] = column.distinct.export() | totals | order
    return saved


def _restored(saved: Document, rows: int) -> Counts:
    labels, present = saved["labels"], saved_count(saved, "present", rows)
    are_texts = isinstance(labels, list) and set(map(type, labels)) <= {str}
    require(are_texts, "labels is not a list of texts")
    counts = saved_floats(saved, "counts", len(labels))
    weight, error = checked_floats([saved["weight"], saved["error"]], "a total", 2).tolist()
    require(len(labels) <= min(present, MOST_CATEGORIES), "a column has too many categories")
    of = dict(zip(labels, _shared_floats(counts), strict=True))
    require(len(of) == len(labels) and "" not in of, "labels has an empty or repeated text")
    column = Counts(of, present, weight, error, LabelRule.restored(saved))
    if (rest := saved.get("left_out")) is not None:
        dropped, uncounted = checked_floats([rest["dropped"], rest["uncounted"]], "a total", 2)
        require(isinstance(rest["sorts_as_text"], bool), "sorts_as_text is not true or false")
        column = column._replace(
            distinct=Distinct.restored(rest),
            dropped=float(dropped),
            uncounted=float(uncounted),
            sorts_as_text=rest["sorts_as_text"],
        )
    totals = [error, column.dropped, column.uncounted]
    are_counts = (counts >= 0 if error else counts > 0).all()
    require(are_counts and min(weight, *totals) >= 0, "a count is negative")
    total = counts.sum() + column.dropped + column.uncounted
    require(total <= weight * (1 + 1e-9), "counts add up to more than their total")
    # Only bounded counts lose rows. Otherwise a category has gone from the file.
    require(error or total >= weight * (1 - 1e-6), "counts add up to less than their total")
    return _as_in_format_1(column) if error and column.distinct is None else column


def _as_in_format_1(column: Counts) -> Counts:
    """Return inexact counts that give the categories which format 1 made of them. It took the
    column for ids if those had less than half of the rows."""
    least = _OLD_SURE_SHARE * column.weight
    of = {label: count for label, count in column.of.items() if count + column.error >= least}
    are_ids = sum(of.values()) + len(of) * column.error < column.weight / 2
    number = column.present if are_ids else len(of)
    # With no label at all, the sketch would be that of nothing, and could not grow.
    return column._replace(of=of, distinct=Distinct(float(number), sketch_of(column.of or [""])))
