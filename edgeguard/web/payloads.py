"""Builds the JSON that the scripts in static/ read."""

import time
from typing import Any

from edgeguard import __version__
from edgeguard.config.schema import Config, Place
from edgeguard.labels import Priority
from edgeguard.storage.history import HistorySnapshot, Mark
from edgeguard.storage.history_records import EVERY_PLACE, HistoryEntry, Outage, TimelineItem
from edgeguard.web.live_feed import LiveAudio
from edgeguard.web.overview import format_sentence, list_daemon_problems, list_place_problems
from edgeguard.web.reasons import describe_alert
from edgeguard.web.state import StatusSnapshot

RECENT_ALERT_COUNT = 20
"""The state has this many of the newest raised alerts, as many of the newest critical ones, and every active one."""


class ItemFormatter:
    """Builds the payloads of alerts, outages and marks."""

    def __init__(self, config: Config, history: HistorySnapshot) -> None:
        self._config, self._history = config, history
        self._place_names = {place.slug: place.name for place in config.places} | {EVERY_PLACE: "Every place"}
        self._marks = {mark.alert.id: mark for mark in history.marks}

    def get_place_name(self, slug: str, stored_name: str | None = None) -> str:
        return self._place_names.get(slug) or stored_name or slug

    def get_priority(self, entry: HistoryEntry) -> Priority:
        return entry.alert.priority or self._config.registry.get_priority(entry.label)

    def build_item(self, item: TimelineItem) -> dict[str, Any]:
        return self._build_outage(item) if isinstance(item, Outage) else self._build_entry(item)

    def build_mark(self, mark: Mark) -> dict[str, Any]:
        return self._build_entry(HistoryEntry(mark.alert)) | {"void": mark.is_stale}

    def _build_entry(self, entry: HistoryEntry) -> dict[str, Any]:
        alert, history, registry = entry.alert, self._history, self._config.registry
        mark = self._marks.get(alert.mark or alert.id)
        return {
            "alert": alert,
            "title": alert.title or registry.get_title(alert.label),
            "place_name": self.get_place_name(entry.place, alert.place_name),
            "priority": self.get_priority(entry),
            "explanation": describe_alert(alert, registry),
            "peak_score": entry.peak_score,
            "end": entry.end and entry.end.time,
            "duration": entry.end and entry.end.duration,
            "sounding": alert.id in history.active_alerts,
            "life_safety": alert.label in registry.life_safety_labels,
            "markable": alert.id in history.markable_ids and alert.label in registry.markable_labels,
            "mark": mark and {"id": mark.alert.id, "time": mark.alert.time},
            "clip": alert.id in history.clip_ids,
        }

    def _build_outage(self, outage: Outage) -> dict[str, Any]:
        return {
            "outage": outage,
            "place_name": self.get_place_name(outage.place, outage.place_name),
            "explanation": format_sentence(outage.reason),
            "duration": outage.duration_seconds,
            "ongoing": any(outage.id == open_outage.id for open_outage in self._history.open_outages),
        }


def build_state_payload(status: StatusSnapshot, history: HistorySnapshot) -> dict[str, Any]:
    """Return what every view shows. The alerts and the marks are listed newest first."""
    config, formatter = status.config, ItemFormatter(status.config, history)
    raised_entries = [entry for entry in history.entries if not entry.alert.mark]
    critical_entries = [entry for entry in raised_entries if formatter.get_priority(entry) == "critical"]
    recent_entries = [*critical_entries[-RECENT_ALERT_COUNT:], *history.entries[-RECENT_ALERT_COUNT:]]
    alarm_entries = [entry for entry in critical_entries if entry.label in config.registry.life_safety_labels]
    recent_entries += alarm_entries[-RECENT_ALERT_COUNT:]
    recent_entries += [*raised_entries[-RECENT_ALERT_COUNT:], *map(HistoryEntry, history.active_alerts.values())]
    unique_entries = sorted({entry.id: entry for entry in recent_entries}.values(), key=lambda entry: entry.time)
    latest_entries = {entry.place: entry for entry in raised_entries if not entry.alert.test}
    return {
        "release": __version__,
        "mode": status.mode,
        "utc_offset_minutes": time.localtime().tm_gmtoff // 60,
        "time_zone": time.localtime().tm_zone,
        "places": [_build_place_payload(place, status, latest_entries.get(place.slug)) for place in config.places],
        "problems": list_daemon_problems(status, history),
        "alerts": [formatter.build_item(entry) for entry in reversed(unique_entries)],
        "marks": [{"id": mark.alert.id, "void": mark.is_stale} for mark in reversed(history.marks)],
        "history_version": history.version,
        "settings_version": status.settings_version,
        "keep_days": config.history.keep_days,
        "clips_on": bool(config.clips),
    }


def build_rules_payload(place: Place, status: StatusSnapshot) -> list[dict[str, Any]]:
    """Return the rules in effect for the audio labels of `place`."""
    registry = status.config.registry
    rules = settings.effective_rules if (settings := status.settings.get(place.slug)) else place.rules
    return [
        {"label": label, "title": registry.get_title(label), "enabled": rule.enabled, "threshold": rule.threshold}
        for label in registry.audio_labels
        if (rule := rules.get(label))
    ]


def build_audio_payload(audio: LiveAudio, last_sequence_number: int) -> dict[str, Any]:
    """Return the steps after `last_sequence_number`. The client discards those before `first_number`."""
    steps = [
        {
            "number": step.sequence_number,
            "level_dbfs": round(step.level_dbfs, 1),
            "scores": [round(score, 3) for score in step.scores.tolist()],
            "spectrum": step.spectrum,
        }
        for step in audio.steps
        if step.sequence_number > last_sequence_number
    ]
    return {"labels": audio.labels, "first_number": audio.steps[0].sequence_number, "steps": steps}


def _build_place_payload(place: Place, status: StatusSnapshot, latest_entry: HistoryEntry | None) -> dict[str, Any]:
    settings = status.settings.get(place.slug)
    return {
        "slug": place.slug,
        "name": place.name,
        "source": place.microphone and place.microphone.display_name,
        "has_camera": place.camera is not None,
        "muted_until": settings.muted_until.unix_seconds if settings and settings.muted_until else None,
        "latest": latest_entry
        and {"title": status.config.registry.get_title(latest_entry.label), "time": latest_entry.alert.time},
        "problems": list_place_problems(place, status),
    }
