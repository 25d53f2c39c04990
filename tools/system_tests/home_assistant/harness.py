"""Drives an in-process Home Assistant: publishes as the daemon would, and asserts on entities and commands."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

import msgspec
from homeassistant import core
from homeassistant.helpers import entity_registry

from edgeguard import labels
from edgeguard.config.schema import Place
from edgeguard.daemon import clock
from edgeguard.events import AlertStarted
from edgeguard.health import AudioHealth, CameraHealth, HealthCode
from edgeguard.mqtt import messages
from edgeguard.schemas.alerts import Alert
from edgeguard.schemas.commands import Command, parse_command
from edgeguard.schemas.topics import Message
from tools.system_tests.home_assistant.instance import register_mock_services
from tools.testing.mosquitto import Subscriber
from tools.testing.polling import DEFAULT_TIMEOUT_SECONDS

PLACE, DEVICE_ID = Place("Hallway"), "0123456789ab"
GOOD_AUDIO = AudioHealth(None, -52.0)
FAILED_AUDIO = AudioHealth("the microphone stopped.", error_code=HealthCode.STALLED)


class FastForwardLoop(asyncio.SelectorEventLoop):
    """An event loop whose clock can be advanced, so that a delay of minutes takes no time."""

    offset_seconds = 0.0

    def time(self) -> float:
        return super().time() + self.offset_seconds


class HomeAssistantHarness:
    def __init__(self, hass: core.HomeAssistant, client: Subscriber, expected_warnings: list[str]) -> None:
        """`client` takes the daemon's role on the broker, and subscribes to the command topics of PLACE."""
        self.hass, self._client, self.registry = hass, client, labels.load_registry()
        self.notifications: list[core.ServiceCall] = []
        self.light_on_calls: list[core.ServiceCall] = []
        self.expected_warnings = expected_warnings
        """Substrings of the warnings that Home Assistant may log."""
        register_mock_services(hass, self.notifications.append, self.light_on_calls.append)

    async def publish(self, *outgoing_messages: Message) -> None:
        for message in outgoing_messages:
            await asyncio.to_thread(self._client.publish, message.topic, message.payload, message.retain)

    async def turn_sensors_on(self, *sensor_labels: str) -> None:
        await self.publish(*(messages.build_sensor_message(PLACE.slug, label, True) for label in sensor_labels))

    async def advance_time(self, seconds: int) -> None:
        for _ in range(seconds):
            await asyncio.sleep(0.005)
            self.hass.loop.offset_seconds += 1
        await asyncio.sleep(0.05)

    def find_entity(self, key: str, place: Place = PLACE) -> entity_registry.RegistryEntry | None:
        entries = entity_registry.async_get(self.hass).entities.values()
        return next((entry for entry in entries if entry.unique_id.endswith(f"{DEVICE_ID}_{place.slug}_{key}")), None)

    def get_state(self, key: str) -> core.State:
        """Return the state of an entity of PLACE, which is "missing" if there is no such entity."""
        entity = self.find_entity(key)
        return (entity and self.hass.states.get(entity.entity_id)) or core.State("sensor.missing", "missing")

    def is_available(self, key: str) -> bool:
        return self.get_state(key).state not in ("missing", "unavailable")

    def get_commands(self) -> list[Command]:
        return [parse_command(item.topic, item.text.encode(), self.registry)[1] for item in list(self._client.received)]

    async def assert_states(self, description: str, **expected_states: str) -> None:
        await wait_for_condition(
            description, lambda: all(self.get_state(key).state == state for key, state in expected_states.items())
        )

    async def assert_command(self, key: str, service: str, expected_command: Command, **service_data: Any) -> None:
        """Call `service` on an entity, and assert that Home Assistant publishes only `expected_command`."""
        state, previous_count = self.get_state(key), len(self.get_commands())
        await self.hass.services.async_call(state.domain, service, {"entity_id": state.entity_id, **service_data}, True)
        await wait_for_condition(
            f"{state.entity_id} sends {expected_command}",
            lambda: self.get_commands()[previous_count:] == [expected_command],
        )


async def wait_for_condition(description: str, condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + DEFAULT_TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"FAIL {description}")
        await asyncio.sleep(0.02)
    print(f"ok   {description}")


def build_alert(label: str, is_late: bool = False) -> Alert:
    event = AlertStarted("9f2c41d07be35a68-1", label, 12.5, "nets", {"nets": 0.93}, -20.0)
    alert = Alert.create_test_alert("0a1b2c3d", "USB") if label == labels.TEST else Alert.from_event(event, "USB")
    alert = alert.with_title_and_priority(labels.load_registry(), PLACE.rules)
    return msgspec.structs.replace(alert.with_place_and_time(PLACE, clock.get_time()), late=is_late)


def build_health(audio_health: AudioHealth, camera_health: CameraHealth | None = None) -> Message:
    return messages.build_health_message(PLACE.slug, audio_health, camera_health, DEVICE_ID)


def build_status(is_online: bool) -> Message:
    return messages.build_status_message(DEVICE_ID, is_online)
