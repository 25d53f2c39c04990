"""The MQTT message type, and the topic names of a place and of a device."""

from dataclasses import dataclass

ON, OFF = "ON", "OFF"


@dataclass(frozen=True)
class Message:
    """One MQTT message. It is published at QoS 1 if the broker supports that."""

    topic: str
    payload: bytes
    retain: bool = False
    expiry_seconds: int | None = None
    response_topic: str | None = None


@dataclass(frozen=True)
class Topics:
    """The topics of one place."""

    slug: str

    def _join_levels(self, *levels: str) -> str:
        return "/".join(("edgeguard", self.slug, *levels))

    @property
    def alert(self) -> str:
        return self._join_levels("alert")

    @property
    def alert_end(self) -> str:
        return self._join_levels("alert_end")

    @property
    def last_alert(self) -> str:
        return self._join_levels("last_alert")

    @property
    def health(self) -> str:
        return self._join_levels("health")

    @property
    def scores(self) -> str:
        return self._join_levels("scores")

    @property
    def settings(self) -> str:
        return self._join_levels("settings")

    @property
    def suppressed(self) -> str:
        return self._join_levels("suppressed")

    @property
    def marks(self) -> str:
        return self._join_levels("marks")

    def get_sensor_topic(self, label: str) -> str:
        return self._join_levels("sound", label)

    def get_command_topic(self, *levels: str) -> str:
        return self._join_levels("set", *levels)


def get_status_topic(device_id: str) -> str:
    return f"edgeguard/{device_id}/status"
