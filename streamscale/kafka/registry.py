"""Decodes Avro and JSON Schema values with the schemas of a Schema Registry."""

import functools
import logging
import re
import time
from collections.abc import Callable
from typing import Any

from streamscale.errors import DataError, SettingsError, log, missing_extra
from streamscale.kafka.client import BrokerError, Config, without_secrets
from streamscale.kafka.records import ValueDecoder, schema_id_of

_PREFIX = "schema.registry."
_UNPREFIXED = ("basic.auth.", "bearer.auth.")  # Config files often omit the prefix on these.
_SECRET = re.compile(r"user\.info|password|secret|token|proxy")
_NO_SUBJECT, _NO_SCHEMA = 40401, 40403
_LAST_ID = 2**31 - 1
_RETRY_SECONDS = 0.5
_QUIET_SECONDS = 30


def split_config(config: Config) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the settings for Kafka's clients, and those for the registry's."""
    own = {k: v for k, v in config.items() if k.startswith((_PREFIX, *_UNPREFIXED))}
    others = {key: value for key, value in config.items() if key not in own}
    return others, {key.removeprefix(_PREFIX): value for key, value in own.items()}


class Registry:
    """A `ValueDecoder`. It needs the registry only in `wait_for_schema`, so an outage cannot make a
    record look bad. `plain` decodes JSON, whether or not that was framed. With `marks_floats`, an
    Avro float is a `Float32`, which takes longer."""

    def __init__(
        self, config: Config, topic: str, plain: ValueDecoder, marks_floats: bool, timeout: float
    ) -> None:
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient

            from streamscale.kafka.avro import AvroReader
        except ImportError:
            raise missing_extra("confluent-kafka's Schema Registry client", "registry") from None
        url = str(config["url"])
        secrets = [str(value) for key, value in config.items() if _SECRET.search(key)]
        secrets += re.findall(r"://([^/]*)@", url)
        secrets += [secret.partition(":")[2] for secret in secrets]
        secrets += [secret.rpartition(",")[2] for secret in secrets]  # The client splits URLs so.
        self._secrets = secrets
        self._name = f"the Schema Registry at {re.sub(r'://[^/]*@', '://', url)}"
        settings = {"timeout": timeout, "max.retries": 0, "cache.capacity": 100_000, **config}
        settings.pop("basic.auth.credentials.source", None)  # It is for Java's client.
        try:
            settings["timeout"] = float(settings["timeout"])
            self._client = SchemaRegistryClient(settings)
        except (OSError, TypeError, ValueError) as error:
            raise SettingsError(
                f"the registry's client refused its settings: {self._text(error)}"
            ) from None
        for name in "httpx", "httpx2":  # At this level they log each URL, with any password in it.
            logging.getLogger(name).setLevel(logging.WARNING)
        self._plain, self._subject = plain, f"{topic}-value"
        self._avro_reader = functools.partial(AvroReader, marks_floats=marks_floats)
        self._by_id: dict[int, ValueDecoder] = {}
        self._unknown: dict[int, float] = {}  # When to ask again for an id that it did not have.

    def knows(self, value: Any) -> bool:
        """Tell whether a value can be decoded, or found bad, without asking the registry."""
        if (schema_id := schema_id_of(value)) is None or schema_id in self._by_id:
            return True
        return schema_id > _LAST_ID or time.monotonic() < self._unknown.get(schema_id, 0)

    def wait_for_schema(self, value: Any, is_stopped: Callable[[], bool]) -> bool:
        """Fetch a value's schema, for however long that takes. Return False if stopped first."""
        quiet_until = 0.0
        while not is_stopped():
            if (problem := self._fetch(value)) is None:
                if quiet_until:
                    log.info(f"{self._name[0].upper()}{self._name[1:]} answers again")
                return True
            if time.monotonic() >= quiet_until:
                quiet_until = time.monotonic() + _QUIET_SECONDS
                log.warning(f"{self._name} does not answer ({problem}); waiting for it")
            time.sleep(_RETRY_SECONDS)
        return False

    def _fetch(self, value: bytes) -> str | None:
        """Note a value's schema, or that there is none. If neither is known, return why."""
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        schema_id = schema_id_of(value)
        assert schema_id is not None
        try:
            try:  # An id is unique only within a context, which the subject selects.
                schema = self._client.get_schema(schema_id, self._subject)
            except SchemaRegistryError as error:
                if error.error_code not in (_NO_SUBJECT, _NO_SCHEMA):
                    raise
                schema = self._client.get_schema(schema_id)  # Its subject has another name.
            kind = schema.schema_type or "AVRO"
            texts = self._with_references(schema) if kind == "AVRO" else []
        except SchemaRegistryError as error:
            if error.http_status_code in (401, 403):
                raise BrokerError(
                    f"{self._name} has refused access (HTTP {error.http_status_code}); set "
                    "schema.registry.basic.auth.user.info=USER:PASSWORD in the file of --config"
                ) from None
            if error.error_code == _NO_SCHEMA:
                self._unknown[schema_id] = time.monotonic() + _RETRY_SECONDS
                return None
            # Once it has answered, a 404 is likelier to come from a proxy during an outage.
            if error.http_status_code == 404 and not self._by_id:
                raise BrokerError(f"{self._name} was not found (HTTP 404); check its URL") from None
            return f"HTTP {error.http_status_code}"
        except Exception as error:  # The network can fail in many ways, and a proxy can garble.
            return self._text(error) or type(error).__name__
        if kind not in ("AVRO", "JSON"):
            raise SettingsError(
                f"schema {schema_id} is {kind.title()}, and --schema-registry reads only Avro and "
                "JSON Schema; in Python, give Consumer a decoder= that returns a dict"
            )
        try:
            self._by_id[schema_id] = self._avro_reader(schema_id, texts) if texts else self._plain
        except Exception as error:  # The record may well be good, so it must not be skipped.
            raise BrokerError(f"cannot use Avro schema {schema_id} ({self._text(error)})") from None
        return None

    def _with_references(self, schema: Any) -> list[str]:
        """Return the text of each schema that this one needs, once, and then its own."""
        texts = []
        for reference in schema.references or ():
            found = self._client.get_version(reference.subject, reference.version, True)
            texts += self._with_references(found.schema)
        return [*dict.fromkeys(texts), schema.schema_str]

    def __call__(self, value: Any) -> Any:
        if (schema_id := schema_id_of(value)) is None:
            return self._plain(value)
        if schema_id not in self._by_id:
            raise DataError(f"{self._name} has no schema {schema_id}; check --schema-registry")
        return self._by_id[schema_id](value[5:])

    def _text(self, error: object) -> str:
        return without_secrets(str(error), self._secrets)
