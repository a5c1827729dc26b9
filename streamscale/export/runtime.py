"""The code of exported Python modules. Each module gets a copy of the definitions that it uses.

They may use only the standard library, and what is imported here from streamscale, whose source is
copied too. The annotated constants are not copied: `python.py` writes their real values.
"""

import bisect
import datetime
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from statistics import NormalDist
from typing import Any

from streamscale.scalers.functions.power import transformed
from streamscale.table.dates import moment_of, part_of
from streamscale.table.text_labels import as_piece, checksum_of, hash_of, label_of_text

COLUMNS: dict[Hashable, "ColumnRule"] = {}
WEIGHTS: dict[Hashable, list[float]] = {}
BIASES: list[float] = []
CLASSES: list[object] = []
IS_BINARY: bool = True
POSITIVE: object = None
THRESHOLD: float = 0.5
LARGEST_LOG: float = 0.0
REQUIRED: list[Hashable] = []
REQUIRED_FIRST: list[Hashable] = []
STAGES: list[dict[Hashable, "ColumnRule"]] = []

InputRow = Mapping[Hashable, object]
Formula = Callable[[float], float]
Labeler = Callable[[object], str | None]
ColumnRule = Callable[[Hashable, InputRow], dict[Hashable, float]]


def is_missing(value: object) -> bool:
    """None and NaN are missing, and so are the NA and the NaT of pandas."""
    return value is None or type(value).__name__ == "NAType" or value != value


def affine(
    center: float = 0.0,
    center_low: float = 0.0,
    scale: float = 1.0,
    low: float = 0.0,
    high: float = 1.0,
    floor: float = -math.inf,
    ceiling: float = math.inf,
    fill: float = math.nan,
) -> Formula:
    """Scale to (x - center) / scale. `center_low` is what rounding left out of the center.

    0 and 1 then go to `low` and `high`, and the result is kept between `floor` and `ceiling`.
    """

    def function(x: float) -> float:
        if math.isnan(x):
            return fill
        y = low + (x - center - center_low) / scale * (high - low)
        return floor if y < floor else ceiling if y > ceiling else y

    return function


def power(
    shift: float, power: float, origin: float, mean: float, std: float, fill: float = math.nan
) -> Formula:
    """Apply Yeo-Johnson (`shift` is 1) or Box-Cox (0) relative to `origin`, and standardise."""

    def function(x: float) -> float:
        if x <= 0 and not shift:
            raise ValueError(f"Box-Cox takes only values above 0, not {x}")
        return fill if math.isnan(x) else (transformed(x, power, origin, shift) - mean) / std

    return function


def rank(
    knots: list[tuple[float, float, float]], fill: float = math.nan, margin: float = 0.0
) -> Formula:
    """Give the rank from 0 to 1. A knot is a value, and the first and last rank of its ties."""
    values = [value for value, _, _ in knots]

    def function(x: float) -> float:
        x = fill if math.isnan(x) else x
        if math.isnan(x):
            return x
        if x - margin < values[0] or (x == values[0] and not margin):
            return 0.0
        if x + margin > values[-1] or (x == values[-1] and not margin):
            return 1.0
        index = bisect.bisect_left(values, x)
        (left, _, start), (right, end, highest) = knots[index - 1], knots[index]
        if x == right:
            return (end + highest) / 2
        return start + (end - start) * ((x - left) / (right - left))

    return function


def normal_score(rank_of: Formula, least_rank: float) -> Formula:
    normal = NormalDist()

    def function(x: float) -> float:
        share = rank_of(x)
        if math.isnan(share):
            return share
        return normal.inv_cdf(min(max(share, least_rank), 1 - least_rank))

    return function


def signed_log() -> Formula:
    return lambda x: math.copysign(math.log1p(abs(x)), x)


def bins(edges: list[float]) -> Formula:
    """Give the number of the bin. A value on an edge is in the upper one."""
    return lambda x: x if math.isnan(x) else bisect.bisect_right(edges, x)


def unlearned(fill: float = math.nan) -> Formula:
    def function(x: float) -> float:
        if not math.isnan(x):
            raise ValueError("no value of it was learned; fit again on rows that have some")
        return fill

    return function


def number(function: Formula, missing: tuple[float, ...] = ()) -> ColumnRule:
    """Make a feature of a numeric column. The numbers in `missing` stand for a missing value."""

    def column(name: Hashable, row: InputRow) -> dict[Hashable, float]:
        value = row.get(name)
        if type(value) is not float:
            if isinstance(value, str | bytes):
                raise TypeError(f"{value!r} is text; pass a number, or None for a missing one")
            # NumPy compares a float32 in its own precision, so this comes before it is widened.
            value = math.nan if is_missing(value) or value in missing else float(value)  # type: ignore[arg-type]
        x = math.nan if value in missing else value
        y = function(x)
        if math.isinf(x) or math.isinf(y):
            raise ValueError(f"{x} is infinite, or gives an infinite result")
        return {} if math.isnan(y) else {name: y}

    return column


def stays_empty() -> ColumnRule:
    """Leave out the text in a column that had no value, as a category that was never learned."""

    def column(name: Hashable, row: InputRow) -> dict[Hashable, float]:
        if isinstance(value := row.get(name), str | bool) or is_missing(value):
            return {}
        raise ValueError("no value of it was learned; fit again on rows that have some")

    return column


def in_order(first: ColumnRule) -> ColumnRule:
    """Have the first column check the row's keys, as scikit-learn knew only the columns' order."""

    def column(name: Hashable, row: InputRow) -> dict[Hashable, float]:
        if list(row) != list(COLUMNS):
            raise ValueError(f"the keys must be 0 to {len(COLUMNS) - 1}, in the order of training")
        return first(name, row)

    return column


def labeler(missing: Sequence[str] = (), is_old: bool = False) -> Labeler:
    """Give the label of a category, or None for a missing value or one of the `missing` words."""

    def label(value: object) -> str | None:
        if type(value).__name__ in ("datetime64", "timedelta64"):  # These two are NumPy's.
            value = value.astype(f"{type(value).__name__}[us]").item()  # type: ignore[attr-defined]
        if is_missing(value):
            return None
        if isinstance(value, bytes):
            value = value.decode(errors="backslashreplace")
        text = timedelta.__str__(value) if isinstance(value, timedelta) else str(value)
        found = label_of_text(text, is_number=isinstance(value, Decimal), is_old=is_old)
        return None if found in missing else found

    return label


def whole(label: Labeler) -> Labeler:
    """Refuse a number that has a fraction, as it is no category."""

    def checked(value: object) -> str | None:
        is_number = isinstance(value, Decimal) or "float" in type(value).__name__
        if (found := label(value)) is not None and is_number and not float(found).is_integer():
            raise ValueError(f"{value} is not a whole number; put its column into bins first")
        return found

    return checked


def date_parts(
    parts: dict[str, str], date_format: str | None, label: Labeler, no_dates: list[str]
) -> ColumnRule:
    """Give each output its part of a date. The words in `no_dates` stand for a missing one."""

    def column(name: Hashable, row: InputRow) -> dict[Hashable, Any]:
        if taken := parts.keys() & row.keys():
            raise ValueError(f"the row has a key {min(taken)!r}, which is also a feature's name")
        if label(value := row.get(name)) is None:
            return {}
        if type(value).__name__ == "datetime64":  # This is NumPy's.
            value = value.astype("datetime64[us]").item()  # type: ignore[attr-defined]
        text = value.strip() if isinstance(value, str) else str(value).removesuffix(".0")
        if text.lower() in no_dates or text == "NaT":
            return {}
        if not isinstance(value, datetime.datetime):
            value = moment_of(text, None if isinstance(value, datetime.date) else date_format)
        return {output: part_of(value, part) for output, part in parts.items()}

    return column


def cross(labels: dict[Hashable, Labeler]) -> ColumnRule:
    def column(name: Hashable, row: InputRow) -> dict[Hashable, Any]:
        if name in row:
            raise ValueError("the row has this key, which is also a feature's name")
        return {name: "*".join(as_piece(label(row.get(key))) for key, label in labels.items())}

    return column


def hashed(labels: dict[Hashable, Labeler], n_features: int) -> ColumnRule:
    """Count the categories of all these columns in the outputs that their hashes choose."""
    seeds = {key: checksum_of(str(key)) for key in labels}

    def column(name: Hashable, row: InputRow) -> dict[Hashable, float]:
        counts: dict[Hashable, float] = {}
        for key, label in labels.items():
            if (found := label(row.get(key))) is not None:
                output = f"#{hash_of(found, seeds[key]) * n_features >> 32}"
                counts[output] = counts.get(output, 0.0) + 1.0
        return counts

    return column


def dropped() -> ColumnRule:
    return lambda name, row: {}


def by_group(
    keys: dict[Hashable, Labeler],
    groups: dict[tuple[str | None, ...], ColumnRule],
    unseen: ColumnRule | None,
) -> ColumnRule:
    """Treat a row as its group says."""

    def column(name: Hashable, row: InputRow) -> dict[Hashable, float]:
        group = tuple(label(row.get(key)) for key, label in keys.items())
        if (own := groups.get(group, unseen)) is None:
            raise ValueError(f"the group {group} was never learned")
        return own(name, row)

    return column


def one_hot(
    outputs: list[Hashable], hot: dict[str | None, Hashable], other: Hashable, label: Labeler
) -> ColumnRule:
    """Give a 1 in the output that `hot` names for a category, or else in `other`."""

    def column(name: Hashable, row: InputRow) -> dict[Hashable, float]:
        features = dict.fromkeys(outputs, 0.0)
        if (output := hot.get(label(row.get(name)), other)) is not None:
            features[output] = 1.0
        return features

    return column


def ordinal(codes: dict[str | None, int], label: Labeler) -> ColumnRule:
    """Give each category its code. Any other gets 1."""
    return lambda name, row: {name: codes.get(label(row.get(name)), 1)}


def prepared(row: InputRow) -> InputRow:
    """Return a row as the stages leave it, each of which maps what the one before it gave."""
    if absent := [name for name in REQUIRED_FIRST if name not in row]:
        raise ValueError(f"the row lacks {absent}; write None for a value that is missing")
    for stage in STAGES:
        result = {name: value for name, value in row.items() if name not in stage}
        for name, rule in stage.items():
            outputs = features_of(rule, name, row)
            if taken := [output for output in outputs if output in result]:
                raise ValueError(f"the row has a key {taken[0]!r}, which is also a feature's name")
            result |= outputs
        row = result
    return row


def features_of(rule: ColumnRule, name: Hashable, row: InputRow) -> dict[Hashable, float]:
    try:
        return rule(name, row)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"column {name!r}: {error}") from None


def transform(row: InputRow) -> dict[Hashable, object]:
    """Return a row with its features in place of their columns. Other keys pass through.

    A number that is missing or absent is left out, unless it is imputed.
    """
    result: dict[Hashable, object] = {}
    for name in {**row, **COLUMNS}:
        outputs = features_of(COLUMNS[name], name, row) if name in COLUMNS else {name: row[name]}
        for output, value in outputs.items():
            if output in result:
                raise ValueError(f"the row has a key {output!r}, which is also a feature's name")
            result[output] = value
    return result


def scores(row: InputRow) -> list[float]:
    """Return w.x + b. A missing feature counts as 0."""
    if absent := [name for name in REQUIRED if name not in row]:
        raise ValueError(f"the row lacks {absent}; write None for a value that is missing")
    totals = list(BIASES)
    for name, rule in COLUMNS.items():
        for feature, value in features_of(rule, name, row).items():
            for index, weight in enumerate(WEIGHTS.get(feature, ())):
                totals[index] += weight * value
    if not all(map(math.isfinite, totals)):
        raise ValueError("a score overflows; check the row's numbers")
    return totals


def softmax(logits: list[float]) -> list[float]:
    top = max(logits)
    shares = [math.exp(logit - top) for logit in logits]
    total = math.fsum(shares)
    return [share / total for share in shares]


def predict_proba(row: InputRow) -> dict[object, float]:
    """Return the probability of each class."""
    logits = scores(row)
    # A model of two labels has one score, which is that of the last class.
    shares = softmax([0.0, *logits] if IS_BINARY else logits)
    return dict(zip(CLASSES, shares[-len(CLASSES) :], strict=True))


def predict_number(row: InputRow) -> float:
    """Return the prediction for a row."""
    return scores(row)[0]


def predict_from_log(row: InputRow) -> float:
    """Return the prediction for a row, in the target's units."""
    if (score := scores(row)[0]) > LARGEST_LOG:
        raise ValueError("the prediction overflows; check the row's numbers")
    return math.expm1(score)


def predict_one_of_two(row: InputRow) -> object:
    """Return the positive label if its probability is above the threshold, or else the other."""
    index = CLASSES.index(POSITIVE)
    logit = scores(row)[0] if index else -scores(row)[0]
    return POSITIVE if logit > math.log(THRESHOLD / (1 - THRESHOLD)) else CLASSES[1 - index]


def predict_likeliest(row: InputRow) -> object:
    """Return the likeliest label."""
    logits = scores(row)
    return CLASSES[logits.index(max(logits))]
