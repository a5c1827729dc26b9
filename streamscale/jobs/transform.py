"""A scaled copy of files."""

from collections.abc import Hashable
from typing import Unpack

from streamscale.errors import SettingsError, listing
from streamscale.files.locations.paths import Data, expand
from streamscale.files.options import Options, Reading
from streamscale.files.reading.part import Part
from streamscale.files.rewriting.destination import Destination
from streamscale.files.rewriting.rewrite import Rewrite
from streamscale.jobs import common
from streamscale.jobs.saved_options import as_learned
from streamscale.jobs.unseen import UnseenCategories
from streamscale.steps.transformer import Transformer
from streamscale.stores.base import PathLike
from streamscale.table.names import name_key
from streamscale.table.outputs import Column, Outputs, refuse_wide
from streamscale.table.schema import Schema
from streamscale.table.table import Table


def transform_file(
    scaler: Transformer | PathLike,
    data: Data,
    output: PathLike,
    *,
    columns: common.Columns = None,
    inverse: bool = False,
    decimals: int | None = None,
    infer_types: bool = True,
    progress: bool = True,
    **reading: Unpack[Reading],
) -> int:
    """Write the files with the scaler's columns scaled or encoded, and return the number of rows.

    `columns` limits that to some of them. Every other cell keeps its value and its type; without
    `infer_types`, those of CSV are all text. The name of `output` chooses its format, and a folder
    gets one file for each input. With `decimals`, the results are rounded to so many.
    """
    files = expand(data)
    options, fitted = common.options_for(files, reading), common.scaler_of(scaler)
    destination = Destination.checked(output, files, [scaler])
    rewrite = transformation(fitted, options, infer_types, decimals, columns, inverse=inverse)
    return destination.write(files, rewrite, "Scaling", progress)


def transformation(
    scaler: Transformer,
    options: Options,
    infer_types: bool,
    decimals: int | None,
    columns: common.Columns = None,
    *,
    inverse: bool = False,
    has_learned_all: bool = False,
) -> Rewrite:
    """Return the job that scales files. `has_learned_all` says that the scaler was fitted to these
    very rows, which spares the search for new categories."""
    function = scaler.state.function()
    if not scaler.is_fitted and scaler.schema.is_open:
        raise SettingsError(f"this {scaler} names no columns; give it some, or use scale")
    if columns is not None and function.added:
        raise SettingsError("a cross or a hash needs all its columns, so --columns does not apply")
    mapped = function.needs.with_features(set(function.rewrites.named_features))
    schema = mapped if inverse else function.rewrites
    schema = schema if columns is None else _narrowed(mapped, columns)
    if inverse:  # If there is no inverse, this says so before a column is missed.
        function.inverted(Table.of_columns({}, 0))
    if inverse and schema.categorical:  # Encoded columns, even group keys, are read as numbers.
        names = [output for name in schema.named_features for output in function.output_names(name)]
        keys = tuple(key for key in schema.keys if key not in schema.categorical)
        schema = Schema(tuple(names), keys=keys)
    # Scaled data has no units, and there a value such as 0 no longer means missing.
    options = options if inverse else as_learned(options, scaler)
    apply = _Apply(scaler, schema, inverse, has_learned_all)
    is_new = not inverse and not has_learned_all
    # A column may have joined the features only in a later one of the learned files.
    return Rewrite(
        options,
        schema,
        apply,
        infers_types=infer_types,
        may_lack_features=has_learned_all,
        seeks_sentinels=is_new,
        appended=function.added,
        decimals=decimals,
    )


def _narrowed(schema: Schema, columns: common.Columns) -> Schema:
    """Return the schema of some of a scaler's columns."""
    if schema.by_position:
        raise SettingsError("the scaler learned columns without names, so --columns does not apply")
    own, chosen = schema.named_features, set[Hashable]()
    by_key: dict[str, list[Hashable]] = {}
    for name in own:
        by_key.setdefault(name_key(name), []).append(name)
    for name in common.names_of(columns) or ():
        alike = by_key.get(name_key(name), [])
        if name not in alike and len(alike) != 1:
            raise SettingsError(f"--columns lists {name!r}, but the scaler has {listing(own, 12)}")
        chosen.add(name if name in alike else alike[0])
    if not chosen:
        raise SettingsError("--columns must name at least one column")
    return schema.with_features(chosen)


class _Apply:
    def __init__(
        self, scaler: Transformer, schema: Schema, inverse: bool, has_learned_all: bool
    ) -> None:
        self._scaler, self._inverse = scaler, inverse
        self._function, self._unseen = scaler.state.function(), UnseenCategories(scaler)
        self._schema, self._has_learned_all = schema, has_learned_all

    def __reduce__(self) -> tuple[object, ...]:
        return _Apply, (self._scaler, self._schema, self._inverse, self._has_learned_all)

    def __call__(self, part: Part) -> Outputs:
        table = self._function.table_of(part.chunk)
        if self._inverse:
            outputs = self._function.inverted(table)
        else:
            if not self._has_learned_all:
                self._unseen.check(part)
            outputs = self._function.outputs(table)
        if part.by_position:  # The function has only numbers for its columns.
            pairs = zip(part.names, outputs.values(), strict=True)
            return {name: Column(name, output.matrix()[:, 0]) for name, output in pairs}
        # A key is read to find the group, also where its encoding was not asked for.
        added = {key: outputs[key] for key in self._function.added}
        outputs = {name: one for name, one in outputs.items() if self._schema.is_feature(name)}
        for output in outputs.values():
            refuse_wide(output.names)
        return outputs | added
