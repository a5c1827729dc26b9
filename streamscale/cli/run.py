"""The process around a command: notes, signals, errors and the exit status."""

import gc
import logging
import os
import signal
import sys
from types import FrameType

import click

from streamscale.cli.commands import commands
from streamscale.errors import SettingsError, StreamscaleError

BAD_DATA, BAD_USAGE = 1, 2


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        # `sys.stderr` is looked up each time, because the progress bar replaces it.
        print(prefix + record.getMessage(), file=sys.stderr)


def _stop(number: int, frame: FrameType | None) -> None:
    signal.signal(number, signal.SIG_IGN)  # A second one must not cut the clean-up short.
    raise SystemExit(128 + number)


def main() -> None:
    log = logging.getLogger("streamscale")
    log.addHandler(_Notes())
    log.setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    # Loading the libraries makes many objects and no garbage, so collecting would only cost time.
    gc.set_threshold(200_000)
    try:
        status = _run()
        sys.stdout.flush()
    except BrokenPipeError:
        status = 0
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (StreamscaleError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        status = BAD_USAGE if isinstance(error, SettingsError) else BAD_DATA
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()  # Nor is there any at exit.
    sys.exit(status)


def _run() -> int:
    try:
        with commands.make_context("streamscale", sys.argv[1:]) as context:
            commands.invoke(context)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        error.show()
        return error.exit_code
    return 0
