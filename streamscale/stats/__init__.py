"""Statistics: state that learns from chunks and rows, merges and exports. See `statistic.py`."""
