"""A real Home Assistant core with only its MQTT and automation integrations, and a mock phone and light.

It opens no port, and connects only to a broker on 127.0.0.1. This module imports nothing from edgeguard.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from types import MappingProxyType

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.components import light, mqtt, notify
from homeassistant.helpers import config_validation
from homeassistant.setup import async_setup_component
from homeassistant.util.yaml import load_yaml, save_yaml

BLUEPRINT_DIRECTORY = Path(__file__).parents[3] / "config/blueprints"

ServiceHandler = Callable[[core.ServiceCall], None]


async def create_home_assistant(config_directory: Path, broker_port: int) -> core.HomeAssistant:
    """Load the registries in `config_directory` and set up MQTT with default settings. The caller starts the core."""
    config_directory.mkdir(parents=True, exist_ok=True)
    (config_directory / "configuration.yaml").touch()
    hass = core.HomeAssistant(str(config_directory))
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    # MQTT depends on these only for its settings page, and they would open a port.
    hass.config.components.update(("http", "file_upload"))
    if hass.config_entries.async_entries(mqtt.DOMAIN):
        await async_setup_component(hass, mqtt.DOMAIN, {})
    else:
        await hass.config_entries.async_add(_build_mqtt_entry(broker_port))
    return hass


async def load_automations(hass: core.HomeAssistant, automations_file: Path) -> int:
    """Install the blueprints, replace all automations with those in `automations_file`, and return their number."""
    shutil.copytree(BLUEPRINT_DIRECTORY, hass.config.path("blueprints/automation/edgeguard"), dirs_exist_ok=True)
    automations = load_yaml(automations_file)
    if "automation" in hass.config.components:
        save_yaml(hass.config.path("configuration.yaml"), {"automation": automations})
        await hass.services.async_call("automation", "reload", blocking=True)
    else:
        await async_setup_component(hass, "automation", {"automation": automations})
    return len(automations)


def register_mock_services(hass: core.HomeAssistant, on_notify: ServiceHandler, on_light_on: ServiceHandler) -> None:
    """Register the services that the automations call, with Home Assistant's own schemas."""
    make_schema = config_validation.make_entity_service_schema
    for domain, service, handler, schema in (
        ("notify", "mobile_app_my_phone", on_notify, notify.const.NOTIFY_SERVICE_SCHEMA),
        ("light", "turn_on", on_light_on, make_schema(light.LIGHT_TURN_ON_SCHEMA)),
        ("light", "turn_off", lambda _: None, make_schema(light.LIGHT_TURN_OFF_SCHEMA)),
    ):
        hass.services.async_register(
            domain, service, core.callback(lambda call, handler=handler: handler(call)), schema
        )


def _build_mqtt_entry(broker_port: int) -> config_entries.ConfigEntry:
    return config_entries.ConfigEntry(
        data={"broker": "127.0.0.1", "port": broker_port},
        discovery_keys=MappingProxyType({}),
        domain=mqtt.DOMAIN,
        minor_version=mqtt.CONFIG_ENTRY_MINOR_VERSION,
        options={},
        source="user",
        subentries_data=None,
        title="loopback",
        unique_id=None,
        version=mqtt.CONFIG_ENTRY_VERSION,
    )
