"""Reading and writing CSV, JSON Lines and Parquet files."""
