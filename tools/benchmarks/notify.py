"""The latency of a working webhook, alone and beside destinations that accept a request and never answer."""

import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from tools.benchmarks.harness import BenchmarkContext, format_header, format_places, format_row, start_daemon
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst, write_audio_file
from tools.testing.polling import DEFAULT_TIMEOUT_SECONDS, wait_until
from tools.testing.process import read_resource_usage
from tools.testing.webhook import WebhookServer

_PLACE_COUNT = 8
_PERIOD_SECONDS = 12.0
"""Longer than an alert's hold time, so that each burst raises an alert."""
_STARTUP_SECONDS = 8.0


def measure_hanging_destinations(context: BenchmarkContext) -> Iterator[str]:
    yield format_header("Hanging destinations", "Alerts", "Median latency, ms", "Maximum, ms", "Threads", "RSS, MB")
    burst_count = context.scale_size(5)
    bursts = [generate_noise_burst(), _PERIOD_SECONDS - 0.6] * burst_count
    audio_files = [
        write_audio_file(
            context.directory / f"{index}.wav",
            build_scene(_STARTUP_SECONDS + index * _PERIOD_SECONDS / _PLACE_COUNT, *bursts),
        )
        for index in range(_PLACE_COUNT)
    ]
    for index, (title, schemes) in enumerate(
        (("None", []), ("One webhook", ["http"]), ("Eight webhooks and seven of ntfy", ["http"] * 8 + ["ntfy"] * 7))
    ):
        yield format_row(title, *_measure_case(context.directory / str(index), audio_files, burst_count, schemes))


def _measure_case(directory: Path, audio_files: list[Path], burst_count: int, schemes: list[str]) -> list[object]:
    alert_count = burst_count * len(audio_files)
    with ExitStack() as cleanup:
        webhook, hanging_server = WebhookServer().start(), WebhookServer().start()
        cleanup.callback(webhook.stop)
        cleanup.callback(hanging_server.stop)
        hanging_server.get_status = hanging_server.block_until_stopped
        urls = [f"{scheme}://127.0.0.1:{hanging_server.port}/topic{index}" for index, scheme in enumerate(schemes)]
        config_text = f"{format_places(audio_files)}{ONLY_LOUD_NOISE}notify: {[*urls, webhook.url]}\n"
        daemon = start_daemon(cleanup, directory, config_text)
        timeout_seconds = burst_count * _PERIOD_SECONDS + DEFAULT_TIMEOUT_SECONDS
        wait_until(lambda: len(webhook.requests) >= alert_count, "every alert", timeout_seconds)
        usage = read_resource_usage(daemon.process.pid)
    clock_offset_seconds = time.time() - time.monotonic()
    latencies_ms = [
        1000
        * (request.received_at + clock_offset_seconds - datetime.fromisoformat(request.payload["time"]).timestamp())
        for request in webhook.requests[:alert_count]
    ]
    latency_cells = f"{statistics.median(latencies_ms):.0f}", f"{max(latencies_ms):.0f}"
    return [alert_count, *latency_cells, usage.thread_count, f"{usage.resident_mb:.0f}"]
