"""Rounds results to a number of decimals, for smaller files."""

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats
from streamscale.table.outputs import Column, Output, Several

_MOST_DECIMALS = 15


def checked_decimals(decimals: int | None) -> int | None:
    return None if decimals is None else settings.whole("decimals", decimals, 0, _MOST_DECIMALS)


def rounded(output: Output, decimals: int | None) -> Output:
    """Return the output with each float as Python's `round` gives it, but without a -0.0."""
    if decimals is None:
        return output
    if isinstance(output, Several):
        return Several([rounded(part, decimals) for part in output.parts])
    if isinstance(output, Column) and output.values.dtype == float:
        return output._replace(values=_rounded(output.values, decimals))
    return output


@np.errstate(all="ignore")
def _rounded(values: Floats, decimals: int) -> Floats:
    scaled = values * 10**decimals
    whole = np.rint(scaled)
    results: Floats = whole / 10**decimals + 0.0
    # The product was rounded too. That can matter only if it now is a tie, or has no fraction left.
    for row in np.flatnonzero((np.abs(scaled - whole) == 0.5) | (np.abs(whole) >= 2**52)):
        results[row] = round(float(values[row]), decimals) + 0.0
    return results
