"""The cost of listing, filtering and charting a small and a large history, on the command line and over HTTP."""

import random
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import msgspec

from edgeguard.config.schema import MAX_PLACES, Place
from edgeguard.events import AlertEnded, AlertStarted, Timestamp
from edgeguard.labels import load_registry
from edgeguard.schemas.alerts import Alert, AlertEnd, format_timestamp
from edgeguard.storage.history import History, HistoryEntry
from edgeguard.storage.history_limits import SECONDS_PER_DAY
from tools.benchmarks.harness import BenchmarkContext, format_header, format_places, format_row, start_daemon
from tools.benchmarks.web import send_requests
from tools.testing.audio import build_scene, write_audio_file
from tools.testing.polling import find_free_port, is_listening, wait_until
from tools.testing.process import read_resource_usage

ALERT_COUNTS = (1000, 1_000_000)
SPAN_SECONDS = 89 * SECONDS_PER_DAY
REQUEST_COUNT = 100
COMMANDS = (
    ("alerts",),
    ("alerts", "--place", "room7", "--label", "siren"),
    ("alerts", "--label", "smoke_alarm", "--since", "30d"),
    ("alerts", "--csv", "--since", "7d"),
)
PATHS_BY_TITLE = {
    "Timeline": "timeline",
    "Timeline of one label": "timeline?label=siren",
    "Timeline of one place on one day": f"timeline?place=room7&day={date.today() - timedelta(40)}",
    "Chart of 90 days": "chart?days=90",
    "Chart of one place": "chart?days=90&place=room7",
}


def measure_history(context: BenchmarkContext) -> Iterator[str]:
    """The times are CPU times, of the whole command or of the daemon for one request."""
    alert_counts = [context.scale_size(count, minimum=100) for count in ALERT_COUNTS]
    columns = [
        dict(_measure_size(context, context.directory / str(index), count)) for index, count in enumerate(alert_counts)
    ]
    yield format_header("", *(f"{count:,} alerts" for count in alert_counts))
    for title in columns[0]:
        yield format_row(title, *(column[title] for column in columns))


def fill_history(state_directory: Path, alert_count: int) -> History:
    """Save alerts of MAX_PLACES places, evenly over SPAN_SECONDS. Ten are smoke alarms, whatever `alert_count` is."""
    history, registry, generator = History(state_directory, ""), load_registry(), random.Random(0)
    places, first_unix_seconds = [Place(f"room{index}") for index in range(MAX_PLACES)], time.time() - SPAN_SECONDS

    @cache
    def build_template(label: str, place_index: int) -> bytes:
        """Return a record's value, with a placeholder for each ID and time."""
        now, scores = Timestamp("", 0.0, 0.0), {"nets": 0.812, "waveform": 0.734, "mfcc": 0.856}
        start = AlertStarted("<id>", label, 1234.5, "nets", scores, -23.4)
        alert = Alert.from_event(start, "USB microphone").with_place_and_time(places[place_index], now)
        end = AlertEnd.from_alert(alert, now, AlertEnded(alert.id, label, 1250.0, 0.934, 5.5, 10.0))
        value = msgspec.json.encode(HistoryEntry(alert.with_title_and_priority(registry, {}), end))
        return value.replace(format_timestamp(now).encode(), b"<time>")

    def build_row(index: int) -> tuple[str, bytes]:
        label = generator.choice(registry.markable_labels) if index % max(1, alert_count // 10) else "smoke_alarm"
        alert_id, template = f"0123456789abcdef-{index}", build_template(label, generator.randrange(MAX_PLACES))
        time_text = format_timestamp(Timestamp("", 0.0, first_unix_seconds + SPAN_SECONDS * index / alert_count))
        return alert_id, template.replace(b"<id>", alert_id.encode()).replace(b"<time>", time_text.encode())

    # One transaction with a large cache is several times faster than `save_items`, and runs the same triggers.
    history.save_items([])
    with closing(sqlite3.connect(history.database.path)) as connection, connection:
        connection.executescript("PRAGMA cache_size = -200000; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        statement = "INSERT INTO records (kind, key, value) VALUES ('entry', ?, ?)"
        connection.executemany(statement, map(build_row, range(alert_count)))
    return history


def _measure_size(context: BenchmarkContext, directory: Path, alert_count: int) -> Iterator[tuple[str, str]]:
    history, port = fill_history(directory / "state", alert_count), find_free_port()
    yield "File size", f"{history.database.path.stat().st_size / 1e6:.1f} MB"
    audio_file = write_audio_file(directory / "room.wav", build_scene(600))
    config_text = f"{format_places([audio_file])}page: {{port: {port}}}\nhistory: {{max_megabytes: 10000}}\n"
    with ExitStack() as cleanup:
        daemon = start_daemon(cleanup, directory, f"{config_text}second_opinion: off\n")
        # The daemon first writes after its integrity check.
        wait_until(lambda: is_listening(port) and history.read_last_run(), "the integrity check", timeout_seconds=1200)
        yield "Startup, with the integrity check", f"{read_resource_usage(daemon.process.pid).cpu_seconds:.1f} s"
        request_count = context.scale_size(REQUEST_COUNT)
        for title, path in PATHS_BY_TITLE.items():
            initial_seconds = read_resource_usage(daemon.process.pid).cpu_seconds
            send_requests(port, [f"/api/{path}"] * request_count)
            cpu_seconds = read_resource_usage(daemon.process.pid).cpu_seconds - initial_seconds
            yield title, f"{1000 * cpu_seconds / request_count:.1f} ms"
        yield "The daemon's resident memory", f"{read_resource_usage(daemon.process.pid).resident_mb:.0f} MB"
    for command in COMMANDS:
        repeat_count = 1 if "--csv" in command else context.scale_size(3)
        cost = context.measure_command(*command, "-c", directory / "edgeguard.yaml", repeat_count=repeat_count)
        yield f"`{' '.join(command)}`", f"{cost.cpu_seconds:.2f} s, {cost.peak_mb:.0f} MB"
