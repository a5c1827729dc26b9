"""Weights with a loss: the heads for each kind of target, and the one SGD loop."""
