"""Checks of the entities that discovery creates."""

import dataclasses

from msgspec.structs import replace

from edgeguard import labels
from edgeguard.config.camera import Camera, CameraSettings
from edgeguard.config.schema import Place, Rule, build_default_rules
from edgeguard.health import CameraHealth, HealthCode
from edgeguard.mqtt import messages
from edgeguard.mqtt.discovery import build_discovery_messages, build_removal_message, get_entity_platforms
from edgeguard.mqtt.entities import OFF_DELAY_SECONDS
from edgeguard.schemas.commands import ChangeRule, FalseAlarm, Mute, RaiseTest, SetMode
from edgeguard.schemas.status import Marks
from edgeguard.schemas.topics import Message
from edgeguard.video_types import SceneScores
from tools.system_tests.home_assistant.harness import (
    DEVICE_ID,
    FAILED_AUDIO,
    GOOD_AUDIO,
    PLACE,
    HomeAssistantHarness,
    build_alert,
    build_health,
    build_status,
    wait_for_condition,
)

_SMALL_PACKET_BYTES = 9000


def _build_discovery(harness: HomeAssistantHarness, place: Place = PLACE) -> Message:
    [message] = build_discovery_messages(place, harness.registry, DEVICE_ID, "homeassistant")
    # This enables the entities that a user would have to enable.
    payload = message.payload.replace(b'"enabled_by_default":false', b'"enabled_by_default":true')
    return dataclasses.replace(message, payload=payload)


async def check_controls(harness: HomeAssistantHarness) -> None:
    registry, rules = harness.registry, build_default_rules(harness.registry)
    sensors_off = [messages.build_sensor_message(PLACE.slug, label, False) for label in registry.audio_labels]
    settings = messages.build_settings_message(PLACE.slug, rules, is_muted=False, mode="home")
    await harness.publish(
        _build_discovery(harness), build_status(True), build_health(GOOD_AUDIO), settings, *sensors_off
    )
    keys = get_entity_platforms(PLACE, registry)
    await wait_for_condition(f"all {len(keys)} entities are available", lambda: all(map(harness.is_available, keys)))
    await harness.assert_states(
        "health and settings are read", cannot_hear="off", sound_level="-52.0", mute="off", dog_bark_enabled="off"
    )
    changed_rules = {**rules, "dog_bark": Rule(True, 0.7)}
    await harness.publish(messages.build_settings_message(PLACE.slug, changed_rules, is_muted=True, mode="night"))
    await harness.assert_states("changed settings are read", mute="on", dog_bark_enabled="on", dog_bark_threshold="0.7")
    await harness.assert_states("the mode is read", mode="night")
    await harness.assert_command("mode", "select_option", SetMode("away"), option="away")
    await harness.assert_command("test", "press", RaiseTest())
    await harness.assert_command("mute", "turn_off", Mute(False))
    await harness.assert_command("siren_enabled", "turn_off", ChangeRule("siren", "enabled", False))
    await harness.assert_command("siren_threshold", "set_value", ChangeRule("siren", "threshold", 0.35), value=0.35)
    await harness.assert_command("false_alarm", "press", FalseAlarm(None))
    await harness.assert_command("undo_false_alarm", "press", FalseAlarm(None, undo=True))
    suppressed_alert = replace(build_alert("siren").with_mark("a-1", 0.95), time="2027-01-04T04:47:52.472+00:00")
    marks = messages.build_marks_message(PLACE.slug, Marks(("a-1", "a-2"), ("a-3",)))
    await harness.publish(marks, messages.build_alert_message(suppressed_alert))
    await harness.assert_states("marks are read", marks="2", void_marks="on", suppressed="2027-01-04T04:47:52+00:00")


async def check_alert_entities(harness: HomeAssistantHarness) -> None:
    audio_labels = [label for label in harness.registry.audio_labels if harness.find_entity(label)]
    for label in (*audio_labels, labels.TEST):
        alert = build_alert(label)
        await harness.publish(messages.build_alert_message(alert), messages.build_last_alert_message(alert))
        await wait_for_condition(
            f"{label} is an event, and the last alert",
            lambda label=label: (
                harness.get_state("alert").attributes.get("event_type")
                == harness.get_state("last_alert").state
                == label
            ),
        )
    await harness.turn_sensors_on(*audio_labels)
    await harness.assert_states("every label's sensor turns on", **dict.fromkeys(audio_labels, "on"))
    await harness.advance_time(OFF_DELAY_SECONDS + 1)
    await harness.assert_states("every sensor turns off after its delay", **dict.fromkeys(audio_labels, "off"))


async def check_health_entities(harness: HomeAssistantHarness) -> None:
    degraded_audio = dataclasses.replace(GOOD_AUDIO, warning="20% is lost.", warning_code=HealthCode.PACKET_LOSS)
    await harness.publish(build_health(degraded_audio))
    await harness.assert_states("a warning is shown", audio_degraded="on", cannot_hear="off", smoke_alarm="off")
    await harness.publish(build_health(FAILED_AUDIO))
    await harness.assert_states("with no audio, sensors are unavailable", cannot_hear="on", smoke_alarm="unavailable")
    await harness.publish(build_status(False))
    await harness.assert_states("offline, all are unavailable", cannot_hear="unavailable", smoke_alarm="unavailable")
    await harness.publish(build_status(True), build_health(GOOD_AUDIO))
    await harness.assert_states("they recover", cannot_hear="off", audio_degraded="off")


async def check_camera_entities(harness: HomeAssistantHarness) -> None:
    registry, camera_labels = harness.registry, harness.registry.camera_labels
    place = replace(PLACE, camera=Camera("picamera2", "0", "picamera2", CameraSettings(max_faces=20)))
    audio_keys = get_entity_platforms(PLACE, registry)
    added = {key: platform for key, platform in get_entity_platforms(place, registry).items() if key not in audio_keys}
    await harness.publish(_build_discovery(harness, place), build_health(GOOD_AUDIO, CameraHealth(None)))
    await wait_for_condition(f"a camera adds {len(added)} entities", lambda: all(map(harness.is_available, added)))
    await harness.advance_time(5)
    scores = messages.build_scene_scores_message(PLACE.slug, SceneScores(3, 1.0, 0.47, 0.731))
    await harness.publish(scores, messages.build_alert_message(build_alert("fused_alert")))
    await harness.assert_states(
        "its scores are read", faces="3", sound_score="0.47", visual_score="1.0", fused_score="0.73"
    )
    await wait_for_condition(
        "its alert is an event", lambda: harness.get_state("alert").attributes.get("event_type") == "fused_alert"
    )
    await harness.turn_sensors_on(*camera_labels)
    await harness.assert_states("its sensors turn on", cannot_see="off", **dict.fromkeys(camera_labels, "on"))
    await harness.assert_command("overcrowding_enabled", "turn_off", ChangeRule("overcrowding", "enabled", False))
    await harness.publish(build_health(GOOD_AUDIO, CameraHealth("dark", HealthCode.DARK)))
    await harness.assert_states(
        "with no video, its sensors are unavailable", cannot_see="on", fused_alert="unavailable", cannot_hear="off"
    )
    # Home Assistant warns of each entity that it removes, even if the message lists it for removal.
    harness.expected_warnings += [f"_{PLACE.slug} {key}', omitted from" for key in added]
    removal = build_removal_message(_build_discovery(harness), added)
    await harness.publish(removal, _build_discovery(harness), build_health(GOOD_AUDIO))
    await harness.assert_states("its entities can be removed", cannot_hear="off", **dict.fromkeys(added, "missing"))


async def check_split_discovery(harness: HomeAssistantHarness) -> None:
    """A broker with a small `max_packet_size` makes the daemon divide a device's entities among several messages."""
    place, registry = Place("Attic"), harness.registry
    parts = build_discovery_messages(
        place, registry, DEVICE_ID, "homeassistant", lambda message: len(message.payload) <= _SMALL_PACKET_BYTES
    )
    await harness.publish(*parts)
    keys = get_entity_platforms(place, registry)

    def is_one_complete_device() -> bool:
        entities = [harness.find_entity(key, place) for key in keys]
        return len(parts) > 1 and all(entities) and len({entity.device_id for entity in entities}) == 1

    await wait_for_condition(
        f"{len(parts)} discovery messages make one device of {len(keys)} entities", is_one_complete_device
    )
    await harness.publish(*(dataclasses.replace(part, payload=b"") for part in parts))
    await wait_for_condition("it can be removed", lambda: not any(harness.find_entity(key, place) for key in keys))


async def check_place_removal(harness: HomeAssistantHarness) -> None:
    empty_discovery = dataclasses.replace(_build_discovery(harness), payload=b"")
    await harness.publish(empty_discovery, *messages.build_erase_messages(PLACE.slug, harness.registry))
    await harness.assert_states("a removed place disappears", cannot_hear="missing", smoke_alarm="missing")
