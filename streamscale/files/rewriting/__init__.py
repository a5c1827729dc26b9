"""Copies files while some columns are replaced or added."""
