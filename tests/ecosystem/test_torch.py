import json
import os
import subprocess
import sys

import numpy as np
import pytest

import streamscale as ss
from tests.conftest import ROOT
from tests.jobs.test_batches import fitted, frame_of, order_of

torch = pytest.importorskip("torch", reason="the extra torch is not installed")

from streamscale.torch import BatchDataset  # noqa: E402

pytestmark = pytest.mark.slow

SETTINGS = {"target": "row", "batch_size": 100}

RANK = """
import json, sys, pytest, torch
from tests.ecosystem.test_torch import *

rank, store = int(sys.argv[1]), torch.distributed.FileStore(sys.argv[2], 2)
early = BatchDataset(frame_of(801), fitted(), **SETTINGS)
torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
with pytest.raises(ss.SettingsError, match="before its rank was known"):
    iter(early)
loader = loader_of(BatchDataset(frame_of(801), fitted(), **SETTINGS), "fork")
print(json.dumps([[batch.target.tolist() for batch in loader] for _ in range(2)]))
torch.distributed.barrier()
torch.distributed.destroy_process_group()
"""


def loader_of(dataset, method, **settings):
    return torch.utils.data.DataLoader(
        dataset, batch_size=None, num_workers=2, multiprocessing_context=method, **settings
    )


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_two_workers_give_the_epochs_of_one_process(method, persistent):
    frame = frame_of(2050)
    plain = ss.Batches(frame, fitted(), seed=3, **SETTINGS)
    dataset = BatchDataset(frame, fitted(), seed=3, **SETTINGS)
    loader = loader_of(dataset, method, persistent_workers=persistent)
    epochs = [list(loader), list(loader)]
    for epoch in epochs:
        assert len(epoch) == len(loader) == 21
        assert sorted(order_of(epoch)) == list(range(2050))
        for batch, expected in zip(epoch, plain, strict=True):
            assert all(map(torch.equal, batch, map(torch.from_numpy, expected)))
    assert order_of(epochs[0]) != order_of(epochs[1])


@pytest.mark.parametrize("persistent", [False, True])
def test_without_a_seed_each_row_comes_once_whatever_the_loop_does(persistent):
    dataset = BatchDataset(frame_of(1050), fitted(), **SETTINGS)
    loader, orders = loader_of(dataset, "fork", persistent_workers=persistent), []
    for _ in range(2):
        torch.manual_seed(0)
        next(iter(loader))
        torch.manual_seed(0)
        orders.append(order_of(loader))
    orders.append(order_of(dataset))
    pairs = list(zip(loader, loader_of(dataset, "fork"), strict=True))
    orders += map(order_of, zip(*pairs, strict=True))
    assert all(sorted(order) == list(range(1050)) for order in orders)
    assert len(set(map(tuple, orders))) == 5
    dataset.set_epoch(3)
    assert order_of(loader) == orders[1]


def test_workers_keep_the_order_of_the_file_if_it_is_not_shuffled():
    scaler = ss.StandardScaler(with_mean=False, with_std=False).fit(frame_of(9)[["row"]])
    batches = list(loader_of(BatchDataset(frame_of(5000), scaler, shuffle=False), "fork"))
    assert torch.cat([batch.numbers[:, 0] for batch in batches]).tolist() == list(range(5000))
    assert batches[0].target is None


def test_the_rank_of_torchrun_counts_unless_a_shard_is_given(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "3")
    arguments, settings = (frame_of(90), fitted()), {"seed": 0, **SETTINGS}
    expected = order_of(ss.Batches(*arguments, shard=(1, 3), **settings))
    assert order_of(BatchDataset(*arguments, **settings)) == expected
    assert BatchDataset(*arguments, shard=(0, 1)).n_rows == 90


@pytest.mark.skipif(sys.platform != "linux", reason="it names the loopback device")
def test_two_ranks_with_two_workers_each_share_the_rows(tmp_path):
    commands = [[sys.executable, "-c", RANK, rank, tmp_path / "store"] for rank in "01"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT, env=environment)
        for command in commands
    ]
    try:
        first, second = (json.loads(rank.communicate(timeout=120)[0]) for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    for ours, theirs in zip(first, second, strict=True):
        assert len(ours) == len(theirs) == 5
        assert sorted(np.concatenate(ours + theirs)) == list(range(801))
    assert first[0] != first[1]
