"""The functions of numbers, in the arithmetic that both SQL and ONNX have.

A missing value is NULL in one and NaN in the other. In both, it spreads through arithmetic, and no
comparison with it holds.
"""

import abc
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from streamscale.arrays import Floats
from streamscale.errors import DataError, listing
from streamscale.export.parts import Binned, Dated, Logged, Numbers
from streamscale.models.linear.losses import LARGEST_LOG
from streamscale.scalers.functions.affine import Coefficients
from streamscale.scalers.functions.power import Powers
from streamscale.table.dates import EPOCH_UNITS

# Neither target has log1p or expm1. Below this size their series take over, so that either side
# keeps about 13 digits.
_SMALL = 1e-3
_MOST_CANCELLING = 1e4  # Subtracting a mean of this many standard deviations loses four digits.
_LEAST_EXPONENT = -700.0  # PostgreSQL raises an error where exp would round to 0.

NOT_POSITIVE = "Box-Cox takes only values above 0"
INFINITE = "has an infinite value; replace it with a number, or mark it as missing"


class Target(abc.ABC):
    """Builds the nodes of a query or a graph."""

    @abc.abstractmethod
    def node(self, operator: str, *operands: "Term | float") -> Any:
        """Apply an operator, which has its name from ONNX."""

    @abc.abstractmethod
    def filled(self, term: "Term", fill: "Term | float") -> "Term":
        """Put `fill` in the place of a missing value."""

    @abc.abstractmethod
    def refusing(self, term: "Term", is_wrong: "Term", problem: str) -> "Term":
        """Return the term, but have the engine stop with an error at a row that is wrong."""

    def shared(self, term: "Term") -> "Term":
        """Return a term that is computed once, however often it is used."""
        return term


@dataclass(frozen=True, eq=False)
class Term:
    """A value for each row, of one column in SQL and of several at once in ONNX.

    A term equals no number, so a test such as `other == 0` finds just the constants to leave out.
    """

    target: Target
    node: Any

    def apply(self, operator: str, *others: "Term | float") -> "Term":
        return Term(self.target, self.target.node(operator, self, *others))

    def __add__(self, other: "Term | float") -> "Term":
        return self if other == 0 else self.apply("Add", other)

    def __sub__(self, other: "Term | float") -> "Term":
        if not isinstance(other, Term) and other <= 0:
            return self + -other
        return self.apply("Sub", other)

    def __mul__(self, other: "Term | float") -> "Term":
        return self if other == 1 else self.apply("Mul", other)

    def __truediv__(self, other: "Term | float") -> "Term":
        return self if other == 1 else self.apply("Div", other)

    def __rtruediv__(self, other: float) -> "Term":
        return Term(self.target, self.target.node("Div", other, self))

    def __lt__(self, other: "Term | float") -> "Term":
        return self.apply("Less", other)

    def __le__(self, other: "Term | float") -> "Term":
        return self.apply("LessOrEqual", other)

    def __gt__(self, other: "Term | float") -> "Term":
        return self.apply("Greater", other)

    def __ge__(self, other: "Term | float") -> "Term":
        return self.apply("GreaterOrEqual", other)

    def __neg__(self) -> "Term":
        return self.apply("Neg")

    def __abs__(self) -> "Term":
        return self.apply("Abs")


# Given a number for each slot, it returns the one that holds for each row and column.
Pick = Callable[[Floats], Term | float]


def where(condition: Term, then: Term | float, otherwise: Term | float) -> Term:
    return condition.apply("Where", then, otherwise)


def exp(x: Term) -> Term:
    return where(x < _LEAST_EXPONENT, 0.0, x.apply("Exp"))


def sigmoid(z: Term) -> Term:
    return where(z < _LEAST_EXPONENT, 0.0, 1.0 / (exp(-z) + 1.0))


def only_missing(x: Term, name: Hashable) -> Term:
    problem = f"no value of column {name} was learned; fit again on rows that have some"
    return x.target.refusing(x, x > -np.inf, problem)


def from_log(score: Term) -> Term:
    """Return expm1 of a score."""
    problem = "the prediction overflows; check the row's numbers"
    score = score.target.refusing(score, score > LARGEST_LOG, problem)
    return _raised(score.target.shared(score), 1.0)


def finite_score(score: Term) -> Term:
    """A score that has overflowed would give infinity, a probability of 1, or a label by chance."""
    is_wrong = abs(score.target.filled(score, np.inf)) >= np.inf
    return score.target.refusing(score, is_wrong, "a score overflows; check the row's numbers")


def finite_feature(y: Term, name: Hashable) -> Term:
    y = y.target.shared(y)
    problem = f"the result for column {name} overflows; check the row's numbers"
    return y.target.refusing(y, abs(y) >= np.inf, problem)


def refuse_inexpressible(part: Numbers, target: str) -> None:
    if part.is_normal and target == "SQL":
        raise DataError(
            f"{target} has no function for the normal scores of {listing(part.names)}. Export to "
            "ONNX or Python, or fit with output_distribution='uniform' "
            "(--output-distribution uniform)"
        )
    if isinstance(powers := part.parameters, Powers):
        # Only a transformer from scikit-learn subtracts a mean that is so large beside the spread.
        is_noisy: Any = (abs(powers.mean) > _MOST_CANCELLING * powers.std)[part.slots].any(axis=0)
        if noisy := list(compress(part.names, is_noisy)):
            raise DataError(
                f"{target} cannot match the power transform of {listing(noisy)} to 9 digits, "
                "because its results are so close that rounding decides them. Export to Python, "
                "or fit streamscale's own PowerTransformer, which avoids this"
            )


def scaled(x: Term, k: Coefficients | Powers, pick: Pick, slots: Any) -> Term:
    """`slots` are those that `pick` can choose from."""
    y = _affine(x, k, pick, slots) if isinstance(k, Coefficients) else _power(x, k, pick)
    return y if np.isnan(k.fill[slots]).all() else y.target.filled(y, pick(k.fill))


def _affine(x: Term, k: Coefficients, pick: Pick, slots: Any) -> Term:
    y = (x - pick(k.center) - pick(k.center_low)) / pick(k.scale) * pick(k.high - k.low)
    y = y + pick(k.low)
    if np.isfinite(k.floor[slots]).any():
        # SQL's GREATEST and LEAST would turn NULL into a bound.
        floor, ceiling = pick(np.nan_to_num(k.floor)), pick(np.nan_to_num(k.ceiling))
        y = where(y < floor, floor, where(y > ceiling, ceiling, y))
    return y


def _power(x: Term, powers: Powers, pick: Pick) -> Term:
    """This is `functions.power.transformed`, with all that does not depend on x worked out here."""
    from scipy.special import exprel

    target, shift, sign = x.target, powers.shift, np.where(powers.origin < 0, -1.0, 1.0)
    origin, exponent = abs(powers.origin), np.where(sign > 0, powers.power, 2 - powers.power)
    if not shift:
        x = target.shared(target.refusing(x, x <= 0.0, NOT_POSITIVE))
        y = _raised(target.shared(_log_ratio(x, pick(origin), shift)), pick(exponent))
    else:
        x = target.shared(x * pick(sign))
        is_below_zero = x < 0.0
        log = target.shared(_log_ratio(abs(x), where(is_below_zero, 0.0, pick(origin)), shift))
        with np.errstate(over="ignore", invalid="ignore"):
            log_of_zero = -np.log1p(origin)
            at_zero = np.nan_to_num(log_of_zero * exprel(exponent * log_of_zero))
            factor = np.nan_to_num(np.exp(exponent * log_of_zero))
        below_zero = -(_raised(log, pick(2 - exponent)) * pick(factor)) + pick(at_zero)
        y = where(is_below_zero, below_zero, _raised(log, pick(exponent))) * pick(sign)
    return (y - pick(powers.mean)) / pick(powers.std)


def log_or_bin(x: Term, part: Logged | Binned) -> Term:
    x = x.target.shared(x)
    if isinstance(part, Binned):
        return x * 0.0 + _bin(x, part.edges, 0)  # The product keeps a missing value missing.
    log = x.target.shared(_log_ratio(abs(x), 0.0, 1.0))
    return where(x < 0.0, -log, log)


def _bin(x: Term, edges: list[float], first: int) -> Term | float:
    if not edges:
        return float(first)
    at = len(edges) // 2
    return where(
        x < edges[at], _bin(x, edges[:at], first), _bin(x, edges[at + 1 :], first + at + 1)
    )


def whole(x: Term, divisor: float = 1.0) -> Term:
    return (x / divisor).apply("Floor")


def _remainder(x: Term, divisor: float) -> Term:
    x = x.target.shared(x)
    return x - whole(x, divisor) * divisor


def first_day(year: Term, month: Term) -> Term:
    """Return the days from 1970 to a month. Years count from March, so a leap day comes last."""
    year = year.target.shared(where(month < 3.0, year - 1.0, year))
    days = year * 365.0 + whole(year, 4.0) - whole(year, 100.0) + whole(year, 400.0)
    return days + whole(_remainder(month + 9.0, 12.0) * 153.0 + 2.0, 5.0) - 719468.0


def of_epoch(count: Term, part: Dated) -> tuple[Term, Term]:
    """Return the whole seconds and the microseconds. As in Python, a half goes to the even one."""
    target, unit = count.target, float(EPOCH_UNITS[str(part.date_format)])
    exact = target.shared(count * unit)
    low = target.shared(whole(exact))
    up = where(exact - low < 0.5, 0.0, where(exact - low > 0.5, 1.0, _remainder(low, 2.0)))
    micros = target.shared(low + up)
    problem = f"column {part.column.name} has a date outside the years 1 to 9999"
    for is_wrong in (micros < -62135596800e6, micros >= 253402300800e6):
        micros = target.shared(target.refusing(micros, is_wrong, problem))
    return whole(micros, 1e6), micros


def date_parts(part: Dated, clock: Term, micros: Term) -> list[Term]:
    """`clock` has whole seconds since 1970 as they were written, and `micros` is in UTC."""
    shared = clock.target.shared
    days = shared(whole(clock := shared(clock), 86400.0))
    # These count from March of the year 0, in centuries of 146,097 and years of 1,461 quarter days.
    quarters = shared((days + 719468.0) * 4.0 + 3.0)
    in_century = shared(whole(_remainder(quarters, 146097.0), 4.0) * 4.0 + 3.0)
    fifths = shared(whole(_remainder(in_century, 1461.0), 4.0) * 5.0 + 2.0)
    months = shared(whole(fifths, 153.0) + 2.0)
    parts = {
        "year": whole(quarters, 146097.0) * 100.0 + whole(in_century, 1461.0) + whole(months, 12.0),
        "month": _remainder(months, 12.0) + 1.0,
        "day": whole(_remainder(fifths, 153.0), 5.0) + 1.0,
        "weekday": _remainder(days + 3.0, 7.0),
        "hour": whole(_remainder(clock, 86400.0), 3600.0),
        "minute": whole(_remainder(clock, 3600.0), 60.0),
        "seconds": micros / 1e6,
    }
    return [parts[name] for name in part.parts]


def _log_ratio(x: Term, origin: Term | float, shift: float) -> Term:
    """Return log((x + shift) / (origin + shift)), which is 2 atanh(z)."""
    z = (x - origin) / (x + origin + 2 * shift)
    # This is 2z (1 + z**2 / 3). PostgreSQL would raise an error where z * z rounds to 0.
    series = z * ((z + 1.0) * (z - 1.0) * (2 / 3) + 8 / 3)
    return where(abs(z) < _SMALL, series, ((x + shift) / (origin + shift)).apply("Log"))


def _raised(log: Term, exponent: Term | float) -> Term:
    """Return (exp(exponent * log) - 1) / exponent."""
    if exponent == 0:
        return log
    t = log * exponent
    series = log * (((t / 24.0 + 1 / 6) * t + 0.5) * t + 1.0)
    return where(abs(t) < _SMALL, series, (exp(t) - 1.0) / exponent)
