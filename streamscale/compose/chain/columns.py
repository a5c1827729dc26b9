"""Which columns a chain takes from the data, and which each of its steps takes.

The first question is asked three times: of the settings (`schema_of`), of the steps once they have
learned (`learned_schema_of`), and of their functions (`needs_of`). `deal_columns` answers the
second. Only names are handled here: `flow.py` carries a table's values, and `rows.py` a dict's.
"""

import dataclasses
from collections.abc import Hashable, Sequence

from streamscale.compose.chain.links import Link
from streamscale.compose.step import SideBySide
from streamscale.encoders.cross import CrossStep
from streamscale.steps.function import Function
from streamscale.steps.step import Columns, Step
from streamscale.table.kinds import Kind
from streamscale.table.schema import Names, Schema


def schema_of(links: Sequence[Link], columns: Columns) -> Schema:
    """Return what a file must deliver. The first link to name a column says in which form, but a
    `Cross` can take either."""
    if links[0].follows:
        links = [links[0].on(columns), *links[1:]]
    numeric: dict[Hashable, None] = {}
    categorical: dict[Hashable, None] = {}
    keys: dict[Hashable, None] = {}
    excluded: list[Hashable] = []
    crossed: list[Hashable] = []
    choosers: list[Schema] = []  # Of the links so far that name no columns of the data.
    takes_text = False

    def raw(names: Sequence[Hashable], at: int) -> list[Hashable]:
        """Return those of a link's columns that come from the data, and have no form yet."""
        new = (name for name in names if name not in numeric and name not in categorical)
        return [name for name in new if not any(one.step.makes(name) for one in links[:at])]

    for at, link in enumerate(links):
        own = link.schema
        keys.update(dict.fromkeys(raw(own.keys, at)))
        numeric.update(dict.fromkeys(raw([*(own.numeric or ()), *own.always_numeric], at)))
        for name in raw(own.categorical, at):
            if any(one.is_numeric(name) for one in choosers):
                takes_text = True  # The earlier link takes it if it holds numbers.
            elif isinstance(link.step, CrossStep):
                crossed.append(name)
            else:
                categorical[name] = None
        if own.is_open and not (link.follows and at):
            among = own.among and tuple(raw(own.among, at))
            choosers.append(dataclasses.replace(own, among=among))
            excluded = raw(own.passthrough, at)
    categorical |= dict.fromkeys(name for name in crossed if name not in numeric)
    takes_numbers = any(one.numeric is None for one in choosers)
    listed = [one.among for one in choosers]
    if columns is None and listed and None not in listed:
        columns = tuple(dict.fromkeys(name for names in listed for name in names or ()))
    return Schema(
        None if takes_numbers else tuple(numeric),
        tuple(categorical),
        tuple(keys),
        passthrough=tuple(n for n in excluded if n not in numeric and n not in categorical),
        takes_text=takes_text or any(one.takes_text for one in choosers),
        always_numeric=tuple(numeric) if takes_numbers else (),
        among=columns if choosers else None,
        time=next(filter(None, (link.schema.time for link in links)), None),
        takes_dates=any(one.takes_dates for one in choosers),
    )


def learned_schema_of(steps: Sequence[Step], schema: Schema, met: Names) -> Schema:
    """Return what the steps have learned of the columns that the chain has `met`, or names. As in
    its `schema`, the first step to take a column says in which form."""
    kinds: dict[Hashable, Kind] = {}
    for step in reversed(steps):
        own = step.learned_schema
        kinds |= dict.fromkeys(own.numeric or (), Kind.NUMBER)
        as_text = dict.fromkeys(own.categorical, Kind.TEXT)
        kinds = as_text | kinds if isinstance(step, CrossStep) else kinds | as_text
    names = dict.fromkeys([*met, *schema.named_features])
    return Schema(
        tuple(name for name in names if kinds.get(name) is Kind.NUMBER),
        tuple(name for name in names if kinds.get(name) is Kind.TEXT),
        schema.keys,
        time=schema.time,
    )


def needs_of(
    parts: Sequence[Function], ends_here: Sequence[bool], schemas: Sequence[Schema]
) -> Schema:
    """Return what the functions ask for, given as `schemas`, but only for the chain's inputs."""
    numeric: dict[Hashable, None] = {}
    categorical: dict[Hashable, None] = {}
    keys: dict[Hashable, None] = {}
    gone: set[Hashable] = set()  # These were mapped or made by an earlier part.
    for at, (part, own) in enumerate(zip(parts, schemas, strict=True)):
        names = part.inputs.features.labels() if own.by_position else own.numeric or ()
        numeric |= dict.fromkeys(name for name in names if name not in gone)
        categorical |= dict.fromkeys(name for name in own.categorical if name not in gone)
        keys |= dict.fromkeys(name for name in own.keys if name not in gone)
        if at < len(parts) - 1:
            gone.update(mapped := [*names, *own.categorical, *part.added])
            if not ends_here[at]:
                gone.update(one for name in mapped for one in part.output_names(name))
    optional = tuple(name for own in schemas for name in own.optional if name in categorical)
    others = tuple(key for key in keys if key not in numeric)
    grouping = {key for own in schemas for key in own.group_keys}
    crossed = tuple(key for key in others if key not in grouping)
    return Schema(tuple(numeric), tuple(categorical), others, optional=optional, crossed=crossed)


def deal_columns(
    links: Sequence[Link], steps: Sequence[Step], first: Names | None, keys: Names
) -> None:
    """Give each step that follows its columns: the `first` ones, or what the step before has made.
    Tell a `Preprocessor` which columns have become categories, and a `Cross` which are encoded."""
    others = (link for link in links if not isinstance(link.step, CrossStep))
    encoded = frozenset(name for link in others for name in link.schema.categorical)
    kinds: dict[Hashable, Kind] = {}
    for at, (link, step) in enumerate(zip(links, steps, strict=True)):
        if link.follows:
            names = _taken_from(steps[at - 1], link.kind) if at else first
            step.set_columns(None if names is None else tuple(n for n in names if n not in keys))
        if isinstance(step, SideBySide):
            step.imposed_kinds = kinds
        elif isinstance(step, CrossStep):
            step.encoded, kinds = encoded, dict.fromkeys(step.names, Kind.ID) | kinds
        elif not link.chooses:
            kinds = {name: kind for name, kind in kinds.items() if not step.schema.is_feature(name)}
        kinds = kinds | dict.fromkeys(step.made_categories(), Kind.CATEGORY)


def _taken_from(before: Step, kind: Kind | None) -> Names | None:
    """Of the parts of a date, a scaler takes the number, and an encoder the categories."""
    names, categories = _made_by(before), set(before.made_categories())
    if names is None or not categories:
        return names
    return [name for name in names if (name in categories) != (kind is Kind.NUMBER)]


def _made_by(step: Step) -> Names | None:
    """Return the names of a step's outputs, or None if it maps any column that comes."""
    if step.takes_whole_table or encodes(step):
        function = step.function()
        mapped = [*function.needs.named_features, *function.added]
        return [one for name in mapped for one in function.output_names(name)]
    if step.columns is None and step.learns and step.rows:
        return step.features.labels()
    return step.columns


def replaced_by(step: Step) -> Names:
    """Return the columns whose place a step's outputs take."""
    return () if isinstance(step, CrossStep) else step.learned_schema.named_features


def encodes(step: Step) -> bool:
    """If so, its outputs may have other names than its inputs."""
    schema = step.schema
    return bool(schema.categorical or schema.takes_text or schema.takes_dates)
