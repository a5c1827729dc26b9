"""From a saved document back to a scaler or a model."""

from importlib import import_module
from typing import Any

from streamscale import storage
from streamscale.errors import DataError, StreamscaleError
from streamscale.estimator import Estimator
from streamscale.storage import Document, PathLike

_CLASSES = {
    "MaxAbsScaler",
    "MeanNormalizer",
    "MinMaxScaler",
    "RobustScaler",
    "ScaledClassifier",
    "SingleLayer",
    "StandardScaler",
}


class _NewerError(Exception):
    """The document, or a part of it, has this later version."""


def load(path: PathLike) -> Any:
    """Return the scaler or model saved at `path`. No code from the file is run."""
    return from_document(storage.read_document(path), str(path))


def from_dict(d: Document) -> Any:
    """Return the scaler or model that `to_dict` described."""
    return from_document(d, "the dict")


def from_document(document: Any, origin: str) -> Any:
    if not isinstance(document, dict) or document.get("format") != storage.FORMAT:
        raise DataError(f"{origin} is not a saved streamscale scaler or model")
    try:
        return _build(storage.decode(document))
    except _NewerError as error:
        raise DataError(
            f"{origin} has format version {error}, which is newer than this release reads "
            f"({storage.VERSION}); upgrade streamscale"
        ) from None
    except KeyError as error:
        raise DataError(f"{origin} is damaged: it lacks {error}") from None
    except (StreamscaleError, AttributeError, ArithmeticError, TypeError, ValueError) as error:
        raise DataError(f"{origin} is damaged: {error}") from None


def _build(document: Document) -> Estimator[Any, Any]:
    storage.require(document["format"] == storage.FORMAT, "a part has another format")
    version = document.get("version")
    if type(version) is int and version > storage.VERSION:
        raise _NewerError(version)
    storage.require(type(version) is int and version >= 1, "it has no format version")
    name = document["class"]
    storage.require(name in _CLASSES, f"{name!r} is no streamscale class")
    settings = {
        key: _build(value) if isinstance(value, dict) else value
        for key, value in document["settings"].items()
    }
    estimator: Estimator[Any, Any] = getattr(import_module("streamscale"), name)(**settings)
    estimator._config()
    if state := document["state"]:
        nested = {key: _build(value) for key, value in state.items() if _is_estimator(value)}
        document = {**document, "state": state | nested}
    estimator._adopt(document)
    return estimator


def _is_estimator(value: object) -> bool:
    return isinstance(value, dict) and "class" in value
