"""Decodes `places`, and the `sounds` and `camera` sections that each place inherits and overrides."""

from collections.abc import Mapping

from msgspec.structs import replace

from edgeguard import labels
from edgeguard.config.addresses import CAMERA_SOURCES, parse_camera_source, parse_microphone_source
from edgeguard.config.camera import MAX_CAMERAS, Camera, CameraSettings
from edgeguard.config.decoder import apply_entries, get_known_entries
from edgeguard.config.keys import get_key_specs
from edgeguard.config.schema import MAX_PLACES, Config, Microphone, Place, Rule, Rules, build_default_rules
from edgeguard.config.sounds import get_label_entries
from edgeguard.config.yaml_parser import ConfigNode

MAX_PLACE_NAME_LENGTH = 64


def decode_rules(node: ConfigNode, inherited: Rules, registry: labels.LabelRegistry) -> Rules:
    """The result also has a rule for each household label and AudioSet class that `node` adds to `registry`."""
    entries = get_label_entries(node, registry)
    rules = {**build_default_rules(labels.LabelRegistry(list(entries))), **inherited}
    return rules | {spec.name: _decode_rule(entry, spec, rules[spec.name]) for spec, entry in entries.items()}


def _decode_rule(node: ConfigNode, spec: labels.LabelSpec, inherited: Rule) -> Rule:
    label, inherited = spec.name, replace(inherited, is_implicit=False)
    if node.is_empty:
        return inherited
    if not node.is_mapping:
        return replace(inherited, enabled=node.get_boolean("on, off, or a mapping such as {threshold: 0.6}"))
    if misplaced_entry := node.get_entries().get("max_faces"):
        misplaced_entry.raise_error("is a camera setting. Write `camera: {max_faces: 20}`, at the top or in a place.")
    for key, entry in node.get_entries().items():
        if spec.life_safety and key in ("min_seconds", "priority", "modes", "hours", "cooldown_seconds"):
            entry.raise_error(
                "cannot be set: a smoke or CO alarm is critical and immediate, at any hour and in any mode."
            )
        if spec.source == "camera" and key == "min_seconds":
            entry.raise_error("applies only to sounds, not to a camera's labels.")
    keys = [key for key in get_key_specs(Rule) if key != "level_dbfs" or label == labels.LOUD_NOISE]
    # A mapping such as {threshold: 0.6} implies enabled=True, unless it sets `enabled`.
    return apply_entries(replace(inherited, enabled=True), get_known_entries(node, keys))


def decode_general_camera_settings(node: ConfigNode) -> CameraSettings:
    if not (node.is_mapping or node.is_empty) or "source" in node.get_entries():
        node.raise_error(
            "takes only settings here, such as {max_faces: 20}. Name a camera under its place in `places`."
        )
    return _apply_camera_settings(CameraSettings(), get_known_entries(node, get_key_specs(CameraSettings)))


def _apply_camera_settings(inherited: CameraSettings, entries: Mapping[str, ConfigNode]) -> CameraSettings:
    settings = apply_entries(inherited, entries)
    if "fused_off" in entries:
        if settings.fused_off >= settings.fused_on:
            entries["fused_off"].raise_invalid_value(f"less than fused_on ({settings.fused_on:g})")
    elif "fused_on" in entries:
        return replace(settings, fused_off=settings.fused_on * inherited.fused_off / inherited.fused_on)
    return settings


def decode_places(node: ConfigNode, config: Config) -> tuple[Place, ...]:
    """Decode each place, which inherits `config.rules` and `config.camera`."""
    places_by_slug: dict[str, Place] = {}
    for name, entry in node.get_entries().items():
        if len(places_by_slug) == MAX_PLACES:
            entry.raise_error(f"exceeds the limit of {MAX_PLACES} places.")
        if len(name) > MAX_PLACE_NAME_LENGTH:
            entry.raise_error(f"has a name of {len(name)} characters, but the limit is {MAX_PLACE_NAME_LENGTH}.")
        if name in ("microphone", "sounds") or (name == "camera" and not (entry.is_mapping or entry.is_empty)):
            entry.raise_error("needs the name of a place above it, such as `hallway:`.")
        place = _decode_place(entry, name, config)
        if place.camera and sum(bool(other.camera) for other in places_by_slug.values()) == MAX_CAMERAS:
            entry.raise_error(f"exceeds the limit of {MAX_CAMERAS} cameras.")
        if other := places_by_slug.get(place.slug):
            entry.raise_error(f"would share the topic edgeguard/{place.slug} with {other.name}. Rename one of them.")
        places_by_slug[place.slug] = place
    return tuple(places_by_slug.values())


def _decode_place(node: ConfigNode, name: str, config: Config) -> Place:
    entries = get_known_entries(node, get_key_specs(Place))
    place = Place(name, rules=config.rules)
    if camera_node := entries.pop("camera", None):
        # A place with a `camera` key, even `camera: off`, records audio only if it names a microphone.
        place = replace(place, camera=_decode_camera(camera_node, config.camera), microphone=None)
    if microphone_node := entries.pop("microphone", None):
        place = replace(place, microphone=_decode_microphone(microphone_node))
    if sounds_node := entries.pop("sounds", None):
        place = replace(place, rules=decode_rules(sounds_node, config.rules, config.registry))
    if not (place.microphone or place.camera):
        node.raise_error("has neither a microphone nor a camera. Give it one, or remove it.")
    return apply_entries(place, entries)


def _decode_microphone(node: ConfigNode) -> Microphone | None:
    if node.is_empty or node.is_on:
        return Microphone()
    if node.is_off:
        return None
    if not node.is_mapping:
        return parse_microphone_source(node)
    entries = get_known_entries(node, get_key_specs(Microphone))
    microphone = parse_microphone_source(entries.pop("source")) if "source" in entries else Microphone()
    _check_tls_keys(entries, microphone.address)
    return apply_entries(microphone, entries)


def _decode_camera(node: ConfigNode, inherited: CameraSettings) -> Camera | None:
    if node.is_empty:
        return None
    entries = {"source": node}
    if node.is_mapping:
        entries = get_known_entries(node, [*get_key_specs(Camera), *get_key_specs(CameraSettings)])
    if "source" not in entries:
        node.raise_error(f"needs a source: {CAMERA_SOURCES}.")
    settings = _apply_camera_settings(inherited, entries)
    camera = parse_camera_source(entries.pop("source"))
    if camera is None:
        return None
    _check_tls_keys(entries, camera.address)
    return apply_entries(replace(camera, settings=settings), entries)


def _check_tls_keys(entries: Mapping[str, ConfigNode], address: str) -> None:
    tls_entries = [entry for key, entry in entries.items() if key in ("ca_file", "certificate_file")]
    if tls_entries and not address.startswith("rtsps://"):
        tls_entries[0].raise_error("needs an rtsps:// source. Other sources are not encrypted.")
    if len(tls_entries) > 1:
        entries["certificate_file"].raise_error("is given as well as ca_file. Remove one of them.")
