"""Scalers: transformers whose mapping is affine. Each has a file with its formula and its class."""
