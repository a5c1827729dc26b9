"""Values as Kafka Connect and Debezium write them."""

import base64
import json

import pytest

import streamscale as ss
from tests.kafka.support import process, records
from tests.kafka.test_serving import serve

TYPES = {"int32": int, "int64": int, "double": float, "boolean": bool, "string": str}


def field(name, kind, /, **more):
    return {"type": kind, "optional": False, "field": name} | more


def struct(name, *fields, **more):
    return field(name, "struct", fields=list(fields), **more)


def stored(schema, value):
    """Return what a sink stores: only the schema's fields, each as the schema's type."""
    if value is None:
        assert schema["optional"], schema
        return schema.get("default")
    if schema["type"] != "struct":
        return TYPES[schema["type"]](value)
    names = [each["field"] for each in schema["fields"]]
    assert len(set(names)) == len(names)
    return {each["field"]: stored(each, value.get(each["field"])) for each in schema["fields"]}


def sunk(values):
    wrapped = list(map(json.loads, values))
    assert [list(each) for each in wrapped] == [["schema", "payload"]] * len(values)
    return [stored(each["schema"], each["payload"]) for each in wrapped]


ROW = [
    field("id", "int32", name="shop.Id"),
    field("qty", "int32", default=7),
    field("town", "string"),
    field("plan", "string"),
]
CHANGE = struct(None, struct("after", *ROW, optional=True), field("op", "string"), optional=True)


def test_a_sink_stores_what_a_scaler_made(state, tmp_path):
    rows = [
        {"qty": 0, "town": "Graz", "plan": "a", "new": 0},
        {"qty": 4, "town": "Linz", "plan": "a", "new": 0},
    ]
    path = tmp_path / "rows.jsonl"
    path.write_text("".join(json.dumps({"payload": {"after": row}}) + "\n" for row in rows))
    steps = [
        ss.StandardScaler(columns=["payload.after.qty"]),
        ss.StandardScaler(columns=["payload.after.new"], impute=True),
        ss.OneHotEncoder(columns=["payload.after.town"]),
        ss.OrdinalEncoder(columns=["payload.after.plan"]),
    ]
    scaler = ss.fit_file(path, ss.Preprocessor(steps), na=-1)
    changes = [{"id": 9, "qty": qty, "town": "Linz", "plan": "a"} for qty in (3, -1)]
    payloads = [*({"after": after, "op": "u"} for after in [*changes, None]), None]
    sent = serve(state, [{"schema": CHANGE, "payload": each} for each in payloads], scaler)
    rest = {"town=Graz": 0, "town=Linz": 1, "plan": 2, "new": 0.0}
    afters = [{"id": 9, "qty": 0.5} | rest, {"id": 9, "qty": None} | rest, None]
    assert repr(sunk(sent)) == repr([*({"after": after, "op": "u"} for after in afters), None])
    assert json.loads(sent[0])["schema"]["fields"][0]["fields"][0] == ROW[0]


@pytest.mark.parametrize("labels", [("no", "yes"), (0, 1), (False, True), (0.5, 1.5), None])
def test_a_sink_stores_what_a_model_added(state, labels):
    rows = [{"payload.qty": qty} for qty in (0, 4)] * 20
    model = ss.ScaledClassifier() if labels else ss.ScaledRegressor()
    model.fit(rows, list(labels or (0.25, 2.5)) * 20)
    schema = struct(None, field("qty", "int32"))
    sent = serve(state, [{"schema": each, "payload": {"qty": 4}} for each in (schema, None)], model)
    expected = {"qty": 4, "prediction": model.predict(rows).tolist()[1]}
    if labels:
        expected["probability"] = pytest.approx(model.predict_proba(rows)[1, 1], rel=1e-13)
    (row,) = sunk(sent[:1])
    assert (row, type(row["prediction"])) == (expected, type(expected["prediction"]))
    assert json.loads(sent[1]) == {"schema": None, "payload": expected}


def test_a_payload_that_cannot_take_the_result_is_a_bad_record(tmp_path):
    model = ss.ScaledRegressor().fit([{"payload.qty": 0}, {"payload.qty": 1}], [0, 1])
    taken = {"schema": None, "payload": {"qty": 1, "prediction": 1}}
    with pytest.raises(ss.DataError, match="already has a field 'prediction'"):
        serve(tmp_path / "a", [taken], model)
    as_map = {"schema": {"type": "map", "values": {"type": "int32"}}, "payload": {"qty": 1}}
    with pytest.raises(ss.DataError, match="does not list the fields of 'payload'"):
        serve(tmp_path / "b", [as_map], model)


def encoded(cents):
    return base64.b64encode(cents.to_bytes(cents.bit_length() // 8 + 1, signed=True)).decode()


@pytest.mark.parametrize("is_target", [False, True])
@pytest.mark.parametrize(
    "value", [encoded(5), encoded(2020), encoded(100_000), {"scale": 2, "value": "B+Q="}], ids=str
)
def test_an_encoded_decimal_names_the_connectors_setting(tmp_path, value, is_target):
    def run(folder, total, **options):
        log = records([{"after": {"x": 1, "total": total}}] * 3)
        if is_target:
            return process(folder, log, ss.ScaledRegressor(), target="after.total", **options)
        return process(folder, log, ss.StandardScaler(columns=["after.total"]), **options)

    advice = r"field 'after\.total': .* set decimal\.handling\.mode=double"
    with pytest.raises(ss.DataError, match=advice) as caught:
        run(tmp_path / "old", value)
    assert "skip" not in str(caught.value)
    with pytest.raises(ss.DataError, match=advice):
        run(tmp_path / "old", value, skip_bad_records=True)
    assert run(tmp_path / "new", 20.2).counts["records"] == 3


@pytest.mark.parametrize(("value", "advice"), [("oops", "--skip-bad"), ("B+Q=", "handling.mode")])
def test_outside_a_change_event_only_padding_shows_a_decimal(state, value, advice):
    with pytest.raises(ss.DataError, match=advice):
        process(state, records([{"total": value}]), ss.StandardScaler(columns=["total"]))
