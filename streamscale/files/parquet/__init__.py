"""Reads Parquet in batches of bounded size."""
