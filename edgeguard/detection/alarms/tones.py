"""Measures the strongest tone of the recent audio, for the rules about signals that the table lacks."""

from dataclasses import dataclass

import numpy as np

from edgeguard.audio_types import FRAME_SECONDS, Float32Array
from edgeguard.detection.alarms.periodicity import PERSISTENT_FRAMES, Periodicity, PitchTrack
from edgeguard.detection.alarms.spectrogram import (
    BIN_HZ,
    BINS,
    COLUMN_COUNT,
    COLUMN_HZ,
    compute_quantile,
    convert_to_db,
    count_frames,
    find_peaks,
    get_band,
    measure_prominence,
    measure_runs,
)
from edgeguard.detection.alarms.table import PIEZO_BAND_HZ

_BAND_RADIUS = 10
_PIEZO_COLUMNS = slice(*np.searchsorted(COLUMN_HZ, PIEZO_BAND_HZ).tolist())
_MIN_PIEZO_FRACTION = 0.85
_MAX_PAUSE_FRAMES = count_frames(3.2)
_MAX_DUTY_CYCLE_RATIO = 3
_SUBHARMONIC_RATIOS = np.array([1 / 2, 1 / 3, 2 / 3, 1 / 4, 3 / 4, 1 / 5, 3 / 5])


@dataclass(frozen=True)
class Tone:
    column: int
    frequency_hz: float
    duty_cycle: float
    """The fraction of the time for which it is within 8 dB of its usual peak level."""
    pulse_seconds: float
    """The length of the pulse that holds a typical sounding frame."""
    has_pauses: bool
    """Whether it falls by 16 dB for a fifth of the time. A room modulates a kettle's whistle by less."""
    jitter_hz: float
    """The interquartile range of its frequency."""
    prominence_db: float
    """Its level in the mean spectrum, relative to the neighboring frequencies."""
    band_fraction: float
    """Its fraction of the mean power, including anything within 300 Hz."""
    has_sidebands: bool
    """Whether a trill or a warble spreads its power by 100 Hz or more."""
    is_overtone: bool
    """Whether the mean spectrum has a lower harmonic of the same fundamental, or a bell's strong lower partial."""


def measure_tone(power: Float32Array, track: PitchTrack, periodicity: Periodicity) -> Tone | None:
    """Return the strongest tone of the spectrogram `power`, or None if it has not persisted."""
    spectrum = periodicity.spectrum
    column = int(spectrum.argmax())
    band = get_band(column, _BAND_RADIUS)
    # A sounder may sweep over the whole piezo band.
    if spectrum[_PIEZO_COLUMNS].sum() >= _MIN_PIEZO_FRACTION * spectrum.sum():
        band = slice(min(band.start, _PIEZO_COLUMNS.start), max(band.stop, _PIEZO_COLUMNS.stop))
    band_power = power[:, band].sum(axis=1)
    # The second term applies to brief beeps, whose 88th percentile is in the pauses.
    reference_power = max(compute_quantile(band_power, 0.88), compute_quantile(band_power, 0.98) / 4)
    is_dominant = track.is_tonal & (track.columns >= band.start) & (track.columns < band.stop)
    frames = np.flatnonzero(is_dominant & (band_power > reference_power / 20))
    if len(frames) < len(power) // 10 or frames[-1] - frames[0] < PERSISTENT_FRAMES:
        return None
    if np.diff(frames).max() > _MAX_PAUSE_FRAMES:
        return None
    is_on = band_power[frames[0] :] > reference_power / 6.3
    # Brief beeps that are followed by a few seconds of another tone are not one persistent sound.
    middle = len(is_on) // 2
    if _MAX_DUTY_CYCLE_RATIO * is_on[:middle].mean() < is_on[middle:].mean():
        return None
    lengths = measure_runs(is_on)
    loud_frames = frames[band_power[frames] > reference_power / 4]
    if not len(loud_frames):
        return None
    frequencies_hz = _interpolate_frequencies(power[loud_frames], track.columns[loud_frames])
    frequency_hz = compute_quantile(frequencies_hz, 0.5)
    return Tone(
        column,
        frequency_hz,
        duty_cycle=float(is_on.mean()),
        pulse_seconds=compute_quantile(np.repeat(lengths, lengths).astype(np.float32), 0.5) * FRAME_SECONDS,
        has_pauses=compute_quantile(band_power[frames[0] :], 0.2) < reference_power / 40,
        jitter_hz=compute_quantile(frequencies_hz, 0.75) - compute_quantile(frequencies_hz, 0.25),
        prominence_db=float(measure_prominence(spectrum[None], np.array([column]))[0]),
        band_fraction=float(spectrum[band].sum() / spectrum.sum()),
        has_sidebands=bool(spectrum[get_band(column, 5)].sum() > 1.03 * spectrum[get_band(column, 2)].sum()),
        is_overtone=_is_overtone(spectrum, column),
    )


def _interpolate_frequencies(power: Float32Array, columns: np.ndarray) -> Float32Array:
    """Return the frequency of the peak at `columns` in each frame, from a parabola through three levels."""
    columns = columns.clip(1, COLUMN_COUNT - 2)
    below, peak, above = convert_to_db(power[np.arange(len(power)), columns + np.array([[-1], [0], [1]])])
    offsets = (above - below) / np.maximum(2 * (2 * peak - above - below), 1e-3)
    return np.asarray(COLUMN_HZ[columns] + BIN_HZ * offsets.clip(-0.5, 0.5), np.float32)


def _is_overtone(spectrum: Float32Array, column: int) -> bool:
    columns = np.rint((column + BINS.start) * _SUBHARMONIC_RATIOS).astype(np.intp) - BINS.start
    is_peak = find_peaks(spectrum, min_prominence_db=12, min_power=float(spectrum[column]) / 200)
    is_strong_peak = is_peak & (spectrum >= spectrum[column] / 12)
    return bool(is_peak[columns[columns >= 0]].any() or is_strong_peak[: 2 * column // 3].any())
