"""Which columns of text hold ids or free text, and so are not encoded by default."""

from collections.abc import Callable

from streamscale.stats.categories import Counts
from streamscale.table.kinds import are_ids

# Once the counts are not exact, only a category with this share of the rows is sure to be kept.
SURE_SHARE = 1e-4


def hardly_repeats(counts: Counts) -> bool:
    """Tell whether a column holds ids or free text, in which most values are new."""
    if not counts.error:
        return are_ids(counts.n_distinct, counts.present)
    # Nobody knows how many distinct values there were, so ask if most rows hold a rare one.
    # Only a column that was encoded drops categories, and those may have been frequent too.
    return _frequent_weight(counts, SURE_SHARE) < counts.weight / 2 and not counts.dropped


def _frequent_weight(counts: Counts, share: float) -> float:
    """Return the weight of the values that may each have this share of the rows."""
    sizes = counts.array() + counts.error
    return float(sizes[sizes >= share * counts.weight].sum())


def same_verdict(then: Counts) -> Callable[[Counts], bool]:
    """Return a quick test of whether `hardly_repeats` is sure to say of later counts what it says
    of these. Between the two, rows were only added."""
    are_ids_then = hardly_repeats(then)
    if not then.error or then.dropped:
        return lambda now: bool(now.error) or hardly_repeats(now) == are_ids_then
    if not are_ids_then:  # These values stay frequent until the weight has doubled.
        least = _frequent_weight(then, 2 * SURE_SHARE)
        return lambda now: now.weight <= 2 * min(least, then.weight)
    before = _frequent_weight(then, SURE_SHARE)

    def is_same(now: Counts) -> bool:
        # Each row can at most have made its own value frequent.
        made_frequent = (now.present - then.present) * SURE_SHARE * now.weight
        return before + made_frequent + (now.weight - then.weight) < now.weight / 2

    return is_same
