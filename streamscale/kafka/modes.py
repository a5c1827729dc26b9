"""What is done with decoded records, and which checkpoint holds the result."""

import abc
import contextlib
import copy
import datetime
import hashlib
import json
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

import numpy as np

from streamscale.errors import DataError, SettingsError, brief, listing
from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.json.values import is_number, number_of
from streamscale.kafka.connect import encoded_decimal_error
from streamscale.kafka.fields import DecodedBatch, Fields
from streamscale.kafka.homes import Homes
from streamscale.kafka.outlet import Outlet
from streamscale.kafka.records import Record, ValueDecoder, from_json
from streamscale.models.decision import index_of_positive
from streamscale.models.scaled import ScaledRegressor
from streamscale.models.scaled_base import ScaledModel
from streamscale.models.tasks import task_of
from streamscale.saving import from_dict
from streamscale.scalers.base import Scaler
from streamscale.scalers.grouped import GroupedScaler
from streamscale.steps.transformer import Transformer
from streamscale.storage import Document, decode, encode
from streamscale.table.numbers import is_missing
from streamscale.table.rows import Row
from streamscale.table.schema import Schema
from streamscale.table.table import Table

Excluded = tuple[Hashable, ...]

_PLAIN_NUMBERS = NumberFormat()


class Mode(abc.ABC):
    verb: str
    suffix = ".json"
    learns = True
    is_exclusive = False
    passes_booleans = True  # Whether the result leaves out the fields that had only 0 and 1.
    outlet: Outlet | None = None

    def __init__(self, estimator: Any, schema: Schema, exclude: Excluded) -> None:
        columns: Any = schema.among if schema.is_open else schema.named_features
        if columns is not None and exclude:
            raise SettingsError(
                "--exclude does not apply, since --columns or the saved scaler already names "
                "the features"
            )
        if both := [name for name in exclude if name in schema.named_features]:
            raise SettingsError(f"{listing(both)} is both excluded and given a method; choose one")
        self.estimator = copy.deepcopy(estimator)
        self.cleaning = estimator.cleaning()
        self.schema = replace(schema, passthrough=schema.passthrough + exclude)
        names = [*(columns or ()), *schema.named_features, *schema.keys, *exclude]
        if odd := [name for name in dict.fromkeys(names) if not isinstance(name, str)]:
            raise SettingsError(f"the fields of a record are named by text, not {listing(odd)}")
        # A checkpoint holds these, and is refused by a run that has others.
        self.settings: Document = {
            "target": schema.target,
            "columns": None if columns is None else sorted(columns),
            "exclude": sorted(map(str, set(exclude))),
        }

    def awaited(self) -> set[str]:
        """Return the named features that nothing is known of until a record has them."""
        listed = filter(self.schema.is_candidate, self.schema.among or ())
        names = [*self.schema.named_features, *listed]
        return set() if self.estimator.is_fitted else set(map(str, names))

    def file_for(self, partition: int) -> str:
        return f"partition-{partition}{self.suffix}"

    def check_partitions(self, count: int) -> None:  # noqa: B027 - most modes take any number
        """Refuse a log of this many partitions, if need be."""

    def on_start(self) -> None:  # noqa: B027 - only serving has output to explain
        """Say what the user needs to know before the first record."""

    def on_open(self, estimator: Any, partitions: Iterable[int]) -> None:  # noqa: B027 - optional
        """Take note of what a checkpoint has learned, and refuse it if the others contradict it."""

    def describe(self, estimator: Any) -> Document:
        """Return the settings that two estimators must share for one to go on from the other."""
        settings = {
            name: _comparable(value)
            for name, value in estimator.get_params(deep=False).items()
            # The columns are among the mode's own settings, and `strict` does not bear on learning.
            if name not in ("columns", "strict")
        }
        return {"class": type(estimator).__name__, **settings}

    def check(self, row: Row) -> None:  # noqa: B027 - learning a scaler needs only the features
        """Refuse a record that lacks what the mode needs beside its features."""

    def read_json(
        self, decoder: ValueDecoder, fields: Fields, texts: list[Any]
    ) -> DecodedBatch | None:
        """Return records as the kernel reads them, or None if they must be decoded one by one."""
        return fields.read_json(texts) if decoder is from_json and self.learns else None

    @abc.abstractmethod
    def apply(self, estimator: Any, batch: DecodedBatch, records: Sequence[Record]) -> None:
        """Use all of the records or, after a `DataError`, none."""

    def learn_only(  # noqa: B027 - only one mode both learns and publishes
        self, estimator: Any, batch: DecodedBatch, records: Sequence[Record]
    ) -> None:
        """Learn records that are not to be sent, after an `UnpublishedError` has undone `apply`."""

    def scores_of(self, estimator: Any) -> str:
        """Return what to add to a line of progress."""
        return ""

    def on_checkpoint(self) -> None:  # noqa: B027 - only serving has something to look back on
        """Warn of what the records so far show."""


class Learn(Mode):
    verb = "Learned"

    def __init__(self, scaler: Any, exclude: Excluded, *, needs_order: bool = False) -> None:
        if not isinstance(scaler, Transformer):
            raise SettingsError(
                f"only a scaler learns without labels, and this is a {type(scaler).__name__}; "
                "give --target to train a model, or --output-topic to serve it"
            )
        if scaler.is_fitted or scaler.frozen:
            raise SettingsError(
                "each partition starts from the scaler, so it must be new and not frozen; "
                "merge the result with what was learned before, or give --output-topic to serve"
            )
        scaler.checked.refuse_passes()
        super().__init__(scaler, scaler.schema, exclude)
        self._needs_order, self._has_partitions = needs_order or scaler.checked.needs_order, False
        self._homes = None
        if self._needs_order and isinstance(scaler, GroupedScaler):
            self._homes = Homes(self.schema.group_keys, scaler.expire is not None)

    def check_partitions(self, count: int) -> None:
        self._has_partitions |= count > 1
        if self._needs_order and self._homes is None and count > 1:
            remedy = "or give --by a field whose values each stay in one partition"
            if self.schema.group_keys:
                remedy = "or only one --method, for numbers"
            if self.outlet is None:
                remedy += ", or forget only by a --halflife that is a duration"
            raise SettingsError(
                f"a scaler that {'publishes as it learns' if self.outlet else 'forgets'} cannot be "
                f"spread over {count} partitions, because the order of their records is unknown; "
                f"use a topic of one partition, {remedy}"
            )

    def on_open(self, estimator: Any, partitions: Iterable[int]) -> None:
        if self._homes is not None:
            groups = estimator.step.statistic.without_expired().groups
            for partition in partitions:
                self._homes.check(groups, partition)
                self._homes.add(groups, partition)

    def apply(self, estimator: Any, batch: DecodedBatch, records: Sequence[Record]) -> None:
        with self._at_home(estimator, table := batch.chunk(self.schema), records[0].partition):
            estimator.partial_fit(table)

    @contextlib.contextmanager
    def _at_home(self, estimator: Any, table: Table, partition: int) -> Iterator[None]:
        """Refuse keys that live in another partition, and note them here once they are learned."""
        if self._homes is None or self._homes.has_all(table, partition):
            yield
            return
        keys = estimator.step.statistic.keys
        groups = keys.of(table, has_met_keys=True).groups
        if self._has_partitions and (None,) * len(keys.names) in groups:
            raise DataError(
                f"it has no value in {listing(keys.names)}, and records without a key have no "
                "order among several partitions"
            )
        self._homes.check(groups, partition)
        yield
        self._homes.add(groups, partition)


class Train(Mode):
    verb = "Trained on"
    is_exclusive = True

    def __init__(self, model: Any, target: str, exclude: Excluded) -> None:
        if not isinstance(model, ScaledModel):
            raise SettingsError(
                "--target trains a ScaledClassifier or a ScaledRegressor, "
                f"not a {type(model).__name__}"
            )
        if not isinstance(target, str):
            raise SettingsError(f"target must be the name of a field, got {target!r}")
        scaler, layer = model.parts()
        layer.validate()
        if not (model.transformer() or scaler).frozen:
            scaler.checked.refuse_passes()
        schema = learned_schema(model) or learned_schema(scaler) or scaler.checked.schema
        if target in (*schema.named_features, *schema.keys):
            raise SettingsError(f"the target {target!r} cannot also be a feature")
        super().__init__(model, replace(schema, target=target), exclude)
        self._noun = "target" if isinstance(model, ScaledRegressor) else "label"
        start = None
        if model.is_fitted:  # The weights identify the model, even if the file format changes.
            start = _digest(np.append(model.w, model.b).astype("<f8").tobytes())
        self.settings = {"target": target, "start": start} | self.settings

    def file_for(self, partition: int) -> str:
        return "model.json"

    def describe(self, estimator: Any) -> Document:
        if not isinstance(estimator, ScaledModel):
            return super().describe(estimator)
        scaler, layer = estimator.parts()
        described: Document = {"task": task_of(layer), "freeze_after": estimator.freeze_after}
        described |= {name: getattr(estimator, name, None) for name in ("positive", "threshold")}
        described["log_target"] = getattr(estimator, "log_target", False)
        described |= super().describe(layer) | super().describe(scaler)
        # What the scaler knew before the training began is a setting of the model too.
        state = scaler.to_dict()["state"]
        digest = state and _digest_of_document(state)
        return described | {"frozen": scaler.frozen, "starting_statistics": digest}

    def check(self, row: Row) -> None:
        target, noun = self.schema.target, self._noun
        if target not in row:
            raise DataError(f"the {noun} {target!r} is not among its fields ({listing(row)})")
        if is_missing(value := row[target]):
            raise DataError(f"field {target!r}: the {noun} is missing")
        if not isinstance(value, str | bool | np.generic | UUID) and not is_number(value):
            problem = f"field {target!r}: {brief.repr(value)} is not a valid {noun}"
            raise encoded_decimal_error(value, str(target)) or DataError(problem)

    def apply(self, estimator: Any, batch: DecodedBatch, records: Sequence[Record]) -> None:
        targets = batch.cells[self.schema.target]
        if isinstance(estimator, ScaledRegressor):
            targets = [_as_amount(target, str(self.schema.target)) for target in targets]
        labels = np.array(targets, dtype=object)
        _check_positive(estimator, labels)
        estimator.partial_fit(batch.chunk(self.schema), labels)

    def scores_of(self, estimator: Any) -> str:
        if isinstance(estimator, ScaledRegressor):
            return f"; running RMSE {estimator.running_rmse_:.4g}, MAE {estimator.running_mae_:.4g}"
        accuracy, loss = estimator.running_accuracy_, estimator.running_log_loss_
        return f"; running accuracy {accuracy:.4f}, log loss {loss:.4f}"


def _as_amount(target: Any, name: str) -> Any:
    """Return a target as a number, as a file would give it. Otherwise the model refuses it."""
    if (number := number_of(target, _PLAIN_NUMBERS, False)) is not None:
        return number
    if error := encoded_decimal_error(target, name):
        raise error
    return target


def _check_positive(model: Any, labels: Iterable[Any]) -> None:
    """Fail as soon as two labels are known and neither is the positive one, not at serving."""
    if getattr(model, "positive", None) is None:
        return
    known = model.head.labels.seen if model.is_fitted else ()
    if len(known) < 2 and len(both := tuple(dict.fromkeys([*known, *labels]))[:2]) == 2:
        index_of_positive(both, model.positive)


def learned_schema(estimator: Any) -> Schema | None:
    """Return the fields that an estimator has learned, or None if it has none."""
    if estimator is None or not estimator.is_fitted:
        return None
    if estimator.state.features.names is None:
        raise SettingsError(
            f"this {estimator} learned columns without names, so it cannot find them in records; "
            "fit it on a frame or on dicts"
        )
    schema = estimator.schema
    scaler = estimator.transformer()
    if scaler not in (None, estimator) and not isinstance(scaler, Scaler) and not scaler.frozen:
        # Its function may not yet have the newest fields, nor those that look like ids so far.
        own = scaler.schema
        numeric = dict.fromkeys([*(own.numeric or ()), *(schema.numeric or ())])
        schema = replace(own, numeric=tuple(numeric))
    return schema if schema.named_features else None


def _comparable(setting: Any) -> Any:
    """Return a setting in a form that is the same after it was saved and loaded."""
    if isinstance(setting, list | tuple | np.ndarray):
        return list(map(_comparable, setting))
    if isinstance(setting, datetime.timedelta | np.timedelta64):
        return decode(encode(setting))
    if not isinstance(setting, Transformer):
        return setting
    document = setting.to_dict()
    state = f", frozen at {_digest_of_document(document)}" if setting.frozen else ""
    return repr(from_dict(document)) + state


def _digest_of_document(document: Document) -> str:
    """What marks the statistics as those of format 1 does not make them other statistics."""

    def unmarked(members: Document) -> Document:
        marks = "is_from_format_1", "missing_words"
        return {key: value for key, value in members.items() if key not in marks}

    return _digest(json.dumps(json.loads(json.dumps(document), object_hook=unmarked)).encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]
