"""A long run that learns and publishes for devices that come and go."""

import json
import resource
import sys
import time
from typing import Any
from unittest import mock

import numpy as np

import streamscale as ss
from benchmarks.processes import python
from benchmarks.registry import Setup, row
from benchmarks.report import Table, verdict

_PARTITIONS = 16
_RECORD = b'{"device": "d%d", "ts": %d, "a": %.3f, "b": %.3f, "c": %.3f}'
_LIFE = 10  # A device sends so many records, and then a new one takes its place.


@row("kafka-devices")
def devices(setup: Setup) -> Table:
    """Memory and the cost of checkpoints, with 100,000 live devices that expire."""
    live, count = setup.size(100_000, 800), setup.size(10_000_000, 40_000)
    code = f"from {__name__} import consume; consume({live}, {count}, {str(setup.folder)!r})"
    early, late, share, seconds = json.loads(python("-c", code))
    growth = late / early - 1
    lines = [
        ["records in a second", f"{count / seconds:,.0f}", ""],
        [
            "growth of the peak memory in the second half",
            f"{growth:.1%}",
            verdict("under 5%", growth < 0.05, setup.quick),
        ],
        ["time in checkpoints", f"{share:.1%}", verdict("under 10%", share < 0.1, setup.quick)],
    ]
    title = f"A Processor on {count:,} records of {live:,} live devices, without a broker."
    return Table(title, ["measure", "value", "must reach"], lines)


def consume(live: int, count: int, folder: str) -> None:
    """Print the peak memory midway and at the end, the share of saving, and the seconds taken."""
    from streamscale.kafka import Processor, Record
    from streamscale.kafka.folder import Folder

    # Every live device reports once a minute.
    scaler = ss.GroupedScaler(
        ss.StandardScaler(halflife="1h"), by="device", time="ts", expire="90s"
    )
    random, save, peaks, seconds, saving = np.random.default_rng(0), Folder.save, [], 0.0, [0.0]

    def timed_save(*arguments: Any) -> None:
        start = time.perf_counter()
        save(*arguments)
        saving[0] += time.perf_counter() - start

    with Processor(scaler, folder, publish=lambda record, value: None) as processor:
        for partition in range(_PARTITIONS):
            processor.start(partition)
        with mock.patch.object(Folder, "save", timed_save):
            for minute in range(count // live):
                log = []
                for place, xs in enumerate(random.normal(20, 3, (live, 3)).tolist()):
                    device = place + live * ((minute + place // _PARTITIONS) // _LIFE)
                    value = _RECORD % (device, 60 * minute + 60 * place // live, *xs)
                    log.append(Record(place % _PARTITIONS, minute * live + place, value))
                start = time.perf_counter()
                for record in log:
                    processor.add(record)
                seconds += time.perf_counter() - start
                peaks.append(_peak())
    json.dump([peaks[len(peaks) // 2], peaks[-1], saving[0] / seconds, seconds], sys.stdout)


def _peak() -> int:
    """On Linux, `ru_maxrss` starts at the parent's size, which could hide any growth."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with open("/proc/self/status", encoding="ascii") as file:
        return next(int(line.split()[1]) for line in file if line.startswith("VmHWM"))
