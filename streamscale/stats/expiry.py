"""When each group was last heard of, so that one which falls silent can be forgotten."""

from typing import NamedTuple

import numpy as np

from streamscale.arrays import Flags, Floats, Ints, copied_into
from streamscale.native.compiler import helper, kernel
from streamscale.storage import Document, require, saved_floats
from streamscale.table.times import FARTHEST, NEVER

_HEARD, _NEWEST = 0, 1


class Expiry(NamedTuple):
    limit: int
    now: Ints  # One time: that of the stream, which is the latest of all its rows.
    # For each group: the stream's time at its last row, and the latest time of its own rows. The
    # two differ if rows come late, as in a file that is sorted by group.
    last: Ints

    @classmethod
    def after(cls, limit: int) -> "Expiry":
        return cls(limit, np.full(1, NEVER), np.empty((0, 2), np.int64))

    def with_room(self, n_groups: int) -> "Expiry":
        return self._replace(last=copied_into(np.full((n_groups, 2), NEVER), self.last))

    def is_live(self, groups: int | slice) -> Flags:
        return np.asarray(self.now[0] - self.last[groups, _HEARD] <= self.limit)

    def join(self, their_now: int, theirs: Ints, n_groups: int) -> None:
        """Move two streams to the later one's time. Each group stays as long silent as it was, or
        else all groups of a partition that lags would expire."""
        now, shifts = max(self.now[0], their_now), np.empty(n_groups, np.int64)
        shifts[:], shifts[theirs] = now - self.now[0], now - their_now
        self.last[:n_groups, _HEARD] += shifts
        self.now[0] = now

    def export(self, n_groups: int) -> Document:
        heard, newest = self.last[:n_groups].T.copy()
        return {"heard": heard, "group_newest": newest}

    def restored(self, saved: Document, n_groups: int) -> "Expiry":
        last = np.column_stack(
            [saved_floats(saved, key, n_groups) for key in ("heard", "group_newest")]
        )
        require((abs(last) < FARTHEST).all(), "a group's time is out of range")
        times = last.astype(np.int64)
        return Expiry(self.limit, np.full(1, times.max(initial=NEVER)), times)


@helper
def has_expired(expiry: Expiry, group: int, time: int) -> bool:
    """Tell whether a group must start afresh with a row of this time."""
    silence = max(expiry.now[0], time) - expiry.last[group, _HEARD]
    return bool(max(silence, time - expiry.last[group, _NEWEST]) > expiry.limit)


@helper
def hear(expiry: Expiry, group: int, time: int) -> None:
    newest = NEVER if has_expired(expiry, group, time) else expiry.last[group, _NEWEST]
    expiry.now[0] = max(expiry.now[0], time)
    expiry.last[group, _HEARD], expiry.last[group, _NEWEST] = expiry.now[0], max(newest, time)


@kernel
def hear_all(expiry: Expiry, groups: Ints, times: Ints, weights: Floats, restarts: Flags) -> None:
    """Take note of rows, and mark those with which their group starts afresh."""
    for row in range(len(groups)):
        restarts[row] = has_expired(expiry, groups[row], times[row])
        if weights[row] > 0.0:
            hear(expiry, groups[row], times[row])
