"""`KBinsDiscretizer`: each value becomes the number of its quantile bin."""

import bisect
import contextlib
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from streamscale import settings, threads
from streamscale.arrays import NONE, Floats, Ints, read_only
from streamscale.errors import CellError
from streamscale.native.search import count_below
from streamscale.scalers.functions.numeric import NumericFunction
from streamscale.scalers.step import NumericStep
from streamscale.stats.numeric import Description
from streamscale.stats.quantiles import QuantileSketches, SketchSettings
from streamscale.steps.function import Function, Inputs
from streamscale.steps.rows import Dict, RowParts, RowRequest
from streamscale.steps.transformer import Transformer
from streamscale.table.missing import Na
from streamscale.table.numbers import as_float
from streamscale.table.outputs import CategoryColumn, Outputs
from streamscale.table.schema import Names
from streamscale.table.table import Table

_MOST_BINS = 1_000  # The sketch knows a rank to about a thousandth.
_TINY = 1e-300  # Some databases cannot read the very least float above 0.
_FEW_EDGES = 64  # Up to here, comparing with all of them is faster than a search.


class Edges(NamedTuple):
    """A row for each slot has the values at which a new bin begins, and then infinity."""

    edges: Floats

    def mapped(self, slot: int, x: float) -> float:
        width, below = self.edges.shape[1], 0
        if width > _FEW_EDGES:
            below = count_below(self.edges[slot], width, x)
            below += self.edges[slot, below] == x
        else:
            for at in range(width):
                below += self.edges[slot, at] <= x
        return x if math.isnan(x) else float(below)


@dataclass(frozen=True, eq=False)
class BinFunction(NumericFunction):
    parameters: Edges
    # Its results are categories, so they cannot just overwrite the numbers in their container.
    transform_one, inverted = Function.transform_one, Function.inverted

    def transform(
        self, X: Any, *, inverse: bool = False, strict: bool = True, dense: bool = False
    ) -> Any:
        inputs, is_matrix = self.inputs, type(X) is np.ndarray and X.dtype == np.float64 and X.size
        is_plain = inputs.features.names is None and inputs.has_values.all() and not inputs.cleaning
        if is_matrix and is_plain and not inverse and X.shape[1:] == (inputs.features.width,):
            with contextlib.suppress(CellError):  # A table says where the bad value is.
                return self._of_matrix(X)
        return Function.transform(self, X, inverse=inverse, strict=strict, dense=dense)

    def _of_matrix(self, X: Floats) -> Floats:
        """Go along the rows as they lie in memory, where a table would take each column apart."""
        result, step = np.empty(X.shape), (1 << 16) // X.shape[1] + 1
        slots = np.tile(np.arange(X.shape[1]), min(step, len(X)))

        def fill(start: int) -> None:
            own = result[start : start + step].ravel()
            own[:] = self.map_column(X[start : start + step].ravel(), 0, slots, False)

        threads.run_all(fill, range(0, len(X), step), True)
        return result

    @property
    def edges(self) -> Floats:
        return self.parameters.edges

    def edges_of(self, name: Hashable) -> Floats:
        (slot,) = self.inputs.features.slots_of([name])
        return np.empty(0) if slot == NONE else self.edges[slot][np.isfinite(self.edges[slot])]

    def outputs(self, table: Table, *, strict: bool = True) -> Outputs:
        if not table.requires_all_columns:  # A missing category has outputs, so an absent one too.
            table = table.with_only(list(dict.fromkeys([*table, *self.needs.named_features])))
        outputs = super().outputs(table, strict=strict)
        for name, column in outputs.items():
            is_missing = np.isnan(values := column.matrix()[:, 0])
            values[is_missing] = 0
            outputs[name] = CategoryColumn.of_integers(name, values, is_missing)
        return outputs

    def row_parts(self, request: RowRequest) -> RowParts | None:
        names = list(filter(self.inputs.schema.is_numeric, request.columns))
        if request.for_model or NONE in self.inputs.features.slots_of(names):
            return None
        absent = [name for name in self.needs.named_features if name not in request.keys]
        outputs = {name: _ByEdges(name, self.edges_of(name).tolist()) for name in (*names, *absent)}
        return RowParts(outputs=dict(outputs), absent=absent)


@dataclass(frozen=True)
class _ByEdges:
    name: Hashable
    edges: list[float]

    def __getitem__(self, cell: Any) -> Dict:
        if math.isinf(x := cell if type(cell) is float else as_float(cell, self.name, None)):
            raise CellError("the value is infinite", self.name, None)
        return {} if math.isnan(x) else {self.name: bisect.bisect_right(self.edges, x)}


def _edges_of(quantiles: Floats, values: Floats, between: Ints) -> Floats:
    """Return the inner edges, given the quantiles from 0 to 1 and the sketch's knots.

    A value that is two quantiles at once is frequent, and gets a bin of its own. An edge that
    would leave a bin empty is dropped.
    """
    frequent = np.unique(quantiles[1:][quantiles[1:] == quantiles[:-1]])
    inner = frequent[frequent < values[-1]]
    after = values.searchsorted(inner, side="right")
    # Where the sketch has dropped values, any of them may be very near to the frequent one.
    halfway = np.where(between[after], inner + _TINY, inner / 2 + values[after] / 2)
    edges = np.concatenate(
        [frequent, np.maximum(halfway, np.nextafter(inner, np.inf)), quantiles[1:-1]]
    )
    # Of the edges that lie before one knot only the first is kept, and none before the least.
    knots, firsts = np.unique(values.searchsorted(edges), return_index=True)
    return np.asarray(edges[firsts[knots > 0]])


@dataclass(eq=False, repr=False)
class BinStep(NumericStep):
    n_bins: int

    makes_categories, makes_numbers = True, False

    def function_of(self, statistic: QuantileSketches, inputs: Inputs) -> BinFunction:
        width, shares = inputs.features.width, np.arange(self.n_bins + 1) / self.n_bins
        starts, values, _, between = statistic.knots(width)
        table = np.full((width, self.n_bins + 1), np.inf)
        for slot in np.flatnonzero(inputs.has_values).tolist():
            own = slice(starts[slot], starts[slot + 1])
            edges = _edges_of(statistic.quantiles(slot, shares.tolist()), values[own], between[own])
            table[slot, : len(edges)] = edges
        return BinFunction(inputs, Edges(read_only(table)), imputes=False)

    def made_categories(self) -> Names:
        return self.columns or self.features.labels()

    def summary_fields(
        self, description: Description, function: Callable[[], Any]
    ) -> dict[str, Any]:
        return description.summary() | {"bins": np.isfinite(function().edges).sum(axis=1) + 1}


class KBinsDiscretizer(Transformer):
    """Turn each value into the number of its bin, from 0. The bins hold equally many rows.

    A value on an edge is in the upper bin, and a missing one stays missing. A very frequent value
    gets a bin of its own and no bin is empty, so there may be fewer than `n_bins`. The result is a
    category, for an encoder or a `Preprocessor` to take. Sample weights must be whole numbers.

    Parameters
    ----------
    n_bins : The most bins in a column, from 2 to 1,000.
    columns : The features to bin. The other columns of a frame or dict pass through.
    na : Values that mean missing, such as -999: one, a list, or a dict of them by column.

    Examples
    --------
    >>> bins = KBinsDiscretizer(n_bins=4).fit([{"age": age} for age in range(1, 9)])
    >>> bins.transform_one({"age": 5})
    {'age': 2}
    """

    def __init__(self, *, n_bins: int = 20, columns: Names | None = None, na: Na = None) -> None:
        self.n_bins = n_bins
        self.columns = columns
        self.na = na

    def _step(self) -> BinStep:
        n_bins = settings.whole("n_bins", self.n_bins, 2, _MOST_BINS)
        return BinStep(QuantileSketches(SketchSettings()), n_bins)

    @property
    def bin_edges_(self) -> list[Floats]:
        """For each feature, its least value, the edges between its bins, and its greatest."""
        function = cast(BinFunction, self.state.function())
        ranges = self.state.ranges().items()
        return [np.array([low, *function.edges_of(name), high]) for name, (low, high) in ranges]
