"""A fitted estimator as plain numbers and tables, from which every target is written."""

import copy
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Flags, Floats, Ints
from streamscale.compose.chain.function import ChainFunction
from streamscale.compose.function import SideBySideFunction
from streamscale.encoders.base import Encoder
from streamscale.encoders.cross import Crossing
from streamscale.encoders.dates import DateParts
from streamscale.encoders.hashing import Hashing
from streamscale.encoders.onehot import OneHot
from streamscale.encoders.ordinal import Ordinal
from streamscale.errors import DataError, SettingsError, listing, log
from streamscale.estimator import Estimator
from streamscale.export.parts import (
    Binned,
    Crossed,
    Dated,
    Encoded,
    Groups,
    Hashed,
    Logged,
    Numbers,
    Part,
    Stage,
    TextColumn,
)
from streamscale.export.stages import names_after, rounding_problems, split, with_bins_before_logs
from streamscale.jobs.common import loaded, scaler_of
from streamscale.jobs.saved_options import na_of
from streamscale.models.classifier import Classifier
from streamscale.models.decision import Decision
from streamscale.models.model import AnyModel, Model
from streamscale.scalers.bins import BinFunction
from streamscale.scalers.functions.affine import IDENTITY, Coefficients
from streamscale.scalers.functions.grouped import GroupedFunction
from streamscale.scalers.functions.numeric import NumericFunction
from streamscale.scalers.functions.ranks import RankFunction, Ranks
from streamscale.scalers.log import LogFunction
from streamscale.steps.function import Function
from streamscale.steps.transformer import Transformer
from streamscale.table.label_rule import USUAL_RULE, LabelRule
from streamscale.table.missing import labels_among, numbers_among, words_in_column
from streamscale.table.outputs import is_hashed
from streamscale.table.schema import Names

Words = Callable[[Hashable], tuple[str, ...]]  # It gives those that mean missing in a column.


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


class Linear(NamedTuple):
    """The scores w.x + b. A regression and a choice between two labels have one score."""

    weights: dict[Hashable, Floats]  # For each feature, a weight for each score.
    biases: Floats
    decision: Decision | None  # A regression has none.
    required: frozenset[Hashable]  # The columns that a row must have, if only with None.
    is_log: bool  # If so, the prediction is expm1 of the score.


class Plan(NamedTuple):
    source: str  # The estimator's class and changed settings.
    inputs: list[Hashable]  # What `parts` get or leave as features, in order.
    has_names: bool  # If not, the names are positions.
    stages: list[Stage]  # These come first, one after another.
    parts: Stage  # These are of the kinds `Numbers`, `Encoded` and `Hashed`.
    columns: list[Hashable]  # All that the data must have.
    only_python: list[str]  # Why no other target can express it.
    sentinels: dict[Hashable, Sentinels]  # For each column.
    model: Linear | None
    requires_order: bool  # If so, a row must have all the positions, in order.
    seen: dict[Hashable, Collection[str]]  # The labels that encoders counted, also the rare ones.
    empty: Names  # The columns of a transformer that had no value, and so stay empty.

    @property
    def outputs(self) -> list[Hashable]:
        """The names of the features, each where its input stood."""
        return names_after(self.parts, self.inputs)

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
    columns, stages = features.labels(), list[Stage]()
    if function is not None:
        # A step that learns nothing may never have seen a row.
        if not columns and scaler is not None and not scaler.is_fitted and scaler.schema.is_open:
            raise DataError(
                f"an export must know the columns of the {scaler}; fit it, or name them"
            )
        columns = function.model_columns(columns or dict.fromkeys(function.needs.named_columns))
        stages = with_bins_before_logs(_stages_of(function, columns, na))
    if model is None:
        assert function is not None
        shown, kept = _results_of(function, columns, stages)
    else:
        stages = [list(map(_in_a_model, stage)) for stage in stages]
        shown = kept = set(model.weights)
    stages, parts = split(stages, shown)
    only_python = [*_hash_problems(parts), *rounding_problems([*stages, parts])]
    parts, names = list(map(_tidied, parts)), columns
    for stage in stages:
        names = names_after(stage, names)
    mapped = {name for part in parts for name in part.names}
    made = {name for stage in stages for part in stage for name in part.outputs}
    # Any other column is a feature as it is if a model has a weight for it, or a Preprocessor
    # has left its numbers unscaled.
    raw = kept - mapped - (made if model is None else set())
    if unscaled := list(filter(raw.__contains__, names)):
        parts.append(_constant(unscaled, IDENTITY))
    if not (inputs := list(filter((mapped | kept).__contains__, names))):
        raise DataError(f"this {estimator} has no features, so there is nothing to export")
    read = [name for name, _ in raw_reads([*stages, parts])]
    columns = list(dict.fromkeys([*filter({*read}.__contains__, columns), *read]))
    sentinels = {n: Sentinels(numbers_among(words_in_column(na, n))) for n in columns}
    has_names = features.names is not None or not features.width
    source = _described(estimator, isinstance(function, ChainFunction))
    requires_order = bool(function and function.inputs.features.requires_order and not has_names)
    seen = {} if function is None else dict(_counted_labels(scaler_of(estimator)))
    empty = function.rewrites.optional if function and model is None else ()
    steps = stages, parts, columns, only_python
    return Plan(source, inputs, has_names, *steps, sentinels, model, requires_order, seen, empty)


def raw_reads(stages: list[Stage]) -> Iterator[tuple[Hashable, Part]]:
    """Yield each column of the data that a part reads before any stage has replaced it."""
    made: set[Hashable] = set()
    for stage in stages:
        yield from ((name, part) for part in stage for name in part.reads if name not in made)
        made.update(name for part in stage if stage is not stages[-1] for name in part.outputs)


def _stages_of(function: Function, columns: Names, na: tuple[str, ...]) -> list[Stage]:
    links = [(function, False)]
    if isinstance(function, ChainFunction):
        links = list(zip(function.parts, function.ends_here, strict=True))
        columns = list(filter(function.sees, columns))
    stages, made = list[Stage](), set[Hashable]()

    def words(name: Hashable) -> tuple[str, ...]:
        """`na` is about the data, so an hour of 0 is never missing."""
        return () if name in made else words_in_column(na, name)

    for link, ends_here in links:
        stages.append(stage := list(_parts_of(link, columns, words)))
        made.update(outputs := {name for part in stage for name in part.outputs})
        columns = names_after(stage, filter(link.is_shown, columns))
        columns = [name for name in columns if not (ends_here and name in outputs)]
    return stages


def _results_of(
    function: Function, columns: Names, stages: list[Stage]
) -> tuple[set[Hashable], set[Hashable]]:
    """Return the columns that `transform` gives, and the features among them."""
    keys = [*columns, *function.added]
    own = _unscaled(function) | {x for stage in stages for part in stage for x in part.outputs}
    shown = own.intersection(name for key in keys for name in function.output_names(key))
    return shown, own.intersection(name for key in keys for name in function.feature_names(key))


def _unscaled(function: Function) -> set[Hashable]:
    if isinstance(function, ChainFunction):
        return {name for part in function.parts for name in _unscaled(part)}
    return set(function.unscaled if isinstance(function, SideBySideFunction) else ())


def _hash_problems(parts: Stage) -> list[str]:
    return [
        f"SQL and ONNX cannot compute the FeatureHasher's hash of {listing(part.names)}. Export "
        "to Python, or fit with a OneHotEncoder (--method onehot) in its place"
        for part in parts
        if isinstance(part, Hashed)
    ]


def _tidied(part: Part) -> Part:
    """As a rule `center_low` is lost in a feature's own rounding, and would only be clutter."""
    if not isinstance(part, Numbers) or not isinstance(k := part.parameters, Coefficients):
        return part
    center_low = np.where(abs(k.center_low) > 1e-15 * k.scale, k.center_low, 0.0)
    return replace(part, parameters=k._replace(center_low=center_low))


def _described(estimator: Estimator[Any, Any], has_chain: bool) -> str:
    """Name the settings but for `na`, which may have values of columns that are not in use."""
    twin = estimator.unfitted_copy()
    names = [name for name in twin.get_params() if name.rpartition("__")[2] == "na"]
    twin = copy.deepcopy(twin.set_params(**dict.fromkeys(names)))
    # The steps of a chain are a list, so their settings have no names here.
    pending = [x for x in (twin, *twin.get_params().values()) if isinstance(x, Transformer)]
    while has_chain and pending:
        pending += pending.pop().set_params(na=None).nested()
    return twin.describe()


def _counted_labels(scaler: Transformer) -> Iterator[tuple[Hashable, Collection[str]]]:
    for part in scaler.fitted_parts() or [scaler]:
        if isinstance(part, Encoder):
            ((statistic, features),) = part.state.statistics()
            for name, counts in zip(features.labels(), statistic.columns, strict=True):
                yield name, counts.of


def _in_a_model(part: Part) -> Part:
    """Unlike a transformer, a model takes any value in a column that had none in training."""
    if isinstance(part, Numbers) and part.refuses_values:
        log.info("No value of %s was learned, so predictions ignore it", listing(part.names))
        return replace(part, refuses_values=False)
    return part


def _parts_of(function: Function, inputs: Names, na: Words) -> Iterator[Part]:
    def unencoded(name: Hashable, is_whole: bool = False) -> TextColumn:
        return _text_column(name, (), USUAL_RULE, na)._replace(is_encoded=False, is_whole=is_whole)

    if isinstance(function, SideBySideFunction):
        for part in function.parts:
            yield from _parts_of(part, inputs, na)
    elif isinstance(function, OneHot | Ordinal):
        for name in filter(function.codes.__contains__, inputs):
            code, vocabulary = function.codes[name], function.vocabularies[name]
            column = _text_column(name, code.places, vocabulary.rule, na)
            yield Encoded([name], column, code, isinstance(function, OneHot), function.is_sparse)
    elif isinstance(function, DateParts):
        for name in filter(function.needs.is_feature, inputs):
            yield Dated([name], unencoded(name), function.parts, function.date_format)
    elif isinstance(function, Crossing):
        if function.names:
            yield Crossed([], [unencoded(x, x not in function.encoded) for x in function.names])
    elif isinstance(function, Hashing):
        if names := list(filter(function.inputs.schema.is_feature, inputs)):
            yield Hashed(names, [unencoded(name, True) for name in names], function.n_features)
    elif isinstance(function, LogFunction):
        yield from (Logged([name]) for name in inputs if function.inputs.schema.is_numeric(name))
    elif isinstance(function, GroupedFunction):
        yield from _numbers_of(function.pooled, inputs, function, na)
    elif isinstance(function, NumericFunction):
        yield from _numbers_of(function, inputs, None, na)
    else:
        raise DataError(f"no export knows the {type(function).__name__} of {function.inputs.owner}")


def _numbers_of(
    function: NumericFunction, inputs: Names, grouped: GroupedFunction | None, na: Words
) -> Iterator[Part]:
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
    if isinstance(function, BinFunction):
        for name, edges in zip(names, function.edges[[learned[x] for x in names]], strict=True):
            yield Binned([name], edges[np.isfinite(edges)].tolist())
        return
    parameters, slots = function.parameters, np.array([[learned[name] for name in names]])
    grouping = None
    if grouped is not None and grouped.groups:
        grouping = _grouping_of(grouped, na)
        cells = np.array(list(grouped.groups.values()))[:, None] * features.width + slots
        cell_has_values: Flags = grouped.cells.inputs.has_values
        parameters = _joined(grouped.cells.parameters, parameters)
        slots = slots + len(cell_has_values)
        slots = np.vstack([np.where(cell_has_values[cells], cells, slots), slots])
    ranks = (function.is_normal, function.margin) if isinstance(function, RankFunction) else ()
    yield Numbers(names, parameters, slots, grouping, *ranks).only(names)


def _constant(names: list[Hashable], coefficients: Coefficients) -> Numbers:
    parameters = Coefficients(*np.array(coefficients)[:, None])
    return Numbers(names, parameters, np.zeros((1, len(names)), np.int64))


def _joined(first: Any, second: Any) -> Any:
    """Return parameters that have the slots of the first, and then those of the second."""
    if isinstance(first, Ranks):
        second = second._replace(starts=second.starts[1:] + first.starts[-1])
    pairs = zip(first, second, strict=True)
    return type(first)(*(np.append(a, b) if isinstance(a, np.ndarray) else a for a, b in pairs))


def _grouping_of(function: GroupedFunction, na: Words) -> Groups:
    groups = list(function.groups)
    columns = zip(function.keys.names, zip(*groups, strict=True), function.keys.rules, strict=True)
    keys = [_text_column(name, labels, rule, na) for name, labels, rule in columns]
    return Groups(keys, groups, function.refuses_unseen)


def _text_column(name: Hashable, labels: Any, rule: LabelRule, na: Words) -> TextColumn:
    listed = labels_among(na(name))
    missing = listed | rule.missing_words
    kept = [label for label in dict.fromkeys(labels) if label is not None and label not in missing]
    return TextColumn(name, kept, rule._replace(missing_words=missing))


def _linear_of(model: AnyModel) -> Linear:
    head = model.head
    coef, biases = head.coef[: head.n_outputs], head.weights.intercept[: head.n_outputs]
    decision = model.decision if isinstance(model, Classifier) else None
    if decision is not None and decision.is_binary and len(coef) == 2:
        coef, biases = coef[1:] - coef[:1], biases[1:] - biases[:1]
    rows = zip(head.features.labels(), coef.T, np.count_nonzero(coef, axis=0), strict=True)
    weights = {name: own for name, own, matters in rows if matters or not is_hashed(name)}
    return Linear(weights, biases, decision, frozenset(model.required_keys()), head.is_log)


def weights_by_place(model: Linear, part: Encoded, places: Ints) -> Floats:
    """Return what the categories with these numbers add to the scores, in a row for each."""
    zeros = np.zeros(len(model.biases))
    weights = np.array([*(model.weights.get(name, zeros) for name in part.code.names), zeros])
    # The number of a category that has no one-hot column is -1, which picks the zeros.
    return weights[places] if part.is_one_hot else places[:, None] * weights[0]
