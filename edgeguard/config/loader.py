"""Loads a config file. `decoder.py` handles each key on its own; this module adds shorthands and cross-key checks."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from msgspec.structs import replace

from edgeguard.config.custom_sounds import add_custom_sounds, register_named_labels
from edgeguard.config.decoder import apply_entries, decode_section, get_known_entries
from edgeguard.config.keys import get_key_specs
from edgeguard.config.notify_decoder import decode_destinations, decode_heartbeat
from edgeguard.config.places import decode_general_camera_settings, decode_places, decode_rules
from edgeguard.config.schema import (
    MQTT_TLS_PORT,
    Config,
    MqttConfig,
    SecondOpinionConfig,
    Zone,
    build_default_places,
    build_default_rules,
)
from edgeguard.config.yaml_parser import ConfigNode, parse_file
from edgeguard.labels import LabelRegistry, load_registry

_MQTT_TLS_FILE_KEYS = ("ca_file", "cert_file", "key_file")
# The cascade widens a zone to reach the threshold from both sides, which leaves this one empty.
_DISABLED_ZONE = Zone(low=1.0, high=0.0)


def load_config(file: Path, registry: LabelRegistry | None = None) -> Config:
    """Return the config in `file`, for the labels in `registry` (by default, the built-in ones).

    Its own registry also has the labels that it names, and the custom sounds in its `state_dir`.
    Raise a ConfigError that names the key and the line of the first error.
    """
    registry = registry or load_registry()
    entries = get_known_entries(parse_file(file), get_key_specs(Config))
    config = Config(rules=build_default_rules(registry), registry=registry)
    if node := entries.pop("state_dir", None):
        config = apply_entries(config, {"state_dir": node})
    config = add_custom_sounds(config)
    if node := entries.pop("sounds", None):
        config = replace(config, rules=decode_rules(node, config.rules, config.registry))
    if node := entries.pop("camera", None):
        config = replace(config, camera=decode_general_camera_settings(node))
    if node := entries.pop("notify", None):
        config = replace(config, notify=decode_destinations(node))
    if node := entries.pop("heartbeat", None):
        config = replace(config, heartbeat=decode_heartbeat(node))
    if node := entries.pop("mqtt", None):
        config = replace(config, mqtt=_decode_mqtt(node))
    places = decode_places(entries.pop("places"), config) if "places" in entries else ()
    config = register_named_labels(replace(config, places=places or build_default_places(config.rules)))
    if node := entries.pop("second_opinion", None):
        config = replace(config, second_opinion=_decode_second_opinion(node, config))
    config = apply_entries(config, entries)
    if "page" in entries and entries["page"].is_mapping:
        _check_single_password(entries["page"].get_entries())
    return config


def _decode_mqtt(node: ConfigNode) -> MqttConfig | None:
    if node.is_empty or node.is_off:
        return None
    mqtt, entries = decode_section(node, MqttConfig()), node.get_entries()
    _check_single_password(entries)
    if "username" not in entries:
        _reject_keys(entries, ("password", "password_file"), "username")
    if "cert_file" not in entries:
        _reject_keys(entries, ("key_file",), "cert_file")
    if "tls" not in entries:
        mqtt = replace(mqtt, tls=mqtt.port == MQTT_TLS_PORT or any(key in entries for key in _MQTT_TLS_FILE_KEYS))
    if not mqtt.tls:
        _reject_keys(entries, _MQTT_TLS_FILE_KEYS, "`tls: on`")
    return replace(mqtt, port=MQTT_TLS_PORT) if mqtt.tls and "port" not in entries else mqtt


def _check_single_password(entries: Mapping[str, ConfigNode]) -> None:
    if "password" in entries and "password_file" in entries:
        entries["password"].raise_error("is given as well as password_file. Remove one of them.")


def _reject_keys(entries: Mapping[str, ConfigNode], keys: Collection[str], missing_requirement: str) -> None:
    for key, entry in entries.items():
        if key in keys:
            entry.raise_error(f"needs {missing_requirement} in the same section.")


def _decode_second_opinion(node: ConfigNode, config: Config) -> SecondOpinionConfig:
    if node.is_empty:
        return SecondOpinionConfig()
    entries = get_known_entries(node, get_key_specs(SecondOpinionConfig)) if node.is_mapping else {"mode": node}
    zones = _decode_zones(entries.pop("zones"), config.registry) if "zones" in entries else {}
    second_opinion = apply_entries(SecondOpinionConfig(zones=zones), entries)
    if "mode" not in entries:
        node.raise_error("needs a mode: `mode: light`, `mode: local` or `mode: worker`.")
    if second_opinion.mode == "worker":
        if config.mqtt is None:
            node.raise_error("is worker, which needs a broker. Add an mqtt section, or choose local.")
        if re.search(r"[/+#]", config.mqtt.username or ""):
            node.raise_error("is worker, which puts mqtt.username in a topic. Use a name without / + or #.")
    return second_opinion


def _decode_zones(node: ConfigNode, registry: LabelRegistry) -> dict[str, Zone]:
    noun = "a sound that the audio models score"
    entries = get_known_entries(node, registry.model_labels, noun, strict_keys=registry.life_safety_labels)
    return {label: _decode_zone(entry, registry[label].life_safety) for label, entry in entries.items()}


def _decode_zone(node: ConfigNode, is_life_safety: bool) -> Zone:
    expected = "off, or a mapping such as " + ("{low: 0.4}" if is_life_safety else "{low: 0.1, high: 0.9}")
    if not node.is_mapping:
        return node.raise_invalid_value(expected) if node.get_boolean(expected) else _DISABLED_ZONE
    zone, entries = decode_section(node, Zone(low=0.0, high=1.0)), node.get_entries()
    if is_life_safety and "high" in entries:
        node.raise_error("takes no high: a life-safety alarm that reaches its threshold never waits for verification.")
    if "low" not in entries or not (is_life_safety or "high" in entries):
        node.raise_invalid_value(expected)
    if zone.low >= zone.high:
        node.raise_error(f"has low ({zone.low:g}), which must be less than high ({zone.high:g}).")
    return zone
