"""Classifies a sound that has persisted for about 10 s."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgeguard.audio_types import FRAME_SECONDS, Float32Array
from edgeguard.detection.alarms.contours import match_contour
from edgeguard.detection.alarms.envelopes import compute_envelope, compute_rise, find_onset
from edgeguard.detection.alarms.periodicity import Periodicity, PitchTrack
from edgeguard.detection.alarms.rapid_pulses import fit_rapid_pulses
from edgeguard.detection.alarms.signals import Match, PulseSignal, Signal, SoundKind
from edgeguard.detection.alarms.spectrogram import COLUMN_HZ, count_frames, get_band
from edgeguard.detection.alarms.sweeps import has_wide_sweep
from edgeguard.detection.alarms.table import (
    PIEZO_PULSE_SIGNALS,
    UNLISTED_PIEZO_SIGNAL,
    UNLISTED_SWEEP_SIGNAL,
    is_piezo_frequency,
)
from edgeguard.detection.alarms.tones import Tone, measure_tone

_HOLD_SECONDS = 3.0
_HUM_ASSESSMENTS = 12
_HUM_INTERVAL = 8
_MIN_CORRELATION = 0.33
_MIN_PULSE_CORRELATION_RISE = 0.08
_MIN_DUTY_CYCLE = 1 / 3
_MIN_EXACT_CORRELATION = 0.65
_MAX_STEADY_JITTER_HZ = 5.0
_MAX_PULSED_JITTER_HZ = 12.0
_MAX_RHYTHM_SECONDS = 3.9
"""A longer period may be that of a looped recording, whatever it holds."""
_MAX_PLAUSIBLE_PERIOD_SECONDS = 4.7
_MIN_PURE_ALARM_HZ = 2350.0
"""Below this, a tone without overtones is an appliance, a reversing truck or a telephone."""
_REVERBERATION_SECONDS = 0.04
"""How much a typical room lengthens a pulse."""
_TRILL_EXCESS_SECONDS = 0.1
"""The same for a cricket's chirp, which also has gaps that are too short for the spectrogram to show."""


@dataclass(frozen=True)
class Assessment:
    match: Match | None = None
    kind: SoundKind = SoundKind.EXPLAINED


class _Repetition(NamedTuple):
    period_seconds: float
    correlation: float
    """At `period_seconds` and its multiples."""
    rhythm_correlation: float
    """The highest at any lag up to _MAX_RHYTHM_SECONDS."""


class PersistentSoundMatcher:
    """Skips the assessment of audio that does not repeat, and most assessments of an unchanging hum."""

    def __init__(self) -> None:
        self._hum_column: int | None = None
        self._hum_count = 0
        self._hum_assessment = Assessment()

    def assess_window(self, power: Float32Array, track: PitchTrack) -> Assessment:
        """Classify the spectrogram `power`, whose pitch track is `track`. Call it about once a second."""
        if not track.is_recurrent():
            self._hum_count = 0
            return _assess_irregular_sound(track)
        column = track.find_steady_column()
        is_same_hum = column is not None and self._hum_column is not None and abs(column - self._hum_column) <= 2
        self._hum_column, self._hum_count = column, self._hum_count + 1 if is_same_hum else 0
        if self._hum_count > _HUM_ASSESSMENTS and self._hum_count % _HUM_INTERVAL:
            return self._hum_assessment
        assessment = _assess_sound(power, track, is_steady=column is not None)
        self._hum_assessment = assessment
        if assessment.match:
            self._hum_count = 0
        return assessment


def _assess_irregular_sound(track: PitchTrack) -> Assessment:
    if track.has_brief_peaks():
        return Assessment(kind=SoundKind.SPARSE)
    # A whistle that never repeats is a kettle's or a bird's.
    return Assessment(kind=SoundKind.EXPLAINED if track.is_whistle() else SoundKind.UNKNOWN)


def _assess_sound(power: Float32Array, track: PitchTrack, is_steady: bool) -> Assessment:
    periodicity = Periodicity(power, track.reference_power)
    period, correlation = periodicity.find_fundamental_period()
    if periodicity.get_peak_height(math.inf) < _MIN_CORRELATION and not is_steady:
        return _assess_irregular_sound(track)
    strongest_hz = float(COLUMN_HZ[periodicity.spectrum.argmax()])
    if contour_signal := match_contour(periodicity):
        return Assessment(Match(contour_signal, strongest_hz, _HOLD_SECONDS))
    tone = measure_tone(power, track, periodicity)
    has_one_pitch = tone is not None and tone.jitter_hz <= 50 and tone.band_fraction >= 0.8
    if correlation >= 0.5 and period * FRAME_SECONDS >= 0.7 and not has_one_pitch:
        cycle, persistence = periodicity.fold_cycles(period)
        if persistence >= 0.6 and has_wide_sweep(cycle, period * FRAME_SECONDS):
            return Assessment(Match(UNLISTED_SWEEP_SIGNAL, strongest_hz, _HOLD_SECONDS))
    if tone is None:
        return Assessment(kind=SoundKind.SPARSE if track.has_brief_peaks() else SoundKind.UNKNOWN)
    repetition = _Repetition(period * FRAME_SECONDS, correlation, periodicity.get_peak_height(_MAX_RHYTHM_SECONDS))
    if _is_piezo_tone(tone):
        signal: Signal | None = _find_pulse_signal(power, tone, periodicity)
        if signal is None and _is_electronic(tone, repetition) and _get_duty_cycle(tone, repetition) >= _MIN_DUTY_CYCLE:
            signal = UNLISTED_PIEZO_SIGNAL
        if signal:
            return Assessment(Match(signal, tone.frequency_hz, _HOLD_SECONDS) if signal.label else None)
    return Assessment(kind=_classify_tone(tone, repetition))


def _is_piezo_tone(tone: Tone) -> bool:
    is_clear = tone.band_fraction >= 0.65 or (tone.band_fraction >= 0.3 and tone.prominence_db >= 25)
    return is_clear and not tone.is_overtone and is_piezo_frequency(tone.frequency_hz)


def _get_duty_cycle(tone: Tone, repetition: _Repetition) -> float:
    """Return the duty cycle without the reverberation, which matters for short pulses with long pauses."""
    if repetition.period_seconds < 0.3:
        return tone.duty_cycle
    excess_seconds = _TRILL_EXCESS_SECONDS if tone.has_sidebands else _REVERBERATION_SECONDS
    return tone.duty_cycle * (1 - excess_seconds / max(tone.pulse_seconds, excess_seconds))


def _is_electronic(tone: Tone, repetition: _Repetition) -> bool:
    """Return whether `tone` has an oscillator's precision, as a cricket, a bird, a kettle or a wind chime does not."""
    if repetition.correlation >= _MIN_EXACT_CORRELATION and repetition.period_seconds <= _MAX_RHYTHM_SECONDS:
        return True
    if tone.jitter_hz <= _MAX_STEADY_JITTER_HZ and tone.prominence_db >= 10:
        return repetition.correlation >= 0.35 or tone.duty_cycle >= 0.85
    # A second alarm, or a microphone that moves, makes both the pitch and the rhythm less exact.
    is_pure = tone.prominence_db >= 28 and tone.band_fraction >= 0.9
    if tone.has_pauses and tone.jitter_hz <= 22:
        return is_pure and repetition.rhythm_correlation >= 0.4
    # A whistle that drifts correlates with itself by chance, up to about 0.65.
    return is_pure and repetition.rhythm_correlation >= 0.7 and (tone.jitter_hz <= 22 or tone.duty_cycle >= 0.7)


def _classify_tone(tone: Tone, repetition: _Repetition) -> SoundKind:
    if tone.frequency_hz < _MIN_PURE_ALARM_HZ and tone.band_fraction >= 0.93:
        return SoundKind.EXPLAINED
    duty_cycle = _get_duty_cycle(tone, repetition)
    # No cricket is this exact, and no alarm clock's pulse is this long.
    if repetition.correlation >= 0.85 and tone.duty_cycle >= 0.45 and tone.pulse_seconds >= 0.15:
        return SoundKind.REGULAR
    if duty_cycle < _MIN_DUTY_CYCLE and tone.pulse_seconds < 0.25:
        # Short pulses about once a second are a cricket's, an alarm clock's or a monitor's.
        if 0 < repetition.period_seconds <= 1.3:
            return SoundKind.EXPLAINED
        return SoundKind.SPARSE if duty_cycle < 0.16 else SoundKind.UNKNOWN
    if duty_cycle < 0.25:
        return SoundKind.SPARSE
    is_exact = repetition.correlation >= _MIN_EXACT_CORRELATION
    # Long pulses with pauses are neither a cricket's nor a kettle's, even in a looped recording.
    has_rhythm = repetition.rhythm_correlation >= 0.55 or (tone.pulse_seconds >= 0.33 and duty_cycle <= 0.7)
    is_periodic = is_exact and (has_rhythm or repetition.period_seconds <= _MAX_PLAUSIBLE_PERIOD_SECONDS)
    if is_periodic or _is_electronic(tone, repetition):
        return SoundKind.REGULAR
    # Another sound, or a changing level, hides the rhythm of an alarm's pulses, but not their length or their pitch.
    if tone.has_pauses and tone.pulse_seconds >= 0.25:
        return SoundKind.REGULAR if tone.jitter_hz <= _MAX_PULSED_JITTER_HZ else SoundKind.UNKNOWN
    # A clear tone without an oscillator's precision is a cricket's, a kettle's or a wind chime's.
    is_natural = tone.band_fraction >= 0.6 and tone.prominence_db >= 12 and not is_exact
    # An exact copy of short chirps is a looped recording of crickets or birds.
    is_looped_chirping = is_exact and tone.pulse_seconds < 0.2
    return SoundKind.EXPLAINED if is_natural or is_looped_chirping else SoundKind.UNKNOWN


def _find_pulse_signal(power: Float32Array, tone: Tone, periodicity: Periodicity) -> PulseSignal | None:
    """Return the first entry of PIEZO_PULSE_SIGNALS whose rhythm `tone` has, if any."""
    band_power = power[:, get_band(tone.column, 2)].sum(axis=1)
    min_correlation = max(0.6, 0.85 * periodicity.get_peak_height(_MAX_RHYTHM_SECONDS))
    for signal in PIEZO_PULSE_SIGNALS:
        for period, correlation in periodicity.find_periods(signal.cycle_seconds, min_correlation):
            if periodicity.has_shorter_period(period, correlation):
                continue
            frames = np.arange(round(period)) + period * np.arange(int((len(power) - 1) / period))[:, None]
            cycle = np.interp(len(power) - 1 - frames[:, ::-1], np.arange(len(power)), band_power).mean(axis=0)
            level_db = compute_envelope(np.tile(cycle.astype(np.float32), 3))
            rise_db = compute_rise(level_db, count_frames(signal.cycle_seconds[0] / 2))
            fit = fit_rapid_pulses(level_db, signal, find_onset(rise_db, len(cycle), 2 * len(cycle)))
            if fit is None or period < (signal.pulse_count + 0.5) * fit.interval_frames:
                continue
            # One long pulse may flutter in a room. Separate pulses make a peak in the autocorrelation.
            before, peak = periodicity.correlation[[round(0.7 * fit.interval_frames), round(fit.interval_frames)]]
            if peak > before + _MIN_PULSE_CORRELATION_RISE or signal.label is None:
                return signal
    return None
