"""Tables in files: dialects, number text, readers and writers."""
