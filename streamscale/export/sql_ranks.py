"""The rank of a value in SQL, from a joined table of the segments between its knots.

As branches of a CASE, thousands of knots would take an engine minutes to plan. And a join on a
range alone would try every segment for every row. So a short CASE first finds a bucket of segments.
"""

import numpy as np

from streamscale.arrays import Ints
from streamscale.export.formulas import Pick, Term, where
from streamscale.export.sql_engines import case, cast
from streamscale.export.sql_query import Query
from streamscale.scalers.functions.ranks import Ranks

_SEGMENTS_IN_BUCKET = 32


def rank(query: Query, x: Term, ranks: Ranks, slots: Ints, by_group: Pick) -> Term:
    """`slots` has the column's slot for each group, among which `by_group` picks."""
    if not np.isnan(ranks.fill[slots]).all():
        x = query.filled(x, by_group(ranks.fill[slots]))
    x, values = query.shared(x), ranks.values
    first, last = ranks.starts[slots], ranks.starts[slots + 1] - 1
    # A segment is named by the knot at its right end, and a bucket by its first segment.
    segments = {slot: np.arange(*ranks.starts[slot : slot + 2])[1:] for slot in slots.tolist()}
    between = None
    if len(ends := np.concatenate(list(segments.values()))):
        buckets = [own - (own - own[:1]) % _SEGMENTS_IN_BUCKET for own in segments.values()]
        bucket = query.shared(_bucket(query, x, ranks, segments, by_group(slots.astype(float))))
        join, low, high = query.join(), ranks.low[ends], ranks.high[ends]
        own_bucket, left, right, start, end, tied = (
            query.joined_floats(join, column)
            for column in (
                np.concatenate(buckets).astype(float),
                values[ends - 1],
                values[ends],
                ranks.high[ends - 1],
                low,
                (low + high) / 2,
            )
        )
        join.conditions.extend(
            t.node for t in (bucket.apply("Equal", own_bucket), x > left, x <= right)
        )
        between = where(x < right, (end - start) * ((x - left) / (right - left)) + start, tied).node
    branches = [
        ((x <= by_group(values[first])).node, query.engine.number(0)),
        ((x >= by_group(values[last])).node, query.engine.number(1)),
    ]
    return Term(query, cast(case(*branches, default=between), "DOUBLE"))


def _bucket(
    query: Query, x: Term, ranks: Ranks, segments: dict[int, Ints], slot: Term | float
) -> Term:
    number, by_slot = query.engine.number, []
    for own_slot, ends in segments.items():
        if firsts := ends[::_SEGMENTS_IN_BUCKET].tolist():
            branches = [
                ((x > float(ranks.values[end - 1])).node, number(end)) for end in firsts[::-1]
            ]
            by_slot.append((number(own_slot), case(*branches)))
    found = case(*by_slot, of=slot.node) if isinstance(slot, Term) else by_slot[0][1]
    return Term(query, cast(found, "DOUBLE"))
