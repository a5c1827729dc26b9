"""What is done with decoded records, and which checkpoint holds the result."""

import abc
import copy
import hashlib
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamscale.errors import DataError, SettingsError, brief, listing
from streamscale.inputs.block import Block
from streamscale.inputs.numbers import is_missing
from streamscale.inputs.rows import Row
from streamscale.kafka.checkpoints import Checkpoint
from streamscale.kafka.fields import Fields, Table
from streamscale.kafka.records import Record
from streamscale.models.scaled import ScaledClassifier
from streamscale.scalers.base import Scaler
from streamscale.scalers.merging import merge
from streamscale.storage import Document


class Mode(abc.ABC):
    verb: str
    suffix = ".json"
    learns = True
    is_exclusive = False
    target: str | None = None

    def __init__(self, estimator: Any, columns: Sequence[Any] | None, exclude: list[str]) -> None:
        self.estimator, self.columns = copy.deepcopy(estimator), columns and list(columns)
        if columns is not None and exclude:
            raise SettingsError("the features are named already, so --exclude does not apply")
        if odd := [name for name in [*(columns or ()), *exclude] if not isinstance(name, str)]:
            raise SettingsError(f"the fields of a record are named by text, not {listing(odd)}")
        self._excluded = frozenset(exclude if self.target is None else [*exclude, self.target])
        self.settings: Document = {
            "target": self.target,
            "columns": None if columns is None else sorted(columns),
            "exclude": sorted(set(exclude)),
        }

    def file_for(self, partition: int) -> str:
        return f"partition-{partition}{self.suffix}"

    def check_partitions(self, count: int) -> None:  # noqa: B027 - most modes take any number
        """Refuse a log of this many partitions, if need be."""

    def new_estimator(self) -> Any:
        return copy.deepcopy(self.estimator) if self.learns else None

    def fields_of(self, estimator: Any) -> Fields:
        if self.columns is not None:
            return Fields(list(self.columns), is_named=True)
        return Fields(names_of(estimator) or [], is_named=False, excluded=self._excluded)

    def describe(self, estimator: Any) -> Document:
        """Return the settings that two estimators must share for one to go on from the other."""
        return _settings_of(estimator)

    def extra(self, row: Row) -> Any:
        """Check a record, and return what `apply` needs of it beside its features."""
        return None

    @abc.abstractmethod
    def apply(self, estimator: Any, table: Table, records: Sequence[Record]) -> None:
        """Use all of the records or, after a `DataError`, none."""

    def result(self, checkpoints: list[Checkpoint]) -> Any:
        return checkpoints[0].estimator if checkpoints else copy.deepcopy(self.estimator)

    def remark(self, checkpoints: list[Checkpoint]) -> str:
        """Return what to add to a line of progress."""
        return ""

    def review(self) -> None:  # noqa: B027 - only serving has something to look back on
        """Warn of what the records so far show. Called at each checkpoint."""


class Learn(Mode):
    verb = "Learned"

    def __init__(self, scaler: Any, exclude: list[str]) -> None:
        if not isinstance(scaler, Scaler):
            raise SettingsError(
                f"only a scaler learns without labels, and this is a {type(scaler).__name__}; "
                "give --target to train a model, or --output-topic to serve it"
            )
        if scaler._state is not None or scaler.frozen:
            raise SettingsError(
                "each partition starts from the scaler, so it must be new and not frozen; "
                "merge the result with what was learned before, or give --output-topic to serve"
            )
        columns = scaler._config().columns
        super().__init__(scaler, None if columns is None else list(columns), exclude)
        self._forgets = scaler._config().statistic.forgets

    def check_partitions(self, count: int) -> None:
        if self._forgets and count > 1:
            raise SettingsError(
                f"a scaler that forgets cannot be spread over {count} partitions, because their "
                "checkpoints could not be merged; leave out --halflife and --window-size, "
                "or use a topic of one partition"
            )

    def apply(self, estimator: Any, table: Table, records: Sequence[Record]) -> None:
        estimator.partial_fit(block_of(table))

    def result(self, checkpoints: list[Checkpoint]) -> Any:
        if len(checkpoints) < 2:
            return super().result(checkpoints)
        return merge(checkpoint.estimator for checkpoint in checkpoints)


class Train(Mode):
    verb = "Trained on"
    is_exclusive = True

    def __init__(self, model: Any, target: str, exclude: list[str]) -> None:
        if not isinstance(model, ScaledClassifier):
            raise SettingsError(f"--target trains a ScaledClassifier, not a {type(model).__name__}")
        if not isinstance(target, str):
            raise SettingsError(f"target must be the name of a field, got {target!r}")
        scaler, layer = model._parts()
        layer._config()
        columns = names_of(model) or names_of(scaler) or scaler._config().columns
        if columns and target in columns:
            raise SettingsError(f"the target {target!r} cannot also be a feature")
        self.target = target
        super().__init__(model, list(columns) if columns else None, exclude)
        self.settings = {"target": target, "start": _digest_of_weights(model)} | self.settings

    def file_for(self, partition: int) -> str:
        return "model.json"

    def describe(self, estimator: Any) -> Document:
        if not isinstance(estimator, ScaledClassifier):
            return _settings_of(estimator)
        scaler, layer = estimator._parts()
        described = {"freeze_after": estimator.freeze_after}
        return described | _settings_of(layer) | _settings_of(scaler) | _start_of(scaler)

    def extra(self, row: Row) -> Any:
        label = row.get(self.target)
        if self.target not in row:
            raise DataError(f"the label {self.target!r} is not among its fields ({listing(row)})")
        if is_missing(label):
            raise DataError(f"field {self.target!r}: the label is missing")
        if not isinstance(label, str | int | float | np.generic):
            raise DataError(f"field {self.target!r}: {brief.repr(label)} is no label")
        return label

    def apply(self, estimator: Any, table: Table, records: Sequence[Record]) -> None:
        estimator.partial_fit(block_of(table), np.array(table.extras, dtype=object))

    def remark(self, checkpoints: list[Checkpoint]) -> str:
        if not checkpoints or not checkpoints[0].counts.records:
            return ""
        model = checkpoints[0].estimator
        return (
            f"; running accuracy {model.running_accuracy_:.4f}, "
            f"log loss {model.running_log_loss_:.4f}"
        )


def block_of(table: Table) -> Block:
    # Adding 0 turns -0.0 into 0.0: the parsers differ on "-0". One layout gives the same bits.
    return Block.of_matrix(table.names, np.add(table.numbers, 0.0, order="C"))


def names_of(estimator: Any) -> list[Any] | None:
    """Return the features that an estimator has learned, or None if it is new."""
    if estimator._state is None:
        return None
    names = estimator._features_of(estimator._state).names
    if names is None:
        raise SettingsError(
            f"this {estimator} learned columns without names, so it cannot find them in records; "
            "fit it on a frame or on dicts"
        )
    return list(names)


def _settings_of(estimator: Any) -> Document:
    settings = {
        name: list(value) if isinstance(value, tuple | np.ndarray) else value
        for name, value in estimator.get_params(deep=False).items()
        if name != "columns"  # Those are among the mode's own settings, in any order.
    }
    return {"class": type(estimator).__name__, **settings}


def _start_of(scaler: Scaler) -> Document:
    """What a model's scaler knew beforehand is a setting of the model."""
    state = scaler.to_dict()["state"]
    digest = state and hashlib.sha256(json.dumps(state).encode()).hexdigest()[:12]
    return {"frozen": scaler.frozen, "starting_statistics": digest}


def _digest_of_weights(model: ScaledClassifier) -> str | None:
    """Tell one trained model from another, by nothing that a later format could change."""
    if model._state is None:
        return None
    return hashlib.sha256(np.append(model.w, model.b).astype("<f8").tobytes()).hexdigest()[:12]
