"""Values that confluent-kafka's serializers have framed for a Schema Registry."""

import datetime
import json
import signal
import struct
from contextlib import closing
from decimal import Decimal

import pandas as pd
import pytest

import streamscale as ss
from streamscale.kafka import Consumer
from tests.kafka.registry import FakeRegistry, schema_of
from tests.kafka.support import NAMES, events, merged, process, read_so_far, records
from tests.waiting import wait_for


@pytest.fixture
def registry():
    with closing(FakeRegistry()) as started:
        yield started


@pytest.mark.parametrize(("kind", "outage"), [("avro", "hang up"), ("json", 503)])
def test_the_scaler_is_that_of_plain_json_through_a_new_schema_an_outage_and_a_kill(
    kind, outage, registry, cluster, topic, state, spawn, consume, tmp_path
):
    rows = events(900)[0]
    rows[300:] = [row | {"late": index / 4} for index, row in enumerate(rows[300:])]
    old = registry.serialized(kind, schema_of(kind, NAMES), rows[:300])
    new = registry.serialized(kind, schema_of(kind, [*NAMES, "late"]), rows[300:])
    flags = "--schema-registry", registry.url, "--skip-bad-records"
    cluster.send(topic, old)
    child = spawn(*flags, "--batch-size", 7, "--checkpoint-seconds", 0.03)
    wait_for(lambda: read_so_far(state) == 300, "the first schema's records")
    registry.outage = outage
    cluster.send(topic, new[:300])
    child.wait_to_say("does not answer")
    assert read_so_far(state) == 300
    registry.outage = None
    wait_for(lambda: read_so_far(state) > 300, "the consumer to go on")
    child.end(signal.SIGKILL)
    cluster.send(topic, new[300:])
    assert "bad" not in consume(*flags) + child.said
    plain = process(tmp_path / "plain", records(rows, partitions=4)).result()
    assert merged(state).n_samples_seen_.tolist() == [900, 900, 900, 600]
    pd.testing.assert_frame_equal(merged(state).summary(), plain.summary(), rtol=1e-12, atol=0)


def test_a_stop_during_an_outage_loses_no_record(registry, cluster, topic, state, running, caplog):
    cluster.send(
        topic,
        [{"a": 1}, *registry.serialized("avro", schema_of("avro", "a"), [{"id": "", "a": 3}])],
        0,
    )
    registry.outage = 500
    consumer, run = running(schema_registry=registry.url, skip_bad_records=True)
    wait_for(lambda: "does not answer (HTTP 500)" in caplog.text, "the warning")
    consumer.stop()
    assert (run.result(60).mean_.tolist(), read_so_far(state)) == ([1], 1)


def test_a_framed_value_names_the_flag_and_credentials_stay_secret(
    registry, cluster, topic, state, consume, tmp_path
):
    cluster.send(topic, registry.serialized("avro", schema_of("avro", NAMES), events(8)[0]))
    said = consume(status=1)
    assert "pass --schema-registry URL" in said
    assert "--skip-bad-records" not in said
    registry.login, settings = "ann:s3cr3t", tmp_path / "client.properties"
    settings.write_text("schema.registry.basic.auth.user.info=ann:wr0ng\n")
    flags = "--schema-registry", registry.url, "--config", settings, "--skip-bad-records"
    said = consume(*flags, status=1)
    assert "has refused access (HTTP 401)" in said
    settings.write_text(
        "basic.auth.credentials.source=USER_INFO\nbasic.auth.user.info=ann:s3cr3t\n"
    )
    said += consume(*flags)
    assert "Learned 8 records" in said
    said += "".join(path.read_text() for path in state.glob("*.json"))
    assert "s3cr3t" not in said
    assert "wr0ng" not in said


def test_bad_values_are_bad_records_but_protobuf_is_refused(registry, cluster, topic, consume):
    (good,) = registry.serialized("avro", schema_of("avro", "a"), [{"id": "x", "a": 1}])
    registry.schemas.append({"schema": "message E {}", "schemaType": "PROTOBUF"})
    flags = "--schema-registry", registry.url, "--skip-bad-records"
    cluster.send(topic, [good[:-3], b"\0\0\0\0\x09abc", b"?", good + b"ab", *[good] * 4], 0)
    said = consume(*flags)
    assert "Learned 4 records in this run; bad: 4" in said
    assert "2 of its 13 bytes are left over" in said
    assert "does not fit its schema, 1" in said
    assert "has no schema 9" in said
    cluster.send(topic, [b"\0\0\0\0\x02\0abc"], partition=0)
    said = consume(*flags, status=2)
    assert "schema 2 is Protobuf" in said
    assert "decoder=" in said


def test_a_schema_that_cannot_be_used_makes_no_record_bad(registry, cluster, topic, state, consume):
    schema = {"type": "record", "name": "E", "fields": [{"name": "a", "type": "Elsewhere"}]}
    registry.schemas.append({"schema": json.dumps(schema)})
    cluster.send(topic, [b"\0\0\0\0\x01abc"])
    said = consume("--schema-registry", registry.url, "--skip-bad-records", status=1)
    assert ("cannot use Avro schema 1" in said, read_so_far(state)) == (True, 0)


def test_a_time_that_python_cannot_hold_makes_no_record_bad(
    registry, cluster, topic, consume, tmp_path
):
    until = {"name": "until", "type": {"type": "long", "logicalType": "timestamp-millis"}}
    schema = {"type": "record", "name": "E", "fields": [{"name": "a", "type": "double"}, until]}
    cluster.send(
        topic,
        registry.serialized("avro", schema, [{"a": 1, "until": t} for t in (0, 2**63 - 1)]),
        0,
    )
    assert "Learned 2 records" in consume("--schema-registry", registry.url)
    registry.outage = 404
    assert "check its URL" in consume(
        "--schema-registry", registry.url, "--state-dir", tmp_path / "b", status=1
    )


def test_avro_is_served_as_json(registry, cluster, topic, consume, tmp_path):
    money = {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}
    types = {"total": money, "fee": money, "raw": "bytes", "x": "double"}
    types["at"] = {"type": "long", "logicalType": "timestamp-millis"}
    inner = {
        "type": "record",
        "name": "Row",
        "fields": [{"name": k, "type": v} for k, v in types.items()],
    }
    schema = {
        "type": "record",
        "name": "Change",
        "fields": [{"name": "after", "type": ["null", inner]}],
    }
    moment = datetime.datetime(2024, 1, 31, tzinfo=datetime.UTC)
    row = {
        "total": Decimal(4),
        "fee": Decimal("1.10"),
        "raw": b"\xff",
        "x": float("nan"),
        "at": moment,
    }
    cluster.send(topic, registry.serialized("avro", schema, [{"after": row}, {"after": None}]), 0)
    ss.StandardScaler().fit([{"after.total": 1}, {"after.total": 3}]).save(
        path := tmp_path / "s.json"
    )
    consume(
        "--schema-registry",
        registry.url,
        "--model",
        path,
        "--output-topic",
        output := cluster.topic(),
    )
    served = [json.loads(message.value(), parse_float=str) for message in cluster.read(output)]
    expected = {"total": "2.0", "fee": "1.10", "raw": "/w==", "x": None, "at": moment.isoformat()}
    assert served == [{"after": expected}, {"after": None}]


def record_of(name="E", **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return {"type": "record", "name": name, "fields": fields}


def framed(schema_id, layout, *values):
    return b"\0" + schema_id.to_bytes(4) + struct.pack(layout, *values)


@pytest.fixture
def serve(registry, cluster, topic, consume, tmp_path):
    def call(scaler, values):
        scaler.save(path := tmp_path / "scaler.json")
        cluster.send(topic, values, 0)
        output = cluster.topic()
        consume("--schema-registry", registry.url, "--model", path, "--output-topic", output)
        return [json.loads(message.value()) for message in cluster.read(output)]

    return call


@pytest.mark.parametrize("has_context", [True, False])
def test_a_schema_is_that_of_the_topics_context_or_else_the_default_one(
    has_context, registry, cluster, topic, state, consume
):
    registry.schemas.append({"schema": json.dumps(record_of(qty="double"))})
    registry.is_strict = True
    if has_context:
        registry.contexts[f"{topic}-value"] = [{"schema": json.dumps(record_of(price="double"))}]
    cluster.send(topic, [framed(1, "<d", 2.5)])
    consume("--schema-registry", registry.url)
    assert merged(state).summary()["mean"].to_dict() == {"price" if has_context else "qty": 2.5}


def test_a_schema_may_refer_to_others_that_share_one(registry, cluster, topic, state, consume):
    def add(schema, *ids):
        references = [{"name": str(i), "subject": str(i), "version": i} for i in ids]
        registry.schemas.append({"schema": json.dumps(schema), "references": references})

    add(record_of("shop.Money", x="double"))
    add(record_of("shop.Sale", paid="Money"), 1)
    add(record_of("shop.Refund", paid="shop.Money", fee="Money"), 1)
    add(["shop.Sale", "shop.Refund"], 2, 3)
    cluster.send(topic, [framed(4, "<bd", 0, 1), framed(4, "<bdd", 2, 3, 7)])
    consume("--schema-registry", registry.url, "--columns", "paid.x,fee.x")
    assert merged(state).summary()["mean"].to_dict() == {"paid.x": 2, "fee.x": 7}


def test_a_duration_is_served_with_its_months(registry, serve):
    duration = {"type": "fixed", "name": "Span", "size": 12, "logicalType": "duration"}
    registry.schemas.append({"schema": json.dumps(record_of(x="double", span=duration))})
    most = 2**32 - 1
    values = [framed(1, "<dIII", 2, 14, 3, 4500), framed(1, "<dIII", 4, 0, most, most)]
    assert serve(ss.MaxAbsScaler().fit([{"x": 4}]), values) == [
        {"x": 0.5, "span": "P14M3DT4.500S"},
        {"x": 1, "span": "P0M4294967295DT4294967.295S"},
    ]


@pytest.mark.parametrize("kind", ["float", ["null", "float"], {"type": "float"}], ids=str)
def test_a_remembered_na_is_missing_as_a_float_stores_it(kind, registry, serve, tmp_path):
    """A float rounds 99999999 to 1e8, which is a real value in a double."""
    (path := tmp_path / "rows.csv").write_text("x,wide,c\n1,1,5\n4,4,5\n")
    scaler = ss.Preprocessor([ss.OrdinalEncoder(columns=["c"])], numeric=ss.MaxAbsScaler())
    scaler = ss.fit_file(path, scaler, na=["-999.9", "99999999"])
    rows = [{"x": x, "wide": 1e8, "c": x} for x in (-999.9, 99999999, 5)]
    values = registry.serialized("avro", record_of(x=kind, wide="double", c=kind), rows)
    missing = {"x": None, "wide": 2.5e7, "c": 0}
    assert serve(scaler, values) == [missing, missing, {"x": 1.25, "wide": 2.5e7, "c": 2}]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"decoder": dict}, "not both"),
        ({"config": {"schema.registry.odd": 1}}, "refused its settings"),
    ],
)
def test_wrong_settings_are_refused_at_once(options, problem, registry, state):
    places = {"bootstrap_servers": registry.url[7:], "topic": "t", "group": "g", "state_dir": state}
    with pytest.raises(ss.SettingsError, match=problem):
        Consumer(ss.StandardScaler(), schema_registry=registry.url, **places, **options)
