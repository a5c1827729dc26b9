"""Refuses settings that name a column which the data does not have."""

from streamscale.errors import DataError, listing
from streamscale.steps.step import Step
from streamscale.table.features import positional_names
from streamscale.table.missing import names_no_column
from streamscale.table.names import date_part_hint
from streamscale.table.schema import Names
from streamscale.table.table import Table


def refuse_misspelt(step: Step, table: Table, *, is_fit: bool) -> None:
    names = table.names or ()
    if is_fit:
        _refuse_absent("columns", step.columns or (), names)
        _refuse_absent("a step", step.schema.named_features, names)
    # A dict may lack any key, and a file's reader has taken the excluded columns out already.
    is_whole = is_fit or (table.requires_all_columns and not step.rows)
    if is_whole and names and not table.is_selection:
        _refuse_absent("exclude", step.schema.passthrough, names)


def refuse_unknown_na(step: Step, table: Table) -> None:
    names = list(map(str, table.names or step.features.names or positional_names(table.width)))
    unknown = [word for word in sorted(step.na) if names_no_column(word, names)]
    if unknown and not table.is_selection:
        raise DataError(
            f"na names the column {unknown[0].rpartition('=')[0]!r}, which the data does not "
            f"have; its columns are {listing(names, 12)}"
        )


def _refuse_absent(setting: str, names: Names, present: Names) -> None:
    if names and (absent := set(names) - set(present)):
        misspelt = listing(filter(absent.__contains__, names))
        hint = date_part_hint(filter(absent.__contains__, names), present)
        raise DataError(f"{setting} lists {misspelt}, which the data does not have{hint}")
