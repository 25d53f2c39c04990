"""Recognizes the distinctive pulse signals, such as T3 and T4, in their second cycle, and low-battery chirps."""

from collections import deque
from collections.abc import Iterator

from edgeguard.audio_types import FRAMES_PER_STEP, STEP_SECONDS, Float32Array
from edgeguard.detection.alarms import rapid_pulses, slow_pulses
from edgeguard.detection.alarms.chirps import ChirpMatcher
from edgeguard.detection.alarms.onsets import Onset, find_common_spectrum, measure_overlap
from edgeguard.detection.alarms.signals import Match, PulseSignal, is_in_range
from edgeguard.detection.alarms.spectrogram import COLUMN_HZ, compute_quantile, get_band
from edgeguard.detection.alarms.table import DISTINCTIVE_PULSE_SIGNALS, is_piezo_frequency

_SLOW_INTERVAL_SECONDS = 0.7
_SLOW_SIGNALS = [signal for signal in DISTINCTIVE_PULSE_SIGNALS if signal.interval_seconds[0] >= _SLOW_INTERVAL_SECONDS]
_RAPID_SIGNALS = [signal for signal in DISTINCTIVE_PULSE_SIGNALS if signal not in _SLOW_SIGNALS]
# The steps after an onset's own that hold the rest of one slow pulse, or of a burst.
_SLOW_DELAY_STEPS = 3
_RAPID_DELAY_STEPS = 4
_MIN_OVERLAP = 0.35
_MIN_COPY_OVERLAP = 0.7
_HOLD_MARGIN_SECONDS = 0.8
_MIN_NON_PIEZO_POWER_RATIO = 12.0


class PulseGroupMatcher:
    """Pairs each onset with a similar one a cycle earlier, and only then measures the pulses."""

    def __init__(self) -> None:
        self._candidates: dict[int, Onset] = {}
        self._onsets: deque[Onset] = deque(maxlen=32)
        self._bursts: deque[tuple[PulseSignal, Onset]] = deque(maxlen=32)
        self._chirps = ChirpMatcher()

    def match_step(self, step_index: int, new_onset: Onset | None, power: Float32Array) -> list[Match]:
        """Process one step. `power` is the spectrogram up to the end of step `step_index`."""
        if new_onset:
            self._candidates[new_onset.step_index] = new_onset
        if not self._candidates:
            return []
        matches: list[Match] = []
        previous = self._onsets[-1] if self._onsets else None
        if onset := self._select_onset(step_index - _SLOW_DELAY_STEPS):
            self._onsets.append(onset)
            matches += self._match_slow_signals(onset, power)
        self._candidates.pop(step_index - _RAPID_DELAY_STEPS, None)
        if previous and previous.step_index == step_index - _RAPID_DELAY_STEPS:
            matches += self._match_rapid_signals(previous, power)
            matches += self._chirps.match_onset(previous, power[-rapid_pulses.BURST_FRAMES :])
        return matches

    def _select_onset(self, step_index: int) -> Onset | None:
        """Return the onset at `step_index`, unless an adjacent step has more of the same sound."""
        onset = self._candidates.get(step_index)
        if onset is None:
            return None
        for other in (self._candidates.get(step_index - 1), self._candidates.get(step_index + 1)):
            if other and other.power > onset.power and measure_overlap(onset, other) * other.power > onset.power / 2:
                return None
        return onset

    def _find_previous_groups(self, onset: Onset, signal: PulseSignal) -> Iterator[tuple[Onset, Float32Array]]:
        """Yield the similar onsets that are one cycle of `signal` before `onset`, each with the common spectrum."""
        min_seconds, max_seconds = signal.cycle_seconds
        for earlier in reversed(self._onsets):
            seconds = _count_seconds(earlier, onset)
            if seconds > max_seconds + STEP_SECONDS:
                return
            if seconds >= min_seconds - STEP_SECONDS and (common := find_common_spectrum(onset, earlier)) is not None:
                yield earlier, common

    def _match_slow_signals(self, onset: Onset, power: Float32Array) -> Iterator[Match]:
        for signal in _SLOW_SIGNALS:
            for earlier, spectrum in self._find_previous_groups(onset, signal):
                next_group_frame = slow_pulses.LEAD_FRAMES + (onset.step_index - earlier.step_index) * FRAMES_PER_STEP
                groups = power[-next_group_frame - (_SLOW_DELAY_STEPS + 1) * FRAMES_PER_STEP :]
                if slow_pulses.has_slow_group(groups, spectrum, signal, next_group_frame):
                    yield _create_match(signal, spectrum, _count_seconds(earlier, onset))
                    break

    def _match_rapid_signals(self, onset: Onset, power: Float32Array) -> Iterator[Match]:
        burst = power[-rapid_pulses.BURST_FRAMES :]
        for signal in _RAPID_SIGNALS:
            long_cycle_match = self._match_long_cycle(onset, burst, signal)
            if match := self._match_short_cycle(onset, power, signal) or long_cycle_match:
                yield match

    def _match_short_cycle(self, onset: Onset, power: Float32Array, signal: PulseSignal) -> Match | None:
        for earlier, spectrum in self._find_previous_groups(onset, signal):
            groups = power[-rapid_pulses.BURST_FRAMES - (onset.step_index - earlier.step_index) * FRAMES_PER_STEP :]
            if (
                rapid_pulses.is_burst(groups[-rapid_pulses.BURST_FRAMES :], spectrum)
                and rapid_pulses.is_burst(groups[: rapid_pulses.BURST_FRAMES], spectrum)
                and self._has_pause(earlier, onset)
                and not self._ends_series(earlier, onset.step_index - earlier.step_index)
                and rapid_pulses.has_rapid_groups(groups, spectrum, signal)
                and _is_distinct_from_music(groups, spectrum)
            ):
                return _create_match(signal, spectrum, _count_seconds(earlier, onset))
        return None

    def _match_long_cycle(self, onset: Onset, burst: Float32Array, signal: PulseSignal) -> Match | None:
        """Match groups that are too far apart for the spectrogram to hold both, by testing each one alone."""
        spectrum = onset.novelty
        if not is_piezo_frequency(COLUMN_HZ[onset.column]):
            return None
        if spectrum[get_band(onset.column, 6)].sum() < onset.power / 2 or not rapid_pulses.is_burst(burst, spectrum):
            return None
        if not rapid_pulses.has_rapid_group(burst, spectrum, signal):
            return None
        earlier_bursts = [earlier for earlier_signal, earlier in self._bursts if earlier_signal is signal]
        self._bursts.append((signal, onset))
        for earlier in earlier_bursts:
            is_cycle = any(is_in_range(_count_seconds(earlier, onset), limits) for limits in signal.long_cycle_seconds)
            if is_cycle and find_common_spectrum(onset, earlier) is not None and self._has_pause(earlier, onset):
                return _create_match(signal, spectrum, sum(signal.cycle_seconds) / 2)
        return None

    def _ends_series(self, group: Onset, cycle_steps: int) -> bool:
        """Return whether several copies of `group` precede it within `cycle_steps`, as a doorbell's rings do."""
        step_indices = [
            onset.step_index
            for onset in self._onsets
            if 3 < group.step_index - onset.step_index < cycle_steps - 1
            and measure_overlap(onset, group) >= _MIN_OVERLAP
        ]
        return bool(step_indices) and step_indices[-1] - step_indices[0] > 3

    def _has_pause(self, earlier: Onset, later: Onset) -> bool:
        """Return whether the two groups have nothing between them but, at most, a second alarm that is out of step."""
        overlaps = {
            onset.step_index: overlap
            for onset in self._onsets
            if earlier.step_index + 3 < onset.step_index < later.step_index - 3
            and (overlap := measure_overlap(onset, later)) >= _MIN_OVERLAP
        }
        # A copy halfway is the same sound with half the cycle, such as a telephone.
        middle = (earlier.step_index + later.step_index) / 2
        if any(abs(step - middle) <= 1 and overlap >= _MIN_COPY_OVERLAP for step, overlap in overlaps.items()):
            return False
        # Several are an alarm clock.
        return not overlaps or max(overlaps) - min(overlaps) <= 3


def _is_distinct_from_music(groups: Float32Array, spectrum: Float32Array) -> bool:
    """Return True if the pulses in `groups` are in the piezo band, or are well above the sound between them.

    Four repeated notes in every second bar have the rhythm of T4, but are no louder than their accompaniment.
    """
    if is_piezo_frequency(COLUMN_HZ[spectrum.argmax()]):
        return True
    pulse_power = groups[-rapid_pulses.BURST_FRAMES :, spectrum >= spectrum.max() / 10].sum(axis=1)
    background_power = compute_quantile(groups.sum(axis=1), 0.3)
    return compute_quantile(pulse_power, 0.85) >= _MIN_NON_PIEZO_POWER_RATIO * background_power


def _count_seconds(earlier: Onset, later: Onset) -> float:
    return (later.step_index - earlier.step_index) * STEP_SECONDS


def _create_match(signal: PulseSignal, spectrum: Float32Array, cycle_seconds: float) -> Match:
    return Match(signal, float(COLUMN_HZ[spectrum.argmax()]), cycle_seconds + _HOLD_MARGIN_SECONDS)
