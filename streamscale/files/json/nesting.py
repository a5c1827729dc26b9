"""Dotted names, such as `after.total`, for the fields of nested objects.

Naming one field of an object *opens* that object: all its fields then count like top-level ones,
under their dotted names. Other objects stay single values. If a key has a dot in it, and a nested
field has the same dotted name, the key counts.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

_Path = tuple[Any, ...]  # The keys that lead to an object.
_Place = tuple[_Path | None, Any]  # The object that has a field, and its key there.
_Record = Mapping[Any, Any]


class FlatRecord(dict[Any, Any]):
    """A record in which the fields of opened objects stand at the top."""

    __slots__ = ("original",)
    original: _Record


def has_key(flat: _Record, name: str) -> bool:
    """Tell whether a record has a key, even if that of an object whose fields stand for it."""
    return name in flat or (isinstance(flat, FlatRecord) and name in flat.original)


class Nesting:
    def __init__(self, names: Iterable[Hashable]) -> None:
        texts = {name for name in names if isinstance(name, str)}
        starts = {name[:at] for name in texts for at, char in enumerate(name) if char == "."}
        self.opened = frozenset(starts - texts)  # A field that is named itself stays whole.

    def flat(self, record: Any) -> Any:
        """Return a `FlatRecord`, or the record itself if it has no object to open."""
        if not self.opened or self.opened.isdisjoint(record):
            return record
        flat = FlatRecord(self._fields(record, ""))
        flat.original = record
        return flat

    def has_null_object(self, flat: _Record) -> bool:
        """Tell whether an opened object of a record is null, so that its fields are missing."""
        homes: dict[str, _Path | None] = {}
        self._places(flat.original if isinstance(flat, FlatRecord) else {}, (), homes)
        return None in homes.values()

    def _is_opened(self, name: object, value: object) -> bool:
        return name in self.opened and (value is None or isinstance(value, Mapping))

    def _fields(self, record: _Record, prefix: str) -> dict[Any, Any]:
        fields: dict[Any, Any] = {}
        for key, value in record.items():
            name = f"{prefix}{key}" if prefix else key
            if not self._is_opened(name, value):
                fields[name] = value
            elif value:
                inner = self._fields(value, f"{name}.")
                fields.update(inner | {name: fields[name] for name in fields.keys() & inner})
        return fields

    def nested(self, changed: _Record, flat: _Record) -> Any:
        """Return a changed copy of a flat record, with each field back where it stood."""
        if not isinstance(flat, FlatRecord):
            return changed
        homes: dict[str, _Path | None] = {}
        places = self._places(flat.original, (), homes)
        members: dict[_Path | None, dict[Any, Any]] = {}
        for name, value in changed.items():
            path, key = places.get(name) or _new_place(name, homes)
            members.setdefault(path, {})[key] = value
        return self._rebuilt(flat.original, (), members, places)

    def _places(
        self, record: _Record, path: _Path, homes: dict[str, _Path | None]
    ) -> dict[Any, _Place]:
        """Return where `_fields` finds each name. `homes` gets the path of each opened object, or
        None if that is null."""
        own, inner = dict[Any, _Place](), dict[Any, _Place]()
        prefix = "".join(f"{key}." for key in path)
        for key, value in record.items():
            name = f"{prefix}{key}" if prefix else key
            if self._is_opened(name, value):
                homes.setdefault(name, None if value is None else (*path, key))
                inner = self._places(value or {}, (*path, key), homes) | inner
            else:
                own[name] = path, key
        return inner | own

    def _rebuilt(
        self,
        record: _Record,
        path: _Path,
        members: dict[_Path | None, dict[Any, Any]],
        places: dict[Any, _Place],
    ) -> dict[Any, Any]:
        """Return the object at `path` with the `members` that belong to it."""
        own, result = members.get(path, {}), {}
        prefix = "".join(f"{key}." for key in path)
        for key, value in record.items():
            name = f"{prefix}{key}" if prefix else key
            if self._is_opened(name, value):
                result[key] = (
                    None if value is None else self._rebuilt(value, (*path, key), members, places)
                )
            elif key in own:
                result[key] = own.pop(key)
            elif places[name] != (path, key):  # Another field has hidden it.
                result[key] = value
            else:  # One-hot fields have taken its place.
                for new in [new for new in own if str(new).startswith(f"{key}=")]:
                    result[new] = own.pop(new)
        return result | own


def _new_place(name: Any, homes: dict[str, _Path | None]) -> _Place:
    """Return where a new field belongs. Below a null, that is nowhere."""
    holder = max((one for one in homes if str(name).startswith(f"{one}.")), key=len, default=None)
    return ((), name) if holder is None else (homes[holder], name[len(holder) + 1 :])
