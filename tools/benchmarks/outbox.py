"""Throughput of a backlog that is on disk at start-up, and the latency of new alerts while it is sent."""

import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec

from edgeguard.config.schema import Place
from edgeguard.daemon import clock
from edgeguard.daemon.app import MIN_TEST_ALERT_INTERVAL_SECONDS
from edgeguard.events import AlertStarted
from edgeguard.schemas.alerts import Alert, AlertEnd
from edgeguard.sources.synthetic import synthesize_room_noise
from edgeguard.storage.database import ALERT_KIND, MAX_ALERT_RECORDS, Database
from edgeguard.storage.outbox_record import OutboxRecord
from edgeguard.storage.state_format import STATE_FORMAT
from tools.benchmarks.harness import (
    BenchmarkContext,
    format_header,
    format_mqtt,
    format_places,
    format_row,
    start_broker,
    start_daemon,
    start_subscriber,
)
from tools.testing.alsa import AlsaMicrophones
from tools.testing.mosquitto import Subscriber
from tools.testing.polling import DEFAULT_TIMEOUT_SECONDS
from tools.testing.process import read_resource_usage

_BACKLOG_PLACE, _LIVE_PLACE_TOPIC = Place("room0"), "edgeguard/room1"
_BACKLOG_AGE_SECONDS = 24 * 3600
_BATCH_SIZE = 5000


def measure_backlog(context: BenchmarkContext) -> Iterator[str]:
    yield format_header(
        "Backlog",
        "On disk, MB",
        "Start, s",
        "All sent, s",
        "CPU per alert, ms",
        "Peak RSS, MB",
        "New alert: median latency, ms",
        "Maximum, ms",
    )
    for alert_count in (0, *context.get_size_pair(MAX_ALERT_RECORDS)):
        yield _measure_case(context.directory / str(alert_count), alert_count)


def build_old_alert(index: int) -> Alert:
    event = AlertStarted(f"{index:016x}-1", "siren", 1.0, "nets", {"nets": 0.9, "waveform": 0.8, "mfcc": 0.9}, -20.0)
    return Alert.from_event(event, "USB Audio").with_place_and_time(
        _BACKLOG_PLACE, clock.get_time().subtract_seconds(_BACKLOG_AGE_SECONDS)
    )


def _fill_outbox(database: Database, alert_count: int) -> None:
    timestamp = clock.get_time().subtract_seconds(_BACKLOG_AGE_SECONDS)
    for first_index in range(0, alert_count, _BATCH_SIZE):
        alerts = map(build_old_alert, range(first_index, min(first_index + _BATCH_SIZE, alert_count)))
        records = (OutboxRecord(alert, timestamp, AlertEnd.from_alert(alert, timestamp)) for alert in alerts)
        database.write_changes({(ALERT_KIND, record.key): msgspec.json.encode(record) for record in records})


def _measure_case(directory: Path, alert_count: int) -> str:
    database = Database(directory / "state", STATE_FORMAT)
    _fill_outbox(database, alert_count)
    disk_mb = database.path.stat().st_size / 1e6 if alert_count else 0
    with ExitStack() as cleanup:
        broker = start_broker(cleanup, directory)
        subscriber = start_subscriber(cleanup, broker, f"{_LIVE_PLACE_TOPIC}/#")
        microphones = cleanup.enter_context(closing(AlsaMicrophones(directory, synthesize_room_noise(10), 2)))
        config_text, start_time = format_mqtt(broker) + format_places(microphones.names), time.monotonic()
        pid = start_daemon(cleanup, directory, config_text, microphones.environment).process.pid
        subscriber.wait_for_json(f"{_LIVE_PLACE_TOPIC}/health", hearing=True)
        startup_seconds, peak_mb, latencies_ms, next_test_time = time.monotonic() - start_time, 0.0, [], 0.0
        while not latencies_ms or _is_backlog_waiting(database, alert_count):
            if time.monotonic() >= next_test_time:
                latencies_ms.append(_measure_test_alert_ms(subscriber))
                next_test_time = time.monotonic() + MIN_TEST_ALERT_INTERVAL_SECONDS
            time.sleep(0.2)
            sample = read_resource_usage(pid)
            peak_mb = max(peak_mb, sample.resident_mb)
        total_seconds = time.monotonic() - start_time
    backlog_cells = (
        (f"{total_seconds:.1f}", f"{1000 * sample.cpu_seconds / alert_count:.2f}") if alert_count else ("", "")
    )
    latency_cells = f"{statistics.median(latencies_ms):.0f}", f"{max(latencies_ms):.0f}"
    return format_row(
        f"{alert_count:,}", f"{disk_mb:.0f}", f"{startup_seconds:.1f}", *backlog_cells, f"{peak_mb:.1f}", *latency_cells
    )


def _is_backlog_waiting(database: Database, alert_count: int) -> bool:
    """The backlog is sent oldest first, so only its newest records are read."""
    records = database.read_records(ALERT_KIND, after_row_id=max(0, alert_count - 100), limit=min(100, alert_count))
    backlog = (record for record in records if record.row_id <= alert_count)
    return any(msgspec.json.decode(record.value, type=OutboxRecord).is_waiting for record in backlog)


def _measure_test_alert_ms(subscriber: Subscriber) -> float:
    """Return the time from a press of Home Assistant's test button to the arrival of its alert."""
    alert_topic = f"{_LIVE_PLACE_TOPIC}/alert"
    previous_count, start_time = len(subscriber.get_payloads(alert_topic)), time.monotonic()
    subscriber.publish(f"{_LIVE_PLACE_TOPIC}/set/test", "PRESS")
    # `wait_until` polls too slowly for a measurement in milliseconds.
    while len(subscriber.get_payloads(alert_topic)) == previous_count:
        if time.monotonic() - start_time > DEFAULT_TIMEOUT_SECONDS:
            raise TimeoutError(f"no test alert arrived within {DEFAULT_TIMEOUT_SECONDS:g} s")
        time.sleep(0.001)
    return 1000 * (time.monotonic() - start_time)
