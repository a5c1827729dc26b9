"""All that rests on numba's internals, on LLVM or on CPython's API. The rest is plain Python."""
