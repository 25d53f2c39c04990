"""Captures audio devices through PortAudio."""

import ctypes
import logging
import os
import queue
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from edgeguard.audio_types import STEP_SECONDS
from edgeguard.errors import SourceError
from edgeguard.sources.resampler import Capture, Captures, build_silence, count_frames_per_step
from edgeguard.sources.stream_clock import MAX_GAP_SECONDS, StreamClock

STALL_TIMEOUT_SECONDS = 3.0
REFRESH_INTERVAL_SECONDS = 300.0
"""How often the search for a missing device may interrupt the others, unless a card was added or removed."""

_MAX_QUEUED_BLOCKS = 128
_OVERFLOW_WARNING_INTERVAL_SECONDS = 3600.0
_PREFERRED_RATES_HZ = (48_000, 44_100, 32_000, 16_000, 96_000, 22_050, 8_000)
_MAX_HARDWARE_CHANNELS = 16
_CARD_NUMBER_PATTERN = re.compile(r"\s*\(hw:\d+,\d+\)")

log = logging.getLogger(__name__)


def load_portaudio() -> Any:
    try:
        import sounddevice
    except OSError:
        raise SourceError("PortAudio is missing. Install it with: sudo apt install libportaudio2") from None
    except Exception as error:  # The import initializes PortAudio, so PortAudioError cannot be named here.
        raise _build_initialization_error(error) from None
    return sounddevice


def _build_initialization_error(error: Exception) -> SourceError:
    # PortAudio fails as a whole if any of its host APIs does, and the error's text names that one.
    if "pulseaudio" in str(error).lower():
        advice = (
            "This build needs a PulseAudio or PipeWire server, and none is reachable for this user. "
            "Start one and set PULSE_SERVER, or install a PortAudio built without PulseAudio"
        )
    else:
        advice = "Look for a mistake in /etc/asound.conf or ~/.asoundrc"
    return SourceError(f"PortAudio will not start ({error}). {advice}")


def get_card_fingerprint() -> object:
    """Return a value that changes whenever a sound card is added or removed."""
    try:
        return {(entry.name, entry.stat().st_ctime_ns) for entry in os.scandir("/dev/snd")}
    except OSError:
        return None


def _unload_alsa_plugins() -> None:
    """Listing the devices loads every ALSA plugin, which on a desktop system includes 10 MB of video codecs."""
    with suppress(OSError):
        ctypes.CDLL("libasound.so.2").snd_config_update_free_global()


class _InputStream:
    """One PortAudio stream, and the queue of its unread captures. None in the queue means that it was closed."""

    def __init__(
        self, portaudio: Any, device_index: int, rate_hz: int, channel_count: int, get_time: Callable[[], float]
    ) -> None:
        self.captures: queue.SimpleQueue[Capture | None] = queue.SimpleQueue()
        self.has_overflowed = False
        self._channel_count, self._get_time = channel_count, get_time
        self._clock = StreamClock(rate_hz)
        self._last_arrival: float | None = None
        self.handle = portaudio.RawInputStream(
            device=device_index,
            samplerate=rate_hz,
            channels=channel_count,
            dtype="float32",
            blocksize=count_frames_per_step(rate_hz),
            latency=2 * STEP_SECONDS,
            callback=self._enqueue_block,
        )

    def _enqueue_block(self, data: Any, frame_count: int, _time: Any, status: Any) -> None:
        clock, arrival = self._clock, self._get_time()
        missing_count = 0
        if status.input_overflow and self._last_arrival is not None:
            # PortAudio does not say how much it discarded, but this block is late by about that much.
            pause_seconds = min(arrival - self._last_arrival, MAX_GAP_SECONDS)
            missing_count = max(0, round(pause_seconds * clock.rate_hz) - frame_count)
        self._last_arrival = arrival
        is_full = self.captures.qsize() >= _MAX_QUEUED_BLOCKS
        self.has_overflowed |= is_full or bool(status.input_overflow)
        if is_full:
            # Counted as lost, but not replaced: silence would add to the load of a reader that is already too slow.
            clock.record_packet(arrival, 0, missing_count + frame_count)
            return
        clock.record_packet(arrival, frame_count, missing_count)
        samples = np.frombuffer(bytes(data), np.float32).reshape(-1, self._channel_count)
        if missing_count:
            samples = np.concatenate([build_silence(missing_count, samples), samples])
        self.captures.put(Capture(clock.rate_hz, samples, clock.get_statistics()))


class Microphones:
    """The only user of PortAudio, which detects new devices only in a refresh that closes every stream."""

    def __init__(
        self,
        load_library: Callable[[], Any] = load_portaudio,
        get_fingerprint: Callable[[], object] = get_card_fingerprint,
        get_time: Callable[[], float] = time.monotonic,
    ) -> None:
        self._load_library, self._get_fingerprint, self._get_time = load_library, get_fingerprint, get_time
        self._lock = threading.Lock()
        self._streams: set[_InputStream] = set()
        self._portaudio: Any = None
        self._refreshed_fingerprint: object = None
        self._refreshed_at = 0.0
        self._has_failed_since_refresh = False

    def list_device_names(self) -> list[str]:
        with self._lock:
            self._refresh_if_due()
            return [device["name"] for device in self._list_input_devices()]

    def open_device(self, name: str) -> Captures:
        """Capture the device whose name contains `name`, or the default device if `name` is empty."""
        next_warning_at = 0.0
        while True:
            stream = self._open_stream(name)
            try:
                # None means that a refresh closed the stream. That is no fault of this device, so it is reopened.
                while (capture := stream.captures.get(timeout=STALL_TIMEOUT_SECONDS)) is not None:
                    if stream.has_overflowed and self._get_time() >= next_warning_at:
                        log.warning("%s: some sound was lost, because the machine is too busy", name or "microphone")
                        next_warning_at = self._get_time() + _OVERFLOW_WARNING_INTERVAL_SECONDS
                    stream.has_overflowed = False
                    yield capture
            except queue.Empty:
                self._has_failed_since_refresh = True
                raise SourceError("the microphone stopped. Was it unplugged?") from None
            finally:
                with self._lock:
                    self._close_stream(stream)

    def _open_stream(self, name: str) -> _InputStream:
        with self._lock:
            self._refresh_if_due()
            try:
                stream = self._start_stream(self._find_device(name))
            except SourceError:
                self._has_failed_since_refresh = True
                raise
            self._streams.add(stream)
            return stream

    def _close_stream(self, stream: _InputStream) -> None:
        if stream in self._streams:
            self._streams.remove(stream)
            stream.handle.close(ignore_errors=True)
            stream.captures.put(None)

    def _refresh_if_due(self) -> None:
        fingerprint = self._get_fingerprint()
        may_interrupt = not self._streams or self._get_time() - self._refreshed_at >= REFRESH_INTERVAL_SECONDS
        if self._portaudio is None:
            self._portaudio = self._load_library()
        elif fingerprint != self._refreshed_fingerprint or (self._has_failed_since_refresh and may_interrupt):
            for stream in list(self._streams):
                self._close_stream(stream)
            # Private, but what sounddevice's maintainer recommends. It fails if the last refresh stopped halfway.
            with suppress(self._portaudio.PortAudioError):
                self._portaudio._terminate()
            try:
                self._portaudio._initialize()
            except self._portaudio.PortAudioError as error:
                raise _build_initialization_error(error) from None
        else:
            return
        _unload_alsa_plugins()
        self._refreshed_fingerprint, self._refreshed_at = fingerprint, self._get_time()
        self._has_failed_since_refresh = False

    def _list_input_devices(self) -> list[dict[str, Any]]:
        return [device for device in self._portaudio.query_devices() if device["max_input_channels"] > 0]

    def _find_device(self, name: str) -> dict[str, Any]:
        devices = self._list_input_devices()
        if not devices:
            raise SourceError(
                "there is no microphone. Plug one in, and see that no other program holds it "
                "and that this user may open /dev/snd (the audio group)"
            )
        if not name:
            default_index = self._portaudio.default.device[0]
            return next((device for device in devices if device["index"] == default_index), devices[0])
        query = name.casefold()
        matches = (
            [device for device in devices if device["name"].casefold() == query]
            # A full device name ends in a card number, which may have changed since it was copied.
            or [device for device in devices if _CARD_NUMBER_PATTERN.sub("", query) in device["name"].casefold()]
        )
        if len(matches) == 1:
            return matches[0]
        choices = "; ".join(device["name"] for device in matches or devices)
        reason = "several microphones match" if matches else "no free microphone matches"
        raise SourceError(f"{reason} that name. Choose from: {choices}")

    def _start_stream(self, device: dict[str, Any]) -> _InputStream:
        # ALSA's virtual devices declare 32 or more channels, and fill them with copies.
        max_channels = device["max_input_channels"] if device["max_input_channels"] <= _MAX_HARDWARE_CHANNELS else 2
        rates_hz = dict.fromkeys((_PREFERRED_RATES_HZ[0], int(device["default_samplerate"]), *_PREFERRED_RATES_HZ))
        last_error = None
        for channel_count in dict.fromkeys((max_channels, min(max_channels, 2), 1)):
            for rate_hz in rates_hz:
                stream = None
                try:
                    stream = _InputStream(self._portaudio, device["index"], rate_hz, channel_count, self._get_time)
                    stream.handle.start()
                    return stream
                except self._portaudio.PortAudioError as error:
                    last_error = error
                    if stream:
                        stream.handle.close(ignore_errors=True)
        raise SourceError(f"{device['name']} will not record. Does another program hold it? ({last_error})")
