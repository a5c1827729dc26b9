"""The process around a command: notes, signals, errors and the exit status."""

import atexit
import gc
import logging
import os
import signal
import sys
from types import FrameType
from typing import TextIO

import click

from streamscale.cli.commands import commands
from streamscale.cli.compiling import compile_kernels
from streamscale.cli.consume import consume
from streamscale.cli.export import export
from streamscale.cli.model_commands import evaluate, predict, train
from streamscale.cli.parsing import with_clip_settled
from streamscale.cli.scaling_commands import fit, scale, transform
from streamscale.errors import SettingsError, StreamscaleError, compiler_log, log
from streamscale.stack import run_in_one_block
from streamscale.wording import printable

BAD_DATA, BAD_USAGE = 1, 2

_CLEAN_UP_SECONDS = 10

for command in scale, fit, transform, train, evaluate, predict, export, consume, compile_kernels:
    commands.add_command(command)


def _discard(stream: TextIO) -> None:
    """Send what is still buffered nowhere, so that the flush at exit can neither fail nor block."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _say(message: str) -> None:
    try:
        # A file's name, or a library's message, may hold characters that a terminal would obey.
        message = "\n".join(map(printable, message.split("\n")))
        # `sys.stderr` is looked up each time, because the progress bar replaces it.
        print(message, file=sys.stderr, flush=True)
    except OSError:  # The work goes on when nobody reads the notes.
        _discard(sys.stderr)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


class _CompilingNotice(logging.Handler):
    """Explains the silence of a first run, once."""

    def emit(self, record: logging.LogRecord) -> None:
        compiler_log.removeHandler(self)
        _say("Compiling for this machine, which takes a few seconds. Later runs reuse the result.")


def _stop(number: int, frame: FrameType | None) -> None:
    signal.signal(number, signal.SIG_IGN)  # A second one must not cut the clean-up short.
    if hasattr(signal, "alarm"):
        signal.alarm(_CLEAN_UP_SECONDS)  # Nor may a stalled pipe make it last for ever.
    _discard(sys.stdout)
    raise SystemExit(128 + number)


def _refuse_pattern_as_output(arguments: list[str]) -> None:
    """The shell turns `-o *.csv` into `-o a.csv b.csv`, so a.csv would be taken for the output."""
    for flag, output, after in zip(arguments, arguments[1:], arguments[2:], strict=False):
        is_alike = os.path.splitext(output)[1] == os.path.splitext(after)[1]
        if flag in ("-o", "--output") and is_alike and all(map(os.path.isfile, [output, after])):
            raise SettingsError(
                f"the output {output} exists and is followed by {after}, as if a pattern had "
                "matched both; choose another path, or to replace that file, put -o and its name "
                "last"
            )


def main() -> None:
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # Closed, so the next file opened would take its number.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _stop)
    # Loading the libraries makes many objects and no garbage, so collecting would only cost time.
    gc.set_threshold(200_000)
    # Our own threads share the work. Those of BLAS would only spin while the libraries load.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # After freeing a block this large, glibc keeps smaller ones for reuse, which saves page faults.
    bytes(30 << 20)
    if sys.stderr.isatty() and sys.argv[1:2] != ["compile"]:
        compiler_log.addHandler(_CompilingNotice())
        compiler_log.setLevel(logging.DEBUG)
    status = run_in_one_block(lambda: run(sys.argv[1:]))
    atexit._run_exitfuncs()  # noqa: SLF001 - Python has no public way to run them.
    try:
        sys.stdout.flush()
    except OSError:
        _discard(sys.stdout)  # `run` has dealt with the same failure.
    os._exit(status)  # Taking the libraries apart would be a tenth of a short command's time.


def run(arguments: list[str]) -> int:
    """Run a command, and return its exit status."""
    notes = _Notes(logging.INFO)
    log.addHandler(notes)
    log.setLevel(logging.INFO)
    try:
        _refuse_pattern_as_output(arguments)
        with commands.make_context("streamscale", with_clip_settled(arguments)) as context:
            commands.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except BrokenPipeError:
        return 0
    except StreamscaleError as error:
        _say(f"Error: {error}")
        return BAD_USAGE if isinstance(error, SettingsError) else BAD_DATA
    except OSError as error:  # Errors of other files have become FileErrors, with their names.
        _say(f"Error: {error.filename or 'standard output'}: {error.strerror or error}")
        return BAD_DATA
    except MemoryError:
        _say("Error: memory ran out; close other programs, or raise the limit on memory")
        return BAD_DATA
    finally:
        log.removeHandler(notes)
    return 0
