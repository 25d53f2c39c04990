"""Turns a pipeline's effects into alerts that have the start and the end of their sound."""

from dataclasses import replace

from edgeguard.config.schema import Config
from edgeguard.events import AlertEnded, AlertStarted, AudioScores, Effect
from edgeguard.scanning.boundaries import BoundaryLocator, Onset
from edgeguard.scanning.results import Alert, sort_alerts
from edgeguard.schemas import alerts as schemas


class AlertBuilder:
    """Follows one pipeline. A camera alert lasts from when it was raised to its last detection."""

    def __init__(self, config: Config) -> None:
        self._rules, self._audio_labels = config.rules, config.registry.audio_labels
        self._locator = BoundaryLocator()
        self._pending_changes: list[AlertStarted | AlertEnded] = []
        self._open_alerts: dict[str, tuple[Alert, Onset | None]] = {}
        self._started_alerts: list[Alert] = []
        self._ended_alerts: list[Alert] = []

    def record_effect(self, effect: Effect) -> None:
        if isinstance(effect, AlertStarted | AlertEnded):
            # The audio of a block follows the block's alerts.
            self._pending_changes.append(effect)
        elif isinstance(effect, AudioScores):
            self._locator.append_audio(effect)
            self._apply_changes()

    def pop_alerts(self) -> tuple[list[Alert], list[Alert]]:
        """Return the alerts that started, and those that ended. Call it only between two calls of `Pipeline.step`."""
        self._apply_changes()
        started, ended = self._started_alerts, sort_alerts(self._ended_alerts)
        self._started_alerts, self._ended_alerts = [], []
        return started, ended

    def _apply_changes(self) -> None:
        for change in self._pending_changes:
            if isinstance(change, AlertStarted):
                self._start_alert(change)
            else:
                self._end_alert(change)
        self._pending_changes.clear()

    def _start_alert(self, event: AlertStarted) -> None:
        label, payload, onset = event.label, schemas.Alert.from_event(event, source=""), None
        if label in self._audio_labels:
            onset = self._locator.locate_onset(label, self._rules[label], event.offset_seconds)
        alert = Alert(
            label,
            payload.score,
            start=round(onset.seconds, 3) if onset else payload.offset,
            end=payload.offset,
            offset=payload.offset,
            peak_score=payload.score,
            detector=payload.detector,
            reason=payload.reason,
            caption=payload.caption,
        )
        self._open_alerts[event.id] = alert, onset
        self._started_alerts.append(alert)

    def _end_alert(self, event: AlertEnded) -> None:
        alert, onset = self._open_alerts.pop(event.id)
        end_seconds = alert.offset + event.duration_seconds
        if onset:
            detected_seconds = end_seconds if event.duration_seconds else onset.detected_seconds
            rule = self._rules[alert.label]
            end_seconds = self._locator.locate_end(alert.label, rule, onset, detected_seconds, event.offset_seconds)
        self._ended_alerts.append(replace(alert, end=round(end_seconds, 3), peak_score=round(event.peak_score, 3)))
