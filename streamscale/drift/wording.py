"""A row of a drift table in words."""

import math
from collections.abc import Hashable
from typing import Any

from streamscale.table.overview import ALL_GROUPS


def row_name(row: dict[str, Any]) -> Hashable:
    name: Hashable = row["name"]
    return name if row.get("group", ALL_GROUPS) == ALL_GROUPS else f"{name} of {row['group']}"


def changes(row: dict[str, Any]) -> str:
    """Say what has changed, leaving out the measures that hardly moved."""
    keys = "shift", "spread_ratio", "outside", "ks", "total_variation", "unseen", "missing_change"
    shift, ratio, outside, ks, variation, unseen, missing = (row.get(k, math.nan) for k in keys)
    if math.isinf(shift) or math.isinf(ratio):
        parts = ["was constant"]
    elif not math.isnan(shift):
        moved = f"{shift:+z.2f}" if abs(shift) < 100 else f"{shift:+.3g}"
        times = f"{ratio:.2f}" if 0.1 <= ratio < 100 else f"{ratio:.3g}"
        parts = [f"mean {moved} sd", f"spread \N{MULTIPLICATION SIGN}{times}"]
    elif not math.isnan(variation):
        parts = [f"shares moved by {variation:.0%}"]
    else:
        parts = ["no values to compare"] if math.isnan(unseen) else []
    if outside >= 0.02:
        parts.append(f"{outside:.0%} outside")
    if ks >= 0.05:
        parts.append(f"KS {ks:.2f}")
    if unseen >= 0.01 or not parts:
        parts.append(f"{unseen:.0%} new")
    if abs(missing) >= 0.01:
        parts.append(f"missing {missing:+.0%}")
    return ", ".join(parts)
