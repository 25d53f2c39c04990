"""The thread that reads and writes the history and the clips, so that no alert waits for that I/O."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from edgeguard.config.schema import Config
from edgeguard.daemon.history_outages import build_downtime_outages
from edgeguard.detection.clip_extractor import AlertClip
from edgeguard.errors import MarkError, StoreError
from edgeguard.events import SuppressionTemplate, Timestamp
from edgeguard.labels import load_manifest
from edgeguard.storage.clips import ClipStore
from edgeguard.storage.history import History, HistoryEntry, LastRun, Mark
from edgeguard.storage.history_pruning import prune_history
from edgeguard.storage.history_records import TimelineItem

POLL_INTERVAL_SECONDS = 1.0
"""How often history.sqlite is polled for marks that the command line has changed."""
PRUNE_INTERVAL_SECONDS = 600.0
SAVE_RETRY_SECONDS = 10.0
MAX_UNSAVED_ITEMS = 2000
CLIP_TIMEOUT_SECONDS = 9.0
"""A clip is complete about 6 s after its alert starts, unless its source stops first."""

_MAX_QUEUED_JOBS = 64
_SAVE_OPERATION = "save the history"

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StorageSnapshot:
    """What is on disk."""

    marks: tuple[Mark, ...] = ()
    templates: tuple[SuppressionTemplate, ...] = ()
    clip_ids: frozenset[str] = frozenset()
    markable_ids: frozenset[str] = frozenset()
    timeline_version: int = 0
    """Increases whenever alerts or outages have been saved or deleted."""
    error: str | None = None


class HistoryWriter:
    """Its methods are thread-safe, and only `close` blocks."""

    def __init__(self, config: Config, get_time: Callable[[], Timestamp], on_change: Callable[[], None]) -> None:
        """`on_change` is called on the writer's thread whenever `snapshot` has changed."""
        self.config, self.snapshot = config, StorageSnapshot()
        self._history = History(config.state_dir, load_manifest().embedding_version)
        self.timeline = self._history.timeline
        self._clip_store = ClipStore(config.state_dir)
        self._get_time, self._on_change = get_time, on_change
        self._jobs: queue.Queue[tuple[Callable[[], Any], Future[Any]]] = queue.Queue(_MAX_QUEUED_JOBS)
        self._unsaved_items: dict[str, TimelineItem] = {}
        """They wait here and not among the jobs, so that they outlast a slow or full disk."""
        self._clip_deadlines: dict[str, float] = {}
        self._lock = threading.Lock()
        self._is_closed = self._has_overflowed = self._has_saved_run = False
        self._file_signature: tuple[int, ...] | None = None
        self._reported_snapshot = self.snapshot
        self._next_clip_prune_at = self._next_history_prune_at = self._next_save_at = 0.0
        self._errors_by_operation: dict[str, str] = {}

    def start(self) -> Future[list[HistoryEntry]]:
        """Start the thread, and return the recent entries of earlier runs."""
        stored_entries = self._submit_job(self._history.read_entries)
        threading.Thread(target=self._run_io_loop, name="history", daemon=True).start()
        return stored_entries

    def close(self, timeout_seconds: float) -> None:
        with suppress(TimeoutError, StoreError):
            self._submit_job(self._save_last_items).result(timeout_seconds)
        self._is_closed = True

    def apply_config(self, config: Config) -> None:
        self.config = config
        self._next_clip_prune_at = self._next_history_prune_at = 0.0

    def save_items(self, items: Iterable[TimelineItem]) -> None:
        with self._lock:
            self._unsaved_items |= {item.id: item for item in items}
            while len(self._unsaved_items) > MAX_UNSAVED_ITEMS:
                life_safety_labels = self.config.registry.life_safety_labels
                dropped_item = min(self._unsaved_items.values(), key=lambda item: item.label in life_safety_labels)
                del self._unsaved_items[dropped_item.id]
                self._log_overflow()
        if self._jobs.empty():
            self._submit_job(lambda: None)

    def save_clip(self, clip: AlertClip) -> None:
        if clip.embeddings is not None:
            save_embeddings = partial(self._history.save_embeddings, clip.alert_id, clip.embeddings)
            self._submit_write("save an alert's embeddings", save_embeddings)
        if clip.samples is not None and self.config.clips:
            now = time.monotonic()
            with self._lock:
                self._clip_deadlines = {key: value for key, value in self._clip_deadlines.items() if value > now}
                self._clip_deadlines.setdefault(clip.alert_id, now + CLIP_TIMEOUT_SECONDS)
            self._submit_write("save a clip", partial(self._write_clip, clip))

    def is_recording_clip(self, alert_id: str) -> bool:
        return time.monotonic() < self._clip_deadlines.get(alert_id, 0.0)

    def add_mark(self, alert_id: str) -> Future[Mark]:
        add_mark = partial(self._history.add_mark, alert_id, self._get_time(), self.config.registry)
        return self._submit_job(partial(self._change_marks, add_mark))

    def remove_mark(self, mark_id: str) -> Future[Mark]:
        return self._submit_job(partial(self._change_marks, partial(self._history.remove_mark, mark_id)))

    def read_clip(self, alert_id: str) -> Future[bytes]:
        return self._submit_job(partial(self._read_clip, alert_id))

    def _submit_write(self, operation: str, job: Callable[[], None]) -> None:
        self._submit_job(partial(self._run_operation, operation, job))

    def _submit_job(self, job: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        try:
            self._jobs.put_nowait((job, future))
        except queue.Full:
            self._log_overflow()
            future.set_exception(StoreError(f"{_MAX_QUEUED_JOBS} writes are already waiting"))
        return future

    def _log_overflow(self) -> None:
        if not self._has_overflowed:
            log.warning("the disk is too slow, so some history and clips are lost. Alerts are not affected.")
        self._has_overflowed = True

    def _run_io_loop(self) -> None:
        started_at = self._get_time()
        # The marks come first, because the integrity check of a large history takes seconds.
        self._run_operation("read the marks", self._poll_marks)
        with suppress(StoreError):
            self.save_items(build_downtime_outages(self._history.read_last_run(), started_at))
        while not self._is_closed:
            if self._history.database.needs_integrity_check:
                self._run_operation("check or repair the history", self._history.database.repair_damage)
            self._run_operation("read the marks", self._poll_marks)
            if time.monotonic() >= self._next_clip_prune_at:
                self._run_operation("delete old clips", self._prune_clips)
            if time.monotonic() >= self._next_history_prune_at:
                self._run_operation("delete old alerts", self._prune_history)
            try:
                job = self._jobs.get(timeout=POLL_INTERVAL_SECONDS if self._next_history_prune_at else 0.05)
            except queue.Empty:
                job, self._has_overflowed = None, self._has_overflowed and bool(self._unsaved_items)
            # A job may need the entry of its alert.
            if time.monotonic() >= self._next_save_at and not self._is_closed:
                self._run_operation(_SAVE_OPERATION, self._save_items)
            if job:
                self._run_job(*job)

    def _run_job(self, job: Callable[[], T], future: Future[T]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(job())
            except (MarkError, StoreError, OSError) as error:
                future.set_exception(error)
        self._notify_if_changed()

    def _notify_if_changed(self) -> None:
        if self.snapshot != self._reported_snapshot:
            self._reported_snapshot = self.snapshot
            self._on_change()

    def _run_operation(self, operation: str, job: Callable[[], None]) -> None:
        """Run `job`. If it fails, log that once, and report it in `snapshot` until `operation` next succeeds."""
        try:
            job()
            self._errors_by_operation.pop(operation, None)
        except (StoreError, OSError) as error:
            message = f"cannot {operation}: {getattr(error, 'strerror', None) or error}"
            if operation not in self._errors_by_operation:
                log.warning("%s. Alerts are not affected.", message)
            self._errors_by_operation[operation] = message
        self.snapshot = replace(self.snapshot, error=next(iter(self._errors_by_operation.values()), None))
        self._notify_if_changed()

    def _save_items(self, last_run: LastRun | None = None) -> None:
        """Save the unsaved items, and whether the daemon runs. That alone does not create the file."""
        with self._lock:
            items = list(self._unsaved_items.values())
        self._next_save_at = time.monotonic() + SAVE_RETRY_SECONDS
        if items or ((last_run or not self._has_saved_run) and self._history.database.path.exists()):
            self._history.save_items(items, last_run or LastRun(None))
            self._has_saved_run, self._next_history_prune_at = True, 0.0
            self.snapshot = replace(self.snapshot, timeline_version=self.snapshot.timeline_version + 1)
        self._next_save_at = 0.0
        with self._lock:
            for item in items:
                if self._unsaved_items.get(item.id) is item:
                    del self._unsaved_items[item.id]

    def _save_last_items(self) -> None:
        self._is_closed = True
        self._run_operation(_SAVE_OPERATION, partial(self._save_items, LastRun(self._get_time().unix_seconds)))

    def _prune_history(self) -> None:
        self._next_history_prune_at = time.monotonic() + PRUNE_INTERVAL_SECONDS
        if prune_history(self._history.database, self.config.history, self._get_time().unix_seconds):
            self._history.delete_orphaned_embeddings()
            self._next_history_prune_at = 0.0
            self.snapshot = replace(self.snapshot, timeline_version=self.snapshot.timeline_version + 1)

    def _poll_marks(self) -> None:
        try:
            status = self._history.database.path.stat()
            signature: tuple[int, ...] | None = (status.st_ino, status.st_mtime_ns, status.st_size)
        except OSError:
            signature = None
        if signature != self._file_signature:
            self._load_marks()
            # Two writes within one tick of the file system's clock have the same mtime, so a recent one is read again.
            is_stable = signature is None or abs(time.time() - status.st_mtime) > POLL_INTERVAL_SECONDS
            self._file_signature = signature if is_stable else ()

    def _load_marks(self) -> None:
        marks, templates = self._history.read_marks()
        markable_ids = frozenset(self._history.list_markable_ids())
        self.snapshot = replace(self.snapshot, marks=tuple(marks), templates=templates, markable_ids=markable_ids)

    def _change_marks(self, apply_change: Callable[[], Mark]) -> Mark:
        mark = apply_change()
        self._load_marks()
        return mark

    def _write_clip(self, clip: AlertClip) -> None:
        if clip.samples is not None and self.config.clips:
            self._clip_store.write_clip(clip.alert_id, clip.samples)
            self._prune_clips()
        if clip.is_complete:
            with self._lock:
                self._clip_deadlines.pop(clip.alert_id, None)

    def _read_clip(self, alert_id: str) -> bytes:
        try:
            return self._clip_store.get_path(alert_id).read_bytes()
        except FileNotFoundError:
            self.snapshot = replace(self.snapshot, clip_ids=self.snapshot.clip_ids - {alert_id})
            raise

    def _prune_clips(self) -> None:
        self._next_clip_prune_at = time.monotonic() + PRUNE_INTERVAL_SECONDS
        marked_ids = {mark.alert.id for mark in self.snapshot.marks}
        clip_ids = self._clip_store.prune_clips(self.config.clips, self._get_time().unix_seconds, marked_ids)
        self.snapshot = replace(self.snapshot, clip_ids=clip_ids)
