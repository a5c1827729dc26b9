"""The command that fills the kernel cache."""

import logging
import tempfile
from pathlib import Path

import click

from streamscale.cli import layout
from streamscale.errors import FileError, log


@layout.command(
    ("Compile while a container's image is built.", "streamscale compile"), name="compile"
)
def compile_kernels() -> None:
    """Compile now, so that later runs start quickly.

    streamscale compiles each of its inner loops when it first needs it, and keeps the result on
    disk. This command does that in advance for the common kinds of work, which takes a minute or
    two. The environment variable NUMBA_CACHE_DIR chooses the folder for the result.
    """
    from streamscale.cli.warmup import JOBS
    from streamscale.native import cache, startup

    if not cache.is_writable():
        raise FileError(
            "there is no folder in which to keep the machine code; set the environment variable "
            "NUMBA_CACHE_DIR to one that can be written"
        )
    startup.always_compile()
    log.setLevel(logging.ERROR)  # The jobs' notes are about made-up data.
    with tempfile.TemporaryDirectory(prefix="streamscale-") as folder:
        for work, job in JOBS.items():
            click.echo(f"Compiling for {work}")
            job(Path(folder))
