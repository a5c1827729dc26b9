"""What the pages on fit, train, evaluate and drift say."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from streamscale import plots
from streamscale.drift.base import Comparison
from streamscale.drift.distributions import Spreads
from streamscale.drift.groups import NEW_GROUPS
from streamscale.drift.wording import row_name
from streamscale.jobs.evaluate import target_of
from streamscale.metrics.evaluation import Evaluation
from streamscale.metrics.wording import lines_of
from streamscale.models.scaled_base import ScaledModel
from streamscale.plots.distributions import draw_distributions
from streamscale.plots.sampling import SAMPLE_ROWS, names_in, scaled_by
from streamscale.plots.style import MOST_ROWS, size_for, title_of
from streamscale.report import cells, markup
from streamscale.report.markup import WIDTH, Html, cards, picture, section
from streamscale.report.model import (
    learning_section,
    left_out_section,
    ranked_weights,
    target_in_words,
    weights_section,
)
from streamscale.report.scores import WatchedScores
from streamscale.report.watching import WatchedRows
from streamscale.scalers.numeric import NumericTransformer
from streamscale.scalers.robust import RobustScaler
from streamscale.steps.transformer import Transformer
from streamscale.table.overview import ALL_GROUPS, Overview
from streamscale.wording import counted

if TYPE_CHECKING:
    from streamscale.jobs.train import Training

_MOST_PATHS = 5
_MOST_DISTRIBUTIONS = 6
_BOXES = (
    "A box spans the quartiles, with a line at the median. Whiskers reach the 5th and 95th "
    "percentiles, and dots the extremes."
)


class Report:
    """Makes a `page` of a job's result, and of the `rows` and `scores` that it has watched."""

    def __init__(self, paths: list[str], test_paths: list[str], saved: str | None) -> None:
        self._paths, self._test_paths, self._saved = paths, test_paths, saved
        self.rows, self.scores, self.page = WatchedRows(), WatchedScores(), ""

    @markup.drawing()
    def of_fit(self, scaler: Transformer) -> None:
        facts = {"Data": _listed(self._paths), "Scaler": scaler.describe()}
        if self._saved is not None:
            facts["Continues"] = self._saved
        sections = self._numbers if isinstance(scaler, NumericTransformer) else self._mixed_table
        self.page = markup.page("Scaling report", facts, *sections(scaler))

    def _quantiles_for(self, scaler: Transformer) -> RobustScaler | None:
        """Return the quantiles of the watched rows, if those are just what a scaler has learned."""
        return self.rows.quantiles if self._saved is None and not scaler.checked.forgets else None

    def _numbers(self, scaler: Transformer) -> list[Html]:
        names, learned = names_in(scaler), scaler.state.summary().fields
        spans = learned["max"] - learned["min"]
        figures = {
            "rows read": f"{self.rows.count:,}",
            "columns": f"{len(names):,}",
            "with missing values": f"{np.count_nonzero(learned['missing']):,}",
            "constant or empty": f"{np.count_nonzero(~(spans > 0)):,}",
        }
        remark = "What the scaler has learned."
        statistics = cells.statistics(scaler, names, seen := self._quantiles_for(scaler))
        if seen is None:
            remark += " The pictures instead show every row of this run, and no others."
        if len(names) > MOST_ROWS:
            ranks = np.linspace(0, len(names) - 1, MOST_ROWS).round().astype(int)
            names = [names[index] for index in np.argsort(-spans, kind="stable")[ranks]]
        return [
            cards(figures),
            *self._boxes(scaler, names, "evenly picked from the widest to the narrowest"),
            section("Columns", remark, markup.table("column", names_in(scaler), statistics)),
        ]

    def _mixed_table(self, scaler: Transformer) -> list[Html]:
        function = scaler.state.function()
        numeric, used = scaled_by(function), (*function.needs.named_features, *function.added)
        figures = {
            "rows read": f"{self.rows.count:,}",
            "columns scaled": f"{len(numeric):,}",
            "columns encoded": f"{len(function.needs.categorical):,}",
            "features made": f"{sum(len(function.output_names(name)) for name in used):,}",
        }
        boxes = self._boxes(scaler, numeric, "the first")
        return [cards(figures), *boxes, *cells.summaries(scaler)]

    @markup.drawing()
    def of_training(self, training: "Training") -> None:
        model, scaler = training.model, training.model.scaler_
        facts = {"Data": _listed(self._paths)}
        if self._test_paths:
            facts["Test data"] = _listed(self._test_paths)
        elif training.test_rows:
            facts["Test data"] = training.test_in_words()
        if self._saved is not None:
            facts["Continues"] = self._saved
        figures = _headlines(training, "test ") | {
            "training rows": f"{training.train_rows:,}",
            "features": f"{len(names_in(model.layer_)):,}",
            "epochs": f"{training.epochs:,}",
        }
        weights, more = ranked_weights(model), {}
        numeric = cells.among(weights.names, scaled_by(scaler.state.function()))
        # Only then does each row of the weights have one row of the scaler's summary.
        if is_one_to_one := isinstance(scaler, NumericTransformer) and weights.groups is None:
            more = cells.statistics(scaler, weights.names, self._quantiles_for(scaler))
        scores = [section("Metrics", "No rows were scored; pass --holdout 0.2 or --test FILE.")]
        if training.test_rows:
            scores = self.scores.sections(training)
        self.page = markup.page(
            "Training report",
            facts | _facts_of(model, target_of(model, None)),
            cards(figures),
            *scores,
            weights_section(model, weights, more),
            *left_out_section(training.left_out),
            learning_section(model, is_update=self._saved is not None),
            *self._boxes(scaler, numeric, "with the largest weights"),
            *(self._both_sets(scaler, numeric[:2]) if training.test_rows else ()),
            *(() if is_one_to_one else cells.summaries(scaler)),
        )

    @markup.drawing()
    def of_evaluation(self, model: Any, target: str | None, result: Evaluation) -> None:
        facts = {"Data": _listed(self._paths), "Model": f"{self._saved}"}
        self.page = markup.page(
            "Evaluation report",
            facts | _facts_of(model, target_of(model, target)),
            cards(_headlines(result, "") | {"rows": f"{result.test_rows:,}"}),
            *self.scores.sections(result),
            weights_section(model, ranked_weights(model), {}),
        )

    @markup.drawing()
    def of_drift(self, scaler: Transformer, table: Overview, comparison: Comparison) -> None:
        """`table` has the worst column first."""
        names, count = list(table.names), int(table.fields["drifted"].sum())
        figures = {"columns drifted": f"{count:,} of {len(names):,}"}
        worst = np.fmax.reduce(table.fields["severity"])
        figures["worst severity"] = cells.formatted([worst], ".2f")[0]
        figure = Figure(size_for(min(len(names), MOST_ROWS), WIDTH))
        plots.drift_bars(table.frame(), ax=figure.subplots()).set_title("")
        remark = (
            "Severity is a column's largest change, as a multiple of its limit. The limit is the "
            "threshold or, if larger, the change that chance could cause at these sample sizes."
        )
        if table.groups is not None:
            remark += " Each group's column counts as one."
        remark += _picked(len(names), "with the highest severity")
        parts = [section("Drift by column", remark, picture(figure, "Drift by column"))]
        parts += self._distributions(table, comparison)
        sides = {"training": scaler}
        if self.rows.count:  # Not so if the data was another scaler.
            sides["new"], figures["new rows"] = self.rows.quantiles, f"{self.rows.count:,}"
            numeric = cells.among(names, scaled_by(scaler.state.function()))
            parts += self._boxes(
                scaler, numeric, "with the highest severity", "The new rows, scaled"
            )
        more = {
            f"{side} {key}": cells.statistics(source, names, None)[key]
            for key in (("mean", "std") if isinstance(scaler, NumericTransformer) else ())
            for side, source in sides.items()
        }
        self.page = markup.page(
            f"Drift in {count:,} of {counted(len(names), 'column')}" if count else "No drift",
            {"Data": _listed(self._paths), "Scaler": f"{self._saved}: {scaler.describe()}"},
            cards(figures, alarm="columns drifted" if count else ""),
            *parts,
            cells.drift_section(table, more),
        )

    def _boxes(
        self, scaler: Transformer, names: list[Hashable], how: str, title: str = "Scaling"
    ) -> list[Html]:
        if not names or not self.rows.count:
            return []
        remark = _BOXES + _picked(len(scaled_by(scaler.state.function())), how)
        if scaler.schema.keys and self.rows.count > SAMPLE_ROWS:
            remark += f" The scaled boxes are of {SAMPLE_ROWS:,} rows, drawn at random."
        figure = self.rows.boxes(scaler, names[:MOST_ROWS])
        return [section(title, remark, picture(figure, "Box plots before and after scaling"))]

    def _both_sets(self, scaler: Transformer, names: list[Hashable]) -> list[Html]:
        if len(names) < 2:
            return []
        remark = "Both sets are scaled by the training statistics, so they should overlap."
        drawn = self.rows.scatter(scaler, names)
        return [section("Training and test rows", remark, markup.pair(drawn))]

    def _distributions(self, table: Overview, comparison: Comparison) -> list[Html]:
        found = []
        for row in table.take(range(min(len(table.names), _MOST_DISTRIBUTIONS))).records():
            sides = comparison.distributions(row["name"], group := row.get("group", ALL_GROUPS))
            if isinstance(sides, Spreads) and self.rows.count and group == ALL_GROUPS:
                sides = sides._replace(new=self.rows.spread_of(row["name"]) or sides.new)
            if sides is not None and group != NEW_GROUPS:
                found.append((row_name(row), sides))
        parts = []
        for name, sides in found:
            ax = (figure := Figure((WIDTH / 2, 3.0))).subplots()
            draw_distributions(sides, ax)
            title_of(ax, name, [name for name, _ in found])
            parts.append(picture(figure, f"The old and the new distribution of {name}"))
        remark = "The columns with the highest severity."
        if any(isinstance(sides, Spreads) and sides.old.quantiles is None for _, sides in found):
            remark += (
                " Where the scaler keeps only a mean and a deviation, a band stands for them; "
                "--method robust, quantile and power keep the whole shape."
            )
        return [section("Old and new values", remark, markup.pair(*parts))] if parts else []


def _headlines(result: Evaluation, prefix: str) -> dict[str, str]:
    """Return the first metric beside its baseline, and the next two."""
    if not (lines := lines_of(result)):
        return {}
    first, *others = lines[:3]
    figures = {prefix + first.name: first.value, f"baseline {first.name}": first.baseline}
    return figures | {prefix + line.name: line.value for line in others}


def _facts_of(model: Any, target: str) -> dict[str, str]:
    facts = {"Target": target_in_words(model, target)}
    if isinstance(model, ScaledModel):
        return facts | {"Scaler": model.scaler_.describe(), "Layer": model.layer_.describe()}
    return facts | {"Layer": model.describe()}


def _picked(total: int, how: str) -> str:
    return f" Of {total:,} columns, these are {MOST_ROWS} {how}." if total > MOST_ROWS else ""


def _listed(paths: list[str]) -> str:
    shown = ", ".join("standard input" if path == "-" else path for path in paths[:_MOST_PATHS])
    return shown if len(paths) <= _MOST_PATHS else f"{shown} and {len(paths) - _MOST_PATHS:,} more"
