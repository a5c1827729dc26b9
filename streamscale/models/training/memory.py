"""Handing freed memory back to the system between the stages of training."""

import ctypes
import sys


def release_freed_memory() -> None:
    """Arrow and each thread keep what they have freed for themselves, so without this the memory
    of all stages would add up."""
    if (arrow := sys.modules.get("pyarrow")) is not None:
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
