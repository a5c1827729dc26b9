"""What the pages on fit, train and drift say."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from streamscale import plots
from streamscale.estimator import describe
from streamscale.files.wording import counted
from streamscale.inputs.overview import Overview
from streamscale.plots.sampling import SAMPLE_ROWS, names_in, scaled_by
from streamscale.plots.style import MOST_ROWS, size_for
from streamscale.report import cells, markup
from streamscale.report.markup import Html, cards, number, picture, section
from streamscale.report.watching import WIDTH, WatchedRows, needs_whole_rows
from streamscale.transformers.base import Transformer
from streamscale.transformers.state import forgets, mapping_of, summary_of

if TYPE_CHECKING:
    from streamscale.jobs.train import Training

_MOST_PATHS = 5
_BOXES = (
    "A box spans the quartiles, with a line at the median. Whiskers reach the 5th and 95th "
    "percentiles, and dots the extremes."
)


class Report:
    """Makes a `page` of a job's result, and of the `rows` that it has watched."""

    def __init__(self, paths: list[str], test_paths: list[str], saved: str | None) -> None:
        self._paths, self._test_paths, self._saved = paths, test_paths, saved
        self.rows, self.page = WatchedRows(), ""

    @markup.drawing()
    def of_fit(self, scaler: Transformer) -> None:
        facts = {"Data": _listed(self._paths), "Scaler": describe(scaler)}
        if self._saved is not None:
            facts["Continues"] = self._saved
        parts = self._mixed_table(scaler) if needs_whole_rows(scaler) else self._numbers(scaler)
        self.page = markup.page("Scaling report", facts, *parts)

    def _numbers(self, scaler: Transformer) -> list[Html]:
        names, learned = names_in(scaler), summary_of(scaler).fields
        spans = learned["max"] - learned["min"]
        figures = {
            "rows read": f"{self.rows.count:,}",
            "columns": f"{len(names):,}",
            "with missing values": f"{np.count_nonzero(learned['missing']):,}",
            "constant or empty": f"{np.count_nonzero(~(spans > 0)):,}",
        }
        remark = "What the scaler has learned."
        has_same_rows = self._saved is None and not forgets(scaler)
        statistics = cells.statistics(scaler, names, self.rows.quantiles if has_same_rows else None)
        if not has_same_rows:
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
        mapping = mapping_of(scaler)
        numeric, used = scaled_by(mapping), mapping.needs.named_features
        figures = {
            "rows read": f"{self.rows.count:,}",
            "columns scaled": f"{len(numeric):,}",
            "columns encoded": f"{len(mapping.needs.categorical):,}",
            "features made": f"{sum(len(mapping.output_names(name)) for name in used):,}",
        }
        return [
            cards(figures),
            *self._boxes(scaler, numeric, "the first"),
            *cells.summaries(scaler),
        ]

    @markup.drawing()
    def of_training(self, training: "Training", target: str) -> None:
        model, scaler = training.model, training.model.scaler_
        names, (negative, positive) = names_in(model.layer_), model.classes_.tolist()
        order = np.argsort(-abs(model.w), kind="stable")
        ranked = [names[index] for index in order]
        facts = {"Data": _listed(self._paths)}
        if self._test_paths:
            facts["Test data"] = _listed(self._test_paths)
        facts |= {
            "Target": f"{target}: {positive} against {negative}",
            "Scaler": describe(scaler),
            "Layer": repr(model.layer_),
        }
        figures = {
            "training rows": f"{training.train_rows:,}",
            "features": f"{len(names):,}",
            "epochs": f"{training.epochs:,}",
            "last training loss": f"{training.losses[-1]:.4f}",
        }
        if training.confusion is not None:
            accuracy, loss = f"{training.accuracy:.2%}", f"{training.log_loss:.4f}"
            figures = {"test accuracy": accuracy, "test log loss": loss} | figures
        columns = {"weight": [number(weight) for weight in model.w[order]]}
        numeric = cells.among(ranked, scaled_by(mapping_of(scaler)))
        if not (is_mixed := needs_whole_rows(scaler)):
            seen = None if forgets(scaler) else self.rows.quantiles
            columns |= cells.statistics(scaler, ranked, seen)
        self.page = markup.page(
            "Training report",
            facts,
            cards(figures),
            _learning(model),
            self._testing(training, numeric[:2]),
            *self._boxes(scaler, numeric, "with the largest weights"),
            section(
                "Features",
                f"The largest weights first. They apply to scaled values, and a positive one "
                f"speaks for {positive}. The bias is {number(model.b)}.",
                markup.table("feature", ranked, columns),
            ),
            *(cells.summaries(scaler) if is_mixed else ()),
        )

    @markup.drawing()
    def of_drift(self, scaler: Transformer, table: Overview) -> None:
        """`table` has the worst column first."""
        names, count = list(table.names), int(table.fields["drifted"].sum())
        figures = {"columns drifted": f"{count:,} of {len(names):,}"}
        worst = np.fmax.reduce(table.fields["severity"])
        figures["worst severity"] = cells.formatted([worst], ".2f")[0]
        figure = Figure(size_for(min(len(names), MOST_ROWS), WIDTH))
        plots.drift_bars(table.frame(), ax=figure.subplots()).set_title("")
        remark = (
            "Severity is the largest share of a limit that a column uses. A limit is its "
            "threshold, or what chance could do to samples of these sizes, whichever is larger."
        )
        remark += " Each group's column counts as one." * (table.groups is not None)
        remark += _picked(len(names), "with the highest severity")
        parts = [section("Drift by column", remark, picture(figure, "Drift by column"))]
        sides = {"training": scaler}
        if self.rows.count:  # Not so if the data was another scaler.
            sides["new"], figures["new rows"] = self.rows.quantiles, f"{self.rows.count:,}"
            numeric = cells.among(names, scaled_by(mapping_of(scaler)))
            parts += self._boxes(
                scaler, numeric, "with the highest severity", "The new rows, scaled"
            )
        more = {
            f"{side} {key}": cells.statistics(source, names, None)[key]
            for key in (() if needs_whole_rows(scaler) else ("mean", "std"))
            for side, source in sides.items()
        }
        self.page = markup.page(
            f"Drift in {count:,} of {counted(len(names), 'column')}" if count else "No drift",
            {"Data": _listed(self._paths), "Scaler": f"{self._saved}: {describe(scaler)}"},
            cards(figures, alarm="columns drifted" if count else ""),
            *parts,
            cells.drift_section(table, more),
        )

    def _boxes(
        self, scaler: Transformer, names: list[Hashable], how: str, title: str = "Scaling"
    ) -> list[Html]:
        if not names:
            return []
        remark = _BOXES + _picked(len(scaled_by(mapping_of(scaler))), how)
        if needs_whole_rows(scaler) and self.rows.count > SAMPLE_ROWS:
            remark += f" The scaled boxes are of {SAMPLE_ROWS:,} rows, drawn at random."
        figure = self.rows.boxes(scaler, names[:MOST_ROWS])
        return [section(title, remark, picture(figure, "Box plots before and after scaling"))]

    def _testing(self, training: "Training", names: list[Hashable]) -> Html:
        if training.confusion is None:
            return section("Test", "No rows were scored; pass --holdout 0.2 or --test FILE.")
        classes = training.model.classes_.tolist()
        columns = {
            f"predicted {label}": [f"{row[index]:,}" for row in training.confusion]
            for index, label in enumerate(classes)
        }
        parts = [markup.table("", [f"actual {label}" for label in classes], columns)]
        remark = f"Scored on {counted(training.test_rows, 'row')}."
        if len(names) == 2:
            figure = self.rows.scatter(training.model.scaler_, names)
            parts.insert(0, picture(figure, "Training and test rows"))
            remark += " Both sets are scaled by the training statistics, so they should overlap."
        return section("Test", remark, markup.element("div", *parts, kind="pair"))


def _learning(model: Any) -> Html:
    loss, path = (Figure((WIDTH / 2, 3.8)) for _ in range(2))
    plots.loss_curve(model, ax=loss.subplots()).set_xlabel("epoch")
    parts, remark = [picture(loss, "Training loss")], "The loss of each epoch"
    if len(model.w) > 1:
        plots.weight_path(model, ax=path.subplots())
        parts.append(picture(path, "The path of two weights"))
        remark += ", and how the two largest weights got where they are"
    return section("Learning", f"{remark}.", markup.element("div", *parts, kind="pair"))


def _picked(total: int, how: str) -> str:
    return f" Of {total:,} columns, these are {MOST_ROWS} {how}." if total > MOST_ROWS else ""


def _listed(paths: list[str]) -> str:
    shown = ", ".join("standard input" if path == "-" else path for path in paths[:_MOST_PATHS])
    return shown if len(paths) <= _MOST_PATHS else f"{shown} and {len(paths) - _MOST_PATHS:,} more"
