"""Prints alerts to standard output."""

import logging
import sys
from contextlib import suppress

import msgspec

from edgeguard.interfaces import AlertClosed, AlertRaised, ConfigApplied, SinkEvent
from edgeguard.labels import LabelRegistry
from edgeguard.schemas.alerts import Alert
from edgeguard.sinks.writability import WritabilityProbe

log = logging.getLogger(__name__)


def format_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def format_alert_line(alert: Alert, registry: LabelRegistry) -> str:
    """Return `alert` as one line of text."""
    minutes, seconds = divmod(round(alert.offset, 1), 60)
    prefix = f"{alert.time} {alert.place}" if alert.place else f"{alert.source} {minutes:.0f}:{seconds:04.1f}"
    suffix = f". {alert.caption}" if alert.caption else ""
    return f"{prefix}: {registry.get_title(alert.label).upper()}, {alert.reason}{suffix}"


class ConsoleSink:
    """A `Sink` that prints each alert's start and end, or with `use_json` only its start."""

    def __init__(self, use_json: bool = False) -> None:
        self._use_json = use_json
        self._probe = WritabilityProbe(sys.stdout)
        self._registry = LabelRegistry(())

    def handle_event(self, event: SinkEvent) -> None:
        match event:
            case ConfigApplied(config):
                self._registry = config.registry
            case AlertRaised(alert):
                self._print_line(format_json(alert) if self._use_json else format_alert_line(alert, self._registry))
            case AlertClosed(end) if not self._use_json:
                self._print_line(f"{end.time} {end.place}: {self._registry.get_title(end.label)} is over")

    def close(self) -> None:
        """Each line is flushed when it is printed."""

    def _print_line(self, line: str) -> None:
        # A full disk or a closed pipe is not a bug. A blocked write would hold the stream's lock through shutdown.
        with suppress(OSError):
            was_blocked = self._probe.is_blocked
            if self._probe.is_writable():
                print(line, flush=True)
            elif not was_blocked:
                log.warning("nothing reads the standard output, so alerts are omitted from it")
