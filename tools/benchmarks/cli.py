"""Time and peak memory of the commands that run to completion. Each large input is paired with a tenth of its size."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.config.schema import get_default_state_dir
from edgeguard.vision.loader import load_vision_models
from tools.benchmarks import inputs
from tools.benchmarks.harness import BenchmarkContext, ProcessCost, format_header, format_row
from tools.testing.audio import resample_to_frames, write_audio_file

REPEAT_COUNT = 3

_SCALING_HEADER = format_header("Input", "Wall, s", "CPU, s", "CPU minus start-up, ms", "Peak, MB")


def measure_startup(context: BenchmarkContext) -> Iterator[str]:
    yield format_header("Command", "Wall, s", "CPU, s", "Peak, MB")
    [audio_file] = _write_short_files(context, 1)
    (config_file := context.directory / "edgeguard.yaml").write_text("state_dir: state\nsounds: {dog_bark: on}\n")
    for title, arguments in {
        "`--help`": ["--help"],
        "`scan`, 1 s of WAV": ["scan", audio_file],
        "`scan -c`, the same with a config": ["scan", "-c", config_file, audio_file],
        "`alerts`": ["alerts", "-c", config_file],
        "`demo --fast`": ["demo", "--fast"],
    }.items():
        cost = context.measure_command(*arguments, repeat_count=REPEAT_COUNT)
        yield format_row(title, f"{cost.wall_seconds:.2f}", f"{cost.cpu_seconds:.2f}", f"{cost.peak_mb:.0f}")


def measure_audio_scan(context: BenchmarkContext) -> Iterator[str]:
    yield _SCALING_HEADER
    directory, short_files = context.directory, _write_short_files(context, 50)
    startup_cost = context.measure_command("scan", short_files[0], repeat_count=REPEAT_COUNT)

    def measure_long_file(file: Path, minutes: int, format_name: str) -> str:
        cost = context.measure_command("scan", "--json", file)
        return _format_scaling_row(f"{minutes} min of {format_name}", cost, startup_cost, 60 * minutes, "second")

    for minutes in context.get_size_pair(600):
        yield measure_long_file(inputs.write_long_wav(directory / "long.wav", minutes), minutes, "16 kHz mono WAV")
    for minutes in context.get_size_pair(100):
        file = inputs.write_long_wav(directory / "long.wav", minutes, 48_000, channel_count=2)
        yield measure_long_file(file, minutes, "48 kHz stereo WAV")
    aac_file = write_audio_file(
        directory / "minute.aac", resample_to_frames(inputs.synthesize_minute(), 44_100), 44_100, "aac"
    )
    for minutes in context.get_size_pair(100):
        (file := directory / "long.aac").write_bytes(minutes * aac_file.read_bytes())
        yield measure_long_file(file, minutes, "44.1 kHz mono AAC")
    for file_count in context.get_size_pair(5000):
        files = inputs.copy_files(short_files, [directory / str(file_count)], file_count)
        cost = context.measure_command("scan", "--json", *(file.relative_to(directory) for file in files))
        yield _format_scaling_row(f"{file_count:,} files of 1 s", cost, startup_cost, file_count, "file")


def measure_video_scan(context: BenchmarkContext) -> Iterator[str]:
    from tools.testing.video import write_video

    load_vision_models(get_default_state_dir())  # So that no download is timed.
    yield _SCALING_HEADER
    shortest_file = write_video(context.directory / "start.mp4", [next(inputs.generate_face_frames(1, (640, 480)))] * 2)
    startup_cost = context.measure_command("scan", shortest_file, repeat_count=REPEAT_COUNT)
    short_seconds, long_seconds = context.get_size_pair(100)
    for duration_seconds, frame_size, flags in (
        (short_seconds, (640, 480), []),
        (long_seconds, (640, 480), []),
        (short_seconds, (1920, 1080), []),
        (short_seconds, (640, 480), ["--annotate", "annotated.mp4"]),
    ):
        samples = np.resize(inputs.synthesize_minute(), duration_seconds * SAMPLE_RATE_HZ)
        frames = inputs.generate_face_frames(duration_seconds, frame_size)
        file = write_video(context.directory / "video.mp4", frames, 25, samples)
        title = f"{duration_seconds} s of {frame_size[0]} by {frame_size[1]}" + (", with `--annotate`" if flags else "")
        cost = context.measure_command("scan", "--json", file, *flags)
        yield _format_scaling_row(title, cost, startup_cost, duration_seconds, "second")


def measure_evaluate(context: BenchmarkContext) -> Iterator[str]:
    yield _SCALING_HEADER
    audio_files = _write_short_files(context, 50)
    yield from _measure_datasets(context, "sounds of 1 s", audio_files, ("siren", "smoke_alarm", "everyday"))
    import cv2

    face_files = [context.directory / f"{seed}.png" for seed in range(50)]
    for seed, file in enumerate(face_files):
        cv2.imwrite(str(file), inputs.draw_face(seed))
    yield from _measure_datasets(context, "faces", face_files, ("happy", "sad", "neutral"))


def _measure_datasets(
    context: BenchmarkContext, title: str, originals: list[Path], labels: tuple[str, ...]
) -> Iterator[str]:
    def measure_dataset(file_count: int, repeat_count: int = 1) -> ProcessCost:
        directory = context.directory / f"{file_count} {title}"
        inputs.copy_files(originals, [directory / label for label in labels], file_count)
        return context.measure_command("evaluate", directory, "--report", "report.html", repeat_count=repeat_count)

    startup_cost = measure_dataset(1, REPEAT_COUNT)
    for file_count in context.get_size_pair(5000):
        cost = measure_dataset(file_count)
        yield _format_scaling_row(f"{file_count:,} {title}", cost, startup_cost, file_count, "file")


def _write_short_files(context: BenchmarkContext, file_count: int) -> list[Path]:
    """Return `file_count` different WAV files of 1 s."""
    clips = inputs.synthesize_minute().reshape(-1, SAMPLE_RATE_HZ)[:file_count]
    return [write_audio_file(context.directory / f"{index}.wav", clip) for index, clip in enumerate(clips)]


def _format_scaling_row(title: str, cost: ProcessCost, startup_cost: ProcessCost, unit_count: int, unit: str) -> str:
    unit_cost = f"{1000 * (cost.cpu_seconds - startup_cost.cpu_seconds) / unit_count:.2f} per {unit}"
    return format_row(title, f"{cost.wall_seconds:.2f}", f"{cost.cpu_seconds:.2f}", unit_cost, f"{cost.peak_mb:.0f}")
