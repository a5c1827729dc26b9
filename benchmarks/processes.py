"""Whole processes: our commands, and the scripts in peers/."""

import os
import subprocess
import sys
from pathlib import Path

_PEERS = Path(__file__).parent / "peers"
# As it is at the start: a Dask cluster leaves settings behind that slow every later process.
_ENVIRONMENT = dict(os.environ)

# A child's peak starts at the size of its parent, so a small process must be the one to start it.
_PEAK = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_PEAK_UNIT = 1 if sys.platform == "darwin" else 1024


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


def peak_megabytes(*arguments: object) -> tuple[float, str]:
    """Run one of our commands, and return its peak resident memory and what it printed."""
    *printed, peak = python("-c", _PEAK, "-m", "streamscale", *arguments).splitlines()
    return int(peak) * _PEAK_UNIT / 1e6, "\n".join(printed)
