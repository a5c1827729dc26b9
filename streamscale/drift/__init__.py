"""Drift: how far new data has moved from what a transformer learned.

Each measure has a limit: its threshold, or what chance alone could do to samples of these sizes,
whichever is larger. A column's severity is the largest share of a limit that it uses.
"""
