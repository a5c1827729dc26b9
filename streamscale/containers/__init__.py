"""The users' containers as tables: arrays, frames and dicts."""
