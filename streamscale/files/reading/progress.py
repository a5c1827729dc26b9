"""A progress bar on standard error: only on a terminal, and only once the work proves long."""

import sys
import time
from collections.abc import Generator
from contextlib import closing
from typing import Any

from streamscale.files.reading.part import Part
from streamscale.files.reading.reader import Reader

_DELAY_SECONDS = 0.5


class Bar:
    def __init__(self, label: str, total: int | None, wanted: bool) -> None:
        self._label, self._total = label, total
        self._wanted = wanted and sys.stderr is not None and sys.stderr.isatty()
        self._started, self._rows = time.monotonic(), 0
        self._display: Any = None

    def advance(self, rows: int, done: int) -> None:
        self._rows += rows
        elapsed = time.monotonic() - self._started
        if not self._wanted or elapsed < _DELAY_SECONDS:
            return
        if self._display is None:
            from rich import console, progress

            self._display = progress.Progress(
                progress.TextColumn("{task.description}"),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TextColumn("{task.fields[rate]}"),
                progress.TimeRemainingColumn(),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self._task = self._display.add_task(self._label, total=self._total, rate="")
            self._display.start()
        rate = f"{self._rows:,} rows, {self._rows / elapsed:,.0f}/s"
        self._display.update(self._task, completed=done, rate=rate)

    def close(self) -> None:
        if self._display is not None:
            self._display.stop()


def tracked(reader: Reader, label: str, wanted: bool) -> "closing[Generator[Part]]":
    """Return the reader's parts, for a `with` block that ends its threads and its bar."""

    def parts() -> Generator[Part]:
        with closing(Bar(label, reader.size, wanted)) as bar, closing(iter(reader)) as stream:
            for part in stream:
                yield part
                bar.advance(part.batch.n_rows, reader.n_bytes)

    return closing(parts())
