"""`backup` and `restore` on small and large state directories, and monitoring with few and many places."""

import os
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.request import urlopen

import msgspec

from edgeguard import labels
from edgeguard.config.schema import Place
from edgeguard.daemon import clock
from edgeguard.schemas.alerts import Alert
from edgeguard.storage.database import Database
from edgeguard.storage.history import HISTORY_FORMAT
from tools.benchmarks import inputs
from tools.benchmarks.harness import BenchmarkContext, format_header, format_places, format_row, start_daemon
from tools.testing.polling import find_free_port, wait_until

_CLIP_BYTES = 320_044
_SCRAPE_COUNT = 30


def measure_backup(context: BenchmarkContext) -> Iterator[str]:
    yield format_header("Alerts", "Clips", "File, MB", "Command", "Wall time, s", "CPU time, s", "Peak RSS, MB")
    for alert_count, clip_count in zip(context.get_size_pair(50_000), context.get_size_pair(1000), strict=True):
        directory = context.directory / str(alert_count)
        _write_state(directory / "backup", alert_count, clip_count)
        file = directory / "backup.zip"
        for command in ("backup", "restore"):
            (config_file := directory / f"{command}.yaml").write_text(f"state_dir: {command}\n")
            cost = context.measure_command(command, file, "-c", config_file)
            figures = (f"{cost.wall_seconds:.2f}", f"{cost.cpu_seconds:.2f}", f"{cost.peak_mb:.0f}")
            yield format_row(alert_count, clip_count, f"{file.stat().st_size / 1e6:.0f}", f"`{command}`", *figures)


def measure_monitoring(context: BenchmarkContext) -> Iterator[str]:
    yield format_header("Places", "`/healthz`, ms", "`/metrics`, ms", "`/metrics`, kB", "`status`, CPU time, s")
    audio_file = inputs.write_long_wav(context.directory / "audio.wav", 2, 16_000, 1)
    for place_count in (1, context.scale_size(16)):
        directory, port = context.directory / str(place_count), find_free_port()
        with ExitStack() as cleanup:
            start_daemon(cleanup, directory, format_places([audio_file] * place_count) + f"page: {{port: {port}}}\n")
            wait_until(lambda port=port: _request_body(port, "healthz"), "the daemon to become healthy")
            milliseconds = [f"{_measure_request(port, path) * 1000:.1f}" for path in ("healthz", "metrics")]
            cost = context.measure_command("status", "-c", directory / "edgeguard.yaml", repeat_count=3)
            kilobytes = len(_request_body(port, "metrics")) / 1000
            yield format_row(place_count, *milliseconds, f"{kilobytes:.0f}", f"{cost.cpu_seconds:.2f}")


def _write_state(state_dir: Path, alert_count: int, clip_count: int) -> None:
    template = Alert.create_test_alert("", labels.TEST).with_place_and_time(Place("hall"), clock.get_time())
    alerts = [msgspec.structs.replace(template, id=f"{os.urandom(8).hex()}-1") for _ in range(alert_count)]
    changes = {("entry", alert.id): msgspec.json.encode({"alert": alert}) for alert in alerts}
    Database(state_dir, HISTORY_FORMAT).write_changes(changes)
    (state_dir / "clips").mkdir()
    for alert in alerts[:clip_count]:
        (state_dir / "clips" / f"{alert.id}.wav").write_bytes(os.urandom(_CLIP_BYTES))


def _request_body(port: int, path: str) -> bytes:
    """Return an empty body for a failed request."""
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/{path}") as response:
        return response.read()
    return b""


def _measure_request(port: int, path: str) -> float:
    durations = []
    for _ in range(_SCRAPE_COUNT):
        start_time = time.perf_counter()
        if not _request_body(port, path):
            raise RuntimeError(f"/{path} failed")
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)
