"""What a missing number stands for in a model, and which columns have had none.

A layer takes a missing value for 0. That is right after a scaler that centers. In any other, the
model turns `impute` on, and so every route and every export fills in the same value.
"""

from collections.abc import Hashable, Iterator

import numpy as np

from streamscale.arrays import Floats
from streamscale.scalers.numeric import NumericTransformer
from streamscale.scalers.step import NumericStep
from streamscale.steps.transformer import Transformer
from streamscale.table.categories import Cells, categories_of, is_arrow
from streamscale.table.features import GrowingFeatures
from streamscale.table.schema import Schema
from streamscale.table.table import Table


def _scalers_in(transformer: Transformer) -> Iterator[NumericTransformer]:
    if isinstance(transformer, NumericTransformer):
        yield transformer
    for part in transformer.nested():
        yield from _scalers_in(part)


def impute_where_uncentered(transformer: Transformer) -> None:
    """An imported scaler is left as it is, since its function cannot be changed."""
    for scaler in _scalers_in(transformer):
        if isinstance(step := scaler.step, NumericStep) and not step.is_centered:
            scaler.impute = True


def zero_keepers(own: Transformer, given: Transformer | None) -> list[NumericTransformer]:
    """Return the scalers in a model's `own` copy that suit sparse rows, and that impute though the
    user did not ask for it. They must stop once a row leaves a key out, which then means 0."""
    pairs = zip(_scalers_in(own), _scalers_in(given), strict=False) if given else ()
    return [
        scaler
        for scaler, original in pairs
        if scaler.impute and not original.impute and getattr(scaler.checked, "keeps_zeros", False)
    ]


def without_gaps(table: Table, schema: Schema) -> list[Hashable]:
    """Return those of the schema's columns that have a value in every row of a table."""
    block = table.select(schema)
    if block.sparse is not None:  # Such rows leave out their zeros, and so may a dict.
        return []
    gaps = (gap for matrix in block.matrices() for gap in np.isnan(matrix).any(axis=0).tolist())
    numeric = [block.name_at(position) for position, gap in enumerate(gaps) if not gap]
    texts = dict.fromkeys([*schema.categorical, *schema.keys])
    return numeric + [name for name in texts if name in table and not _has_missing(table[name])]


def _has_missing(cells: Cells) -> bool:
    if is_arrow(cells) and str(cells.type) in ("string", "large_string"):
        import pyarrow.compute as pc

        # This spares making a label of each of a million ids.
        shortest = pc.min(pc.binary_length(pc.utf8_trim_whitespace(cells))).as_py()
        return bool(cells.null_count or shortest == 0)
    return bool(categories_of(cells).lookup({None: True}, False).any())


def note_gaps(
    features: GrowingFeatures, table: Table, schema: Schema, weights: Floats | None
) -> None:
    """Let a model's features know which of them had a value in all rows that `fit` learned."""
    if weights is not None and not weights.all() and table.select(schema).sparse is None:
        table = table.take(np.flatnonzero(weights))
    features.note_never_missing(without_gaps(table, schema))
