"""The frequency range that the alarm detector analyzes, and array functions that its modules share."""

from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from edgeguard.audio_types import FRAME_SECONDS, SAMPLE_RATE_HZ, WINDOW_SAMPLES, Float32Array

BIN_HZ = SAMPLE_RATE_HZ / WINDOW_SAMPLES
BINS = slice(10, 138)
"""310 Hz to 4.3 kHz. Hum and rumble lie below, and 8 kHz audio has nothing above."""
COLUMN_COUNT = BINS.stop - BINS.start
COLUMN_HZ = (np.arange(BINS.start, BINS.stop) * BIN_HZ).astype(np.float32)
PRE_EMPHASIS = COLUMN_HZ / np.float32(1000)
"""A power gain of 3 dB per octave. Speech, music and noise are strongest at low frequencies, and alarms are not."""
HARMONICS = np.arange(1, 10, dtype=np.float32)
MIN_POWER = np.float32(1e-20)

# Reflected at the edges, so that a peak there is not its own background.
_NEIGHBORS = np.pad(np.arange(COLUMN_COUNT), 14, "reflect")[np.add.outer(np.arange(COLUMN_COUNT), np.arange(0, 29, 2))]
_MEDIAN_RANK = 6
_Scalar = TypeVar("_Scalar", bound=np.generic)


class RowBuffer(Generic[_Scalar]):
    """The latest rows of a stream in one contiguous array. Rows before the start of the stream are zeros."""

    def __init__(self, history_rows: int, max_new_rows: int, row_shape: tuple[int, ...], dtype: type[_Scalar]) -> None:
        self._rows: NDArray[_Scalar] = np.zeros((history_rows + max_new_rows, *row_shape), dtype)
        self._history_rows = self._end = history_rows

    def append_rows(self, rows: NDArray[_Scalar]) -> NDArray[_Scalar]:
        """Return a view of the previous `history_rows` rows followed by `rows`. It is valid until the next call."""
        if self._end + len(rows) > len(self._rows):
            self._rows[: self._history_rows] = self._rows[self._end - self._history_rows : self._end]
            self._end = self._history_rows
        start, self._end = self._end, self._end + len(rows)
        self._rows[start : self._end] = rows
        return self._rows[start - self._history_rows : self._end]


def count_frames(seconds: float) -> int:
    return round(seconds / FRAME_SECONDS)


def convert_to_db(power: Float32Array) -> Float32Array:
    return np.asarray(10 * np.log10(power + MIN_POWER), np.float32)


def compute_quantile(values: Float32Array, fraction: float) -> float:
    """Return the nearest-rank quantile. `np.quantile` and `np.median` import `numpy.ma`, which takes 1.7 MB."""
    rank = round(fraction * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


def compute_cosine(first: Float32Array, second: Float32Array) -> float:
    """Return the cosine similarity of two arrays of one shape, or 0 if either is all zeros."""
    norms = (float(np.vdot(first, first)) * float(np.vdot(second, second))) ** 0.5
    return float(np.vdot(first, second)) / norms if norms else 0.0


def measure_runs(flags: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return the length of each run of True in `flags`."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[1::2] - edges[::2]


def get_columns(frequency_hz: Float32Array) -> NDArray[np.intp]:
    """Return the column of each frequency, or COLUMN_COUNT if it has none."""
    columns = np.rint(frequency_hz / BIN_HZ).astype(np.intp) - BINS.start
    return np.where((columns >= 0) & (columns < COLUMN_COUNT), columns, COLUMN_COUNT)


def get_band(column: int, radius: int) -> slice:
    """Return the columns within `radius` of `column`."""
    return slice(max(column - radius, 0), column + radius + 1)


def measure_prominence(power: Float32Array, columns: NDArray[np.intp]) -> Float32Array:
    """Return how many dB each row of `power` is higher at its entry of `columns` than the median within 440 Hz."""
    rows = np.arange(len(power))
    background = np.partition(power[rows[:, None], _NEIGHBORS[columns]], _MEDIAN_RANK, axis=1)[:, _MEDIAN_RANK]
    return convert_to_db(power[rows, columns]) - convert_to_db(background)


def find_peaks(spectrum: Float32Array, min_prominence_db: float, min_power: float) -> NDArray[np.bool_]:
    """Return, for each column of `spectrum`, whether it belongs to a peak with at least this prominence and power."""
    background = np.partition(spectrum[_NEIGHBORS], _MEDIAN_RANK, axis=1)[:, _MEDIAN_RANK]
    return np.asarray(spectrum >= np.maximum(background * 10 ** (min_prominence_db / 10), min_power))


def measure_tonality(power: Float32Array, columns: NDArray[np.intp]) -> float:
    """Return the median prominence in dB of the strongest of `columns`, over the louder half of the frames."""
    selected = power[:, columns]
    frames = np.argsort(selected.max(axis=1), kind="stable")[len(power) // 2 :]
    return compute_quantile(measure_prominence(power[frames], columns[selected[frames].argmax(axis=1)]), 0.5)


def find_strong_columns(spectrum: Float32Array) -> NDArray[np.intp]:
    """Return the columns within 15 dB of the strongest."""
    return np.flatnonzero(spectrum >= spectrum.max() / 30)
