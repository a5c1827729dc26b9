"""A Kafka cluster for the tests and the benchmark.

It is librdkafka's mock, which speaks the wire protocol on a loopback port, unless
STREAMSCALE_TEST_KAFKA gives the HOST:PORT of a real broker.
"""

import ctypes
import json
import os
import secrets

import confluent_kafka as kafka
from confluent_kafka.admin import AdminClient, NewTopic

from tests.waiting import wait_for

REAL = os.environ.get("STREAMSCALE_TEST_KAFKA")


class Cluster:
    servers: str
    session_ms: int

    def __init__(self):
        self.topics = set()

    @property
    def config(self):
        """Settings that make a group notice a dead member soon."""
        return {"session.timeout.ms": self.session_ms, "heartbeat.interval.ms": 300}

    def topic(self, partitions=4, name=None):
        name = name or f"streamscale-test-{secrets.token_hex(6)}"
        self._create(name, partitions)
        self.topics.add(name)
        return name

    def delete(self, topic):
        self._delete(topic)
        self.topics.remove(topic)

    def send(self, topic, values, partition=None, partitions=4, **parts):
        """Send values in turn to the partitions. A dict is sent as JSON."""
        config = {"enable.idempotence": True, "message.max.bytes": 2_000_000}
        producer = kafka.Producer({"bootstrap.servers": self.servers, **config})
        failures = []
        for index, value in enumerate(values):
            producer.produce(
                topic,
                json.dumps(value).encode() if isinstance(value, dict) else value,
                partition=index % partitions if partition is None else partition,
                on_delivery=lambda error, _: error and failures.append(error),
                **{name: each[index] for name, each in parts.items()},
            )
            if index % 10_000 == 0:
                producer.flush(60)
        assert producer.flush(60) == 0
        assert not failures

    def _client(self, group="reader"):
        config = {"enable.partition.eof": True, "enable.auto.commit": False, "group.id": group}
        return kafka.Consumer({"bootstrap.servers": self.servers, **config})

    def read(self, topic, partitions=4):
        client, messages = self._client(), []
        client.assign(
            [kafka.TopicPartition(topic, p, kafka.OFFSET_BEGINNING) for p in range(partitions)]
        )
        ended = set()
        while len(ended) < partitions:
            message = client.poll(60)
            if message.error() is None:
                messages.append(message)
            else:
                assert message.error().code() == kafka.KafkaError._PARTITION_EOF
                ended.add(message.partition())
        client.close()
        return messages

    def committed(self, topic, group, partitions=4):
        client = self._client(group)
        places = client.committed([kafka.TopicPartition(topic, p) for p in range(partitions)], 60)
        client.close()
        return [place.offset for place in places]


class Mock(Cluster):
    session_ms = 3_000

    def __init__(self):
        super().__init__()
        self._library = library = ctypes.CDLL(kafka.cimpl.__file__)
        for name in ("conf_new", "new", "mock_cluster_new"):
            getattr(library, f"rd_kafka_{name}").restype = ctypes.c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        error = ctypes.create_string_buffer(512), ctypes.c_size_t(512)
        config = ctypes.c_void_p(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(config, b"log_level", b"3", *error)
        self._owner = ctypes.c_void_p(library.rd_kafka_new(0, config, *error))
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._owner, 1))
        self.servers = self._call("cluster_bootstraps").decode()
        self._call("set_controller_id", 1)
        self._call("group_initial_rebalance_delay_ms", 0)

    def _call(self, name, *arguments):
        return getattr(self._library, f"rd_kafka_mock_{name}")(self._cluster, *arguments)

    def _create(self, topic, partitions):
        assert self._call("topic_create", topic.encode(), partitions, 1) == 0

    def _delete(self, topic):
        assert self._call("topic_delete", topic.encode()) == 0

    def expire(self, topic, partition, before):
        offset = ctypes.c_int64(before)
        assert self._call("partition_delete_records", topic.encode(), partition, offset) == 0

    def set_up(self, is_up):
        assert self._call("broker_set_up" if is_up else "broker_set_down", 1) == 0

    def refuse_next_produce(self):
        self.fail_next("Produce", "TOPIC_AUTHORIZATION_FAILED")

    def fail_next(self, request, *names):
        """Answer the next requests of one kind with these errors."""
        key = ctypes.c_int16({"Produce": 0, "Fetch": 1, "ListOffsets": 2, "JoinGroup": 11}[request])
        errors = (ctypes.c_int * len(names))(*(getattr(kafka.KafkaError, name) for name in names))
        self._call("push_request_errors_array", key, ctypes.c_size_t(len(names)), errors)

    def close(self):
        self._call("cluster_destroy")
        self._library.rd_kafka_destroy(self._owner)


class Real(Cluster):
    session_ms = 6_000  # The least that a broker allows by default.

    def __init__(self):
        super().__init__()
        self.servers, self._admin = REAL, AdminClient({"bootstrap.servers": REAL})

    def _has(self, topic):
        return topic in self._admin.list_topics(timeout=60).topics

    def _create(self, topic, partitions):
        self._admin.create_topics([NewTopic(topic, partitions)])[topic].result()
        wait_for(lambda: self._has(topic), "the new topic")

    def _delete(self, topic):
        self._admin.delete_topics([topic])[topic].result()
        wait_for(lambda: not self._has(topic), "the topic to go")

    def expire(self, topic, partition, before):
        place = kafka.TopicPartition(topic, partition, before)
        for answer in self._admin.delete_records([place]).values():
            answer.result()

    def close(self):
        for topic in list(self.topics):
            self.delete(topic)


def start():
    return Real() if REAL else Mock()
