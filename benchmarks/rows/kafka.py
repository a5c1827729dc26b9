"""Learning from a Kafka topic, beside a poll loop with river."""

import itertools
import json
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import streamscale as ss
from benchmarks import data
from benchmarks.race import Entry, Race, Results
from benchmarks.registry import Setup, row

PARTITIONS = 16  # The mock cluster keeps about 5 MB in each.


@row("kafka")
def kafka(setup: Setup) -> Iterator[Race]:
    """Learning JSON records of 30 fields from Kafka, from joining the group to leaving it."""
    yield from _race(setup, "JSON records", _rows(setup), json.loads, "json.loads", must=2)


@row("kafka-nested")
def nested(setup: Setup) -> Iterator[Race]:
    """Learning the 30 fields of an object inside change events, by their dotted names."""
    events = [{"op": "c", "before": None, "after": fields} for fields in _rows(setup)]
    scaler = ss.StandardScaler(columns=[f"after.{name}" for name in data.names()])

    def decode(value: bytes) -> Any:
        return json.loads(value)["after"]

    yield from _race(
        setup, "nested JSON records", events, decode, "json.loads", scaler, must=2, aim=5
    )


@row("kafka-avro")
def avro(setup: Setup) -> Iterator[Race]:
    """Learning Avro records of 30 fields, whose schema a Schema Registry has."""
    from confluent_kafka.schema_registry import SchemaRegistryClient
    from confluent_kafka.schema_registry.avro import AvroDeserializer

    from tests.kafka.registry import FakeRegistry

    fields = [{"name": name, "type": "double"} for name in data.names()]
    with closing(FakeRegistry()) as registry:
        schema = {"type": "record", "name": "Event", "fields": fields}
        values = registry.serialized("avro", schema, _rows(setup, 32_000))
        decode = AvroDeserializer(SchemaRegistryClient({"url": registry.url}))
        yield from _race(
            setup, "Avro records", values, decode, "AvroDeserializer", url=registry.url
        )


def _rows(setup: Setup, count: int = 128_000) -> list[dict[str, float]]:
    return list(data.dict_rows(data.raw(setup.size(count, 2_000))[0].round(4)))


def _race(
    setup: Setup,
    what: str,
    values: list[Any],
    decode: Callable[[bytes], Any],
    decoder_name: str,
    scaler: Any = None,
    url: str | None = None,
    **targets: float,
) -> Iterator[Race]:
    import confluent_kafka
    from river.preprocessing import StandardScaler

    from streamscale.kafka import Consumer
    from tests.kafka import cluster as clusters

    names, runs = data.names(), itertools.count()
    with closing(clusters.start()) as cluster:
        topic = cluster.topic(PARTITIONS)
        cluster.send(topic, values, partitions=PARTITIONS)

        def ours() -> Any:
            name = f"{topic}-{next(runs)}"
            places = {"topic": topic, "group": name, "state_dir": setup.folder / name}
            servers = {"bootstrap_servers": cluster.servers, "schema_registry": url}
            return Consumer(scaler or ss.StandardScaler(), **servers, **places).run(until_end=True)

        def poll_loop() -> Any:
            learner = StandardScaler()
            consumer = confluent_kafka.Consumer(
                {
                    "bootstrap.servers": cluster.servers,
                    "group.id": f"{topic}-{next(runs)}",
                    "auto.offset.reset": "earliest",
                    "fetch.queue.backoff.ms": 20,  # As ours has it.
                }
            )
            consumer.subscribe([topic])
            for _ in values:
                learner.learn_one(decode(consumer.poll(60).value()))
            consumer.close()
            return learner

        def read_ours(learner: Any) -> Results:
            return {"count": learner.n_samples_seen_, "mean": learner.mean_, "var": learner.var_}

        def read_rivers(learner: Any) -> Results:
            found = {"count": learner.counts, "mean": learner.means, "var": learner.vars}
            return {key: [by_name[name] for name in names] for key, by_name in found.items()}

        yield Race(
            f"{len(values):,} {what} of {data.WIDTH} fields, {PARTITIONS} partitions",
            Entry("streamscale", ours, read_ours),
            [Entry(f"poll, {decoder_name} and river", poll_loop, read_rivers, **targets)],
        )
