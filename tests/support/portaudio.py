"""A fake of the sounddevice module, which fails as PortAudio and the hardware behind it do."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np


class PortAudioError(Exception):
    pass


@dataclass(eq=False)
class SoundCard:
    name: str
    rates_hz: tuple[int, ...] = (48_000,)
    channel_count: int = 1
    is_busy: bool = False


class FakePortAudio:
    PortAudioError = PortAudioError

    def __init__(self, *cards):
        self.connected_cards = list(cards)
        self.streams = []
        self.refresh_count = -1
        self.host_error = None
        """If set, the text with which initialization fails."""
        self._initialize()

    def get_card_fingerprint(self):
        return list(self.connected_cards)

    def _initialize(self):
        if self.host_error:
            raise PortAudioError(f"Error initializing PortAudio: Unanticipated host error: '{self.host_error}'", -9999)
        # The list is fixed until the next refresh, and omits the cards that cannot be opened now.
        self._listed_cards = [(number, card) for number, card in enumerate(self.connected_cards) if not card.is_busy]
        self.default = SimpleNamespace(device=[0 if self._listed_cards else -1, -1])
        self.refresh_count += 1

    def _terminate(self):
        assert not self.streams, "closing these streams later would access freed memory"

    def query_devices(self):
        return [
            {
                "index": index,
                "name": f"{card.name}: Audio (hw:{number},0)",
                "max_input_channels": card.channel_count,
                "default_samplerate": 44100.0,
            }
            for index, (number, card) in enumerate(self._listed_cards)
        ]

    def RawInputStream(self, device, samplerate, channels, dtype, blocksize, latency, callback):
        number = self._listed_cards[device][0]
        if number >= len(self.connected_cards) or self.connected_cards[number].is_busy:
            raise PortAudioError("Device unavailable", -9985)
        card = self.connected_cards[number]
        if samplerate not in card.rates_hz:
            raise PortAudioError("Invalid sample rate", -9997)
        if channels != card.channel_count:
            raise PortAudioError("Invalid number of channels", -9998)
        stream = SimpleNamespace(card=card, callback=callback, buffer=np.zeros((blocksize, channels), dtype))
        stream.start = lambda: self.streams.append(stream)
        stream.close = lambda ignore_errors: self.streams.remove(stream)
        return stream

    def is_recording(self, card):
        return any(stream.card is card for stream in self.streams)

    def deliver_block(self, card, value, overflow=False):
        """Pass one block of `value` to the callback, in a buffer that is reused as soon as it returns."""
        for stream in self.streams:
            if stream.card is card and card in self.connected_cards:
                stream.buffer[:] = value
                stream.callback(stream.buffer.data, len(stream.buffer), None, SimpleNamespace(input_overflow=overflow))
                stream.buffer[:] = np.nan
