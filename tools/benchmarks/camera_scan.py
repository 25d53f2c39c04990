"""CPU time of video analysis, compared with decoding every frame and running YuNet on it."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np

from edgeguard.api import create_pipeline
from edgeguard.config.camera import CameraSettings
from edgeguard.config.schema import build_default_rules
from edgeguard.labels import load_registry
from edgeguard.sources.video import read_video
from edgeguard.video_types import BgrImage, CameraScores
from edgeguard.vision.analyzer import FrameAnalyzer, VisionModels
from tools.benchmarks.harness import format_header, format_row
from tools.testing.video import generate_swaying_images, write_video

REPEAT_COUNT = 3

_SENSOR_NOISE_STANDARD_DEVIATION = 3


def measure_video_cpu(models: VisionModels, video_directory: Path, output_directory: Path) -> Iterator[str]:
    yield format_header("Video", "edgeguard, CPU s", "YuNet on every frame, CPU s", "Ratio")
    road_image = next(read_video(str(video_directory / "no_people.mp4"))).get_image(CameraSettings().size)
    noise = np.random.default_rng(0).normal(0, _SENSOR_NOISE_STANDARD_DEVIATION, (7, *road_image.shape[:2], 1))
    frames = ((road_image + noise[index % len(noise)]).clip(0, 255).astype(np.uint8) for index in range(500))
    static_file = write_video(output_directory / "static.mp4", frames)
    for file in (*sorted(video_directory.glob("*.mp4")), static_file):
        cpu_seconds, baseline_seconds = _measure_cpu_seconds(
            partial(_analyze_video, models, file, CameraSettings()), partial(_detect_in_every_frame, models, file)
        )
        title = "A static, empty road, with sensor noise" if file == static_file else f"`{file.name}`"
        yield format_row(
            title, f"{cpu_seconds:.2f}", f"{baseline_seconds:.2f}", f"{cpu_seconds / baseline_seconds:.2f}"
        )


def measure_frame_rate(models: VisionModels, crowd_image: BgrImage, output_directory: Path) -> Iterator[str]:
    yield format_header("Frames analyzed", "Faces in view", "Frames per CPU second")
    file = write_video(output_directory / "crowd.mp4", generate_swaying_images(crowd_image, 8))
    with av.open(file) as container:
        frame_count = container.streams.video[0].frames
    for title, settings in (("The default", CameraSettings()), ("Every frame", CameraSettings(detection_fps=25))):
        [cpu_seconds] = _measure_cpu_seconds(partial(_analyze_video, models, file, settings))
        face_count = np.median([result.scores.faces for result in _analyze_video(models, file, settings)])
        yield format_row(title, f"{face_count:.0f}", f"{frame_count / cpu_seconds:.0f}")


def _analyze_video(models: VisionModels, file: Path, settings: CameraSettings) -> list[CameraScores]:
    registry, analyzer = load_registry(), FrameAnalyzer(models, settings)
    rules = build_default_rules(registry)
    pipeline = create_pipeline(registry, rules, "benchmark", has_audio=False, camera_settings=settings)
    analyses = (analyzer.analyze_frame(frame) for frame in read_video(str(file)) if frame.seconds >= analyzer.due_at)
    return [effect for analysis in analyses for effect in pipeline.step(analysis) if isinstance(effect, CameraScores)]


def _detect_in_every_frame(models: VisionModels, file: Path) -> None:
    """The baseline uses edgeguard's own detector class, so it too avoids padding each image to 640 by 640."""
    settings = CameraSettings()
    for frame in read_video(str(file)):
        models.face_detector.detect_faces(frame.get_image(settings.size), settings.face_confidence)


def _measure_cpu_seconds(*functions: Callable[[], object]) -> list[float]:
    """Return each function's median CPU time. The runs alternate, so that all see the same background load."""
    durations = []
    for function in functions * REPEAT_COUNT:
        start_time = time.process_time()
        function()
        durations.append(time.process_time() - start_time)
    return np.median(np.reshape(durations, (REPEAT_COUNT, -1)), axis=0).tolist()
