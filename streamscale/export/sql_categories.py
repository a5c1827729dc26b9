"""Categories and groups in SQL: from a cell to its label, and from labels to numbers."""

from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from streamscale.arrays import Floats
from streamscale.errors import DataError
from streamscale.export.formulas import Term
from streamscale.export.plan import TextColumn
from streamscale.export.spellings import MISSING, NOT_COMPOSED, aliases_of, is_number, other_forms
from streamscale.export.sql_engines import Engine, Node, case, cast
from streamscale.export.sql_query import Join, Query

_MOST_BRANCHES = 100  # An engine tries the branches of a CASE in turn, so more get a join.


def label_in(query: Query, column: TextColumn, name: str) -> Node:
    """Return the label of each cell, as `label_of` would give it. A missing one is empty."""
    engine, rule, cell = query.engine, column.rule, query.input(name)
    text = engine.trimmed(engine.as_text(cell), query.spaces)
    label = _shared(query, exp.Coalesce(this=text, expressions=[engine.text(MISSING)]))
    if not column.labels or any(map(is_number, [*column.labels, *rule.missing_words])):
        _refuse_long_fractions(column, engine)
        label = _shared(query, _number_label(engine, cell, label, is_old=rule.is_old))
    aliases, forms = aliases_of(column, engine.name), other_forms(column)
    composed = engine.composed(label) if forms.characters else None
    label = _shared(query, label if composed is None else composed)
    aliases |= forms.aliases if composed is None else {}
    if aliases:
        branches = [(engine.text(alias), engine.text(own)) for alias, own in aliases.items()]
        label = _shared(query, case(*branches, default=label, of=label))
    if forms.characters and composed is None:
        has_mark = exp.Glob(this=label, expression=engine.text(f"*[{forms.characters}]*"))
        known = [engine.text(own) for own in column.labels if not own.isascii()]
        is_odd = exp.and_(has_mark, exp.not_(exp.In(this=label, expressions=known)))
        error = engine.error(f"column {name} {NOT_COMPOSED}", label)
        label = _shared(query, case((is_odd, error), default=label))
    return label


def _number_label(engine: Engine, cell: Node, text: Node, *, is_old: bool) -> Node:
    """Shorten a typed number, and a text such as "7.0". Databases write a typed NaN as a word."""
    is_typed, short = engine.is_fraction(cell), engine.shortened(text)
    is_nan = exp.In(this=text, expressions=list(map(engine.text, ["nan", "-nan", "NaN"])))
    is_whole = exp.Like(this=text, expression=engine.text("%.0"))
    return case(
        (exp.and_(is_typed, is_nan), engine.text(MISSING)),
        (is_typed, short),
        default=short if is_old else case((is_whole, short), default=text),
    )


def _shared(query: Query, node: Node) -> Node:
    return query.shared(Term(query, node)).node


def _refuse_long_fractions(column: TextColumn, engine: Engine) -> None:
    for label in filter(is_number, column.labels):
        if "." in label and len(label.replace(".", "").lstrip("-0")) > engine.most_digits:
            raise DataError(
                f"{engine.name} writes only {engine.most_digits} digits of a number, so it cannot "
                f"recognise the category {label} of column {column.name!r}. Round that column "
                "and fit again, or export to Python"
            )


class Lookup:
    """Finds each row among some labels, or among some combinations of several columns' labels."""

    def __init__(self, query: Query, keys: list[Node], rows: Sequence[Sequence[str | None]]):
        self._query, self._keys = query, keys
        self._rows = [[label or MISSING for label in row] for row in rows]
        self._join: Join | None = None

    def pick(self, values: Floats) -> Term | float:
        """Return each row's value. The last of `values` is for the rows that match none."""
        query, engine, default = self._query, self._query.engine, float(values[-1])
        if not len(special := np.flatnonzero(values != default)):
            return default
        if len(self._keys) == 1 and len(self._rows) <= _MOST_BRANCHES:
            branches = [(engine.text(self._rows[i][0]), engine.number(values[i])) for i in special]
            found = case(*branches, default=engine.number(default), of=self._keys[0])
            return Term(query, cast(found, "DOUBLE"))
        if self._join is None:
            self._join = query.join()
            for key, labels in zip(self._keys, zip(*self._rows, strict=True), strict=True):
                column = self._join.add(list(map(engine.text, labels)))
                self._join.conditions.append(exp.EQ(this=key, expression=column))
        return query.filled(query.joined_floats(self._join, values[:-1]), default)
