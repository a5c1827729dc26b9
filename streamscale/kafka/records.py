"""A record of a log, and its value as a dict."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from streamscale.errors import DataError, SettingsError, brief
from streamscale.files.jsonl import Number, dump
from streamscale.inputs.rows import Row

Decoder = Callable[[Any], Row]
Encoder = Callable[[dict[str, Any]], Any]

LAST_OFFSET = 2**63 - 2


class Record(NamedTuple):
    """An entry of a log. A value of None is a tombstone."""

    partition: int
    offset: int
    value: Any


def place_of(record: Record) -> str:
    return f"partition {record.partition}, offset {record.offset}"


def _json_decoder(**hooks: Any) -> Decoder:
    parse = json.JSONDecoder(**hooks).decode

    def decode(value: bytes | str) -> Any:
        try:
            return parse(value if isinstance(value, str) else str(value, "utf-8-sig"))
        except UnicodeDecodeError:
            problem = "it is not UTF-8"
        except TypeError:
            raise SettingsError(
                f"a record's value must be JSON as bytes or text, got {type(value).__name__}; "
                "pass a decoder, such as decoder=dict"
            ) from None
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", str(error))
        raise DataError(f"{brief.repr(value)} is not JSON ({problem})")

    return decode


from_json = _json_decoder()
# For records that are written again, whose other numbers must keep every digit.
from_json_verbatim = _json_decoder(parse_float=Number, parse_constant=Number)


def decoded(record: Record, decoder: Decoder) -> Row:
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
        return dump(row).encode(errors="backslashreplace")
    except TypeError as error:
        raise SettingsError(f"cannot write a record as JSON ({error}); pass an encoder") from None
