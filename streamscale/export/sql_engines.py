"""What sets the SQL engines apart: their limits, their numbers, and how they raise an error."""

import functools
import math
import string
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.dialects import Dialect, Dialects

from streamscale.errors import DataError, SettingsError, brief, listing
from streamscale.export.spellings import refuse_confusable, refuse_unwritable

Node = Any  # An expression of sqlglot, whose base class has another name in each major version.

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_DECIMAL = r"^-?(0|[1-9][0-9]*)[.][0-9]+$"


def cast(node: Node, kind: str) -> Node:
    return exp.Cast(this=node, to=exp.DataType(this=exp.DataType.Type[kind]))


def call(name: str, *arguments: Node) -> Node:
    return exp.Anonymous(this=name, expressions=list(arguments))


def case(*branches: tuple[Node, Node], default: Node = None, of: Node = None) -> Node:
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(this=of, ifs=ifs, default=default)


class Engine:
    """Standard SQL. It serves for the dialects that are not tested."""

    most_columns = math.inf  # In one SELECT.
    most_joins = 200  # With more, planning the query takes too long.
    longest_name = math.inf  # In bytes.
    most_digits = math.inf  # Of a fraction that it turns into text.
    ignores_case = True
    # If so, it pastes a step's expressions into each of their uses, unless the step has an OFFSET.
    merges_steps = False

    def __init__(self, name: str) -> None:
        self.name, self.dialect = name, Dialect.get_or_raise(name)

    def number(self, value: float) -> Node:
        """With an exponent, a literal is a float. Without, it may be an integer or a decimal."""
        text = self._digits(abs(float(value)))
        literal = exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
        return exp.Neg(this=literal) if value < 0 else literal

    def _digits(self, value: float) -> str:
        return repr(value).removesuffix(".0")

    def text(self, text: str) -> Node:
        return self._checked(exp.Literal.string(text), text)

    def identifier(self, name: str) -> Node:
        refuse_unwritable(name, self.name)
        if not 0 < len(name.encode()) <= self.longest_name:
            problem = f"cuts names short at {self.longest_name} bytes" if name else "needs a name"
            raise DataError(
                f"{self.name} {problem}, so it cannot take the name {name!r}. Rename the "
                "column or the category and fit again, or export to Python"
            )
        return self._checked(exp.Identifier(this=name, quoted=True), name)

    def _checked(self, node: Node, text: str) -> Node:
        """Make sure that a user's text is read back as that text and nothing else."""
        refuse_unwritable(text, self.name)
        if not text.isalnum():
            try:
                tokens = self.dialect.tokenize(node.sql(self.dialect, pretty=True))
            except sqlglot.errors.TokenError:
                tokens = []
            if [token.text for token in tokens] != [text]:
                raise DataError(f"the text {brief.repr(text)} cannot be quoted for {self.name}")
        return node

    def refuse_confusable(self, names: list[str]) -> None:
        folded = [name.translate(_ASCII_LOWER) if self.ignores_case else name for name in names]
        reason = "their names are the same" + " but for letter case" * self.ignores_case
        refuse_confusable(zip(folded, names, strict=True), self.name, reason)

    def as_float(self, column: Node, name: str) -> Node:
        """Return a column of any numeric type as floats, with NULL for a missing value."""
        return cast(column, "DOUBLE")

    def as_text(self, column: Node) -> Node:
        return cast(column, "TEXT")

    def characters(self, text: str) -> Node:
        """Write characters by their numbers, since an editor may drop those that nobody can see."""
        nodes = [self._character(exp.Literal.number(ord(one))) for one in text]
        return functools.reduce(lambda left, right: exp.DPipe(this=left, expression=right), nodes)

    def _character(self, code: Node) -> Node:
        return exp.Chr(expressions=[code])

    def is_decimal(self, text: Node) -> Node:
        return exp.RegexpLike(this=text, expression=self.text(_DECIMAL))

    def error(self, problem: str, value: Node) -> Node:
        """Return a float whose evaluation stops the query, with a message that shows a value."""
        raise DataError(
            f"the query would have to stop with an error ({problem}), and that is known to work "
            f"only in {listing(ENGINES)}. Choose one of those, or export to Python"
        )

    def _message(self, problem: str, value: Node) -> Node:
        shown = exp.Coalesce(this=cast(value, "TEXT"), expressions=[self.text("NULL")])
        return exp.DPipe(this=self.text(f"{problem}: "), expression=shown)


class _EngineWithNaN(Engine):
    def _character(self, code: Node) -> Node:
        return call("CHR", code)

    def as_float(self, column: Node, name: str) -> Node:
        return exp.Nullif(this=cast(column, "DOUBLE"), expression=self.text("NaN"))


class DuckDB(_EngineWithNaN):
    def error(self, problem: str, value: Node) -> Node:
        return call("ERROR", self._message(problem, value))


class PostgreSQL(_EngineWithNaN):
    most_columns, longest_name, ignores_case, merges_steps = 1664, 63, False, True

    def error(self, problem: str, value: Node) -> Node:
        # Plain SQL cannot raise an error, but a cast that fails shows its text.
        return cast(self._message(problem, value), "DOUBLE")


class SQLite(Engine):
    most_columns, most_joins, most_digits, merges_steps = 2000, 63, 15, True

    def _digits(self, value: float) -> str:
        # It rounds twice while it reads a number, so the shortest digits can give a neighbour.
        return f"{value:.18g}"

    def as_float(self, column: Node, name: str) -> Node:
        # Any column can hold text, which a cast would silently turn into 0.
        is_integer = exp.EQ(this=call("TYPEOF", column), expression=self.text("integer"))
        is_number = exp.EQ(this=cast(column, "DOUBLE"), expression=column)
        return case(
            (exp.Or(this=is_integer, expression=is_number), cast(column, "DOUBLE")),
            (
                exp.NEQ(this=column, expression=self.text("")),
                self.error(f"column {name} has a text that is not a number", column),
            ),
        )

    def as_text(self, column: Node) -> Node:
        # A float keeps only 15 digits as text, so a long id is first made an integer.
        whole = cast(column, "BIGINT")
        is_float = exp.EQ(this=call("TYPEOF", column), expression=self.text("real"))
        is_whole = exp.And(this=is_float, expression=exp.EQ(this=whole, expression=column))
        return cast(case((is_whole, whole), default=column), "TEXT")

    def characters(self, text: str) -> Node:
        return call("CHAR", *(exp.Literal.number(ord(one)) for one in text))

    def is_decimal(self, text: Node) -> Node:
        def glob(pattern: str) -> Node:
            return exp.Glob(this=text, expression=self.text(pattern))

        wrong = ["*[^0-9.-]*", "*.*.*", "?*-*", "0[0-9]*", "-0[0-9]*"]
        return exp.and_(glob("*[0-9].[0-9]*"), *(exp.not_(glob(pattern)) for pattern in wrong))

    def error(self, problem: str, value: Node) -> Node:
        # Plain SQL cannot raise an error, but a JSON path that is wrong shows its text.
        return call("JSON_EXTRACT", self.text("{}"), self._message(problem, value))


ENGINES: dict[str, type[Engine]] = {"duckdb": DuckDB, "sqlite": SQLite, "postgres": PostgreSQL}


def engine_for(dialect: Any) -> Engine:
    name = {"postgresql": "postgres"}.get(name := str(dialect).lower(), name)
    if name not in (known := [each.value for each in Dialects if each.value]):
        others = [each for each in known if each not in ENGINES]
        raise SettingsError(
            f"dialect must be {listing(ENGINES)} or, untested, one of "
            f"{', '.join(others)}; got {dialect!r}"
        )
    return ENGINES.get(name, Engine)(name)
