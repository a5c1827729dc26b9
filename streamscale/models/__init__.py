"""Models that consume scaled rows."""
