"""A query in steps. Each step computes the values that later ones use more than once."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from sqlglot import exp

from streamscale.arrays import Floats
from streamscale.errors import DataError
from streamscale.export.formulas import Target, Term
from streamscale.export.sql_engines import Engine, Node, case, cast

_ROWS = "t"  # Every step calls its input this. SQLite takes an unknown bare name for a string.
_BINARY = {
    "Add": (exp.Add, 1),  # The number says how tightly it binds.
    "Sub": (exp.Sub, 1),
    "Mul": (exp.Mul, 2),
    "Div": (exp.Div, 2),
    "Less": (exp.LT, 0),
    "LessOrEqual": (exp.LTE, 0),
    "Greater": (exp.GT, 0),
    "GreaterOrEqual": (exp.GTE, 0),
    "Equal": (exp.EQ, 0),
}
_TIGHTNESS = dict(_BINARY.values())
_UNARY = {"Abs": exp.Abs, "Exp": exp.Exp, "Floor": exp.Floor, "Log": exp.Ln}


class Join(NamedTuple):
    """A table of constants, of which each row of the data matches one row or none."""

    name: str
    conditions: list[Node]
    columns: list[list[Node]]

    def add(self, cells: list[Node]) -> Node:
        self.columns.append(cells)
        return self.column(len(self.columns) - 1)

    def column(self, index: int) -> Node:
        return exp.column(f"c{index}", table=self.name)


class Query(Target):
    def __init__(self, engine: Engine, table: Node, input_names: Iterable[str]) -> None:
        self.engine, self._table = engine, table
        self._taken = {name.lower() for name in (*input_names, table.name)}
        self._counter = itertools.count(1)
        self._steps: list[dict[str, Node]] = []  # The values that each computes, by name.
        self._step_of: dict[str, int] = {}
        self._joins: dict[str, Join] = {}
        self._spaces: list[Node] = []  # It gets one table when a text is first trimmed.
        self._columns: dict[str, Node] = {}

    def node(self, operator: str, *operands: Term | float) -> Node:
        first, *rest = (x.node if isinstance(x, Term) else self.engine.number(x) for x in operands)
        if operator in _UNARY:
            return _UNARY[operator](this=first)
        if operator == "Neg":
            return exp.Neg(this=first if isinstance(first, exp.Column) else exp.Paren(this=first))
        if operator == "Where":
            if isinstance(rest[1], exp.Case) and not rest[1].this:
                later = [(branch.this, branch.args["true"]) for branch in rest[1].args["ifs"]]
                return case((first, rest[0]), *later, default=rest[1].args["default"])
            return case((first, rest[0]), default=rest[1])
        kind, tightness = _BINARY[operator]
        node = kind(this=_enclosed(first, tightness), expression=_enclosed(rest[0], tightness + 1))
        if kind is exp.Div:  # Both sides are floats, so the engine's own division is right.
            node.set("typed", self.engine.dialect.TYPED_DIVISION)
            node.set("safe", self.engine.dialect.SAFE_DIVISION)
        return node

    def filled(self, term: Term, fill: Term | float) -> Term:
        other = fill.node if isinstance(fill, Term) else self.engine.number(fill)
        return Term(self, exp.Coalesce(this=term.node, expressions=[other]))

    def refusing(self, term: Term, is_wrong: Term, problem: str) -> Term:
        error = self.engine.error(problem, term.node)
        return Term(self, case((is_wrong.node, error), default=term.node))

    def shared(self, term: Term) -> Term:
        if isinstance(term.node, exp.Column) and term.node.table == _ROWS:
            return term
        name, needed = self._new_name("v"), self._uses([term.node])[0]
        step = max((self._step_of.get(column, -1) for column in needed), default=-1) + 1
        if step == len(self._steps):
            self._steps.append({})
        self._steps[step][name], self._step_of[name] = term.node, step
        self._columns[name] = exp.column(name, table=_ROWS)
        return Term(self, self._columns[name])

    def kept(self, node: Node) -> Node:
        """Return a column that holds a value of any type."""
        return self.shared(Term(self, node)).node

    def checked(self, text: Node, is_wrong: Node, problem: str, shown: Node = None) -> Node:
        """Return a column that holds a text, but stop with an error at a row that is wrong."""
        error = cast(self.engine.error(problem, shown or text), "TEXT")
        return self.kept(case((is_wrong, error), default=text))

    def input(self, name: str) -> Node:
        """Return a column of the table."""
        if name not in self._columns:
            self._columns[name] = exp.column(self.engine.identifier(name), table=_ROWS)
        return self._columns[name]

    def spaces(self, value: Node) -> Node:
        """Return the engine's long spelling of all spaces, which is written only once."""
        if not self._spaces:
            table = exp.select(exp.alias_(value, "value"))
            self._spaces.append(_named(table, self._new_name("spaces"), []))
        return exp.select("*").from_(exp.table_(self._spaces[0].alias)).subquery()

    def join(self) -> Join:
        """Return a new table, to which the caller adds columns and conditions."""
        name = self._new_name("lookup")
        self._joins[name] = Join(name, [], [])
        return self._joins[name]

    def joined_floats(self, join: Join, values: Floats) -> Term:
        cells = list(map(self.engine.number, values.tolist()))
        cells[0] = cast(cells[0], "DOUBLE")  # This gives the whole column its type.
        return Term(self, join.add(cells))

    def _new_name(self, stem: str) -> str:
        names = (f"{stem}{number}" for number in self._counter)
        return next(name for name in names if name not in self._taken)

    def _uses(self, nodes: Iterable[Node]) -> tuple[dict[str, None], dict[str, Join]]:
        """Return the columns that some expressions need from the step before, and their joins."""
        columns: dict[str, None] = {}
        joins: dict[str, Join] = {}
        for column in (found for node in nodes for found in node.find_all(exp.Column)):
            if column.table == _ROWS:
                columns[column.name] = None
            elif column.table not in joins:
                joins[column.table] = self._joins[column.table]
                found = (
                    c for on in joins[column.table].conditions for c in on.find_all(exp.Column)
                )
                columns |= dict.fromkeys(each.name for each in found if each.table == _ROWS)
        return columns, joins

    def sql(self, outputs: dict[str, Node], *, keeps_order: bool) -> str:
        """Return the text of the query. A join can shuffle rows, unless it `keeps_order`."""
        order = []
        if keeps_order and self._joins:
            order = [self.shared(Term(self, exp.Window(this=exp.RowNumber()))).node]
        values = [exp.Alias(this=v, alias=self.engine.identifier(k)) for k, v in outputs.items()]
        names = [self._new_name("step") for _ in self._steps]
        sources = [self._table, *map(exp.table_, names)]
        query, needed = self._select(values, sources.pop(), order)
        steps: list[Node] = []
        for name, step in zip(reversed(names), reversed(self._steps), strict=True):
            values = [
                exp.Alias(this=step[column], alias=exp.to_identifier(column))
                if column in step
                else self._columns[column]
                for column in needed
            ]
            select, needed = self._select(values, sources.pop(), [])
            select = select.offset(0, copy=False) if self.engine.merges_steps else select
            steps.insert(0, _named(select, name, []))
        lookups = map(self._lookup_table, self._joins.values())
        if tables := [*self._spaces, *lookups, *steps]:
            query.set("with_", exp.With(expressions=tables))
        return str(query.sql(self.engine.dialect, copy=False, pretty=True)) + "\n"

    def _select(
        self, values: list[Node], source: Node, order: list[Node]
    ) -> tuple[Node, dict[str, None]]:
        needed, joins = self._uses([*values, *order])
        self._refuse_beyond(len(values) + len(order), self.engine.most_columns, "columns")
        self._refuse_beyond(len(joins), self.engine.most_joins, "joined tables")
        source.set("alias", exp.TableAlias(this=exp.to_identifier(_ROWS)))
        select = exp.Select(expressions=values).from_(source, copy=False)
        for join in joins.values():
            select.join(exp.table_(join.name), on=join.conditions, join_type="left", copy=False)
        return select.order_by(*order, copy=False) if order else select, needed

    def _lookup_table(self, join: Join) -> Node:
        self._refuse_beyond(len(join.columns), self.engine.most_columns, "constants for a group")
        rows = [exp.Tuple(expressions=list(row)) for row in zip(*join.columns, strict=True)]
        columns = [join.column(index).this for index in range(len(join.columns))]
        return _named(exp.Values(expressions=rows), join.name, columns)

    def _refuse_beyond(self, count: int, most: float, what: str) -> None:
        if count > most:
            raise DataError(
                f"{self.engine.name} takes at most {most:,} {what} in a SELECT, and this query "
                f"needs {count:,}. Fit fewer columns or categories at a time, or export to "
                "DuckDB, ONNX or Python"
            )


def _enclosed(node: Node, tightness: int) -> Node:
    return exp.Paren(this=node) if _TIGHTNESS.get(type(node), 3) < tightness else node


def _named(table: Node, name: str, columns: list[Node]) -> Node:
    return exp.CTE(this=table, alias=exp.TableAlias(this=exp.to_identifier(name), columns=columns))
