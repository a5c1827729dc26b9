"""Models: a loss and linear weights, which learn from a transformer's output by SGD."""
