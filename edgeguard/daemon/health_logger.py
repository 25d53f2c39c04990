"""Logs the health transitions of each place, and keeps systemd's status line current."""

import logging
from collections.abc import Collection

from edgeguard.config.schema import Place
from edgeguard.daemon.systemd import SystemdNotifier
from edgeguard.health import AudioHealth, CameraHealth, HealthCode

log = logging.getLogger(__name__)


class HealthLogger:
    """Holds the last reported state of each place, by slug, so that only changes are logged."""

    def __init__(self, supervisor: SystemdNotifier) -> None:
        self._supervisor = supervisor
        self._has_audio_fault: dict[str, bool] = {}
        self._has_camera_fault: dict[str, bool] = {}
        self._warning_codes: dict[str, HealthCode | None] = {}
        self._verifier_errors: dict[str, str | None] = {}

    def log_audio_health(self, place: Place, health: AudioHealth) -> None:
        slug = place.slug
        if self._has_audio_fault.get(slug) != bool(health.error):
            self._has_audio_fault[slug] = bool(health.error)
            if health.error:
                log.warning("%s CANNOT HEAR: %s", slug, health.error)
            elif place.microphone:
                log.info("%s: listening to %s", slug, place.microphone.display_name)
            self._update_systemd_status()
        if health.error:
            return
        if health.warning_code != self._warning_codes.get(slug):
            self._warning_codes[slug] = health.warning_code
            if health.warning:
                log.warning("%s has degraded audio: %s", slug, health.warning)
            else:
                log.info("%s no longer has degraded audio", slug)
        if health.verifier_error != self._verifier_errors.get(slug):
            self._verifier_errors[slug] = health.verifier_error
            if health.verifier_error:
                log.warning("%s decides without a second opinion: %s", slug, health.verifier_error)
            else:
                log.info("%s has its second opinion again", slug)

    def log_camera_health(self, place: Place, health: CameraHealth) -> None:
        if self._has_camera_fault.get(place.slug) != bool(health.error):
            self._has_camera_fault[place.slug] = bool(health.error)
            if health.error:
                log.warning("%s CANNOT SEE: %s", place.slug, health.error)
            elif place.camera:
                log.info("%s: watching %s", place.slug, place.camera.display_name)
            self._update_systemd_status()

    def remove_place(self, slug: str) -> None:
        """Drop the state of a place that has stopped."""
        self._warning_codes.pop(slug, None)
        self._verifier_errors.pop(slug, None)
        if any([self._has_audio_fault.pop(slug, None), self._has_camera_fault.pop(slug, None)]):
            self._update_systemd_status()

    def retain_cameras(self, slugs: Collection[str]) -> None:
        """Drop the camera state of every place that is not in `slugs`."""
        if removed_slugs := self._has_camera_fault.keys() - set(slugs):
            for slug in removed_slugs:
                del self._has_camera_fault[slug]
            self._update_systemd_status()

    def _update_systemd_status(self) -> None:
        sentences = [
            f"{prefix}: {', '.join(slugs)}"
            for prefix, states in (("Cannot hear", self._has_audio_fault), ("Cannot see", self._has_camera_fault))
            if (slugs := [slug for slug, has_fault in states.items() if has_fault])
        ]
        has_reports = self._has_audio_fault or self._has_camera_fault
        self._supervisor.notify_status(". ".join(sentences) or ("Listening" if has_reports else ""))
