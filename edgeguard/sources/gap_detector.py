"""Finds lost audio from the timestamps of a stream's packets."""

import heapq
from collections import deque

_MIN_GAP_SECONDS = 0.008
_MAX_JITTER_SECONDS = 0.5
_JITTER_WINDOW_SECONDS = 45.0
_MAX_BACKWARD_RUN_COUNT = 2048
_RUN_TIMEOUT_SECONDS = 0.2
_JITTER_MARGIN = 1.25
# The accumulated timestamp error decays with this time constant, which absorbs the drift between two clocks.
_ERROR_DECAY_SECONDS = 2.0
_SCALE_PACKET_COUNT = 32


class GapDetector:
    """Compares each packet's timestamp with the number of samples before it.

    Lost packets only ever make timestamps run ahead of the samples, whereas jitter also makes them fall behind. The
    recent backward steps therefore give the jitter, and only an error beyond it is a gap.
    """

    def __init__(self, declared_rate_hz: int) -> None:
        self._rate_hz = declared_rate_hz
        self._previous_timestamp: float | None = None
        self._expected_seconds = 0.0
        """The duration of the samples since `_previous_timestamp`."""
        self._error_seconds = 0.0
        self._backward_seconds = 0.0
        """The sum of the current run of backward steps."""
        self._backward_runs: deque[tuple[float, float]] = deque(maxlen=_MAX_BACKWARD_RUN_COUNT)
        """The end position and the length of each recent run of backward steps, in seconds."""
        self._position_seconds = self._run_peak_seconds = self._run_peak_position = 0.0
        self.timestamp_scale = 1.0
        """Timestamp seconds per second of samples. Not 1 if the sender's clock does not count its samples."""
        self._observed_scales: list[float] = []
        self._previous_mean_scale = 1.0

    def count_missing_samples(self, timestamp: float | None, sample_count: int, max_missing_count: float) -> int:
        """Return how many samples are missing before a packet of `sample_count` samples at `timestamp` seconds.

        A step of more than `max_missing_count` samples is taken for a jump of the sender's clock, and gives 0.
        """
        missing_seconds = 0.0
        if timestamp is not None:
            if self._previous_timestamp is not None and self._expected_seconds:
                step_seconds = timestamp - self._previous_timestamp
                self._update_scale(step_seconds / self._expected_seconds)
                deviation_seconds = step_seconds / self.timestamp_scale - self._expected_seconds
                if -_MAX_JITTER_SECONDS <= deviation_seconds <= max_missing_count / self._rate_hz:
                    missing_seconds = self._accumulate_error(deviation_seconds)
            self._previous_timestamp, self._expected_seconds = timestamp, 0.0
        self._expected_seconds += sample_count / self._rate_hz
        return round(missing_seconds * self._rate_hz)

    def _accumulate_error(self, deviation_seconds: float) -> float:
        """Add `deviation_seconds` to the error. Return the error and reset it if it exceeds the jitter, else 0."""
        self._update_backward_runs(deviation_seconds)
        self._error_seconds *= max(0.0, 1 - self._expected_seconds / _ERROR_DECAY_SECONDS)
        self._error_seconds += deviation_seconds
        if abs(self._error_seconds) <= _MIN_GAP_SECONDS:
            return 0.0
        # The largest run is ignored: a single one is a correction of the sender's clock.
        run_lengths = [0.0, 0.0, *(seconds for _, seconds in self._backward_runs)]
        jitter_seconds = min(heapq.nlargest(2, run_lengths)[1], _MAX_JITTER_SECONDS)
        tolerance_seconds = max(_MIN_GAP_SECONDS, _JITTER_MARGIN * jitter_seconds)
        if self._error_seconds <= tolerance_seconds:
            self._error_seconds = max(self._error_seconds, -tolerance_seconds)
            return 0.0
        missing_seconds, self._error_seconds = self._error_seconds, 0.0
        return missing_seconds

    def _update_backward_runs(self, deviation_seconds: float) -> None:
        """A run ends once half of it is undone or it stops growing, so that small forward steps do not split it."""
        self._position_seconds += self._expected_seconds
        self._backward_seconds -= deviation_seconds
        if self._backward_seconds > self._run_peak_seconds + 1e-4:
            self._run_peak_seconds, self._run_peak_position = self._backward_seconds, self._position_seconds
        elif (
            self._backward_seconds <= self._run_peak_seconds / 2
            or self._position_seconds - self._run_peak_position > _RUN_TIMEOUT_SECONDS
        ):
            if self._run_peak_seconds:
                self._backward_runs.append((self._position_seconds, self._run_peak_seconds))
            self._backward_seconds = self._run_peak_seconds = 0.0
        while self._backward_runs and self._backward_runs[0][0] < self._position_seconds - _JITTER_WINDOW_SECONDS:
            self._backward_runs.popleft()

    def _update_scale(self, scale: float) -> None:
        """Adopt a scale that most packets share and hardly any contradict, which random loss never produces."""
        self._observed_scales.append(scale)
        if len(self._observed_scales) < _SCALE_PACKET_COUNT:
            return
        scales, self._observed_scales = self._observed_scales, []
        median = sorted(scales)[len(scales) // 2]
        agreeing = [value for value in scales if abs(value - median) < 0.02 * median]
        unchanged_count = sum(abs(value / self.timestamp_scale - 1) < 0.02 for value in scales)
        # Quantized timestamps share a step that differs from the packet's duration, but their mean step does not.
        mean = sum(scales) / len(scales)
        # Two means are compared, because a delay can shift one of them.
        mean_error = max(abs(mean - median), abs(self._previous_mean_scale - median))
        may_be_quantized = 0.6 < median < 1.7 and mean_error >= 0.02 * median
        self._previous_mean_scale = mean
        if len(agreeing) >= 0.6 * len(scales) and unchanged_count <= 1 and not may_be_quantized:
            self.timestamp_scale = sum(agreeing) / len(agreeing)
            self._backward_seconds = self._run_peak_seconds = self._error_seconds = 0.0
