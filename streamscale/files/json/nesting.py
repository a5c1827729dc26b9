"""Dotted names, such as `after.total`, for the fields of nested objects.

Naming one field of an object *opens* that object: all its fields then count like top-level ones,
under their dotted names. Other objects stay single values. If a key has a dot in it, and a nested
field has the same dotted name, the key counts.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

_Path = tuple[Any, ...]  # The keys that lead to an object.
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
        original = flat.original if isinstance(flat, FlatRecord) else {}
        return any(self._home_of(f"{name}.any", original, "")[0] is None for name in self.opened)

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
        members: dict[_Path | None, dict[Any, Any]] = {}
        for name, value in changed.items():
            path, key = self._place_of(name, flat.original, "") or self._home_of(
                name, flat.original, ""
            )
            members.setdefault(path, {})[key] = value
        return self._rebuilt(flat.original, (), members, flat.original)

    def _holders_of(self, name: Any, record: _Record, prefix: str) -> Iterable[tuple[str, Any]]:
        """Return the opened objects of a record that could hold a field, each with its key."""
        own = [
            one[len(prefix) :]
            for one in self.opened
            if str(name).startswith(f"{one}.") and one.startswith(prefix)
        ]
        keys = [key for key in own if key in record and self._is_opened(prefix + key, record[key])]
        in_order = keys if len(keys) < 2 else sorted(keys, key=list(record).index)
        return [(key, record[key]) for key in in_order]

    def _place_of(self, name: Any, record: _Record, prefix: str) -> tuple[_Path, Any] | None:
        """Return the path and the key at which `_fields` finds a name."""
        key = name[len(prefix) :] if prefix else name
        if key in record and not self._is_opened(name, record[key]):
            return (), key
        for outer, value in self._holders_of(name, record, prefix):
            if value and (place := self._place_of(name, value, f"{prefix}{outer}.")):
                return (outer, *place[0]), place[1]
        return None

    def _home_of(self, name: Any, record: _Record, prefix: str) -> tuple[_Path | None, Any]:
        """Return where a new field belongs. Below a null, that is nowhere."""
        for outer, value in self._holders_of(name, record, prefix):
            path, key = (
                (None, None) if value is None else self._home_of(name, value, f"{prefix}{outer}.")
            )
            return None if path is None else (outer, *path), key
        return (), name[len(prefix) :] if prefix else name

    def _rebuilt(
        self,
        record: _Record,
        path: _Path,
        members: dict[_Path | None, dict[Any, Any]],
        top: _Record,
    ) -> dict[Any, Any]:
        """Return the object at `path` in the record `top`, with the `members` that belong to it."""
        own, result = members.get(path, {}), {}
        prefix = "".join(f"{key}." for key in path)
        for key, value in record.items():
            name = f"{prefix}{key}" if prefix else key
            if self._is_opened(name, value):
                result[key] = (
                    None if value is None else self._rebuilt(value, (*path, key), members, top)
                )
            elif key in own:
                result[key] = own.pop(key)
            elif self._place_of(name, top, "") != (path, key):  # Another field has hidden it.
                result[key] = value
            else:  # One-hot fields have taken its place.
                for new in [new for new in own if str(new).startswith(f"{key}=")]:
                    result[new] = own.pop(new)
        return result | own
