"""What a report keeps of the rows that a job reads, and the pictures that it draws of them."""

from collections.abc import Hashable

import numpy as np
from matplotlib.figure import Figure

from streamscale import plots
from streamscale.drift.distributions import Spread
from streamscale.plots.sampling import RowSample
from streamscale.plots.scatter import draw_samples
from streamscale.plots.style import size_for
from streamscale.report.markup import WIDTH, Html, drawn
from streamscale.scalers.robust import RobustScaler
from streamscale.steps.transformer import Transformer
from streamscale.table.features import Features
from streamscale.table.table import Table


class WatchedRows:
    """The quantiles of all numeric columns, and a sample of the training and of the test rows."""

    def __init__(self) -> None:
        self.quantiles, self._samples = RobustScaler(), (RowSample(), RowSample())

    @property
    def count(self) -> int:
        return self._samples[0].seen

    def watch(self, chunk: Table, is_test: bool) -> None:
        self._samples[is_test].add(chunk.named_as(Features(), "the report"))
        if not is_test:
            numeric = [at for at in range(chunk.width) if isinstance(chunk.cells(at), np.ndarray)]
            self.quantiles.partial_fit(
                chunk.numbers(numeric if len(numeric) < chunk.width else None)
            )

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
        data = self._samples[0].table() if scaler.schema.keys else self.quantiles
        plots.box_plot(data, scaler, columns=names, ax=after).tick_params(labelleft=False)
        return figure

    def scatter(self, scaler: Transformer, names: list[Hashable]) -> Html:
        data = *self._samples, scaler.state.function(), names
        return drawn("Training and test rows", (WIDTH / 2, 4.0), draw_samples, *data)
