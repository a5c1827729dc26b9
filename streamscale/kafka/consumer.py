"""The consumer that users call. It joins the clients, the topic and a processor into a run."""

import contextlib
import functools
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from streamscale import settings
from streamscale.errors import SettingsError
from streamscale.jobs.common import loaded
from streamscale.jobs.saved_options import na_of
from streamscale.kafka.client import Clients
from streamscale.kafka.folder import ANY_ID
from streamscale.kafka.member import GroupMember
from streamscale.kafka.processor import GroupProcessor
from streamscale.kafka.publisher import Publisher
from streamscale.kafka.records import (
    Record,
    ValueDecoder,
    ValueEncoder,
    from_json,
    from_json_verbatim,
)
from streamscale.kafka.registry import Registry, split_config
from streamscale.kafka.topic import Topic
from streamscale.stores.base import PathLike

_LONGEST_TIMEOUT = 3_600  # librdkafka's limit.


class Consumer:
    """Learns a scaler from a Kafka topic, trains a model on it, or serves either.

    Parameters
    ----------
    estimator : A new scaler to learn. With `target`, a `ScaledClassifier` or `ScaledRegressor` to
        train. With `output_topic`, a fitted scaler or model to serve, or the path of one; or a new
        scaler, which scales each record as it learns it.
    bootstrap_servers : `HOST:PORT`, unless `config` has it. There is no default.
    topic, group : What to read, and the consumer group that shares the work.
    state_dir : The folder of the checkpoints, which all consumers of the group must share.
    dead_letter_topic : Where bad records go.
    accept_loss : Go on, with a warning, if retention has deleted records before they were
        read, or would delete served ones at once.
    config : More settings for librdkafka, such as SASL and TLS.
    schema_registry : The URL of a Schema Registry, to read Avro and JSON Schema values. Its
        settings go in `config`, each after `schema.registry.`.
    timeout : Seconds to wait for the broker at the start, and for deliveries at a stop.

    The others are those of `Processor`.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        bootstrap_servers: str | None = None,
        topic: str,
        group: str,
        state_dir: PathLike,
        target: str | None = None,
        exclude: Sequence[str] | str | None = None,
        output_topic: str | None = None,
        closed: str = "right",
        min_periods: int = 2,
        skip_bad_records: bool = False,
        dead_letter_topic: str | None = None,
        accept_mostly_bad: bool = False,
        accept_loss: bool = False,
        config: Mapping[str, Any] | None = None,
        schema_registry: str | None = None,
        decoder: ValueDecoder | None = None,
        encoder: ValueEncoder | None = None,
        batch_size: int = 25_000,
        batch_seconds: float = 0.5,
        checkpoint_seconds: float | None = None,
        timeout: float = 10.0,
    ) -> None:
        topics = [topic, *(name for name in (output_topic, dead_letter_topic) if name is not None)]
        if not all(isinstance(name, str) and name for name in (*topics, group)):
            raise SettingsError("a topic and a group must each be a name that is not empty")
        if len(set(topics)) < len(topics):
            raise SettingsError("--topic, --output-topic and --dead-letter-topic must all differ")
        self._topic, self._output, self._dead_letters = topic, output_topic, dead_letter_topic
        self._accept_loss = settings.flag("accept_loss", accept_loss)
        self._timeout = settings.positive("timeout", timeout)
        if self._timeout > _LONGEST_TIMEOUT:
            raise SettingsError(f"timeout must be at most {_LONGEST_TIMEOUT} s, got {timeout!r}")
        config, for_registry = split_config(config or {})
        self._clients = Clients(bootstrap_servers, group, config, self._timeout)
        self._registry, estimator = None, loaded(estimator)
        if url := schema_registry or for_registry.get("url"):
            if decoder is not None:
                raise SettingsError("give a schema_registry or a decoder, not both")
            plain = from_json if output_topic is None or encoder else from_json_verbatim
            has_na = bool(na_of(estimator))
            decoder = self._registry = Registry(
                for_registry | {"url": url}, topic, plain, has_na, self._timeout
            )
        self._publisher: Any = None
        self._stopped_at = math.inf
        self._new_processor = functools.partial(
            GroupProcessor,
            estimator,
            state_dir,
            topic=topic,
            topic_id=ANY_ID,
            target=target,
            exclude=exclude,
            publish=None if output_topic is None else self._publish,
            closed=closed,
            min_periods=min_periods,
            skip_bad_records=skip_bad_records,
            on_bad_record=None if dead_letter_topic is None else self._send_dead_letter,
            accept_mostly_bad=accept_mostly_bad,
            decoder=decoder,
            encoder=encoder,
            batch_size=batch_size,
            batch_seconds=batch_seconds,
            checkpoint_seconds=checkpoint_seconds,
        )
        self._processor = self._new_processor()  # This checks the settings, with no broker yet.

    @property
    def counts(self) -> dict[str, int]:
        """This run's counts: `records` that were used, `bad` records and `tombstones` that were
        skipped, and offsets that were `lost` to retention."""
        return self._processor.counts

    def stop(self) -> None:
        """Make `run` checkpoint, leave the group and return. Any thread may call it."""
        self._stopped_at = min(self._stopped_at, time.monotonic())

    def run(self, *, until_end: bool = False) -> Any:
        """Consume until stopped, or with `until_end` to the end of the assigned partitions.

        Return the model, or the merged scaler of the whole folder. In the main thread, SIGTERM and
        Ctrl-C stop the run after a checkpoint. With `until_end`, the signal then takes its usual
        effect, because the result is incomplete.
        """
        try:
            with _stopping_on_signals(self.stop) as signals:
                self._run(until_end)
        finally:
            self._stopped_at, self._clients.is_running = math.inf, False
        if signals and until_end:
            signal.raise_signal(signals[0])
        return self._processor.result()

    def _is_stopped(self) -> bool:
        return self._stopped_at < math.inf

    def _run(self, until_end: bool) -> None:
        self._processor = self._new_processor()
        with contextlib.ExitStack() as stack:
            topic = Topic(self._clients, self._topic)
            stack.callback(topic.close)
            if not topic.find(self._is_stopped):
                return
            flush = functools.partial(self._before_checkpoint, topic)
            self._processor = processor = self._new_processor(topic_id=topic.id, flush=flush)
            self._confirmed = self.counts
            processor.prepare(topic.partitions, self._output)
            if outputs := [name for name in (self._output, self._dead_letters) if name]:
                self._publisher = Publisher(self._clients, topic, self._gives_up, self._accept_loss)
                stack.callback(self._publisher.close)
                for name in outputs:
                    self._publisher.require(name)
            member = GroupMember(self._clients, topic, processor, self._registry, self._accept_loss)
            stack.callback(member.leave)  # After the last checkpoint, which the next owner needs.
            with processor:
                self._clients.is_running = True
                member.run(until_end, self._is_stopped)

    def _gives_up(self) -> bool:
        return time.monotonic() > self._stopped_at + self._timeout

    def _publish(self, record: Record, value: Any) -> None:
        self._publisher.serve(self._output, record, value)

    def _send_dead_letter(self, record: Record, problem: str) -> None:
        self._publisher.send_dead_letter(self._dead_letters, record, problem)

    def _before_checkpoint(self, topic: Topic) -> None:
        if self._publisher is not None:
            self._publisher.flush()
            self._publisher.refresh()
        if self.counts != self._confirmed:  # A re-created topic's records must not be saved.
            topic.confirm()
            self._confirmed = self.counts


@contextlib.contextmanager
def _stopping_on_signals(stop: Callable[[], None]) -> Iterator[list[int]]:
    """Yield the list of signals that came. A second one meets the usual handler again."""
    received: list[int] = []
    usual: dict[int, Any] = {}

    def restore() -> None:
        while usual:
            signal.signal(*usual.popitem())

    def handle(number: int, frame: object) -> None:
        received.append(number)
        stop()
        restore()

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
            if number not in usual and signal.getsignal(number) not in (signal.SIG_IGN, None):
                usual[number] = signal.signal(number, handle)
    try:
        yield received
    finally:
        restore()
