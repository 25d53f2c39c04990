"""Lists the daemon's outputs. A new output takes one entry in `build_sink_specs`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from edgeguard.config.notify import NotifyConfig
from edgeguard.config.schema import Config
from edgeguard.daemon.sink_worker import SinkSpec
from edgeguard.interfaces import Sink, SinkContext
from edgeguard.mqtt.session import Endpoint
from edgeguard.mqtt.sink import MqttSink
from edgeguard.notify.sink import NotifySink


def build_sink_specs(
    config: Config,
    endpoint: Endpoint | None,
    permanent_sinks: Mapping[str, Sink],
    destinations: Mapping[str, NotifyConfig],
) -> dict[str, SinkSpec]:
    """Return the sinks that `config` enables, by name. A durable sink's name is stored with its outbox records.

    `permanent_sinks` already exist, and adapt to each reload by themselves. `destinations` is
    `config.notify` by outbox name.
    """
    specs = {name: SinkSpec(partial(_get_existing_sink, sink)) for name, sink in permanent_sinks.items()}
    if endpoint:
        mqtt_settings = (endpoint, config.home_assistant, config.state_dir, config.device_id)
        specs["mqtt"] = SinkSpec(partial(MqttSink, config, endpoint), mqtt_settings, is_durable=True)
    for name, destination in destinations.items():
        specs[name] = _build_notify_spec(destination, name, config.state_dir)
    if config.heartbeat:
        # Imported here, to save memory in a daemon without a heartbeat.
        from edgeguard.notify.heartbeat import HeartbeatSink

        specs["heartbeat"] = SinkSpec(partial(HeartbeatSink, config.heartbeat), config.heartbeat)
    return specs


def _build_notify_spec(destination: NotifyConfig, outbox_name: str, state_dir: Path) -> SinkSpec:
    return SinkSpec(
        partial(NotifySink, destination, outbox_name, state_dir),
        destination,
        is_durable=True,
        alert_filter=lambda alert: destination.accepts_alert(alert.priority, bool(alert.test)),
        receives_clips=destination.attach_clip,
        display_name=destination.display_name,
    )


def _get_existing_sink(sink: Sink, _context: SinkContext) -> Sink:
    return sink
