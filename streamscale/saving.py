"""Estimators as documents of the saved format, which JSON files and pickles both hold."""

import abc
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar

from streamscale import storage
from streamscale.errors import DataError, SettingsError, StreamscaleError
from streamscale.estimator import Estimator, State, defaults_of, extras_of, settings_of
from streamscale.storage import Document, PathLike, require

_Settings = TypeVar("_Settings")
_State = TypeVar("_State", bound=State)

# The function at index n - 1 turns a document of version n into one of version n + 1.
MIGRATIONS: list[Callable[[Document], Document]] = []


class _NewerFormatError(DataError):
    """A document, or a part of it, was written by a later release."""


class Saveable(Estimator[_Settings, _State]):
    # These are saved only if they were changed, so that a release from before they existed can
    # still open the file.
    _later_settings: frozenset[str] = frozenset()

    @abc.abstractmethod
    def _restore(self, saved: Document) -> _State:
        """Return the state that `State.export` described, refusing what is impossible."""

    def save(self, path: PathLike) -> None:
        """Write settings and state as JSON. After any failure an earlier file is still whole."""
        storage.write_document(path, verified_document(self))

    def to_dict(self) -> Document:
        """Return what `save` writes, in JSON's types. `from_dict` reverses it."""
        document: Document = storage.encode(_document_of(self))
        return document

    def __getstate__(self) -> Document:
        # A pickle holds the saved format, so it outlives changes to the classes behind `_state`.
        return {
            "format": storage.FORMAT,
            "version": storage.VERSION,
            "class": type(self).__name__,
            "settings": {
                name: value
                for name, value in self.get_params(deep=False).items()
                if name not in self._later_settings or value != defaults_of(type(self))[name]
            },
            "frozen": self._frozen,
            "state": None if self._state is None else self._state.export(),
            "extras": extras_of(self),
        }

    def __setstate__(self, state: Document) -> None:
        document = _migrated(state, "the pickle")
        vars(self).update(defaults_of(type(self)) | document["settings"] | document["extras"])
        require(isinstance(document["frozen"], bool), "frozen is not true or false")
        self._frozen, self._checked = document["frozen"], None
        self._set_state(None if document["state"] is None else self._restore(document["state"]))


def _class_named(name: str) -> Any:
    """Return the public class of that name if it can be saved, or else None."""
    package = import_module("streamscale")
    found = getattr(package, name) if name in package.__all__ else None
    return found if isinstance(found, type) and issubclass(found, Saveable) else None


def _document_of(estimator: Saveable[Any, Any]) -> Document:
    if _class_named(name := type(estimator).__name__) is not type(estimator):
        raise SettingsError(
            f"cannot save this {name} as JSON, because loading runs no code but streamscale's own, "
            "and so could not rebuild your class; save it with pickle instead"
        )
    settings_of(estimator)
    document = estimator.__getstate__()
    del document["extras"]
    for key, names in document["settings"].items():
        is_list = key in ("columns", "exclude") or (key == "by" and hasattr(names, "get_loc"))
        if is_list and names is not None:  # It may be a pandas index, or a range.
            document["settings"][key] = list(names)
    return _with_parts_converted(document, lambda part: isinstance(part, Saveable), _document_of)


def _with_parts_converted(
    document: Document, is_part: Callable[[Any], bool], convert: Callable[[Any], Any]
) -> Document:
    """Convert the estimators, or their documents, among the settings and in the state."""

    def converted(item: Any) -> Any:
        if isinstance(item, list | tuple) and any(map(is_part, item[:1])):
            return list(map(convert, item))
        return convert(item) if is_part(item) else item

    return document | {
        section: {key: converted(item) for key, item in members.items()}
        for section in ("settings", "state")
        if (members := document[section]) is not None
    }


def verified_document(estimator: Saveable[Any, Any]) -> Document:
    """Return the document to write for an estimator, having made sure that it loads."""
    document: Document = storage.encode(_document_of(estimator), keep_arrays=True)
    from_document(document, f"nothing was saved, because this {estimator}")
    return document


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
        return _build(storage.decode(document), origin)
    except _NewerFormatError:
        raise
    except KeyError as error:
        problem = f"it lacks {error}"
    except RecursionError:
        problem = "it is nested too deeply"
    except (StreamscaleError, AttributeError, ArithmeticError, TypeError, ValueError) as error:
        problem = str(error)
    raise DataError(f"{origin} is damaged: {problem}")


def _migrated(document: Document, origin: str) -> Document:
    """Return a document of any released version as one of the present version."""
    require(document["format"] == storage.FORMAT, "a part has another format")
    version: Any = document.get("version")
    require(type(version) is int and version >= 1, "it has no format version")
    if version > storage.VERSION:
        raise _NewerFormatError(
            f"{origin} has format version {version}, which is newer than this release reads "
            f"({storage.VERSION}); upgrade streamscale"
        )
    for migrate in MIGRATIONS[version - 1 :]:
        document = migrate(document)
    return document | {"version": storage.VERSION}


def _build(document: Document, origin: str) -> Any:
    document = _with_parts_converted(
        _migrated(document, origin),
        lambda part: isinstance(part, dict) and "class" in part,
        lambda part: _build(part, origin),
    )
    kind = _class_named(document["class"])
    require(kind, f"{document['class']!r} is no streamscale class")
    estimator = kind(**document["settings"])
    estimator.__setstate__(document | {"extras": {}})
    settings_of(estimator)
    return estimator
