"""Categories and groups in SQL: from a cell to its label, and from labels to numbers."""

from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from streamscale.arrays import Floats
from streamscale.errors import DataError
from streamscale.export.formulas import Term
from streamscale.export.parts import TextColumn
from streamscale.export.spellings import MISSING, NOT_COMPOSED, aliases_of, is_number, other_forms
from streamscale.export.sql_engines import Engine, Node, case, cast, sql
from streamscale.export.sql_query import Join, Query
from streamscale.table.text_labels import LONGEST_LABEL, label_of_text

_MOST_BRANCHES = 100  # An engine tries the branches of a CASE in turn, so more get a join.
_PLAIN = "CASE WHEN LOWER(:x) IN ('true', 'false', '-0') THEN LTRIM(LOWER(:x), '-') ELSE :x END"
# Our labels of these are rewritten: long texts, times, and numbers with an exponent.
_ODD = (
    f"LENGTH(:x) > {LONGEST_LABEL} OR :x LIKE '%__:__:__%' OR (:typed AND :x LIKE '%nf%')"
    " OR (LTRIM(LOWER(:x), '+-.0123456789e') = ''"
    " AND (LOWER(:x) LIKE '%e+%' OR LOWER(:x) LIKE '%e-%'))"
)


def label_in(query: Query, column: TextColumn, cell: Node, name: str) -> Node:
    """Return the label of each cell, as `label_of` would give it. A missing one is empty."""
    engine = query.engine
    if isinstance(cell, exp.Cast):  # Only the integers that a stage has made are.
        return query.kept(sql("COALESCE(CAST(:x AS TEXT), '')", x=cell))
    text = engine.trimmed(engine.as_text(cell), query.spaces)
    label = query.kept(exp.Coalesce(this=text, expressions=[engine.text(MISSING)]))
    has_numbers = any(map(is_number, [*column.labels, *column.rule.missing_words]))
    if column.is_whole or not column.labels or has_numbers:
        _refuse_long_fractions(column, engine)
        label = query.kept(_number_label(engine, cell, label, column))
    aliases, forms = aliases_of(column, engine.name), other_forms(column)
    composed = engine.composed(label) if forms.characters else None
    label = query.kept(label if composed is None else composed)
    aliases |= forms.aliases if composed is None else {}
    if aliases:
        branches = [(engine.text(alias), engine.text(own)) for alias, own in aliases.items()]
        label = query.kept(case(*branches, default=label, of=label))
    if forms.characters and composed is None:
        has_mark = exp.Glob(this=label, expression=engine.text(f"*[{forms.characters}]*"))
        known = [engine.text(own) for own in column.labels if not own.isascii()]
        is_odd = exp.and_(has_mark, exp.not_(exp.In(this=label, expressions=known)))
        error = engine.error(f"column {name} {NOT_COMPOSED}", label)
        label = query.kept(case((is_odd, error), default=label))
    return label


def _number_label(engine: Engine, cell: Node, text: Node, column: TextColumn) -> Node:
    """Shorten a typed number, and a text such as "7.0". Databases write a typed NaN as a word."""
    is_typed, short = engine.is_fraction(cell), engine.shortened(text)
    is_nan = exp.In(this=text, expressions=list(map(engine.text, ["nan", "-nan", "NaN"])))
    is_whole = exp.Like(this=text, expression=engine.text("%.0"))
    spelled = _long_floats(column) if engine.name == "sqlite" else {}
    long = [(engine.text(digits), engine.text(label)) for digits, label in spelled.items()]
    return case(
        (exp.and_(is_typed, is_nan), engine.text(MISSING)),
        (is_typed, case(*long, default=short, of=text) if long else short),
        default=short if column.rule.is_old else case((is_whole, short), default=text),
    )


def _long_floats(column: TextColumn) -> dict[str, str]:
    """SQLite gives every digit of a whole float, where its label has only the first 17 or so."""
    labels = filter(is_number, [*column.labels, *sorted(column.rule.missing_words)])
    long = {label: number for label in labels if 1e16 <= abs(number := float(label)) < 2**63}
    return {str(int(x)): label for label, x in long.items() if label_of_text(repr(x)) == label}


def piece_in(query: Query, column: TextColumn, cell: Node, name: str, *, is_open: bool) -> Node:
    """Return a label for a cross. If that `is_open`, it is an output, and any label counts."""
    engine, label = query.engine, label_in(query, column, cell, name)
    if isinstance(cell, exp.Cast):
        return label
    cells = {"x": label, "typed": engine.is_fraction(cell), "text": engine.as_text(cell)}
    if column.is_whole:
        # SQLite may round a fraction away, but it writes a point only where there was one.
        point = ":text" if engine.name == "sqlite" else ":x"
        test = f":typed AND :x <> '' AND ({point} LIKE '%.%' OR :x LIKE '%e-%' OR :x LIKE '%nf%')"
        problem = f"column {name} is crossed, so it must hold whole numbers; put it into bins first"
        label = query.checked(label, sql(test, **cells), problem)
    if is_open:
        label = query.kept(sql(_PLAIN, x=engine.composed(label) or label))
        is_odd = sql(_ODD, **cells)
        if engine.name == "sqlite":
            # It cannot compose Unicode, but composing changes no character before these.
            is_odd |= sql(":x GLOB '*[' || CHAR(768) || '-' || CHAR(1114111) || ']*'", x=label)
            is_odd |= sql(":typed AND LENGTH(LTRIM(:x, '-')) > 16", **cells)  # See `_long_floats`.
        problem = f"SQL may misspell this {name} in a cross; encode the cross, or export to Python"
        label = query.checked(label, is_odd, problem)
    return label


def crossed(pieces: list[Node]) -> Node:
    escaped = (f"REPLACE(REPLACE(:x{at}, '%', '%25'), '*', '%2A')" for at in range(len(pieces)))
    return sql(" || '*' || ".join(escaped), **{f"x{at}": x for at, x in enumerate(pieces)})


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
