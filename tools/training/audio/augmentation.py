"""Simulate the path from a sound to the samples: the room, the microphone and the codec."""

import numpy as np
import soxr
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft

from edgeguard.audio_types import SAMPLE_RATE_HZ, Float32Array
from edgeguard.inference.features import MEL_BAND_COUNT, LevelArray
from tools.datasets.clips import compute_frame_energies

_IMPULSE_RESPONSE_SAMPLES = 20_480  # Added to a scene's length, this is a fast FFT size.
_SYNTHETIC_ROOM_COUNT = 120


def scale_to_level(samples: Float32Array, level_db: float) -> Float32Array:
    """Scale `samples` so that their loudest 0.1 s has an RMS of `level_db`."""
    max_energy = np.convolve(compute_frame_energies(samples), np.ones(6) / 6).max()
    return samples * np.float32(10 ** (level_db / 20) / np.sqrt(max_energy + 1e-20))


class ChannelSimulator:
    def __init__(
        self, impulse_responses: list[Float32Array], sample_count: int, reverb_probability: float, random: Generator
    ) -> None:
        self._random, self._reverb_probability = random, reverb_probability
        self._sample_count, self._fft_size = sample_count, sample_count + _IMPULSE_RESPONSE_SAMPLES
        self._frequencies_hz = fft.rfftfreq(self._fft_size, 1 / SAMPLE_RATE_HZ).astype(np.float32)
        self._octaves = np.log2(np.maximum(self._frequencies_hz, 40) / 1000)
        self._measured_rooms = [
            self._compute_room_spectrum(response[max(0, np.abs(response).argmax() - 8) :][:_IMPULSE_RESPONSE_SAMPLES])
            for response in impulse_responses
        ]
        self._synthetic_rooms = [
            self._compute_room_spectrum(self._synthesize_impulse_response()) for _ in range(_SYNTHETIC_ROOM_COUNT)
        ]
        self._noise_spectrum = fft.rfft(random.standard_normal(2 * self._fft_size, np.float32))

    def simulate_recording(self, foreground: Float32Array, background: Float32Array) -> Float32Array:
        """Mix and distort the two tracks. In both, 0 dB is the level of a typical foreground sound."""
        random = self._random
        spectrum = fft.rfft(foreground, self._fft_size)
        if random.random() < self._reverb_probability:
            rooms = self._measured_rooms if self._measured_rooms and random.random() < 0.65 else self._synthetic_rooms
            reverberant = spectrum * rooms[random.integers(len(rooms))]
            # Reverberation spreads a transient. The factor keeps its peak about as far above the background.
            spectrum = reverberant * np.float32(1.3 * np.linalg.norm(spectrum) / (np.linalg.norm(reverberant) + 1e-9))
        spectrum += fft.rfft(background, self._fft_size) + self._draw_noise_floor()
        samples = fft.irfft(spectrum * self._draw_microphone_response())[: self._sample_count]
        if random.random() < 0.1:
            samples = np.tanh(scale_to_level(samples, random.uniform(-10, 8)))
        if random.random() < 0.22:
            samples = apply_g711(scale_to_level(samples, random.uniform(-36, -8)))
        else:
            samples = scale_to_level(samples, random.uniform(-58, -8))
        return np.rint(samples.clip(-1, 1) * 32767) / np.float32(32767)

    def _compute_room_spectrum(self, impulse_response: Float32Array) -> NDArray[np.complex64]:
        return np.asarray(fft.rfft(impulse_response / np.linalg.norm(impulse_response), self._fft_size))

    def _synthesize_impulse_response(self) -> Float32Array:
        random = self._random
        times = np.arange(_IMPULSE_RESPONSE_SAMPLES) / SAMPLE_RATE_HZ
        noise, decay_rate = random.standard_normal(_IMPULSE_RESPONSE_SAMPLES), 6.9 / random.uniform(0.15, 1.3)
        lowpassed = np.convolve(noise, np.hanning(random.integers(4, 12)), "same")
        response = noise * np.exp(-times * decay_rate * random.uniform(1, 2)) + lowpassed * np.exp(-times * decay_rate)
        response[: random.integers(16, 240)] = 0
        response[0] = np.linalg.norm(response) * 10 ** (random.uniform(-14, 6) / 20)
        return np.asarray(response, np.float32)

    def _draw_noise_floor(self) -> Float32Array:
        random = self._random
        corner_hz, exponent = np.float32(random.uniform(80, 1500)), np.float32(random.uniform(-0.6, 0))
        gains = (1 + (self._frequencies_hz / corner_hz) ** 2) ** exponent
        gains *= 10 ** (random.uniform(-68, -22) / 20) / np.sqrt(2 * np.mean(gains**2))
        return np.asarray(self._noise_spectrum[random.integers(len(gains) - 1) :][: len(gains)] * gains)

    def _draw_microphone_response(self) -> Float32Array:
        random = self._random
        knots = np.linspace(-4, 3, 9)
        gains_db = random.normal(0, random.uniform(0, 4.5), len(knots)) + knots * random.normal(0, 1)
        if random.random() < 0.3:
            gains_db -= 12 * np.maximum(0, random.uniform(-3.5, -1) - knots)
        response: Float32Array = np.exp(np.interp(self._octaves, knots, gains_db / 8.686).astype(np.float32))
        if random.random() < 0.12:
            response *= np.clip((random.uniform(3600, 7500) - self._frequencies_hz) / 300, 1e-4, 1)
        return response


def perturb_mel_levels(levels: LevelArray, random: Generator) -> LevelArray:
    """Warp the frequency axis of `levels` slightly, and apply a random equalizer, sometimes with a notch."""
    bands = np.arange(MEL_BAND_COUNT)
    warped_bands = (
        np.interp(bands, [0, MEL_BAND_COUNT / 2, MEL_BAND_COUNT], random.normal(0, 0.9, 3)).round().astype(int) + bands
    )
    gains = np.interp(bands, np.linspace(0, MEL_BAND_COUNT, 8), random.normal(0, 6, 8))
    if random.random() < 0.3:
        gains[random.integers(MEL_BAND_COUNT) :][: random.integers(2, 9)] -= random.uniform(8, 30)
    return np.asarray((levels[:, warped_bands.clip(0, MEL_BAND_COUNT - 1)] + gains.astype(np.int16)).clip(0, 255))


def apply_g711(samples: Float32Array) -> Float32Array:
    """Encode and decode as a camera does: at 8 kHz, in 8-bit mu-law."""
    narrowband = soxr.resample(samples, SAMPLE_RATE_HZ, 8000).clip(-1, 1)
    max_log = np.float32(np.log(256))
    codes = np.rint(np.log1p(255 * np.abs(narrowband)) * (127 / max_log))
    return np.asarray(
        soxr.resample(np.copysign(np.expm1(codes * (max_log / 127)) / 255, narrowband), 8000, SAMPLE_RATE_HZ)
    )
