"""A plan as one SQL query."""

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
from sqlglot import exp

from streamscale.arrays import Floats, Ints
from streamscale.errors import DataError, SettingsError
from streamscale.export import formulas
from streamscale.export.formulas import Term, where
from streamscale.export.parts import (
    Binned,
    Crossed,
    Dated,
    Encoded,
    Groups,
    Logged,
    Numbers,
    Part,
    TextColumn,
)
from streamscale.export.plan import Linear, Plan, weights_by_place
from streamscale.export.spellings import MISSING, aliases_of
from streamscale.export.sql_categories import Lookup, crossed, label_in, piece_in
from streamscale.export.sql_dates import date_parts
from streamscale.export.sql_engines import Node, case, cast, engine_for
from streamscale.export.sql_query import Query
from streamscale.export.sql_ranks import rank
from streamscale.models.decision import Decision
from streamscale.scalers.functions.ranks import Ranks

_Item = TypeVar("_Item")

# Engines limit how deeply an expression nests, so long sums are trees this wide.
_BRANCHES = 16
# Beyond these, a query has tens of megabytes, and engines take minutes to read it.
_MOST_KNOTS, _MOST_CONSTANTS = 250_000, 1_000_000


def sql_of(plan: Plan, table: str, dialect: str, schema: str | None, keep: Sequence[str]) -> str:
    keep = [keep] if isinstance(keep, str) else list(keep)
    for name in (table, *keep, *([] if schema is None else [schema])):
        if not isinstance(name, str) or not name:
            raise SettingsError(f"table, schema and keep take names, got {name!r}")
    engine = engine_for(dialect)
    if plan.only_python:
        raise DataError(plan.only_python[0])
    _refuse_too_large(plan)
    inputs = list(map(plan.text_of, plan.columns))
    engine.refuse_confusable([*inputs, *(name for name in keep if name not in inputs)])
    source = exp.Table(this=engine.identifier(table), db=schema and engine.identifier(schema))
    query = Query(engine, source, [*inputs, *keep])
    writer = _QueryWriter(plan, query)
    outputs = writer.features() if plan.model is None else writer.predictions(plan.model)
    if taken := [name for name in keep if name in dict(outputs) or keep.count(name) > 1]:
        raise SettingsError(f"the query has a column {taken[0]!r} already; take it out of keep")
    outputs = [*((name, query.input(name)) for name in keep), *outputs]
    engine.refuse_confusable([name for name, _ in outputs])
    # Without a column that names the rows, only their order tells which result belongs to which.
    return query.sql(dict(outputs), keeps_order=not keep)


def _refuse_too_large(plan: Plan) -> None:
    numbers = [p for stage in (*plan.stages, plan.parts) for p in stage if isinstance(p, Numbers)]
    ranked = [(p.parameters.starts, p.slots) for p in numbers if isinstance(p.parameters, Ranks)]
    knots = sum(int(np.diff(starts)[slots].sum()) for starts, slots in ranked)
    cells = sum(part.slots.size for part in numbers)
    weights = 0 if plan.model is None else len(plan.model.weights) * len(plan.model.biases)
    for count, most, what in (
        (knots, _MOST_KNOTS, "quantiles"),
        (cells, _MOST_CONSTANTS // 3, "combinations of a group and a column"),
        (weights, _MOST_CONSTANTS, "weights"),
    ):
        if count > most:
            raise DataError(
                f"a query can hold {most:,} {what}, and this one would need {count:,}. Fit fewer "
                "columns or groups at a time, or export to ONNX or Python"
            )


class _QueryWriter:
    def __init__(self, plan: Plan, query: Query) -> None:
        self._plan, self._query, self._engine = plan, query, query.engine
        # What the stages have made: a node, or for a cross a tuple of its part and of what had been
        # made before it. A cross is written only when its reader says which labels matter.
        self._made: dict[Hashable, Any] = {}
        for stage in plan.stages:
            self._made = self._made | {k: v for part in stage for k, v in self._kept(part).items()}

    def _kept(self, part: Part) -> dict[Hashable, Any]:
        """Return a part's outputs as columns. Whole numbers are cast, and so can be told apart."""
        query = self._query
        if isinstance(part, Crossed):
            return {part.outputs[0]: (part, self._made)}
        nodes, kept = self._outputs(part), {}
        for at, (name, node) in enumerate(nodes.items()):
            is_time = isinstance(part, Dated) and part.parts[at] == "seconds"
            is_float = is_time or isinstance(part, Numbers | Logged)
            kept[name] = query.kept(node) if is_float else cast(query.kept(node), "BIGINT")
        return kept

    def _outputs(self, part: Part) -> dict[Hashable, Node]:
        name = part.names[0]
        if isinstance(part, Numbers):
            is_rank, pairs = isinstance(part.parameters, Ranks), self._numbers(part).items()
            return {x: (y if is_rank else formulas.finite_feature(y, x)).node for x, y in pairs}
        if isinstance(part, Logged | Binned):
            return {name: formulas.log_or_bin(self._number(name), part).node}
        if isinstance(part, Dated):
            terms = date_parts(self._query, part, *self._cell(name, self._made))
            return {output: x.node for output, x in zip(part.outputs, terms, strict=True)}
        assert isinstance(part, Encoded)
        if part.is_one_hot:
            return self._one_hot(part)
        codes = self._by_category(part, lambda places: places[:, None])[0]
        return {name: cast(self._node(codes), "BIGINT")}

    def features(self) -> list[tuple[str, Node]]:
        nodes = self._made | {k: v for p in self._plan.parts for k, v in self._outputs(p).items()}
        for name in self._plan.outputs:
            if isinstance(own := nodes[name], tuple):
                nodes[name] = self._cross(own[0], own[1], None)
        return [(self._plan.text_of(name), nodes[name]) for name in self._plan.outputs]

    def _node(self, value: Term | float) -> Node:
        return value.node if isinstance(value, Term) else cast(self._engine.number(value), "DOUBLE")

    def _cell(self, name: Hashable, made: dict[Hashable, Any]) -> tuple[Any, str]:
        text = self._plan.text_of(name)
        return made[name] if name in made else self._query.input(text), text

    def _label(self, column: TextColumn) -> Node:
        cell, text = self._cell(column.name, self._made)
        if isinstance(cell, tuple):
            aliases_of(column, self._engine.name)  # This refuses a label that was cut short.
            return self._cross(cell[0], cell[1], column.labels)
        return label_in(self._query, column, cell, text)

    def _cross(self, part: Crossed, made: dict[Hashable, Any], labels: list[str] | None) -> Node:
        """`labels` are those that matter, or None if all do."""
        pieces, is_open = [], labels is None
        for column in part.pieces(labels or [])[0]:
            cell, text = self._cell(column.name, made)
            if isinstance(cell, tuple):
                pieces.append(self._cross(cell[0], cell[1], None if is_open else column.labels))
            else:
                pieces.append(piece_in(self._query, column, cell, text, is_open=is_open))
        return self._query.kept(crossed(pieces))

    def _number(self, name: Hashable) -> Term:
        if name in self._made:
            return Term(self._query, cast(self._made[name], "DOUBLE"))
        engine, text, sentinels = self._engine, self._plan.text_of(name), self._plan.sentinels[name]
        column = self._query.input(text)
        node, is_float32 = engine.as_float(column, text), engine.is_float32(column)
        for value in sentinels.in_float64 if is_float32 is None else sentinels.exact:
            node = exp.Nullif(this=node, expression=engine.number(value))
        for value in [] if is_float32 is None else sentinels.in_float32:
            node = exp.Nullif(this=node, expression=case((is_float32, engine.number(value))))
        if wrong := [engine.number(x) for x in (np.inf, -np.inf) if x not in sentinels.exact]:
            is_infinite = exp.In(this=cast(column, "DOUBLE"), expressions=wrong)
            error = engine.error(f"column {text} {formulas.INFINITE}", column)
            node = case((is_infinite, error), default=node)
        return Term(self._query, node)

    def _numbers(self, part: Numbers) -> dict[Hashable, Term]:
        formulas.refuse_inexpressible(part, "SQL")
        by_group, check = self._groups(part.grouping)
        results = {}
        for name, slots in zip(part.names, part.slots.T, strict=True):
            x, parameters = check(self._number(name)), part.parameters
            if part.refuses_values:
                x = formulas.only_missing(x, name)

            def pick(values: Floats, slots: Ints = slots) -> Term | float:
                return by_group(values[slots])

            if isinstance(parameters, Ranks):
                results[name] = rank(self._query, x, parameters, slots, by_group)
            else:
                results[name] = formulas.scaled(x, parameters, pick, slots)
        return results

    def _groups(self, grouping: Groups | None) -> tuple[formulas.Pick, Callable[[Term], Term]]:
        """Return what picks the value of each row's group, and what refuses an unseen group."""
        if grouping is None:
            return lambda values: float(values[0]), lambda x: x
        labels = list(map(self._label, grouping.keys))
        lookup = Lookup(self._query, labels, grouping.groups)
        if not grouping.refuses_unseen:
            return lookup.pick, lambda x: x
        unseen = lookup.pick(np.append(np.zeros(len(grouping.groups)), 1.0))
        is_unseen = self._query.shared(Term(self._query, self._node(unseen))) > 0.0
        problem = f"a group was never learned; its {grouping.keys[0].name} is"
        error = Term(self._query, self._engine.error(problem, labels[0]))
        return lookup.pick, lambda x: where(is_unseen, error, x)

    def _one_hot(self, part: Encoded) -> dict[Hashable, Node]:
        label, one, zero = self._label(part.column), exp.convert(1), exp.convert(0)
        labels: dict[int, list[Node]] = {}
        for own, place in part.places.items():
            labels.setdefault(place, []).append(self._engine.text(own or MISSING))
        known = [node for nodes in labels.values() for node in nodes]
        columns = {}
        for place, name in enumerate(part.code.names):
            if place == part.code.default:
                columns[name] = case((exp.In(this=label, expressions=known), zero), default=one)
            elif place in labels:
                is_hot = exp.In(this=label, expressions=labels[place])
                columns[name] = case((is_hot, one), default=zero)
            else:
                columns[name] = zero
        return columns

    def _by_category(self, part: Encoded, values: Callable[[Ints], Any]) -> list[Term | float]:
        """`values` gives a row of numbers for each category's place. Return each row's numbers."""
        places = part.places
        lookup = Lookup(self._query, [self._label(part.column)], [[label] for label in places])
        table = values(np.array([*places.values(), part.code.default]))
        return [lookup.pick(column.astype(float)) for column in table.T]

    def _scores(self, model: Linear) -> list[Term]:
        query, terms = self._query, []
        for part in self._plan.parts:
            if isinstance(part, Encoded):
                weights = functools.partial(weights_by_place, model, part)
                terms.append(self._by_category(part, weights))
                continue
            assert isinstance(part, Numbers)
            for name, feature in self._numbers(part).items():
                x = query.filled(feature, 0.0)
                x = query.shared(x) if len(model.biases) > 1 else x
                if name in model.weights:
                    terms.append([x * weight for weight in model.weights[name].tolist()])
        return [
            _total([Term(query, self._node(term)) for term in own])
            for own in zip(model.biases.tolist(), *terms, strict=True)
        ]

    def predictions(self, model: Linear) -> list[tuple[str, Node]]:
        query, decision = self._query, model.decision
        scores = [formulas.finite_score(query.shared(score)) for score in self._scores(model)]
        if decision is None:
            amount = formulas.from_log(query.shared(scores[0])) if model.is_log else scores[0]
            return [("prediction", amount.node)]
        labels = self._classes(decision)
        scores = list(map(query.shared, scores))
        if decision.is_binary:
            negative = len(labels) - 1 - decision.positive
            z = -scores[0] if negative else scores[0]
            is_positive = (z > decision.least_logit).node
            label = case((is_positive, labels[decision.positive]), default=labels[negative])
            return [("prediction", label), ("probability", formulas.sigmoid(z).node)]
        top = query.shared(Term(query, _as_tree(_greatest, [score.node for score in scores])))
        branches = zip((score.node for score in scores), labels, strict=True)
        total = _total([formulas.exp(score - top) for score in scores])
        return [("prediction", case(*branches, of=top.node)), ("probability", (1.0 / total).node)]

    def _classes(self, decision: Decision) -> list[Node]:
        kinds = set(map(type, decision.classes))
        if kinds in ({bool}, {int}):
            return list(map(exp.convert, decision.classes))
        if kinds <= {int, float}:
            return list(map(self._node, decision.classes))
        return [self._engine.text(str(label)) for label in decision.classes]


def _as_tree(combine: Callable[[list[_Item]], _Item], items: list[_Item]) -> _Item:
    while len(items) > 1:
        items = [combine(items[at : at + _BRANCHES]) for at in range(0, len(items), _BRANCHES)]
    return items[0]


def _total(terms: list[Term]) -> Term:
    return _as_tree(lambda some: functools.reduce(operator.add, some), terms)


def _greatest(nodes: list[Node]) -> Node:
    return exp.Greatest(this=nodes[0], expressions=nodes[1:]) if nodes[1:] else nodes[0]
