"""Reduces multichannel audio to mono by following one channel at a time.

A sum would cancel wherever channels are inverted or delayed, and the loudest channel may carry only hum. The selected
channel is the one with the most power above its own recent background, in the band where the detected sounds are.
Tones count for more than broadband sound, so that clicks or buzz on one channel do not hide an alarm on another.
"""

import math
from collections import deque

import numpy as np

from edgeguard.audio_types import STEP_SECONDS, Float32Array

_BAND_WIDTH_HZ = 250
_MAX_FFT_SIZE = 4096
_BACKGROUND_WINDOW_COUNT = round(8 / STEP_SECONDS)
# The background is a minimum, about 2/3 of the mean of steady noise, which practically never reaches this multiple.
_BACKGROUND_MARGIN = 3.0
# A band is a tone by as much as it exceeds this multiple of the bands that are two below and two above it.
_TONE_MARGIN = 4.0
_TONE_WEIGHT = 10.0
# Piezo sounders are in this range, where speech and buzz have little power.
_ALARM_RANGE_HZ = (2500, 4250)
_ALARM_TONE_WEIGHT = 300.0
# Such a tone keeps this weight through a CO alarm's 5 s pause, which another channel's sound would otherwise fill.
_ALARM_HOLD_WEIGHT = 100.0
_ALARM_HOLD_WINDOW_COUNT = round(6 / STEP_SECONDS)
# Steady power counts a little, so that a live channel wins over a dead one while neither has an event.
_STEADY_POWER_WEIGHT = 0.003
# After an event, steady power alone causes no switch for this long. A CO alarm pauses for 5 s.
_EVENT_HOLD_WINDOW_COUNT = round(15 / STEP_SECONDS)
# The selected channel's score decays by this factor per window, so that a weaker event does not win in a short pause.
_SCORE_DECAY = 0.7
_SWITCH_RATIO = 2.0
# The taper is flat between its edges, so that an onset late in a window still counts.
_TAPER_EDGE_FRACTION = 0.05


class MonoConverter:
    """Converts the (frames, channels) blocks of one stream to mono, selecting a channel for each window."""

    def __init__(self, window_size: int, channel_count: int) -> None:
        self._window_size = window_size
        self._selector = _ChannelSelector(window_size)
        self._remainder: Float32Array = np.empty((0, channel_count), np.float32)

    def convert_block(self, block: Float32Array, is_last: bool) -> Float32Array:
        """Return the whole windows so far. With `is_last`, also return the incomplete one."""
        if len(self._remainder):
            block = np.concatenate([self._remainder, block])
        frame_count = len(block) if is_last else len(block) - len(block) % self._window_size
        self._remainder = block[frame_count:]
        channels, mono = np.ascontiguousarray(block[:frame_count].T), np.empty(frame_count, np.float32)
        for start in range(0, frame_count, self._window_size):
            window, output = channels[:, start : start + self._window_size], mono[start : start + self._window_size]
            previous = self._selector.selected_index
            self._selector.process_window(window)
            output[:] = window[self._selector.selected_index or 0]
            if previous is not None and previous != self._selector.selected_index:
                # The step between the two channels is spread over the window, or it would be a click.
                output += np.linspace(window[previous, 0] - output[0], 0, len(output))
        return mono


class _ChannelSelector:
    def __init__(self, window_size: int) -> None:
        self.selected_index: int | None = None
        """None until the channels differ."""
        self._window_size = window_size
        self._decimation = math.ceil(window_size / _MAX_FFT_SIZE)
        decimated_size = window_size // self._decimation
        self._fft_size = 1 << (decimated_size - 1).bit_length()
        edges = np.hanning(2 * round(_TAPER_EDGE_FRACTION * decimated_size)).astype(np.float32)
        self._taper = np.insert(edges, len(edges) // 2, np.ones(decimated_size - len(edges)))
        self._band_size = round(_BAND_WIDTH_HZ * STEP_SECONDS * self._fft_size / decimated_size)
        self._band_count = self._fft_size // 2 // self._band_size - 1
        frequencies_hz = _BAND_WIDTH_HZ * np.arange(1, self._band_count + 1)
        self._is_alarm_band = (_ALARM_RANGE_HZ[0] <= frequencies_hz) & (frequencies_hz < _ALARM_RANGE_HZ[1])
        self._tone_weights = np.where(self._is_alarm_band, _ALARM_TONE_WEIGHT, _TONE_WEIGHT)
        self._history: Float32Array | None = None
        """(windows, channels, bands): a ring buffer of recent band powers."""
        self._window_count = self._hold_until_window = 0
        self._held_score = 0.0
        self._alarm_scores: deque[float] = deque([0.0], maxlen=_ALARM_HOLD_WINDOW_COUNT)

    def process_window(self, window: Float32Array) -> None:
        """Update `selected_index` for a window of (channels, frames)."""
        if window.shape[1] < self._window_size:
            if self.selected_index is None:
                self.selected_index = int(window.var(axis=1).argmax())
        # Many devices copy one microphone to all their channels, which needs no spectrum.
        elif not (window[1:] == window[0]).all():
            self._update_selection(*self._measure_powers(window))

    def _measure_powers(self, window: Float32Array) -> tuple[list[float], list[float], list[float]]:
        """Return each channel's weighted powers: above its background, of its strongest band, and of an alarm tone."""
        # Summing neighbors is a poor low-pass filter, but aliasing does not matter when channels are compared.
        end = len(self._taper) * self._decimation
        decimated = window[:, : end : self._decimation].copy()
        for offset in range(1, self._decimation):
            decimated += window[:, offset : end : self._decimation]
        decimated -= decimated.mean(axis=1, keepdims=True)
        spectra = np.fft.rfft(decimated * self._taper, self._fft_size)
        # Band 0 is left out, since it holds mains hum and rumble.
        bins = spectra[:, self._band_size : self._band_size * (self._band_count + 1)]
        powers = (bins.real**2 + bins.imag**2).reshape(len(window), self._band_count, -1).sum(axis=2)
        if self._history is None:
            self._history = np.full((_BACKGROUND_WINDOW_COUNT, *powers.shape), np.inf, np.float32)
        self._history[self._window_count % _BACKGROUND_WINDOW_COUNT] = powers
        self._window_count += 1
        excess_powers = np.maximum(powers - _BACKGROUND_MARGIN * self._history.min(axis=0), 0)
        padded = np.pad(excess_powers, ((0, 0), (2, 2)), mode="reflect")
        tone_powers = np.maximum(excess_powers - _TONE_MARGIN * np.maximum(padded[:, :-4], padded[:, 4:]), 0)
        # The lowest band has no lower neighbor, and would be a tone in any spectrum that falls steeply.
        tone_powers[:, 0] = 0
        event_powers = excess_powers.sum(axis=1) + (self._tone_weights * tone_powers).max(axis=1)
        alarm_powers = _ALARM_HOLD_WEIGHT * (tone_powers * self._is_alarm_band).max(axis=1)
        return event_powers.tolist(), (_STEADY_POWER_WEIGHT * powers.max(axis=1)).tolist(), alarm_powers.tolist()

    def _update_selection(
        self, event_powers: list[float], steady_powers: list[float], alarm_powers: list[float]
    ) -> None:
        is_held = self._window_count < self._hold_until_window
        scores = [
            event_power + (0.0 if is_held and index != self.selected_index else steady_power)
            for index, (event_power, steady_power) in enumerate(zip(event_powers, steady_powers, strict=True))
        ]
        if self.selected_index is not None:
            self._held_score = max(self._held_score * _SCORE_DECAY, scores[self.selected_index])
        if self.selected_index is None or max(scores) > _SWITCH_RATIO * max(self._held_score, *self._alarm_scores):
            self._held_score = max(scores)
            self.selected_index = scores.index(self._held_score)
        self._alarm_scores.append(alarm_powers[self.selected_index])
        if event_powers[self.selected_index] > max(steady_powers):
            self._hold_until_window = self._window_count + _EVENT_HOLD_WINDOW_COUNT
