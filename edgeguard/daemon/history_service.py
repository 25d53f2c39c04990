"""The sink that keeps the history of alerts and outages, the clips and the false-alarm marks."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from edgeguard.config.schema import Config, Place
from edgeguard.daemon.history_outages import OutageRecorder
from edgeguard.daemon.history_writer import HistoryWriter
from edgeguard.detection.clip_extractor import ClipExtractor
from edgeguard.events import Effect, SuppressionTemplate, Timestamp
from edgeguard.interfaces import (
    AlertClosed,
    AlertRaised,
    AlertSuppressed,
    AudioHealthReported,
    CameraHealthReported,
    ConfigApplied,
    MarkRequested,
    PostCall,
    SinkEvent,
)
from edgeguard.schemas.alerts import Alert, AlertEnd
from edgeguard.schemas.commands import FalseAlarm
from edgeguard.schemas.status import Marks
from edgeguard.storage.clips import encode_wav
from edgeguard.storage.history import HistoryEntry, HistorySnapshot, Mark, select_recent_entries
from edgeguard.storage.history_records import Outage, parse_alert_time

MAX_IMPLICIT_ALERT_AGE_SECONDS = 86_400.0
"""A command without an alert ID must not mark an alert that the user no longer remembers."""

_CLOSE_TIMEOUT_SECONDS = 1.0

log = logging.getLogger(__name__)


class HistoryService:
    """Belongs to the thread that `post` posts to. Any thread may read `snapshot` and call the methods of `writer`."""

    _config: Config
    _places: Mapping[str, Place]

    def __init__(
        self,
        post: PostCall,
        get_time: Callable[[], Timestamp],
        on_marks: Callable[[tuple[SuppressionTemplate, ...], Mapping[str, Marks]], None],
    ) -> None:
        """`on_marks` receives the suppression templates, and each place's marks by slug, whenever they may differ."""
        self.snapshot = HistorySnapshot()
        self.clip_consumer: Callable[[str, bytes], None] | None = None
        """Receives each raised alert's ID and complete WAV clip on its pipeline's thread, even if clips are off."""
        self._post, self._get_time, self._on_marks = post, get_time, on_marks
        self._writer: HistoryWriter | None = None
        self._notices_by_slug: dict[str, str] = {}
        self._busy_slugs: set[str] = set()
        self._outages = OutageRecorder()

    @property
    def writer(self) -> HistoryWriter:
        assert self._writer, "no config has been applied"
        return self._writer

    def apply_config(self, config: Config) -> None:
        """Start the writer for `config.state_dir`, or pass the new limits to the running one."""
        can_reuse_writer = self._writer and self._config.state_dir == config.state_dir
        self._config, self._places = config, {place.slug: place for place in config.places}
        if can_reuse_writer:
            self.writer.apply_config(config)
            self._save_outages(self._outages.retain_places(config.places, self._get_time()))
            return
        self.close()
        self._writer = writer = HistoryWriter(config, self._get_time, partial(self._post, self._sync_with_storage))
        writer.start().add_done_callback(lambda entries: self._post(partial(self._restore_entries, entries)))
        self._post(self._sync_with_storage)

    def handle_event(self, event: SinkEvent) -> None:
        match event:
            case ConfigApplied(config):
                self.apply_config(config)
                self._report_marks()
            case AlertRaised(alert) | AlertSuppressed(alert):
                self._add_alert(alert)
            case AlertClosed(end):
                self._end_alert(end)
            case AudioHealthReported(slug, health):
                self._record_health(slug, "microphone", health.error)
            case CameraHealthReported(slug, camera_health):
                self._record_health(slug, "camera", camera_health.error)
            case MarkRequested(slug, command):
                self._execute_mark_command(slug, command)

    def close(self) -> None:
        if self._writer:
            self._save_outages(self._outages.retain_places((), self._get_time()))
            self._writer.close(_CLOSE_TIMEOUT_SECONDS)

    def create_effect_observer(self, slug: str) -> Callable[[Sequence[Effect]], None]:
        """Return a non-blocking callback, which one place's pipeline thread calls with the effects of each step."""
        extractor = ClipExtractor(self._config.registry)

        def save_clips(effects: Sequence[Effect]) -> None:
            consumer = self.clip_consumer
            for clip in extractor.extract_clips(effects, bool(self.writer.config.clips or consumer)):
                self.writer.save_clip(clip)
                if consumer and clip.samples is not None and clip.is_complete and not clip.is_suppressed:
                    consumer(clip.alert_id, encode_wav(clip.samples))

        return save_clips

    def _update_snapshot(self, **changes: Any) -> None:
        self.snapshot = replace(self.snapshot, version=self.snapshot.version + 1, **changes)

    def _record_health(self, slug: str, source: Literal["microphone", "camera"], error: str | None) -> None:
        if place := self._places.get(slug):
            self._save_outages(self._outages.record_health(place, source, error, self._get_time()))

    def _save_outages(self, outages: Sequence[Outage]) -> None:
        if outages:
            self._update_snapshot(open_outages=self._outages.list_open_outages())
            self.writer.save_items(outages)

    def _add_alert(self, alert: Alert) -> None:
        entry = HistoryEntry(alert)
        self._update_snapshot(
            entries=select_recent_entries([*self.snapshot.entries, entry], self._config.registry),
            active_alerts=self.snapshot.active_alerts
            if alert.mark
            else {**self.snapshot.active_alerts, alert.id: alert},
        )
        self.writer.save_items([entry])

    def _end_alert(self, end: AlertEnd) -> None:
        """A long alert may no longer be among the recent entries."""
        active_alerts = dict(self.snapshot.active_alerts)
        if alert := active_alerts.pop(end.id, None):
            ended_entry = HistoryEntry(alert, end)
            entries = [ended_entry if entry.id == end.id else entry for entry in self.snapshot.entries]
            self._update_snapshot(entries=entries, active_alerts=active_alerts)
            self.writer.save_items([ended_entry])

    def _restore_entries(self, stored_entries: Future[list[HistoryEntry]]) -> None:
        if not stored_entries.exception():
            entries = {entry.alert.id: entry for entry in (*stored_entries.result(), *self.snapshot.entries)}
            self._update_snapshot(entries=select_recent_entries(entries.values(), self._config.registry))

    def _execute_mark_command(self, slug: str, command: FalseAlarm) -> None:
        """Each place runs one command at a time, so that a flood of them cannot fill the writer's queue."""
        if slug in self._busy_slugs:
            return
        if alert_id := self._find_target_id(slug, command):
            self._busy_slugs.add(slug)
            future = self.writer.remove_mark(alert_id) if command.undo else self.writer.add_mark(alert_id)
            future.add_done_callback(lambda _: self._post(partial(self._complete_mark_command, slug, command, future)))
        else:
            notice = "there is no such mark here" if command.undo else "there is no such recent alert here"
            self._set_notice(slug, notice)

    def _find_target_id(self, slug: str, command: FalseAlarm) -> str | None:
        candidates: Sequence[Mark | HistoryEntry] = self.snapshot.marks if command.undo else self.snapshot.entries
        for alert in (candidate.alert for candidate in reversed(candidates)):
            if alert.place == slug and command.alert_id in (None, alert.id) and not alert.mark:
                age_seconds = self._get_time().unix_seconds - parse_alert_time(alert).timestamp()
                is_allowed = command.undo or command.alert_id or age_seconds < MAX_IMPLICIT_ALERT_AGE_SECONDS
                return alert.id if is_allowed else None
        return None

    def _complete_mark_command(self, slug: str, command: FalseAlarm, future: Future[Mark]) -> None:
        self._busy_slugs.discard(slug)
        if error := future.exception():
            self._set_notice(slug, str(error))
        else:
            alert = future.result().alert
            title = self._config.registry.get_title(alert.label)
            state = "no longer marked" if command.undo else "marked"
            self._set_notice(slug, f"{title} of {alert.time} is {state} as a false alarm")

    def _set_notice(self, slug: str, notice: str) -> None:
        if self._notices_by_slug.get(slug) != notice:
            log.info("%s: %s", slug, notice)
        self._notices_by_slug[slug] = notice
        self._sync_with_storage()

    def _sync_with_storage(self) -> None:
        storage = self.writer.snapshot
        if stale_marks := [mark for mark in storage.marks if mark.is_stale and mark not in self.snapshot.marks]:
            log.warning(
                "false-alarm marks are void, because the model has changed or their embeddings are damaged, so their "
                "sounds can raise alerts again: %s. See `edgeguard marks`.",
                ", ".join(f"{mark.alert.label} in {mark.alert.place}" for mark in stale_marks),
            )
        self._update_snapshot(
            marks=storage.marks, clip_ids=storage.clip_ids, markable_ids=storage.markable_ids, disk_error=storage.error
        )
        self._report_marks()

    def _report_marks(self) -> None:
        def list_mark_ids(slug: str, is_stale: bool) -> tuple[str, ...]:
            marks = self.snapshot.marks
            return tuple(mark.alert.id for mark in marks if mark.alert.place == slug and mark.is_stale == is_stale)

        marks_by_slug = {
            slug: Marks(list_mark_ids(slug, False), list_mark_ids(slug, True), self._notices_by_slug.get(slug))
            for slug in (place.slug for place in self._config.places)
        }
        self._on_marks(self.writer.snapshot.templates, marks_by_slug)
