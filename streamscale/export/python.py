"""A plan as a Python module that needs only the standard library."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import streamscale
from streamscale.arrays import NONE
from streamscale.errors import DataError, brief
from streamscale.export.parts import (
    Binned,
    Crossed,
    Dated,
    Encoded,
    Hashed,
    Numbers,
    Part,
    TextColumn,
)
from streamscale.export.plan import Linear, Plan
from streamscale.export.source import source_of
from streamscale.models.linear.losses import LARGEST_LOG
from streamscale.scalers.functions.affine import IDENTITY, Coefficients
from streamscale.scalers.functions.ranks import Ranks
from streamscale.steps.rows import LEAST_RANK
from streamscale.table.categories import MISSING_WORDS

_WIDTH = 100
_ABOUT_ROWS = """
The dict's keys are the names of the data's columns. Numbers must be numbers and not text. None is a
missing value, and so is a key that is absent or misspelt.
"""
_ABOUT_REQUIRED = "But leaving out a key of REQUIRED, near the end of this module, is an error.\n"


class Call(NamedTuple):
    """A call of a function in `runtime.py`."""

    function: str
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


def python_of(plan: Plan) -> str:
    stages, sentinels = [], {name: tuple(x.in_float64) for name, x in plan.sentinels.items()}
    for stage in plan.stages:
        stages.append(dict(pair for part in stage for pair in _columns_of(part, sentinels)))
        sentinels |= {name: () for part in stage for name in part.outputs}
    parts = [
        replace(p, is_sparse=True) if plan.model and isinstance(p, Encoded) else p
        for p in plan.parts
    ]
    columns = dict(pair for part in parts for pair in _columns_of(part, sentinels))
    if plan.requires_order:
        columns[0] = Call("in_order", (columns[0],), {})
    empty = dict.fromkeys(plan.empty, Call("stays_empty", (), {}))
    columns = {name: columns[name] for name in plan.inputs if name in columns}
    constants: dict[str, Any] = {"COLUMNS": columns | empty}
    functions = {"transform": "transform"}
    if plan.model is not None:
        constants |= _constants_of(plan.model, plan)
        functions = _functions_of(plan.model)
    used = set(functions.values())
    if stages:  # Other modules stay short, without the code for stages.
        used.add("prepared")
        constants |= {
            "STAGES": stages,
            "REQUIRED_FIRST": constants.get("REQUIRED", []),
            "REQUIRED": [],
        }
    data = [f"{name} = {_written(value, '', used)}" for name, value in constants.items()]
    imports, code = source_of(f"{__package__}.runtime", used)
    for name, own in functions.items():
        code = code.replace(f"def {own}(", f"def {'_' * bool(stages)}{name}(")
        if stages:
            code += f"\n\n\ndef {name}(row):\n    return _{name}(prepared(row))"
    calls = " and ".join(f"{name}(row)" for name in functions)
    # The settings can hold any text, and `repr` keeps it from ending the comment.
    header = (
        f'"""Call {calls} with a dict. This module needs only the standard library.\n'
        f'{_ABOUT_ROWS}{_ABOUT_REQUIRED * (plan.model is not None)}"""\n\n'
        f"# streamscale {streamscale.__version__} made it from {plan.source!r}.\n\n"
        f"{imports}\n\n__all__ = {sorted(functions)}"
    )
    return "\n\n\n".join([header, code, "\n".join(data)]) + "\n"


def _columns_of(
    part: Part, sentinels: dict[Hashable, tuple[float, ...]]
) -> Iterator[tuple[Hashable, Call]]:
    labels = {column.name: _labeler_of(column) for column in part.texts}
    missing = {name: {"missing": sentinels[name]} if sentinels[name] else {} for name in part.names}
    if isinstance(part, Numbers):
        yield from _numbers_of(part, missing)
    elif isinstance(part, Encoded):
        yield part.column.name, _encoder_of(part)
    elif isinstance(part, Crossed):
        yield part.outputs[0], Call("cross", (labels,), {})
    elif isinstance(part, Hashed):
        yield part.names[0], Call("hashed", (labels, part.n_features), {})
        yield from dict.fromkeys(part.names[1:], Call("dropped", (), {})).items()
    elif isinstance(part, Dated):
        parts, label = dict(zip(part.outputs, part.parts, strict=True)), _labeler_of(part.column)
        arguments = parts, part.date_format, label, sorted(MISSING_WORDS)
        yield part.column.name, Call("date_parts", arguments, {})
    else:
        name, formula = part.names[0], Call("signed_log", (), {})
        if isinstance(part, Binned):
            formula = Call("bins", (part.edges,), {})
        yield name, Call("number", (formula,), missing[name])


def _numbers_of(part: Numbers, settings: dict[Hashable, Any]) -> Iterator[tuple[Hashable, Call]]:
    for name, slots in zip(part.names, part.slots.T.tolist(), strict=True):
        missing = settings[name]
        *own, pooled = (Call("number", (_function_of(part, slot),), missing) for slot in slots)
        if (grouping := part.grouping) is not None:
            keywords = {
                "keys": {key.name: _labeler_of(key) for key in grouping.keys},
                "groups": dict(zip(grouping.groups, own, strict=True)),
                "unseen": None if grouping.refuses_unseen else pooled,
            }
            pooled = Call("by_group", (), keywords)
        yield name, pooled


def _function_of(part: Numbers, slot: int) -> Call:
    parameters = part.parameters
    fill = {} if np.isnan(parameters.fill[slot]) else {"fill": parameters.fill[slot]}
    if part.refuses_values:
        return Call("unlearned", (), fill)
    if isinstance(parameters, Coefficients):
        pairs = zip(parameters._fields[:-1], parameters, IDENTITY, strict=False)
        changed = {key: values[slot] for key, values, usual in pairs if values[slot] != usual}
        return Call("affine", (), changed | fill)
    if isinstance(parameters, Ranks):
        own = slice(*parameters.starts[slot : slot + 2])
        knots = list(zip(*(array[own].tolist() for array in parameters[1:4]), strict=True))
        rank = Call("rank", (knots,), fill | ({"margin": part.margin} if part.margin else {}))
        return Call("normal_score", (rank,), {"least_rank": LEAST_RANK}) if part.is_normal else rank
    numbers = {key: getattr(parameters, key)[slot] for key in ("power", "origin", "mean", "std")}
    return Call("power", (), {"shift": parameters.shift} | numbers | fill)


def _labeler_of(column: TextColumn) -> Call:
    settings = {"missing": sorted(column.rule.missing_words), "is_old": column.rule.is_old}
    label = Call("labeler", (), {key: value for key, value in settings.items() if value})
    return Call("whole", (label,), {}) if column.is_whole else label


def _encoder_of(part: Encoded) -> Call:
    label = {"label": _labeler_of(part.column)}
    if not part.is_one_hot:
        return Call("ordinal", (part.places,), label)
    names: dict[int, Hashable] = {NONE: None} | dict(enumerate(part.code.names))
    keywords = {
        "outputs": [] if part.is_sparse else list(part.code.names),
        "hot": {own: names[place] for own, place in part.places.items()},
        "other": names[part.code.default],
    }
    return Call("one_hot", (), keywords | label)


def _constants_of(model: Linear, plan: Plan) -> dict[str, Any]:
    constants = {
        "REQUIRED": [name for name in plan.columns if name in model.required],
        "WEIGHTS": {name: weights.tolist() for name, weights in model.weights.items()},
        "BIASES": model.biases.tolist(),
    }
    if (decision := model.decision) is None:
        return constants | ({"LARGEST_LOG": LARGEST_LOG} if model.is_log else {})
    constants["CLASSES"] = list(decision.classes)
    constants["IS_BINARY"] = decision.is_binary
    if len(decision.classes) == 2:
        constants["POSITIVE"] = decision.classes[decision.positive]
        constants["THRESHOLD"] = decision.threshold
    return constants


def _functions_of(model: Linear) -> dict[str, str]:
    """Return the module's public functions, each with the name that it has in `runtime.py`."""
    if model.decision is None:
        return {"predict": "predict_from_log" if model.is_log else "predict_number"}
    predict = "predict_one_of_two" if len(model.decision.classes) == 2 else "predict_likeliest"
    return {"predict": predict, "predict_proba": "predict_proba"}


def _written(value: Any, indent: str, used: set[str]) -> str:
    """Return a value as Python source, on one line if it fits. Add its functions to `used`."""
    inner = indent + "    "
    if isinstance(value, Call):
        used.add(value.function)
        items = [_written(argument, inner, used) for argument in value.arguments]
        items += [f"{key}={_written(item, inner, used)}" for key, item in value.keywords.items()]
        opening, closing = f"{value.function}(", ")"
    elif isinstance(value, dict):
        items = [f"{_literal(key)}: {_written(item, inner, used)}" for key, item in value.items()]
        opening, closing = "{}"
    elif isinstance(value, list):
        items, (opening, closing) = [_written(item, inner, used) for item in value], "[]"
    else:
        return _literal(value)
    line = ", ".join(items)
    if len(indent) + len(opening) + len(line) < _WIDTH and "\n" not in line:
        return opening + line + closing
    return "".join([opening, "\n", *(f"{inner}{item},\n" for item in items), indent, closing])


def _literal(value: Any) -> str:
    """Return source that gives this value, and can do nothing else."""
    value = value.item() if isinstance(value, np.generic) else value
    if type(value) is tuple:
        return f"({', '.join(map(_literal, value))}{',' * (len(value) == 1)})"
    if type(value) is float and not np.isfinite(value):
        return f"float('{value}')"
    if value is None or type(value) in (str, bytes, bool, int, float):
        return repr(value)
    raise DataError(
        f"a module cannot hold {brief.repr(value)}: names and labels must be text, numbers, "
        "booleans or tuples of those"
    )
