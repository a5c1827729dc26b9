"""A small Schema Registry on a loopback port, for the tests and the benchmark."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext


class FakeRegistry(ThreadingHTTPServer):
    """It registers schemas and returns them by id. `outage` is an HTTP status, or "hang up".

    `contexts` has the schemas of subjects that are not in the default context. With `is_strict`,
    any other subject has none. A reference to a schema names its id as the version.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas, self.outage, self.login = [], None, None
        self.contexts, self.is_strict = {}, False
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def serialized(self, kind, schema, rows):
        """Return rows as confluent-kafka's serializer for "avro" or "json" writes them."""
        client, text = SchemaRegistryClient({"url": self.url}), json.dumps(schema)
        write = AvroSerializer(client, text) if kind == "avro" else JSONSerializer(text, client)
        return [write(row, SerializationContext("events", MessageField.VALUE)) for row in rows]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if schema not in self.server.schemas:
            self.server.schemas.append(schema)
        self._answer(200, {"id": self.server.schemas.index(schema) + 1})

    def do_GET(self):
        server, number = self.server, self.path.partition("?")[0].rpartition("/")[2]
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        (subject,) = parse_qs(urlsplit(self.path).query).get("subject", [None])
        schemas = server.contexts.get(
            subject, [] if subject and server.is_strict else server.schemas
        )
        if server.outage == "hang up":
            return
        if status := server.outage or (401 if server.login not in (None, login.decode()) else 0):
            self._answer(status, {"error_code": status, "message": f"not for {login}"})
        elif number.isdecimal() and 0 < int(number) <= len(schemas):
            self._answer(200, schemas[int(number) - 1])
        else:
            self._answer(404, {"error_code": 40403, "message": "Schema not found"})

    def _answer(self, status, document):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body := json.dumps(document).encode())))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def schema_of(kind, names):
    """Return the schema of records with an `id` and these numbers."""
    if kind == "avro":
        fields = [{"name": name, "type": ["null", "double"], "default": None} for name in names]
        return {
            "type": "record",
            "name": "Event",
            "fields": [{"name": "id", "type": "string"}, *fields],
        }
    numbers = {name: {"type": ["number", "null"]} for name in names}
    return {"title": "Event", "type": "object", "properties": {"id": {"type": "string"}} | numbers}
