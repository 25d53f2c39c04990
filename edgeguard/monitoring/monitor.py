"""The sink that keeps what `/metrics`, `/healthz` and `edgeguard status` report about a daemon."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from edgeguard.config.schema import Place
from edgeguard.events import Timestamp
from edgeguard.health import AudioHealth, CameraHealth, HealthCode
from edgeguard.interfaces import (
    AlertRaised,
    AlertSuppressed,
    AudioHealthReported,
    CameraHealthReported,
    ConfigApplied,
    DeliveryReported,
    SettingsReported,
    SinkEvent,
)
from edgeguard.monitoring.probes import STALL_TIMEOUT_SECONDS, PipelineProbe, WorkerProbe
from edgeguard.monitoring.report import Check, StatusReport
from edgeguard.schemas.status import DeliveryStatus

_STALLED_MESSAGE = f"no progress for {STALL_TIMEOUT_SECONDS:g} s. Restart edgeguard"


@dataclass(frozen=True)
class PlaceState:
    """It is replaced on each change, so that other threads read it without a lock."""

    place: Place
    audio_health: AudioHealth | None = None
    camera_health: CameraHealth | None = None
    is_muted: bool = False
    alert_counts: Mapping[str, int] = field(default_factory=dict)
    suppressed_counts: Mapping[str, int] = field(default_factory=dict)


class Monitor:
    """`handle_event` runs on the sink's thread. Everything else is thread-safe, and does not block."""

    def __init__(
        self,
        get_probes: Callable[[], Mapping[str, PipelineProbe]],
        get_queue_depths: Callable[[], Mapping[str, int]],
        get_time: Callable[[], Timestamp],
    ) -> None:
        """`get_probes` returns each running pipeline's probe by slug, and `get_queue_depths` each sink's by name."""
        self.get_probes, self.get_queue_depths, self.get_time = get_probes, get_queue_depths, get_time
        self.places: Mapping[str, PlaceState] = {}
        self.deliveries: tuple[DeliveryStatus, ...] = ()
        self._has_destinations = False

    def handle_event(self, event: SinkEvent) -> None:
        match event:
            case ConfigApplied(config):
                self.places = {place.slug: self._carry_over_state(place) for place in config.places}
                self._has_destinations = bool(config.mqtt or config.notify)
            case DeliveryReported(statuses):
                self.deliveries = statuses
            case AudioHealthReported(slug, health):
                self._update_place(slug, audio_health=health)
            case CameraHealthReported(slug, camera_health):
                self._update_place(slug, camera_health=camera_health)
            case SettingsReported() if state := self.places.get(event.slug):
                # A counter must exist at 0, or Prometheus's increase() misses its first increment.
                zeros = {label: 0 for label in state.place.labels if event.unmuted_rules[label].enabled}
                self._update_place(
                    event.slug,
                    is_muted=event.is_muted,
                    alert_counts={**zeros, **state.alert_counts},
                    suppressed_counts={**zeros, **state.suppressed_counts},
                )
            case AlertRaised(alert) if state := self.places.get(slug := alert.place or ""):
                self._update_place(slug, alert_counts=_increment_count(state.alert_counts, alert.label))
            case AlertSuppressed(alert) if state := self.places.get(slug := alert.place or ""):
                self._update_place(slug, suppressed_counts=_increment_count(state.suppressed_counts, alert.label))

    def close(self) -> None:
        pass

    def build_report(self) -> StatusReport:
        stalled_slugs = {slug for slug, probe in self.get_probes().items() if probe.is_stalled}
        checks = []
        for slug, state in self.places.items():
            if state.place.microphone:
                checks.append(_check_microphone(slug, state.audio_health, slug in stalled_slugs))
            if state.place.camera:
                checks.append(_check_camera(slug, state.camera_health, slug in stalled_slugs))
            if state.audio_health and state.audio_health.verifier_error:
                checks.append(Check("verifier", slug, "warning", state.audio_health.verifier_error))
        checks += map(_check_destination, deliveries := self.deliveries)
        if self._has_destinations and not deliveries:
            checks.append(Check("destination", "all", "failed", "still starting"))
        return StatusReport.from_checks(checks, is_live=not stalled_slugs)

    def _carry_over_state(self, place: Place) -> PlaceState:
        """Keep the counters across a reload, and the health of each source that the reload has not changed."""
        state = self.places.get(place.slug, PlaceState(place))
        return replace(
            state,
            place=place,
            audio_health=state.audio_health if place.microphone == state.place.microphone else None,
            camera_health=state.camera_health if place.camera == state.place.camera else None,
        )

    def _update_place(self, slug: str, **changes: Any) -> None:
        if state := self.places.get(slug):
            self.places = {**self.places, slug: replace(state, **changes)}


def build_worker_report(probe: WorkerProbe) -> StatusReport:
    error = _STALLED_MESSAGE if probe.is_stalled else probe.error
    check = Check("worker", "mqtt", "failed" if error else "ok", error or "answering requests")
    return StatusReport.from_checks([check], is_live=not probe.is_stalled)


def _increment_count(counts: Mapping[str, int], label: str) -> dict[str, int]:
    return {**counts, label: counts.get(label, 0) + 1}


def _check_microphone(slug: str, health: AudioHealth | None, is_stalled: bool) -> Check:
    error = _STALLED_MESSAGE if is_stalled else health.error if health else "no audio has arrived yet"
    if error:
        return Check("microphone", slug, "failed", f"cannot hear: {error}")
    if health and health.warning:
        return Check("microphone", slug, "warning", health.warning)
    return Check("microphone", slug, "ok", "listening")


def _check_camera(slug: str, health: CameraHealth | None, is_stalled: bool) -> Check:
    error = _STALLED_MESSAGE if is_stalled else health.error if health else "no video has arrived yet"
    if not error:
        return Check("camera", slug, "ok", "watching")
    # A room is dark every night.
    is_dark = not is_stalled and health is not None and health.error_code is HealthCode.DARK
    return Check("camera", slug, "warning" if is_dark else "failed", f"cannot see: {error}")


def _check_destination(status: DeliveryStatus) -> Check:
    if status.is_healthy:
        return Check("destination", status.name, "ok", "no delivery error")
    cause = status.error or "no recipient has taken an alert"
    return Check("destination", status.name, "failed", f"cannot deliver: {cause} (undelivered: {status.backlog_count})")
