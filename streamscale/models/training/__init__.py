"""Training in epochs, on rows in memory or in a spool."""
