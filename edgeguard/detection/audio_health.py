"""Decides whether a microphone is usable, so that a dead input is never taken for a quiet room."""

import math
from collections import deque

from edgeguard.audio_types import STEP_SECONDS, Float32Array
from edgeguard.detection.outage import ENDED_MESSAGE, Fault, OutageTracker
from edgeguard.detection.spectrum import SILENCE_DBFS
from edgeguard.health import AudioHealth, HealthCode, SourceStatistics

OUTAGE_TIMEOUT_SECONDS = 10.0
MAX_LEVEL_DBFS = 6.0
"""A full-scale square wave is 0 dBFS, and a decoder may overshoot a little."""
MIN_USABLE_RATE_HZ = 8000
"""Smoke and CO alarms sound at about 3.2 kHz, which a lower standard rate cannot represent."""

DIGITAL_SILENCE_MESSAGE = "the source gives nothing but digital silence. Is it muted?"
FAULT_MESSAGES = {
    HealthCode.STALLED: "no sound is arriving",
    HealthCode.ENDED: ENDED_MESSAGE,
    HealthCode.DIGITAL_SILENCE: DIGITAL_SILENCE_MESSAGE,
    HealthCode.DROPOUTS: "the audio keeps dropping to digital silence. Is the cable loose, or a noise gate on?",
    HealthCode.DITHER_ONLY: "the source gives only dither noise. Is it muted, or its gain at zero?",
    HealthCode.REPEATING_BUFFER: "the source repeats the same samples. Reconnect or restart the device",
    HealthCode.NO_NOISE_FLOOR: "the source gives a tone with no noise floor. Is a microphone connected to the input?",
    HealthCode.OVERLOADED: "the source stays near or past full scale. Are its gain and sample format right?",
    HealthCode.PACKET_LOSS: "about half of the audio or more is lost. Check the network and the CPU load",
    HealthCode.WRONG_SAMPLE_RATE: "the audio arrives at an unusable sample rate. Check the codec and the network",
}

# A noise gate produces these in a quiet room.
_SILENCE_CODES = frozenset({HealthCode.DROPOUTS, HealthCode.DITHER_ONLY})
_DROPOUT_WINDOW_STEPS = round(40 / STEP_SECONDS)
# A room this quiet is at G.711's smallest step, so silence between such levels is rounding and not a dropout.
_MIN_DROPOUT_CONTRAST_DBFS = -82.0
_LEVEL_SMOOTHING = 0.1


class _Hysteresis:
    """`is_on` from when a value reaches `on_threshold` until it falls below `off_threshold`."""

    def __init__(self, on_threshold: float, off_threshold: float) -> None:
        self._on_threshold, self._off_threshold = on_threshold, off_threshold
        self.is_on = False

    def update_state(self, value: float) -> None:
        self.is_on = value >= (self._off_threshold if self.is_on else self._on_threshold)


class AudioHealthMonitor:
    """Turns step levels, source statistics and source failures into `AudioHealth` reports.

    `silence_is_fault` is False for a source with a noise gate, whose digital silence is normal.
    """

    def __init__(self, silence_is_fault: bool) -> None:
        self.statistics = SourceStatistics()
        """The statistics of the audio that is processed next."""
        self._silence_is_fault = silence_is_fault
        self._outage = OutageTracker(OUTAGE_TIMEOUT_SECONDS)
        self._source_fault: Fault | None = None
        self._reported_warning_code: HealthCode | None = None
        self._loss_warning = _Hysteresis(0.04, 0.02)
        self._loss_fault = _Hysteresis(0.45, 0.35)
        self._dropout_fault = _Hysteresis(0.5, 0.3)
        self._dropout_steps: deque[bool] = deque(maxlen=_DROPOUT_WINDOW_STEPS)
        self._silent_run_seconds = 0.0
        self._typical_level_dbfs = -60.0
        """A moving average over the steps that are not digital silence."""
        self._power_sum = 0.0
        self._step_count = 0

    def process_levels(self, level_dbfs: Float32Array) -> list[AudioHealth]:
        """Account for one or more steps of audio, given the level of each."""
        self._source_fault = None
        levels: list[float] = level_dbfs.tolist()
        for level in levels:
            self._record_level(level)
        self._dropout_fault.update_state(self._dropout_steps.count(True) / _DROPOUT_WINDOW_STEPS)
        self._loss_warning.update_state(self.statistics.loss_fraction)
        self._loss_fault.update_state(self.statistics.loss_fraction)

        seconds = len(levels) * STEP_SECONDS
        if code := self._find_persistent_fault():
            is_due = self._outage.record_failure(seconds, _build_fault(code), immediate=True)
        elif self._silence_is_fault and max(levels) <= SILENCE_DBFS:
            is_due = self._outage.record_failure(seconds, _build_fault(HealthCode.DIGITAL_SILENCE))
        elif min(levels) > MAX_LEVEL_DBFS:
            is_due = self._outage.record_failure(seconds, _build_fault(HealthCode.OVERLOADED))
        else:
            is_due = self._outage.record_success(seconds)
            is_due |= self._get_warning_code() != self._reported_warning_code
        return [self._build_report()] if is_due else []

    def record_idle(self, seconds: float) -> list[AudioHealth]:
        """Account for `seconds` in which no audio arrived."""
        is_due = self._outage.record_failure(seconds, self._source_fault or _build_fault(HealthCode.STALLED))
        return [self._build_report()] if is_due else []

    def record_failure(self, error: str) -> list[AudioHealth]:
        """Report `error` immediately only before the first report. Later, the source has the timeout to recover."""
        return self._set_source_fault(Fault(HealthCode.SOURCE_FAILED, error), immediate=not self._outage.has_reported)

    def record_end(self) -> list[AudioHealth]:
        return self._set_source_fault(_build_fault(HealthCode.ENDED), immediate=True)

    def _set_source_fault(self, fault: Fault, immediate: bool) -> list[AudioHealth]:
        self._source_fault = fault
        return [self._build_report()] if self._outage.record_failure(0.0, fault, immediate) else []

    def _record_level(self, level_dbfs: float) -> None:
        self._power_sum += 10 ** (level_dbfs / 10)
        self._step_count += 1
        is_silent = level_dbfs <= SILENCE_DBFS
        if not is_silent:
            self._typical_level_dbfs += _LEVEL_SMOOTHING * (level_dbfs - self._typical_level_dbfs)
        self._dropout_steps.append(is_silent and self._typical_level_dbfs > _MIN_DROPOUT_CONTRAST_DBFS)
        self._silent_run_seconds = self._silent_run_seconds + STEP_SECONDS if is_silent else 0.0
        # Continuous silence is a fault of its own, which ends as soon as the sound returns.
        if self._silent_run_seconds >= OUTAGE_TIMEOUT_SECONDS:
            self._dropout_steps.clear()

    def _find_persistent_fault(self) -> HealthCode | None:
        """Return a fault that was measured over many seconds already, and so needs no further timeout."""
        statistics = self.statistics
        rate_hz = statistics.measured_rate_hz
        if rate_hz is not None and (not statistics.is_rate_corrected or rate_hz < MIN_USABLE_RATE_HZ):
            return HealthCode.WRONG_SAMPLE_RATE
        if self._loss_fault.is_on:
            return HealthCode.PACKET_LOSS
        code = statistics.signal_fault or (HealthCode.DROPOUTS if self._dropout_fault.is_on else None)
        return None if code in _SILENCE_CODES and not self._silence_is_fault else code

    def _get_warning_code(self) -> HealthCode | None:
        if self._outage.fault:
            return None
        if self._loss_warning.is_on:
            return HealthCode.PACKET_LOSS
        return HealthCode.WRONG_SAMPLE_RATE if self.statistics.is_rate_corrected else None

    def _build_report(self) -> AudioHealth:
        """Build a report with the mean level since the previous one."""
        level_dbfs = 10 * math.log10(self._power_sum / self._step_count) if self._step_count else None
        self._power_sum, self._step_count = 0.0, 0
        self._reported_warning_code = warning_code = self._get_warning_code()
        if fault := self._outage.fault:
            message = fault.message
            if fault.code is HealthCode.WRONG_SAMPLE_RATE and self.statistics.measured_rate_hz is not None:
                message += f" ({_describe_rates(self.statistics)})"
            return AudioHealth(message, error_code=fault.code)
        warning = None
        if warning_code is HealthCode.PACKET_LOSS:
            warning = f"{self.statistics.loss_fraction:.0%} of the audio is lost. Check the network and the CPU load"
        elif warning_code is HealthCode.WRONG_SAMPLE_RATE:
            warning = f"the sample rate is wrong ({_describe_rates(self.statistics)}). The measured rate is used"
        return AudioHealth(None, level_dbfs, warning=warning, warning_code=warning_code)


def _build_fault(code: HealthCode) -> Fault:
    return Fault(code, FAULT_MESSAGES[code])


def _describe_rates(statistics: SourceStatistics) -> str:
    return f"declared {statistics.declared_rate_hz} Hz, measured {statistics.measured_rate_hz} Hz"
