"""The sample rate, frame sizes and array type that all audio code shares."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Float32Array: TypeAlias = NDArray[np.float32]

SAMPLE_RATE_HZ = 16_000
FRAME_SAMPLES = 256
"""The hop between two spectrum frames."""
WINDOW_SAMPLES = 512
"""The FFT length."""
BIN_COUNT = WINDOW_SAMPLES // 2 + 1
FRAMES_PER_STEP = 16
STEP_SAMPLES = FRAMES_PER_STEP * FRAME_SAMPLES
"""Detectors give one score per label for each step."""
FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE_HZ
STEP_SECONDS = STEP_SAMPLES / SAMPLE_RATE_HZ
