"""Raise alerts while the broker restarts and the daemon is killed, and count those that a subscriber receives."""

import random
import signal
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst, write_audio_file
from tools.testing.mosquitto import Mosquitto, Subscriber
from tools.testing.polling import wait_until
from tools.testing.process import DaemonProcess

PLACE_COUNT = 10
ALL_SOUNDS_OFF = ONLY_LOUD_NOISE.replace("loud_noise: on", "loud_noise: off")


@dataclass(frozen=True)
class KillReport:
    round_count: int
    alert_count: int
    lost_start_count: int
    lost_end_count: int
    changed_time_count: int
    duplicate_count: int

    @property
    def passed(self) -> bool:
        return not (self.lost_start_count or self.lost_end_count or self.changed_time_count)


def run_daemon_kills(directory: Path, round_count: int, seed: int = 0) -> KillReport:
    """In each round every place raises one alert, the broker restarts, and the daemon gets SIGKILL."""
    rng = random.Random(seed)
    times_by_id: dict[str, str] = {}
    with ExitStack() as cleanup:
        broker = Mosquitto(directory / "broker").start(persistent=True)
        cleanup.callback(broker.stop)
        subscriber = cleanup.enter_context(closing(Subscriber(broker.port, "edgeguard/#")))

        def get_ended_ids() -> set[str]:
            return {end["id"] for end in subscriber.get_json_payloads("edgeguard/+/alert_end")}

        mqtt_section = f"mqtt: {{host: 127.0.0.1, port: {broker.port}}}"
        config_file = write_config(directory, mqtt_section, ONLY_LOUD_NOISE)
        for _ in range(round_count):
            times_by_id |= _run_round(config_file, broker, rng)
        # A last daemon, with every label disabled, sends the rest of the outbox.
        write_config(directory, mqtt_section, ALL_SOUNDS_OFF)
        cleanup.callback(DaemonProcess(config_file).stop)
        with suppress(TimeoutError):
            wait_until(lambda: times_by_id.keys() <= get_ended_ids())
        starts, ended_ids = subscriber.get_json_payloads("edgeguard/+/alert"), get_ended_ids()
    started_ids = {alert["id"] for alert in starts}
    return KillReport(
        round_count=round_count,
        alert_count=len(times_by_id),
        lost_start_count=len(times_by_id.keys() - started_ids),
        lost_end_count=len(times_by_id.keys() - ended_ids),
        changed_time_count=sum(alert["time"] != times_by_id.get(alert["id"]) for alert in starts),
        duplicate_count=len(starts) - len(started_ids),
    )


def write_config(directory: Path, output_section: str, sounds_section: str) -> Path:
    """Write a config whose PLACE_COUNT places each play one loud noise, and return its path."""
    lines = [output_section, "state_dir: state", "places:"]
    for index in range(PLACE_COUNT):
        audio_file = write_audio_file(
            directory / f"{index}.wav", build_scene(0.1 + 0.1 * index, generate_noise_burst(), 0.5)
        )
        lines.append(f"  room{index}: {{microphone: {audio_file.name}}}")
    config_file = directory / "edgeguard.yaml"
    config_file.write_text(sounds_section + "\n".join(lines))
    return config_file


def _run_round(config_file: Path, broker: Mosquitto, rng: random.Random) -> dict[str, str]:
    """Return the `time` of each alert that the daemon printed, by id."""
    alert_count_before_outage, restart_before_kill = rng.randrange(PLACE_COUNT), rng.random() < 0.5
    daemon = DaemonProcess(config_file)
    try:
        wait_until(lambda: len(daemon.alerts) >= alert_count_before_outage)
        broker.stop()
        if restart_before_kill:
            broker.start(persistent=True)
        wait_until(lambda: len(daemon.alerts) == PLACE_COUNT)
        time.sleep(rng.choice((0, 0, 0.3, 1.0)))
    finally:
        daemon.stop(signal.SIGKILL)
    if not restart_before_kill:
        broker.start(persistent=True)
    return {alert["id"]: alert["time"] for alert in daemon.alerts}
