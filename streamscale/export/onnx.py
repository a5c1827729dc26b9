"""A plan as an ONNX model."""

import json
from collections.abc import Hashable
from itertools import filterfalse
from typing import Any

import numpy as np
import onnx
from onnx import helper

import streamscale
from streamscale.arrays import NONE
from streamscale.errors import DataError, listing
from streamscale.export import formulas, spellings
from streamscale.export.formulas import Term, where
from streamscale.export.onnx_graph import DOUBLE, INT64, OPERATOR_SETS, STRING, Graph
from streamscale.export.onnx_normal import normal_score
from streamscale.export.parts import (
    Binned,
    Crossed,
    Dated,
    Encoded,
    Logged,
    Numbers,
    Part,
    TextColumn,
)
from streamscale.export.plan import Linear, Plan, raw_reads, weights_by_place
from streamscale.models.decision import Decision
from streamscale.scalers.functions.ranks import Ranks
from streamscale.table.categories import Label
from streamscale.table.dates import EPOCH_UNITS
from streamscale.table.keys import Group

# ONNX cannot trim a string. One that needs trimming must raise an error, because it would otherwise
# be taken for an unseen category.
_BLANK = f"[{spellings.WHITESPACE}]"
_UNCLEAN = f"(?s){_BLANK}.*|.*{_BLANK}|.*\N{NO-BREAK SPACE}.*"
# onnxruntime turns any object in an array of strings into its text. So each of these may be a
# missing value or a category, and is refused unless training has shown which.
_AMBIGUOUS = ("None", "nan", "<NA>", "NaT")
_REFUSED = -2  # This is no category's place.
_PADDED_NUMBER = r"-?(0|[1-9][0-9]*)\.[0-9]+0"  # Format 1 took "3.10" for 3.1.


def onnx_of(plan: Plan) -> onnx.ModelProto:
    if plan.only_python:
        raise DataError(plan.only_python[0])
    writer = _GraphWriter(plan)
    graph = writer.graph
    facts: dict[str, list[Any]] = {"inputs": list(map(plan.text_of, plan.columns))}
    if plan.model is None:
        facts["features"] = list(map(plan.text_of, plan.outputs))
        graph.add_output("features", writer.features(), DOUBLE, len(plan.outputs))
    elif (decision := plan.model.decision) is None:
        z = _first_column(writer.scores(plan.model))
        graph.add_output("prediction", formulas.from_log(z) if plan.model.is_log else z, DOUBLE)
    else:
        facts["classes"] = _add_decision(graph, writer.scores(plan.model), decision)
    if sum(part.ByteSize() for part in (*graph.constants, *graph.nodes)) > 0.99 * 2**31:
        raise DataError("an ONNX model holds at most 2 GB; fit fewer columns or groups at a time")
    versions = [helper.make_opsetid(*pair) for pair in OPERATOR_SETS.items()]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "streamscale", graph.inputs, graph.outputs, graph.constants),
        opset_imports=versions,
        ir_version=helper.find_min_ir_version_for(versions),
        producer_name="streamscale",
        producer_version=streamscale.__version__,
        doc_string=plan.source,
    )
    helper.set_model_props(model, {key: json.dumps(names) for key, names in facts.items()})
    return model


def _texts_of(plan: Plan) -> set[Hashable]:
    """Return the inputs that are strings. A cross can also take a column that others scale."""
    reads = list(raw_reads([*plan.stages, plan.parts]))
    numbers = {name for name, part in reads if name in part.names and not isinstance(part, Encoded)}
    return {
        name
        for name, part in reads
        if any(column.name == name for column in part.texts)
        and not (isinstance(part, Crossed) and name in numbers)
    }


class _GraphWriter:
    def __init__(self, plan: Plan) -> None:
        self._plan, texts = plan, _texts_of(plan)
        names = list(map(plan.text_of, plan.columns)) if texts else ["X"]
        self.graph = graph = Graph(names)
        self._matrix = None if texts else graph.add_input("X", DOUBLE, len(plan.columns))
        self._inputs: dict[Hashable, Term] = {}
        if texts:
            pairs = list(zip(names, plan.columns, strict=True))
            spellings.refuse_confusable(pairs, "ONNX", "as text, their names are the same")
            for text, name in pairs:
                spellings.refuse_unwritable(text, "ONNX")
                if not text:
                    raise DataError("an ONNX input needs a name; name the column and fit again")
                self._inputs[name] = graph.add_input(text, STRING if name in texts else DOUBLE)
        self._texts = texts
        # What the stages have made: a column, or for a cross the part and what that could see.
        self._made: dict[Hashable, Any] = {}
        for stage in plan.stages:
            new = [x for part in stage for x in zip(part.outputs, self._each(part), strict=True)]
            self._made = self._made | dict(new)

    def _each(self, part: Part) -> list[Any]:
        """Return each of a part's outputs, as a matrix of one column."""
        if isinstance(part, Crossed):
            return [(part, self._made)]
        if isinstance(part, Logged | Binned):
            return [formulas.log_or_bin(self._read(part.names, self._made), part)]
        if isinstance(part, Dated):
            if part.date_format not in EPOCH_UNITS:
                raise DataError(
                    f"ONNX has no operator that reads the dates of {listing(part.names)}. Export "
                    "to SQL or Python, or fit on seconds since 1970 with --date-format epoch_s"
                )
            count = self._read(part.names, self._made)
            return formulas.date_parts(part, *formulas.of_epoch(count, part))
        block = self._block(part)
        return [self.graph.apply("Gather", block, [at], axis=1) for at in range(len(part.outputs))]

    def _block(self, part: Part) -> Term:
        if isinstance(part, Numbers):
            return formulas.finite_feature(self._numbers(part), listing(part.names))
        assert isinstance(part, Encoded)
        places = _as_column(self._places(part.column, part.places, part.code.default, self._made))
        if part.is_one_hot:
            places = self.graph.apply("Equal", places, np.arange(len(part.code.names)))
        return self.graph.apply("Cast", places, to=DOUBLE)

    def features(self) -> Term:
        parts, outputs = self._plan.parts, self._plan.outputs
        blocks, names = list(map(self._block, parts)), [x for p in parts for x in p.outputs]
        if others := list(filterfalse(set(names).__contains__, outputs)):
            blocks.append(self._read(others, self._made))
        matrix = self.graph.apply("Concat", *blocks, axis=1)
        return self._columns_of(matrix, [*names, *others], outputs)

    def scores(self, model: Linear) -> Term:
        graph, zeros = self.graph, np.zeros(len(model.biases))
        total = graph.constant(model.biases)
        for part in self._plan.parts:
            if isinstance(part, Numbers):
                weights = np.array([model.weights.get(name, zeros) for name in part.names])
                total += graph.apply("MatMul", graph.filled(self._numbers(part), 0.0), weights)
            elif isinstance(part, Encoded):
                last = max(part.code.default, *part.code.places.values())
                places = np.array([*range(last + 1), NONE])
                found = self._places(part.column, part.places, part.code.default, self._made)
                total += graph.apply("Gather", weights_by_place(model, part, places), found)
        return formulas.finite_score(total)

    def _columns_of(self, matrix: Term, names: list[Hashable], wanted: list[Hashable]) -> Term:
        if names == wanted:
            return matrix
        positions = {name: position for position, name in enumerate(names)}
        return self.graph.apply("Gather", matrix, [positions[name] for name in wanted], axis=1)

    def _read(self, names: list[Hashable], made: dict[Hashable, Any]) -> Term:
        if made.keys().isdisjoint(names):
            return self._raw_numbers(names)
        if crosses := [name for name in names if isinstance(made.get(name), tuple)]:
            raise DataError(
                f"ONNX gives only numbers, and the cross {crosses[0]!r} is text. Put an encoder "
                "after it, or export to SQL or Python"
            )
        columns = [made[name] if name in made else self._raw_numbers([name]) for name in names]
        return self.graph.apply("Concat", *columns, axis=1)

    def _raw_numbers(self, names: list[Hashable]) -> Term:
        if both := [name for name in names if name in self._texts]:
            raise _two_types_error(both[0])
        if self._matrix is None:
            x = self.graph.apply("Concat", *(_as_column(self._inputs[n]) for n in names), axis=1)
        else:
            x = self._columns_of(self._matrix, self._plan.columns, names)
        sentinels = [self._plan.sentinels[name].in_float64 for name in names]
        for index in range(max(map(len, sentinels))):
            values = [own[index] if index < len(own) else np.nan for own in sentinels]
            x = where(self.graph.apply("Equal", x, values), np.nan, x)
        problem = f"one of the columns {listing(names)} {formulas.INFINITE}"
        return self.graph.refusing(x, x.apply("IsInf"), problem)

    def _numbers(self, part: Numbers) -> Term:
        formulas.refuse_inexpressible(part, "ONNX")
        graph, x, parameters = self.graph, self._read(part.names, self._made), part.parameters
        if part.refuses_values:
            x = formulas.only_missing(x, listing(part.names))
        groups = None
        if (grouping := part.grouping) is not None:
            groups = self._groups(grouping.keys, grouping.groups, self._made)
            if grouping.refuses_unseen:
                is_unseen = _as_column(graph.apply("Equal", groups, NONE))
                x = graph.refusing(x, is_unseen, "a group was never learned")

        def pick(values: Any) -> Any:
            table = values[part.slots]
            if table.dtype == float and (table == table[0, 0]).all():
                return float(table[0, 0])
            return graph.constant(table) if groups is None else graph.apply("Gather", table, groups)

        if isinstance(parameters, Ranks):
            rank = _rank(graph, x, parameters, part.margin, pick)
            return normal_score(rank) if part.is_normal else rank
        return formulas.scaled(x, parameters, pick, part.slots)

    def _groups(
        self, keys: list[TextColumn], groups: list[Group], made: dict[Hashable, Any]
    ) -> Term:
        """Return the index of each row's group, or NONE, which picks the last row of a table."""
        found, codes = None, [0] * len(groups)
        for key, labels in zip(keys, zip(*groups, strict=True), strict=True):
            # Number the combinations of the keys so far. An unseen one gets a negative number.
            places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
            own = self._places(key, places, len(places), made)
            pairs = [c * (len(places) + 1) + places[x] for c, x in zip(codes, labels, strict=True)]
            numbers = {pair: number for number, pair in enumerate(dict.fromkeys(pairs))}
            combined = own if found is None else own + found * (len(places) + 1)
            found, codes = self.graph.lookup(combined, numbers, NONE), [numbers[p] for p in pairs]
        assert found is not None
        return found

    def _places(
        self, column: TextColumn, places: dict[Label, int], default: int, made: dict[Hashable, Any]
    ) -> Term:
        if isinstance(cross := made.get(column.name), tuple):
            spellings.aliases_of(column, "ONNX")  # This refuses a label that was cut short.
            keys, pieces = cross[0].pieces(column.labels)
            # Even if no pair is known, each row needs its result.
            found = self._groups(keys, [*pieces.values()] or [(None,) * len(keys)], cross[1])
            return self.graph.apply("Gather", [*map(places.__getitem__, pieces), default], found)
        if column.name in self._texts and column.name not in made:
            return self._places_of_texts(column, places, default)
        graph, x = self.graph, self._read([column.name], made)
        if column.is_whole:
            problem = f"column {column.name} is crossed, so it must hold whole numbers"
            x = graph.refusing(x, formulas.whole(x) < x, problem)
        numbers = {label: float(label) for label in filter(spellings.is_number, column.labels)}
        numbers |= {"false": 0.0, "true": 1.0}
        labels = [label for label in places if label and label in numbers]
        known = {numbers[label]: places[label] for label in labels}
        # A float cannot tell true from 1, or one long id from the next.
        if len(known) < len(labels) or any(abs(number) >= 2**53 for number in known):
            raise _two_types_error(column.name)
        is_hit = graph.apply("Cast", graph.apply("Equal", x, [*known, np.nan]), to=DOUBLE)
        found = graph.apply("MatMul", is_hit, np.array([*known.values(), 0.0]) - default)
        is_missing = _first_column(x.apply("IsNaN"))
        found = where(is_missing, float(places.get(None, default)), found + float(default))
        return graph.apply("Cast", found, to=INT64)

    def _places_of_texts(self, column: TextColumn, places: dict[Label, int], default: int) -> Term:
        graph, texts = self.graph, self._inputs[column.name]
        table = {label or spellings.MISSING: place for label, place in places.items()}
        forms = spellings.other_forms(column)
        for alias, label in (spellings.aliases_of(column, "ONNX") | forms.aliases).items():
            table[alias] = table.get(label, default)
        if table.setdefault(spellings.MISSING, default) != default:  # Or both readings agree.
            seen = self._plan.seen.get(column.name, ())
            table = {text: _REFUSED for text in _AMBIGUOUS if text not in seen} | table
        numbers = list(filter(spellings.is_number, table))
        table |= {f"{number}.0": table[number] for number in numbers if "." not in number}
        for text in table:
            spellings.refuse_unwritable(text, "ONNX")
        pattern = f"{_UNCLEAN}|{_PADDED_NUMBER}" if numbers and column.rule.is_old else _UNCLEAN
        problem = (
            f"column {column.name!r} has a value with spaces around it, or a fraction that ends "
            "in zeros; trim them"
        )
        is_unclean = graph.apply("RegexFullMatch", texts, pattern=pattern)
        found = graph.refusing(graph.lookup(texts, table, default), is_unclean, problem, zero=0)
        if forms.characters:
            is_odd = graph.apply("RegexFullMatch", texts, pattern=f"(?s).*[{forms.characters}].*")
            is_unknown = graph.lookup(texts, dict.fromkeys(table, 0), 1).apply("Equal", 1)
            problem = f"column {column.name!r} {spellings.NOT_COMPOSED}"
            found = graph.refusing(found, graph.apply("And", is_odd, is_unknown), problem, zero=0)
        problem = (
            f"column {column.name!r} has None, nan, <NA> or NaT, which may be a missing value or a "
            "new category; pass a missing value as an empty text, or rename such a category"
        )
        return graph.refusing(found, found.apply("Equal", _REFUSED), problem, zero=0)


def _two_types_error(name: Hashable) -> DataError:
    return DataError(
        f"an ONNX input has one type, but {name!r} is both a key and a number; copy it "
        "to a second column and fit again, or export to SQL or Python"
    )


def _rank(graph: Graph, x: Term, ranks: Ranks, margin: float, pick: Any) -> Term:
    def at(table: Term, knots: Term) -> Term:
        return graph.apply("Gather", table, knots)

    values, low, high = map(graph.constant, (ranks.values, ranks.low, ranks.high))
    x = x if np.isnan(ranks.fill).all() else graph.filled(x, pick(ranks.fill))
    first, last = pick(ranks.starts[:-1]), pick(ranks.starts[1:] - 1)
    # A binary search, for all values at once, finds the last knot that lies below each.
    below = first
    for bit in reversed(range(int(np.diff(ranks.starts).max()).bit_length())):
        tried = graph.apply("Min", below + (1 << bit), last)
        below = where(at(values, tried) < x, tried, below)
    above = graph.apply("Min", below + 1, last)
    left, right = at(values, below), at(values, above)
    start, end = at(high, below), at(low, above)
    between = (end - start) * ((x - left) / (right - left)) + start
    rank = where(x.apply("Equal", right), (end + at(high, above)) * 0.5, between)
    least, most = at(values, first), at(values, last)
    if not margin:
        return where(x <= least, 0.0, where(most <= x, 1.0, rank))
    # Where rounding loses the margin, the first knot gets its middle rank as any other does.
    rank = where(x.apply("Equal", least), (at(low, first) + at(high, first)) * 0.5, rank)
    return where(x - margin < least, 0.0, where(x + margin > most, 1.0, rank))


def _add_decision(graph: Graph, scores: Term, decision: Decision) -> list[Any]:
    """Add a classifier's outputs, and return its classes as they stand in the graph."""
    kinds = set(map(type, decision.classes))
    is_plain = kinds in ({bool}, {int}) or kinds <= {int, float}
    if not is_plain or (classes := np.array(decision.classes)).dtype == object:
        classes = np.array([str(label) for label in decision.classes], object)
        for label in classes:
            spellings.refuse_unwritable(label, "ONNX")
    if decision.is_binary:
        both = [formulas.sigmoid(-scores), formulas.sigmoid(scores)][-len(classes) :]
        probabilities, z = graph.apply("Concat", *both, axis=1), _first_column(scores)
        negative = len(classes) - 1 - decision.positive
        z = -z if negative else z
        chosen = where(z > decision.least_logit, decision.positive, negative)
        probability = formulas.sigmoid(z)
    else:
        probabilities = graph.apply("Softmax", scores, axis=1)
        chosen = graph.apply("ArgMax", scores, axis=1, keepdims=0)
        probability = graph.apply("ReduceMax", probabilities, [1], keepdims=0)
    kind = helper.np_dtype_to_tensor_dtype(classes.dtype)
    graph.add_output("prediction", graph.apply("Gather", classes, chosen), kind)
    graph.add_output("probability", probability, DOUBLE)
    graph.add_output("probabilities", probabilities, DOUBLE, len(classes))
    return list(classes.tolist())


def _as_column(vector: Term) -> Term:
    return vector.apply("Unsqueeze", [1])  # type: ignore[arg-type]


def _first_column(matrix: Term) -> Term:
    return matrix.apply("Squeeze", [1])  # type: ignore[arg-type]
