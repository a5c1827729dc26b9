"""The switch between each shortcut of the compiler and its plain twin.

The twins give the same results more slowly. Tests and benchmarks choose them by naming shortcuts
in the environment variable `STREAMSCALE_PLAIN`, with commas between the names.
"""

import os

SWITCHED_OFF = sorted(os.environ.get("STREAMSCALE_PLAIN", "").split(","))


def is_on(shortcut: str) -> bool:
    return shortcut not in SWITCHED_OFF
