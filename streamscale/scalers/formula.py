"""A scaler's formula, which says what its center and its scale are, and its step.

A formula is a named tuple of settings (numbers and booleans) with any of the methods `center`,
`scale` and `fill`. Each gets the `Summary` of one column. They are compiled, so that the same
lines give the function and serve single rows.
"""

import math
from dataclasses import dataclass
from inspect import isfunction
from typing import Any, NamedTuple

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats, Ints
from streamscale.errors import SettingsError
from streamscale.native import startup
from streamscale.native.compiler import helper, method, row_kernel
from streamscale.scalers.functions.affine import IDENTITY, Affine, Coefficients, forward, stretched
from streamscale.scalers.functions.numeric import PASS_THROUGH
from streamscale.scalers.online import Online
from streamscale.scalers.step import NumericStep
from streamscale.stats import rowwise
from streamscale.stats.moments import RunningMoments
from streamscale.stats.numeric import NumericStatistic
from streamscale.stats.rowwise import Summary
from streamscale.stats.window import WindowMoments
from streamscale.steps.function import Inputs
from streamscale.steps.rows import RowFunction

UNCLIPPED = (-math.inf, math.inf)


@method
def center(formula: Any, column: Summary) -> tuple[float, float]:
    """Return what to subtract, as a float and what rounding left out of it."""
    return 0.0, 0.0


@method
def scale(formula: Any, column: Summary) -> float:
    """Return what to divide by. A result that is not above 0 becomes 1."""
    return 1.0


@method
def fill(formula: Any, column: Summary) -> tuple[float, float]:
    """Return the value that `impute` puts in place of a missing one, as two floats."""
    return column.mean, column.mean_low


class Scaling(NamedTuple):
    """What compiled code needs of a step."""

    formula: Any
    feature_range: tuple[float, float]
    clip: tuple[float, float]
    impute: bool


@dataclass(eq=False, repr=False)
class AffineStep(NumericStep):
    formula: Any
    feature_range: tuple[float, float] = (0.0, 1.0)  # Where the center and center + scale go.
    clip: tuple[float, float] = UNCLIPPED  # The lowest result and the highest.

    def __post_init__(self) -> None:
        super().__post_init__()
        methods = {name for name, member in vars(type(self.formula)).items() if isfunction(member)}
        for name in methods - {"center", "scale", "fill"}:
            if not name.startswith("_"):  # Or a misspelt method would be silently ignored.
                raise SettingsError(f"a formula may have center, scale and fill, but not {name}")

    @property
    def scaling(self) -> Scaling:
        ends: Any = [tuple(map(float, pair)) for pair in (self.feature_range, self.clip)]
        return Scaling(self.formula, ends[0], ends[1], self.impute)

    def function_of(self, statistic: NumericStatistic, inputs: Inputs) -> Affine:
        table = np.empty((inputs.features.width + 1, len(Coefficients._fields)))
        # Python might raise an error in a user's formula where machine code gives NaN.
        is_ours = type(self.formula).__module__.startswith("streamscale.")
        is_small = is_ours and startup.prefers_python(_derive_all.compiled, 2e-5 * len(table))
        derive_all = startup.interpreted(_derive_all.compiled) if is_small else _derive_all
        derive_all(self.scaling, statistic.summary_arrays, table)
        table.setflags(write=False)
        unlearned = Coefficients(*table[-1].tolist())
        return Affine(inputs, Coefficients(*table[:-1].T), self.impute, unlearned)

    def live_function_of(self, statistic: NumericStatistic) -> RowFunction:
        function = _LiveAffine(self.scaling, statistic.summary_arrays)
        return RowFunction(function, statistic.weights, self.impute)

    def observer(self, online: Online) -> Any:
        return _OnlineAffine(self.scaling, online)


class _OnlineAffine(NamedTuple):
    scaling: Scaling
    online: Online

    def before_commit(self, arrays: Any, row: rowwise.StagedRow, results: Floats) -> None:
        for position in range(len(results)):
            column = rowwise.seen_by(arrays, row, position, self.online.is_left)
            result = forward(row.values[position], derive(self.scaling, column))
            results[position] = result if column.present >= self.online.min_periods else math.nan


class _LiveAffine(NamedTuple):
    scaling: Scaling
    arrays: Any

    def mapped(self, slot: int, x: float) -> float:
        return forward(x, derive(self.scaling, rowwise.summary(self.arrays, slot)))


def moments_of_last(window_size: Any) -> NumericStatistic:
    """Check the setting `window_size`, and return the statistic that it asks for."""
    if window_size is None:
        return RunningMoments()
    if settings.is_duration(window_size):
        from streamscale.stats.time_window import TimeWindowMoments

        return TimeWindowMoments(settings.duration("window_size", window_size))
    return WindowMoments(settings.whole("window_size", window_size, 1, 10**9))


def symmetric_clip(clip: Any) -> tuple[float, float]:
    """Check a setting `clip` that is None or a bound on the size of the result."""
    if clip is None:
        return UNCLIPPED
    bound = settings.positive("clip", clip)
    return -bound, bound


@helper
def _unlearned(scaling: Scaling) -> Coefficients:
    """Return the coefficients of a column of which nothing is known: every value becomes 0."""
    return Coefficients(0.0, 0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0 if scaling.impute else math.nan)


@helper
def derive(scaling: Scaling, column: Summary) -> Coefficients:
    if column.weight == 0.0:
        return _unlearned(scaling)
    origin, origin_low = center(scaling.formula, column)
    origin, origin_low = float(origin), float(origin_low)
    divisor = float(scale(scaling.formula, column))
    divisor = divisor if divisor > 0.0 else 1.0
    (low, high), (floor, ceiling) = scaling.feature_range, scaling.clip
    k = Coefficients(origin, origin_low, divisor, low, high, floor, ceiling, math.nan)
    if not scaling.impute:
        return k
    value, value_low = fill(scaling.formula, column)
    filled = stretched(((value - origin) + (value_low - origin_low)) / divisor, k)
    return Coefficients(origin, origin_low, divisor, low, high, floor, ceiling, filled)


@helper
def _derive_slot(scaling: Scaling, arrays: Any, slot: int) -> Coefficients:
    if slot == PASS_THROUGH:
        return IDENTITY
    if slot >= len(arrays.table):
        return _unlearned(scaling)
    return derive(scaling, rowwise.summary(arrays, slot))


@row_kernel
def _derive_all(scaling: Scaling, arrays: Any, table: Floats) -> None:
    for slot in range(len(table)):
        k = _derive_slot(scaling, arrays, slot)
        for index in range(len(k)):
            table[slot, index] = k[index]


@helper
def scale_values(scaling: Scaling, arrays: Any, slots: Ints, values: Floats, out: Floats) -> bool:
    """Scale one row as the function would, and tell whether no value or result was infinite."""
    for i in range(len(slots)):
        x = values[i]
        out[i] = y = forward(x, _derive_slot(scaling, arrays, slots[i]))
        if math.isinf(x) or math.isinf(y):
            return False
    return True
