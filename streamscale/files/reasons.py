"""Why a column of a file is no feature."""

from streamscale.files.input_file import InputFile
from streamscale.files.number_format import Kind
from streamscale.inputs import kinds

EXCLUDED = "it is excluded"
NOT_CHOSEN = "it is not among the chosen columns"
UNNAMED = "it has no name, like a row number"
UNDECIDED = "it has no number, and at most one word"
WORDS = "it holds text; --method onehot would encode it"
IDS = "its values look like ids"
DATES = "it holds dates or times"
_AMOUNTS = "its numbers have a unit, a currency or a sign"
_OTHER = "it holds neither numbers nor text"


def for_other_than_numbers(file: InputFile, position: int, kind: Kind, is_text: bool) -> str:
    """Only `WORDS` advises encoding the column. For dates or ids, that would be wrong."""
    if kind is not Kind.TEXT or not is_text:
        known = {Kind.DATE: DATES, Kind.ID: IDS, Kind.AMOUNT: _AMOUNTS, Kind.UNKNOWN: UNDECIDED}
        return known.get(kind, _OTHER)
    if (sample := file.sample_of(position)) is None:
        return WORDS
    cells = file.number_format.present(sample)
    if kinds.kind_of(cells, frozenset()) is kinds.Kind.DATE:
        return DATES
    n_distinct = len(set(cells))
    return IDS if n_distinct == len(cells) > 0 or kinds.are_ids(n_distinct, len(cells)) else WORDS
