"""What the encoders share: which categories they keep, and their attributes."""

import copy
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from itertools import compress
from numbers import Integral
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from streamscale import settings
from streamscale.arrays import NONE
from streamscale.drift.base import Comparison
from streamscale.encoders.ranking import Ranking
from streamscale.encoders.rows import CategoryLearner, ColumnStart, LiveColumn, LiveEncoding
from streamscale.errors import DataError, SettingsError
from streamscale.estimator import features_of
from streamscale.mappings.base import Inputs
from streamscale.mappings.encoding import Encoding, Vocabulary, encoded_parts, may_collide
from streamscale.mappings.rows import RowParts, RowRequest
from streamscale.stats.categories import CategoryCounts, Counts
from streamscale.table.block import Names
from streamscale.table.categories import in_order, values_of
from streamscale.table.features import Features
from streamscale.table.kinds import are_ids
from streamscale.table.overview import Overview
from streamscale.table.rows import RowLearner
from streamscale.table.schema import Schema
from streamscale.transformers.base import Transformer
from streamscale.transformers.state import (
    Columns,
    Recipe,
    TransformerSettings,
    TransformerState,
    mapping_of,
)

# Once the counts are not exact, only a category with this share of the rows is sure to be kept.
_SURE_SHARE = 1e-4
# Nearly every stream is saved once while it is short, so this share of its rows may be uncounted.
_MOST_UNCOUNTED = 0.01


@dataclass(frozen=True)
class EncoderRecipe(Recipe):
    max_categories: int | None  # "(other)" counts as one of them, if a column has it.
    min_frequency: float  # A count, or below 1 a share.
    skips_ids: bool = field(default=False, kw_only=True)  # Text that hardly repeats passes through.
    statistic: CategoryCounts = field(default_factory=CategoryCounts, compare=False, kw_only=True)

    def schema(self, columns: Columns) -> Schema:
        return Schema((), columns or (), takes_text=columns is None)

    def vocabulary(self, counts: Counts, rows: int) -> Vocabulary:
        """Return the categories to keep. Any others are to share "(other)"."""
        sizes = counts.array() + counts.error  # No true count is higher.
        is_kept = sizes >= self._least_count(counts)
        has_other = bool(counts.error or counts.distinct) or not is_kept.all()
        room = len(sizes)
        if self.max_categories is not None and is_kept.sum() + has_other > self.max_categories:
            has_other, room = True, self.max_categories - 1
            # Leaving out what cannot be among the most frequent spares sorting all labels.
            last_place = -max(room, 1)
            is_kept &= sizes >= np.partition(sizes, last_place)[last_place]
        candidates = compress(counts.of, is_kept.tolist())
        labels = sorted(candidates) if counts.sorts_as_text else in_order(candidates)
        labels.sort(key=counts.of.__getitem__, reverse=True)  # Ties stay in their order.
        return Vocabulary(labels[:room], has_other, counts.present < rows, counts.words)

    def _least_count(self, counts: Counts) -> float:
        least = self.min_frequency
        if least < 1:
            least *= counts.counted
        elif least == 1:
            least = 0  # With small sample weights, a category that was seen can count less than 1.
        return max(least, _SURE_SHARE * counts.weight) if counts.error else least

    def encoded(self, statistic: CategoryCounts, features: Features) -> dict[Hashable, Counts]:
        """Return the counts of the features that do not pass through."""
        pairs = zip(features.labels(), statistic.columns, strict=False)
        return {name: c for name, c in pairs if not (self.skips_ids and hardly_repeats(c))}

    def vocabularies(self, statistic: CategoryCounts, features: Features) -> dict[Hashable, Any]:
        encoded = self.encoded(statistic, features).items()
        return {name: self.vocabulary(counts, statistic.rows) for name, counts in encoded}

    def has_room(self, sizes: list[int]) -> bool:
        """Tell whether `check` is sure to pass once columns of so many categories gain one each."""
        return True

    def row_learner(
        self, state: TransformerState, schema: Schema, keys: Names
    ) -> RowLearner | None:
        statistic, features = cast(CategoryCounts, state.statistic), state.features
        is_new = NONE in features.slots_of(list(filter(schema.is_feature, keys)))
        if is_new or not self.has_room(statistic.sizes):
            return None
        return CategoryLearner(keys, features.labels(), statistic, self.has_room)

    def live_column(self, start: ColumnStart, request: RowRequest) -> LiveColumn | None:
        """Return the outputs of a column that is still learning, if the encoder can follow it."""
        return None

    def live_parts(
        self, state: TransformerState, settings: TransformerSettings, request: RowRequest
    ) -> RowParts | None:
        if may_collide([*request.keys, *request.learned.labels(), *(state.layout or ())]):
            return None
        if (live := request.kept(state, lambda: self._live_encoding(state, request))) is None:
            return None
        outputs = {column.name: column.outputs for column in live.columns.values()}
        parts = encoded_parts(request, settings.schema, state.features, outputs)
        return parts and replace(parts, refreshes=[live.refresh])

    def _live_encoding(self, state: TransformerState, request: RowRequest) -> LiveEncoding | None:
        statistic, columns = cast(CategoryCounts, state.statistic), {}
        self.check(statistic, state.features)
        encoded = self.encoded(statistic, state.features)
        for slot, (name, counts) in zip(
            state.features.slots_of(list(encoded)), encoded.items(), strict=True
        ):
            vocabulary = self.vocabulary(counts, statistic.rows)
            ranking = Ranking(vocabulary, counts, self.max_categories, self._least_count)
            if (
                column := self.live_column(ColumnStart(name, vocabulary, ranking), request)
            ) is None:
                return None
            columns[int(slot)] = column
        checks = dict(enumerate(map(_same_verdict, statistic.columns))) if self.skips_ids else {}
        return LiveEncoding(statistic, columns, checks, is_steady=self.min_frequency >= 1)

    def in_use(self, statistic: CategoryCounts, is_frozen: bool) -> CategoryCounts:
        view = copy.copy(statistic)
        view.columns = [self._in_use(one, statistic.rows, is_frozen) for one in statistic.columns]
        return view

    def _in_use(self, counts: Counts, rows: int, is_frozen: bool) -> Counts:
        if self.skips_ids and hardly_repeats(counts):
            return counts.without_values()
        if not is_frozen:  # A rare category may yet become frequent.
            return counts
        labels = self.vocabulary(counts, rows).labels
        kept = counts.keeping(set(labels))
        is_reordered = self.vocabulary(kept, rows).labels != labels
        return kept._replace(sorts_as_text=True) if is_reordered else kept

    def check_merged(self, statistic: CategoryCounts, features: Features, any_frozen: bool) -> None:
        for name, counts in self.encoded(statistic, features).items():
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

    def summary(self, statistic: CategoryCounts, inputs: Inputs) -> Overview:
        columns = statistic.columns[: inputs.features.width]
        kept = [self.vocabulary(counts, statistic.rows).labels for counts in columns]
        tops = [values_of(labels)[0] if labels else None for labels in kept]
        shares = [
            counts.of[labels[0]] / counts.counted if labels else np.nan
            for counts, labels in zip(columns, kept, strict=True)
        ]
        fields = {
            "count": np.array([counts.weight for counts in columns]),
            "missing": np.array([statistic.rows - counts.present for counts in columns], np.int64),
            "distinct": np.array([np.nan if c.error else c.n_distinct for c in columns], float),
            "kept": np.array(list(map(len, kept)), np.int64),
            "top": np.fromiter(tops, dtype=object),
            "top_share": np.array(shares),
        }
        return Overview(inputs.features.labels(), fields)

    def comparison(self, statistic: CategoryCounts, inputs: Inputs) -> Comparison:
        from streamscale.drift.categories import CategoryComparison

        names = list(self.encoded(statistic, inputs.features))
        return CategoryComparison(statistic, inputs.features, names, inputs.owner)


def hardly_repeats(counts: Counts) -> bool:
    """Tell whether a column holds ids or free text, in which most values are new."""
    if not counts.error:
        return are_ids(counts.n_distinct, counts.present)
    # Nobody knows how many distinct values there were, so ask if most rows hold a rare one.
    # Only a column that was encoded drops categories, and those may have been frequent too.
    return _frequent_weight(counts, _SURE_SHARE) < counts.weight / 2 and not counts.dropped


def _frequent_weight(counts: Counts, share: float) -> float:
    """Return the weight of the values that may each have this share of the rows."""
    sizes = counts.array() + counts.error
    return float(sizes[sizes >= share * counts.weight].sum())


def _same_verdict(then: Counts) -> Callable[[Counts], bool]:
    """Return a quick test of whether `hardly_repeats` is sure to say of later counts what it says
    of these. Between the two, rows were only added."""
    are_ids_then = hardly_repeats(then)
    if not then.error or then.dropped:
        return lambda now: bool(now.error) or hardly_repeats(now) == are_ids_then
    if not are_ids_then:  # These values stay frequent until the weight has doubled.
        least = _frequent_weight(then, 2 * _SURE_SHARE)
        return lambda now: now.weight <= 2 * min(least, then.weight)
    before = _frequent_weight(then, _SURE_SHARE)

    def is_same(now: Counts) -> bool:
        # Each row can at most have made its own value frequent.
        made_frequent = (now.present - then.present) * _SURE_SHARE * now.weight
        return before + made_frequent + (now.weight - then.weight) < now.weight / 2

    return is_same


def checked_limits(encoder: "Encoder") -> tuple[int | None, float]:
    most, least = encoder.max_categories, encoder.min_frequency
    if settings.positive("min_frequency", least) >= 1 and not isinstance(least, Integral):
        raise SettingsError(
            f"min_frequency must be a whole number of at least 1, or a share below 1, got {least!r}"
        )
    return None if most is None else settings.whole("max_categories", most, 1), float(least)


class Encoder(Transformer):
    """A transformer with an `EncoderRecipe`, and the settings that `checked_limits` reads."""

    max_categories: int | None
    min_frequency: float

    def _kept(self, labels: list[str]) -> list[str]:
        """Return the kept labels, which come by falling frequency, in the order of the output."""
        return labels

    @property
    def categories_(self) -> list[NDArray[Any]]:
        """For each feature, the categories that were kept, in the order of the output."""
        vocabularies = cast(Encoding, mapping_of(self)).vocabularies
        kept = (vocabularies[name].labels for name in features_of(self).labels())
        return [np.fromiter(values_of(self._kept(labels)), dtype=object) for labels in kept]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags
