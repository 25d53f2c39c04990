"""The objects that a daemon is built from, which the demo and the tests replace."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from edgeguard.config.schema import Config, Microphone
from edgeguard.daemon import clock
from edgeguard.daemon.systemd import SystemdNotifier
from edgeguard.detection.detector import Detector
from edgeguard.events import Timestamp
from edgeguard.interfaces import Sink
from edgeguard.sinks.console import ConsoleSink
from edgeguard.sources.resampler import Captures

if TYPE_CHECKING:
    from edgeguard.verifier.loader import VerifyFunction


@dataclass(frozen=True)
class DaemonDependencies:
    create_classifier: Callable[[], Detector]
    open_source: Callable[[Microphone], Captures]
    console: Sink = field(default_factory=ConsoleSink)
    get_time: Callable[[], Timestamp] = clock.get_time
    notifier: SystemdNotifier = field(default_factory=SystemdNotifier)
    load_verifier: Callable[[Config], "VerifyFunction"] | None = None
    """Replaces the loader of the local verifier's models."""
