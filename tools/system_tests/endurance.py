"""Run days of audio through the daemon at full speed, and check that its resource usage does not grow.

python -m tools.system_tests.endurance
"""

import argparse
import itertools
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from edgeguard.config.schema import Config, Microphone, MqttConfig, Place
from edgeguard.daemon.app import Daemon
from edgeguard.daemon.dependencies import DaemonDependencies
from edgeguard.errors import SourceError
from edgeguard.inference.classifier import SoundClassifier
from edgeguard.interfaces import AlertRaised, SinkEvent
from edgeguard.sources.resampler import Capture, Captures, count_frames_per_step
from edgeguard.sources.synthetic import synthesize_demo_scene
from tools.testing.audio import build_scene, resample_to_frames
from tools.testing.mosquitto import Mosquitto
from tools.testing.process import ResourceUsage, read_resource_usage

SOURCE_RATE_HZ = 48_000
MAX_GROWTH_MB = 3.0
STAGE_COUNT = 12


@dataclass(frozen=True)
class StageResult:
    audio_hours: float
    alert_count: int
    resources: ResourceUsage


class _AlertCounter:
    """A sink that replaces the console."""

    alert_count = 0

    def handle_event(self, event: SinkEvent) -> None:
        self.alert_count += isinstance(event, AlertRaised)

    def close(self) -> None:
        """It holds no resource."""


def run_endurance_test(directory: Path, hours: float, stage_count: int, steps_per_block: int = 1) -> list[StageResult]:
    """Return the resource usage after each stage. Between stages, the broker restarts and the source fails."""
    blocks = _generate_blocks(steps_per_block)
    blocks_per_stage = round(
        hours * 3600 * SOURCE_RATE_HZ / stage_count / count_frames_per_step(SOURCE_RATE_HZ) / steps_per_block
    )
    counter, results = _AlertCounter(), []

    def play_stage(_: Microphone) -> Captures:
        yield from itertools.islice(blocks, blocks_per_stage)
        results.append(StageResult(hours * (len(results) + 1) / stage_count, counter.alert_count, _read_idle_usage()))
        if len(results) < stage_count:
            broker.stop()
            broker.start()
            raise SourceError("the endurance test unplugged it")

    with ExitStack() as cleanup:
        broker = Mosquitto(directory / "broker").start()
        cleanup.callback(broker.stop)
        config = Config((Place("replay"),), mqtt=MqttConfig("127.0.0.1", broker.port), state_dir=directory / "state")
        Daemon(config, DaemonDependencies(SoundClassifier, play_stage, counter), stop_at_end_of_source=True).run()
    return results


def _read_idle_usage() -> ResourceUsage:
    """Return the sample with the fewest descriptors. At full speed, the history's file is open most of the time."""
    samples: list[ResourceUsage] = []
    for _ in range(8):
        time.sleep(0.04)
        samples.append(read_resource_usage(os.getpid()))
    return min(samples, key=lambda sample: sample.descriptor_count)


def _generate_blocks(steps_per_block: int) -> Iterator[Capture]:
    """Repeat one minute of 48 kHz stereo, with two alarms and a siren, forever."""
    samples = resample_to_frames(build_scene(synthesize_demo_scene(), 23), SOURCE_RATE_HZ, 2)
    block_size = count_frames_per_step(SOURCE_RATE_HZ) * steps_per_block
    starts = range(0, len(samples) - block_size, block_size)
    return itertools.cycle([Capture(SOURCE_RATE_HZ, samples[start : start + block_size]) for start in starts])


def is_usage_stable(results: list[StageResult]) -> bool:
    """Ignore the first stage as warm-up. One high count is not growth, because a sample may catch a file open."""
    samples: list[ResourceUsage] = [result.resources for result in results[1:]]
    early, late = samples[: len(samples) // 2], samples[len(samples) // 2 :]
    return (
        min(sample.thread_count for sample in late) <= max(sample.thread_count for sample in early)
        and min(sample.descriptor_count for sample in late) <= max(sample.descriptor_count for sample in early)
        and samples[-1].resident_mb - samples[0].resident_mb <= MAX_GROWTH_MB
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hours", type=float, default=72.0, help="of audio (default: %(default)s)")
    parser.add_argument(
        "--block-steps", type=int, default=1, help="steps per block: a microphone gives 1; more is faster"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        results = run_endurance_test(Path(directory), arguments.hours, STAGE_COUNT, arguments.block_steps)
    print("hours  alerts  resident MB  threads  descriptors")
    for result in results:
        resources = result.resources
        counts = f"{resources.thread_count:8} {resources.descriptor_count:12}"
        print(f"{result.audio_hours:5.1f} {result.alert_count:7} {resources.resident_mb:12.1f} {counts}")
    return 0 if is_usage_stable(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
