"""The normal score of a rank, for which ONNX has no operator.

This is Wichura's algorithm AS 241 (Applied Statistics 37, 1988), which is good to 16 digits. Its
third piece is left out, since that begins at a rank of 1e-11, far below the least that we give.
"""

from collections.abc import Sequence

from streamscale.export.formulas import Term, where
from streamscale.steps.rows import LEAST_RANK

# Each piece is a ratio of two polynomials, whose coefficients begin with the highest power's.
_CENTER = (
    (
        2.5090809287301226727e3,
        3.3430575583588128105e4,
        6.7265770927008700853e4,
        4.5921953931549871457e4,
        1.3731693765509461125e4,
        1.9715909503065514427e3,
        1.3314166789178437745e2,
        3.3871328727963666080,
    ),
    (
        5.2264952788528545610e3,
        2.8729085735721942674e4,
        3.9307895800092710610e4,
        2.1213794301586595867e4,
        5.3941960214247511077e3,
        6.8718700749205790830e2,
        4.2313330701600911252e1,
        1.0,
    ),
)
_TAIL = (
    (
        7.7454501427834140764e-4,
        2.2723844989269184583e-2,
        2.4178072517745061177e-1,
        1.2704582524523683826,
        3.6478483247632046050,
        5.7694972214606914055,
        4.6303378461565452959,
        1.4234371107496835773,
    ),
    (
        1.0507500716444168432e-9,
        5.4759380849953449460e-4,
        1.5198666563616457197e-2,
        1.4810397642748007459e-1,
        6.8976733498510000455e-1,
        1.6763848301838038494,
        2.0531916266377588219,
        1.0,
    ),
)


def normal_score(rank: Term) -> Term:
    # Min and Max need not keep a NaN, so they cannot do the clipping.
    rank = where(rank < LEAST_RANK, LEAST_RANK, where(rank > 1 - LEAST_RANK, 1 - LEAST_RANK, rank))
    offset = rank - 0.5
    center = offset * _ratio(-(offset * offset) + 0.180625, *_CENTER)
    is_low = offset < 0.0
    beyond = where(is_low, rank, -rank + 1.0)
    tail = _ratio((-beyond.apply("Log")).apply("Sqrt") - 1.6, *_TAIL)
    return where(abs(offset) > 0.425, where(is_low, -tail, tail), center)


def _ratio(x: Term, numerator: Sequence[float], denominator: Sequence[float]) -> Term:
    return _polynomial(x, numerator) / _polynomial(x, denominator)


def _polynomial(x: Term, coefficients: Sequence[float]) -> Term:
    total = x * coefficients[0]
    for coefficient in coefficients[1:-1]:
        total = (total + coefficient) * x
    return total + coefficients[-1]
