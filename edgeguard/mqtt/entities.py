"""Defines the Home Assistant entities of a place."""

from typing import Any, TypeAlias

from edgeguard import labels
from edgeguard.config.hours import MODES
from edgeguard.config.schema import MAX_THRESHOLD, MIN_THRESHOLD, Place
from edgeguard.detection.rules import is_adjustable
from edgeguard.labels import LabelRegistry
from edgeguard.mqtt.messages import OFFLINE, ONLINE
from edgeguard.schemas.topics import OFF, ON, Topics, get_status_topic

OFF_DELAY_SECONDS = 30
"""Home Assistant turns a sensor off this long after its last ON, so a daemon that dies leaves none on."""

EntityConfig: TypeAlias = dict[str, Any]

_RARELY_USED = {"enabled_by_default": False}
"""Home Assistant reads this only when it first registers an entity, so an existing device keeps all of its own."""


def build_entities(place: Place, registry: LabelRegistry, device_id: str) -> dict[str, EntityConfig]:
    """Return each entity's discovery config by its key. The keys are part of the entities' unique IDs."""
    topics = Topics(place.slug)
    daemon_availability = {"topic": get_status_topic(device_id)}

    def build_availability(*health_keys: str) -> EntityConfig:
        """While a source has failed, its sensors must be unavailable instead of clear."""
        templates = [_build_conditional_template(f"value_json.get('{key}')", ONLINE, OFFLINE) for key in health_keys]
        health_availability = [{"topic": topics.health, "value_template": template} for template in templates]
        return {"availability": [daemon_availability, *health_availability], "availability_mode": "all"}

    entities = _build_place_entities(topics, place.labels)
    if place.microphone:
        entities |= _build_audio_entities(topics, build_availability("hearing")) | _build_mark_entities(topics)
    if place.camera:
        entities |= _build_camera_entities(topics, build_availability("seeing"), has_audio=bool(place.microphone))
    for label in place.labels:
        if registry[label].opt_in and place.rules[label].is_implicit and not place.rules[label].enabled:
            continue
        # A label has no hyphen, so a custom sound named `mute` or `siren_enabled` cannot take another entity's key.
        key, separator = (f"custom-{label}", "-") if registry[label].kind == "custom" else (label, "_")
        availability = build_availability(*_get_health_keys(label, registry))
        entities[key] = _build_label_sensor(topics, label, registry) | availability
        if is_adjustable(label, registry):
            entities |= _build_label_settings(topics, label, registry.get_title(label), key + separator)
    return {key: {"availability": [daemon_availability]} | entity for key, entity in entities.items()}


def _get_health_keys(label: str, registry: LabelRegistry) -> tuple[str, ...]:
    """Return the keys of the health message that must be true for `label` to be detectable."""
    if label == labels.FUSED_ALERT:
        return "hearing", "seeing"
    return ("seeing",) if registry[label].source == "camera" else ("hearing",)


def _build_conditional_template(condition: str, true_payload: str = ON, false_payload: str = OFF) -> str:
    return f"{{{{ '{true_payload}' if {condition} else '{false_payload}' }}}}"


def _build_place_entities(topics: Topics, place_labels: tuple[str, ...]) -> dict[str, EntityConfig]:
    return {
        "alert": {
            "platform": "event",
            "name": "Alert",
            "state_topic": topics.alert,
            "event_types": [*place_labels, labels.TEST],
        },
        "last_alert": {
            "platform": "sensor",
            "name": "Last alert",
            "icon": "mdi:alert",
            "state_topic": topics.last_alert,
            "value_template": "{{ value_json.label }}",
            "json_attributes_topic": topics.last_alert,
        },
        "mute": {
            "platform": "switch",
            "name": "Mute",
            "icon": "mdi:bell-sleep",
            "state_topic": topics.settings,
            "value_template": _build_conditional_template("value_json.muted"),
            "command_topic": topics.get_command_topic("mute"),
        },
        "mode": {
            "platform": "select",
            "name": "Mode",
            "icon": "mdi:shield-home",
            "options": MODES,
            "state_topic": topics.settings,
            "value_template": "{{ value_json.mode }}",
            "command_topic": topics.get_command_topic("mode"),
        },
        "test": {"platform": "button", "name": "Test alert", "command_topic": topics.get_command_topic("test")},
    }


def _build_audio_entities(topics: Topics, availability: EntityConfig) -> dict[str, EntityConfig]:
    return {
        "sound_level": {
            "platform": "sensor",
            "name": "Sound level",
            "icon": "mdi:waveform",
            "state_topic": topics.health,
            "value_template": "{{ value_json.level_dbfs }}",
            "unit_of_measurement": "dBFS",
            "state_class": "measurement",
            **availability,
        },
        "cannot_hear": _build_fault_sensor(topics, "Cannot hear", "hearing", "problem"),
        "audio_degraded": {
            "platform": "binary_sensor",
            "name": "Audio degraded",
            "device_class": "problem",
            "entity_category": "diagnostic",
            "state_topic": topics.health,
            "value_template": _build_conditional_template("value_json.get('warning')"),
            "json_attributes_topic": topics.health,
            "json_attributes_template": "{{ {'warning': value_json.get('warning')} | tojson }}",
        },
    }


def _build_camera_entities(topics: Topics, availability: EntityConfig, has_audio: bool) -> dict[str, EntityConfig]:
    def build_sensor(name: str, key: str, icon: str) -> EntityConfig:
        return {
            "platform": "sensor",
            "name": name,
            "icon": icon,
            "state_class": "measurement",
            "state_topic": topics.scores,
            "value_template": f"{{{{ value_json.{key} }}}}",
            **availability,
        }

    score_keys = ("sound", "visual", "fused") if has_audio else ("visual",)
    return {
        "cannot_see": _build_fault_sensor(topics, "Cannot see", "seeing", "camera_problem"),
        "faces": build_sensor("Faces", "faces", "mdi:account-group"),
        **{f"{key}_score": build_sensor(f"{key.capitalize()} score", key, "mdi:gauge") for key in score_keys},
    }


def _build_fault_sensor(topics: Topics, name: str, health_key: str, error_key: str) -> EntityConfig:
    """The sensor is off until the source's first report."""
    return {
        "platform": "binary_sensor",
        "name": name,
        "device_class": "problem",
        "state_topic": topics.health,
        "value_template": _build_conditional_template(f"value_json.get('{health_key}') == false"),
        "json_attributes_topic": topics.health,
        "json_attributes_template": f"{{{{ {{'problem': value_json.get('{error_key}')}} | tojson }}}}",
    }


def _build_mark_entities(topics: Topics) -> dict[str, EntityConfig]:
    return {
        "false_alarm": {
            "platform": "button",
            "name": "False alarm",
            "icon": "mdi:bell-cancel",
            "command_topic": topics.get_command_topic("false_alarm"),
        },
        "undo_false_alarm": {
            "platform": "button",
            "name": "Undo false alarm",
            "icon": "mdi:undo",
            "command_topic": topics.get_command_topic("undo_false_alarm"),
        },
        "marks": {
            **_RARELY_USED,
            "platform": "sensor",
            "name": "Marks",
            "icon": "mdi:bookmark-multiple",
            "state_topic": topics.marks,
            "value_template": "{{ value_json.active | length }}",
            "json_attributes_topic": topics.marks,
        },
        "void_marks": {
            "platform": "binary_sensor",
            "name": "Void marks",
            "device_class": "problem",
            "entity_category": "diagnostic",
            "state_topic": topics.marks,
            "value_template": _build_conditional_template("value_json.void"),
        },
        "suppressed": {
            **_RARELY_USED,
            "platform": "sensor",
            "name": "Last suppressed",
            "icon": "mdi:bell-off",
            "device_class": "timestamp",
            "state_topic": topics.suppressed,
            "value_template": "{{ value_json.time }}",
            "json_attributes_topic": topics.suppressed,
        },
    }


def _build_label_sensor(topics: Topics, label: str, registry: LabelRegistry) -> EntityConfig:
    return {
        "platform": "binary_sensor",
        "name": registry.get_title(label),
        "device_class": registry[label].device_class,
        "state_topic": topics.get_sensor_topic(label),
        "off_delay": OFF_DELAY_SECONDS,
    }


def _build_label_settings(topics: Topics, label: str, title: str, key_prefix: str) -> dict[str, EntityConfig]:
    common_config = {"entity_category": "config", "state_topic": topics.settings}
    return {
        f"{key_prefix}enabled": {
            **common_config,
            "platform": "switch",
            "name": f"{title} alerts",
            "value_template": _build_conditional_template(f"value_json.sounds['{label}'].enabled"),
            "command_topic": topics.get_command_topic(label, "enabled"),
        },
        f"{key_prefix}threshold": {
            **common_config,
            **_RARELY_USED,
            "platform": "number",
            "name": f"{title} threshold",
            "value_template": f"{{{{ value_json.sounds['{label}'].threshold }}}}",
            "command_topic": topics.get_command_topic(label, "threshold"),
            "min": MIN_THRESHOLD,
            "max": MAX_THRESHOLD,
            "step": 0.01,
        },
    }
