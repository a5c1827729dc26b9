"""One dict at a time, beside river."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

import streamscale as ss
from benchmarks import data
from benchmarks.race import Entry, Race, Results
from benchmarks.registry import Setup, row


def _scaling(
    setup: Setup, width: int, must: float, aim: float | None = None, kind: str = "StandardScaler"
) -> Race:
    from river import preprocessing

    rows = data.dict_rows(data.raw(setup.size(20_000, 2_000), width)[0])
    peer = getattr(preprocessing, kind)
    return Race(
        f"{kind}'s learn_one and transform_one, {len(rows):,} rows of {width}",
        Entry("streamscale", lambda: _learn_and_transform(getattr(ss, kind)(), rows), dict),
        [Entry("river", lambda: _learn_and_transform(peer(), rows), dict, must, aim)],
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
    return _race_of_models(
        f"predict_one and learn_one, {len(rows):,} rows of {data.WIDTH}",
        rows,
        ss.ScaledClassifier,
        lambda: StandardScaler() | LogisticRegression(),
        must=4,
    )


def _race_of_models(
    work: str,
    rows: list[tuple[dict[str, Any], bool]],
    ours: Callable[[], Any],
    theirs: Callable[[], Any],
    must: float,
    aim: float | None = None,
) -> Race:
    def feed(model: Any) -> int:
        right = 0
        for x, label in rows:
            right += model.predict_one(x) == label
            model.learn_one(x, label)
        return right

    def read(right: int) -> Results:
        return {"accuracy": right / len(rows)}

    return Race(
        work,
        Entry("streamscale", lambda: feed(ours()), read),
        [Entry("river", lambda: feed(theirs()), read, must, aim)],
        tolerance=0.02,
    )


_NUMBERS, _TEXTS = [f"x{i}" for i in range(6)], [f"c{i}" for i in range(8)]


def _mixed_rows(n_rows: int, n_categories: int = 10) -> tuple[list[dict[str, Any]], list[bool]]:
    """Return dicts of 6 numbers and 8 categories, and labels that depend on both kinds."""
    random = np.random.default_rng(0)
    numbers = random.normal(size=(n_rows, len(_NUMBERS)))
    codes = random.integers(n_categories, size=(n_rows, len(_TEXTS)))
    labels = numbers[:, 0] + 2 * (codes[:, 0] % 2) - 1 + random.logistic(size=n_rows) > 0
    cells = zip((50 + 10 * numbers).tolist(), codes.tolist(), strict=True)
    rows = [
        dict(zip(_NUMBERS + _TEXTS, xs + [f"v{code}" for code in own], strict=True))
        for xs, own in cells
    ]
    return rows, labels.tolist()


def _river_union() -> Any:
    from river import compose, preprocessing

    numbers = compose.Select(*_NUMBERS) | preprocessing.StandardScaler()
    return numbers + (compose.Select(*_TEXTS) | preprocessing.OneHotEncoder(drop_zeros=True))


def _stored(row: dict[str, float]) -> Results:
    """Return a row's features under river's names, and like river without the zeros."""
    return {name.replace("=", "_"): value for name, value in row.items() if value}


def _learn_and_transform(transformer: Any, rows: list[dict[str, Any]]) -> Any:
    for x in rows:
        transformer.learn_one(x)
        result = transformer.transform_one(x)
    return result


@row("dict-mixed-frozen")
def dict_mixed_frozen(setup: Setup) -> Race:
    """A frozen Preprocessor's transform_one, beside river's union."""
    rows, _ = _mixed_rows(setup.size(20_000, 2_000))
    ours, theirs = ss.Preprocessor().fit(rows).freeze(), _river_union()
    _learn_and_transform(theirs, rows)

    def feed(transformer: Any) -> Any:
        for x in rows:
            result = transformer.transform_one(x)
        return result

    return Race(
        f"frozen Preprocessor's transform_one, {len(rows):,} mixed rows",
        Entry("streamscale", lambda: feed(ours), _stored),
        [Entry("river", lambda: feed(theirs), _stored, must=1, aim=3)],
        tolerance=1e-9,
    )


@row("dict-mixed")
def dict_mixed(setup: Setup) -> Race:
    """A Preprocessor's learn_one and transform_one, beside river's union."""
    rows, _ = _mixed_rows(setup.size(20_000, 2_000))
    return Race(
        f"Preprocessor's learn_one and transform_one, {len(rows):,} mixed rows",
        Entry("streamscale", lambda: _learn_and_transform(ss.Preprocessor(), rows), _stored),
        [Entry("river", lambda: _learn_and_transform(_river_union(), rows), _stored, 1, 2)],
        tolerance=1e-9,
    )


@row("dict-mixed-model")
def dict_mixed_model(setup: Setup) -> Race:
    """ScaledClassifier(Preprocessor())'s predict_one and learn_one, beside river's pipeline."""
    from river.linear_model import LogisticRegression

    rows = list(zip(*_mixed_rows(setup.size(20_000, 3_000)), strict=True))
    return _race_of_models(
        f"predict_one and learn_one with a Preprocessor, {len(rows):,} mixed rows",
        rows,
        lambda: ss.ScaledClassifier(ss.Preprocessor()),
        lambda: _river_union() | LogisticRegression(),
        must=1.5,
        aim=4,
    )


@row("dict-groups")
def dict_groups(setup: Setup) -> Race:
    """GroupedScaler's learn_one and transform_one, beside a dict of river's scalers."""
    from river.preprocessing import StandardScaler

    mixed, _ = _mixed_rows(setup.size(100_000, 10_000), 1000)
    rows = [{name: x[name] for name in ["c0", *_NUMBERS]} for x in mixed]

    def with_river() -> Any:
        scalers: dict[str, Any] = defaultdict(StandardScaler)
        for x in rows:
            numbers = x.copy()
            scaler = scalers[key := numbers.pop("c0")]
            scaler.learn_one(numbers)
            result = scaler.transform_one(numbers)
            result["c0"] = key
        return result

    def read(result: dict[str, Any]) -> Results:
        return {name: result[name] for name in _NUMBERS}

    return Race(
        f"GroupedScaler's learn_one and transform_one, {len(rows):,} rows of 6 in 1,000 groups",
        Entry("streamscale", lambda: _learn_and_transform(ss.GroupedScaler(by="c0"), rows), read),
        [Entry("river's scalers", with_river, read, must=1, aim=2)],
        tolerance=1e-9,
    )


@row("dict-quantile")
def dict_quantile(setup: Setup) -> Race:
    """QuantileTransformer's learn_one and transform_one, beside river's RobustScaler."""
    from river.preprocessing import RobustScaler

    rows = data.dict_rows(data.raw(setup.size(20_000, 2_000), 6)[0])

    def read_ranks(ranks: dict[str, float]) -> Results:
        return {name: float(rank > 0.5) for name, rank in ranks.items()}

    def read_scaled(scaled: dict[str, float]) -> Results:
        return {name: float(value > 0) for name, value in scaled.items()}

    return Race(
        f"QuantileTransformer's learn_one and transform_one, {len(rows):,} rows of 6",
        Entry(
            "streamscale", lambda: _learn_and_transform(ss.QuantileTransformer(), rows), read_ranks
        ),
        [
            Entry(
                "river's RobustScaler",
                lambda: _learn_and_transform(RobustScaler(), rows),
                read_scaled,
                0.5,
                1,
            )
        ],
        tolerance=1e-9,  # The two agree on the side of the median that each value is on.
    )
