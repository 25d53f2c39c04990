"""Measures a live source against the local clock: its true sample rate, its lag and its loss."""

import math
from collections import deque

import numpy as np
from numpy.typing import NDArray

from edgeguard.health import SourceStatistics
from edgeguard.sources.resampler import MAX_RATE_HZ, MIN_RATE_HZ

STANDARD_RATES_HZ = (4000, 8000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 96_000)
MAX_GAP_SECONDS = 5.0
"""A longer pause ends the connection, so a larger step is a jump of the sender's clock."""

# Lost audio also leaves a pause in the arrivals, so a gap may exceed the lag only by a margin. The margins come from a
# budget that refills in real time: no timestamps can make the inserted silence grow much faster than that.
_GAP_MARGIN_SECONDS = 0.25
_MAX_MARGIN_BUDGET_SECONDS = 1.0
_LOSS_TIME_CONSTANT_SECONDS = 30.0
_MAX_CLOCK_DRIFT = 0.002
_WINDOW_SECONDS = 2.0
_WINDOW_COUNT = 4
_MAX_WINDOW_PACKET_COUNT = 4096
# Over those windows, the delay may vary this much under the rate in use, and this much under a rate that replaces it.
_KEEP_TOLERANCE_SECONDS = 0.18
_SWITCH_TOLERANCE_SECONDS = 0.09
# A rate that is this far off for this many windows, and matches no standard rate, is reported instead of used.
_MAX_RATE_ERROR = 0.1
_MAX_DEVIATING_WINDOW_COUNT = 12
_MAX_TIMESTAMP_RATE_ERROR = 0.03
_MIN_BACKLOG_SECONDS = 0.25


class StreamClock:
    """Follows one connection. `rate_hz` is the rate to resample from.

    A network only ever delays packets. Under the true rate, the smallest delay in each window is therefore constant,
    whatever the jitter and the bursts, while under any other rate it drifts.
    """

    def __init__(self, declared_rate_hz: int) -> None:
        self.rate_hz = self._declared_rate_hz = declared_rate_hz
        self.timestamp_scale: float | None = None
        """Timestamp seconds per second of samples at the declared rate. None for a sound card, which has no network."""
        self._unusable_rate_hz: int | None = None
        self._loss_fraction = 0.0
        self._position = 0
        """The number of samples so far, including the lost ones."""
        self._lag_seconds = 0.0
        """How late the last packet was, compared with the promptest ones."""
        self._margin_budget_seconds = _MAX_MARGIN_BUDGET_SECONDS
        self._last_arrival: float | None = None
        self._points: list[tuple[float, int]] = []
        """The arrival time and the position of each packet of the current window."""
        self._windows: deque[NDArray[np.float64]] = deque(maxlen=_WINDOW_COUNT)
        self._min_lags_seconds = deque([math.inf], maxlen=_WINDOW_COUNT)
        """The smallest lag in each recent window, ending with the current one."""
        self._blocked_seconds = 0.0
        self._deviating_window_count = 0
        """Positive while the source is too fast, and negative while it is too slow."""

    def get_statistics(self) -> SourceStatistics:
        if self._unusable_rate_hz is not None:
            return SourceStatistics(self._loss_fraction, self._declared_rate_hz, self._unusable_rate_hz)
        if self.rate_hz != self._declared_rate_hz:
            return SourceStatistics(self._loss_fraction, self._declared_rate_hz, self.rate_hz, is_rate_corrected=True)
        return SourceStatistics(self._loss_fraction)

    def get_max_missing_count(self, arrival: float) -> float:
        """Return how many samples can have been lost before a packet that arrives at `arrival` seconds."""
        lag_seconds = self._lag_seconds + self._get_pause_seconds(arrival)
        return self.rate_hz * min(MAX_GAP_SECONDS, lag_seconds + min(_GAP_MARGIN_SECONDS, self._margin_budget_seconds))

    def record_blocked_time(self, seconds: float) -> None:
        """Account for `seconds` in which the reader was busy, and packets may have queued up unread."""
        self._blocked_seconds += seconds

    def record_packet(self, arrival: float, sample_count: int, missing_count: int) -> None:
        """Account for `sample_count` samples that arrived at `arrival` seconds, after `missing_count` lost ones."""
        self._position += missing_count + sample_count
        seconds = (missing_count + sample_count) / self.rate_hz
        pause_seconds = self._get_pause_seconds(arrival)
        lag_seconds = self._lag_seconds + pause_seconds
        self._margin_budget_seconds -= max(0.0, missing_count / self.rate_hz - lag_seconds)
        self._margin_budget_seconds = min(_MAX_MARGIN_BUDGET_SECONDS, self._margin_budget_seconds + pause_seconds)
        self._lag_seconds = max(0.0, lag_seconds - (1 + _MAX_CLOCK_DRIFT) * seconds)
        self._min_lags_seconds[-1] = min(self._min_lags_seconds[-1], self._lag_seconds)
        self._last_arrival = arrival
        if seconds:
            weight = -math.expm1(-seconds / _LOSS_TIME_CONSTANT_SECONDS)
            self._loss_fraction += weight * (missing_count / (missing_count + sample_count) - self._loss_fraction)
        if len(self._points) < _MAX_WINDOW_PACKET_COUNT:
            self._points.append((arrival, self._position))
        if arrival - self._points[0][0] >= _WINDOW_SECONDS:
            self._close_window()

    def _get_pause_seconds(self, arrival: float) -> float:
        return 0.0 if self._last_arrival is None else arrival - self._last_arrival

    def _close_window(self) -> None:
        # With a backlog, arrival times measure the reader's speed and not the sender's.
        if self._blocked_seconds > _WINDOW_SECONDS / 2:
            self._windows.clear()
        else:
            self._windows.append(np.array(self._points).T)
        self._points, self._blocked_seconds = [], 0.0
        if len(self._windows) == _WINDOW_COUNT:
            self._update_rate()
        self._min_lags_seconds.append(math.inf)

    def _update_rate(self) -> None:
        if self._measure_delay_spread(self.rate_hz) > _KEEP_TOLERANCE_SECONDS:
            declared_hz = self._declared_rate_hz
            candidates = (declared_hz, declared_hz // 2, declared_hz * 2, *STANDARD_RATES_HZ)
            best_hz = min(candidates, key=self._measure_delay_spread)
            if self._measure_delay_spread(best_hz) > _SWITCH_TOLERANCE_SECONDS or not (
                MIN_RATE_HZ <= best_hz <= MAX_RATE_HZ
            ):
                self._record_deviation(_MAX_RATE_ERROR)
                return
            if self._may_be_congestion(best_hz):
                self._record_deviation(0.0)
                return
            self.rate_hz, self._lag_seconds = best_hz, 0.0
        self._unusable_rate_hz, self._deviating_window_count = None, 0

    def _may_be_congestion(self, rate_hz: int) -> bool:
        """Whether slow delivery, or the backlog that follows it, could explain packets that arrive at `rate_hz`."""
        if self.timestamp_scale is None or rate_hz == self._declared_rate_hz:
            return False
        if abs(rate_hz * self.timestamp_scale / self._declared_rate_hz - 1) < _MAX_TIMESTAMP_RATE_ERROR:
            return False
        return rate_hz < self.rate_hz or max(self._min_lags_seconds) > _MIN_BACKLOG_SECONDS

    def _measure_delay_spread(self, rate_hz: int) -> float:
        min_delays = [float((arrivals - positions / rate_hz).min()) for arrivals, positions in self._windows]
        return max(min_delays) - min(min_delays)

    def _record_deviation(self, max_rate_error: float) -> None:
        seconds, sample_count = self._windows[-1][:, -1] - self._windows[0][:, 0]
        mean_rate_hz = sample_count / seconds
        error = mean_rate_hz / self.rate_hz - 1
        direction = 0 if abs(error) <= max_rate_error else int(math.copysign(1, error))
        is_continued = direction * self._deviating_window_count > 0
        self._deviating_window_count = direction + (self._deviating_window_count if is_continued else 0)
        is_unusable = abs(self._deviating_window_count) >= _MAX_DEVIATING_WINDOW_COUNT
        self._unusable_rate_hz = round(mean_rate_hz) if is_unusable else None
