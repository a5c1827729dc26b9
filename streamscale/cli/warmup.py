"""Small jobs of every common kind. Running them makes numba compile the kernels that they need."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import streamscale as ss
from streamscale.kafka import Processor, Record

_N_ROWS = 20_000
_NUMBERS = ["x", "y", "z"]
_TARGETS = {"binary": "two", "multiclass": "three", "regression": "amount"}


def _table(n_rows: int) -> Any:
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.lognormal(size=(n_rows, 4)), columns=[*_NUMBERS, "amount"])
    for name, values in ("town", "abcd"), ("two", "ab"), ("three", "abc"):
        table[name] = random.choice(list(values), n_rows)
    return table


def _scalers() -> list[Any]:
    kinds: list[Any] = [ss.StandardScaler, ss.MinMaxScaler, ss.MeanNormalizer, ss.MaxAbsScaler]
    kinds += ss.RobustScaler, ss.QuantileTransformer, ss.PowerTransformer
    return [kind() for kind in kinds]


def _tables_and_rows(folder: Path) -> None:
    table = _table(_N_ROWS)
    frame, row = table[_NUMBERS], table[_NUMBERS].iloc[0].to_dict()
    for scaler in _scalers():
        scaler.fit(frame).inverse_transform(scaler.transform(frame))
        scaler.learn_one(row)
        scaler.transform_one(row)
        ss.merge([scaler, scaler]).summary()
        scaler.drift(frame)
        scaler.freeze().transform_one(row)
    for dtype in np.float64, np.float32:
        ss.StandardScaler().fit_transform(np.array(frame, dtype, order="C"))
    ss.StandardScaler().fit(_table(200_000)[_NUMBERS])  # Threads share a chunk of this size.
    ss.StandardScaler().fit(frame, sample_weight=np.ones(_N_ROWS))
    for transformer in ss.GroupedScaler(by="town"), ss.Preprocessor():
        transformer.fit_transform(table[[*_NUMBERS, "town"]])
        transformer.learn_one(row | {"town": "a"})
        transformer.transform_one(row | {"town": "a"})
        transformer.freeze().transform_one(row | {"town": "a"})
    for dtype in np.float64, np.float32:
        few = np.array(frame[:8], dtype, order="C")
        ss.StandardScaler().fit(few).partial_fit(few).transform(few)


def _files(folder: Path) -> None:
    table, csv, jsonl = _table(_N_ROWS), folder / "table.csv", folder / "table.jsonl"
    table.to_csv(csv, index=False)
    table.to_json(jsonl, orient="records", lines=True)
    for path in csv, jsonl:
        for scaler in *_scalers(), ss.Preprocessor():
            ss.scale_file(path, folder / f"scaled{path.suffix}", scaler, progress=False)
    table.astype({"x": np.float32}).to_parquet(folder / "table.parquet")
    ss.scale_file(folder / "table.parquet", folder / "scaled.jsonl", progress=False)


def _models(folder: Path) -> None:
    for task, target in _TARGETS.items():
        for scaler, columns in (ss.StandardScaler(), []), (ss.Preprocessor(), ["town"]):
            table, path = _table(200)[[*_NUMBERS, *columns, target]], folder / "rows.csv"
            table.to_csv(path, index=False)
            options: Any = {"task": task, "scaler": scaler, "progress": False}
            model = ss.train_file(path, target, epochs=1, **options).model
            ss.predict_file(model, path, folder / "predictions.csv", progress=False)
            ss.evaluate_file(model, path, progress=False)
            row = table.drop(columns=target).iloc[0].to_dict()
            model.predict_one(row)
            model.learn_one(row, table[target].iloc[0])


def _topics(folder: Path) -> None:
    rows = _table(200)[[*_NUMBERS, "two"]].to_dict("records")
    for name, estimator, target in (
        ("learn", ss.StandardScaler(), None),
        ("train", ss.ScaledClassifier(), "two"),
    ):
        with Processor(estimator, folder / name, target=target, batch_size=50) as processor:
            processor.start(0)
            for offset, row in enumerate(rows):
                processor.add(Record(0, offset, json.dumps(row).encode()))


JOBS: dict[str, Callable[[Path], None]] = {
    "arrays, data frames and dicts": _tables_and_rows,
    "files": _files,
    "models": _models,
    "Kafka records": _topics,
}
