"""One of each estimator, for the suites of checks that river and scikit-learn bring."""

import pytest

import streamscale as ss
from tests.scalers.kinds import KINDS

ESTIMATORS = [
    *(kind.make() for kind in KINDS),
    ss.OneHotEncoder(),
    ss.OrdinalEncoder(),
    ss.GroupedScaler(by=0),
    ss.Preprocessor(),
    ss.Clipper(),
    ss.LogTransformer(),
    ss.KBinsDiscretizer(),
    ss.DatetimeEncoder(date_format="epoch_s"),
    ss.Cross(),
    ss.FeatureHasher(n_features=64),
    ss.Chain([ss.LogTransformer(), ss.StandardScaler()]),
    ss.SingleLayer(),
    ss.SoftmaxRegression(),
    ss.LinearRegression(),
    ss.ScaledClassifier(),
    ss.ScaledClassifier(layer=ss.SoftmaxRegression()),
    ss.ScaledRegressor(),
    ss.ScaledClassifier(ss.Preprocessor()),
]
for_estimators = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
