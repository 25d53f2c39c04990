"""Captures a Raspberry Pi camera module through apt's picamera2."""

import os
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from functools import partial
from typing import Any

import cv2
import numpy as np

from edgeguard.config.camera import CameraSettings
from edgeguard.errors import SourceError
from edgeguard.video_types import BgrImage, Frame, compute_scaled_size

STALL_TIMEOUT_SECONDS = 5.0

_MIN_FRAME_RATE = 10.0
# Binned modes often lack a few rows or columns of the sensor.
_MIN_FULL_VIEW_FRACTION = 0.95


def read_picamera(index: int, settings: CameraSettings, get_time: Callable[[], float]) -> Generator[Frame, None, None]:
    try:
        from picamera2 import Picamera2
    except ImportError:
        raise SourceError(
            "picamera2 cannot be imported. Run `sudo apt install --no-install-recommends python3-picamera2`, "
            "and use a virtual environment made with --system-site-packages"
        ) from None
    except ValueError:
        raise SourceError("picamera2 is built for another numpy. Install the version that apt has") from None
    try:
        if index >= len(Picamera2.global_camera_info()):
            raise SourceError("no such camera is connected. See what `rpicam-hello --list-cameras` finds")
        with closing(_open_camera(Picamera2, index)) as camera:
            camera.configure(_create_configuration(camera, settings))
            camera.start()
            while True:
                try:
                    image = camera.capture_array(wait=STALL_TIMEOUT_SECONDS)
                except TimeoutError:
                    # Otherwise close() waits forever for the pending frame.
                    camera.cancel_all_and_flush()
                    raise SourceError("no video is arriving. Check the camera's cable") from None
                yield Frame(get_time(), image.shape[1], image.shape[0], partial(_downscale_image, image))
    except (OSError, RuntimeError) as error:
        raise SourceError(
            f"picamera2 fails ({error}). It must be free of other programs, and its user must be in the group video "
            "and able to open /dev/dma_heap"
        ) from None


def _open_camera(camera_class: Any, index: int) -> Any:
    """Return `camera_class(index)`, and release what the constructor acquired if it fails.

    It first opens a pipe, which close() leaves open if the camera was busy. It can also fail with the camera acquired.
    """
    camera = camera_class.__new__(camera_class)
    try:
        camera.__init__(index)
    except Exception:
        with suppress(Exception):  # close() assumes a fully constructed object.
            camera.close()
        if (pipe_reader := getattr(camera, "notifymeread", None)) and not pipe_reader.closed:
            pipe_reader.close()
            os.close(camera.notifyme_w)
        raise
    return camera


def _create_configuration(camera: Any, settings: CameraSettings) -> Any:
    width, height = camera.sensor_resolution
    size = compute_scaled_size(width, height, 2 * settings.size)
    frame_rate = max(_MIN_FRAME_RATE, settings.detection_fps)
    return camera.create_video_configuration(
        # picamera2's format names are reversed: RGB888 is blue, green, red.
        {"format": "RGB888", "size": size},
        buffer_count=3,
        controls={"FrameRate": frame_rate},
        sensor=_select_sensor_mode(camera.sensor_modes, size[0], frame_rate),
    )


def _select_sensor_mode(modes: list[dict[str, Any]], width: int, frame_rate: float) -> dict[str, Any]:
    """Return the smallest mode with the full field of view, preferring those that reach `frame_rate` and `width`.

    picamera2's own choice is the nearest size, which on a Camera Module 3 crops away 56% of the view.
    """
    # A USB camera has no sensor modes to choose from.
    raw_modes = [mode for mode in modes if "crop_limits" in mode]
    if not raw_modes:
        return {}
    areas = [mode["crop_limits"][2] * mode["crop_limits"][3] for mode in raw_modes]
    best = min(
        (mode for mode, area in zip(raw_modes, areas, strict=True) if area >= _MIN_FULL_VIEW_FRACTION * max(areas)),
        key=lambda mode: (mode["fps"] < frame_rate, mode["size"][0] < width, abs(mode["size"][0] - width)),
    )
    return {"output_size": best["size"], "bit_depth": best["bit_depth"]}


def _downscale_image(image: BgrImage, max_side: int) -> BgrImage:
    size = compute_scaled_size(image.shape[1], image.shape[0], max_side)
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)
