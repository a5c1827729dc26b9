"""Reads several files of any format as one stream of chosen columns."""
