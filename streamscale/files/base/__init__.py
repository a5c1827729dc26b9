"""What the readers of all formats share: an open file, its batches, and its bad rows."""
