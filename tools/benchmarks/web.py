"""The cost of the web UI: the latency of its requests, and the effect of open pages on the daemon's alerts."""

import http.client
import os
import socket
import statistics
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from pathlib import Path

import msgspec
import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.storage.history import History, HistoryEntry
from tools.benchmarks.harness import BenchmarkContext, format_header, format_places, format_row, start_daemon
from tools.benchmarks.outbox import build_old_alert
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst, write_audio_file
from tools.testing.polling import find_free_port, is_listening, wait_until
from tools.testing.process import DaemonProcess, read_resource_usage

PAGE_COUNT = 5
HISTORY_ALERT_COUNT = 200
BURST_INTERVAL_SECONDS = 12
STAGE_SECONDS = 40


def measure_requests(context: BenchmarkContext) -> Iterator[str]:
    yield format_header("Alerts in history", "Requests", "Wall per request, ms", "CPU per request, ms", "RSS, MB")
    for alert_count in (0, HISTORY_ALERT_COUNT):
        (directory := context.directory / str(alert_count)).mkdir()
        _fill_history(directory / "state", alert_count)
        with ExitStack() as cleanup:
            daemon, port = _start_with_web_ui(cleanup, directory, audio_seconds=120)
            time.sleep(2)
            for request_count in context.get_size_pair(5000):
                initial_usage, start_time = read_resource_usage(daemon.process.pid), time.monotonic()
                _poll_live_state(port, request_count)
                wall_seconds, final_usage = time.monotonic() - start_time, read_resource_usage(daemon.process.pid)
                cpu_seconds = final_usage.cpu_seconds - initial_usage.cpu_seconds
                times_ms = (f"{1000 * seconds / request_count:.2f}" for seconds in (wall_seconds, cpu_seconds))
                yield format_row(alert_count, f"{request_count:,}", *times_ms, f"{final_usage.resident_mb:.0f}")


def measure_browser_load(context: BenchmarkContext) -> Iterator[str]:
    stage_seconds, request_count = context.scale_size(STAGE_SECONDS, minimum=3), context.scale_size(8000)
    stages: list[tuple[str, slice, float, float]] = []
    with ExitStack() as cleanup:
        daemon, port = _start_with_web_ui(cleanup, context.directory, audio_seconds=3 * stage_seconds + 600)

        def run_stage(title: str, stage_request_count: int = 0) -> None:
            first_alert_index, start_time = len(daemon.alerts), time.monotonic()
            initial_usage = read_resource_usage(daemon.process.pid)
            if stage_request_count:
                _poll_live_state(port, stage_request_count)
            else:
                time.sleep(stage_seconds)
            final_usage = read_resource_usage(daemon.process.pid)
            cpu_percent = 100 * (final_usage.cpu_seconds - initial_usage.cpu_seconds) / (time.monotonic() - start_time)
            stages.append((title, slice(first_alert_index, len(daemon.alerts)), cpu_percent, final_usage.resident_mb))

        # The clients stand for other machines. This is irreversible, so this benchmark is the last to run.
        os.nice(19)
        time.sleep(BURST_INTERVAL_SECONDS)
        run_stage("No page is open")
        with ExitStack() as browser_cleanup:
            _open_pages(browser_cleanup, port)
            run_stage("Five pages, one stalled")
            run_stage("The same, again")
        for _ in range(3):
            run_stage(f"{request_count:,} requests with no pause", request_count)
        all_delays_ms = _compute_alert_delays_ms(daemon)
    yield format_header("Stage", "Alerts", "Median delay, ms", "Maximum, ms", "CPU, % of a core", "RSS, MB")
    for title, alert_slice, cpu_percent, resident_mb in stages:
        delays_ms = all_delays_ms[alert_slice]
        delay_cells = (f"{statistics.median(delays_ms):.0f}", f"{max(delays_ms):.0f}") if delays_ms else ("", "")
        yield format_row(title, len(delays_ms), *delay_cells, f"{cpu_percent:.1f}", f"{resident_mb:.1f}")


def _fill_history(state_directory: Path, alert_count: int) -> None:
    """Every second alert is suppressed by a mark."""
    alerts = (
        msgspec.structs.replace(build_old_alert(index), mark="a" if index % 2 else None) for index in range(alert_count)
    )
    History(state_directory, "").save_items(map(HistoryEntry, alerts))


def _start_with_web_ui(cleanup: ExitStack, directory: Path, audio_seconds: float) -> tuple[DaemonProcess, int]:
    """Return the daemon and its HTTP port. It has one place for each page, and they raise alerts in turn."""
    bursts = np.resize(
        build_scene(generate_noise_burst(0.5), BURST_INTERVAL_SECONDS - 0.5), round(audio_seconds * SAMPLE_RATE_HZ)
    )
    audio_files = [
        write_audio_file(
            directory / f"{index}.wav", build_scene(1 + index * BURST_INTERVAL_SECONDS / PAGE_COUNT, bursts)
        )
        for index in range(PAGE_COUNT)
    ]
    port = find_free_port()
    daemon = start_daemon(cleanup, directory, f"{ONLY_LOUD_NOISE}page: {{port: {port}}}\n{format_places(audio_files)}")
    wait_until(lambda: is_listening(port), "the web UI")
    return daemon, port


def _compute_alert_delays_ms(daemon: DaemonProcess) -> list[float]:
    """Return the time from each alert's offset in its file to the alert, minus the minimum for its place."""
    lags = [
        (alert["place"], datetime.fromisoformat(alert["time"]).timestamp() - alert["offset"]) for alert in daemon.alerts
    ]
    minimum_lags = dict(sorted(lags, reverse=True))
    return [1000 * (lag - minimum_lags[place]) for place, lag in lags]


def _open_pages(cleanup: ExitStack, port: int) -> None:
    """Freeze the last page. A frozen page sends nothing, so one more client sends many requests and reads no reply."""
    from tools.testing.browser import launch_chromium

    browser = cleanup.enter_context(launch_chromium())
    for index in range(PAGE_COUNT):
        page = browser.new_page(reduced_motion="reduce", viewport={"width": 390, "height": 700})
        page.goto(f"http://127.0.0.1:{port}/#room{index}")
        page.get_by_role("meter", name="Loud noise").wait_for()
    debugger = page.context.new_cdp_session(page)
    debugger.send("Debugger.enable")
    debugger.send("Debugger.pause")
    stalled_client = cleanup.enter_context(socket.create_connection(("127.0.0.1", port), timeout=1))
    with suppress(OSError):
        stalled_client.sendall(b"GET /api/live?place=room0 HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1000)


def send_requests(port: int, paths: Iterable[str]) -> None:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for path in paths:
            connection.request("GET", path)
            response = connection.getresponse()
            response.read()
            if response.status != 200:
                raise RuntimeError(f"{path} returned HTTP status {response.status}")


def _poll_live_state(port: int, request_count: int) -> None:
    send_requests(port, (f"/api/live?place=room{index % PAGE_COUNT}" for index in range(request_count)))
