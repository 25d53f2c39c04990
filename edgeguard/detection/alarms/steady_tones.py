"""Compares the recent audio with the known signals that hold one pitch, or alternate between two."""

import numpy as np
from numpy.typing import NDArray

from edgeguard.audio_types import Float32Array
from edgeguard.detection.alarms.periodicity import Periodicity
from edgeguard.detection.alarms.spectrogram import HARMONICS, compute_cosine, compute_quantile, find_peaks, get_columns

_MIN_PROMINENCE_DB = 9.0
_MIN_POWER_RATIO = 1e-3
_MIN_OVERTONE_FREQUENCY_HZ = 2000.0
"""Above this, a tone's overtones are outside the spectrogram."""
_MAX_ALTERNATION_COSINE = 0.3
_MIN_LEVEL_RATIO = 0.5
"""Of amplitudes. Two equally loud sounders that beat have 0.55."""


def find_harmonics(spectrum: Float32Array, fundamentals_hz: Float32Array) -> NDArray[np.bool_]:
    """Return (`fundamentals_hz`, HARMONICS): which harmonics are peaks of `spectrum`."""
    is_peak = np.append(find_peaks(spectrum, _MIN_PROMINENCE_DB, float(spectrum.max()) * _MIN_POWER_RATIO), False)
    return np.asarray(is_peak[get_columns(fundamentals_hz[:, None] * HARMONICS)])


def is_sounder_tone(spectrum: Float32Array, fundamentals_hz: Float32Array) -> NDArray[np.bool_]:
    """Return, for each fundamental, whether it is present with overtones. A test tone or a busy tone has none."""
    harmonics = find_harmonics(spectrum, fundamentals_hz)
    has_overtone = harmonics[:, 1:3].any(axis=1) | (fundamentals_hz > _MIN_OVERTONE_FREQUENCY_HZ)
    # A room's null may remove any one harmonic.
    return np.asarray((harmonics[:, 0] & has_overtone) | (harmonics[:, :7].sum(axis=1) >= 3))


def has_lower_fundamental(spectrum: Float32Array, fundamentals_hz: Float32Array) -> bool:
    """Return whether any of `fundamentals_hz` is only an even harmonic, such as that of a wind instrument's note."""
    return bool(find_harmonics(spectrum, fundamentals_hz / 2)[:, :3].all(axis=1).any())


def is_continuous(periodicity: Periodicity) -> bool:
    """Return whether the strongest column has sounded throughout, at one level. A musical note swells and fades."""
    amplitude = periodicity.amplitude[:, periodicity.spectrum.argmax()]
    has_one_level = compute_quantile(amplitude, 0.35) >= _MIN_LEVEL_RATIO * compute_quantile(amplitude, 0.8)
    is_present = np.mean(amplitude > amplitude.mean() / 4) >= 0.75 and amplitude[:16].mean() > amplitude.mean() / 3
    return bool(has_one_level and is_present)


def has_alternating_tones(cycle: Float32Array, first_hz: Float32Array, second_hz: Float32Array) -> bool:
    """Return whether `cycle` alternates between a frequency of `first_hz` and the one at that index of `second_hz`.

    Reverberation blurs the times of the changes, but two pitches and a period are specific enough.
    """
    spectrum = (cycle**2).mean(axis=0)
    candidates = np.flatnonzero(is_sounder_tone(spectrum, first_hz) & is_sounder_tone(spectrum, second_hz))
    if not len(candidates):
        return False
    index = candidates[len(candidates) // 2]
    changes = cycle - cycle.mean(axis=0)
    first_columns, second_columns = (get_columns(hz[index] * HARMONICS[:5]).tolist() for hz in (first_hz, second_hz))
    is_present = np.append(spectrum >= spectrum.max() * _MIN_POWER_RATIO, False)
    return any(
        compute_cosine(changes[:, first], changes[:, second]) <= _MAX_ALTERNATION_COSINE
        for first, second in zip(first_columns, second_columns, strict=True)
        if is_present[first] and is_present[second]
    )
