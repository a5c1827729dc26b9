"""Measurements as Markdown."""

import contextlib
import os
import platform
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from statistics import median

from benchmarks.race import Timing

RACE_HEADER = ("row", "work", "streamscale", "peer", "its time", "ratio", "must reach", "aim")

_PEERS = (
    "numpy",
    "numba",
    "pyarrow",
    "polars",
    "pandas",
    "scikit-learn",
    "river",
    "skrub",
    "vowpalwabbit",
    "confluent-kafka",
    "dask",
    "dask-ml",
)


@dataclass(frozen=True)
class Table:
    """Measurements that are no race."""

    title: str
    header: Sequence[str]
    lines: Sequence[Sequence[str]]

    def __str__(self) -> str:
        return "\n".join([f"{self.title}\n", heading(self.header), *map(line, self.lines)])


def line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def heading(cells: Sequence[str]) -> str:
    return line(cells) + "\n" + "|---" * len(cells) + "|"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def verdict(target: str, is_met: bool, quick: bool) -> str:
    if quick:
        return target
    return f"{target}: met" if is_met else f"{target}: **MISSED**"


def race_lines(name: str, work: str, timings: Sequence[Timing], quick: bool) -> Iterator[str]:
    ours, *peers = timings
    first = [name, work, _time_of(ours)]
    if not peers:
        yield line(first + [""] * (len(RACE_HEADER) - len(first)))
    for peer in peers:
        ratio = median(peer.seconds) / median(ours.seconds)
        targets = [
            "" if least is None else verdict(f"{least:.3g}x", ratio >= least, quick)
            for least in (peer.entry.must, peer.entry.aim)
        ]
        if peer.entry.must_match_accuracy:
            assert ours.accuracy is not None
            assert peer.accuracy is not None
            targets[0] += "; " + verdict("as accurate", ours.accuracy >= peer.accuracy, quick)
        yield line([*first, peer.entry.name, _time_of(peer), f"{ratio:.2f}x", *targets])
        first = [""] * len(first)


def _time_of(timing: Timing) -> str:
    text = duration(median(timing.seconds)) + (" (timed once)" if timing.entry.slow else "")
    return text if timing.accuracy is None else f"{text}, {timing.metric} {timing.accuracy:.4f}"


def machine() -> str:
    import streamscale

    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            processor = found[1]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    versions = [f"Python {platform.python_version()}", f"streamscale {streamscale.__version__}"]
    for package in _PEERS:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    hardware = f"{processor}, {cores} cores, {memory:.0f} GiB, {platform.system()}"
    return f"{hardware}.\n{', '.join(versions)}."
