"""The MQTT output: alerts through the outbox, health, and the Home Assistant integration."""

from edgeguard.config.schema import Config
from edgeguard.interfaces import (
    AlertSuppressed,
    AudioHealthReported,
    CameraHealthReported,
    ConfigApplied,
    SceneScoresReported,
    SinkContext,
    SinkEvent,
    TimerTick,
)
from edgeguard.mqtt import messages
from edgeguard.mqtt.client import MqttClient
from edgeguard.mqtt.discovery_publisher import DiscoveryPublisher
from edgeguard.mqtt.health_publisher import HealthPublisher
from edgeguard.mqtt.home_assistant import HomeAssistantAdapter
from edgeguard.mqtt.redelivery import RedeliveryPolicy
from edgeguard.mqtt.session import Endpoint, PublishResult
from edgeguard.schemas.alerts import Alert, AlertEnd
from edgeguard.schemas.topics import Message
from edgeguard.storage.device_id import persist_device_id
from edgeguard.storage.outbox import ResultCallback
from edgeguard.storage.outbox_record import OutboxRecord

SHUTDOWN_FLUSH_TIMEOUT_SECONDS = 0.7
DISCONNECT_TIMEOUT_SECONDS = 0.3


class MqttSink:
    """A `Sink`, and the `Destination` of its outbox."""

    def __init__(self, config: Config, endpoint: Endpoint, context: SinkContext) -> None:
        self._context, self._device_id = context, persist_device_id(config)
        self._outbox = context.outbox
        self._client = client = MqttClient(endpoint, self._device_id, context.post)
        self._health = HealthPublisher(client, self._device_id, context.get_time)
        self._policy = RedeliveryPolicy(
            self._outbox, context.store, config.registry, context.get_time, bool(config.home_assistant)
        )
        self._home_assistant: HomeAssistantAdapter | None = None
        if settings := config.home_assistant:
            self._home_assistant = HomeAssistantAdapter(
                config,
                settings,
                client,
                DiscoveryPublisher(client, context.store, self._device_id, settings.discovery_prefix),
                self._policy,
                context.controller,
                self._publish_availability,
                context.get_time,
            )
        self._is_closing = False
        self._outbox.destination = self
        client.start(self._handle_connection, self._handle_message)

    def handle_event(self, event: SinkEvent) -> None:
        if self._home_assistant:
            self._home_assistant.handle_event(event)
        match event:
            case ConfigApplied(config):
                self._health.set_places(config.places)
                if self.is_ready:
                    self._subscribe_topics()
                    self._announce_devices()
            case AlertSuppressed(alert):
                # It bypasses the outbox, because the history keeps it.
                self._client.publish_message(messages.build_alert_message(alert))
            case AudioHealthReported(slug, audio_health):
                self._health.set_audio_health(slug, audio_health)
            case CameraHealthReported(slug, camera_health):
                self._health.set_camera_health(slug, camera_health)
            case SceneScoresReported(slug, scores):
                self._client.publish_message(messages.build_scene_scores_message(slug, scores))
            case TimerTick() if self.is_ready:
                self._policy.run_timers()
                self._health.expire_conflicts()
                if self._home_assistant:
                    self._home_assistant.run_timers()
            case TimerTick():
                self._outbox.error = f"no connection to the broker: {self._client.connection_error or 'connecting'}"

    def close(self) -> None:
        """Publish the offline status, because a clean disconnect sends no last will."""
        self._is_closing = True
        self._health.publish_shutdown()
        self._client.publish_message(messages.build_status_message(self._device_id, is_online=False))
        self._context.run_callbacks(SHUTDOWN_FLUSH_TIMEOUT_SECONDS, lambda: self._client.is_idle)
        self._client.close(DISCONNECT_TIMEOUT_SECONDS)

    @property
    def is_ready(self) -> bool:
        return self._client.is_connected

    def send_alert(self, payload: Alert | AlertEnd, on_result: ResultCallback) -> bool:
        def handle_result(result: PublishResult) -> None:
            state = self._policy.classify_result(result)
            if isinstance(payload, Alert):
                self._policy.record_result(payload.id, state)
                self._outbox.error = result.error and f"the broker refuses alerts: {result.error}"
            on_result(state)

        is_sent = self._client.publish_message(messages.build_alert_message(payload), handle_result)
        record = self._outbox.get_record(payload.id)
        if is_sent and self._home_assistant and isinstance(payload, Alert) and record and not record.first_accepted_at:
            self._home_assistant.entity_states.handle_alert_sent(payload)
        return is_sent

    def needs_redelivery(self, record: OutboxRecord) -> bool:
        return self._policy.needs_redelivery(record)

    def _handle_connection(self) -> None:
        if self._is_closing:
            return
        self._outbox.error = None
        self._policy.handle_connection()
        # Subscriptions go before alerts, so that no birth message or acknowledgment that follows an alert is missed.
        self._subscribe_topics()
        self._publish_availability()
        # Alerts go before discovery, because some brokers disconnect a client after their ACL has refused it once.
        self._outbox.resume_delivery()
        self._announce_devices()

    def _handle_message(self, message: Message) -> None:
        if not self._is_closing and not self._health.handle_message(message) and self._home_assistant:
            self._home_assistant.handle_message(message)

    def _subscribe_topics(self) -> None:
        self._health.subscribe_topics()
        if self._home_assistant:
            self._home_assistant.subscribe_topics()

    def _announce_devices(self) -> None:
        if self._home_assistant:
            self._home_assistant.announce_devices()

    def _publish_availability(self) -> None:
        self._health.publish_all_places()
        self._client.publish_message(messages.build_status_message(self._device_id, is_online=True))
