import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.audio_types import FRAME_SAMPLES, FRAMES_PER_STEP, SAMPLE_RATE_HZ, STEP_SAMPLES
from edgeguard.detection.spectrum import compute_power_spectrum
from edgeguard.inference.features import MfccFeatures, WaveformFeatures, compute_mel_levels


def synthesize_noise_bursts(seed, step_count=8):
    random = np.random.default_rng(seed)
    envelope = (10 ** random.uniform(-1.7, -0.7, step_count * FRAMES_PER_STEP + 1)).repeat(FRAME_SAMPLES)
    return (random.standard_normal(len(envelope)) * envelope).astype(np.float32)


def extract_model_inputs(samples):
    inputs = (
        *MfccFeatures().extract_inputs(compute_mel_levels(compute_power_spectrum(samples))),
        *WaveformFeatures().extract_inputs(samples[FRAME_SAMPLES - 1 :]),
    )
    # The first step is relative to the silence before the stream.
    return [tensor[FRAMES_PER_STEP:].astype(int) for tensor in inputs]


def test_full_scale_sine_has_power_one_in_its_bin():
    power = compute_power_spectrum(
        np.sin(2 * np.pi * 1000 * np.arange(SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ).astype(np.float32)
    )
    assert set(power.argmax(axis=1)) == {32}
    assert power.max(axis=1) == pytest.approx(1, rel=1e-4)


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(-30, 0), st.floats(-0.2, 0.2))
def test_inputs_are_independent_of_gain_and_dc_offset(seed, gain_db, dc_offset):
    samples = synthesize_noise_bursts(seed)
    changed = (samples * 10 ** (gain_db / 20) + dc_offset).astype(np.float32)
    for expected, actual in zip(extract_model_inputs(samples), extract_model_inputs(changed), strict=True):
        assert np.abs(expected - actual).mean() < 0.3


def test_impulse_exceeds_moving_average_although_it_sets_the_peak():
    samples = np.random.default_rng(0).normal(0, 0.001, 4 * STEP_SAMPLES + FRAME_SAMPLES).astype(np.float32)
    samples[-2 * FRAME_SAMPLES :] *= 100
    bands, _ = MfccFeatures().extract_inputs(compute_mel_levels(compute_power_spectrum(samples)))
    assert abs(bands[-8, :, 1].mean()) < 4
    assert bands[-1, :, 1].mean() == pytest.approx(2 * 40, abs=8)
