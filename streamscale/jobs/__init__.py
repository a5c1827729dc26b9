"""Fit, transform, train and predict over files."""
