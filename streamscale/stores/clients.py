"""Arrow's client for a bucket, and its errors in plain words."""

import contextlib
import datetime
import errno
import functools
import os
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyarrow import fs

from streamscale.errors import StreamscaleError
from streamscale.stores.base import StoreError

_CONNECT_SECONDS, _SILENT_SECONDS = 3, 8  # Each request is tried three times.
_is_secret = re.compile(r"(AWS|AZURE|GOOGLE)_.*(KEY|SECRET|TOKEN|PASSWORD)(_ID)?").fullmatch
_REMEDIES = {
    r"ACCESS_DENIED|INVALID_ACCESS_KEY|SIGNATURE_DOES|ExpiredToken|\b40[13]\b": (
        "access was denied, so check the credentials and their rights"
    ),
    r"NETWORK_CONNECTION|error sending request": (
        "the store did not answer or the connection broke, so check the endpoint and the network"
    ),
}


def client_for(root: str) -> tuple[Any, str]:
    """Return the file system for a URL such as `s3://bucket`, and its name for the bucket."""
    own = [item for item in os.environ.items() if item[0].startswith(("AWS_", "AZURE_", "GOOGLE_"))]
    return _client(root, os.getpid(), tuple(own))


@functools.lru_cache(maxsize=16)
def _client(root: str, process: int, settings: object) -> tuple[Any, str]:
    """A forked process, or one whose settings have changed, needs a client of its own."""
    if not root.startswith("s3://"):
        return _other_client(root)
    bucket, endpoint = root.removeprefix("s3://"), s3_endpoint()
    client = fs.S3FileSystem(
        region=s3_region(bucket),
        endpoint_override=endpoint,
        connect_timeout=_CONNECT_SECONDS,
        request_timeout=_SILENT_SECONDS,
    )
    return client, bucket


def _other_client(root: str) -> tuple[Any, str]:
    if root.startswith("gs://"):  # By default it tries again for a quarter of an hour.
        patience = datetime.timedelta(seconds=3 * _SILENT_SECONDS)
        return fs.GcsFileSystem(retry_time_limit=patience), root.removeprefix("gs://")
    return fs.FileSystem.from_uri(root)  # type: ignore[no-any-return]


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None


def s3_region(bucket: str) -> str:
    """Amazon serves a bucket only in its own region, whichever one the user's settings name."""
    if s3_endpoint() is None:
        return str(fs.resolve_s3_region(bucket))
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1"


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (StreamscaleError, MemoryError):
        raise
    except FileNotFoundError:
        raise OSError(errno.ENOENT, "no such file") from None
    except (OSError, pa.ArrowException) as error:
        raise StoreError(cause_of(error)) from None


def cause_of(error: Exception) -> str:
    """Return what went wrong, without the credentials that a store's reply may repeat."""
    text = " ".join(re.sub(r"\x1b\[[0-9;]*m|(?<=://)[^/\s]*:[^/\s]*@", "", str(error)).split())
    text = re.split(r"<\?xml|<Error>|Credential=|Signature=", text)[0].strip()
    for name, value in os.environ.items():
        if _is_secret(name) and value:
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "...", text)
    remedy = next((words for sign, words in _REMEDIES.items() if re.search(sign, text)), None)
    return text if remedy is None else f"{remedy} ({text})"
