"""One run as a member of a consumer group: rebalances, polling, and the end of the log."""

import contextlib
import math
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from streamscale.errors import DataError, SettingsError, listing, log
from streamscale.kafka.client import UNKNOWN_TOPIC, BrokerError, Clients, is_retriable
from streamscale.kafka.processor import GroupProcessor
from streamscale.kafka.registry import Registry
from streamscale.kafka.topic import Topic

_POLL_SECONDS = 0.05
_MOST_POLLS = 1000  # After this many, the run looks for a stop and for what is due.


class Received(NamedTuple):
    """A record, with the message whose key, headers and time are passed on."""

    partition: int
    offset: int
    value: Any
    message: Any

    @property
    def timestamp(self) -> int | None:
        milliseconds: int = self.message.timestamp()[1]
        return None if milliseconds < 0 else milliseconds


class GroupMember:
    def __init__(
        self,
        clients: Clients,
        topic: Topic,
        processor: GroupProcessor,
        registry: Registry | None,
        accept_loss: bool,
    ) -> None:
        self._registry = registry
        self._clients, self._topic, self._processor = clients, topic, processor
        self._accept_loss, self._timeout = accept_loss, clients.timeout
        self._trains = processor.is_exclusive
        if self._trains:  # Otherwise a second trainer could be given a topic's only partition.
            clients.prefer_sticky()
        self._client = clients.consumer()
        self._assigned: set[int] = set()
        self._ended: set[int] = set()
        self._unread: set[int] = set()  # Those read from their beginning, before the first record.
        self._stop_offsets: dict[int, int] = {}  # Only with `until_end`.
        self._polled: list[Any] = []
        self._committed: dict[int, int] = {}
        self._assigned_at = math.inf
        self._has_all = self._is_leaving = self._until_end = False
        self._is_stopped: Callable[[], bool] = lambda: False

    def run(self, until_end: bool, is_stopped: Callable[[], bool]) -> None:
        self._until_end, self._is_stopped = until_end, is_stopped
        self._client.subscribe(
            [self._topic.name], on_assign=self._assign, on_revoke=self._revoke, on_lost=self._lose
        )
        while not is_stopped():
            self._read()
            self._processor.tick()
            self._commit()
            self._topic.watch()
            if self._trains and not self._has_all and self._has_waited():
                raise SettingsError(
                    "another consumer of this group holds some of the partitions, and a trainer "
                    "needs them all; stop it, or give another --group"
                )
            if until_end and self._is_at_end():
                self._topic.confirm()
                if others := sorted(set(range(self._topic.partitions)) - self._assigned):
                    log.info(
                        f"Other consumers of the group hold partitions {listing(others)}; "
                        "the result is complete only when they have finished too"
                    )
                return

    def leave(self) -> None:
        self._is_leaving = True
        self._commit()
        # In an outage, closing would wait for as long as the session lasts.
        closing = threading.Thread(target=self._client.close, daemon=True)
        closing.start()
        closing.join(self._timeout)
        if closing.is_alive():
            log.warning(
                "the broker does not answer, so the group will not know at once that "
                "this consumer has left"
            )

    def _read(self) -> None:
        # With `consume`, a rebalance in mid-call would let records of the old assignment through.
        poll, polled, unread = self._client.poll, self._polled, self._unread
        stop_offsets, registry = self._stop_offsets, self._registry
        n_records, n_bytes = self._processor.room
        for turn in range(min(n_records, _MOST_POLLS)):
            if (message := poll(0 if turn else _POLL_SECONDS)) is None:
                break
            if (error := message.error()) is not None:
                self._hand_over()
                return self._handle(error, message)
            partition, offset, value = message.partition(), message.offset(), message.value()
            if unread and partition in unread:
                self._note_start(partition, offset)
            if (end := stop_offsets.get(partition)) is not None and offset >= end:
                self._hand_over()
                self._reach_end(partition, offset)
                continue
            if registry is not None and not registry.knows(value):
                self._hand_over()
                self._processor.checkpoint()  # The wait may be long.
                if not registry.wait_for_schema(value, self._is_stopped):
                    return
            # This spares the class's own constructor, which is Python code.
            polled.append(tuple.__new__(Received, (partition, offset, value, message)))
            if offset + 1 == end:
                self._ended.add(partition)
            if value and (n_bytes := n_bytes - len(value)) <= 0:
                break
        self._hand_over()

    def _hand_over(self) -> None:
        """Give the processor what was polled. Any other call to it must come after this one."""
        records = self._polled.copy()
        self._polled.clear()
        self._processor.add_all(records)

    def _note_start(self, partition: int, offset: int) -> None:
        self._unread.discard(partition)
        if offset:
            log.info(
                f"Partition {partition} begins at offset {offset:,}; "
                "earlier records are no longer in the topic"
            )

    def _handle(self, error: Any, message: Any) -> None:
        name, partition = error.name(), message.partition()
        if name == "_PARTITION_EOF":
            if partition in self._assigned:
                self._reach_end(partition, message.offset())
        elif name == "_AUTO_OFFSET_RESET":
            self._out_of_range(partition, error)
        elif name in UNKNOWN_TOPIC:
            self._topic.confirm()
        elif is_retriable(error):
            self._clients.retry(error)
        else:
            raise BrokerError(f"cannot read {self._topic.name!r}: {self._clients.text(error)}")

    def _reach_end(self, partition: int, offset: int) -> None:
        """Note that all is read before `offset`. Records past the run's end wait for the next."""
        self._processor.skip_to(partition, min(offset, self._stop_offsets.get(partition, offset)))
        self._ended.add(partition)

    def _at(self, partition: int, offset: int | None) -> Any:
        kafka = self._clients.kafka
        offset = kafka.OFFSET_BEGINNING if offset is None else offset
        return kafka.TopicPartition(self._topic.name, partition, offset)

    def _assign(self, client: Any, given: list[Any]) -> None:
        if self._is_leaving:
            return
        self._hand_over()
        new = [each.partition for each in given if each.partition not in self._stop_offsets]
        # The client tells of an end only after an empty fetch, which a live topic never gives.
        if self._until_end and new:
            self._stop_offsets |= self._topic.settled_ends(new, self._is_stopped)
        starts = {each.partition: self._processor.start(each.partition) for each in given}
        places = [self._at(partition, offset) for partition, offset in starts.items()]
        (client.incremental_assign if self._clients.is_cooperative else client.assign)(places)
        self._assigned |= starts.keys()
        self._unread.update(partition for partition, offset in starts.items() if offset is None)
        self._assigned_at = time.monotonic()
        if starts:
            listed = [f"{p} ({'start' if at is None else at})" for p, at in sorted(starts.items())]
            log.info(f"Reading {self._topic.name!r}, partition (offset): {', '.join(listed)}")
        elif not self._assigned:
            log.info("The group has no partition for this consumer at present")
        if self._trains:
            self._topic.confirm()  # It may have more partitions by now.
            if not self._is_whole() and self._has_all:
                log.warning("another consumer has joined the group, and holds up the training")
            self._has_all |= self._is_whole()
            # A newcomer learns nothing until it is sure to be the only trainer.
            held = [self._at(partition, None) for partition in self._assigned]
            (client.resume if self._has_all else client.pause)(held)

    def _revoke(self, client: Any, taken: list[Any]) -> None:
        partitions = self._forget(taken)
        if not self._is_leaving:
            self._hand_over()
            self._processor.checkpoint()  # What it holds back, the next owner reads again.
            self._processor.discard(partitions)

    def _lose(self, client: Any, taken: list[Any]) -> None:
        if self._trains:  # Its lock keeps all others from the checkpoint.
            return self._revoke(client, taken)
        self._processor.discard(lost := self._forget(taken))
        self._polled[:] = [record for record in self._polled if record.partition not in lost]
        if not self._is_leaving:
            log.warning("the group went on without this consumer; joining it again")

    def _forget(self, taken: list[Any]) -> set[int]:
        partitions = {each.partition for each in taken}
        for kept in (self._assigned, self._ended, self._unread):
            kept -= partitions
        self._assigned_at = math.inf
        return partitions

    def _is_whole(self) -> bool:
        return len(self._assigned) >= self._topic.partitions

    def _has_waited(self) -> bool:
        """Tell whether a member that died would have handed over its partitions by now."""
        return time.monotonic() > self._assigned_at + self._clients.session_seconds + 5

    def _is_at_end(self) -> bool:
        if self._trains and not self._is_whole():
            return False
        return self._assigned <= self._ended if self._assigned else self._has_waited()

    def _commit(self) -> None:
        """Commit offsets, only so that the group's lag shows. The checkpoints are what counts."""
        saved = self._processor.saved_offsets
        if saved and saved != self._committed:
            places = [self._at(partition, offset) for partition, offset in saved.items()]
            with contextlib.suppress(self._clients.kafka.KafkaException):
                self._client.commit(offsets=places, asynchronous=True)
        self._committed = saved

    def _out_of_range(self, partition: int, error: Any) -> None:
        self._topic.confirm()
        offset = self._processor.start(partition)
        if offset is not None:  # Or else the beginning moved while it was looked up.
            self._account_for(partition, offset, error)
        # The client has stopped reading the partition, and `seek` would not start it again.
        if self._clients.is_cooperative:
            places = [self._at(partition, self._processor.start(partition))]
            self._client.incremental_unassign(places)
            self._client.incremental_assign(places)
        else:
            self._client.assign([self._at(p, self._processor.start(p)) for p in self._assigned])

    def _account_for(self, partition: int, offset: int, error: Any) -> None:
        place = f"partition {partition} of {self._topic.name!r}"
        ends = None
        with contextlib.suppress(self._clients.kafka.KafkaException):
            ends = self._client.get_watermark_offsets(self._at(partition, 0), self._timeout)
        if ends is None:
            raise DataError(f"{place} has no offset {offset}: {self._clients.text(error)}")
        first, end = ends
        if offset >= first:
            raise DataError(
                f"{place} was read up to offset {offset}, but has been cut back and now ends at "
                f"{end}; the checkpoint holds records that the topic has lost, so give a new "
                "--state-dir"
            )
        loss = f"{place}: offsets {offset} to {first - 1} were deleted before they were read"
        if not self._accept_loss:
            self._processor.checkpoint()
            raise DataError(f"{loss}; pass --accept-loss to go on without them")
        log.warning(loss)
        self._processor.accept_loss(partition, first)
