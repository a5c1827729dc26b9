"""Which of comma and point is the decimal mark of a delimited file."""

from collections.abc import Sequence
from dataclasses import replace

from streamscale.files.spelling import Kind, Spelling, reads_two_ways
from streamscale.files.table import Table, log

_Sample = Sequence[Sequence[str]]  # The first rows, by column.


def settle(table: Table, sample: _Sample, features: Sequence[int]) -> Spelling:
    """Return the spelling that the features show, or else that the other columns suggest."""
    given, own = Spelling.of(table.options), [sample[position] for position in features]
    doubting = replace(given, doubts_point=True)
    spelling = doubting.settled_by(own)
    if spelling.decimal is None:
        others = set(range(len(sample))) - set(features)
        spelling = doubting.settled_by(
            sample[position] for position in others if table.kind_of(position) is Kind.NUMBER
        )
        if spelling.decimal is None:
            return replace(given, doubts_point=table.delimiter == ";").settled_by(own)
        # The others may be versions (1.2) or lists (1,2), so they count only for the usual mark.
        if table.delimiter == spelling.decimal:
            return doubting
        if spelling.decimal != ("," if table.delimiter == ";" else "."):
            return replace(spelling, thousands=given.thousands)
    if spelling.thousands and given.decimal is None and not given.thousands:
        _note_thousands(table, sample, features, spelling)
    return spelling


def _note_thousands(
    table: Table, sample: _Sample, features: Sequence[int], spelling: Spelling
) -> None:
    mark = spelling.thousands
    for position in features:
        marked = [cell.strip() for cell in sample[position] if mark in cell]
        if marked and all(map(reads_two_ways, marked)):
            return log.info(
                "%s: %r in column %r is read as %s, since other numbers have the decimal mark %r",
                *(table.name, marked[0], table.name_of(position)),
                *(marked[0].replace(mark, ""), spelling.decimal),
            )
