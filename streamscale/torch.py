"""Shuffled batches of tensors, for PyTorch's `DataLoader`."""

import itertools
import os
import struct
from collections import Counter
from collections.abc import Iterator
from typing import Any

from streamscale.errors import SettingsError, missing_extra
from streamscale.files.locations.paths import Data
from streamscale.jobs.batches import Batch, Batches
from streamscale.models.training.shared_file import SharedFile
from streamscale.steps.transformer import Transformer
from streamscale.stores.base import PathLike

try:
    import torch
    from torch.utils.data import IterableDataset, get_worker_info
except ModuleNotFoundError as error:
    raise missing_extra("torch", "torch") from error

__all__ = ["BatchDataset"]

_ENTRY = struct.Struct("qqq")


class BatchDataset(Batches, IterableDataset):  # type: ignore[misc]
    """`Batches` of tensors, for `DataLoader(dataset, batch_size=None)`, with the same arguments.

    Without `shard`, each rank of `torch.distributed` takes its own rows. A loader's workers share
    the rows that were read here, and the batches are the same for any number of them.
    """

    def __init__(
        self,
        data: Data,
        transformer: Transformer | PathLike,
        *,
        shard: tuple[int, int] | None = None,
        **arguments: Any,
    ) -> None:
        self._follows_rank = shard is None
        if shard is None:
            shard = _rank_in_group() or _rank_from_launcher()
        super().__init__(data, transformer, shard=shard, **arguments)
        self._passes = _Passes(arguments.get("spool_dir"))

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        self._passes.go_on_from(self._epoch)

    def __iter__(self) -> Iterator[Batch]:
        self._check_rank()
        if (worker := get_worker_info()) is None:
            index, count, loader = 0, 1, 0
        else:  # The loader draws one number whenever it starts workers, and adds each one's id.
            index, count, loader = worker.id, worker.num_workers, worker.seed - worker.id
        rows = self._rows_of(self._passes.join(loader, index, count))
        return map(_as_tensors, map(self._batch_of, itertools.islice(rows, index, None, count)))

    def __getstate__(self) -> dict[str, Any]:
        self._check_rank()  # A worker that is spawned will know of no process group.
        return dict(vars(self))

    def _check_rank(self) -> None:
        if self._follows_rank and (rank := _rank_in_group()) not in (None, self._shard):
            raise SettingsError(
                "this BatchDataset was made before its rank was known, so the ranks would repeat "
                f"rows; make it after init_process_group, or give it shard={rank}"
            )


class _Passes:
    """Tells each worker the epoch. A loader throws its workers away with all that they have
    counted, and never tells the dataset of a pass, so they keep a log in a file that they share."""

    def __init__(self, folder: PathLike | None) -> None:
        self._log = SharedFile.in_folder(folder)

    def go_on_from(self, epoch: int) -> None:
        # An entry with 0 workers is no pass, and has an epoch in place of a loader's number.
        self._log.append(_ENTRY.pack(epoch, 0, 0))

    def join(self, loader: int, index: int, count: int) -> int:
        """Return the epoch of the pass that a worker starts. The first to come settles it."""
        self._log.append(_ENTRY.pack(loader, index, count))
        self._log.read_into(log := bytearray(self._log.size // _ENTRY.size * _ENTRY.size), 0)
        turns, epochs, coming = Counter[tuple[int, ...]](), dict[tuple[int, ...], int](), 0
        for entry in _ENTRY.iter_unpack(log):
            number, _, n_workers = entry
            turns[entry] += 1
            if not n_workers:
                coming = number
            elif (key := (number, n_workers, turns[entry])) not in epochs:
                epochs[key], coming = coming, coming + 1
        return epochs[loader, count, turns[loader, index, count]]


def _rank_in_group() -> tuple[int, int] | None:
    group = torch.distributed
    if group.is_available() and group.is_initialized():
        return group.get_rank(), group.get_world_size()
    return None


def _rank_from_launcher() -> tuple[int, int]:
    """torchrun sets these variables, before there is any process group."""
    rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    return (int(rank), int(size)) if rank.isdecimal() and size.isdecimal() else (0, 1)


def _as_tensors(batch: Batch) -> Batch:
    return Batch(*(None if array is None else torch.from_numpy(array) for array in batch))
