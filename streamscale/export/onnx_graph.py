"""An ONNX graph that grows by one node at a time."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from streamscale.export.formulas import Target, Term

DOUBLE, INT64, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING
OPERATOR_SETS = {"": 20, "ai.onnx.ml": 2}


class Graph(Target):
    """A term's node is the name of a tensor."""

    def __init__(self, input_names: Iterable[str]) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self._taken, self._counter = set(input_names), itertools.count(1)

    def _new_name(self) -> str:
        return next(name for n in self._counter if (name := f"v{n}") not in self._taken)

    def constant(self, value: Any) -> Term:
        self.constants.append(numpy_helper.from_array(np.asarray(value), self._new_name()))
        return Term(self, self.constants[-1].name)

    def node(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """An operand that is no term becomes a constant."""
        names = [(x if isinstance(x, Term) else self.constant(x)).node for x in operands]
        result = self._new_name()
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def apply(self, operator: str, *operands: Any, **attributes: Any) -> Term:
        return Term(self, self.node(operator, *operands, **attributes))

    def filled(self, term: Term, fill: Term | float) -> Term:
        return self.apply("Where", term.apply("IsNaN"), fill, term)

    def refusing(self, term: Term, is_wrong: Term, problem: str, zero: float = 0.0) -> Term:
        """`zero` has the type of the term."""
        # No operator raises an error, but an index out of range does, and its node is named in it.
        index = self.apply("Cast", is_wrong, to=INT64)
        name = f"{problem} (check {len(self.nodes)})"
        return term + self.apply("Gather", [zero], index, name=name)

    def lookup(self, keys: Term, places: dict[Any, int], default: int) -> Term:
        """Return the place of each string or integer."""
        kind = "keys_strings" if isinstance(next(iter(places)), str) else "keys_int64s"
        table = {kind: list(places), "values_int64s": list(places.values())}
        return self.apply("LabelEncoder", keys, domain="ai.onnx.ml", default_int64=default, **table)

    def add_input(self, name: str, kind: int, *widths: int) -> Term:
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["rows", *widths]))
        return Term(self, name)

    def add_output(self, name: str, term: Term, kind: int, *widths: int) -> None:
        while name in self._taken:  # An input column may be called that.
            name += "_"
        self.nodes.append(helper.make_node("Identity", [term.node], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *widths]))
