"""Validates the arrays that a caller passes in, and converts them to float32 (frames, channels)."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgeguard.audio_types import Float32Array

_FULL_SCALES_BY_INTEGER_TYPE = {"i1": 2**7, "u1": 2**7, "i2": 2**15, "i4": 2**31}
_MAX_FLOAT_PEAK = 10.0
"""Float audio may exceed full scale, but not by 20 dB. Such values are integers that were cast without scaling."""
_MAX_INT16_PEAK = 2**15
_MAX_FAINT_INT32_SAMPLES = 16_000
"""An int32 stream that starts with this many nonzero samples below -96 dBFS holds unscaled 16-bit values."""


class SampleConverter:
    """Converts the blocks of one stream. It raises ValueError for a block that has more than one interpretation."""

    def __init__(self, channel_count: int | None, full_scale: float | None) -> None:
        if channel_count is not None and not (isinstance(channel_count, int | np.integer) and channel_count >= 1):
            raise ValueError(f"channels is {channel_count!r}, but must be a positive integer.")
        if full_scale is not None and not 0 < full_scale < math.inf:
            raise ValueError(f"full_scale is {full_scale!r}, but must be a positive number.")
        self._channel_count, self._full_scale = channel_count, full_scale
        self._faint_sample_count, self._has_int32_range = 0, False

    def validate_block(self, samples: ArrayLike) -> NDArray[Any]:
        """Return `samples` as (frames, channels), without a copy."""
        if isinstance(samples, bytes | bytearray | str):
            raise TypeError(
                f"samples must be an array, but is a {type(samples).__name__}. "
                "For 16-bit PCM, pass np.frombuffer(data, np.int16). For a file, call scan_file."
            )
        array = np.asarray(samples)
        if array.dtype.kind not in "fiu":
            raise TypeError(f"samples has the dtype {array.dtype}, but must hold floats or integers.")
        if array.ndim not in (1, 2):
            raise ValueError(f"samples has the shape {array.shape}, but must be (frames,) or (frames, channels).")
        if not array.size:
            return array.reshape(0, 1)
        frames = array.reshape(len(array), -1)
        self._check_shape(array.shape, frames.shape[1])
        if self._full_scale is None:
            _check_scale(frames)
            self._check_int32_level(frames)
        self._channel_count = frames.shape[1]
        return frames

    def convert_frames(self, frames: NDArray[Any]) -> Float32Array:
        """Return a copy of the validated `frames`, with full scale at 1."""
        full_scale = self._full_scale or _FULL_SCALES_BY_INTEGER_TYPE.get(frames.dtype.str[1:], 1)
        converted: Float32Array = frames.astype(np.float32, order="C")
        if frames.dtype.kind == "u":
            converted -= np.float32(full_scale)
        converted /= np.float32(full_scale)
        return converted

    def _check_shape(self, shape: tuple[int, ...], channel_count: int) -> None:
        if self._channel_count is None and channel_count > shape[0]:
            raise ValueError(
                f"samples has the shape {shape}, with more channels than frames. If it is (channels, frames), "
                f"pass samples.T. Otherwise pass channels={channel_count}."
            )
        if self._channel_count not in (None, channel_count):
            hint = f" For interleaved samples, pass samples.reshape(-1, {self._channel_count})." * (len(shape) == 1)
            raise ValueError(f"samples has the shape {shape}, but must be (frames, {self._channel_count}).{hint}")

    def _check_int32_level(self, frames: NDArray[Any]) -> None:
        if frames.dtype.str[1:] != "i4" or self._has_int32_range:
            return
        if not -_MAX_INT16_PEAK <= frames.min() <= frames.max() < _MAX_INT16_PEAK:
            self._has_int32_range = True
        elif (count := self._faint_sample_count + int(np.count_nonzero(frames))) <= _MAX_FAINT_INT32_SAMPLES:
            self._faint_sample_count = count
        else:
            raise ValueError(
                "samples has the dtype int32, but only values in the range of int16. "
                "Pass full_scale: 32768 for 16-bit values, or 2**31 if the audio is that quiet."
            )


def _check_scale(frames: NDArray[Any]) -> None:
    type_code, hint = frames.dtype.str[1:], "Pass full_scale, such as 32768 for 16-bit values."
    if frames.dtype.kind != "f" and type_code not in _FULL_SCALES_BY_INTEGER_TYPE:
        raise ValueError(f"samples has the dtype {frames.dtype}, which has no standard full scale. {hint}")
    if frames.dtype.kind == "f" and not -_MAX_FLOAT_PEAK <= frames.min() <= frames.max() <= _MAX_FLOAT_PEAK:
        # NaNs and infinities are repaired later, as in a file.
        peak = float(np.abs(frames[np.isfinite(frames)]).max(initial=0))
        if peak > _MAX_FLOAT_PEAK:
            raise ValueError(f"samples has a peak of {peak:g}, but full scale for floats is 1. {hint}")
