"""Latency, CPU and memory of second-opinion workers, through Mosquitto with the example ACL."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeguard.audio_types import STEP_SECONDS, Float32Array
from edgeguard.config.schema import Config, MqttConfig, SecondOpinionConfig, get_default_state_dir
from edgeguard.daemon.verifier_client import MqttTransport, PendingReply
from edgeguard.detection.cascade import REQUEST_SAMPLES
from edgeguard.events import UncertainScore, VerificationRequested, VerificationResult
from edgeguard.mqtt.session import Endpoint
from edgeguard.sources.ffmpeg import read_file
from edgeguard.sources.resampler import convert_to_blocks
from edgeguard.verifier.loader import encode_request, generate_request_id, load_verifier
from tools.benchmarks import inputs
from tools.benchmarks.harness import (
    BenchmarkContext,
    format_header,
    format_mqtt,
    format_row,
    start_broker,
    start_daemon,
)
from tools.testing.mosquitto import Mosquitto
from tools.testing.polling import wait_until
from tools.testing.process import DaemonProcess, read_resource_usage

STAGE_SECONDS = 30
DEVICE_COUNT = 200
REQUEST_FRACTION = 0.015
"""The fraction of a device's audio steps for which it requests verification."""

_ACL_FILE = Path(__file__).parents[2] / "config/mosquitto.acl"
_DEADLINE_SECONDS = SecondOpinionConfig().deadline_seconds


@dataclass
class _RoundTrip:
    start_time: float
    latency_seconds: float | None = None
    """None while there is no result, and after an error."""

    def record_result(self, result: VerificationResult) -> None:
        if not result.error:
            self.latency_seconds = time.monotonic() - self.start_time


def measure_workers(context: BenchmarkContext) -> Iterator[str]:
    load_verifier(Config())  # So that no download is timed.
    samples, rng = _load_audio(context), np.random.default_rng(0)
    few_count, many_count = context.get_size_pair(DEVICE_COUNT)
    latency_titles = ("Median, ms", "95th percentile, ms", "Maximum, ms")
    yield format_header(
        "Workers", "Devices", "Requests", "Unanswered", *latency_titles, "CPU per request, ms", "RSS, MB"
    )
    with ExitStack() as cleanup:
        broker = start_broker(cleanup, context.directory, _ACL_FILE)
        devices = _connect_devices(cleanup, broker, many_count)

        def run_stage(title: str, workers: list[DaemonProcess], device_count: int) -> str:
            pids = [worker.process.pid for worker in workers]
            initial_cpu_seconds = sum(read_resource_usage(pid).cpu_seconds for pid in pids)
            trips = _send_requests(devices[:device_count], samples, context.scale_size(STAGE_SECONDS, minimum=3), rng)
            time.sleep(_DEADLINE_SECONDS)
            cpu_seconds = sum(read_resource_usage(pid).cpu_seconds for pid in pids) - initial_cpu_seconds
            latencies = [trip.latency_seconds for trip in trips if trip.latency_seconds is not None]
            percentiles = np.percentile(latencies or [np.nan], [50, 95, 100])
            times_ms = (f"{1000 * seconds:.0f}" for seconds in (*percentiles, cpu_seconds / len(trips)))
            resident_mb = f"{max(read_resource_usage(pid).resident_mb for pid in pids):.0f}"
            return format_row(title, device_count, len(trips), len(trips) - len(latencies), *times_ms, resident_mb)

        first_worker = _start_worker(cleanup, context.directory / "first", broker)
        yield run_stage("One", [first_worker], few_count)
        yield run_stage("One", [first_worker], many_count)
        second_worker = _start_worker(cleanup, context.directory / "second", broker)
        yield run_stage("Two", [first_worker, second_worker], many_count)
        first_worker.process.send_signal(signal.SIGKILL)
        yield run_stage("One, after `kill -9` of the other", [second_worker], many_count)


def _load_audio(context: BenchmarkContext) -> Float32Array:
    """Varied recordings are the harder case, because fewer of their captions are in the worker's cache."""
    blocks = [block.samples for file in context.recordings for block in convert_to_blocks(read_file(str(file), 10))]
    return np.concatenate(blocks) if blocks else inputs.synthesize_minute()


def _start_worker(cleanup: ExitStack, directory: Path, broker: Mosquitto) -> DaemonProcess:
    config_text = format_mqtt(broker, username="edgeguard-worker")
    worker = start_daemon(cleanup, directory, config_text, command=["worker"], state_directory=get_default_state_dir())
    worker.wait_for_log("answering requests")
    return worker


def _connect_devices(cleanup: ExitStack, broker: Mosquitto, device_count: int) -> list[MqttTransport]:
    endpoints = (
        Endpoint.from_config(MqttConfig("127.0.0.1", broker.port, f"device-{index}")) for index in range(device_count)
    )
    devices = [cleanup.enter_context(closing(MqttTransport(endpoint))) for endpoint in endpoints]
    for device in devices:
        device.start()
    wait_until(lambda: all(device.link.is_connected for device in devices), "the devices to connect")
    return devices


def _send_requests(
    devices: list[MqttTransport], samples: Float32Array, duration_seconds: float, rng: np.random.Generator
) -> list[_RoundTrip]:
    """Devices send independently, so requests arrive in bursts. A round trip includes encoding the audio."""
    request_count = max(1, round(len(devices) * REQUEST_FRACTION * duration_seconds / STEP_SECONDS))
    trips, start_time = [], time.monotonic()
    for offset_seconds in np.sort(rng.uniform(0, duration_seconds, request_count)):
        time.sleep(max(0.0, start_time + offset_seconds - time.monotonic()))
        clip = samples[rng.integers(len(samples) - REQUEST_SAMPLES) :][:REQUEST_SAMPLES]
        trips.append(trip := _RoundTrip(time.monotonic()))
        request = encode_request(
            VerificationRequested(
                generate_request_id(), clip, {"gunshot": UncertainScore(0.4, 0.1, 0.9)}, _DEADLINE_SECONDS
            )
        )
        device: MqttTransport = devices[rng.integers(len(devices))]
        device.publish_request(request, PendingReply(trip.record_result, trip.start_time + _DEADLINE_SECONDS))
    return trips
