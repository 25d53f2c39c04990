"""Turns one example into the vectors of its windows, as recorded and through simulated rooms."""

from dataclasses import dataclass

import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES, Float32Array
from edgeguard.custom_sounds.template import MatcherModel, VectorExtractor, sum_step_power
from edgeguard.detection.spectrum import FeatureExtractor
from edgeguard.inference.features import MfccFeatures, compute_mel_levels
from edgeguard.inference.litert import StreamingModel
from edgeguard.labels import MODEL_DIRECTORY

VARIANT_COUNT = 6
MAX_USED_STEPS = 40
"""Only the loudest ten seconds of a longer example are used."""

_LEAD_STEPS, _TAIL_STEPS = 4, 3
_BLOCK_SAMPLES = 8 * STEP_SAMPLES
_RESPONSE_SAMPLES = 9600
_FADE_SAMPLES = 80
_ACTIVE_RANGE_DB = 17
_ENERGY_STEPS = 3
_MIN_NOISE_FLOOR_GAP_DB = 10


@dataclass(frozen=True)
class ExampleVectors:
    variants: Float32Array
    """(VARIANT_COUNT, windows, VECTOR_WIDTH): the windows that hold the sound. The first variant is as recorded."""
    room_noise: Float32Array
    """(windows, VECTOR_WIDTH): the windows before the sound, if the example has any."""


def compute_step_features(samples: Float32Array) -> tuple[Float32Array, Float32Array]:
    """Return the arguments of `VectorExtractor.extract_vectors` for the whole steps of `samples`."""
    spectrum, inputs, model = FeatureExtractor(), MfccFeatures(), StreamingModel(MODEL_DIRECTORY / "mfcc.tflite")
    step_count = len(samples) // STEP_SAMPLES
    step_powers, embeddings = [], []
    # Blocks of one size keep the interpreter's memory small, and spare it a reallocation.
    for block in np.pad(samples.astype(np.float32), (0, -len(samples) % _BLOCK_SAMPLES)).reshape(-1, _BLOCK_SAMPLES):
        power = spectrum.extract_features(block).power
        step_powers.append(sum_step_power(power))
        embeddings.append(model.run_inference(inputs.extract_inputs(compute_mel_levels(power)))[1])
    return np.concatenate(step_powers)[:step_count], np.concatenate(embeddings)[:step_count]


def extract_example_vectors(samples: Float32Array, model: MatcherModel, random: np.random.Generator) -> ExampleVectors:
    samples = _crop_to_loudest(samples - samples.mean())
    features = [compute_step_features(_simulate_variant(samples, index, random)) for index in range(VARIANT_COUNT)]
    vectors = np.stack([VectorExtractor(model).extract_vectors(*variant) for variant in features])
    is_active, is_noise = _classify_steps(features[0][0].sum(axis=1))
    return ExampleVectors(vectors[:, is_active], vectors[0, is_noise])


def _compute_step_energies(samples: Float32Array) -> Float32Array:
    steps = np.pad(samples, (0, -len(samples) % STEP_SAMPLES)).reshape(-1, STEP_SAMPLES)
    energies: Float32Array = np.square(steps).mean(axis=1)
    return energies


def _crop_to_loudest(samples: Float32Array) -> Float32Array:
    """Also fade in and out, so that the edges are not clicks."""
    if len(samples) > MAX_USED_STEPS * STEP_SAMPLES:
        start = np.convolve(_compute_step_energies(samples), np.hanning(MAX_USED_STEPS) + 1, "valid").argmax()
        samples = samples[start * STEP_SAMPLES :][: MAX_USED_STEPS * STEP_SAMPLES]
    indices = np.arange(len(samples), dtype=np.float32)
    faded: Float32Array = samples * np.minimum(1, np.minimum(indices, indices[::-1]) / _FADE_SAMPLES)
    return faded


def _simulate_variant(samples: Float32Array, index: int, random: np.random.Generator) -> Float32Array:
    """Each variant starts at another point within a step. All but the first are in a random room, with more noise."""
    sample_count = (_LEAD_STEPS + -(-len(samples) // STEP_SAMPLES) + _TAIL_STEPS) * STEP_SAMPLES
    fft_size = 1 << (sample_count - 1).bit_length()
    lead_samples = _LEAD_STEPS * STEP_SAMPLES + index * STEP_SAMPLES // VARIANT_COUNT
    spectrum = np.fft.rfft(np.pad(samples, (lead_samples, 0)), fft_size)
    if index:
        decay = 10 ** (-3 * np.arange(_RESPONSE_SAMPLES) / (random.uniform(0.2, 0.9) * SAMPLE_RATE_HZ))
        response = random.standard_normal(_RESPONSE_SAMPLES) * decay
        response *= 10 ** (random.uniform(-6, 10) / 20) / np.linalg.norm(response)
        response[0] += 1
        spectrum *= np.fft.rfft(response.astype(np.float32), fft_size)
    noise_gains = (np.linspace(0.01, 1.01, len(spectrum), dtype=np.float32)) ** -random.uniform(0.2, 1)
    noise_spectrum = random.standard_normal(2 * len(spectrum), np.float32).view(np.complex64) * noise_gains
    sound, noise = (np.fft.irfft(part)[:sample_count].astype(np.float32) for part in (spectrum, noise_spectrum))
    noise_db = random.uniform(-30, -10) if index else -38
    return _scale_to_level(sound, -27) + _scale_to_level(noise, -27 + noise_db)


def _scale_to_level(samples: Float32Array, level_dbfs: float) -> Float32Array:
    return samples * np.float32(10 ** (level_dbfs / 20) / np.sqrt(_compute_step_energies(samples).max() + 1e-20))


def _classify_steps(energies: Float32Array) -> tuple[np.ndarray, np.ndarray]:
    """Return which steps end a window of the sound, and which have only the noise of the room before it.

    All examples may share a hum or a hiss, which must not be learned as the sound.
    """
    levels_db = 10 * np.log10(np.convolve(energies, np.ones(_ENERGY_STEPS) / _ENERGY_STEPS)[: len(energies)] + 1e-20)
    peak_db = levels_db.max()
    floor_db = min(peak_db, 10 * np.log10(np.quantile(energies[_LEAD_STEPS:-_TAIL_STEPS], 0.1) + 1e-20))
    is_active = levels_db >= max(peak_db - _ACTIVE_RANGE_DB, min((peak_db + floor_db) / 2, peak_db - 3))
    is_noise = np.zeros(len(energies), bool)
    if peak_db - floor_db >= _MIN_NOISE_FLOOR_GAP_DB:
        is_noise[_LEAD_STEPS : max(0, np.argmax(levels_db > floor_db + 3) - 1)] = True
    return is_active, is_noise
