"""CPU and memory of `edgeguard run` in real time. The daemons start in turn and are sampled together."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from tools.benchmarks import inputs
from tools.benchmarks.harness import (
    BenchmarkContext,
    format_header,
    format_mqtt,
    format_places,
    format_row,
    start_broker,
    start_daemon,
    start_subscriber,
    wait_until_hearing,
)
from tools.testing.alsa import AlsaMicrophones
from tools.testing.process import DaemonProcess, read_resource_usage

SAMPLING_SECONDS = 40

_WARMUP_SECONDS = 3
_PORTAUDIO, _NO_BYTECODE, _FILE = "PortAudio", "PortAudio, with no bytecode cache", "A file"


@dataclass(frozen=True)
class _Case:
    place_count: int
    source: str


_CASES = (_Case(1, _NO_BYTECODE), _Case(1, _PORTAUDIO), _Case(8, _PORTAUDIO), _Case(16, _PORTAUDIO), _Case(1, _FILE))


def measure_daemon(context: BenchmarkContext) -> Iterator[str]:
    yield format_header(
        "Places", "Source", "Alerts", "CPU, % of a core", "Peak RSS, MB", "Wake-ups per second", "Start, s", "Stop, s"
    )
    # A machine that needs a reduced scale has too little memory to run all the cases at once.
    for cases in [[case] for case in _CASES] if context.scale < 1 else [_CASES]:
        yield from _measure_cases(context.directory, cases, context.scale_size(SAMPLING_SECONDS, minimum=3))


def _measure_cases(directory: Path, cases: Sequence[_Case], duration_seconds: int) -> Iterator[str]:
    with ExitStack() as cleanup:
        runs = [_start_case(cleanup, directory / str(_CASES.index(case)), case) for case in cases]
        time.sleep(_WARMUP_SECONDS)
        start_time, rounds = time.monotonic(), []
        for second in range(duration_seconds + 1):
            time.sleep(max(0.0, start_time + second - time.monotonic()))
            rounds.append([read_resource_usage(daemon.process.pid) for daemon, _ in runs])
        for case, (daemon, startup_seconds), samples in zip(cases, runs, zip(*rounds, strict=True), strict=True):
            stop_time = time.monotonic()
            daemon.stop()
            yield format_row(
                case.place_count,
                case.source,
                len(daemon.alerts),
                f"{100 * (samples[-1].cpu_seconds - samples[0].cpu_seconds) / duration_seconds:.2f}",
                f"{max(sample.resident_mb for sample in samples):.1f}",
                f"{(samples[-1].wakeup_count - samples[0].wakeup_count) / duration_seconds:.0f}",
                f"{startup_seconds:.1f}",
                f"{time.monotonic() - stop_time:.2f}",
            )


def _start_case(cleanup: ExitStack, directory: Path, case: _Case) -> tuple[DaemonProcess, float]:
    """Return the daemon, and the seconds until every place reported `hearing: true`."""
    broker = start_broker(cleanup, directory)
    subscriber = start_subscriber(cleanup, broker, "edgeguard/+/health")
    environment = {"PYTHONPYCACHEPREFIX": str(directory / "empty")} if case.source == _NO_BYTECODE else {}
    if case.source == _FILE:
        sources = [str(inputs.write_long_wav(directory / "audio.wav", 2, 48_000, 2))] * case.place_count
    else:
        microphones = AlsaMicrophones(directory, inputs.synthesize_minute(), case.place_count)
        cleanup.enter_context(closing(microphones))
        sources, environment = microphones.names, environment | microphones.environment
    start_time = time.monotonic()
    daemon = start_daemon(cleanup, directory, format_mqtt(broker) + format_places(sources), environment)
    wait_until_hearing(subscriber, case.place_count)
    return daemon, time.monotonic() - start_time
