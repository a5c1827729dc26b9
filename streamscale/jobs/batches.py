"""Shuffled batches for other learners: parse and transform the rows once, and deal them often."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats, Ints
from streamscale.errors import DataError, SettingsError, not_fitted
from streamscale.files.locations.data_file import named
from streamscale.files.locations.paths import Data, expand
from streamscale.files.options import Reading
from streamscale.files.reading.choice import ColumnChoice
from streamscale.files.reading.opening import refuse_copies
from streamscale.files.reading.progress import tracked
from streamscale.files.reading.reader import Reader
from streamscale.jobs import common
from streamscale.jobs.batch_columns import Packing, Target
from streamscale.jobs.saved_options import as_learned
from streamscale.jobs.unseen import UnseenCategories
from streamscale.models.training.memory import release_freed_memory
from streamscale.models.training.spool import Spool
from streamscale.steps.transformer import Transformer
from streamscale.stores.base import PathLike
from streamscale.table.names import name_key
from streamscale.wording import counted


class Batch(NamedTuple):
    """Some rows, as NumPy arrays or as tensors."""

    numbers: Any  # float32, with a column for each of `number_names`.
    codes: Any  # int64, with a column for each of `code_names`.
    target: Any  # float32, or int64 indices into `classes`, or None.


class Batches:
    """Transformed rows in shuffled batches, from data of any size. Each pass is a new epoch.

    The data is read once, when this is made, and its transformed rows wait in a temporary file.

    Parameters
    ----------
    transformer : A fitted transformer, or the path of a saved one.
    target : The column to predict. Numbers become float32, and text becomes indices into `classes`.
    seed : It repeats the order of every epoch.
    shard : (index, count) gives one of `count` processes its own rows. All get equally many
        batches, and need agree on nothing but the data and `batch_size`.
    classes : The target's labels in the order of their indices, such as those of the training rows.
    spool_dir : The folder of the temporary file.

    Attributes
    ----------
    number_names, code_names : The columns of a batch's `numbers` and `codes`.
    code_sizes : For each column of codes, the rows that its embedding needs.
    classes : The label of each index, or None if the target is a number.
    n_rows : The rows of this shard.
    """

    def __init__(
        self,
        data: Data,
        transformer: Transformer | PathLike,
        *,
        target: str | None = None,
        batch_size: int = 1024,
        shuffle: bool = True,
        seed: int | None = None,
        shard: tuple[int, int] = (0, 1),
        classes: Sequence[Any] | None = None,
        spool_dir: PathLike | None = None,
        progress: bool = True,
        **reading: Unpack[Reading],
    ) -> None:
        self._size, self._shard = settings.whole("batch_size", batch_size, 1), _checked(shard)
        self._shuffles = settings.flag("shuffle", shuffle)
        seed = None if seed is None else settings.whole("seed", seed, 0, 2**64)
        self._entropy, self._epoch = np.random.SeedSequence(seed).entropy, 0
        fitted, classes = _fitted(transformer, target), _checked_classes(classes, target)
        self._packing, self._has_target = Packing(fitted), target is not None
        self.number_names: list[Hashable] = list(self._packing.number_names)
        self.code_names: list[Hashable] = list(self._packing.code_sizes)
        self.code_sizes: list[int] = list(self._packing.code_sizes.values())

        files = expand(data)
        options = as_learned(common.options_for(files, reading), fitted)
        refuse_copies(files, options)
        choice = ColumnChoice(replace(fitted.state.function().needs, target=target))
        column = None if target is None else Target(target, classes, options.as_data)
        self._spool = Spool(spool_dir)
        try:
            if not (total := self._read(Reader(files, options, choice), fitted, column, progress)):
                raise DataError(f"{named(files)}: there are no rows to put into batches")
            self.classes, self._indices = (None, None) if column is None else column.finish()
            self.n_rows, self._n_batches = self._spool.n_rows, self._batches_for(total)
        except BaseException:
            self._spool.close()
            raise
        release_freed_memory()

    def _read(
        self, reader: Reader, transformer: Transformer, column: Target | None, progress: bool
    ) -> int:
        """Spool this shard's rows, and return the number of all. Every shard transforms them all,
        so that a bad row stops every process, and none is left waiting for the others."""
        function, unseen, total = transformer.state.function(), UnseenCategories(transformer), 0
        with tracked(reader, "Reading", progress) as parts:
            for part in parts:
                part, targets = (part, None) if column is None else column.read(part)
                with part.locating_errors():
                    table = function.table_of(part.chunk)
                    rows, has_other = self._packing.packed(function, table, targets)
                if has_other:  # The search takes as long as the encoding.
                    unseen.check(part)
                index, count = self._shard
                is_own = slice(None) if count == 1 else _shards(total, len(rows), count) == index
                self._spool.append(rows[is_own])
                total += len(rows)
        return total

    def _batches_for(self, total: int) -> int:
        count = self._shard[1]
        n_batches = -(-total // (count * self._size))
        if total // count < n_batches:
            raise DataError(
                f"{counted(total, 'row')} cannot give each of {count} shards equally many batches "
                f"of at most {counted(self._size, 'row')}; use fewer shards, or larger batches"
            )
        return n_batches

    def __len__(self) -> int:
        return self._n_batches

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass, as when training is resumed. The first is 0."""
        self._epoch = settings.whole("epoch", epoch, 0)

    def __iter__(self) -> Iterator[Batch]:
        self._epoch += 1
        return map(self._batch_of, self._rows_of(self._epoch - 1))

    def _rows_of(self, epoch: int) -> Iterator[Floats]:
        """Yield the spooled rows of each batch."""
        blocks, rest, left = self._blocks_of(epoch), np.empty((0, self._spool.width)), self.n_rows
        for later in reversed(range(self._n_batches)):
            size = min(self._size, left)
            if size == left and later:  # Another shard has one row more, and needs a batch for it.
                size //= 2
            pieces, lacking = [], size
            while len(rest) < lacking:
                pieces.append(rest)
                lacking -= len(rest)
                rest = next(blocks)
            yield np.concatenate([*pieces, rest[:lacking]]) if pieces else rest[:size]
            rest, left = rest[lacking:], left - size

    def _blocks_of(self, epoch: int) -> Iterator[Floats]:
        if not self._shuffles:
            return self._spool.in_order()
        seeds = np.random.SeedSequence(self._entropy, spawn_key=(self._shard[0], epoch))
        random = np.random.default_rng(seeds)
        blocks = (read() for read in self._spool.shuffled_blocks(random))
        return (rows.take(random.permutation(len(rows)), axis=0) for rows in blocks)

    def _batch_of(self, rows: Floats) -> Batch:
        numbers, codes, target = self._packing.unpacked(rows)
        if self._indices is not None:
            target = self._indices[target.astype(np.int64)]
        return Batch(numbers, codes, target if self._has_target else None)


def _shards(first: int, n_rows: int, count: int) -> Ints:
    """Return the shard of some consecutive rows. Each run of `count` rows gives one to every shard.

    A hash says where a run starts, or else labels that take turns would go to different shards.
    """
    runs, places = np.divmod(np.arange(first, first + n_rows, dtype=np.uint64), count)
    for _ in range(2):
        runs *= 0x9E3779B97F4A7C15
        runs ^= runs >> 32
    return np.asarray((runs % count + places) % count, np.int64)


def _checked(shard: Any) -> tuple[int, int]:
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise SettingsError(f"shard must be (index, count), such as (0, 2), got {shard!r}")
    count = settings.whole("the count of shards", shard[1], 1)
    return settings.whole("the index of the shard", shard[0], 0, count - 1), count


def _checked_classes(classes: Any, target: str | None) -> list[Any] | None:
    if classes is None:
        return None
    if target is None:
        raise SettingsError("classes are the labels of a target; give that column with target=")
    is_ordered = hasattr(classes, "__getitem__") and not isinstance(classes, str | Mapping)
    labels = np.array(classes, object).tolist() if is_ordered else []
    if not labels or len(set(labels)) < len(labels):
        raise SettingsError(f"classes must be a list that has each label once, got {classes!r}")
    return labels


def _fitted(given: Any, target: str | None) -> Transformer:
    if not isinstance(target, str | None):
        raise SettingsError(f"target must be the name of one column, got {target!r}")
    exclude = "" if target is None else f", exclude={target!r}"
    remedy = f"transformer = streamscale.fit_file(data, transformer{exclude}, freeze=True)"
    if not (transformer := common.scaler_of(given)).is_fitted:
        # A copy that was fitted here would give the test rows other codes than the training rows.
        raise not_fitted(f"this {transformer} has learned nothing yet; first run {remedy}")
    needs = transformer.state.function().needs
    used = map(name_key, [*needs.named_features, *needs.keys])
    if target is not None and name_key(target) in used:
        raise SettingsError(
            f"{target!r} is the target, but the {transformer} has learned it as a feature or a "
            f"key; fit a new one with {remedy}"
        )
    return transformer
