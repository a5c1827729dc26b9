"""Mappings: immutable functions from input columns to output columns. See `base.py`."""
