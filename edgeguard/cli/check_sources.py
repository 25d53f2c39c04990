"""The microphone and camera checks of `edgeguard check`."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress

import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES, Float32Array
from edgeguard.cli.check_findings import Finding, Findings
from edgeguard.config.camera import Camera
from edgeguard.config.schema import Config, Microphone
from edgeguard.detection.audio_health import DIGITAL_SILENCE_MESSAGE, FAULT_MESSAGES, MAX_LEVEL_DBFS
from edgeguard.detection.camera_health import DARK_MESSAGE
from edgeguard.detection.signal_faults import CONFIRMATION_SECONDS, classify_signal
from edgeguard.detection.spectrum import SILENCE_DBFS, compute_step_levels
from edgeguard.errors import SourceError
from edgeguard.health import HealthCode
from edgeguard.sources.factory import open_source
from edgeguard.sources.microphone import Microphones
from edgeguard.sources.resampler import Capture, Captures, convert_to_blocks
from edgeguard.vision.loader import load_vision_models

_MAX_SAMPLE_SECONDS = 5
_LEVEL_SAMPLE_COUNT = 4 * STEP_SAMPLES
_EXPOSURE_SECONDS = 1.0
_MIN_GOOD_QUALITY = 0.8


def check_microphone(microphone: Microphone, microphones: Microphones) -> Findings:
    name = microphone.display_name
    try:
        with closing(open_source(microphones, microphone)) as captures:
            level_dbfs, recorded = _record_sample(captures)
    except SourceError as error:
        raise SourceError(f"{name}: {error}") from None
    if level_dbfs > MAX_LEVEL_DBFS:
        yield Finding(
            "FAIL",
            f"{name} gives {level_dbfs:.0f} dBFS, which is past full scale and so is not sound. "
            "Check its sample format, or choose another source",
        )
    elif level_dbfs > SILENCE_DBFS:
        yield Finding("ok", f"{name} gives sound, at {level_dbfs:.0f} dBFS")
        if code := _classify_last_second(recorded):
            yield Finding("note", f"if it lasts {CONFIRMATION_SECONDS} s, this is a fault: {FAULT_MESSAGES[code]}")
    elif microphone.silence_is_fault:
        yield Finding(
            "FAIL",
            f"{name}: {DIGITAL_SILENCE_MESSAGE} Try alsamixer, "
            "or for a camera that gates its sound, zeros_are_deafness: off",
        )
    else:
        yield Finding("note", f"{name} is connected, and silent for now")


def _record_sample(captures: Captures) -> tuple[float, list[Capture]]:
    """Read about 1 s, or up to _MAX_SAMPLE_SECONDS of digital silence. Return the last level and all captures."""
    recorded: list[Capture] = []

    def record_captures() -> Iterator[Capture]:
        for capture in captures:
            recorded.append(capture)
            yield capture

    samples: Float32Array = np.empty(0, np.float32)
    level_dbfs = SILENCE_DBFS
    for block in convert_to_blocks(record_captures()):
        samples = np.concatenate([samples, block.samples])
        if not len(samples):
            continue
        # Audio that is too short is repeated to fill the steps.
        level_dbfs = float(compute_step_levels(np.resize(samples[-_LEVEL_SAMPLE_COUNT:], _LEVEL_SAMPLE_COUNT)).max())
        if len(samples) >= SAMPLE_RATE_HZ * (1 if level_dbfs > SILENCE_DBFS else _MAX_SAMPLE_SECONDS):
            break
    return level_dbfs, recorded


def _classify_last_second(captures: list[Capture]) -> HealthCode | None:
    """Return the fault that the last second resembles, unless it is incomplete or some channel is normal."""
    rate_hz, channel_count = captures[-1].rate_hz, captures[-1].samples.shape[1]
    matching = [item.samples for item in captures if (item.rate_hz, item.samples.shape[1]) == (rate_hz, channel_count)]
    samples = np.concatenate(matching)[-rate_hz:]
    if len(samples) < rate_hz or not np.isfinite(samples).all():
        return None
    codes = [classify_signal(channel) for channel in samples.T if np.ptp(channel)]
    return codes[0] if codes and all(codes) else None


def list_microphones(config: Config, microphones: Microphones) -> Findings:
    if any(place.microphone and place.microphone.kind == "device" for place in config.places):
        with suppress(SourceError):  # check_microphone has reported the same error.
            yield from (Finding("note", name) for name in microphones.list_device_names())


def check_camera(camera: Camera, config: Config) -> Findings:
    # First, because its error names the extra that the imports below need.
    models = load_vision_models(config.state_dir)
    from edgeguard.sources.video import open_camera
    from edgeguard.vision.analyzer import FrameAnalyzer

    started_at = time.monotonic()
    try:
        with closing(open_camera(camera, lambda: time.monotonic() - started_at)) as frames:
            # The first frames are skipped while the camera adjusts its exposure.
            first_frame = frame = next(frames)
            for frame in frames:
                if frame.seconds - first_frame.seconds >= _EXPOSURE_SECONDS:
                    break
            analysis = FrameAnalyzer(models, camera.settings).analyze_frame(frame)
    except SourceError as error:
        raise SourceError(f"{camera.display_name}: {error}") from None
    if analysis.is_dark:
        raise SourceError(f"{camera.display_name}: {DARK_MESSAGE}")
    yield Finding(
        "ok",
        f"{camera.display_name} gives {frame.width} by {frame.height} pixels. Faces in view: {len(analysis.faces)}",
    )
    if analysis.quality < _MIN_GOOD_QUALITY:
        yield Finding("note", "the picture is dim or noisy, so it will count for less. More light would help")
    if camera.settings.max_faces is None:
        yield Finding("note", "overcrowding is off until the camera's max_faces is set")
