"""A record of a log, and its value as a dict."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from streamscale.errors import DataError, SettingsError, brief
from streamscale.files.json import values
from streamscale.table.rows import Row

ValueDecoder = Callable[[Any], Row]
ValueEncoder = Callable[[dict[str, Any]], Any]

LAST_OFFSET = 2**63 - 2
RECORD_TIME = "@record-time"  # As the name of the time column, this is the record's timestamp.


class Record(NamedTuple):
    """An entry of a log. A value of None is a tombstone."""

    partition: int
    offset: int
    value: Any


def place_of(record: Record) -> str:
    return f"partition {record.partition}, offset {record.offset}"


class UnpublishedError(DataError):
    """The broker will never take a served record. Those before it have been sent."""

    record: Record


class WrongFormatError(DataError):
    """A value is in a format that the others probably share, so do not advise skipping it."""


class Float32(float):
    """A number that was stored in 32 bits, in which -999.9 is -999.9000244140625."""

    __slots__ = ()


def _json_decoder(parse: values.Parser) -> ValueDecoder:
    def decode(value: bytes | str) -> Any:
        try:
            return parse(value)
        except TypeError:
            raise SettingsError(
                f"a record's value must be JSON as bytes or text, got {type(value).__name__}; "
                "pass a decoder, such as decoder=dict"
            ) from None
        except (UnicodeDecodeError, values.NotJsonError) as error:
            problem = "it is not UTF-8" if isinstance(error, UnicodeDecodeError) else str(error)
        if schema_id_of(value) is not None:
            raise WrongFormatError(
                f"{brief.repr(value)} is not JSON, but looks like a value that was written "
                "with Schema Registry; pass --schema-registry URL"
            )
        raise DataError(f"{brief.repr(value)} is not JSON ({problem})")

    return decode


from_json = _json_decoder(values.parse)
from_json_verbatim = _json_decoder(values.parse_keeping_fractions)


def schema_id_of(value: Any) -> int | None:
    """Return the id if a value is framed for Schema Registry: a zero byte, and then four of id."""
    is_framed = isinstance(value, bytes) and len(value) > 5 and value[0] == 0
    return int.from_bytes(value[1:5]) if is_framed else None


def decoded(record: Record, decoder: ValueDecoder) -> Row:
    try:
        row = decoder(record.value)
    except (DataError, SettingsError):
        raise
    except ValueError as error:
        raise DataError(f"the decoder refused it ({error})") from None
    except Exception as error:
        error.add_note(f"while decoding {place_of(record)}")
        raise
    if type(row) is dict:
        return row
    if not isinstance(row, Mapping):
        raise DataError(f"{brief.repr(record.value)} is not an object with fields")
    return dict(row)


def to_json(row: dict[str, Any]) -> bytes:
    try:
        return values.dump(row).encode(errors="backslashreplace")
    except TypeError as error:
        raise SettingsError(f"cannot write a record as JSON ({error}); pass an encoder") from None
