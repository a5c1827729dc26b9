"""One of each estimator, for the suites of checks that river and scikit-learn bring."""

import pytest

import streamscale as ss
from tests.scalers.kinds import KINDS

ESTIMATORS = [*(kind.make() for kind in KINDS), ss.SingleLayer(), ss.ScaledClassifier()]
for_estimators = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
