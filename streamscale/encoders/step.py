"""`EncoderStep`: it counts the categories of its columns, and chooses those to keep."""

import abc
import copy
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress, islice
from typing import Self

import numpy as np

from streamscale.arrays import NONE, Flags, Floats, Ints
from streamscale.drift.base import Comparison, Learned
from streamscale.encoders.function import Encoding, Vocabulary, encoded_parts, may_collide
from streamscale.encoders.ranking import CategoryRanking
from streamscale.encoders.rows import CategoryLearner, ColumnStart, LiveColumn, LiveEncoding
from streamscale.errors import CellError, DataError
from streamscale.rollback import Rollback
from streamscale.stats.categories import CategoryCounts, Counts, counts_of
from streamscale.steps.function import Inputs
from streamscale.steps.rows import RowParts, RowRequest
from streamscale.steps.step import Context, Step
from streamscale.storage import Document
from streamscale.table.categories import in_order, values_of
from streamscale.table.features import Match
from streamscale.table.kinds import are_ids
from streamscale.table.label_rule import LabelRule
from streamscale.table.overview import Overview
from streamscale.table.rows import RowLearner
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table, numbering_rows

# Nearly every stream is saved once while it is short, so this share of its rows may be uncounted.
_MOST_UNCOUNTED = 0.01


@dataclass(eq=False, repr=False)
class EncoderStep(Step):
    max_categories: int | None  # "(other)" counts as one of them, if a column has it.
    min_frequency: float  # A count, or below 1 a share.
    skips_ids: bool = field(default=False, kw_only=True)  # Text that hardly repeats passes through.
    never_ids = frozenset[Hashable]()  # These columns are encoded even then.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.statistic = CategoryCounts()
        self.statistic.widen(self.features.width)

    @abc.abstractmethod
    def encoding(self, inputs: Inputs, vocabularies: dict[Hashable, Vocabulary]) -> Encoding:
        """Return the function for what was kept of each column that does not pass through."""

    def live_column(self, start: ColumnStart, request: RowRequest) -> LiveColumn | None:
        """Return the outputs of a column that is still learning, if the encoder can follow it."""
        return None

    def learns_like(self, other: Step) -> bool:
        return isinstance(other, EncoderStep)

    def _schema(self) -> Schema:
        return Schema((), self.columns or (), takes_text=self.columns is None)

    @property
    def rows(self) -> int:
        return self.statistic.rows

    @property
    def learned_schema(self) -> Schema:
        return Schema((), tuple(self.features.labels()))

    def has_values(self) -> Flags:
        return np.array([counts.present > 0 for counts in self.statistic.columns], bool)

    def _learn(self, table: Table, weights: Floats | None, rollback: Rollback) -> None:
        if table.names is not None:
            self.schema.refuse_repeated(table.names)
            table = table.with_only(list(filter(self.schema.is_feature, table)))
        table, match = self._with_features_of(table)
        names = list(table)

        def count_piece(position: int, rows: slice, rule: LabelRule) -> Counts:
            with numbering_rows(range(table.n_rows)[rows]):
                column = table.take(rows).categories(names[position], rule)
            return counts_of(column, None if weights is None else weights[rows], rule)

        self.statistic.update(count_piece, match, weights, table.n_rows, rollback)
        for name, counts in self._counts().items():
            if counts.weight == np.inf:
                raise CellError("the sample weights add up to more than float64 holds", name, None)

    def row_learner(self, keys: Names, columns: Names) -> RowLearner | None:
        if NONE in self.features.slots_of(list(filter(self.schema.is_feature, columns))):
            return None
        # A feature that the settings no longer name is looked up by a key that no row has.
        names = [n if self.schema.is_feature(n) else object() for n in self.features.labels()]
        return CategoryLearner(keys, names, self.statistic)

    def _merge(self, other: Self, match: Match) -> None:
        self.statistic.merge(other.statistic, match)

    def check_merged(self, any_frozen: bool) -> None:
        for name, counts in self.encoded().items():
            if any_frozen and counts.dropped:
                raise DataError(
                    "cannot merge: a part was saved frozen, so without the rare categories of "
                    f"column {name!r}, which may be frequent over all the parts. Learn the parts "
                    "again, save them unfrozen, and freeze the merged one"
                )
            if counts.uncounted > _MOST_UNCOUNTED * counts.weight and counts.lacks_values():
                raise DataError(
                    f"cannot merge: column {name!r} repeats over all the parts, but looked like "
                    "ids in single parts, so its values were not saved. Learn the parts again with "
                    f"the column named in an encoder (--method onehot:{name}) if it holds "
                    "categories, or excluded (--exclude) if it does not"
                )

    def vocabulary(self, counts: Counts) -> Vocabulary:
        """Return the categories to keep. Any others are to share "(other)"."""
        sizes = counts.array() + counts.error  # No true count is higher.
        is_kept = sizes >= self._least_count(counts)
        has_other = bool(counts.distinct) or not is_kept.all()
        room = len(sizes)
        if self.max_categories is not None and is_kept.sum() + has_other > self.max_categories:
            has_other, room = True, self.max_categories - 1
            # Leaving out what cannot be among the most frequent spares sorting all labels.
            last_place = -max(room, 1)
            is_kept &= sizes >= np.partition(sizes, last_place)[last_place]
        candidates = compress(counts.of, is_kept.tolist())
        labels = sorted(candidates) if counts.sorts_as_text else in_order(candidates)
        labels.sort(key=counts.of.__getitem__, reverse=True)  # Ties stay in their order.
        del labels[room:]
        return Vocabulary(labels, has_other, counts.present < self.rows, counts.rule)

    def _least_count(self, counts: Counts) -> float:
        if self.min_frequency < 1:
            return self.min_frequency * counts.counted
        # With small sample weights, a category that was seen can count less than 1.
        return 0.0 if self.min_frequency == 1 else self.min_frequency

    def _counts(self) -> dict[Hashable, Counts]:
        return dict(zip(self.features.labels(), self.statistic.columns, strict=True))

    def _passes_through(self, name: Hashable, counts: Counts) -> bool:
        may_pass = self.skips_ids and name not in self.never_ids
        return may_pass and are_ids(counts.n_distinct, counts.present)

    def encoded(self) -> dict[Hashable, Counts]:
        """Return the counts of the features that do not pass through."""
        return {n: c for n, c in self._counts().items() if not self._passes_through(n, c)}

    def vocabularies(self) -> dict[Hashable, Vocabulary]:
        return {name: self.vocabulary(counts) for name, counts in self.encoded().items()}

    def derive(self, context: Context) -> Encoding:
        return self.encoding(self._inputs(context), self.vocabularies())

    def row_parts(self, request: RowRequest) -> RowParts | None:
        if may_collide({*request.keys, *request.learned.labels(), *(self.layout or ())}):
            return None
        if (live := request.kept(self, lambda: self._live_encoding(request))) is None:
            return None
        outputs = {column.name: column.outputs for column in live.columns.values()}
        parts = encoded_parts(request, self.schema, self.features, outputs)
        return parts and replace(parts, refreshes=[live.refresh])

    def _live_encoding(self, request: RowRequest) -> LiveEncoding | None:
        columns = {}
        for slot, (name, counts) in enumerate(self._counts().items()):
            if self._passes_through(name, counts):
                continue
            vocabulary = self.vocabulary(counts)
            ranking = CategoryRanking(vocabulary, counts, self.max_categories, self._least_count)
            column = self.live_column(ColumnStart(name, vocabulary, ranking), request)
            if column is None:
                return None
            columns[slot] = column
        is_steady = self.min_frequency >= 1
        passing = [partial(self._passes_through, name) for name in self.features.labels()]
        return LiveEncoding(self.statistic, columns, passing, is_steady=is_steady)

    def summary(self) -> Overview:
        columns = self.statistic.columns
        kept = [self.vocabulary(counts).labels for counts in columns]
        tops = [values_of(labels)[0] if labels else None for labels in kept]
        shares = [
            counts.of[labels[0]] / counts.counted if labels else np.nan
            for counts, labels in zip(columns, kept, strict=True)
        ]
        fields = {
            "count": np.array([counts.weight for counts in columns]),
            "missing": np.array([self.rows - counts.present for counts in columns], np.int64),
            "distinct": np.array([counts.n_distinct for counts in columns], float),
            "kept": np.array(list(map(len, kept)), np.int64),
            "top": np.fromiter(tops, dtype=object),
            "top_share": np.array(shares),
        }
        return Overview(self.features.copy().labels(), fields)

    def remark_on(self, name: Hashable) -> str | None:
        counts = self.statistic.column(self.features.slots[name])
        if self._passes_through(name, counts):
            if any(isinstance(values_of([label])[0], float) for label in islice(counts.of, 20)):
                return "it holds numbers that are written as text; convert it to scale it"
            return "it holds text that hardly repeats, like ids"
        if counts.uncounted:
            return (
                "it holds text; the rows that were saved while it looked like ids are not counted"
            )
        return None

    def comparison(self) -> Comparison:
        from streamscale.drift.categories import CategoryComparison

        names = list(self.encoded())
        return CategoryComparison(self.statistic, self.features.copy(), names, self.owner)

    def statistics(self) -> Iterator[Learned]:
        yield Learned(self.statistic, self.features)

    def _keep(self, slots: Ints) -> None:
        kept = CategoryCounts()
        kept.columns, kept.rows = [self.statistic.columns[at] for at in slots], self.rows
        self.statistic = kept

    def in_use(self, is_frozen: bool) -> Step:
        view = copy.copy(self)
        view.statistic = copy.copy(self.statistic)
        view.statistic.columns = [self._in_use(*pair, is_frozen) for pair in self._counts().items()]
        return view

    def _in_use(self, name: Hashable, counts: Counts, is_frozen: bool) -> Counts:
        if self._passes_through(name, counts):
            return counts.without_values()
        if not is_frozen:  # A rare category may yet become frequent.
            return counts
        labels = self.vocabulary(counts).labels
        if len(labels) == len(counts.of):
            return counts
        kept = counts.keeping(set(labels))
        is_reordered = self.vocabulary(kept).labels != labels
        return kept._replace(sorts_as_text=True) if is_reordered else kept

    def _export(self) -> Document:
        return self.statistic.export(self.features.width)

    def _restore(self, saved: Document) -> None:
        self.statistic.restore(saved, self.features.width)
