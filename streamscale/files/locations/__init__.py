"""Finds the files that a user names, tells them apart, and guards what an output may replace."""
