"""Estimators as documents of the saved format, which JSON files and pickles both hold."""

import abc
import copy
from collections.abc import Callable
from importlib import import_module
from typing import Any, Self, TypeVar

import numpy as np

from streamscale import storage
from streamscale.errors import DataError, SettingsError, StreamscaleError
from streamscale.estimator import Estimator, State, defaults_of
from streamscale.storage import Document, require
from streamscale.stores.base import PathLike
from streamscale.table.missing import words_of

_Settings = TypeVar("_Settings")
_State = TypeVar("_State", bound=State)
_Saveable = TypeVar("_Saveable", bound="Saveable[Any, Any]")

# Version 1 left out these settings if they had these values.
_OMITTED_IN_1: dict[str, Document] = {
    "SingleLayer": {"average": False, "strict": False},
    "SoftmaxRegression": {"average": True, "strict": False},
    "LinearRegression": {"average": True, "strict": False},
    "ScaledClassifier": {"positive": None, "threshold": 0.5, "strict": False},
    "ScaledRegressor": {"strict": False},
}


def _statistics_from_1(item: Any) -> Any:
    if isinstance(item, list) and item and isinstance(item[0], dict):
        return list(map(_statistics_from_1, item))
    if not isinstance(item, dict):
        return item
    if isinstance(item.get("sketches"), list):
        # Version 1 had no bound on the power that follows from a sketch.
        return item | {"is_from_format_1": True}
    if isinstance(windows := item.get("windows"), list):
        # It had a document for the window of each group's column, and not lists for them all.
        return {
            "rows": item["rows"],
            "own_rows": [one["rows"] for one in windows],
            "values": np.array([x for one in windows for x in one["window"][0]], np.float64),
            "weights": np.array([x for one in windows for x in one["window_weights"]], np.float64),
        }
    return {key: _statistics_from_1(value) for key, value in item.items()}


def _from_version_1(document: Document) -> Document:
    state = _statistics_from_1(document["state"])
    if state is not None and "renewal" in state:
        # Such a model's layer could still have weights for categories that were no longer in use.
        state = state | {"has_stale_categories": True}
    settings = _OMITTED_IN_1.get(document["class"], {}) | document["settings"]
    if state is not None and "na" in state:
        settings |= {"na": state["na"]}
    return document | {"settings": settings, "state": state}


# The function at index n - 1 turns a document of version n into one of version n + 1.
MIGRATIONS: list[Callable[[Document], Document]] = [_from_version_1]


class _NewerFormatError(DataError):
    """A document, or a part of it, was written by a later release."""


class Saveable(Estimator[_Settings, _State]):
    """Files and pickles leave out the values that are not in use. Copies in memory are whole."""

    _pickles_whole = False

    def _export(self, *, is_whole: bool) -> Document:
        """Return the state, which exists, as the saved format has it."""
        return self.state.export()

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
        return self._document(is_whole=self._pickles_whole)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__setstate__(self._document(is_whole=True))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self._document(is_whole=True), memo))
        return twin

    def _document(self, *, is_whole: bool) -> Document:
        return {
            "format": storage.FORMAT,
            "version": storage.VERSION,
            "class": type(self).__name__,
            "settings": self.get_params(deep=False),
            "frozen": self._frozen,
            "state": None if self._state is None else self._export(is_whole=is_whole),
            "extras": self._extras(),
        }

    def __setstate__(self, state: Document) -> None:
        document = _migrated(state, "the pickle")
        vars(self).update(defaults_of(type(self)) | document["settings"] | document["extras"])
        require(isinstance(document["frozen"], bool), "frozen is not true or false")
        self._frozen, self._checked = document["frozen"], None
        self._set_state(None if document["state"] is None else self._restore(document["state"]))


def copy_for_workers(estimator: _Saveable) -> _Saveable:
    """Return an unfitted copy whose pickles are whole, as are those of its clones and merges.

    A column can look like ids to each worker, and yet repeat over all of them. Do not hand the copy
    to the user: take its state, or merge it into an estimator of theirs.
    """
    twin = estimator.unfitted_copy()
    vars(twin)["_pickles_whole"] = True
    return twin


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
    estimator.validate()
    document = estimator.__getstate__()
    del document["extras"]
    for key, names in document["settings"].items():
        is_list = key in ("columns", "exclude") or (key == "by" and hasattr(names, "get_loc"))
        if is_list and names is not None:  # It may be a pandas index, or a range.
            document["settings"][key] = list(names)
    words = words_of(document["settings"].get("na"))
    if any(word.endswith(("inf", "nan")) for word in words):  # JSON has no such numbers.
        document["settings"]["na"] = list(words)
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
        if isinstance(error.__context__, MemoryError):  # The file may well be sound.
            raise MemoryError(f"{origin} does not fit in memory: {error}") from None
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
    estimator.validate()
    return estimator
