"""A Camera Module 3, with the behavior and the failures of picamera2 0.3.38."""

import os

import numpy as np

FULL_CROP = (0, 0, 4608, 2592)
MODULE_3_MODES = [
    {"size": (1536, 864), "bit_depth": 10, "fps": 120.13, "crop_limits": (768, 432, 3072, 1728)},
    {"size": (2304, 1296), "bit_depth": 10, "fps": 56.03, "crop_limits": FULL_CROP},
    {"size": (4608, 2592), "bit_depth": 10, "fps": 14.35, "crop_limits": FULL_CROP},
]


class FakePicamera2:
    image = None
    """In blue, green, red."""
    fault = None
    is_acquired = False
    selected_mode = None
    sensor_modes = MODULE_3_MODES
    sensor_resolution = (4608, 2592)

    @classmethod
    def global_camera_info(cls):
        return [] if cls.fault == "absent" else [{"Num": 0}]

    def __init__(self, camera_num=0):
        read_descriptor, self.notifyme_w = os.pipe()
        self.notifymeread = os.fdopen(read_descriptor, "rb")
        self._format, self._is_started, self._has_pending_job = None, False, False
        self.is_open = False
        if self.fault == "busy" or self.is_acquired:
            raise RuntimeError("Camera __init__ sequence did not complete.")
        self.is_open = type(self).is_acquired = True
        if self.fault == "no dma heap":
            raise RuntimeError("Could not open any dmaHeap device")

    def create_video_configuration(self, main, *, buffer_count=6, controls=None, sensor=None):
        return {"main": {"format": "XBGR8888"} | main, "sensor": sensor or {}}

    def configure(self, configuration):
        self._format = configuration["main"]["format"]
        width = configuration["sensor"].get("output_size", configuration["main"]["size"])[0]
        type(self).selected_mode = min(self.sensor_modes, key=lambda mode: abs(mode.get("size", [0])[0] - width))

    def start(self):
        self._is_started = True

    def capture_array(self, name="main", wait=None):
        assert self._is_started and wait, "this would block forever"
        if self.fault == "loose cable":
            self._has_pending_job = True
            raise TimeoutError
        if self._format == "RGB888":
            return self.image
        padding = [np.zeros_like(self.image[..., :1])] if self._format == "XBGR8888" else []
        return np.dstack([self.image[..., ::-1], *padding])

    def cancel_all_and_flush(self):
        self._has_pending_job = False

    def close(self):
        assert not self._has_pending_job, "this would block forever"
        if not self.is_open:
            return
        self.is_open = type(self).is_acquired = False
        self.notifymeread.close()
        os.close(self.notifyme_w)
        if self.fault == "no dma heap":
            raise RuntimeError("Could not open any dmaHeap device")
