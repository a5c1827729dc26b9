"""Whole processes: our commands, and the scripts in peers/."""

import os
import subprocess
import sys
from pathlib import Path

_PEERS = Path(__file__).parent / "peers"
# As it is at the start: a Dask cluster leaves settings behind that slow every later process.
_ENVIRONMENT = dict(os.environ)


def python(*arguments: object, **environment: str) -> str:
    """Run this interpreter to its end, and return what it printed."""
    command = [sys.executable, *map(str, arguments)]
    variables = _ENVIRONMENT | environment
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # It would make every import slow.
    process = subprocess.run(command, capture_output=True, text=True, env=variables)
    if process.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{process.stderr}")
    return process.stdout


def streamscale(*arguments: object, **environment: str) -> str:
    return python("-m", "streamscale", *arguments, **environment)


def peer(script: str, *arguments: object, **environment: str) -> str:
    return python(_PEERS / f"{script}.py", *arguments, **environment)
