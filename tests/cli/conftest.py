import shlex
from types import SimpleNamespace

import pytest

from streamscale import threads
from streamscale.cli.run import run
from tests.files.support import in_a_folder_with_notes, small_blocks

__all__ = ["in_a_folder_with_notes", "small_blocks"]


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs a command line in this process, and fails unless it has the expected status."""
    monkeypatch.setattr(threads, "_limit", None)

    def call(line, status=0):
        actual = run(shlex.split(line))
        out, err = capsys.readouterr()
        assert actual == status, err
        return SimpleNamespace(out=out, err=err)

    return call
