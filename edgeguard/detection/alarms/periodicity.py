"""Finds out whether the recent audio repeats, with what period, and what one cycle looks like."""

import numpy as np
from numpy.typing import NDArray

from edgeguard.audio_types import FRAME_SECONDS, Float32Array
from edgeguard.detection.alarms.signals import Range
from edgeguard.detection.alarms.spectrogram import COLUMN_HZ, compute_quantile, count_frames

PERSISTENT_FRAMES = count_frames(9.7)
"""An appliance stops sooner than this, and an alarm does not."""

_MIN_LAG = 4
_MAX_LAG = count_frames(6.5)
_MIN_PEAK_HEIGHT = 0.25
_EQUAL_HEIGHT_RATIO = 0.87
_MIN_TONAL_FRACTION = 0.1
_MIN_PURE_FRACTION = 0.25
_MIN_WHISTLE_COLUMN = int(np.searchsorted(COLUMN_HZ, 1700))
_PROBE_COUNT = 40
_PROBE_LAG_COUNT = _MAX_LAG - count_frames(2.0)
"""Any shorter period has a multiple among these lags."""
_MIN_STEADY_FRACTION = 0.6
_MIN_RECURRENCE = 0.4
_FFT_FRAMES = 1024
"""At least PERSISTENT_FRAMES + _MAX_LAG, so that the correlation does not wrap around."""
_CORRELATED_COLUMNS = 40
_MAX_PHASE_COUNT = 160


class PitchTrack:
    """The strongest column of each frame."""

    def __init__(self, columns: NDArray[np.uint8], peak_power: Float32Array, total_power: Float32Array) -> None:
        self.columns, self.peak_power = columns, peak_power
        self._total_power = total_power
        self.reference_power = compute_quantile(peak_power, 0.88)
        """The power of a signal that sounds for at least an eighth of the time."""
        self.is_tonal = (peak_power > self.reference_power / 40) & (peak_power > _MIN_TONAL_FRACTION * total_power)

    def is_recurrent(self) -> bool:
        """Return whether recent pitches also occurred one fixed lag earlier. This cheap test dismisses most audio."""
        frames = np.flatnonzero(self.is_tonal)
        if self.is_sparse() or frames[-1] - frames[0] < PERSISTENT_FRAMES:
            return False
        frames = frames[frames >= _MAX_LAG]
        if len(frames) < _PROBE_COUNT // 2:
            return False
        probes = frames[:: len(frames) // _PROBE_COUNT + 1]
        columns = np.where(self.is_tonal, self.columns, np.uint8(200))
        # Row i is the pitch track at each lag before frame i + _MAX_LAG.
        earlier = np.ndarray((len(columns) - _MAX_LAG, _PROBE_LAG_COUNT), np.uint8, columns, strides=(1, 1))
        # The subtraction wraps around, so one comparison tests for a difference of -1, 0 or 1.
        is_equal = earlier[probes - _MAX_LAG] - (columns[probes, None] - np.uint8(1)) <= 2
        return bool(is_equal.sum(axis=0, dtype=np.uint8).max() >= _MIN_RECURRENCE * len(probes))

    def is_sparse(self) -> bool:
        """Return whether a tone sounds for less than an eighth of the time."""
        return bool(np.count_nonzero(self.is_tonal) < len(self.columns) // 8)

    def has_brief_peaks(self) -> bool:
        """Return whether the loudest sound lasts for less than an eighth of the time, over any background."""
        return compute_quantile(self.peak_power, 0.98) > (4 if self.is_sparse() else 30) * self.reference_power

    def is_whistle(self) -> bool:
        """Return whether a high pure tone sounds most of the time, at any pitches."""
        is_pure = self.is_tonal & (self.peak_power > _MIN_PURE_FRACTION * self._total_power)
        return bool(np.count_nonzero(is_pure & (self.columns >= _MIN_WHISTLE_COLUMN)) > len(self.columns) // 2)

    def find_steady_column(self) -> int | None:
        """Return the column near which most tonal frames have their peak, if there is one."""
        counts = np.convolve(np.bincount(self.columns[self.is_tonal], minlength=3), [1, 1, 1], "same")
        column = int(counts.argmax())
        return column if counts[column] >= _MIN_STEADY_FRACTION * np.count_nonzero(self.is_tonal) else None


class Periodicity:
    """The autocorrelation of the last PERSISTENT_FRAMES of a spectrogram."""

    def __init__(self, power: Float32Array, reference_power: float) -> None:
        power = power[-PERSISTENT_FRAMES:]
        # The limit keeps a door's slam from outweighing the signal.
        self.amplitude = np.sqrt(np.minimum(power / np.float32(reference_power), np.float32(3)))
        mean = self.amplitude.mean(axis=0)
        self.spectrum: Float32Array = np.einsum("ij,ij->j", self.amplitude, self.amplitude) / len(power)
        """The mean power of each column."""
        variance = self.spectrum - mean**2
        columns = np.argsort(variance, kind="stable")[-_CORRELATED_COLUMNS:]
        columns = columns[variance[columns] >= variance.max() / 100]
        transform = np.fft.rfft(self.amplitude.T[columns] - mean[columns, None], _FFT_FRAMES, norm="forward")
        products = np.fft.irfft((np.abs(transform) ** 2).sum(axis=0))[: _MAX_LAG + 2]
        products /= len(power) - np.arange(len(products))
        self.correlation: Float32Array = products / (products[0] + np.float32(1e-30))
        """By lag in frames, from -1 to about 1."""
        before, inner, after = (self.correlation[_MIN_LAG + shift : _MAX_LAG + shift] for shift in (-1, 0, 1))
        is_peak = (inner > before) & (inner >= after) & (inner > _MIN_PEAK_HEIGHT)
        peaks = zip((_MIN_LAG + np.flatnonzero(is_peak)).tolist(), inner[is_peak].tolist(), strict=True)
        self._peaks: list[tuple[int, float]] = sorted(peaks, key=lambda peak: -peak[1])

    def find_periods(self, limits_seconds: Range, min_correlation: float) -> list[tuple[float, float]]:
        """Return (period in frames, correlation) of the two highest peaks within `limits_seconds`."""
        min_lag, max_lag = (seconds / FRAME_SECONDS for seconds in limits_seconds)
        lags = [
            lag for lag, height in self._peaks if min_lag - 0.5 <= lag <= max_lag + 0.5 and height >= min_correlation
        ]
        return [pair for pair in map(self._refine_period, lags[:2]) if pair[1] >= min_correlation]

    def get_peak_height(self, max_lag_seconds: float) -> float:
        """Return the correlation at the highest peak up to `max_lag_seconds`, or 0 if there is none."""
        return next((height for lag, height in self._peaks if lag * FRAME_SECONDS <= max_lag_seconds), 0.0)

    def has_shorter_period(self, period: float, correlation: float) -> bool:
        """Return whether `period`, which has `correlation`, is only a multiple of the true period."""
        limits_seconds = (_MIN_LAG * FRAME_SECONDS, 0.7 * period * FRAME_SECONDS)
        return bool(self.find_periods(limits_seconds, _EQUAL_HEIGHT_RATIO * correlation))

    def find_fundamental_period(self) -> tuple[float, float]:
        """Return (period in frames, correlation) of the first peak that is nearly as high as the highest, or zeros."""
        if not self._peaks:
            return 0.0, 0.0
        min_height = _EQUAL_HEIGHT_RATIO * self._peaks[0][1]
        return self._refine_period(min(lag for lag, height in self._peaks if height >= min_height))

    def _refine_period(self, lag: int) -> tuple[float, float]:
        """Follow the peak at `lag` to its multiples, which give the period more precisely and show that it is exact."""
        period, multiple, heights = float(lag), 1, []
        while (center := round(period * multiple)) < len(self.correlation) - 2:
            peak = center - 1 + int(self.correlation[center - 1 : center + 2].argmax())
            before, height, after = self.correlation[peak - 1 : peak + 2].tolist()
            curvature = 2 * height - before - after
            offset = min(max((after - before) / (2 * curvature), -0.5), 0.5) if curvature > 0 else 0.0
            period, multiple = (peak + offset) / multiple, multiple * 2
            heights.append(height)
        return period, sum(heights) / len(heights) if heights else float(self.correlation[lag])

    def fold_cycles(self, period: float) -> tuple[Float32Array, float]:
        """Return the mean cycle as (phases, columns) of amplitude, and its persistence.

        The persistence is the least that the cycle is present in any third of the audio, from 0 to 1.
        """
        phase_count = min(round(period), _MAX_PHASE_COUNT)
        amplitude = self.amplitude
        positions = np.arange(int(len(amplitude) / period + 1) * phase_count) * (period / phase_count)
        frames = np.rint(positions).astype(np.intp).reshape(-1, phase_count)
        is_valid = frames < len(amplitude)
        cycles = amplitude[np.minimum(frames, len(amplitude) - 1)] * is_valid[:, :, None]
        cycle = cycles.sum(axis=0) / is_valid.sum(axis=0, dtype=np.float32)[:, None]
        actual = np.einsum("cpf,pf->cp", cycles, cycle)[is_valid]
        expected = np.broadcast_to(np.einsum("pf,pf->p", cycle, cycle), frames.shape)[is_valid]
        starts = [0, len(actual) // 3, 2 * len(actual) // 3]
        slack = 0.02 * expected.sum() + 1e-20
        return cycle, float(
            ((np.add.reduceat(actual, starts) + slack) / (np.add.reduceat(expected, starts) + slack)).min()
        )
