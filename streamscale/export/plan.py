"""A fitted estimator as plain numbers and tables, from which every target is written."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Flags, Floats, Ints
from streamscale.compose.function import SideBySideFunction
from streamscale.compose.preprocessor import Preprocessor
from streamscale.encoders.function import Code
from streamscale.encoders.onehot import OneHot
from streamscale.encoders.ordinal import Ordinal
from streamscale.errors import DataError, SettingsError, listing, log
from streamscale.estimator import Estimator
from streamscale.jobs.common import loaded, scaler_of
from streamscale.jobs.saved_options import na_of
from streamscale.models.classifier import Classifier
from streamscale.models.decision import Decision
from streamscale.models.model import AnyModel, Model
from streamscale.scalers.functions.affine import IDENTITY, Coefficients
from streamscale.scalers.functions.grouped import GroupedFunction
from streamscale.scalers.functions.numeric import NumericFunction
from streamscale.scalers.functions.ranks import RankFunction, Ranks
from streamscale.scalers.imported import Parameters
from streamscale.steps.function import Function
from streamscale.steps.transformer import Transformer
from streamscale.table.categories import Label
from streamscale.table.keys import Group
from streamscale.table.label_rule import LabelRule
from streamscale.table.missing import (
    labels_among,
    numbers_among,
    words_in_column,
)
from streamscale.table.schema import Names


class TextColumn(NamedTuple):
    """An input column of categories or keys."""

    name: Hashable
    labels: list[str]  # Those that mean something to the estimator.
    rule: LabelRule  # Its missing words include the values of `--na`.


class Sentinels(NamedTuple):
    """The numbers that mean a missing value in one column."""

    exact: list[float]

    @property
    def in_float32(self) -> list[float]:
        """What a float32 column holds in their place, where that is another number."""
        with np.errstate(over="ignore"):
            rounded = np.array(self.exact, np.float32).tolist()
        return [value for value in rounded if value not in self.exact and np.isfinite(value)]

    @property
    def in_float64(self) -> list[float]:
        """Those to look for where a float32 may have been widened.

        -999.9000244140625 can only be a widened -999.9. But 999999999 becomes 1000000000, and a
        whole number like that may well be a real value.
        """
        return self.exact + [x for x in self.in_float32 if x % 1 or abs(x) > 2**53]


class Groups(NamedTuple):
    keys: list[TextColumn]
    groups: list[Group]
    refuses_unseen: bool


@dataclass(frozen=True, eq=False)
class Numbers:
    """Numeric columns that go through one kind of function. Each output has its input's name."""

    names: list[Hashable]
    parameters: Parameters
    slots: Ints  # Indices into those, of shape (groups + 1, columns). The last row is pooled.
    grouping: Groups | None = None
    is_normal: bool = False  # If so, a rank goes on to its normal score.
    margin: float = 0.0  # A value this close to the first or the last knot counts as that knot.
    refuses_values: bool = False  # If so, these columns had no value to learn from.


@dataclass(frozen=True, eq=False)
class Encoded:
    """One column of categories."""

    column: TextColumn
    code: Code
    is_one_hot: bool
    is_sparse: bool

    @property
    def names(self) -> list[Hashable]:
        return [self.column.name]

    @property
    def places(self) -> dict[Label, int]:
        """The number of each label that was kept, and of None."""
        words = self.column.rule.missing_words
        return {label: at for label, at in self.code.places.items() if label not in words}


class Linear(NamedTuple):
    """The scores w.x + b. A regression and a choice between two labels have one score."""

    weights: dict[Hashable, Floats]  # For each feature, a weight for each score.
    biases: Floats
    decision: Decision | None  # A regression has none.
    required: frozenset[Hashable]  # The columns that a row must have, if only with None.
    is_log: bool  # If so, the prediction is expm1 of the score.


class Plan(NamedTuple):
    source: str  # The estimator's class and changed settings.
    inputs: list[Hashable]  # The columns that become features, in order. Keys need not be here.
    has_names: bool  # If not, the names are positions.
    parts: list[Numbers | Encoded]
    sentinels: dict[Hashable, Sentinels]  # For each input.
    model: Linear | None
    requires_order: bool  # If so, a row must have all the positions, in order.
    seen: dict[Hashable, Collection[str]]  # The labels that encoders counted, also the rare ones.
    empty: Names  # The columns of a transformer that had no value, and so stay empty.

    @property
    def outputs(self) -> list[Hashable]:
        """The names of the features, each where its input stood."""
        encoded = {p.column.name: p.code.names for p in self.parts if isinstance(p, Encoded)}
        return [output for name in self.inputs for output in encoded.get(name, [name])]

    @property
    def texts(self) -> list[Hashable]:
        """The input columns that hold categories or keys."""
        names: list[Hashable] = []
        for part in self.parts:
            if isinstance(part, Encoded):
                names += part.names
            elif part.grouping is not None:
                names += [key.name for key in part.grouping.keys]
        return names

    @property
    def columns(self) -> list[Hashable]:
        """All columns that the data must have."""
        return list(dict.fromkeys([*self.inputs, *self.texts]))

    def text_of(self, name: Hashable) -> str:
        """Return a name as text. As in scikit-learn, columns without names are x0, x1 and so on."""
        return str(name) if self.has_names else f"x{name}"


def plan_of(given: Any) -> Plan:
    if not isinstance(estimator := loaded(given), Estimator):
        raise SettingsError(
            f"only streamscale's transformers and models can be exported, not a "
            f"{type(estimator).__name__}; ss.from_sklearn and ss.from_river convert a scaler"
        )
    if (scaler := estimator.transformer()) is not None:
        scaler.checked.check_table("an export")
    features, na = estimator.state.features, na_of(estimator)
    model = _linear_of(estimator) if isinstance(estimator, Model) else None
    function = estimator.function() if isinstance(estimator, Model) else estimator.state.function()
    columns, parts = features.labels(), list[Numbers | Encoded]()
    if function is not None:
        columns = function.model_columns(columns)
        parts += _parts_of(function, columns, na)
    mapped = {name for part in parts for name in part.names}
    # Any other column is a feature as it is if a model has a weight for it, or a Preprocessor
    # has left its numbers unscaled.
    unscaled = function.unscaled if isinstance(function, SideBySideFunction) else ()
    raw = set(unscaled if model is None else model.weights) - mapped
    if names := list(filter(raw.__contains__, columns)):
        parts.append(_constant(names, IDENTITY))
    inputs = list(filter((mapped | raw).__contains__, columns))
    if not inputs:
        raise DataError(f"this {estimator} has no features, so there is nothing to export")
    sentinels = {n: Sentinels(numbers_among(words_in_column(na, n))) for n in inputs}
    has_names, source = features.names is not None, _described(estimator)
    requires_order = bool(function and function.inputs.features.requires_order and not has_names)
    parts = parts if model is None else list(map(_in_a_model, parts))
    seen = {} if function is None else dict(_counted_labels(scaler_of(estimator)))
    empty = function.rewrites.optional if function and model is None else ()
    return Plan(source, inputs, has_names, parts, sentinels, model, requires_order, seen, empty)


def _described(estimator: Estimator[Any, Any]) -> str:
    """Name the settings but for `na`, which may have values of columns that are not in use."""
    twin = estimator.unfitted_copy()
    names = [name for name in twin.get_params() if name.rpartition("__")[2] == "na"]
    return twin.set_params(**dict.fromkeys(names)).describe()


def _counted_labels(scaler: Transformer) -> Iterator[tuple[Hashable, Collection[str]]]:
    for part in scaler.steps_ if isinstance(scaler, Preprocessor) else [scaler]:
        if part.schema.categorical:
            ((statistic, features),) = part.state.statistics()
            for name, counts in zip(features.labels(), statistic.columns, strict=True):
                yield name, counts.of


def _in_a_model(part: Numbers | Encoded) -> Numbers | Encoded:
    """Unlike a transformer, a model takes any value in a column that had none in training."""
    if isinstance(part, Numbers) and part.refuses_values:
        log.info("No value of %s was learned, so predictions ignore it", listing(part.names))
        return replace(part, refuses_values=False)
    return part


def _parts_of(
    function: Function, inputs: Names, na: tuple[str, ...]
) -> Iterator[Numbers | Encoded]:
    if isinstance(function, SideBySideFunction):
        for part in function.parts:
            yield from _parts_of(part, inputs, na)
    elif isinstance(function, OneHot | Ordinal):
        for name in filter(function.codes.__contains__, inputs):
            code, vocabulary = function.codes[name], function.vocabularies[name]
            column = _text_column(name, code.places, vocabulary.rule, na)
            yield Encoded(column, code, isinstance(function, OneHot), function.is_sparse)
    elif isinstance(function, GroupedFunction):
        yield from _numbers_of(function.pooled, inputs, function, na)
    elif isinstance(function, NumericFunction):
        yield from _numbers_of(function, inputs, None, na)
    else:
        raise DataError(f"no export knows the {type(function).__name__} of {function.inputs.owner}")


def _numbers_of(
    function: NumericFunction, inputs: Names, grouped: GroupedFunction | None, na: tuple[str, ...]
) -> Iterator[Numbers]:
    features, has_values = function.inputs.features, function.inputs.has_values
    inputs, labels = list(filter(function.inputs.schema.is_numeric, inputs)), features.labels()
    if features.names is None and (features.requires_order or not set(inputs) <= set(labels)):
        labels = inputs  # A model has given the scaler the columns of a frame in their order.
    learned = {name: at for at, name in enumerate(labels) if has_values[at]}
    if empty := [name for name in inputs if name not in learned]:
        fill = 0.0 if function.imputes else np.nan
        zero = _constant(empty, IDENTITY._replace(floor=0.0, ceiling=0.0, fill=fill))
        yield replace(zero, refuses_values=True)
    if not (names := list(filter(learned.__contains__, inputs))):
        return
    parameters, slots = function.function, np.array([[learned[name] for name in names]])
    grouping = None
    if grouped is not None and grouped.groups:
        grouping = _grouping_of(grouped, na)
        cells = np.array(list(grouped.groups.values()))[:, None] * features.width + slots
        cell_has_values: Flags = grouped.cells.inputs.has_values
        parameters, slots = (
            _joined(grouped.cells.function, parameters),
            slots + len(cell_has_values),
        )
        slots = np.vstack([np.where(cell_has_values[cells], cells, slots), slots])
    if isinstance(parameters, Coefficients):
        # As a rule this correction is lost in the result's own rounding, and would only be clutter.
        matters = abs(parameters.center_low) > 1e-15 * parameters.scale
        parameters = parameters._replace(center_low=np.where(matters, parameters.center_low, 0.0))
    elif isinstance(parameters, Ranks):
        parameters = _with_knots_of(parameters, slots)
    ranks = (function.is_normal, function.margin) if isinstance(function, RankFunction) else ()
    yield Numbers(names, parameters, slots, grouping, *ranks)


def _constant(names: list[Hashable], coefficients: Coefficients) -> Numbers:
    parameters = Coefficients(*np.array(coefficients)[:, None])
    return Numbers(names, parameters, np.zeros((1, len(names)), np.int64))


def _with_knots_of(ranks: Ranks, slots: Ints) -> Ranks:
    """Drop the knots of all other slots, since they are values of columns that are not used."""
    sizes, is_used = np.diff(ranks.starts), np.isin(np.arange(len(ranks.fill)), slots)
    values, low, high = (array[is_used.repeat(sizes)] for array in ranks[1:4])
    return Ranks(np.append(0, (sizes * is_used).cumsum()), values, low, high, ranks.fill)


def _joined(first: Any, second: Any) -> Any:
    """Return parameters that have the slots of the first, and then those of the second."""
    if isinstance(first, Ranks):
        second = second._replace(starts=second.starts[1:] + first.starts[-1])
    pairs = zip(first, second, strict=True)
    return type(first)(*(np.append(a, b) if isinstance(a, np.ndarray) else a for a, b in pairs))


def _grouping_of(function: GroupedFunction, na: tuple[str, ...]) -> Groups:
    groups = list(function.groups)
    columns = zip(function.keys.names, zip(*groups, strict=True), function.keys.rules, strict=True)
    keys = [_text_column(name, labels, rule, na) for name, labels, rule in columns]
    return Groups(keys, groups, function.refuses_unseen)


def _text_column(name: Hashable, labels: Any, rule: LabelRule, na: tuple[str, ...]) -> TextColumn:
    listed = labels_among(words_in_column(na, name))
    missing = listed | rule.missing_words
    kept = [label for label in dict.fromkeys(labels) if label is not None and label not in missing]
    return TextColumn(name, kept, rule._replace(missing_words=missing))


def _linear_of(model: AnyModel) -> Linear:
    head = model.head
    coef, biases = head.coef[: head.n_outputs], head.weights.intercept[: head.n_outputs]
    decision = model.decision if isinstance(model, Classifier) else None
    if decision is not None and decision.is_binary and len(coef) == 2:
        coef, biases = coef[1:] - coef[:1], biases[1:] - biases[:1]
    weights = dict(zip(head.features.labels(), coef.T, strict=True))
    return Linear(weights, biases, decision, frozenset(model.required_keys()), head.is_log)


def weights_by_place(model: Linear, part: Encoded, places: Ints) -> Floats:
    """Return what the categories with these numbers add to the scores, in a row for each."""
    zeros = np.zeros(len(model.biases))
    weights = np.array([*(model.weights.get(name, zeros) for name in part.code.names), zeros])
    # The number of a category that has no one-hot column is -1, which picks the zeros.
    return weights[places] if part.is_one_hot else places[:, None] * weights[0]
