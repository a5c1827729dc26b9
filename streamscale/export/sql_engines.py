"""What sets the SQL engines apart: their limits, their numbers, and how they raise an error."""

import abc
import functools
import math
import re
import string
from collections.abc import Callable
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.dialects import Dialect

from streamscale.errors import DataError, SettingsError, brief, listing
from streamscale.export.spellings import WHITESPACE, refuse_confusable, refuse_unwritable

Node = Any  # An expression of sqlglot, whose base class has another name in each major version.

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_DECIMAL = r"^-?(0|[1-9][0-9]*)[.][0-9]+$"
_SCIENTIFIC = r"^-?[1-9]([.][0-9]+)?e[-+][0-9]{2}$"
_NO_BREAK = "\N{NO-BREAK SPACE}"

Constant = Callable[[Node], Node]  # It has the query write a long value only once.


def cast(node: Node, kind: str) -> Node:
    return exp.Cast(this=node, to=exp.DataType(this=exp.DataType.Type[kind]))


def call(name: str, *arguments: Node) -> Node:
    return exp.Anonymous(this=name, expressions=list(arguments))


def case(*branches: tuple[Node, Node], default: Node = None, of: Node = None) -> Node:
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(this=of, ifs=ifs, default=default)


def sql(template: str, **values: Any) -> Node:
    """Return an expression, with a node or a text for each `:name` in it."""
    return exp.replace_placeholders(sqlglot.parse_one(template), **values)


class Engine(abc.ABC):
    """What the engines have in common. The tests run the queries of every subclass."""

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
        if math.isinf(value):
            return self._infinity(value)
        text = self._digits(abs(float(value)))
        literal = exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
        return exp.Neg(this=literal) if value < 0 else literal

    def _infinity(self, value: float) -> Node:
        return cast(self.text(str(value)), "DOUBLE")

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
        if not text.replace("*", "").isalnum():  # A model may have a million crossed labels.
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
        return exp.Nullif(this=cast(column, "DOUBLE"), expression=self.text("NaN"))

    def number_in(self, column: Node, text: Node, name: str) -> Node:
        """Return the number in a column of any type, given its text."""
        # The text of a float32 has too few digits.
        error = self.error(f"column {name} is a float32, which cannot hold a time", text)
        return case((self.is_float32(column), error), default=cast(text, "DOUBLE"))

    def type_of(self, column: Node) -> Node:
        return call("TYPEOF", column)

    def is_float32(self, column: Node) -> Node | None:
        """Return a test of a column's type, or None if the engine widens every float."""
        return None

    @abc.abstractmethod
    def is_fraction(self, column: Node) -> Node:
        """Return a test of whether a cell's type is a float or a decimal."""

    def as_text(self, column: Node) -> Node:
        return cast(column, "TEXT")

    def composed(self, text: Node) -> Node | None:
        """Return a text in Unicode's composed form, or None if the engine cannot make that."""
        return None

    def trimmed(self, text: Node, constant: Constant) -> Node:
        """Return a text without the spaces around it, and with plain spaces for no-break ones."""
        no_break, space = self._characters(_NO_BREAK), self.text(" ")
        text = exp.Replace(this=text, expression=no_break, replacement=space)
        return exp.Trim(this=text, expression=constant(self._characters(WHITESPACE)))

    def _characters(self, text: str) -> Node:
        """Write characters by their numbers, since an editor may drop those that nobody can see."""
        nodes = [call("CHR", exp.Literal.number(ord(one))) for one in text]
        return functools.reduce(lambda left, right: exp.DPipe(this=left, expression=right), nodes)

    def shortened(self, text: Node) -> Node:
        """Return a text as it is, but a number without the zeros at the end of its fraction."""
        short = text
        for character in "0.":
            short = exp.Trim(this=short, expression=self.text(character), position="TRAILING")
        return case((self._is_decimal(text), short), default=text)

    def _is_decimal(self, text: Node) -> Node:
        return exp.RegexpLike(this=text, expression=self.text(_DECIMAL))

    @abc.abstractmethod
    def error(self, problem: str, value: Node) -> Node:
        """Return a float whose evaluation stops the query, with a message that shows a value."""

    def _message(self, problem: str, value: Node) -> Node:
        shown = exp.Coalesce(this=cast(value, "TEXT"), expressions=[self.text("NULL")])
        return exp.DPipe(this=self.text(f"{problem}: "), expression=shown)


class DuckDB(Engine):
    def is_float32(self, column: Node) -> Node:
        return exp.EQ(this=call("TYPEOF", column), expression=self.text("FLOAT"))

    def is_fraction(self, column: Node) -> Node:
        types = self.text("^(FLOAT|DOUBLE|DECIMAL)")
        return exp.RegexpLike(this=call("TYPEOF", column), expression=types)

    def composed(self, text: Node) -> Node:
        return call("NFC_NORMALIZE", text)

    def trimmed(self, text: Node, constant: Constant) -> Node:
        # Under the collation of a column or of the database, "a" may equal "A".
        text = exp.Collate(this=text, expression=self.identifier("binary"))
        return super().trimmed(text, constant)

    def error(self, problem: str, value: Node) -> Node:
        return call("ERROR", self._message(problem, value))


class PostgreSQL(Engine):
    most_columns, longest_name, ignores_case, merges_steps = 1664, 63, False, True

    def is_float32(self, column: Node) -> Node:
        return exp.EQ(this=cast(call("PG_TYPEOF", column), "TEXT"), expression=self.text("real"))

    def type_of(self, column: Node) -> Node:
        plain = call("COALESCE", column, exp.Null())  # This turns a domain into its base type.
        return cast(call("PG_TYPEOF", plain), "TEXT")

    def is_fraction(self, column: Node) -> Node:
        types = list(map(self.text, ["real", "double precision", "numeric"]))
        return exp.In(this=self.type_of(column), expressions=types)

    def composed(self, text: Node) -> Node:
        # It can compose only UTF-8. Nearly all other encodings have one form of each letter.
        is_utf8 = exp.EQ(this=call("GETDATABASEENCODING"), expression=self.text("UTF8"))
        return case((is_utf8, call("NORMALIZE", text)), default=text)

    def trimmed(self, text: Node, constant: Constant) -> Node:
        # The database's encoding may lack some of the spaces, and then a query cannot name them.
        # So we trim the text's UTF-8, spelled in ASCII. That also sheds the column's collation.
        utf8, escape, space = map(self.text, ("UTF8", "escape", " "))
        spaces = "|".join(re.escape(_escaped(one)) for one in WHITESPACE if not one.isascii())
        spaces = rf"(?:[\t-\r\x1c-\x20]|{spaces})+"
        text = call("ENCODE", call("CONVERT_TO", text, utf8), escape)
        text = call("REPLACE", text, self.text(_escaped(_NO_BREAK)), space)
        pattern = constant(self.text(f"^{spaces}|{spaces}$"))
        text = call("REGEXP_REPLACE", text, pattern, self.text(""), self.text("g"))
        return call("CONVERT_FROM", call("DECODE", text, escape), utf8)

    def shortened(self, text: Node) -> Node:
        # It writes a `real` with an exponent from 1e+06 on.
        has_exponent = exp.RegexpLike(this=text, expression=self.text(_SCIENTIFIC))
        plain = cast(cast(text, "DECIMAL"), "TEXT")
        return case((has_exponent, plain), default=super().shortened(text))

    def error(self, problem: str, value: Node) -> Node:
        # Plain SQL cannot raise an error, but a cast that fails shows its text.
        return cast(self._message(problem, value), "DOUBLE")


def _escaped(character: str) -> str:
    """Return a character beyond ASCII as PostgreSQL's ENCODE spells its UTF-8."""
    return "".join(f"\\{byte:o}" for byte in character.encode())


class SQLite(Engine):
    most_columns, most_joins, most_digits, merges_steps = 2000, 63, 15, True

    def _infinity(self, value: float) -> Node:
        return exp.Literal(this="9e999" if value > 0 else "-9e999", is_string=False)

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

    def number_in(self, column: Node, text: Node, name: str) -> Node:
        return self.as_float(column, name)

    def is_fraction(self, column: Node) -> Node:
        return exp.EQ(this=call("TYPEOF", column), expression=self.text("real"))

    def as_text(self, column: Node) -> Node:
        # A float keeps only 15 digits as text, so a long id is first made an integer.
        whole = cast(column, "BIGINT")
        is_whole = exp.and_(self.is_fraction(column), exp.EQ(this=whole, expression=column))
        return cast(case((is_whole, whole), default=column), "TEXT")

    def _characters(self, text: str) -> Node:
        return call("CHAR", *(exp.Literal.number(ord(one)) for one in text))

    def _is_decimal(self, text: Node) -> Node:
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
    if name not in ENGINES:
        raise SettingsError(
            f"dialect must be one of {listing(ENGINES)}, got {dialect!r}. For another database, "
            "export to ONNX or Python"
        )
    return ENGINES[name](name)
