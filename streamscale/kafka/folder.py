"""The state folder, which has a file for each checkpoint."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from streamscale import storage
from streamscale.errors import DataError, SettingsError, brief, file_error, listing
from streamscale.kafka.fields import Fields
from streamscale.kafka.modes import Mode, learned_schema
from streamscale.kafka.records import LAST_OFFSET
from streamscale.saving import from_document, verified_document
from streamscale.storage import Document, require, saved_count
from streamscale.stores.base import PathLike, is_url

VERSION = 1  # This is the position's format. The estimator beside it has its own version.
ANY_ID: Any = object()  # To read a folder before the broker has told the topic's id.
COUNTS = ("records", "bad", "tombstones", "lost")

_NO_ID = "A" * 22  # This is all zeros, from a broker that is too old to give topics an id.
_OURS = re.compile(r"partition-(0|[1-9]\d*)|model")


@dataclass
class Checkpoint:
    """What was learned, together with how far the log was read."""

    name: str
    estimator: Any  # None in serving, which learns nothing, and if only the position was read.
    fields: Fields
    offsets: dict[int, int] = field(default_factory=dict)  # The next one to read, by partition.
    counts: Counter[str] = field(default_factory=Counter)
    empty: set[str] = field(default_factory=set)  # Named features that have had no value so far.
    non_booleans: set[str] = field(default_factory=set)  # These have had more than 0 and 1.
    # By how many the bad records lead the good ones of late: each skipped record adds one, and each
    # good one takes one away, down to 0. While it is above 0, the checkpoint is not written.
    bad_lead: int = 0
    first_skipped: str = ""  # The place and the problem of the record that began that lead.

    def booleans(self) -> list[str]:
        """Return the features that the rule chose, and that have had only 0 and 1 so far."""
        schema, features = self.fields.schema, self.fields.features
        if schema.numeric is not None or schema.among is not None or schema.takes_text:
            return []
        return sorted(set(features).difference(self.non_booleans, schema.always_numeric))

    def is_ahead_of(self, other: "Checkpoint") -> bool:
        return any(offset > other.offsets.get(p, -1) for p, offset in self.offsets.items())


class Folder:
    def __init__(self, path: PathLike, mode: Mode, topic: str, topic_id: str | None) -> None:
        if is_url(path):
            raise SettingsError(
                "--state-dir must be a local or a mounted folder, since an object store has no lock"
            )
        self._path, self._mode = path, mode
        self._topic, self._topic_id = topic, topic_id

    def read_all(self, *, is_whole: bool = True) -> list[Checkpoint]:
        paths = [path for path in self._paths() if _OURS.fullmatch(path.stem)]
        return [self._read(path, is_whole=is_whole) for path in paths]

    def refuse_other_files(self) -> None:
        for path in self._paths():
            if not _OURS.fullmatch(path.stem):
                raise DataError(
                    f"{path} is not a checkpoint, but a merge of the folder would count it. "
                    "Move it elsewhere"
                )

    def lock_for_training(self) -> BinaryIO:
        """Return an open file whose lock ends with the process, however that ends."""
        import fcntl

        path = Path(self._path, ".trainer.lock")
        try:
            file = path.open("ab")
        except OSError as error:
            raise file_error("write", path, error) from None
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            raise SettingsError(
                f"another trainer is using {path.parent}; models cannot be merged, "
                "so only one may train"
            ) from None
        return file

    def _paths(self) -> list[Path]:
        folder = Path(self._path)
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise file_error("make the state folder", self._path, error) from None
        try:
            return sorted(path for path in folder.iterdir() if path.suffix == self._mode.suffix)
        except OSError as error:
            raise file_error("read", folder, error) from None

    def open(self, name: str) -> Checkpoint:
        """Return a checkpoint. A new one is written at once, which tests that writing works."""
        path = Path(self._path, name)
        if not path.exists():
            estimator = self._mode.estimator if self._mode.learns else None
            fields = Fields(self._mode.schema, [])
            self.save(Checkpoint(name, estimator, fields, empty=self._mode.awaited()))
        return self._read(path)

    def save(self, checkpoint: Checkpoint) -> None:
        """Write a checkpoint, unless the saved one has already reached the same offsets.

        A consumer that does not yet know that it has lost a partition may overwrite the new owner's
        file just after this check. That file is older but valid, and the owner's next save replaces
        it.
        """
        path = Path(self._path, checkpoint.name)
        if path.exists() and not checkpoint.is_ahead_of(self._read(path, is_whole=False)):
            return
        position = {
            "version": VERSION,
            "topic": self._topic,
            "topic_id": self._topic_id,
            "offsets": {str(p): offset for p, offset in sorted(checkpoint.offsets.items())},
            "counts": {key: checkpoint.counts[key] for key in COUNTS},
            "settings": self._mode.settings,
            "features": checkpoint.fields.features,
            "ignored": checkpoint.fields.ignored,
            "booleans": checkpoint.booleans() if self._mode.passes_booleans else [],
            "codes": checkpoint.fields.codes,
            "empty": sorted(checkpoint.empty),
        }
        saved = {} if checkpoint.estimator is None else verified_document(checkpoint.estimator)
        storage.write_document(path, saved | {"position": position}, packs=True)

    def _read(self, path: Path, *, is_whole: bool = True) -> Checkpoint:
        """Unless it `is_whole`, spare the time of loading the estimator, if the file allows."""
        last = None if is_whole else storage.read_last_member(path, "position")
        is_whole = not isinstance(last, dict) or "features" not in last
        document = storage.read_document(path) if is_whole else {"position": last}
        if not isinstance(document, dict) or "position" not in document:
            raise DataError(f"{path} is not a checkpoint: it has no position. Move it elsewhere")
        position = document["position"]
        version = position.get("version") if isinstance(position, dict) else None
        if type(version) is int and version > VERSION:
            raise DataError(
                f"{path} has a position of version {version}, which is newer than this release "
                f"reads ({VERSION}); upgrade streamscale"
            )
        estimator = from_document(document, str(path)) if self._mode.learns and is_whole else None
        try:
            require(type(version) is int and version >= 1, "its position has no version")
            topic, topic_id = position["topic"], position["topic_id"]
            settings, ignored = dict(position["settings"]), dict(position["ignored"])
            empty = set(map(str, position.get("empty", ())))  # Release 0.1 wrote none of these.
            listed = [] if is_whole else list(map(str, position["features"]))
            booleans = set(position.get("booleans", ()))
            codes = [name for name in position.get("codes", ()) if name in ignored]
            saved_offsets, most = position["offsets"], LAST_OFFSET + 1
            offsets = {int(p): saved_count(saved_offsets, p, most) for p in saved_offsets}
            counts = Counter({key: saved_count(position["counts"], key, most) for key in COUNTS})
            require(offsets or not counts["records"], "it has records and no offset")
        except KeyError as error:
            raise DataError(f"{path} is damaged: it lacks {error}") from None
        except (TypeError, ValueError) as error:
            raise DataError(f"{path} is damaged: {error}") from None
        _require_same(path, {"topic": topic}, {"topic": self._topic})
        schema, learned = self._mode.schema, learned_schema(estimator)
        features: Any = schema.numeric or (
            *schema.always_numeric,
            *((learned and learned.numeric) or listed),
        )
        if not schema.takes_text:
            # A run may exclude more fields than the checkpoint did, if they were never used. But a
            # dotted name that was never met may open an object, whose fields would become features.
            unused = set(self._mode.settings.get("exclude", ())).difference(features)
            if harmless := {name for name in unused if name in ignored or "." not in name}:
                settings["exclude"] = sorted(harmless.union(settings.get("exclude", ())))
            # An excluded field is no longer watched, so a number in it is no conflict.
            ignored = {name: place for name, place in ignored.items() if name not in unused}
        if "empty" not in position:
            # Release 0.1 also listed fields that had held only "" or "NA", and did not say which.
            # So each field that was not learned as a category is judged anew by its next value.
            categories = learned.categorical if learned else ()
            ignored = {name: place for name, place in ignored.items() if name in categories}
        _require_same(path, settings, {"closed": None} | self._mode.settings)
        if estimator is not None:
            describe = self._mode.describe
            _require_same(path, describe(estimator), describe(self._mode.estimator))
        if others := [p for p in offsets if self._mode.file_for(p) != path.name]:
            raise DataError(
                f"{path} holds partition {others[0]}, so it was copied or renamed, and those "
                "records would count twice. Move it elsewhere"
            )
        if self._topic_id is not ANY_ID and is_another_topic(topic_id, self._topic_id):
            raise recreated_error(
                self._topic, topic_id, self._topic_id, f"since {path} was written"
            )
        fields = Fields(schema, list(dict.fromkeys(features)), ignored, self._mode.cleaning, codes)
        return Checkpoint(
            path.name, estimator, fields, offsets, counts, empty, {*features} - booleans
        )


def is_another_topic(old_id: object, new_id: object) -> bool:
    return old_id != new_id and _NO_ID not in (old_id, new_id)


def recreated_error(topic: str, old_id: object, new_id: object, when: str) -> DataError:
    return DataError(
        f"topic {topic!r} was re-created {when}, or this is another cluster: its id was {old_id} "
        f"and is {new_id}. The saved offsets mean nothing in it; give a new --state-dir"
    )


def _require_same(path: Path, saved: Document, wanted: Document) -> None:
    for key, value in wanted.items():
        if saved.get(key) != value:
            raise SettingsError(
                f"{path} was made with {_difference(key, saved.get(key), value)}; "
                "use the same settings, or a new --state-dir"
            )


def _difference(key: str, saved: Any, wanted: Any) -> str:
    if key == "start":
        return "a different --model to start from" if saved else "no --model to start from"
    if key == "closed" and None in (saved, wanted):
        return f"{'an' if saved else 'no'} --output-topic"
    told = f"{key}={brief.repr(saved)}, and this run has {key}={brief.repr(wanted)}"
    if key in ("columns", "exclude") and saved and wanted:  # Long lists are cut short above.
        told += f", which differs in {listing(sorted({*saved} ^ {*wanted}))}"
    return told
