"""What a scaler from another library has in place of statistics: its source's own mapping."""

from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Flags, Floats
from streamscale.errors import DataError, SettingsError
from streamscale.mappings.affine import Affine, Coefficients
from streamscale.mappings.base import Inputs
from streamscale.mappings.numeric import NumericMapping
from streamscale.mappings.power import PowerMapping, Powers
from streamscale.mappings.ranks import RankMapping, Ranks
from streamscale.stats.numeric import Description, NumericStatistic
from streamscale.stats.statistic import Statistic
from streamscale.stats.welford import Moments
from streamscale.storage import Document, require, saved_floats

Function = Coefficients | Powers | Ranks  # Each of its arrays has a value for each slot.

_FUNCTIONS: dict[str, Any] = {"affine": Coefficients, "power": Powers, "ranks": Ranks}
_NULLS = {"floor": -np.inf, "ceiling": np.inf, "fill": np.nan, "min": np.nan, "max": np.nan}
_UNLEARNED = Coefficients(0.0, 0.0, 1.0, 0.0, 1.0, 0.0, 0.0, np.nan)


class Source(NamedTuple):
    """What another library's scaler does and knows. Each array has a value for each feature."""

    library: str
    function: Function
    has_values: Flags
    known: dict[str, Floats]  # Any of count, mean, var, min, max, max_abs, median and iqr.
    margin: float = 0.0  # As in `RankMapping`.


class ImportedStatistic(NumericStatistic):
    """It never changes, because its scaler is frozen. `unfreeze` replaces it by `moments`."""

    is_imported = True

    def __init__(self, source: Source, recipe: Any, moments: NumericStatistic | None) -> None:
        """`moments` could go on learning. It is None unless the source knows enough."""
        self.source, self.recipe, self.moments = source, recipe, moments

    @property
    def rows(self) -> int:
        return 0 if self.moments is None else self.moments.rows

    def is_like(self, other: Statistic) -> bool:
        return bool(self.recipe.statistic.is_like(other))

    def has_values(self, width: int) -> Flags:
        return self.source.has_values.copy()

    def mapping(self, recipe: Any, inputs: Inputs) -> NumericMapping:
        library, function, *_, margin = self.source
        if recipe != self.recipe:
            raise SettingsError(
                f"{inputs.owner} was imported from {library}, so its settings cannot be changed; "
                "set them back, or fit a new scaler"
            )
        if isinstance(function, Coefficients):
            return Affine(inputs, function, _UNLEARNED)
        if isinstance(function, Powers):
            return PowerMapping(inputs, function, False)
        return RankMapping(inputs, function, recipe.is_normal, False, margin)

    def for_learning(self) -> NumericStatistic:
        if self.moments is None:
            raise DataError(
                f"this scaler came from {self.source.library}, which did not keep count, mean "
                "and variance. It can transform, but to learn, merge or measure drift, fit a new "
                "scaler on the data"
            )
        return self.moments

    def describe(self, width: int, rows: Any = None) -> Description:
        if self.moments is not None:
            return self.moments.describe(width)
        known = {key: values.copy() for key, values in self.source.known.items()}
        moments = Moments._make(known.pop(key, np.full(width, np.nan)) for key in Moments._fields)
        count, missing = known.pop("count", np.full(width, np.nan)), np.full(width, np.nan)
        if self.recipe.statistic.has_sketches:
            known = {key: known.get(key, np.full(width, np.nan)) for key in ("median", "iqr")}
        return Description(moments, count, count.copy(), missing, known)

    def export(self, width: int) -> Document:
        source = self.source
        kind = next(name for name, own in _FUNCTIONS.items() if isinstance(source.function, own))
        imported = {
            "library": source.library,
            "kind": kind,
            "mapping": source.function._asdict(),
            "margin": source.margin,
            "has_values": source.has_values.tolist(),
            "known": source.known,
        }
        moments = {} if self.moments is None else self.moments.export(width)
        return moments | {"imported": imported}

    @classmethod
    def restored(cls, saved: Document, width: int, recipe: Any) -> "ImportedStatistic":
        own, moments = saved["imported"], None
        if "rows" in saved:
            moments = recipe.statistic.empty_copy()
            moments.restore(saved, width)
        flags = own["has_values"]
        require(len(flags) == width and set(map(type, flags)) == {bool}, "has_values is wrong")
        known = {key: saved_floats(own["known"], key, width, null=np.nan) for key in own["known"]}
        function = _restored_function(own["kind"], own["mapping"], np.array(flags))
        source = Source(str(own["library"]), function, np.array(flags), known, float(own["margin"]))
        return cls(source, recipe, moments)


def _restored_function(kind: str, saved: Document, has_values: Flags) -> Function:
    def numbers(key: str, length: int | None = len(has_values)) -> Floats:
        return saved_floats(saved, key, length, null=_NULLS.get(key))

    if _FUNCTIONS[kind] is Coefficients:
        return Coefficients(*map(numbers, Coefficients._fields))
    if _FUNCTIONS[kind] is Powers:
        return Powers(float(saved["shift"]), *map(numbers, Powers._fields[1:]))
    # Compiled code trusts these positions, so a wrong one must not get that far.
    starts, values = (
        numbers("starts", len(has_values) + 1).astype(np.int64),
        numbers("values", None),
    )
    is_whole = starts[0] == 0 and starts[-1] == len(values)
    require(is_whole and (np.diff(starts) >= has_values).all(), "its knots are misplaced")
    knots = np.split(values, starts[1:-1])
    require(all((np.diff(own) > 0).all() for own in knots), "its knots are out of order")
    low, high = (numbers(key, len(values)) for key in ("low", "high"))
    return Ranks(starts, values, low, high, numbers("fill"))
