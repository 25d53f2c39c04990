"""Builds the Home Assistant discovery messages that describe a place as one device."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import msgspec

from edgeguard import __version__
from edgeguard.config.schema import Place
from edgeguard.labels import LabelRegistry
from edgeguard.mqtt.entities import EntityConfig, build_entities
from edgeguard.schemas.topics import Message


def get_entity_platforms(place: Place, registry: LabelRegistry) -> dict[str, str]:
    """Return the platform of each of the place's entities, by entity key."""
    return {key: entity["platform"] for key, entity in build_entities(place, registry, device_id="").items()}


def build_discovery_messages(
    place: Place,
    registry: LabelRegistry,
    device_id: str,
    discovery_prefix: str,
    allows_size: Callable[[Message], bool] = lambda _: True,
) -> list[Message]:
    """Return one message with every entity, or several if `allows_size` rejects that.

    Home Assistant merges messages that have the same device identifier. An entity that is too large even alone
    gets a message of its own, which the MQTT client then reports and skips.
    """
    identifier = f"edgeguard_{device_id}_{place.slug}"
    device = {"identifiers": [identifier], "name": place.name, "model": "edgeguard", "sw_version": __version__}

    def build_part(index: int, part_components: Mapping[str, EntityConfig]) -> Message:
        # A slug has no hyphen, so a part's topic cannot be another place's.
        object_id = f"{identifier}-{index + 1}" if index else identifier
        origin = {"name": "edgeguard", "sw_version": __version__}
        payload = {"device": device, "origin": origin, "qos": 1, "components": part_components}
        return Message(f"{discovery_prefix}/device/{object_id}/config", msgspec.json.encode(payload), retain=True)

    entities = build_entities(place, registry, device_id)
    components = {key: {"unique_id": f"{identifier}_{key}"} | entity for key, entity in entities.items()}
    if allows_size(complete_message := build_part(0, components)):
        return [complete_message]
    parts: list[dict[str, EntityConfig]] = [{}]
    for key, component in components.items():
        if parts[-1] and not allows_size(build_part(len(parts) - 1, parts[-1] | {key: component})):
            parts.append({})
        parts[-1][key] = component
    return [build_part(index, part) for index, part in enumerate(parts)]


def build_removal_message(message: Message, platforms: Mapping[str, str]) -> Message:
    """Return the discovery `message`, extended to remove the entities in `platforms`.

    Before 2027.1, Home Assistant removes an entity only if it is listed with nothing but its platform. Since then, it
    also removes each entity that a message omits, so the others must stay listed.
    """
    payload = msgspec.json.decode(message.payload)
    payload["components"] |= {key: {"platform": platform} for key, platform in platforms.items()}
    return replace(message, payload=msgspec.json.encode(payload))
