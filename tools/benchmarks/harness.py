"""Shared by the benchmarks: input sizes, whole-process measurement, daemon start-up and Markdown tables."""

import statistics
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import astuple, dataclass
from pathlib import Path

from tools.testing.mosquitto import Mosquitto, Subscriber
from tools.testing.process import EDGEGUARD_COMMAND, DaemonProcess

# Linux counts a parent's memory toward its child's peak RSS, so the measuring parent has to be a small process.
_MEASURE_SCRIPT = """
import os, sys, time
start_time = time.monotonic()
discard_output = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=discard_output), 0)
print(time.monotonic() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class ProcessCost:
    wall_seconds: float
    cpu_seconds: float
    peak_mb: float


def compute_median_cost(costs: Iterable[ProcessCost]) -> ProcessCost:
    return ProcessCost(*map(statistics.median, zip(*map(astuple, costs), strict=True)))


@dataclass(frozen=True)
class BenchmarkContext:
    directory: Path
    scale: float = 1.0
    recordings: Sequence[Path] = ()

    def scale_size(self, full_size: int, minimum: int = 1) -> int:
        return max(minimum, round(full_size * self.scale))

    def get_size_pair(self, full_size: int) -> tuple[int, int]:
        """Return two input sizes, the second ten times the first, to show how the cost grows."""
        small_size = self.scale_size(full_size // 10)
        return small_size, 10 * small_size

    def measure_command(
        self, *arguments: object, program: Sequence[str] = EDGEGUARD_COMMAND, repeat_count: int = 1
    ) -> ProcessCost:
        """Return the median cost of `repeat_count` runs of `program` with `arguments`."""
        command = [sys.executable, "-S", "-c", _MEASURE_SCRIPT, *program, *map(str, arguments)]
        costs = []
        for _ in range(repeat_count):
            result = subprocess.run(command, cwd=self.directory, capture_output=True, text=True)
            if result.returncode:
                raise RuntimeError(f"`{arguments[0]}` failed: {result.stderr[-1000:]}")
            costs.append(ProcessCost(*map(float, result.stdout.split())))
        return compute_median_cost(costs)


def format_header(*titles: str) -> str:
    return format_row(*titles) + "\n" + "|---" * len(titles) + "|"


def format_row(*cells: object) -> str:
    return "|" + "".join(f" {cell} |" if cell != "" else " |" for cell in cells)


def format_places(microphones: Iterable[object]) -> str:
    """Return a config section with the places room0, room1 and so on."""
    places = (f"room{index}: {{microphone: '{microphone}'}}" for index, microphone in enumerate(microphones))
    return f"places: {{{', '.join(places)}}}\n"


def format_mqtt(broker: Mosquitto, username: str | None = None) -> str:
    login = f", username: {username}" if username else ""
    return f"mqtt: {{host: 127.0.0.1, port: {broker.port}{login}}}\n"


def start_broker(cleanup: ExitStack, directory: Path, acl_file: Path | None = None) -> Mosquitto:
    broker = Mosquitto(directory / "broker")
    cleanup.callback(broker.stop)
    return broker.start(
        "set_tcp_nodelay true", *([broker.create_acl_setting(acl_file.read_text())] if acl_file else [])
    )


def start_subscriber(cleanup: ExitStack, broker: Mosquitto, topic: str = "#") -> Subscriber:
    return cleanup.enter_context(closing(Subscriber(broker.port, topic)))


def wait_until_hearing(subscriber: Subscriber, place_count: int) -> None:
    """Wait until each place of `format_places` reports audio."""
    for index in range(place_count):
        subscriber.wait_for_json(f"edgeguard/room{index}/health", hearing=True)


def start_daemon(
    cleanup: ExitStack,
    directory: Path,
    config_text: str,
    environment: Mapping[str, str] | None = None,
    command: Sequence[str] = ("run", "--json"),
    state_directory: Path | None = None,
) -> DaemonProcess:
    """Write `config_text` in `directory`, and start `command`. The default `state_directory` is `directory`/state."""
    directory.mkdir(parents=True, exist_ok=True)
    config_file = directory / "edgeguard.yaml"
    config_file.write_text(f"{config_text}state_dir: '{state_directory or directory / 'state'}'\n")
    daemon = DaemonProcess(config_file, environment, command)
    cleanup.callback(daemon.stop)
    return daemon
