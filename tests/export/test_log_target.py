"""A model of a log target predicts in the target's units in each engine."""

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from tests.export.engines import EngineError


def test_predictions_are_in_the_units_of_the_target_and_never_infinite(engine):
    X = pd.DataFrame({"a": [0.0, 1.0, 2.0, 3.0]})
    layer = ss.LinearRegression(l2=0)
    model = ss.ScaledRegressor(layer=layer, log_target=True).fit(X, np.expm1(X.a))
    new = pd.DataFrame({"a": [-1e4, -1.0, 1e-4, 2.5, 300.0]})
    np.testing.assert_allclose(engine.run(model, new).prediction, model.predict(new), rtol=1e-9)
    with pytest.raises(EngineError, match="overflows"):
        engine.run(model, pd.DataFrame({"a": [1.0, 1e4]}))
