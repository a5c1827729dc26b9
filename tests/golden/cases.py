"""What the golden files hold. `python -m tests.golden.cases` writes those of a new case or version.

The files of a released version never change, and neither do the cases that made them.
"""

import json
import pickle
from datetime import timedelta
from pathlib import Path

import streamscale as ss
from streamscale.storage import VERSION

HERE = Path(__file__).parent


def rows(start, stop):
    return [
        {"time": 1.7e9 + i * 7919 % 10007 / 8, 7: None if i % 5 == 2 else i % 11, ("é", 1): 0.1}
        for i in range(start, stop)
    ]


def teach(estimator, start, stop):
    X = rows(start, stop)
    if getattr(estimator, "time", None):
        X = [row | {"ts": 1.7e9 + i} for i, row in enumerate(X, start)]
    if isinstance(estimator, ss.SingleLayer | ss.SoftmaxRegression | ss.LinearRegression):
        X = [row | {"time": (row["time"] - 1.7e9) / 1000} for row in X]
    labels = ["high" if (row[7] or 0) > 4 else "low" for row in X]
    if isinstance(estimator, ss.LinearRegression | ss.ScaledRegressor):
        labels = [5e6 + 1e3 * (row[7] or 0) for row in X]
    elif isinstance(getattr(estimator, "layer", estimator), ss.SoftmaxRegression):
        labels = [("low", "middle", "high")[(row[7] or 0) // 4] for row in X]
    return estimator.partial_fit(X, labels, sample_weight=[1 + i % 3 for i in range(start, stop)])


def answers(estimator):
    probe = [{"time": 1.7e9 + 100, 7: 3, ("é", 1): 0.5}, {"time": 2.0, 7: 20, ("é", 1): 0.1}]
    if not hasattr(estimator, "feature_names_in_"):
        return estimator.transform([[1, 3, 0.5], [2, 20, 0.1]]).tolist()
    if isinstance(estimator, ss.FeatureHasher):  # The places must never change.
        return estimator.transform(probe).indices.tolist()
    if isinstance(estimator, ss.Cross):
        return [int(row["7*absent"].removesuffix("*")) for row in estimator.transform(probe)]
    if hasattr(estimator, "decision_function"):
        return estimator.decision_function(probe).tolist()
    if hasattr(estimator, "predict"):
        return estimator.predict(probe).tolist()
    return [list(row.values()) for row in estimator.transform(probe)]


def taught(make, n_rows=20):
    return lambda: teach(make(), 0, n_rows)


def with_ids():
    X = [row | {"email": f"user{i}@example.org"} for i, row in enumerate(rows(0, 40))]
    return ss.Preprocessor(exclude=[("é", 1)]).fit(X)


def imported(name, **settings):
    def make():
        from sklearn import preprocessing

        table = [[i % 7, i * i % 11, i % 3] for i in range(20)]
        source = getattr(preprocessing, name)(**settings).fit(table)
        if name == "PowerTransformer":  # Where its search stops differs between processors.
            source.lambdas_ = source.lambdas_.round(2)
            source._scaler.fit([[0, 1, 2], [3, 5, 3]])
        return ss.from_sklearn(source)

    return make


# The defaults that `SingleLayer` had when these cases were made.
PLAIN_SGD = {"l2": 0.0, "epochs": 100, "average": False}

CASES = {
    "standard": taught(lambda: ss.StandardScaler(ddof=1, clip=5, impute=True)),
    "standard-frozen": lambda: teach(ss.StandardScaler(columns=["time", 7]), 0, 20).freeze(),
    "standard-halflife": taught(lambda: ss.StandardScaler(halflife=4.5)),
    "standard-window": taught(lambda: ss.StandardScaler(window_size=12)),
    "minmax": taught(lambda: ss.MinMaxScaler(feature_range=(-1, 1), clip=True)),
    "mean": taught(ss.MeanNormalizer),
    "maxabs": taught(ss.MaxAbsScaler),
    "robust": taught(lambda: ss.RobustScaler(quantile_range=(10, 90)), 2500),
    "layer": taught(lambda: ss.SingleLayer(**PLAIN_SGD | {"l2": 0.01})),
    "model": taught(lambda: ss.ScaledClassifier(freeze_after=25)),
    "model-robust": taught(
        lambda: ss.ScaledClassifier(ss.RobustScaler(), ss.SingleLayer(optimizer="sgd", **PLAIN_SGD))
    ),
    "quantile": taught(lambda: ss.QuantileTransformer(output_distribution="normal")),
    "power": taught(lambda: ss.PowerTransformer(columns=[7])),
    "onehot": taught(lambda: ss.OneHotEncoder(max_categories=5, columns=[7])),
    "ordinal": taught(lambda: ss.OrdinalEncoder(min_frequency=3, columns=[7, ("é", 1)])),
    "grouped": taught(lambda: ss.GroupedScaler(by=7)),
    "grouped-robust": taught(lambda: ss.GroupedScaler(ss.RobustScaler(), by=[7, ("é", 1)])),
    "grouped-window": taught(lambda: ss.GroupedScaler(ss.MinMaxScaler(window_size=2), by=7), 40),
    "standard-halflife-time": taught(lambda: ss.StandardScaler(halflife="5s", time="ts")),
    "minmax-window-time": taught(lambda: ss.MinMaxScaler(window_size="1h", time="ts")),
    "grouped-window-time": taught(
        lambda: ss.GroupedScaler(ss.StandardScaler(window_size="30s"), by=7, time="ts"), 60
    ),
    "grouped-expire": taught(
        lambda: ss.GroupedScaler(
            ss.StandardScaler(halflife=timedelta(seconds=9)), by=7, expire="15s", time="ts"
        ),
        60,
    ),
    "table": taught(lambda: ss.Preprocessor([ss.OneHotEncoder(columns=[7])], exclude=[("é", 1)])),
    "table-ids": with_ids,
    "ordinal-frozen": lambda: teach(
        ss.OrdinalEncoder(max_categories=4, columns=[7]), 0, 20
    ).freeze(),
    "model-table": taught(
        lambda: ss.ScaledClassifier(ss.Preprocessor([ss.OneHotEncoder(columns=[7])]))
    ),
    "clipper": taught(lambda: ss.Clipper(quantile_range=(10, 90))),
    "log": taught(lambda: ss.LogTransformer(columns=[7])),
    "bins": taught(lambda: ss.KBinsDiscretizer(n_bins=4, columns=["time", 7])),
    "dates": taught(lambda: ss.DatetimeEncoder(date_format="epoch_s", columns=["time"])),
    "cross": taught(lambda: ss.Cross(columns=[7, "absent"])),
    "hasher": taught(lambda: ss.FeatureHasher(columns=[7])),
    "chain": taught(
        lambda: ss.Chain(
            [ss.Clipper().fit(rows(0, 20)).freeze(), ss.LogTransformer(), ss.StandardScaler()]
        )
    ),
    "regressor-steps": taught(
        lambda: ss.ScaledRegressor(
            ss.Preprocessor(
                [
                    ss.DatetimeEncoder(parts=["minute"], date_format="epoch_s", columns=["time"]),
                    ss.Cross(columns=["time.minute", 7]),
                ],
                categorical=ss.FeatureHasher(n_features=16),
            ),
            log_target=True,
        )
    ),
    "softmax": taught(ss.SoftmaxRegression),
    "linear": taught(ss.LinearRegression),
    "model-softmax": taught(lambda: ss.ScaledClassifier(layer=ss.SoftmaxRegression(l2=0.01))),
    "model-positive": taught(lambda: ss.ScaledClassifier(positive="high", threshold=0.2)),
    "regressor": taught(lambda: ss.ScaledRegressor(freeze_after=25, strict=True)),
    "imported-standard": imported("StandardScaler"),
    "imported-robust": imported("RobustScaler", unit_variance=True),
    "imported-power": imported("PowerTransformer"),
    "imported-quantile": imported(
        "QuantileTransformer", n_quantiles=9, output_distribution="normal"
    ),
}

if __name__ == "__main__":
    folder = HERE / f"v{VERSION}"
    folder.mkdir(exist_ok=True)
    listed = folder / "answers.txt"
    given = json.loads(listed.read_text()) if listed.exists() else {}
    for name in CASES:
        if name not in given:
            estimator = CASES[name]()
            estimator.save(folder / f"{name}.json")
            (folder / f"{name}.pickle").write_bytes(pickle.dumps({name: estimator}, protocol=5))
            given[name] = answers(estimator)
    listed.write_text(json.dumps(given, indent=1) + "\n")
