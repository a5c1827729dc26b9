"""Decodes Avro and JSON Schema values with the schemas of a Schema Registry."""

import contextlib
import functools
import logging
import re
import struct
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from streamscale.errors import DataError, SettingsError, log, missing_extra
from streamscale.kafka.client import BrokerError, Config
from streamscale.kafka.records import Decoder, schema_id_of

_PREFIX = "schema.registry."
_UNPREFIXED = ("basic.auth.", "bearer.auth.")  # Config files often omit the prefix on these.
_SECRET = re.compile(r"user\.info|password|secret|token|proxy")
_UNKNOWN_SCHEMA = 40403
_LAST_ID = 2**31 - 1
# fastavro raises these for bytes that are cut off or belong to another schema.
_MISFITS = (
    ArithmeticError,
    EOFError,
    LookupError,
    MemoryError,
    StopIteration,
    ValueError,
    struct.error,
)
_RETRY_SECONDS = 0.5
_QUIET_SECONDS = 30


def split_config(config: Config) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the settings for Kafka's clients, and those for the registry's."""
    own = {k: v for k, v in config.items() if k.startswith((_PREFIX, *_UNPREFIXED))}
    others = {key: value for key, value in config.items() if key not in own}
    return others, {key.removeprefix(_PREFIX): value for key, value in own.items()}


class Registry:
    """A `Decoder`. It needs the registry only in `wait_for_schema`, so an outage cannot make a
    record look bad. `plain` decodes JSON, whether or not that was framed."""

    def __init__(self, config: Mapping[str, Any], plain: Decoder, timeout: float) -> None:
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient, avro, json_schema
        except ImportError:
            raise missing_extra("confluent-kafka's Schema Registry client", "registry") from None
        url = str(config["url"])
        secrets = [str(value) for key, value in config.items() if _SECRET.search(key)]
        secrets += re.findall(r"://([^/]*)@", url)
        secrets += [secret.partition(":")[2] for secret in secrets]
        secrets += [secret.rpartition(",")[2] for secret in secrets]  # The client splits URLs so.
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)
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
        self._plain = plain
        # Without a subject, a deserializer asks the registry for nothing but the writer's schema.
        by_id: dict[str, Any] = {"subject.name.strategy": lambda context, name: None}
        # The features are checked later, and validating could follow a schema's link to any host.
        from_json = json_schema.JSONDeserializer(
            None, None, self._client, by_id | {"validate": False}, json_decode=plain
        )
        from_avro = avro.AvroDeserializer(self._client, conf=by_id)
        self._by_type = {"AVRO": functools.partial(self._decode_avro, from_avro), "JSON": from_json}
        self._by_id: dict[int, Any] = {}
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
            schema = self._client.get_schema(schema_id)
            self._fetch_references(schema)
        except SchemaRegistryError as error:
            if error.http_status_code in (401, 403):
                raise BrokerError(
                    f"{self._name} has refused access (HTTP {error.http_status_code}); set "
                    "schema.registry.basic.auth.user.info=USER:PASSWORD in the file of --config"
                ) from None
            if error.error_code == _UNKNOWN_SCHEMA:
                self._unknown[schema_id] = time.monotonic() + _RETRY_SECONDS
                return None
            # Once it has answered, a 404 is likelier to come from a proxy during an outage.
            if error.http_status_code == 404 and not self._by_id:
                raise BrokerError(f"{self._name} was not found (HTTP 404); check its URL") from None
            return f"HTTP {error.http_status_code}"
        except Exception as error:  # The network can fail in many ways, and a proxy can garble.
            return self._text(error) or type(error).__name__
        if (kind := schema.schema_type or "AVRO") not in self._by_type:
            raise SettingsError(
                f"schema {schema_id} is {kind.title()}, and --schema-registry reads only Avro and "
                "JSON Schema; in Python, give Consumer a decoder= that returns a dict"
            )
        self._by_id[schema_id] = self._by_type[kind]
        return None

    def _fetch_references(self, schema: Any) -> None:
        """Fill the client's cache with all that a deserializer will ask of it."""
        for reference in schema.references or ():
            self._fetch_references(
                self._client.get_version(reference.subject, reference.version, True).schema
            )

    def __call__(self, value: Any) -> Any:
        if (schema_id := schema_id_of(value)) is None:
            return self._plain(value)
        if schema_id not in self._by_id:
            raise DataError(f"{self._name} has no schema {schema_id}; check --schema-registry")
        return self._by_id[schema_id](value)

    def _decode_avro(self, deserializer: Decoder, value: bytes) -> Any:
        from fastavro.schema import UnknownType

        try:
            with contextlib.suppress(OverflowError, ValueError):
                return deserializer(value)
            with _lenient_logical_types():
                return deserializer(value)
        except Exception as error:
            schema_id, reason = schema_id_of(value), self._text(error) or type(error).__name__
            if isinstance(error, _MISFITS) and not isinstance(error, UnknownType):
                raise DataError(f"it does not fit its schema, {schema_id} ({reason})") from None
            # The record may well be good, so it must not be skipped.
            raise BrokerError(f"cannot use Avro schema {schema_id} ({reason})") from None

    def _text(self, error: object) -> str:
        text = str(error)
        for secret in self._secrets:
            text = text.replace(secret, "[secret]")
        return text


@contextlib.contextmanager
def _lenient_logical_types() -> Iterator[None]:
    """Have fastavro give text for a valid value that Python cannot hold, such as the largest
    timestamp, which often means "never". It has no other place for this than its global table."""
    from fastavro.read import LOGICAL_READERS

    def read(usual: Any, stored: Any, *schemas: Any) -> Any:
        try:
            return usual(stored, *schemas)
        except (OverflowError, ValueError):
            return str(stored)

    usual = dict(LOGICAL_READERS)
    LOGICAL_READERS.update({name: functools.partial(read, one) for name, one in usual.items()})
    try:
        yield
    finally:
        LOGICAL_READERS.update(usual)
