"""The cost of teaching a custom sound, and of all household labels with ten custom sounds."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import soundfile

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.labels import load_household_labels
from edgeguard.sources.synthetic import synthesize_beeps, synthesize_room_noise
from tools.benchmarks import inputs
from tools.benchmarks.harness import (
    BenchmarkContext,
    compute_median_cost,
    format_header,
    format_places,
    format_row,
    start_daemon,
)
from tools.testing.alsa import AlsaMicrophones
from tools.testing.process import read_resource_usage

CUSTOM_SOUND_COUNT = 10

_SCAN_MINUTES, _SCAN_ROUNDS = 30, 5
_WARMUP_SECONDS, _SAMPLING_SECONDS = 15, 90
_HOUSEHOLD_SECTION = f"sounds: {{{', '.join(f'{label}: on' for label in load_household_labels())}}}\n"
_CASES = {"Default labels": ("", "empty"), "All household labels and ten custom sounds": (_HOUSEHOLD_SECTION, "taught")}
"""The `sounds` section, and the name of the state directory."""


def measure_sounds(context: BenchmarkContext) -> Iterator[str]:
    config_files = [context.directory / f"{name}.yaml" for _, name in _CASES.values()]
    for file, (section, name) in zip(config_files, _CASES.values(), strict=True):
        file.write_text(f"{section}state_dir: '{context.directory / name}'\n")
    yield from _measure_teaching(context, config_files[-1])
    yield ""
    recordings = context.recordings or [
        inputs.write_long_wav(context.directory / "audio.wav", context.scale_size(_SCAN_MINUTES))
    ]
    # The cases alternate, so that a change in the machine's load affects both.
    rounds = [
        [context.measure_command("scan", "-c", file, *recordings) for file in config_files] for _ in range(_SCAN_ROUNDS)
    ]
    yield format_header("Labels", "`scan`, CPU s", "Daemon, % of a core", "Daemon RSS, MB")
    for name, costs, daemon_cells in zip(_CASES, zip(*rounds, strict=True), _measure_daemons(context), strict=True):
        yield format_row(name, f"{compute_median_cost(costs).cpu_seconds:.2f}", *daemon_cells)


def _measure_teaching(context: BenchmarkContext, config_file: Path) -> Iterator[str]:
    def teach_sound(index: int, example_count: int, seconds: int):
        beeps = synthesize_beeps(500 + 170 * index, [0.2, 0.1] * 3)
        files = [context.directory / f"example{number}.wav" for number in range(example_count)]
        for seed, file in enumerate(files):
            noise = synthesize_room_noise(seconds, seed=seed)
            soundfile.write(file, noise + np.resize(np.pad(beeps, SAMPLE_RATE_HZ), len(noise)), SAMPLE_RATE_HZ)
        return context.measure_command("sounds", "add", f"beep {index}", *files, "-c", config_file)

    small_cost = compute_median_cost(teach_sound(index, 3, 3) for index in range(1, CUSTOM_SOUND_COUNT))
    yield format_header("`sounds add`", "CPU, s", "Peak RSS, MB")
    for name, cost in (("3 examples of 3 s", small_cost), ("5 examples of 60 s", teach_sound(0, 5, 60))):
        yield format_row(name, f"{cost.cpu_seconds:.1f}", f"{cost.peak_mb:.0f}")


def _measure_daemons(context: BenchmarkContext) -> list[tuple[str, str]]:
    """Run the daemons side by side in real time, each with one PortAudio microphone."""
    with ExitStack() as cleanup:
        process_ids = []
        for section, name in _CASES.values():
            (directory := context.directory / f"{name}-daemon").mkdir()
            microphones = cleanup.enter_context(closing(AlsaMicrophones(directory, inputs.synthesize_minute(), 1)))
            text, state_directory = section + format_places(microphones.names), context.directory / name
            daemon = start_daemon(cleanup, directory, text, microphones.environment, state_directory=state_directory)
            process_ids.append(daemon.process.pid)
        time.sleep(_WARMUP_SECONDS)
        starts = list(map(read_resource_usage, process_ids))
        time.sleep(seconds := context.scale_size(_SAMPLING_SECONDS, minimum=3))
        return [
            (f"{100 * (end.cpu_seconds - start.cpu_seconds) / seconds:.2f}", f"{end.resident_mb:.1f}")
            for start, end in zip(starts, map(read_resource_usage, process_ids), strict=True)
        ]
