"""What is drawn is read back from the Axes, and held against NumPy on the whole data."""

import io
import subprocess
import sys
import tracemalloc

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import sparse

import streamscale as ss
from streamscale import plots

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(RANDOM.lognormal(size=(300, 3)) * [1, 3, 9], columns=["a", "b", "c"])
LABELS = ROWS["c"] - 3 * ROWS["b"] > 0
PERCENTILES = [0, 5, 25, 50, 75, 95, 100]


def axes():
    return Figure((9, 9), layout="constrained").subplots()


def marks(ax):
    """Return the seven percentiles of the boxes, with a column for each box."""
    extremes, whiskers, medians = (np.array(c.get_segments())[:, :, 0].T for c in ax.collections)
    first, third = np.array([bar.get_bbox().intervalx for bar in ax.containers[0]]).T
    return np.array([extremes[0], whiskers[0], first, medians[0], third, whiskers[1], extremes[1]])


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def notes(ax):
    return [(text.get_text().strip(), text.xy[1]) for text in ax.texts]


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="png", dpi=40)


@pytest.fixture(scope="module")
def model():
    return ss.ScaledClassifier().fit(ROWS, LABELS, epochs=3)


@pytest.mark.parametrize("name", plots.__all__)
def test_a_plot_returns_the_axes_given_or_else_new_ones(name, model):
    arguments = {
        "box_plot": [ROWS],
        "train_test_scatter": [ROWS, ROWS],
        "drift_bars": [model.scaler_.drift(ROWS)],
    }.get(name, [model])
    draw, ax = getattr(plots, name), axes()
    assert draw(*arguments, ax=ax) is ax
    assert ax.has_data()
    assert not pyplot.get_fignums()
    new = draw(*arguments)
    assert new is pyplot.gca()
    render(new)
    pyplot.close()


@pytest.mark.parametrize(
    "form",
    [
        lambda: ROWS,
        ROWS.to_numpy,
        lambda: pl.from_pandas(ROWS),
        lambda: ROWS.to_dict("records"),
        lambda: sparse.csr_array(ROWS.to_numpy()),
        lambda: (ROWS[start : start + 70] for start in range(0, 400, 70)),
        lambda: [ROWS[:9], ROWS[9:][["c", "a", "b"]]],
        lambda: ss.RobustScaler().fit(ROWS),
    ],
    ids=["pandas", "array", "polars", "dicts", "sparse", "stream", "reordered", "robust"],
)
def test_boxes_show_the_percentiles_of_any_form_of_data(form, model):
    raw = plots.box_plot(form(), ax=axes())
    assert marks(raw) == pytest.approx(np.percentile(ROWS, PERCENTILES, axis=0))
    scaled, z = plots.box_plot(form(), model, ax=axes()), (ROWS - ROWS.mean()) / ROWS.std(ddof=0)
    assert marks(scaled) == pytest.approx(np.percentile(z, PERCENTILES, axis=0))
    assert names(scaled) == ["a", "b", "c"]


def test_boxes_use_the_scalers_statistics_and_columns_and_not_the_datas():
    scaler = ss.MaxAbsScaler(columns=["c", "a"]).fit(ROWS)
    ax = plots.box_plot((2 * ROWS).assign(text="no number"), scaler, ax=axes())
    assert names(ax) == ["c", "a"]
    assert marks(ax)[-1] == pytest.approx([2, 2])


def test_constant_and_empty_columns_are_named_as_such_even_when_imputed():
    rows = ROWS.assign(b=7.0, c=np.nan)
    for scaler in (None, ss.StandardScaler(impute=True).fit(ROWS)):
        ax = plots.box_plot(rows, scaler, ax=axes())
        assert notes(ax) == [("constant", 1), ("no values", 2)]
        render(ax)


@pytest.mark.parametrize(
    ("rows", "scale"),
    [
        (ROWS, "linear"),
        (ROWS + 1.7e9, "linear"),
        (ROWS.assign(c=ROWS["c"] + 1e15), "symlog"),
        (ROWS.assign(b=ROWS["b"] * 1e-200, c=-1.7e308), "symlog"),
    ],
)
def test_the_axis_is_logarithmic_only_where_that_helps(rows, scale):
    ax = plots.box_plot(rows, ax=axes())
    assert ax.get_xscale() == scale
    assert ("logarithmic" in ax.get_xlabel()) == (scale == "symlog")
    render(ax)


def test_of_many_columns_40_are_drawn_unless_others_are_chosen():
    rows = RANDOM.normal(size=(50, 500))
    ax = plots.box_plot(rows, ax=axes())
    assert len(names(ax)) == 40
    assert "40 of 500" in ax.get_title()
    ax = plots.box_plot(rows, columns=range(499, 449, -1), ax=axes())
    assert marks(ax)[3] == pytest.approx(np.median(rows, axis=0)[:449:-1])


def test_a_scatter_scales_both_sets_by_the_training_statistics():
    train, test = ROWS[:200], ROWS[200:] + 50
    scaler = ss.StandardScaler().fit(train)
    ax = plots.train_test_scatter(train, test, scaler, columns=["c", "a"], ax=axes())
    for cloud, rows in zip(ax.collections, (train, test), strict=True):
        expected = ((rows - train.mean()) / train.std(ddof=0))[["c", "a"]].sort_values("c")
        assert np.array(sorted(cloud.get_offsets().tolist())) == pytest.approx(expected.to_numpy())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c, scaled", "a, scaled")


def test_a_scatter_samples_a_long_stream_evenly_and_in_bounded_memory():
    stream = (np.arange(i, i + 10_000.0).repeat(2).reshape(-1, 2) for i in range(0, 10**6, 10_000))
    ax = axes()
    tracemalloc.start()
    plots.train_test_scatter(stream, [[0, 0]], ax=ax)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6  # The rows take 16e6 bytes.
    counts, _ = np.histogram(ax.collections[0].get_offsets()[:, 0], 5, (0, 10**6))
    assert counts.sum() == 1000
    assert counts.min() > 150
    assert ax.get_legend().get_texts()[0].get_text() == "training rows (1,000 of 1,000,000)"


def test_a_path_runs_through_the_history_and_marks_its_end(model):
    ax = plots.weight_path(model, columns=["c", "a"], ax=axes())
    path, start, end = ax.lines
    assert path.get_xydata().tolist() == model.w_history[:, [2, 0]].tolist()
    assert start.get_xydata().tolist() == [[0, 0]]
    assert (end.get_marker(), end.get_xydata().tolist()) == ("*", [model.w[[2, 0]].tolist()])
    default = plots.weight_path(model, ax=axes())
    assert {default.get_xlabel(), default.get_ylabel()} == {"weight of b", "weight of c"}


def test_a_thinned_loss_curve_still_counts_learning_calls():
    layer = ss.SingleLayer()
    for index in range(2501):
        layer.learn_one({"x": index % 2 - 0.5}, index % 2)
    (line,) = plots.loss_curve(layer, ax=axes()).lines
    assert line.get_xdata().tolist() == [*range(4, 2501, 4), 2501]
    assert line.get_ydata().tolist() == layer.losses


def test_a_second_curve_fits_on_the_axes_and_labels_stay_text(model):
    ax = plots.loss_curve(model, label="_first", ax=axes())
    wild = ss.SingleLayer(optimizer="sgd", learning_rate=9).fit(ROWS, ROWS.index % 2, epochs=2)
    plots.loss_curve(wild, label=r"$\oops$", ax=ax)
    assert ax.get_ylim()[1] > max(wild.losses) > 2 * max(model.losses)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_first", r"$\oops$"]
    render(ax)


def test_drift_bars_put_the_worst_first_and_colour_those_that_drifted(model):
    table = model.scaler_.drift(ROWS.assign(b=ROWS["b"] * 3))
    ax = plots.drift_bars(table, ax=axes())
    worst, *others = ax.containers[0]
    assert names(ax)[0] == "b"
    assert worst.get_width() == table.loc["b", "severity"]
    assert worst.get_facecolor() != others[0].get_facecolor() == others[1].get_facecolor()
    assert "spread \N{MULTIPLICATION SIGN}3.00" in notes(ax)[0][0]
    assert ax.get_title() == "Drift in 1 of 3 columns"


def test_drift_bars_bear_infinite_and_unknown_severities(model):
    table = model.scaler_.drift(ROWS).assign(severity=[np.nan, 5e4, np.inf])
    ax = plots.drift_bars(table, ax=axes())
    assert names(ax) == ["c", "b", "a"]
    assert [bar.get_width() for bar in ax.containers[0]] == pytest.approx(
        [ax.get_xlim()[1], 5e4, 0]
    )
    assert ("off the scale: inf", 0) in notes(ax)
    render(ax)


def test_names_stay_text_in_every_plot():
    odd = {r"$\frac{$": r"$\frac{$", "_a\x00\n": r"_a\x00\n", ("t", 1): "('t', 1)"}
    rows = [dict(zip(odd, row, strict=True)) for row in ROWS.to_numpy()]
    model, pair = ss.ScaledClassifier().fit(rows, LABELS, epochs=1), list(odd)[:2]
    for ax in plots.box_plot(rows, ax=axes()), plots.drift_bars(model.scaler_.drift(rows)):
        assert set(names(ax)) == set(odd.values())
        render(ax)
    for ax in plots.train_test_scatter(rows, rows), plots.weight_path(model, columns=pair):
        assert ax.get_xlabel().endswith(r"$\frac{$")
        render(ax)
    pyplot.close("all")


def test_a_character_is_drawn_in_a_font_that_has_it_or_else_as_an_escape():
    # Of matplotlib's own fonts, STIX has the script g, and none has the CJK.
    ax = plots.box_plot(ROWS.set_axis(["\N{SCRIPT SMALL G}", "温度", "é"], axis=1), ax=axes())
    assert names(ax)[::2] == ["\N{SCRIPT SMALL G}", "é"]
    assert names(ax)[1] in ("温度", r"\u6e29\u5ea6")
    render(ax)  # A missing glyph would warn.


@pytest.mark.parametrize(
    "pattern", ["{}" + "x" * 90, "x" * 20 + "{}" + "y" * 70, "x" * 40 + "{}y" * 20]
)
def test_long_names_are_shortened_and_still_differ(pattern):
    rows = ROWS.rename(columns=lambda name: pattern.replace("{}", name, 1))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        labels = names(plots.box_plot(rows, ax=axes()))
    assert max(map(len, labels)) <= 32
    assert [name in label for name, label in zip("abc", labels, strict=True)] == [True] * 3


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda m: plots.box_plot(iter([])), ss.DataError, "is empty"),
        (lambda m: plots.box_plot(ROWS, columns=["a", "z"]), ss.DataError, "has no 'z'"),
        (lambda m: plots.box_plot(ROWS, m, columns=["z"]), ss.DataError, "never learned 'z'"),
        (lambda m: plots.box_plot(ROWS.assign(b="x")), ss.DataError, "column 'b'"),
        (lambda m: plots.box_plot(np.ones((2, 2)), m), ss.DataError, "expecting 3 features"),
        (lambda m: plots.box_plot(m.scaler_), ss.SettingsError, "keeps no quantiles"),
        (lambda m: plots.box_plot(ROWS, ss.MinMaxScaler()), ss.NotFittedError, "MinMaxScaler"),
        (lambda m: plots.box_plot(ROWS, ax=[axes()]), ss.SettingsError, "one matplotlib Axes"),
        (lambda m: plots.train_test_scatter(ROWS, ROWS[:0]), ss.DataError, "no test rows"),
        (lambda m: plots.train_test_scatter(ROWS, ROWS[["a"]]), ss.DataError, "has no 'b'"),
        (lambda m: plots.train_test_scatter([[1]], [[1]]), ss.DataError, "two columns"),
        (lambda m: plots.weight_path(m, columns=["a"]), ss.SettingsError, "two names"),
        (lambda m: plots.weight_path(m, columns=["a", "z"]), ss.DataError, "never learned 'z'"),
        (lambda m: plots.loss_curve(ss.SingleLayer()), ss.NotFittedError, "SingleLayer"),
        (lambda m: plots.loss_curve(m.losses), ss.SettingsError, "got list"),
        (lambda m: plots.drift_bars(ROWS), ss.SettingsError, r"scaler\.drift"),
    ],
)
def test_a_wrong_argument_is_named_and_leaves_no_figure_behind(call, error, words, model):
    with pytest.raises(error, match=words):
        call(model)
    assert not pyplot.get_fignums()


def test_without_matplotlib_the_import_names_the_extra():
    script = "import sys; sys.modules['matplotlib'] = None; import streamscale.plots"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[plot]"' in result.stderr


def test_an_array_is_in_the_order_of_the_model_not_of_its_scaler():
    model = ss.ScaledClassifier(ss.StandardScaler(columns=["c", "a"])).fit(ROWS, LABELS, epochs=1)
    scaled = ((ROWS - ROWS.mean()) / ROWS.std(ddof=0))[["c", "a"]]
    ax = plots.box_plot(ROWS[list(model.feature_names_in_)].to_numpy(), model, ax=axes())
    np.testing.assert_allclose(marks(ax), np.percentile(scaled, PERCENTILES, axis=0))
