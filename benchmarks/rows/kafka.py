"""Learning from a Kafka topic and serving on one, beside a poll loop with river."""

import itertools
import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

import streamscale as ss
from benchmarks import data
from benchmarks.race import Entry, Race, Results
from benchmarks.registry import Setup, row

PARTITIONS = 16  # The mock cluster keeps about 5 MB in each.
_DEVICES = 64 * PARTITIONS  # So each stays in one partition when records are dealt in turn.
_NUMBERS, _TEXTS = [f"x{i}" for i in range(6)], [f"c{i}" for i in range(8)]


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


@row("kafka-serve-mixed")
def serve_mixed(setup: Setup) -> Iterator[Race]:
    """Serving a model on JSON records of 6 numbers and 8 categories, from topic to topic."""

    from streamscale.kafka import Consumer
    from tests.kafka import cluster as clusters

    rows, labels = _mixed_rows(setup.size(128_000, 2_000))
    model = ss.ScaledClassifier(ss.Preprocessor()).fit(rows[:2_000], labels[:2_000])
    pipeline = _as_river(model, rows[:2_000])
    with closing(clusters.start()) as cluster:
        topic = cluster.topic(PARTITIONS)
        cluster.send(topic, rows, partitions=PARTITIONS)

        def ours() -> str:
            output = cluster.topic(PARTITIONS)
            places = {"topic": topic, "group": output, "state_dir": setup.folder / output}
            consumer = Consumer(
                model, bootstrap_servers=cluster.servers, output_topic=output, **places
            )
            consumer.run(until_end=True)
            return output

        def predicted(record: dict[str, Any]) -> dict[str, Any]:
            probability = pipeline.predict_proba_one(record)[True]
            record["prediction"], record["probability"] = probability > 0.5, probability
            return record

        def poll_loop() -> str:
            return _republish(cluster, topic, len(rows), predicted)

        def read(output: str) -> Results:
            served = _published(cluster, output)
            results = {key: [x.pop(key) for x in served] for key in ("prediction", "probability")}
            return results | {"other fields are kept": served == rows}

        yield Race(
            f"serving {len(rows):,} JSON records of mixed fields, {PARTITIONS} partitions",
            Entry("streamscale", ours, read),
            [Entry("poll, json, river and produce", poll_loop, read, must=1.5, aim=3)],
        )


@row("kafka-online")
def online(setup: Setup) -> Iterator[Race]:
    """Learning JSON records of 10 numbers by device, and publishing each one scaled."""
    from river.preprocessing import StandardScaler

    from streamscale.kafka import Consumer
    from tests.kafka import cluster as clusters

    names, count = data.names()[:10], setup.size(128_000, 4_096)
    rows = [
        {"device": f"d{index % _DEVICES}"} | dict(zip(names, xs, strict=True))
        for index, xs in enumerate(data.raw(count, len(names))[0].round(4).tolist())
    ]
    with closing(clusters.start()) as cluster:
        topic = cluster.topic(PARTITIONS)
        cluster.send(topic, rows, partitions=PARTITIONS)

        def ours() -> str:
            output = cluster.topic(PARTITIONS)
            places = {"topic": topic, "group": output, "state_dir": setup.folder / output}
            options = {"output_topic": output, "min_periods": 1}  # River has no missing results.
            scaler = ss.GroupedScaler(by="device")
            Consumer(scaler, bootstrap_servers=cluster.servers, **places, **options).run(
                until_end=True
            )
            return output

        def poll_loop() -> str:
            scalers = defaultdict(StandardScaler)

            def scaled(record: dict[str, Any]) -> dict[str, Any]:
                scaler = scalers[device := record.pop("device")]
                scaler.learn_one(record)
                return {"device": device} | scaler.transform_one(record)

            return _republish(cluster, topic, len(rows), scaled)

        def read(output: str) -> Results:
            served = _published(cluster, output)
            devices = [int(x["device"][1:]) for x in served]
            return {name: [x[name] for x in served] for name in names} | {"device": devices}

        yield Race(
            f"{count:,} JSON records of 10 numbers, {_DEVICES:,} devices, {PARTITIONS} partitions",
            Entry("streamscale", ours, read),
            [Entry("poll, json, a dict of river's scalers and produce", poll_loop, read, must=2)],
        )


def _republish(cluster: Any, topic: str, count: int, change: Callable[[Any], Any]) -> str:
    """Poll, change and produce one record at a time, and return the new topic."""
    import confluent_kafka

    output = cluster.topic(PARTITIONS)
    consumer = _subscribed(cluster.servers, topic, output)
    config = {"bootstrap.servers": cluster.servers, "enable.idempotence": True}
    producer = confluent_kafka.Producer(config)
    for index in range(count):
        message = consumer.poll(60)
        value = json.dumps(change(json.loads(message.value())))
        producer.produce(output, value, message.key(), message.partition())
        if index % 1_000 == 0:
            producer.poll(0)  # Otherwise the delivery reports would fill its queue.
    producer.flush()
    consumer.close()
    return output


def _published(cluster: Any, topic: str) -> list[Any]:
    """Return a topic's records in the order in which their inputs were dealt to the partitions."""
    messages = cluster.read(topic, PARTITIONS)
    messages.sort(key=lambda message: (message.offset(), message.partition()))
    return [json.loads(message.value()) for message in messages]


def _mixed_rows(count: int) -> tuple[list[dict[str, Any]], list[bool]]:
    random = np.random.default_rng(0)
    numbers = data.raw(count, len(_NUMBERS))[0].round(4)
    codes = random.integers(10, size=(count, len(_TEXTS)))
    labels = (numbers[:, 0] > np.median(numbers[:, 0])) ^ (codes[:, 0] == 0)
    rows = [
        dict(zip(_NUMBERS + _TEXTS, xs + [f"v{code}" for code in own], strict=True))
        for xs, own in zip(numbers.tolist(), codes.tolist(), strict=True)
    ]
    return rows, labels.tolist()


def _as_river(model: Any, rows: list[dict[str, Any]]) -> Any:
    """Return river's pipeline with the model's weights, so that the two must agree closely."""
    from river import compose, linear_model, preprocessing

    union = (compose.Select(*_NUMBERS) | preprocessing.StandardScaler()) + (
        compose.Select(*_TEXTS) | preprocessing.OneHotEncoder(drop_zeros=True)
    )
    for x in rows:
        union.learn_one(x)
    regression = linear_model.LogisticRegression(intercept_init=model.b)
    for name, weight in zip(model.layer_.feature_names_in_, model.w.tolist(), strict=True):
        # River has no public way to set a weight.
        regression._weights[name.replace("=", "_")] = weight  # noqa: SLF001
    return union | regression


def _subscribed(servers: str, topic: str, group: str) -> Any:
    import confluent_kafka

    consumer = confluent_kafka.Consumer(
        {
            "bootstrap.servers": servers,
            "group.id": group,
            "auto.offset.reset": "earliest",
            "fetch.queue.backoff.ms": 20,  # As ours has it.
        }
    )
    consumer.subscribe([topic])
    return consumer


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
            consumer = _subscribed(cluster.servers, topic, f"{topic}-{next(runs)}")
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
