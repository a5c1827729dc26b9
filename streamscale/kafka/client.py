"""Kafka's clients: their settings, their errors and their messages."""

import logging
import math
import re
import time
from collections.abc import Iterable, Mapping
from typing import Any

from streamscale.errors import SettingsError, StreamscaleError, log, missing_extra

Config = Mapping[str, Any]

# Users cannot change these settings, or records could be skipped or counted twice.
_FIXED = {
    "enable.auto.commit": "false",
    "auto.offset.reset": "error",
    "enable.partition.eof": "true",
}
_CONSUMER = {
    "fetch.queue.backoff.ms": 20,  # The default idles for a second after a full queue.
    "group.protocol": "classic",  # How partitions are assigned must not change with the client.
    "topic.metadata.refresh.interval.ms": 30_000,  # So a new partition is read within a minute.
}
_PRODUCER = {
    "enable.idempotence": True,
    "message.timeout.ms": 0,  # Never give up on a record, so an outage cannot reorder them.
    "message.max.bytes": 100_000_000,  # It is for the broker to say what is too large.
}
# A report of success would cost a call for each record.
_ONLY_FAILURES = {"delivery.report.only.error": True}
# Kafka's protocol calls these retriable, or has a member join its group again after them. The
# client's own `retriable()` is false for every error that comes from `poll`.
_RETRIABLE = """BROKER_NOT_AVAILABLE COORDINATOR_LOAD_IN_PROGRESS COORDINATOR_NOT_AVAILABLE
    FENCED_LEADER_EPOCH FENCED_MEMBER_EPOCH FETCH_SESSION_ID_NOT_FOUND ILLEGAL_GENERATION
    INCONSISTENT_TOPIC_ID INVALID_FETCH_SESSION_EPOCH KAFKA_STORAGE_ERROR LEADER_NOT_AVAILABLE
    LISTENER_NOT_FOUND MEMBER_ID_REQUIRED NETWORK_EXCEPTION NOT_CONTROLLER NOT_COORDINATOR
    NOT_ENOUGH_REPLICAS NOT_ENOUGH_REPLICAS_AFTER_APPEND NOT_LEADER_FOR_PARTITION
    OFFSET_NOT_AVAILABLE REBALANCE_IN_PROGRESS REPLICA_NOT_AVAILABLE REQUEST_TIMED_OUT
    STALE_MEMBER_EPOCH THROTTLING_QUOTA_EXCEEDED UNKNOWN_LEADER_EPOCH UNKNOWN_MEMBER_ID
    UNKNOWN_TOPIC_ID UNSTABLE_OFFSET_COMMIT _ALL_BROKERS_DOWN _MAX_POLL_EXCEEDED _RESOLVE
    _TIMED_OUT _TIMED_OUT_QUEUE _TRANSPORT _WAIT_COORD"""
_CALLBACKS = {"logger", "error_cb"}  # All that a client says must pass through `Clients.text`.
_SECRET = re.compile(r"password|passphrase|secret|token|jaas|key\.pem|oauthbearer\.config|_key$")
UNKNOWN_TOPIC = "UNKNOWN_TOPIC_OR_PART", "_UNKNOWN_TOPIC", "_UNKNOWN_PARTITION"
_QUIET_SECONDS = 30
PATIENCE_SECONDS = 5.0  # A failure that passes sooner is not worth a warning.


class BrokerError(StreamscaleError, ConnectionError):
    """The cluster cannot be reached, or has refused a request."""


class UnknownTopicError(BrokerError):
    """The cluster has no such topic."""


def is_retriable(error: Any) -> bool:
    return bool(error.retriable() or error.name() in _RETRIABLE.split())


def without_secrets(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return text


class Clients:
    """Makes clients from the user's settings, and passes on their messages without secrets."""

    def __init__(self, servers: str | None, group: str, config: Config, timeout: float) -> None:
        try:
            import confluent_kafka.admin
        except ImportError:
            raise missing_extra("confluent-kafka", "kafka") from None
        self.kafka: Any = confluent_kafka
        self._config, self.timeout = dict(config), timeout
        if servers:
            self._config["bootstrap.servers"] = servers
        self._servers = self._config.get("bootstrap.servers")
        if not self._servers:
            raise SettingsError("there is no default broker; give --bootstrap-servers HOST:PORT")
        self._fixed = _FIXED | {"group.id": group}
        for key, value in self._fixed.items():
            if str(self._config.pop(key, value)).lower() != value.lower():
                raise SettingsError(
                    f"the client setting {key} must be {value!r} here, because --group and the "
                    "checkpoints decide what is read; leave it out"
                )
        if key := min(self._config.keys() & _CALLBACKS, default=""):
            raise SettingsError(f"the client setting {key} cannot be given; use Python's logging")
        self._secrets = [str(value) for key, value in self._config.items() if _SECRET.search(key)]
        # The client quotes the part of this one that it cannot parse.
        self._secrets += str(self._config.get("sasl.oauthbearer.config", "")).split()
        self._last_error = ""
        self.is_running = False
        self._quiet_until = 0.0
        self._first_failure = self._last_failure = -math.inf

    @property
    def is_cooperative(self) -> bool:
        strategy = str(self._config.get("partition.assignment.strategy")).lower()
        protocol = str(self._config.get("group.protocol")).lower()
        return "cooperative" in strategy or protocol == "consumer"

    @property
    def reads_uncommitted(self) -> bool:
        return str(self._config.get("isolation.level")).lower() == "read_uncommitted"

    @property
    def session_seconds(self) -> float:
        return float(self._config.get("session.timeout.ms", 45_000)) / 1000

    def prefer_sticky(self) -> None:
        """Keep partitions where they are in a rebalance, unless the user has chosen otherwise."""
        if not self.is_cooperative:
            self._config.setdefault("partition.assignment.strategy", "cooperative-sticky")

    def consumer(self) -> Any:
        return self._make(self.kafka.Consumer, _CONSUMER | self._config | self._fixed)

    def producer(self) -> Any:
        defaults = dict(_PRODUCER)
        for key in self._config.keys() & {"acks", "request.required.acks"}:
            if str(self._config[key]) == "0":
                raise SettingsError(f"with {key}=0 a record could be lost unnoticed; leave it out")
            defaults.pop("enable.idempotence", None)  # It would refuse any but "all".
        return self._make(self.kafka.Producer, defaults | self._config | _ONLY_FAILURES)

    def admin(self) -> Any:
        return self._make(self.kafka.admin.AdminClient, self._config)

    def _make(self, kind: Any, config: dict[str, Any]) -> Any:
        try:
            return kind({"logger": self, "error_cb": self.on_error} | config)
        except (self.kafka.KafkaException, TypeError, ValueError) as error:
            problem = self.text(error)
        raise SettingsError(f"the Kafka client refused its settings: {problem}")

    def text(self, error: Any) -> str:
        if isinstance(error, self.kafka.KafkaException):
            error = error.args[0]
        text = error.str() if isinstance(error, self.kafka.KafkaError) else str(error)
        return without_secrets(text, self._secrets)

    def log(self, level: int, template: str, *parts: Any) -> None:
        """Take librdkafka's log, which repeats its errors and is shown only with `debug`."""
        shown = logging.INFO if "debug" in self._config else logging.DEBUG
        log.log(shown, self.text(template % parts))

    def on_error(self, error: Any) -> None:
        if error.fatal():
            raise BrokerError(f"the Kafka client has failed: {self.text(error)}")
        if error.name() != "_ALL_BROKERS_DOWN" or not self._last_error:
            self._last_error = self.text(error)
        self.warn(self._last_error)

    def retry(self, error: Any) -> None:
        """Take an error that the client retries by itself, and warn if such errors go on."""
        now = time.monotonic()
        if now - self._last_failure > 2 * _QUIET_SECONDS:
            self._first_failure = now
        self._last_failure = now
        if now - self._first_failure >= PATIENCE_SECONDS or error.name() == "_MAX_POLL_EXCEEDED":
            self.warn(self.text(error))

    def warn(self, problem: str) -> None:
        if self.is_running and time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            log.warning(f"{problem}; trying again")

    def topic_error(self, topic: str, error: Any) -> BrokerError:
        if error.name() in UNKNOWN_TOPIC:
            return UnknownTopicError(f"there is no topic {topic!r} at {self._servers}")
        if error.name() in ("_TIMED_OUT", "_TRANSPORT"):
            return BrokerError(
                f"no answer from Kafka at {self._servers} within {self.timeout:g} s "
                f"({self._last_error or self.text(error)}); check --bootstrap-servers and the "
                "security settings, or raise --timeout"
            )
        return BrokerError(f"cannot use topic {topic!r}: {self.text(error)}")
