"""Infers whether the comma or the point is the decimal mark of a CSV file."""

from collections.abc import Sequence
from dataclasses import replace

from streamscale.errors import log
from streamscale.files.input_file import InputFile
from streamscale.files.number_format import Kind, NumberFormat, is_ambiguous

_Sample = Sequence[Sequence[str]]  # It holds the first cells of each column.


def infer_number_format(file: InputFile, sample: _Sample, features: Sequence[int]) -> NumberFormat:
    """Return the format that the features show, or else the one that other columns suggest."""
    given, own = NumberFormat.of(file.options), [sample[position] for position in features]
    undecided = replace(given, point_is_ambiguous=True)
    found = undecided.inferred_from(own)
    if found.decimal is None:
        others = set(range(len(sample))) - set(features)
        found = undecided.inferred_from(
            sample[position] for position in others if file.kind_of(position) is Kind.NUMBER
        )
        if found.decimal is None:
            return replace(given, point_is_ambiguous=file.delimiter == ";").inferred_from(own)
        # Other columns may hold versions (1.2) or lists (1,2), so they are fully trusted only if
        # they show the decimal mark that is usual with this delimiter.
        if file.delimiter == found.decimal:
            return undecided
        if found.decimal != ("," if file.delimiter == ";" else "."):
            return replace(found, thousands=given.thousands)
    if found.thousands and given.decimal is None and not given.thousands:
        _note_thousands(file, sample, features, found)
    return found


def _note_thousands(
    file: InputFile, sample: _Sample, features: Sequence[int], found: NumberFormat
) -> None:
    """Tell the user if `1,395` is read as 1395 only because of what another column shows."""
    for position in features:
        grouped = [cell.strip() for cell in sample[position] if found.thousands in cell]
        if grouped and all(map(is_ambiguous, grouped)):
            return log.info(
                "%s: %r in column %r is read as %s, since other numbers have the decimal mark %r",
                *(file.name, grouped[0], file.name_of(position)),
                *(grouped[0].replace(found.thousands, ""), found.decimal),
            )
