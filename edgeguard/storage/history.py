"""Alerts, outages and false-alarm marks in history.sqlite, for the daemon and the command line. Any call may block."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.errors import MarkError
from edgeguard.events import SuppressionTemplate, Timestamp
from edgeguard.labels import LabelRegistry
from edgeguard.schemas.alerts import Alert, format_timestamp
from edgeguard.storage.database import Database, Record, decode_records
from edgeguard.storage.history_records import ENTRY_KIND, OUTAGE_KIND, Outage, TimelineItem, parse_alert_time
from edgeguard.storage.history_records import HistoryEntry as HistoryEntry
from edgeguard.storage.history_schema import HISTORY_FORMAT as HISTORY_FORMAT
from edgeguard.storage.history_schema import LIFE_SAFETY_RANK
from edgeguard.storage.history_timeline import Timeline

MAX_RECENT_ENTRIES = 100
"""The daemon keeps this many in memory of each: smoke and CO alarms, other raised alerts, and suppressed alerts."""
MAX_MARKABLE_ALERTS = 100
"""Embeddings take about 20 kB for each alert, so they are kept only for the newest alerts and for marks."""
MAX_MARKS = 100

_MARK_KIND, _EMBEDDINGS_KIND = "mark", "embeddings"
_RUN_KEY = ("run", "last")

T = TypeVar("T")


class LastRun(msgspec.Struct, frozen=True):
    stopped_at_unix_seconds: float | None
    """None while the daemon runs, and therefore after a crash or a power cut."""


class Mark(msgspec.Struct, frozen=True):
    """A false-alarm mark. Its ID is `alert.id`."""

    alert: Alert
    time: str
    is_stale: bool = msgspec.field(default=False, name="void")
    """True if its embeddings are missing or have another embedding version. It is recomputed on each read."""

    def __post_init__(self) -> None:
        parse_alert_time(self.alert)


class _Embeddings(msgspec.Struct, frozen=True):
    embedding_version: str = msgspec.field(name="model")
    width: int
    float16_data: bytes = msgspec.field(name="halves")
    """Little-endian, with one row of `width` values per step."""

    def to_array(self) -> Float32Array:
        return np.frombuffer(self.float16_data, "<f2").reshape(-1, self.width).astype(np.float32)

    def __post_init__(self) -> None:
        # Each row has unit norm. A value that a bit flip has made huge would match half of all sounds.
        if not (self.width > 0 and len(array := self.to_array()) and np.abs(array).max() <= 1):
            raise ValueError("the embeddings must be a non-empty array of values from -1 to 1")


@dataclass(frozen=True)
class HistorySnapshot:
    """The daemon's history at one time. It is immutable, so any thread may read it."""

    version: int = 0
    """Increases with each change."""
    entries: Sequence[HistoryEntry] = ()
    """The recent entries, oldest first."""
    active_alerts: Mapping[str, Alert] = field(default_factory=dict)
    """The alerts that have not ended, by ID."""
    open_outages: Sequence[Outage] = ()
    marks: Sequence[Mark] = ()
    clip_ids: frozenset[str] = frozenset()
    markable_ids: frozenset[str] = frozenset()
    disk_error: str | None = None


def select_recent_entries(entries: Iterable[HistoryEntry], registry: LabelRegistry) -> list[HistoryEntry]:
    """Return the newest of `entries`, in their order. Each displaces only those of its own class."""
    entries, ids_by_class = list(entries), dict[tuple[bool, bool], list[str]]()
    for entry in entries:
        entry_class = bool(entry.alert.mark), entry.label in registry.life_safety_labels
        ids_by_class.setdefault(entry_class, []).append(entry.id)
    recent_ids = {alert_id for ids in ids_by_class.values() for alert_id in ids[-MAX_RECENT_ENTRIES:]}
    return [entry for entry in entries if entry.id in recent_ids]


class History:
    def __init__(self, state_dir: Path, embedding_version: str) -> None:
        self.database, self._embedding_version = Database(state_dir, HISTORY_FORMAT), embedding_version
        self.timeline = Timeline(self.database)

    def read_entries(self) -> list[HistoryEntry]:
        """Return the entries that `select_recent_entries` would keep, in the order in which they were saved."""
        query = """SELECT records.number, key, value
            FROM timeline CROSS JOIN records ON records.number = timeline.number
            WHERE rank = ? AND kind = ? ORDER BY time_ms DESC, timeline.number DESC LIMIT ?"""

        def select_rows(connection: sqlite3.Connection) -> list[Record]:
            parameters = ((rank, ENTRY_KIND, MAX_RECENT_ENTRIES) for rank in range(LIFE_SAFETY_RANK + 1))
            return sorted(Record(*row) for values in parameters for row in connection.execute(query, values))

        return list(decode_records(self._select_list(select_rows), HistoryEntry).values())

    def save_entry(self, entry: HistoryEntry) -> None:
        self.save_items([entry])

    def save_items(self, items: Iterable[TimelineItem], last_run: LastRun | None = None) -> None:
        """Insert or update `items`, and `last_run` if given, in one transaction."""
        records: dict[tuple[str, str], msgspec.Struct] = {_RUN_KEY: last_run} if last_run else {}
        records |= {(OUTAGE_KIND if isinstance(item, Outage) else ENTRY_KIND, item.id): item for item in items}
        self.database.write_changes({key: msgspec.json.encode(record) for key, record in records.items()})

    def read_last_run(self) -> LastRun | None:
        return decode_records(self.database.find_record(*_RUN_KEY), LastRun).get(_RUN_KEY[1])

    def save_embeddings(self, alert_id: str, embeddings: Float32Array) -> None:
        """Store `embeddings`, of shape (steps, width), if the history has the alert. Delete the oldest unmarked."""
        if self.database.find_record(ENTRY_KIND, alert_id):
            record = _Embeddings(self._embedding_version, embeddings.shape[1], embeddings.astype("<f2").tobytes())
            kept_ids = {alert_id, *self._list_keys(_MARK_KIND)}
            other_ids = [key for key in self.list_markable_ids() if key not in kept_ids]
            deletions = {(_EMBEDDINGS_KIND, key): None for key in other_ids[::-1][MAX_MARKABLE_ALERTS - 1 :]}
            self.database.write_changes({**deletions, (_EMBEDDINGS_KIND, alert_id): msgspec.json.encode(record)})

    def list_markable_ids(self) -> list[str]:
        """Return the IDs of the alerts whose embeddings are stored, oldest first."""
        return self._list_keys(_EMBEDDINGS_KIND)

    def delete_orphaned_embeddings(self) -> None:
        """Delete the embeddings of the unmarked alerts that have left the history."""
        query = """SELECT kind, key FROM records AS embeddings WHERE kind = ?
            AND NOT EXISTS (SELECT 1 FROM records WHERE kind IN (?, ?) AND key = embeddings.key)"""
        parameters = (_EMBEDDINGS_KIND, ENTRY_KIND, _MARK_KIND)
        if keys := self.database.run_queries(lambda connection: connection.execute(query, parameters).fetchall()):
            self.database.write_changes(dict.fromkeys(keys))

    def read_marks(self) -> tuple[list[Mark], tuple[SuppressionTemplate, ...]]:
        """Return every mark, oldest first, and the suppression templates of those that are not stale."""
        marks, templates = [], []
        for mark_id, mark in self._read_marks_by_id().items():
            embeddings = self._read_embeddings(mark_id)
            if embeddings and embeddings.embedding_version == self._embedding_version:
                templates.append(SuppressionTemplate(mark_id, mark.alert.label, embeddings.to_array()))
                marks.append(mark)
            else:
                marks.append(msgspec.structs.replace(mark, is_stale=True))
        return marks, tuple(templates)

    def add_mark(self, alert_id: str, now: Timestamp, registry: LabelRegistry) -> Mark:
        """Mark an alert as a false alarm, or return its existing mark."""
        marks = self._read_marks_by_id()
        if alert_id in marks:
            return marks[alert_id]
        entry = decode_records(self.database.find_record(ENTRY_KIND, alert_id), HistoryEntry).get(alert_id)
        if entry is None:
            raise MarkError("no recent alert has that id")
        self._validate_markable(entry.alert, registry)
        if len(marks) >= MAX_MARKS:
            raise MarkError(f"the limit of {MAX_MARKS} marks is reached. Undo one, or raise a threshold")
        mark = Mark(entry.alert, format_timestamp(now))
        self.database.write_changes({(_MARK_KIND, alert_id): msgspec.json.encode(mark)})
        return mark

    def remove_mark(self, mark_id: str) -> Mark:
        mark = self._read_marks_by_id().get(mark_id)
        if mark is None:
            raise MarkError("no mark has that id")
        # While its entry exists, the alert can be marked again, which needs the embeddings.
        kinds = [_MARK_KIND] if self.database.find_record(ENTRY_KIND, mark_id) else [_MARK_KIND, _EMBEDDINGS_KIND]
        self.database.write_changes({(kind, mark_id): None for kind in kinds})
        return mark

    def _validate_markable(self, alert: Alert, registry: LabelRegistry) -> None:
        if alert.label in registry.life_safety_labels:
            raise MarkError("smoke and CO alarms are never suppressed")
        if alert.label not in registry.markable_labels:
            raise MarkError(f"only a sound can be marked, but that alert's label is {alert.label}")
        if alert.mark:
            raise MarkError(f"that alert was already suppressed by the mark {alert.mark}")
        embeddings = self._read_embeddings(alert.id)
        if embeddings is None:
            raise MarkError("no embeddings are stored for that alert. Mark the sound when it next raises one")
        if embeddings.embedding_version != self._embedding_version:
            raise MarkError("that alert was detected by an earlier model. Mark the sound when it next raises one")

    def _select_list(self, read: Callable[[sqlite3.Connection], list[T]]) -> list[T]:
        # A query of an absent file builds an empty database, which would cost an idle daemon 1 MB.
        return self.database.run_queries(read) if os.path.exists(self.database.path) else []

    def _list_keys(self, kind: str) -> list[str]:
        query = "SELECT key FROM records WHERE kind = ? ORDER BY number"
        return self._select_list(lambda connection: [key for (key,) in connection.execute(query, [kind])])

    def _read_marks_by_id(self) -> dict[str, Mark]:
        return decode_records(self.database.read_records(_MARK_KIND), Mark)

    def _read_embeddings(self, alert_id: str) -> _Embeddings | None:
        return decode_records(self.database.find_record(_EMBEDDINGS_KIND, alert_id), _Embeddings).get(alert_id)
