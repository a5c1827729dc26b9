"""Publishes served records and dead letters."""

import math
import time
from collections.abc import Callable
from typing import Any

from streamscale.errors import log
from streamscale.kafka import client
from streamscale.kafka.client import BrokerError, Clients
from streamscale.kafka.records import UnpublishedError, place_of
from streamscale.kafka.topic import DEFAULT_RETENTION_MS, Topic

_CREATION_SECONDS = 3.0  # A broker that creates topics on demand knows a new one within this time.
_REFRESH_SECONDS = 30.0
_TOO_LARGE = ("MSG_SIZE_TOO_LARGE", "RECORD_LIST_TOO_LARGE")
_FRESH_MS = 600_000.0  # Younger records are taken to be within any topic's retention.


class Publisher:
    """Sends records on with their keys and headers. `flush` returns once all are safe."""

    def __init__(
        self, clients: Clients, source: Topic, gives_up: Callable[[], bool], accept_loss: bool
    ) -> None:
        self._clients, self._source, self._gives_up = clients, source, gives_up
        self._producer, self._failure = clients.producer(), ""
        self._partitions: dict[str, int] = {}
        self._refresh_due = 0.0
        # A new bound method for each record on its way would keep the garbage collector busy.
        self._on_delivery = self._delivered
        self._largest: dict[str, int] = {}  # The size of the largest record that a topic has taken.
        self._accept_loss, self._safe_age_ms = accept_loss, _FRESH_MS

    def require(self, topic: str) -> None:
        deadline = time.monotonic() + min(_CREATION_SECONDS, self._clients.timeout)
        while (error := self._count_partitions(topic, self._clients.timeout)) is not None:
            if time.monotonic() >= deadline:
                if error.name() == "LEADER_NOT_AVAILABLE":  # The producer will wait for it.
                    return
                raise self._clients.topic_error(topic, error)
            time.sleep(0.2)

    def _count_partitions(self, topic: str, timeout: float) -> Any:
        """Look up the number of a topic's partitions, and return any error."""
        self._partitions.setdefault(topic, 0)
        self._refresh_due = time.monotonic() + _REFRESH_SECONDS
        try:
            found = self._producer.list_topics(topic, timeout).topics[topic]
        except self._clients.kafka.KafkaException as failure:
            return failure.args[0]
        self._partitions[topic] = len(found.partitions) or self._partitions[topic]
        return found.error

    def serve(self, topic: str, record: Any, value: Any) -> None:
        """Send a record's new value, which keeps the record's time."""
        message = record.message
        key, timestamp = message.key(), message.timestamp()[1]
        if timestamp <= 0:
            timestamp = 0
        elif (age_ms := time.time() * 1000 - timestamp) > self._safe_age_ms:
            self._refuse_expired(topic, record, age_ms)
        is_small = len(value or b"") + len(key or b"") <= self._largest.get(topic, -1)
        if (
            is_small
            and self._partitions[topic] == self._source.partitions
            and not message.headers()
        ):
            try:  # This is the usual case of `_send`, at half of its cost.
                return self._producer.produce(  # type: ignore[no-any-return]
                    topic, value, key, record.partition, self._on_delivery, timestamp=timestamp
                )
            except (BufferError, self._clients.kafka.KafkaException):
                pass  # `_send` waits for room, or explains the error.
        self._send(topic, record, value, [], timestamp)

    def send_dead_letter(self, topic: str, record: Any, problem: str) -> None:
        """A dead letter gets the present time, since an old one could make it expire at once."""
        notes = {
            "streamscale.topic": self._source.name,
            "streamscale.partition": str(record.partition),
            "streamscale.offset": str(record.offset),
            "streamscale.timestamp": str(record.message.timestamp()[1]),
            "streamscale.error": problem,
        }
        try:
            self._send(topic, record, record.value, list(notes.items()), 0)
        except UnpublishedError:
            notes["streamscale.error"] += "; the value is left out, being too large for this topic"
            try:
                self._send(topic, record, b"", list(notes.items()), 0)
            except UnpublishedError as error:
                raise BrokerError(f"cannot publish a dead letter: {error}") from None

    def _send(
        self, topic: str, record: Any, value: Any, notes: list[tuple[str, str]], timestamp: int
    ) -> None:
        key, headers = record.message.key(), record.message.headers()
        parts = {"key": key, "timestamp": timestamp}
        size = len(value or b"") + len(key or b"")
        if headers or notes:
            parts["headers"] = headers = [*(headers or ()), *notes]
            size += sum(len(name) + len(text or b"") for name, text in headers)
        if self._partitions[topic] == self._source.partitions:
            parts["partition"] = record.partition  # Its producer may have hashed keys in any way.
        if size <= self._largest.get(topic, -1):
            return self._produce(topic, record, value, parts, self._delivered)
        # It goes alone, so that if it is too large, no other record is refused or sent past it.
        answers: list[tuple[Any, Any]] = []  # Only a failure is answered.
        self.flush()
        self._produce(topic, record, value, parts, lambda *answer: answers.append(answer))
        self.flush()
        for error, message in answers:
            if error is not None and error.name() in _TOO_LARGE:
                raise _too_large(record, topic, size)
            self._delivered(error, message)
        self.flush()
        self._largest[topic] = size

    def _produce(self, topic: str, record: Any, value: Any, parts: Any, on_delivery: Any) -> None:
        while True:
            try:
                self._producer.produce(topic, value, on_delivery=on_delivery, **parts)
                return
            except BufferError:
                self.flush()
            except self._clients.kafka.KafkaException as error:
                if error.args[0].name() in _TOO_LARGE:
                    raise _too_large(record, topic, len(value or b"")) from None
                raise BrokerError(
                    f"cannot publish partition {record.partition}, offset {record.offset} to "
                    f"{topic!r}: {self._clients.text(error)}"
                ) from None

    def _delivered(self, error: Any, message: Any) -> None:
        if error is not None and not self._failure:
            self._failure = f"cannot publish to {message.topic()!r}: {self._clients.text(error)}"

    def _refuse_expired(self, topic: str, record: Any, age_ms: float) -> None:
        known = self._source.retention_ms_of(topic)
        self._safe_age_ms = DEFAULT_RETENTION_MS if known is None else known
        if age_ms <= self._safe_age_ms:
            return
        problem = (
            f"{place_of(record)} is {age_ms / 3.6e6:,.1f} hours old and keeps its timestamp, so "
            f"the retention of {topic!r} may delete it at once"
        )
        if not self._accept_loss:
            remedy = "raise that topic's retention.ms"
            if known is None:
                remedy = "allow this client DescribeConfigs on that topic, to read its retention.ms"
            raise BrokerError(f"{problem}; {remedy}, or pass --accept-loss to publish it anyway")
        log.warning(problem)
        self._safe_age_ms = math.inf

    def flush(self) -> None:
        started = time.monotonic()
        while (waiting := self._producer.flush(0.2)) and not self._failure:
            if self._gives_up():
                self._failure = f"stopped with {waiting:,} records not yet delivered"
            elif (seconds := time.monotonic() - started) >= client.PATIENCE_SECONDS:
                # The producer retries such errors as NOT_ENOUGH_REPLICAS without a word.
                self._clients.warn(
                    f"the broker has not taken {waiting:,} records for {seconds:.0f} s, perhaps "
                    "because too few replicas are in sync"
                )
        if self._failure:
            raise BrokerError(f"{self._failure}. The next run goes on from the last checkpoint")

    def refresh(self) -> None:
        """Notice from time to time if a topic has gained partitions."""
        if time.monotonic() >= self._refresh_due:
            for topic in self._partitions:
                self._count_partitions(topic, 1.0)

    def close(self) -> None:
        self._producer.purge()
        self._producer.flush(0)
        self._producer = None


def _too_large(record: Any, topic: str, size: int) -> UnpublishedError:
    error = UnpublishedError(
        f"at {size:,} bytes it is too large for topic {topic!r}, unless its max.message.bytes "
        "is raised"
    )
    error.record = record
    return error
