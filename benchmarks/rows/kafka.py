"""Learning from a Kafka topic, beside a poll loop with river."""

import itertools
import json
from collections.abc import Iterator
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
    import confluent_kafka
    from river.preprocessing import StandardScaler

    from streamscale.kafka import Consumer
    from tests.kafka import cluster as clusters

    count, names, runs = setup.size(128_000, 2_000), data.names(), itertools.count()
    with closing(clusters.start()) as cluster:
        topic = cluster.topic(PARTITIONS)
        cluster.send(topic, data.dict_rows(data.raw(count)[0].round(4)), partitions=PARTITIONS)

        def ours() -> Any:
            name = f"{topic}-{next(runs)}"
            places = {"topic": topic, "group": name, "state_dir": setup.folder / name}
            consumer = Consumer(ss.StandardScaler(), bootstrap_servers=cluster.servers, **places)
            return consumer.run(until_end=True)

        def poll_loop() -> Any:
            scaler = StandardScaler()
            consumer = confluent_kafka.Consumer(
                {
                    "bootstrap.servers": cluster.servers,
                    "group.id": f"{topic}-{next(runs)}",
                    "auto.offset.reset": "earliest",
                    "fetch.queue.backoff.ms": 20,  # As ours has it.
                }
            )
            consumer.subscribe([topic])
            for _ in range(count):
                scaler.learn_one(json.loads(consumer.poll(60).value()))
            consumer.close()
            return scaler

        def read_ours(scaler: Any) -> Results:
            return {"count": scaler.n_samples_seen_, "mean": scaler.mean_, "var": scaler.var_}

        def read_rivers(scaler: Any) -> Results:
            found = {"count": scaler.counts, "mean": scaler.means, "var": scaler.vars}
            return {key: [values[name] for name in names] for key, values in found.items()}

        yield Race(
            f"{count:,} JSON records of {data.WIDTH} fields, {PARTITIONS} partitions",
            Entry("streamscale", ours, read_ours),
            [Entry("poll, json.loads and river", poll_loop, read_rivers, must=2)],
        )
