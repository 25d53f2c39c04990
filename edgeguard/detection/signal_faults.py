"""Recognizes a dead input by its samples: dither, a repeating buffer, a pure tone, dropouts or full-scale noise.

The samples must be at the source's own rate, because resampling blurs both quantization steps and exact repetition.
"""

import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.health import HealthCode

PROBE_INTERVAL_SECONDS = 10
"""A healthy input has one second in this many analyzed. After a suspect second, every second is."""
CONFIRMATION_SECONDS = 30

_LSB = 2.0**-15
"""The step of 16-bit audio. Thresholds are in this unit at any bit depth."""
_MAX_DITHER_RANGE = 2.5 * _LSB
# An idle G.711 encoder stays within -8 to 8, and so does a live microphone in a quiet room.
_MAX_IDLE_CODEC_RANGE = 32 * _LSB
# Dithered 16-bit quantization has an RMS of 0.5 LSB. The best MEMS microphones have about 0.9 LSB of self-noise.
_MAX_MISSING_FLOOR_RMS = 0.6 * _LSB
_MIN_TONE_RMS = 10 ** (-55 / 20)
_MIN_OVERLOAD_RMS = 10 ** (-6 / 20)
# An overdriven sounder is as loud as garbage is, but its power is in harmonics rather than in the floor.
_MIN_OVERLOAD_FLOOR_RATIO = 0.25
_FLOOR_BAND_HZ = (100, 1000)
_DROPOUT_FRAMES_PER_SECOND = 64
_SEARCH_SAMPLE_COUNT = 256


class SignalFaultDetector:
    """Sets `fault` after CONFIRMATION_SECONDS consecutive suspect seconds, and clears it at the first normal one."""

    def __init__(self, rate_hz: int) -> None:
        self.fault: HealthCode | None = None
        self._rate_hz = rate_hz
        self._suspect_seconds = 0
        self._samples_to_skip = (PROBE_INTERVAL_SECONDS - 1) * rate_hz
        self._pieces: list[Float32Array] = []
        self._samples_to_collect = rate_hz

    def process_samples(self, samples: Float32Array) -> None:
        """Consume mono `samples`. The result does not depend on how the stream is split."""
        while len(samples) > self._samples_to_skip:
            end = self._samples_to_skip + self._samples_to_collect
            piece, samples = samples[self._samples_to_skip : end], samples[end:]
            self._pieces.append(piece)
            self._samples_to_skip = 0
            self._samples_to_collect -= len(piece)
            if not self._samples_to_collect:
                self._analyze_pieces()
        self._samples_to_skip -= len(samples)

    def _analyze_pieces(self) -> None:
        code = classify_signal(np.concatenate(self._pieces))
        self._pieces, self._samples_to_collect = [], self._rate_hz
        if code is None:
            self.fault, self._suspect_seconds = None, 0
            self._samples_to_skip = (PROBE_INTERVAL_SECONDS - 1) * self._rate_hz
            return
        self._suspect_seconds += 1
        if self._suspect_seconds == CONFIRMATION_SECONDS:
            self.fault = code


def classify_signal(samples: Float32Array) -> HealthCode | None:
    """Return the fault that exactly one second of mono `samples` resembles, if any.

    A constant signal gives None, because the health monitor recognizes digital silence by its level.
    """
    sample_range = float(samples.max() - samples.min())
    if sample_range == 0:
        return None
    if sample_range <= _MAX_DITHER_RANGE:
        return HealthCode.DITHER_ONLY
    if _has_dropouts(samples):
        return HealthCode.DROPOUTS
    rms, floor_rms = _measure_rms_and_floor(samples)
    if rms >= _MIN_OVERLOAD_RMS and floor_rms >= _MIN_OVERLOAD_FLOOR_RATIO * rms:
        return HealthCode.OVERLOADED
    if _is_repeating(samples):
        return HealthCode.REPEATING_BUFFER if sample_range > _MAX_IDLE_CODEC_RANGE else HealthCode.DITHER_ONLY
    if rms >= _MIN_TONE_RMS and floor_rms <= _MAX_MISSING_FLOOR_RMS:
        return HealthCode.NO_NOISE_FLOOR
    return None


def _has_dropouts(samples: Float32Array) -> bool:
    """Whether half of the frames are constant while the others are well above the quantization step."""
    frame_size = len(samples) // _DROPOUT_FRAMES_PER_SECOND
    ranges = np.ptp(samples[: frame_size * _DROPOUT_FRAMES_PER_SECOND].reshape(-1, frame_size), axis=1)
    varying = ranges[ranges > 0]
    return 0 < len(varying) <= len(ranges) / 2 and float(varying.mean()) > _MAX_IDLE_CODEC_RANGE


def _is_repeating(samples: Float32Array) -> bool:
    """Whether `samples` is exactly periodic, with a period of at most half its length."""
    half = len(samples) // 2
    # The needle starts at the largest value, so that it does not lie inside a constant run.
    start = int(samples[: half - _SEARCH_SAMPLE_COUNT].argmax())
    data, needle = samples.tobytes(), samples[start : start + _SEARCH_SAMPLE_COUNT].tobytes()
    period = (data.find(needle, (start + 1) * samples.itemsize) // samples.itemsize) - start
    return 0 < period <= half and np.array_equal(samples[period:], samples[:-period])


def _measure_rms_and_floor(samples: Float32Array) -> tuple[float, float]:
    """Return the RMS of the last half second, and that of white noise with the density found between its tones."""
    centered = samples[-(len(samples) // 2) :].astype(np.float64)
    centered -= centered.mean()
    # The sidelobes of a squared Hann window fall by 30 dB per octave, so that loud hum does not leak into the floor.
    window = np.hanning(len(centered)) ** 2
    low_bin, high_bin = (frequency_hz // 2 for frequency_hz in _FLOOR_BAND_HZ)
    power = np.abs(np.fft.rfft(centered * window)[low_bin:high_bin]) ** 2
    # The power of a noise bin is exponentially distributed: its lower quartile is ln(4/3) times its mean.
    floor_power = np.sort(power)[len(power) // 4] / np.log(4 / 3) / np.square(window).sum()
    return float(centered.std()), float(np.sqrt(floor_power))
