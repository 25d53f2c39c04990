"""The Home Assistant integration: discovery, entity states, its birth and will messages, and commands."""

import logging
from collections.abc import Callable
from math import inf

from edgeguard.config.schema import Config, HomeAssistantConfig
from edgeguard.errors import CommandError
from edgeguard.events import Timestamp
from edgeguard.interfaces import (
    AlertClosed,
    AlertRaised,
    ConfigApplied,
    MarksReported,
    SettingsController,
    SettingsReported,
    SinkEvent,
)
from edgeguard.mqtt.client import MqttClient
from edgeguard.mqtt.discovery_publisher import DiscoveryPublisher
from edgeguard.mqtt.entity_states import EntityStatePublisher
from edgeguard.mqtt.messages import OFFLINE, ONLINE
from edgeguard.mqtt.redelivery import RedeliveryPolicy
from edgeguard.schemas.commands import HOME_ASSISTANT_ORIGIN, AcknowledgeAlert, parse_command
from edgeguard.schemas.topics import Message, Topics

MIN_BIRTH_INTERVAL_SECONDS = 1.0
"""A flood of birth messages costs one announcement in this interval."""
WARNING_INTERVAL_SECONDS = 60.0
DISCOVERY_REPEAT_SECONDS = 10.0
"""Home Assistant refuses an entity under a new discovery topic until it has removed it from the old one."""
UNRETAINED_STATE_DELAYS_SECONDS = (2.0, 8.0, 30.0)
"""An entity subscribes only after Home Assistant has processed its discovery message, so without retained messages
it misses the states sent right after that. They are repeated after these delays, and then at the last one."""

log = logging.getLogger(__name__)


class HomeAssistantAdapter:
    def __init__(
        self,
        config: Config,
        settings: HomeAssistantConfig,
        client: MqttClient,
        discovery: DiscoveryPublisher,
        policy: RedeliveryPolicy,
        controller: SettingsController,
        publish_availability: Callable[[], None],
        get_time: Callable[[], Timestamp],
    ) -> None:
        """`publish_availability` publishes the device's status and each place's health."""
        self.entity_states = EntityStatePublisher(client, get_time)
        self._config, self._status_topic, self._client = config, settings.status_topic, client
        self._discovery, self._policy, self._controller = discovery, policy, controller
        self._publish_availability, self._get_time = publish_availability, get_time
        self._is_birth_pending = False
        self._state_repeat_count = 0
        self._discovery_repeat_at = inf
        self._next_state_repeat_at = self._next_birth_at = self._next_warning_at = 0.0

    def handle_event(self, event: SinkEvent) -> None:
        match event:
            case ConfigApplied(config):
                self._config = config
                self.entity_states.set_places(config.places)
            case AlertRaised(alert):
                self.entity_states.handle_alert_start(alert)
            case AlertClosed(end):
                self.entity_states.handle_alert_end(end)
            case SettingsReported():
                self.entity_states.set_settings(event)
            case MarksReported(marks_by_slug):
                self.entity_states.set_marks(marks_by_slug)

    def subscribe_topics(self) -> None:
        self._client.subscribe_to_topic(self._status_topic)
        for place in self._config.places:
            self._client.subscribe_to_topic(Topics(place.slug).get_command_topic("#"))

    def announce_devices(self) -> None:
        """Publish discovery, and then every entity's state."""
        may_have_moved_entities = self._publish_discovery_and_states()
        self._discovery_repeat_at = self._uptime_seconds + DISCOVERY_REPEAT_SECONDS if may_have_moved_entities else inf

    def handle_message(self, message: Message) -> None:
        if message.topic != self._status_topic:
            self._handle_command(message)
        elif message.payload == ONLINE.encode():
            self._is_birth_pending = True
            self._handle_pending_birth()
        elif message.payload == OFFLINE.encode():
            self._is_birth_pending = False
            self._policy.handle_will()

    def run_timers(self) -> None:
        """Call this regularly while connected."""
        self._handle_pending_birth()
        self.entity_states.repeat_active_sensors()
        if self._uptime_seconds >= self._discovery_repeat_at:
            self._discovery_repeat_at = inf
            self._publish_discovery_and_states()
        if not self._client.limits.retain_available and self._uptime_seconds >= self._next_state_repeat_at:
            self._publish_availability()
            self.entity_states.publish_all_states()
            self._schedule_state_repeat(self._state_repeat_count + 1)

    @property
    def _uptime_seconds(self) -> float:
        return self._get_time().uptime_seconds

    def _publish_discovery_and_states(self) -> bool:
        may_have_moved_entities = self._discovery.publish_devices(self._config)
        self.entity_states.publish_all_states()
        self._schedule_state_repeat(0)
        return may_have_moved_entities

    def _schedule_state_repeat(self, repeat_count: int) -> None:
        self._state_repeat_count = min(repeat_count, len(UNRETAINED_STATE_DELAYS_SECONDS) - 1)
        self._next_state_repeat_at = self._uptime_seconds + UNRETAINED_STATE_DELAYS_SECONDS[self._state_repeat_count]

    def _handle_pending_birth(self) -> None:
        if self._is_birth_pending and self._uptime_seconds >= self._next_birth_at:
            self._is_birth_pending, self._next_birth_at = False, self._uptime_seconds + MIN_BIRTH_INTERVAL_SECONDS
            # Alerts go first, as after a connection. Automations that trigger on their topic need no entity.
            self._policy.handle_birth()
            self.announce_devices()
            self._publish_availability()

    def _handle_command(self, message: Message) -> None:
        try:
            if message.retain:
                raise CommandError("it is retained, and would be executed repeatedly")
            slug, command = parse_command(message.topic, message.payload, self._config.registry)
        except CommandError as error:
            if self._uptime_seconds >= self._next_warning_at:
                log.warning("ignoring a command: %s", error)
                self._next_warning_at = self._uptime_seconds + WARNING_INTERVAL_SECONDS
            return
        if isinstance(command, AcknowledgeAlert):
            self._policy.handle_acknowledgment(command.alert_id)
        else:
            self._controller.submit_command(slug, command, HOME_ASSISTANT_ORIGIN)
