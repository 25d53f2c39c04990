"""Publishes the state of each place's Home Assistant entities."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from edgeguard.config.schema import Place
from edgeguard.events import Timestamp
from edgeguard.interfaces import SettingsReported
from edgeguard.mqtt import messages
from edgeguard.mqtt.client import MqttClient
from edgeguard.mqtt.entities import OFF_DELAY_SECONDS
from edgeguard.schemas.alerts import Alert, AlertEnd
from edgeguard.schemas.status import Marks

ON_REPEAT_SECONDS = OFF_DELAY_SECONDS / 3


@dataclass
class _PlaceState:
    place: Place
    active_labels: set[str] = field(default_factory=set)
    unsignaled_alert_ids: dict[str, str] = field(default_factory=dict)
    """By label: its newest alert, if that started while disconnected and its sensor has not been turned on since."""
    newest_alert_id: str | None = None
    last_alert: Alert | None = None
    marks: Marks | None = None
    settings: SettingsReported | None = None


class EntityStatePublisher:
    def __init__(self, client: MqttClient, get_time: Callable[[], Timestamp]) -> None:
        self._client, self._get_time = client, get_time
        self._states: dict[str, _PlaceState] = {}
        self._next_repeat_at = 0.0

    def set_places(self, places: Sequence[Place]) -> None:
        self._states = {place.slug: self._states.get(place.slug, _PlaceState(place)) for place in places}
        for place in places:
            self._states[place.slug].place = place

    def publish_all_states(self) -> None:
        for slug, state in self._states.items():
            self._publish_settings(state)
            if state.marks:
                self._client.publish_message(messages.build_marks_message(slug, state.marks))
            if state.last_alert:
                self._client.publish_message(messages.build_last_alert_message(state.last_alert))
            for label in state.place.labels:
                self._publish_sensor(state, label, is_on=label in state.active_labels)

    def set_settings(self, settings: SettingsReported) -> None:
        state = self._states[settings.slug]
        state.settings = settings
        self._publish_settings(state)

    def set_marks(self, marks_by_slug: Mapping[str, Marks]) -> None:
        for slug, marks in marks_by_slug.items():
            if (state := self._states.get(slug)) and state.marks != marks:
                state.marks = marks
                self._client.publish_message(messages.build_marks_message(slug, marks))

    def handle_alert_start(self, alert: Alert) -> None:
        """The sensors follow the sound directly. The outbox may be delayed by a refusal, or repeat an old alert."""
        state = self._states[str(alert.place)]
        state.newest_alert_id = alert.id
        self._publish_last_alert(state, alert)
        if not alert.test:
            state.active_labels.add(alert.label)
            state.unsignaled_alert_ids[alert.label] = alert.id
            self._publish_sensor(state, alert.label, is_on=True)

    def handle_alert_end(self, end: AlertEnd) -> None:
        state = self._states[end.place]
        if end.label in state.active_labels:
            state.active_labels.remove(end.label)
            self._publish_sensor(state, end.label, is_on=False)

    def handle_alert_sent(self, alert: Alert) -> None:
        """The outbox has published `alert`, which the broker has not accepted before. It may have ended long ago."""
        state = self._states.get(str(alert.place))
        if state is None:
            return
        # A backlog is not sent in order of time.
        is_newest_stored = state.newest_alert_id is None and str(alert.time) >= str((state.last_alert or alert).time)
        if is_newest_stored or state.newest_alert_id == alert.id:
            self._publish_last_alert(state, alert)
        # A sound that both started and ended during a short outage turns its sensor on once, for state triggers.
        is_unsignaled = state.unsignaled_alert_ids.get(alert.label) == alert.id
        if is_unsignaled and not alert.late and alert.label not in state.active_labels:
            self._publish_sensor(state, alert.label, is_on=True)
            self._publish_sensor(state, alert.label, is_on=False)

    def repeat_active_sensors(self) -> None:
        """Renew each ON before Home Assistant's `off_delay` expires."""
        if (now := self._get_time().uptime_seconds) >= self._next_repeat_at:
            self._next_repeat_at = now + ON_REPEAT_SECONDS
            for state in self._states.values():
                for label in state.active_labels:
                    self._publish_sensor(state, label, is_on=True)

    def _publish_sensor(self, state: _PlaceState, label: str, is_on: bool) -> None:
        if self._client.publish_message(messages.build_sensor_message(state.place.slug, label, is_on)) and is_on:
            state.unsignaled_alert_ids.pop(label, None)

    def _publish_last_alert(self, state: _PlaceState, alert: Alert) -> None:
        if alert != state.last_alert:
            state.last_alert = alert
            self._client.publish_message(messages.build_last_alert_message(alert))

    def _publish_settings(self, state: _PlaceState) -> None:
        if settings := state.settings:
            # After a label is added, the settings are those of the previous config until the next report.
            if not settings.unmuted_rules.keys() >= set(state.place.labels):
                return
            rules = {label: settings.unmuted_rules[label] for label in state.place.labels}
            message = messages.build_settings_message(settings.slug, rules, settings.is_muted, settings.mode)
            self._client.publish_message(message)
