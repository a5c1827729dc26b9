"""Hard data: huge offsets, tiny spreads, constants, outliers, gaps and empty chunks."""

import numpy as np
from hypothesis import strategies as st

OFFSETS = [1e15, 0.0, 0.1, -1.7e9, -1e15, 1e-30, 1e100]
SPREADS = [1.0, 0.0, 1e-3, 1e-40, 1e6, 1e90]
# Sums of these are exact, so that the total weight can be compared exactly.
WEIGHTS = [1.0, 0.0, 0.25, 3.0, 2.0**-20, 2.0**20]


@st.composite
def tables(draw, width=None, gaps=False, most_rows=70):
    rows, width = draw(st.integers(1, most_rows)), width or draw(st.integers(1, 3))
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    table = random.normal(size=(rows, width))
    for column in table.T:
        column[draw(st.integers(0, rows - 1))] *= draw(st.sampled_from([1, 1e9]))
        column *= draw(st.sampled_from(SPREADS))
        column += draw(st.sampled_from(OFFSETS))
        if draw(st.booleans()):
            column.sort()
        if gaps:
            column[random.random(rows) < draw(st.sampled_from([0.3, 0.0, 0.9, 1.0]))] = np.nan
    return table


def cuts(table):
    """Return where to split a table. Repeated cuts give empty chunks."""
    return st.lists(st.integers(0, len(table)), max_size=6).map(sorted)


def weights(table, choices=WEIGHTS):
    drawn = st.lists(st.sampled_from(choices), min_size=len(table), max_size=len(table))
    return drawn.filter(any).map(np.array)
