"""Room on Python's stack of frames.

CPython keeps frames in blocks of 16 KB, and gives a block back to the system as soon as it is
empty. So a loop that happens to call across the end of a block maps fresh memory for every call.
Depending on how deep the stack is, that makes importing numba take 0.2 s longer.
"""

from collections.abc import Callable
from typing import TypeVar

_Result = TypeVar("_Result")


def run_in_one_block(work: Callable[[], _Result]) -> _Result:
    """Call `work` from a frame so large that its block also holds all the frames above it."""
    return work()


# A block's size is rounded up to a power of two, so this frame of 264 KB leaves 248 KB free.
run_in_one_block.__code__ = run_in_one_block.__code__.replace(co_stacksize=33_000)
