"""What the pages on fit, train and drift say."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from streamscale import plots
from streamscale.estimator import describe
from streamscale.files.wording import counted
from streamscale.inputs.block import Block, Names
from streamscale.plots.sampling import Sample, names_in, positions
from streamscale.plots.scatter import draw_samples
from streamscale.plots.style import MOST_ROWS, size_for
from streamscale.report import markup
from streamscale.report.markup import Html, cards, number, picture, section
from streamscale.scalers.base import Scaler, summary_of
from streamscale.scalers.robust import RobustScaler, quantiles_of
from streamscale.transformers.state import forgets, mapping_of

if TYPE_CHECKING:
    import pandas as pd

    from streamscale.jobs.train import Training

_WIDTH = 11.0  # The width of a picture, in inches.
_MOST_PATHS = 5
_BOXES = (
    "A box spans the quartiles, with a line at the median. Whiskers reach the 5th and 95th "
    "percentiles, and dots the extremes."
)


class Report:
    """Keeps the quantiles and a sample of the rows that it is shown, then makes its `page`."""

    def __init__(self, paths: list[str], test_paths: list[str], saved: str | None) -> None:
        self._paths, self._test_paths, self._saved = paths, test_paths, saved
        self._seen, self._train, self._test = RobustScaler(), Sample(), Sample()
        self.page = ""

    def watch(self, block: Block, is_test: bool) -> None:
        (self._test if is_test else self._train).add(block)
        if not is_test:
            self._seen.partial_fit(block)

    @markup.drawing()
    def of_fit(self, scaler: Scaler) -> None:
        names, spans = names_in(scaler), scaler.data_max_ - scaler.data_min_
        facts = {"Data": _listed(self._paths), "Scaler": describe(scaler)}
        figures = {
            "rows read": f"{self._train.seen:,}",
            "columns": f"{len(names):,}",
            "with missing values": f"{np.count_nonzero(scaler.n_missing_):,}",
            "constant or empty": f"{np.count_nonzero(~(spans > 0)):,}",
        }
        remark = "What the scaler has learned."
        if self._saved is not None:
            facts["Continues"] = self._saved
        has_same_rows = self._saved is None and not forgets(scaler)
        statistics = _statistics(scaler, names, self._seen if has_same_rows else None)
        if not has_same_rows:
            remark += " The pictures instead show every row of this run, and no others."
        if len(names) > MOST_ROWS:
            ranks = np.linspace(0, len(names) - 1, MOST_ROWS).round().astype(int)
            names = [names[index] for index in np.argsort(-spans, kind="stable")[ranks]]
        self.page = markup.page(
            "Scaling report",
            facts,
            cards(figures),
            self._boxes(scaler, names, "evenly picked from the widest to the narrowest"),
            section("Columns", remark, markup.table("column", names_in(scaler), statistics)),
        )

    @markup.drawing()
    def of_training(self, training: "Training", target: str) -> None:
        model, scaler = training.model, training.model.scaler_
        names, (negative, positive) = names_in(model), model.classes_.tolist()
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
        columns |= _statistics(scaler, ranked, None if forgets(scaler) else self._seen)
        self.page = markup.page(
            "Training report",
            facts,
            cards(figures),
            _learning(model),
            self._testing(training, ranked[:2]),
            self._boxes(scaler, ranked[:MOST_ROWS], "with the largest weights"),
            section(
                "Features",
                f"The largest weights first. They apply to scaled values, and a positive one "
                f"speaks for {positive}. The bias is {number(model.b)}.",
                markup.table("feature", ranked, columns),
            ),
        )

    @markup.drawing()
    def of_drift(self, scaler: Scaler, table: "pd.DataFrame") -> None:
        """`table` has the worst column first."""
        names, count = list(table.index), int(table["drifted"].sum())
        figures = {"columns drifted": f"{count:,} of {len(names):,}"}
        figures["worst severity"] = _formatted([table["severity"].max()], ".2f")[0]
        figure = Figure(size_for(min(len(names), MOST_ROWS), _WIDTH))
        plots.drift_bars(table, ax=figure.subplots()).set_title("")
        remark = (
            "Severity is the largest share of a limit that a column uses. A limit is its "
            "threshold, or what chance could do to samples of these sizes, whichever is larger."
        )
        remark += _picked(len(names), "with the highest severity")
        parts = [section("Drift by column", remark, picture(figure, "Drift by column"))]
        columns = {
            "drifted": ["yes" if drifted else "no" for drifted in table["drifted"]],
            "severity": _formatted(table["severity"], ".2f"),
            "shift": _formatted(table["shift"], "+z.2f"),
            "spread ratio": _formatted(table["spread_ratio"], ".2f"),
            "outside": _formatted(table["outside"], ".1%"),
            "missing change": _formatted(table["missing_change"], "+z.1%"),
            "count": [number(size) for size in table["count"]],
        }
        sides = {"training": scaler}
        if self._train.seen:  # Not so if the data was another scaler.
            sides["new"], figures["new rows"] = self._seen, f"{self._train.seen:,}"
            how = "with the highest severity"
            parts.append(self._boxes(scaler, names[:MOST_ROWS], how, "The new rows, scaled"))
        for key in ("mean", "std"):
            for side, source in sides.items():
                columns[f"{side} {key}"] = _statistics(source, names, None)[key]
        remark = (
            "The worst first. The shift of the mean is in training deviations, the spread ratio is "
            "new over training, and outside is the share of values beyond the training range."
        )
        self.page = markup.page(
            f"Drift in {count:,} of {counted(len(names), 'column')}" if count else "No drift",
            {"Data": _listed(self._paths), "Scaler": f"{self._saved}: {describe(scaler)}"},
            cards(figures, alarm="columns drifted" if count else ""),
            *parts,
            section("Columns", remark, markup.table("column", names, columns, [*table["drifted"]])),
        )

    def _boxes(
        self, scaler: Scaler, names: list[Hashable], how: str, title: str = "Scaling"
    ) -> Html:
        figure = Figure(size_for(len(names), _WIDTH))
        before, after = figure.subplots(1, 2)
        plots.box_plot(self._seen, columns=names, ax=before)
        plots.box_plot(self._seen, scaler, columns=names, ax=after).tick_params(labelleft=False)
        remark = _BOXES + _picked(scaler.n_features_in_, how)
        return section(title, remark, picture(figure, "Box plots before and after scaling"))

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
            figure, mapping = Figure((_WIDTH / 2, 4.0)), mapping_of(training.model.scaler_)
            draw_samples(self._train, self._test, mapping, names, figure.subplots())
            parts.insert(0, picture(figure, "Training and test rows"))
            remark += " Both sets are scaled by the training statistics, so they should overlap."
        return section("Test", remark, markup.element("div", *parts, kind="pair"))


def _learning(model: Any) -> Html:
    loss, path = (Figure((_WIDTH / 2, 3.8)) for _ in range(2))
    plots.loss_curve(model, ax=loss.subplots()).set_xlabel("epoch")
    parts, remark = [picture(loss, "Training loss")], "The loss of each epoch"
    if len(model.w) > 1:
        plots.weight_path(model, ax=path.subplots())
        parts.append(picture(path, "The path of two weights"))
        remark += ", and how the two largest weights got where they are"
    return section("Learning", f"{remark}.", markup.element("div", *parts, kind="pair"))


def _statistics(scaler: Scaler, names: Names, seen: RobustScaler | None) -> dict[str, list[str]]:
    """Return the cells of a scaler's summary, with quartiles if `seen` learned the same rows."""
    slots = positions(names, names_in(scaler), "the scaler never learned")
    fields: dict[str, Any] = {key: values[slots] for key, values in summary_of(scaler).items()}
    if seen is not None:
        slots = positions(names, names_in(seen), "the data has no")
        first, median, third = quantiles_of(seen, (0.25, 0.5, 0.75))[:, slots]
        fields.pop("median", None)
        last = {key: fields.pop(key) for key in ("max", "iqr") if key in fields}
        fields |= {"25%": first, "median": median, "75%": third} | last
    plain = ("count", "missing", "std", "iqr")
    return {
        key: list(map(number, values) if key in plain else map(number, values, fields["std"]))
        for key, values in fields.items()
    }


def _formatted(values: Iterable[float], spec: str) -> list[str]:
    return [format(value, spec) if abs(value) < 1e4 else number(value) for value in values]


def _picked(total: int, how: str) -> str:
    return f" Of {total:,} columns, these are {MOST_ROWS} {how}." if total > MOST_ROWS else ""


def _listed(paths: list[str]) -> str:
    shown = ", ".join("standard input" if path == "-" else path for path in paths[:_MOST_PATHS])
    return shown if len(paths) <= _MOST_PATHS else f"{shown} and {len(paths) - _MOST_PATHS:,} more"
