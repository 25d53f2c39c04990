"""Builds the MQTT messages for alerts and for the state of a device and its places."""

import msgspec

from edgeguard import __version__
from edgeguard.config.hours import Mode
from edgeguard.config.schema import Rules
from edgeguard.health import AudioHealth, CameraHealth
from edgeguard.labels import LabelRegistry
from edgeguard.schemas.alerts import Alert, AlertEnd
from edgeguard.schemas.status import Marks
from edgeguard.schemas.topics import OFF, ON, Message, Topics, get_status_topic
from edgeguard.video_types import SceneScores

ONLINE, OFFLINE = "online", "offline"

HEALTH_EXPIRY_SECONDS = 120


def build_alert_message(payload: Alert | AlertEnd) -> Message:
    topics = Topics(str(payload.place))
    if isinstance(payload, AlertEnd):
        return Message(topics.alert_end, msgspec.json.encode(payload))
    return Message(topics.suppressed if payload.mark else topics.alert, msgspec.json.encode(payload))


def build_last_alert_message(alert: Alert) -> Message:
    return Message(Topics(str(alert.place)).last_alert, msgspec.json.encode(alert), retain=True)


def build_status_message(device_id: str, is_online: bool) -> Message:
    return Message(get_status_topic(device_id), (ONLINE if is_online else OFFLINE).encode(), retain=True)


def build_health_message(
    slug: str,
    audio_health: AudioHealth | None,
    camera_health: CameraHealth | None,
    device_id: str,
    conflicting_device_id: str | None = None,
) -> Message:
    """`audio_health` or `camera_health` is None if the place lacks that source, or it has not reported yet."""
    audio = audio_health or AudioHealth(None)
    payload = {
        "hearing": audio_health and audio_health.error is None,
        "problem": audio.error,
        "problem_code": audio.error_code,
        "level_dbfs": None if audio.level_dbfs is None else round(audio.level_dbfs, 1),
        "status_topic": get_status_topic(device_id),
        "version": __version__,
    }
    if audio.warning:
        payload |= {"warning": audio.warning, "warning_code": audio.warning_code}
    if audio.verifier_error:
        payload["second_opinion_problem"] = audio.verifier_error
    if camera_health:
        payload |= {
            "seeing": camera_health.error is None,
            "camera_problem": camera_health.error,
            "camera_problem_code": camera_health.error_code,
        }
    if conflicting_device_id:
        payload["conflicting_device_id"] = conflicting_device_id
    # A connection has one last will for all its places, so a dead daemon's good health has to expire.
    expiry_seconds = HEALTH_EXPIRY_SECONDS if payload["hearing"] or payload.get("seeing") else None
    return Message(Topics(slug).health, msgspec.json.encode(payload), retain=True, expiry_seconds=expiry_seconds)


def build_scene_scores_message(slug: str, scores: SceneScores) -> Message:
    values = {"faces": scores.faces, "visual": scores.visual, "sound": scores.sound, "fused": scores.fused}
    payload = {name: value and round(value, 2) for name, value in values.items()}
    return Message(Topics(slug).scores, msgspec.json.encode(payload))


def build_sensor_message(slug: str, label: str, is_on: bool) -> Message:
    """Only OFF is retained, so that a broker cannot replay a stale ON."""
    return Message(Topics(slug).get_sensor_topic(label), (ON if is_on else OFF).encode(), retain=not is_on)


def build_settings_message(slug: str, rules: Rules, is_muted: bool, mode: Mode) -> Message:
    sounds = {label: {"enabled": rule.enabled, "threshold": rule.threshold} for label, rule in rules.items()}
    payload = {"muted": is_muted, "mode": mode, "sounds": sounds}
    return Message(Topics(slug).settings, msgspec.json.encode(payload), retain=True)


def build_marks_message(slug: str, marks: Marks) -> Message:
    return Message(Topics(slug).marks, msgspec.json.encode(marks), retain=True)


def build_erase_messages(slug: str, registry: LabelRegistry) -> list[Message]:
    """Return the messages that clear every retained topic of the place `slug`."""
    topics = Topics(slug)
    retained_topics = (
        topics.last_alert,
        topics.health,
        topics.settings,
        topics.marks,
        *map(topics.get_sensor_topic, registry),
    )
    return [Message(topic, b"", retain=True) for topic in retained_topics]
