"""Arrays, frames, dicts and sparse matrices to a block of floats with names, and back."""
