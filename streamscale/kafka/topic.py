"""A topic's identity, watched so that a deleted or re-created one is noticed."""

import math
import time
from collections.abc import Callable
from typing import Any

from streamscale.errors import DataError
from streamscale.kafka.client import BrokerError, Clients, UnknownTopicError
from streamscale.kafka.folder import recreated_error

_WATCH_SECONDS = 5.0
_CONFIRM_SECONDS = 2.0


class Topic:
    def __init__(self, clients: Clients, name: str) -> None:
        self._clients, self.name, self._timeout = clients, name, clients.timeout
        self._admin = clients.admin()
        self._answer: Any = None
        self._due = self._unknown_since = math.inf
        self.id, self.partitions = "", 0

    def find(self, is_stopped: Callable[[], bool]) -> bool:
        """Learn the id and the number of partitions, unless the run is stopped first."""
        self._ask()
        while not self._answer.done():
            self._admin.poll(0.005)
            if is_stopped():
                return False
        self._take_answer()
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
        while not self._answer.done() and time.monotonic() < deadline:
            self._admin.poll(0.001)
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
        if self.id and self.id != str(found.topic_id):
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
