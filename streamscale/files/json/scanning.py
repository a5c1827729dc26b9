"""A block of JSON Lines through the kernel, without a Python object for each line."""

from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Floats
from streamscale.files.json import kernel, values
from streamscale.files.json.splicing import RecordText

MOST_CELLS = 1 << 21  # In one batch.


class Scan(NamedTuple):
    numbers: Floats  # It has a row for each feature.
    cells: dict[str, list[Any]]
    text: RecordText | None


def scan_block(data: bytes, plan: kernel.Plan, keeps_text: bool) -> Scan | None:
    """Return None unless each line is a record that the plan expects."""
    # A zero byte would pass for the end of a record, and a lone CR ends a line.
    if not data or b"\0" in data or (b"\r" in data and data.count(b"\r") > data.count(b"\r\n")):
        return None
    text = data.replace(b"\n", b"\0") + bytes(not data.endswith(b"\n")) + kernel.PADDING
    ends = np.flatnonzero(np.frombuffer(text, np.uint8)[: -len(kernel.PADDING)] == 0)
    if len(ends) * (len(plan.numbers) + len(plan.cells)) > MOST_CELLS:
        return None
    sizes, parse = np.diff(ends, prepend=-1) - 1, values.parse_keeping_numbers
    if (found := kernel.read_joined(text, sizes, plan, parse, keeps_places=keeps_text)) is None:
        return None
    kept = RecordText(text, found.places, plan.numbers, len(sizes)) if keeps_text else None
    return Scan(np.ascontiguousarray(found.numbers.T), found.cells, kept)
