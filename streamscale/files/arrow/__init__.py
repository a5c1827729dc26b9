"""Sources whose columns have Arrow's types: Parquet, frames and streams."""
