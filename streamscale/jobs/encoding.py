"""Training takes the text of its files too, whichever scaler it is given for the numbers."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from streamscale.compose.chain.chain import Chain
from streamscale.compose.preprocessor import Preprocessor
from streamscale.encoders.onehot import OneHotEncoder
from streamscale.files.locations.data_file import DataFile
from streamscale.files.options import Options
from streamscale.files.reading.reader import Reader
from streamscale.jobs.common import choice_for
from streamscale.jobs.saved_options import as_learned
from streamscale.steps.transformer import Transformer


def with_encoder(
    scaler: Transformer, files: Sequence[DataFile], options: Options, roles: tuple[Any, ...]
) -> Transformer:
    """Return a `Preprocessor` around a scaler that is free to choose its columns, unless the first
    file shows that there is no text. `roles` are the arguments of `choice_for`."""
    schema = scaler.schema
    if scaler.checked.makes_categories and (not schema.is_open or schema.has_categories):
        # A model needs them encoded.
        rest = Preprocessor(categorical=OneHotEncoder(max_categories=None))
        return Chain([scaler, rest])
    if (
        isinstance(scaler, Preprocessor)
        or schema.takes_text
        or schema.takes_dates
        or not schema.is_open
        or scaler.frozen
    ):
        return scaler
    # A model's one-hot features are sparse, so every category can be kept.
    both = Preprocessor(
        numeric=scaler if scaler.na is None else scaler.clone({"na": None}),
        categorical=OneHotEncoder(max_categories=None),
        na=scaler.na,
    )
    if files[0].is_read_once or scaler.checked.makes_categories:  # A pipe allows no look ahead.
        return both
    choice = choice_for(both, *roles)
    with closing(Reader(files, as_learned(options, both), choice).opened()) as opened:
        choice.meet(next(opened))
    return both if choice.found.texts or choice.found.watched else scaler
