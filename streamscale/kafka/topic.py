"""A topic's identity, watched so that a deleted or re-created one is noticed."""

import math
import time
from collections.abc import Callable, Iterable
from typing import Any

from streamscale.errors import DataError
from streamscale.kafka.client import (
    UNKNOWN_TOPIC,
    BrokerError,
    Clients,
    UnknownTopicError,
    is_retriable,
)
from streamscale.kafka.folder import is_another_topic, recreated_error

_WATCH_SECONDS = 5.0
_CONFIRM_SECONDS = 2.0
_RETRY_SECONDS = 0.2
DEFAULT_RETENTION_MS = 7 * 86_400_000


class Topic:
    def __init__(self, clients: Clients, name: str) -> None:
        self._clients, self.name, self._timeout = clients, name, clients.timeout
        self._admin = clients.admin()
        self._answer: Any = None
        self._due = self._unknown_since = math.inf
        self.id, self.partitions = "", 0

    def find(self, is_stopped: Callable[[], bool]) -> bool:
        """Learn the id and the number of partitions, unless the run is stopped first."""
        deadline = time.monotonic() + self._timeout
        self._ask()
        while self._wait_for([self._answer], is_stopped):
            failure = self._answer.exception()
            if failure is None or not is_retriable(failure.args[0]) or time.monotonic() >= deadline:
                self._take_answer()
                return True
            time.sleep(_RETRY_SECONDS)
            self._ask()
        return False

    def settled_ends(self, partitions: list[int], is_stopped: Callable[[], bool]) -> dict[int, int]:
        """Return where the partitions end now, once no open transaction hides a record before
        that. Return nothing if the run is stopped first."""
        last = self.ends(partitions, is_stopped, committed=False)
        deadline = time.monotonic() + self._timeout
        while last and not self._clients.reads_uncommitted:
            stable = self.ends(partitions, is_stopped, committed=True)
            if not (held := [p for p, end in sorted(stable.items()) if end < last[p]]):
                break
            if time.monotonic() >= deadline:
                raise BrokerError(
                    f"partition {held[0]} has an open transaction at offset {stable[held[0]]:,}, "
                    f"which still hides its end after {self._timeout:g} s; raise --timeout, or run "
                    "again once the transaction is committed or aborted"
                )
            time.sleep(_RETRY_SECONDS)
        return last

    def ends(
        self, partitions: Iterable[int], is_stopped: Callable[[], bool], *, committed: bool
    ) -> dict[int, int]:
        """Return the offset after each partition's last record, or nothing if the run is stopped
        first. With `committed`, a partition ends where its first open transaction begins."""
        kafka, latest = self._clients.kafka, self._clients.kafka.admin.OffsetSpec.latest()
        levels = kafka.IsolationLevel
        level = levels.READ_COMMITTED if committed else levels.READ_UNCOMMITTED
        wanted = {kafka.TopicPartition(self.name, partition): latest for partition in partitions}
        while True:
            answers = self._admin.list_offsets(
                wanted, isolation_level=level, request_timeout=self._timeout
            )
            if not self._wait_for(answers.values(), is_stopped):
                return {}
            if not (failures := [e.args[0] for one in answers.values() if (e := one.exception())]):
                return {place.partition: one.result().offset for place, one in answers.items()}
            if failures[0].name() in UNKNOWN_TOPIC:
                self.confirm()
            elif not is_retriable(failures[0]):
                raise self._clients.topic_error(self.name, failures[0])
            self._clients.retry(failures[0])
            time.sleep(_RETRY_SECONDS)

    def retention_ms_of(self, topic: str) -> float | None:
        """Return the age at which another topic drops a record with its own time, if known."""
        resource = self._clients.kafka.admin.ConfigResource("topic", topic)
        (answer,) = self._admin.describe_configs(
            [resource], request_timeout=_CONFIRM_SECONDS
        ).values()
        if answer.exception() is not None:  # The user may lack the right to ask.
            return None
        found = {name: entry.value for name, entry in answer.result().items()}
        retention = float(found.get("retention.ms") or DEFAULT_RETENTION_MS)
        deletes = "delete" in (found.get("cleanup.policy") or "delete") and retention >= 0
        keeps_time = found.get("message.timestamp.type") != "LogAppendTime"
        return retention if deletes and keeps_time else math.inf

    def _wait_for(self, answers: Iterable[Any], is_stopped: Callable[[], bool]) -> bool:
        while not all(answer.done() for answer in answers):
            self._admin.poll(0.002)
            if is_stopped():
                return False
        return True

    def watch(self) -> None:
        """Ask from time to time, without waiting for the answer."""
        if self._answer is None and time.monotonic() >= self._due:
            self._ask()
        self._admin.poll(0)
        if self._answer is not None and self._answer.done():
            self._check_answer()

    def confirm(self) -> None:
        """Check that what was read until now came from this topic, if the broker answers soon."""
        self._ask()
        deadline = time.monotonic() + _CONFIRM_SECONDS
        self._wait_for([self._answer], lambda: time.monotonic() >= deadline)
        if self._answer.done():
            self._check_answer()

    def close(self) -> None:
        self._admin = self._answer = None

    def _ask(self) -> None:
        topics = self._clients.kafka.TopicCollection([self.name])
        self._answer = self._admin.describe_topics(topics, request_timeout=self._timeout)[self.name]
        self._due = time.monotonic() + _WATCH_SECONDS

    def _take_answer(self) -> None:
        self._admin.poll(0)
        answer, self._answer = self._answer, None
        if (failure := answer.exception()) is not None:
            raise self._clients.topic_error(self.name, failure.args[0])
        found = answer.result()
        if self.id and is_another_topic(self.id, str(found.topic_id)):
            raise recreated_error(self.name, self.id, found.topic_id, "during this run")
        self.id, self.partitions = str(found.topic_id), len(found.partitions)

    def _check_answer(self) -> None:
        try:
            self._take_answer()
        except UnknownTopicError:
            # A broker that is starting may not know of it yet.
            self._unknown_since = min(self._unknown_since, time.monotonic())
            if time.monotonic() - self._unknown_since >= self._timeout:
                raise DataError(f"topic {self.name!r} has been deleted") from None
            self._clients.warn(f"the broker knows no topic {self.name!r}")
        except BrokerError:
            pass  # The clients report an outage themselves.
        else:
            self._unknown_since = math.inf
