"""The step of a scaler from another library: its source's own function, and no statistic."""

import copy
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, cast

import numpy as np

from streamscale.arrays import Flags, Floats, read_only
from streamscale.drift.base import Comparison, Learned
from streamscale.errors import DataError, SettingsError
from streamscale.scalers.functions.affine import Affine, Coefficients
from streamscale.scalers.functions.numeric import NumericFunction
from streamscale.scalers.functions.power import PowerFunction, Powers
from streamscale.scalers.functions.ranks import RankFunction, Ranks
from streamscale.scalers.step import NumericStep
from streamscale.stats.numeric import Description
from streamscale.stats.welford import Moments
from streamscale.steps.step import Context, Step
from streamscale.storage import Document, require, saved_floats
from streamscale.table.features import GrowingFeatures
from streamscale.table.overview import Overview

Parameters = Coefficients | Powers | Ranks  # Each of its arrays has a value for each slot.

_FUNCTIONS: dict[str, Any] = {"affine": Coefficients, "power": Powers, "ranks": Ranks}
_NULLS = {"floor": -np.inf, "ceiling": np.inf, "fill": np.nan, "min": np.nan, "max": np.nan}
_UNLEARNED = Coefficients(0.0, 0.0, 1.0, 0.0, 1.0, 0.0, 0.0, np.nan)


class Source(NamedTuple):
    """What another library's scaler does and knows. Each array has a value for each feature."""

    library: str
    function: Parameters
    has_values: Flags
    known: dict[str, Floats]  # Any of count, mean, var, min, max, max_abs, median and iqr.
    margin: float = 0.0  # As in `RankFunction`.


@dataclass(eq=False, repr=False)
class ImportedStep(Step):
    """It never learns, because its scaler is frozen. `unfreeze` replaces it by `own`."""

    source: Source = field(compare=False)
    own: NumericStep = field(compare=False)  # It has the settings, and the features.
    has_moments: bool  # If so, the source knew enough for `own` to go on learning.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.features, self.settings_in_words = self.own.features, self.own.settings_in_words
        self._has_its_settings = True

    def learns_like(self, other: Step) -> bool:
        return self.own.learns_like(other.own if isinstance(other, ImportedStep) else other)

    def is_like(self, other: Step) -> bool:
        return isinstance(other, ImportedStep) and self.own.is_like(other.own)

    def _take_settings(self, template: Step) -> None:
        self._change({one.name: getattr(template, one.name) for one in fields(Step)})
        self._has_its_settings = self.own.is_like(template)

    @property
    def sparse_error(self) -> str | None:
        return self.own.sparse_error

    @property
    def rows(self) -> int:
        return self.own.rows

    def has_values(self) -> Flags:
        return read_only(self.source.has_values.copy())

    def for_learning(self) -> NumericStep:
        if not self.has_moments:
            raise DataError(
                f"this scaler came from {self.source.library}, which did not keep count, mean "
                "and variance. It can transform, but to learn, merge or measure drift, fit a new "
                "scaler on the data"
            )
        return copy.deepcopy(self.own)

    def derive(self, context: Context) -> NumericFunction:
        (library, function, *_, margin), inputs = self.source, self._inputs(context)
        if not self._has_its_settings:
            raise SettingsError(
                f"{self.owner} was imported from {library}, so its settings cannot be changed; "
                "set them back, or fit a new scaler"
            )
        if isinstance(function, Coefficients):
            return Affine(inputs, function, False, _UNLEARNED)
        if isinstance(function, Powers):
            return PowerFunction(inputs, function, False)
        return RankFunction(inputs, function, False, cast(Any, self.own).is_normal, margin)

    def description(self) -> Description:
        if self.has_moments:
            return self.own.description()
        width = self.features.width
        known = {key: values.copy() for key, values in self.source.known.items()}
        moments = Moments._make(known.pop(key, np.full(width, np.nan)) for key in Moments._fields)
        count, missing = known.pop("count", np.full(width, np.nan)), np.full(width, np.nan)
        if self.own.statistic.has_sketches:
            known = {key: known.get(key, np.full(width, np.nan)) for key in ("median", "iqr")}
        return Description(moments, count, count.copy(), missing, known)

    def summary(self) -> Overview:
        summary_fields = self.own.summary_fields(self.description(), self.function)
        return Overview(self.features.labels(), summary_fields)

    def ranges(self) -> dict[Hashable, tuple[float, float]]:
        moments = self.description().moments
        ends = zip(moments.min, moments.max, strict=True)
        return dict(zip(self.features.labels(), ends, strict=True))

    def comparison(self) -> Comparison:
        return self.for_learning().comparison()

    def statistics(self) -> Iterator[Learned]:
        return self.for_learning().statistics()

    def _export(self) -> Document:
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
        moments = self.own.statistic.export(self.features.width) if self.has_moments else {}
        return moments | {"imported": imported}


def restored_import(template: NumericStep, saved: Document) -> ImportedStep:
    own, imported = template.empty(), saved["imported"]
    own.features = GrowingFeatures.restored(saved)
    width, flags = own.features.width, imported["has_values"]
    if "rows" in saved:
        own.statistic.restore(saved, width)
    require(len(flags) == width and set(map(type, flags)) == {bool}, "has_values is wrong")
    known = {k: saved_floats(imported["known"], k, width, null=np.nan) for k in imported["known"]}
    function = _restored_function(imported["kind"], imported["mapping"], np.array(flags))
    library, margin = str(imported["library"]), float(imported["margin"])
    source = Source(library, function, np.array(flags), known, margin)
    return ImportedStep(source, own, has_moments="rows" in saved)


def _restored_function(kind: str, saved: Document, has_values: Flags) -> Parameters:
    def numbers(key: str, length: int | None = len(has_values)) -> Floats:
        return saved_floats(saved, key, length, null=_NULLS.get(key))

    if _FUNCTIONS[kind] is Coefficients:
        return Coefficients(*map(numbers, Coefficients._fields))
    if _FUNCTIONS[kind] is Powers:
        return Powers(float(saved["shift"]), *map(numbers, Powers._fields[1:]))
    # Compiled code trusts these positions, so a wrong one must not get that far.
    starts = numbers("starts", len(has_values) + 1).astype(np.int64)
    values = numbers("values", None)
    is_whole = starts[0] == 0 and starts[-1] == len(values)
    require(is_whole and (np.diff(starts) >= has_values).all(), "its knots are misplaced")
    knots = np.split(values, starts[1:-1])
    require(all((np.diff(own) > 0).all() for own in knots), "its knots are out of order")
    low, high = (numbers(key, len(values)) for key in ("low", "high"))
    return Ranks(starts, values, low, high, numbers("fill"))
