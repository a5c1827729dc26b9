"""The transformers that turn categories into numbers."""
