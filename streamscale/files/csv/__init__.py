"""Infers how delimited text is laid out, and reads it."""
