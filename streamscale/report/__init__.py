"""`--report`: one self-contained page on a run of fit, train, evaluate or drift."""

import contextlib
from collections.abc import Iterator, Sequence

import streamscale.plots  # noqa: F401 - first, since it explains a missing matplotlib
from streamscale import stores
from streamscale.errors import SettingsError
from streamscale.files.locations.identity import identity_of
from streamscale.files.locations.paths import Data, expand
from streamscale.files.locations.replacing import check_output
from streamscale.jobs import tap
from streamscale.report.pages import Report


@contextlib.contextmanager
def reporting(
    path: str,
    data: Data,
    *,
    test: str | None = None,
    saved: str | None = None,
    outputs: Sequence[str | None] = (),
) -> Iterator[Report]:
    """Watch the job that runs in the block, and write the page if it ends well.

    `saved` is a scaler or a model that the job reads, and `outputs` are what it writes.
    """
    if path in ("", "-"):
        raise SettingsError("--report must name a file")
    if identity_of(path) in map(identity_of, filter(None, outputs)):
        raise SettingsError(f"--report and -o both name {path}; choose another path")
    paths, test_paths = expand(data), [] if test is None else expand(test)
    check_output(path, [*paths, *test_paths, saved], "report")
    report = Report(list(map(str, paths)), list(map(str, test_paths)), saved)
    # Opened first, so that a folder that cannot be written to stops the job before it starts.
    with (
        stores.atomic_write(path) as file,
        tap.listening(tap.Listener(report.rows.watch, report.scores.watch)),
    ):
        yield report
        file.write(report.page.encode())
