"""One dict at a time, beside river."""

from typing import Any

import streamscale as ss
from benchmarks import data
from benchmarks.race import Entry, Race, Results
from benchmarks.registry import Setup, row


def _scaling(
    setup: Setup, width: int, must: float, aim: float | None = None, kind: str = "StandardScaler"
) -> Race:
    from river import preprocessing

    rows = data.dict_rows(data.raw(setup.size(20_000, 2_000), width)[0])

    def feed(scaler: Any) -> Any:
        for x in rows:
            scaler.learn_one(x)
            scaled = scaler.transform_one(x)
        return scaled

    return Race(
        f"{kind}'s learn_one and transform_one, {len(rows):,} rows of {width}",
        Entry("streamscale", lambda: feed(getattr(ss, kind)()), dict),
        [Entry("river", lambda: feed(getattr(preprocessing, kind)()), dict, must, aim)],
        tolerance=0.1 if kind == "RobustScaler" else 1e-9,  # River only estimates its quantiles.
    )


@row("dict-30")
def dict_30(setup: Setup) -> Race:
    """learn_one and transform_one on 30 features."""
    return _scaling(setup, 30, must=2.5)


@row("dict-4")
def dict_4(setup: Setup) -> Race:
    """learn_one and transform_one on 4 features."""
    return _scaling(setup, 4, must=0.8, aim=1)


@row("dict-robust-30")
def dict_robust_30(setup: Setup) -> Race:
    """The same for RobustScaler, on 30 features."""
    return _scaling(setup, 30, must=1, kind="RobustScaler")


@row("dict-robust-4")
def dict_robust_4(setup: Setup) -> Race:
    """The same for RobustScaler, on 4 features."""
    return _scaling(setup, 4, must=1, kind="RobustScaler")


@row("dict-model")
def dict_model(setup: Setup) -> Race:
    """ScaledClassifier's predict_one and learn_one, beside river's pipeline."""
    from river.linear_model import LogisticRegression
    from river.preprocessing import StandardScaler

    X, y = data.raw(setup.size(20_000, 3_000))
    rows = list(zip(data.dict_rows(X), y.astype(bool).tolist(), strict=True))

    def feed(model: Any) -> int:
        right = 0
        for x, label in rows:
            right += model.predict_one(x) == label
            model.learn_one(x, label)
        return right

    def read(right: int) -> Results:
        return {"accuracy": right / len(rows)}

    return Race(
        f"predict_one and learn_one, {len(rows):,} rows of {data.WIDTH}",
        Entry("streamscale", lambda: feed(ss.ScaledClassifier()), read),
        [Entry("river", lambda: feed(StandardScaler() | LogisticRegression()), read, must=4)],
        tolerance=0.02,
    )
