"""Why a column of a file is no feature."""

from streamscale.files.input_file import InputFile
from streamscale.files.number_format import Kind
from streamscale.table import kinds

EXCLUDED = "it is excluded"
NOT_CHOSEN = "it is not among the chosen columns"
UNNAMED = "it has no name, like a row number"
UNDECIDED = "it has no number, and at most one word"
WORDS = "it holds text; --method onehot would encode it"
IDS = "its values look like ids"
DATES = "it holds dates or times"
_PARTITION = "it names the folder that a file is in"
_INDEX = "it is the index of a pandas frame"
_NESTED = "it holds objects or lists; a dotted name, such as a.b, reaches into an object"
_AMOUNTS = "its numbers have a unit, a currency or a sign"
_OTHER = "it holds neither numbers nor text"
_BY_KIND = {
    Kind.AMOUNT: _AMOUNTS,
    Kind.CATEGORY: WORDS,
    Kind.DATE: DATES,
    Kind.ID: IDS,
    Kind.INDEX: _INDEX,
    Kind.PARTITION: _PARTITION,
    Kind.UNKNOWN: UNDECIDED,
}


def for_other_than_numbers(file: InputFile, position: int, kind: Kind, is_text: bool) -> str:
    """Only `WORDS` advises encoding the column. For dates or ids, that would be wrong."""
    if file.is_nested(position):
        return _NESTED
    if kind is not Kind.TEXT or not is_text:
        return _BY_KIND.get(kind, _OTHER)
    cells = file.format_of(position).present(file.sample_of(position))
    if kinds.kind_of(cells, frozenset()) is kinds.Kind.DATE:
        return DATES
    n_distinct = len(set(cells))
    return IDS if n_distinct == len(cells) > 0 or kinds.are_ids(n_distinct, len(cells)) else WORDS
