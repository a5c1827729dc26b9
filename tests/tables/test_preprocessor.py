"""What is particular to `Preprocessor`: which column goes where."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import streamscale as ss
from tests.kinds import NUMBERS, assert_same, table

WHOLE = table(100).assign(
    id=[f"c{row}" for row in range(100)],
    day=pd.date_range("2031-01-01", periods=100),
    written_day="2031-01-05",
    month=pd.period_range("2031-01", periods=100, freq="M"),
    vip=np.arange(100) % 3 == 0,
    churned=np.arange(100) % 2,
)


def test_the_summary_says_what_became_of_each_column_and_why():
    steps = [ss.PowerTransformer(columns=["income"])]
    prep = ss.Preprocessor(steps, exclude=["churned"]).fit(WHOLE)
    summary = prep.summary()
    assert summary.index.tolist() == list(WHOLE)
    expected = {
        "town": ("OneHotEncoder", "text"),
        "income": ("PowerTransformer", "chosen by name"),
        "heat": ("StandardScaler", "numbers"),
        "vip": ("OneHotEncoder", "booleans"),
        "id": ("passthrough", "hardly repeats"),
        "day": ("passthrough", "dates"),
        "written_day": ("passthrough", "dates"),
        "month": ("passthrough", "dates"),
        "churned": ("passthrough", "excluded"),
    }
    result = prep.transform(WHOLE)
    for name, (method, reason) in expected.items():
        assert summary.loc[name, "method"] == method
        assert reason in summary.loc[name, "reason"]
        assert summary.loc[name, "is_feature"] == (method != "passthrough")
        assert method != "passthrough" or result[name].equals(WHOLE[name])
    assert summary["outputs"].sum() == result.shape[1]


@pytest.mark.parametrize("day", ["5/1/31", "05.01.2031", "5 Jan 2031", "January 5, 2031 10:00"])
def test_written_dates_pass_through(day):
    rows = [{"day": day, "x": 1}] * 3
    assert ss.Preprocessor().fit_transform(rows) == [{"day": day, "x": 0}] * 3


def test_whether_text_is_ids_does_not_depend_on_chunks():
    frame = pd.DataFrame({"late": [*map("v{}".format, range(30))] * 4, "x": 1.0})
    prep = ss.Preprocessor().fit(frame[:30])
    assert prep.summary().loc["late", "method"] == "passthrough"
    assert_same(prep.partial_fit(frame[30:]).transform(frame), prep.clone().fit_transform(frame))
    assert prep.summary().loc["late", "outputs"] == 30


def test_a_sparse_result_is_a_column_transformers():
    frame = WHOLE.dropna()[["income", "heat", "town", "plan", "id"]]
    theirs = make_column_transformer(
        (preprocessing.StandardScaler(), NUMBERS),
        (preprocessing.OneHotEncoder(), ["town", "plan"]),
        sparse_threshold=0,
    )
    prep = ss.Preprocessor(categorical=ss.OneHotEncoder(sparse_output=True))
    matrix = prep.fit_transform(frame)
    assert_allclose(matrix.toarray(), theirs.fit_transform(frame), atol=1e-13)
    assert len(prep.get_feature_names_out()) == matrix.shape[1]


@pytest.mark.parametrize(("setting", "name"), [("numeric", "heat"), ("categorical", "town")])
def test_either_kind_may_pass_through(setting, name):
    result = ss.Preprocessor(**{setting: "passthrough"}).fit_transform(table())
    assert result[name].equals(table()[name])
    assert not result.equals(table())


def test_a_frozen_step_is_used_as_it_is_and_any_other_is_not_touched():
    frozen = ss.StandardScaler().fit([{"heat": 0}, {"heat": 4}]).freeze()
    thawed = ss.MinMaxScaler(columns=["income"])
    prep = ss.from_dict(ss.Preprocessor([frozen, thawed]).fit(table()).to_dict())
    assert prep.transform_one({"heat": 8})["heat"] == 3
    assert thawed.to_dict() == ss.MinMaxScaler(columns=["income"]).to_dict()
    assert prep.steps_[1].data_max_ == table()["income"].max()


def test_text_in_a_column_of_numbers_is_an_error_whose_remedy_works():
    rows = [{"area": 8010}, {"area": "A-4020"}]
    with pytest.raises(ss.DataError, match=r"column 'area', row 1.*name it in an encoder"):
        ss.Preprocessor().fit(rows)
    prep = ss.Preprocessor([ss.OneHotEncoder(columns=["area"])]).fit(rows)
    assert prep.get_feature_names_out().tolist() == ["area=8010", "area=A-4020"]


def test_parts_that_disagree_on_a_columns_kind_do_not_merge():
    with pytest.raises(ss.DataError, match="column 'x' is of the kind"):
        ss.merge(ss.Preprocessor().fit([{"x": value}]) for value in (1, "a"))


@pytest.mark.parametrize(
    "settings", [{"steps": [ss.OneHotEncoder(columns=["twon"])]}, {"exclude": ["twon"]}], ids=str
)
def test_a_column_that_a_setting_names_must_exist(settings):
    with pytest.raises(ss.DataError, match="'twon', which the data does not have"):
        ss.Preprocessor(**settings).partial_fit(table())
    with pytest.raises(ss.DataError, match="'twon', which the data does not have"):
        ss.Preprocessor(**settings).fit(table().to_dict("records"))


def test_a_frozen_default_must_know_the_columns_that_fall_to_it():
    frozen = ss.StandardScaler().fit(table()[["heat"]]).freeze()
    with pytest.raises(ss.DataError, match="frozen StandardScaler never learned 'income'"):
        ss.Preprocessor(numeric=frozen).fit(table())
    assert ss.Preprocessor([frozen]).fit(table()).summary().loc["income", "is_feature"]


def test_a_column_cannot_be_excluded_once_it_is_learned():
    prep = ss.Preprocessor().fit(table()).set_params(exclude=["heat"])
    with pytest.raises(ss.SettingsError, match="'heat' was learned before it was excluded"):
        prep.transform(table())


def test_drift_says_so_if_every_column_passes_through():
    ids = WHOLE[["id", "day"]]
    with pytest.raises(ss.DataError, match="no column has learned statistics"):
        ss.Preprocessor().fit(ids).drift(ids)


def test_letters_among_digits_in_a_file_get_a_remedy_that_works(tmp_path):
    (path := tmp_path / "a.csv").write_text("grade,n\n" + "1,1\n2,2\n" * 5 + "A,3\n")
    with pytest.raises(ss.DataError, match="add --method onehot:grade"):
        ss.fit_file(path, ss.Preprocessor())
    prep = ss.fit_file(path, ss.Preprocessor([ss.OneHotEncoder(columns=["grade"])]))
    assert prep.get_feature_names_out().tolist() == ["grade=1", "grade=2", "grade=A", "n"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"steps": [ss.RobustScaler(columns=["heat"])] * 2}, "'heat' is given more than one"),
        ({"steps": [ss.RobustScaler(columns=["heat"])], "exclude": ["heat"]}, "both excluded"),
        ({"steps": [ss.RobustScaler()]}, "names no columns"),
        ({"steps": [("a", ss.RobustScaler(), ["heat"])]}, "each step must be"),
        ({"numeric": ss.OneHotEncoder()}, "numeric must be"),
        ({"categorical": "drop"}, "categorical must be"),
        ({"exclude": "heat"}, "exclude must be a list"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ss.SettingsError, match=message):
        ss.Preprocessor(**settings).fit(table())


def test_a_grid_search_reaches_the_parts():
    frame = table(200)
    pipeline = make_pipeline(ss.Preprocessor(), ss.SingleLayer(epochs=5))
    grid = {"preprocessor__categorical__max_categories": [1, 10]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(frame, frame["town"] == "Graz")
    assert search.best_params_ == {"preprocessor__categorical__max_categories": 10}


def test_a_summary_after_a_change_of_the_steps_names_the_cause():
    preprocessor = ss.Preprocessor().fit([{"x": 1, "town": "Graz"}])
    with pytest.raises(ss.SettingsError, match="learned with another list of steps"):
        preprocessor.set_params(categorical="passthrough").summary()


def test_a_frozen_step_that_is_fitted_again_counts_at_once():
    step = ss.StandardScaler(columns=["x"]).fit([{"x": 0}, {"x": 2}]).freeze()
    prep = ss.Preprocessor([step]).fit([{"x": 1}])
    assert prep.transform_one({"x": 5}) == {"x": 4}
    step.unfreeze().fit([{"x": 3}, {"x": 5}]).freeze()
    for same in (prep, ss.from_dict(prep.to_dict())):
        assert same.transform_one({"x": 5}) == {"x": 1}


def test_another_encoder_goes_on_from_the_same_counts():
    prep = ss.Preprocessor().fit([{"town": town} for town in ("Linz", "Graz", "Linz")])
    prep.categorical = ss.OrdinalEncoder()
    assert prep.transform_one({"town": "Graz"}) == {"town": 3}


CONFIGURING = "configure", "_take_settings", "_take_steps", "_deal_columns", "continuing"


def test_a_second_reader_may_come_at_any_line_of_the_first_read():
    document, row = ss.Preprocessor().fit(table()).freeze().to_dict(), table().iloc[0].to_dict()
    expected = ss.from_dict(document).transform_one(row)

    def read_with_another_at(countdown):
        prep, lines, results = ss.from_dict(document), itertools.count(), []
        prep.exclude = None  # After any assignment, the next read takes the settings anew.

        def trace(frame, event, argument):
            if frame.f_code.co_name not in CONFIGURING:
                return None
            if next(lines) == countdown:
                with ThreadPoolExecutor(1) as pool:
                    results.append(pool.submit(prep.transform_one, row).result())
            return trace

        earlier = sys.gettrace()
        sys.settrace(trace)
        try:
            results.append(prep.transform_one(row))
        finally:
            sys.settrace(earlier)
        return results

    for countdown in itertools.count():
        if len(results := read_with_another_at(countdown)) == 1:
            break
        assert results == [expected, expected], countdown
    assert countdown > 10
