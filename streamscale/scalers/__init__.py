"""Scalers: each derives a centre and a divisor from a statistic."""
