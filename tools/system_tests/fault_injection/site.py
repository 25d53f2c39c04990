"""One complete installation on loopback: microphones, the daemon, Mosquitto and Home Assistant."""

import json
import signal
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.sources.synthetic import synthesize_room_noise, synthesize_smoke_alarm
from tools.testing.alsa import AlsaMicrophones
from tools.testing.mosquitto import Mosquitto, Subscriber
from tools.testing.polling import wait_until
from tools.testing.process import CapturedProcess, DaemonProcess

PLACE_COUNT = 4
CYCLE_SECONDS = 4.0
"""The length of one cycle of the T3 cadence."""

_BIRTH_LOG_TEXT = "birth message sent"
_STARTUP_TIMEOUT_SECONDS = 300.0
# After SIGTERM, Home Assistant waits up to 60 s for running automations, such as the one that flashes the lights.
_SHUTDOWN_TIMEOUT_SECONDS = 180.0


@dataclass(frozen=True)
class Programs:
    """The software under test."""

    checkout: Path
    """The directory that contains the daemon's `edgeguard` package."""
    home_assistant_python: Path
    automations_file: Path
    broker_settings: Sequence[str] = ()
    """Additional lines for mosquitto.conf."""


class Site:
    """Starts every component. `close` stops them, and leaves their logs in `directory`."""

    def __init__(self, directory: Path, programs: Programs, persistent_broker: bool, extra_subscriber: bool) -> None:
        self._directory, self._programs, self._persistent_broker = directory, programs, persistent_broker
        self._broker = Mosquitto(directory / "broker")
        self._home_assistant_runs: list[CapturedProcess] = []
        with ExitStack() as cleanup:
            self.start_broker()
            cleanup.callback(self.stop_broker)
            if extra_subscriber:
                # The broker then never reports "no matching subscribers", even while Home Assistant is away.
                cleanup.enter_context(closing(Subscriber(self._broker.port, "edgeguard/#")))
            self._microphones = AlsaMicrophones(directory, synthesize_room_noise(60.0), PLACE_COUNT)
            cleanup.callback(self._microphones.close)
            self._daemon = self._start_daemon()
            cleanup.callback(self._write_logs)
            cleanup.callback(self._daemon.stop)
            cleanup.callback(self.stop_home_assistant, signal.SIGKILL)
            self.start_home_assistant(startup_seconds=0.0)
            self.wait_for_birth(previous_count=0)
            self._cleanup = cleanup.pop_all()

    @property
    def notifications(self) -> list[dict[str, Any]]:
        return [notification for run in self._home_assistant_runs for notification in run.json_lines]

    @property
    def birth_count(self) -> int:
        """The number of birth messages that Home Assistant has published."""
        return sum(run.log.count(_BIRTH_LOG_TEXT) for run in self._home_assistant_runs)

    def get_smoke_alerts(self, place_index: int) -> list[dict[str, Any]]:
        """Return the smoke alerts that the daemon has printed for a place."""
        expected = (f"room{place_index}", "smoke_alarm")
        return [alert for alert in self._daemon.alerts if (alert["place"], alert["label"]) == expected]

    def play_smoke_alarm(self, place_index: int, cycle_count: int) -> None:
        alarm = synthesize_smoke_alarm(cycles=cycle_count)
        self._microphones.play_once(place_index, alarm + synthesize_room_noise(len(alarm) / SAMPLE_RATE_HZ, seed=1))
        self.log_event(f"playing {cycle_count} cycles in room{place_index}")

    def wait_for_birth(self, previous_count: int) -> None:
        wait_until(lambda: self.birth_count > previous_count, "Home Assistant's birth message")

    def start_broker(self) -> None:
        packet_log = ("log_type all", "log_timestamp_format %H:%M:%S")
        self._broker.start(*packet_log, *self._programs.broker_settings, persistent=self._persistent_broker)

    def stop_broker(self, signal_number: signal.Signals = signal.SIGTERM) -> None:
        self._broker.stop(signal_number)

    def start_home_assistant(self, startup_seconds: float) -> None:
        """Return when MQTT is set up. The automations are armed `startup_seconds` later."""
        command = [self._programs.home_assistant_python, "-m", "tools.system_tests.home_assistant.server"]
        arguments = [self._directory / "home-assistant", str(self._broker.port), self._programs.automations_file]
        self._home_assistant_runs.append(run := CapturedProcess([*command, *arguments, str(startup_seconds)]))
        run.wait_for_log("MQTT is set up", _STARTUP_TIMEOUT_SECONDS)

    def stop_home_assistant(self, signal_number: signal.Signals) -> None:
        if self._home_assistant_runs:
            self._home_assistant_runs[-1].stop(signal_number, _SHUTDOWN_TIMEOUT_SECONDS)

    def log_event(self, text: str) -> None:
        with (self._directory / "timeline.log").open("a") as timeline:
            print(time.strftime("%H:%M:%S"), text, file=timeline)

    def close(self) -> None:
        self._cleanup.close()

    def _start_daemon(self) -> DaemonProcess:
        lines = [f"mqtt: {{host: 127.0.0.1, port: {self._broker.port}}}", "state_dir: state", "places:"]
        lines += [f"  room{index}: {{microphone: {name}}}" for index, name in enumerate(self._microphones.names)]
        config_file = self._directory / "edgeguard.yaml"
        config_file.write_text("\n".join(lines))
        # PYTHONSAFEPATH keeps the working directory's `edgeguard` from shadowing the one in `checkout`.
        import_path = {"PYTHONPATH": str(self._programs.checkout), "PYTHONSAFEPATH": "1"}
        return DaemonProcess(config_file, self._microphones.environment | import_path)

    def _write_logs(self) -> None:
        for name, text in (
            ("daemon.log", self._daemon.log),
            ("home-assistant.log", "".join(run.log for run in self._home_assistant_runs)),
            ("alerts.json", json.dumps(self._daemon.alerts, indent=1)),
            ("notifications.json", json.dumps(self.notifications, indent=1)),
        ):
            (self._directory / name).write_text(text)
