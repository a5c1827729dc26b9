"""Which rows are kept out of training."""

import numpy as np
from numpy.typing import NDArray

_GROUP = 50


class Holdout:
    """Holds out a random share of each run of `_GROUP` rows.

    So the count is nearly exact, every part of the file is represented, and the choice does not
    depend on where blocks end.
    """

    def __init__(self, share: float, random: np.random.Generator) -> None:
        self._share, self._random = share, random
        self._groups, self._drawn = 0, np.empty(0, dtype=bool)

    def take(self, n_rows: int) -> NDArray[np.bool_]:
        """Return whether each of the next rows is held out."""
        more = -((len(self._drawn) - n_rows) // _GROUP)
        ends = _GROUP * np.arange(self._groups, self._groups + more + 1)
        quotas = np.diff(np.floor(ends * self._share + 0.5))
        ranks = self._random.random((more, _GROUP)).argsort(axis=1)
        drawn = np.append(self._drawn, ranks < quotas[:, None])
        self._groups, self._drawn = self._groups + more, drawn[n_rows:]
        return drawn[:n_rows]
