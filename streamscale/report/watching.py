"""What a report keeps of the rows that a job reads, and the pictures that it draws of them."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from streamscale import plots
from streamscale.drift.distributions import Spread
from streamscale.plots.sampling import SAMPLE_ROWS, Sample
from streamscale.plots.scatter import draw_samples
from streamscale.plots.style import size_for
from streamscale.scalers.functions.numeric import NumericFunction
from streamscale.scalers.robust import RobustScaler
from streamscale.steps.transformer import Transformer
from streamscale.table.categories import python_values
from streamscale.table.table import Table

WIDTH = 11.0  # The width of a picture, in inches.


class _TableSample:
    """Whole rows drawn evenly from a stream: each gets a random key, and the lowest keys stay."""

    def __init__(self) -> None:
        self._random, self._missing_words = np.random.default_rng(0), frozenset[str]()
        self._rows: list[tuple[float, dict[Hashable, Any]]] = []

    def add(self, table: Table) -> None:
        keys = self._random.random(table.n_rows)
        new = np.flatnonzero(keys < (self._rows[-1][0] if len(self._rows) == SAMPLE_ROWS else 1))
        taken = table.take(new := new[np.argsort(keys[new])[:SAMPLE_ROWS]])
        values = zip(*(python_values(taken[name]) for name in taken), strict=True)
        rows = (dict(zip(taken, row, strict=True)) for row in values)
        self._rows += zip(keys[new].tolist(), rows, strict=False)
        self._rows = sorted(self._rows, key=lambda pair: pair[0])[:SAMPLE_ROWS]
        self._missing_words = table.missing_words

    def table(self) -> Table:
        names = dict.fromkeys(name for _, row in self._rows for name in row)
        columns = {name: [row.get(name) for _, row in self._rows] for name in names}
        table = Table.of_columns(columns, len(self._rows))
        table.missing_words = self._missing_words
        return table


class WatchedRows:
    """The quantiles of all numeric columns, and a sample of the training and of the test rows."""

    def __init__(self) -> None:
        self.quantiles, self._numbers = RobustScaler(), (Sample(), Sample())
        self._tables = _TableSample(), _TableSample()

    @property
    def count(self) -> int:
        return self._numbers[0].seen

    def watch(self, chunk: Table, is_test: bool) -> None:
        positions = [p for p in range(chunk.width) if isinstance(chunk.cells(p), np.ndarray)]
        if chunk.names is not None:
            self._tables[is_test].add(chunk)
        block = chunk.numbers(positions if len(positions) < chunk.width else None)
        self._numbers[is_test].add(block)
        if not is_test:
            self.quantiles.partial_fit(block)

    def spread_of(self, name: Hashable) -> Spread | None:
        features = self.quantiles.state.features
        if name not in (names := list(features.labels())):
            return None
        return Spread.of(
            next(self.quantiles.state.statistics()).statistic, names.index(name), features.width
        )

    def boxes(self, scaler: Transformer, names: list[Hashable]) -> Figure:
        """Draw columns before and after scaling. By group, only the sample can be scaled."""
        figure = Figure(size_for(len(names), WIDTH))
        before, after = figure.subplots(1, 2)
        plots.box_plot(self.quantiles, columns=names, ax=before)
        data = self._tables[0].table() if needs_whole_rows(scaler) else self.quantiles
        plots.box_plot(data, scaler, columns=names, ax=after).tick_params(labelleft=False)
        return figure

    def scatter(self, scaler: Transformer, names: list[Hashable]) -> Figure:
        figure, mapping = Figure((WIDTH / 2, 4.0)), scaler.state.function()
        if isinstance(mapping, NumericFunction):
            draw_samples(*self._numbers, mapping, names, figure.subplots())
        else:
            train, test = (sample.table() for sample in self._tables)
            plots.train_test_scatter(train, test, scaler, columns=names, ax=figure.subplots())
        return figure


def needs_whole_rows(scaler: Transformer) -> bool:
    return not isinstance(scaler.state.function(), NumericFunction)
