"""The daemon with cameras: its memory, and whether the camera process can delay an audio alert."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import cv2
import numpy as np

from edgeguard.sources.synthetic import synthesize_room_noise
from edgeguard.video_types import BgrImage
from tools.benchmarks.harness import (
    format_header,
    format_mqtt,
    format_row,
    start_broker,
    start_daemon,
    start_subscriber,
)
from tools.testing.alsa import AlsaMicrophones
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst, write_audio_file
from tools.testing.mosquitto import Subscriber
from tools.testing.process import DaemonProcess, list_child_pids, read_resource_usage
from tools.testing.video import generate_swaying_images, serve_rtsp, write_video

SAMPLING_SECONDS = 20
BURST_COUNT = 4

_WARMUP_SECONDS = 5
_BURST_INTERVAL_SECONDS = 12.6
_SIGNAL_INTERVAL_SECONDS = 2


def measure_camera_memory(crowd_image: BgrImage, directory: Path) -> Iterator[str]:
    yield format_header("Places", "Daemon, MB", "Camera process, MB", "Total, MB", "CPU, % of a core")
    duration_seconds = SAMPLING_SECONDS + 2 * _WARMUP_SECONDS + 5
    for width, height in ((640, 480), (1920, 1080)):
        (case_directory := directory / str(width)).mkdir()
        frames = generate_swaying_images(cv2.resize(crowd_image, (width, height)), duration_seconds, 15)
        video_file = write_video(case_directory / "video.mp4", frames, 15, synthesize_room_noise(duration_seconds))
        with (
            serve_rtsp(video_file) as url,
            closing(AlsaMicrophones(case_directory, synthesize_room_noise(10))) as microphones,
        ):
            places = f"hall: {{microphone: {microphones.names[0]}}}, a: {{camera: '{url}'}}, b: {{camera: '{url}'}}"
            cells = _sample_usage(places, case_directory, microphones.environment)
            yield format_row(f"A microphone, and two cameras of {width} by {height}", *cells)
        with serve_rtsp(video_file) as url:
            cells = _sample_usage(f"a: {{microphone: '{url}'}}", case_directory, {})
            yield format_row(f"Only the audio of a camera of {width} by {height}", *cells)


def _sample_usage(places: str, directory: Path, environment: dict[str, str]) -> tuple[str, ...]:
    with ExitStack() as cleanup:
        daemon, subscriber = _start_with_broker(cleanup, directory, f"places: {{{places}}}\n", environment)
        time.sleep(_WARMUP_SECONDS)
        pids = [daemon.process.pid, *list_child_pids(daemon.process.pid)]
        initial_cpu_seconds, peaks_mb = sum(read_resource_usage(pid).cpu_seconds for pid in pids), np.zeros(2)
        for _ in range(SAMPLING_SECONDS):
            time.sleep(1)
            peaks_mb[: len(pids)] = np.maximum(
                peaks_mb[: len(pids)], [read_resource_usage(pid).resident_mb for pid in pids]
            )
        cpu_percent = (
            100 * (sum(read_resource_usage(pid).cpu_seconds for pid in pids) - initial_cpu_seconds) / SAMPLING_SECONDS
        )
        reports = subscriber.get_json_payloads("edgeguard/+/health")
        has_fault = any(False in (report.get("hearing"), report.get("seeing")) for report in reports)
        has_faces = any(scores["faces"] for scores in subscriber.get_json_payloads("edgeguard/+/scores"))
        if has_fault or has_faces != ("camera:" in places):
            raise SystemExit(f"The daemon reported a fault or detected no face:\n{daemon.log}")
    daemon_mb, camera_mb = peaks_mb
    return f"{daemon_mb:.0f}", f"{camera_mb:.0f}" if camera_mb else "none", f"{sum(peaks_mb):.0f}", f"{cpu_percent:.1f}"


def measure_alert_latency(crowd_image: BgrImage, directory: Path) -> Iterator[str]:
    """The daemon and its camera process are pinned to one core."""
    yield format_header("Camera process", "Alerts", "Maximum latency minus the median with no camera, s")
    frames = generate_swaying_images(crowd_image, _BURST_INTERVAL_SECONDS * BURST_COUNT + _WARMUP_SECONDS)
    video_file = write_video(directory / "long.mp4", frames)
    audio_file = write_audio_file(
        directory / "bursts.wav",
        build_scene(*[_BURST_INTERVAL_SECONDS - 0.6, generate_noise_burst(0.6)] * BURST_COUNT, 2),
    )
    # Face detection on every frame, at twice its size, needs more than one core.
    camera_setting = f", camera: {{source: '{video_file}', size: 1280, looks_per_second: 30}}"
    baseline_seconds = None
    for title, setting, signal_number in (
        ("None", "", None),
        ("Saturated", camera_setting, None),
        ("Killed every two seconds", camera_setting, signal.SIGKILL),
        ("Frozen", camera_setting, signal.SIGSTOP),
    ):
        config_text = f"places: {{hall: {{microphone: '{audio_file}'{setting}}}}}\n{ONLY_LOUD_NOISE}"
        latencies = _collect_latencies(config_text, directory, signal_number)
        baseline_seconds = float(np.median(latencies)) if baseline_seconds is None else baseline_seconds
        yield format_row(title, f"{len(latencies)} of {BURST_COUNT}", f"{max(latencies) - baseline_seconds:+.3f}")


def _collect_latencies(config_text: str, directory: Path, signal_number: signal.Signals | None) -> list[float]:
    """Return each alert's arrival time since playback started, minus its offset in the recording.

    `signal_number` is sent to the camera process every _SIGNAL_INTERVAL_SECONDS.
    """
    with ExitStack() as cleanup:
        daemon, subscriber = _start_with_broker(cleanup, directory, config_text, {}, single_core=True)
        latencies: list[float] = []
        start_time = last_signal_time = time.monotonic()
        while (now := time.monotonic()) < start_time + _BURST_INTERVAL_SECONDS * BURST_COUNT + 1:
            alerts = [
                alert
                for alert in subscriber.get_json_payloads("edgeguard/hall/alert")
                if alert["label"] == "loud_noise"
            ]
            latencies += [now - start_time - alert["offset"] for alert in alerts[len(latencies) :]]
            if signal_number and now - last_signal_time > _SIGNAL_INTERVAL_SECONDS:
                last_signal_time = now
                for pid in list_child_pids(daemon.process.pid):
                    os.kill(pid, signal_number)
            time.sleep(0.005)
    return latencies


def _start_with_broker(
    cleanup: ExitStack, directory: Path, config_text: str, environment: dict[str, str], single_core: bool = False
) -> tuple[DaemonProcess, Subscriber]:
    broker = start_broker(cleanup, directory)
    subscriber = start_subscriber(cleanup, broker)
    daemon = start_daemon(cleanup, directory, config_text + format_mqtt(broker), environment)
    if single_core:
        os.sched_setaffinity(daemon.process.pid, [min(os.sched_getaffinity(0))])
    daemon.wait_for_log("listening to")
    return daemon, subscriber
