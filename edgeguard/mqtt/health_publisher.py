"""Publishes each place's health, and detects another device that publishes under the same place name."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import msgspec

from edgeguard.config.schema import Place
from edgeguard.events import Timestamp
from edgeguard.health import AudioHealth, CameraHealth, HealthCode
from edgeguard.mqtt.client import MqttClient
from edgeguard.mqtt.messages import build_health_message
from edgeguard.schemas.topics import Message, Topics

CONFLICT_TIMEOUT_SECONDS = 100.0
"""A running device publishes its health every 30 s, so a conflict ends after three missing messages."""

STOPPED_AUDIO_HEALTH = AudioHealth("edgeguard is not listening here any more", error_code=HealthCode.STOPPED)
STOPPED_CAMERA_HEALTH = CameraHealth("edgeguard is not watching here any more", HealthCode.STOPPED)

log = logging.getLogger(__name__)


class _ReceivedHealth(msgspec.Struct):
    status_topic: str
    is_audio_healthy: bool | None = msgspec.field(default=None, name="hearing")
    is_camera_healthy: bool | None = msgspec.field(default=None, name="seeing")
    audio_error_code: str | None = msgspec.field(default=None, name="problem_code")
    camera_error_code: str | None = msgspec.field(default=None, name="camera_problem_code")


@dataclass(frozen=True)
class _Conflict:
    """The other device, and the faults of its own sources."""

    device_id: str
    has_audio_fault: bool
    has_camera_fault: bool


@dataclass
class _PlaceHealth:
    audio: AudioHealth | None = None
    camera: CameraHealth | None = None
    conflict: _Conflict | None = None
    conflict_expires_at: float = 0.0


class HealthPublisher:
    def __init__(self, client: MqttClient, device_id: str, get_time: Callable[[], Timestamp]) -> None:
        self._client, self._device_id, self._get_time = client, device_id, get_time
        self._health_by_slug: dict[str, _PlaceHealth] = {}

    def set_places(self, places: Sequence[Place]) -> None:
        for slug in self._health_by_slug.keys() - {place.slug for place in places}:
            self._publish_stopped(slug)
            del self._health_by_slug[slug]
        for place in places:
            health = self._health_by_slug.setdefault(place.slug, _PlaceHealth())
            if (health.audio and not place.microphone) or (health.camera and not place.camera):
                health.audio = health.audio if place.microphone else None
                health.camera = health.camera if place.camera else None
                self._publish_place(place.slug)

    def set_audio_health(self, slug: str, audio_health: AudioHealth) -> None:
        self._health_by_slug[slug].audio = audio_health
        self._publish_place(slug)

    def set_camera_health(self, slug: str, camera_health: CameraHealth) -> None:
        self._health_by_slug[slug].camera = camera_health
        self._publish_place(slug)

    def subscribe_topics(self) -> None:
        for slug in self._health_by_slug:
            self._client.subscribe_to_topic(Topics(slug).health)

    def publish_all_places(self) -> None:
        for slug in self._list_reported_slugs():
            self._publish_place(slug)

    def publish_shutdown(self) -> None:
        for slug in self._list_reported_slugs():
            self._publish_stopped(slug)

    def handle_message(self, message: Message) -> bool:
        """Return True if `message` is on a health topic. Update that place's conflict if another device sent it."""
        topic_match = re.fullmatch(r"edgeguard/(\w+)/health", message.topic)
        if topic_match and topic_match[1] in self._health_by_slug:
            self._detect_conflict(topic_match[1], message.payload)
        return bool(topic_match)

    def expire_conflicts(self) -> None:
        for slug, health in self._health_by_slug.items():
            if health.conflict and self._get_time().uptime_seconds >= health.conflict_expires_at:
                self._set_conflict(slug, None)

    def _list_reported_slugs(self) -> list[str]:
        return [slug for slug, health in self._health_by_slug.items() if health.audio or health.camera]

    def _detect_conflict(self, slug: str, payload: bytes) -> None:
        try:
            received = msgspec.json.decode(payload, type=_ReceivedHealth)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return
        status_match = re.fullmatch(r"edgeguard/([A-Za-z0-9_-]{1,32})/status", received.status_topic)
        if not status_match or status_match[1] == self._device_id:
            return
        if HealthCode.STOPPED in (received.audio_error_code, received.camera_error_code):
            self._set_conflict(slug, None)
            return
        self._health_by_slug[slug].conflict_expires_at = self._get_time().uptime_seconds + CONFLICT_TIMEOUT_SECONDS
        # NAME_CONFLICT is the other device's copy of our own fault. Copying it back would make it permanent.
        has_audio_fault = received.is_audio_healthy is False and received.audio_error_code != HealthCode.NAME_CONFLICT
        has_camera_fault = (
            received.is_camera_healthy is False and received.camera_error_code != HealthCode.NAME_CONFLICT
        )
        self._set_conflict(slug, _Conflict(status_match[1], has_audio_fault, has_camera_fault))

    def _set_conflict(self, slug: str, conflict: _Conflict | None) -> None:
        health = self._health_by_slug[slug]
        if conflict == health.conflict:
            return
        if conflict is None:
            log.info("%s: no other device uses this place name any more", slug)
        elif health.conflict is None:
            log.warning(
                "%s: the device %s uses the same place name, so both publish on edgeguard/%s/. Rename one place.",
                slug,
                conflict.device_id,
                slug,
            )
        health.conflict = conflict
        # The other device learns of the conflict from this message.
        if health.audio or health.camera:
            self._publish_place(slug)

    def _publish_place(self, slug: str) -> None:
        health = self._health_by_slug[slug]
        audio, camera, conflict = health.audio, health.camera, health.conflict
        if conflict:
            # Both devices share one retained message, so the healthy one must not overwrite the other's fault.
            error = f"the device {conflict.device_id} uses the same place name, and reports a fault"
            if conflict.has_audio_fault and not (audio and audio.error):
                level_dbfs = audio.level_dbfs if audio else None
                audio = AudioHealth(error, level_dbfs, error_code=HealthCode.NAME_CONFLICT)
            if conflict.has_camera_fault and not (camera and camera.error):
                camera = CameraHealth(error, HealthCode.NAME_CONFLICT)
            if audio and not audio.error and not audio.warning:
                warning = f"the device {conflict.device_id} uses the same place name"
                audio = replace(audio, warning=warning, warning_code=HealthCode.NAME_CONFLICT)
        conflicting_device_id = conflict.device_id if conflict else None
        self._client.publish_message(build_health_message(slug, audio, camera, self._device_id, conflicting_device_id))

    def _publish_stopped(self, slug: str) -> None:
        health = self._health_by_slug[slug]
        audio = STOPPED_AUDIO_HEALTH if health.audio or not health.camera else None
        camera = STOPPED_CAMERA_HEALTH if health.camera else None
        self._client.publish_message(build_health_message(slug, audio, camera, self._device_id))
