"""Arrays, frames, dicts and sparse matrices become a block of named floats, and come back."""
