"""Builds edgeguard's config from the add-on's options and the user's own file."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import yaml

from addon.supervisor import Broker
from edgeguard.config.yaml_parser import parse_file
from edgeguard.errors import ConfigError

INGRESS_PROXY_ADDRESS = "172.30.32.2"
"""The Supervisor's fixed address in its Docker network."""

_RESERVED_KEYS = ("page", "state_dir")


class PlaceOptions(msgspec.Struct, frozen=True):
    name: str
    microphone: str = ""
    camera: str = ""


class Options(msgspec.Struct, frozen=True):
    """/data/options.json, which the Supervisor has validated against `schema` in config.yaml."""

    places: tuple[PlaceOptions, ...]
    sounds: tuple[str, ...] = ()
    notify: tuple[str, ...] = ()
    clips: bool = False
    web_password: str = ""
    public_url: str = ""


@dataclass
class GeneratedConfig:
    text: str = ""
    environment: dict[str, str] = field(default_factory=dict, repr=False)
    """The variables that `text` refers to, so that no password is written to a file."""

    def add_variable(self, name: str, value: str) -> str:
        """Return the reference to the new variable."""
        self.environment[name] = value
        return f"${{{name}}}"


def generate_config(options: Options, user_file: Path, get_broker: Callable[[], Broker]) -> GeneratedConfig:
    """Return the text of `user_file`, with its line numbers, followed by each top-level key that it omits."""
    user_entries = parse_file(user_file).get_entries() if user_file.exists() else {}
    for key in _RESERVED_KEYS:
        if key in user_entries:
            user_entries[key].raise_error("is set by the add-on. Remove it.")
    config = GeneratedConfig()
    page = {"address": "0.0.0.0", "ingress_proxy": INGRESS_PROXY_ADDRESS}
    if options.web_password:
        page["password"] = config.add_variable("WEB_PASSWORD", options.web_password)
    if options.public_url:
        page["public_url"] = options.public_url
    sections = {
        "places": "places" not in user_entries and _build_places(options, config),
        "sounds": dict.fromkeys(options.sounds, True),
        "notify": [
            {"url": config.add_variable(f"NOTIFY_URL_{number}", url)} for number, url in enumerate(options.notify, 1)
        ],
        "clips": options.clips,
        "page": page,
        "mqtt": "mqtt" not in user_entries and _build_mqtt(get_broker(), config),
    }
    added_sections = {key: value for key, value in sections.items() if value and key not in user_entries}
    config.text = user_file.read_text(encoding="utf-8") if user_entries else ""
    config.text += "\n# The add-on rewrites this file at each start. Make your changes in edgeguard.yaml.\n"
    config.text += yaml.safe_dump(added_sections, allow_unicode=True, sort_keys=False, width=sys.maxsize)
    return config


def _build_places(options: Options, config: GeneratedConfig) -> dict[str, object]:
    places: dict[str, object] = {}
    for number, place in enumerate(options.places, 1):
        if place.name in places:
            raise ConfigError(f"the option places has the name {place.name!r} twice. Rename one of them.")
        sources = {"microphone": place.microphone, "camera": place.camera}
        places[place.name] = {
            key: config.add_variable(f"{key.upper()}_{number}", source) for key, source in sources.items() if source
        }
    return places


def _build_mqtt(broker: Broker, config: GeneratedConfig) -> dict[str, object]:
    mqtt: dict[str, object] = {"host": broker.host, "port": broker.port, "tls": broker.ssl}
    for key, value in (("username", broker.username), ("password", broker.password)):
        if value:
            mqtt[key] = config.add_variable(f"MQTT_{key.upper()}", value)
    return mqtt
