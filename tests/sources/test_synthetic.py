import numpy as np
import pytest

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.sources.synthetic import (
    synthesize_co_alarm,
    synthesize_demo_scene,
    synthesize_room_noise,
    synthesize_siren,
    synthesize_smoke_alarm,
)


def measure_spans(samples):
    is_on = np.abs(samples).reshape(-1, SAMPLE_RATE_HZ // 100).max(axis=1) > 0
    return np.diff(np.flatnonzero(np.diff(is_on, prepend=False, append=True))) / 100


def find_peak_frequency(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * SAMPLE_RATE_HZ / len(samples)


@pytest.mark.parametrize(
    "synthesize",
    [
        synthesize_smoke_alarm,
        synthesize_co_alarm,
        synthesize_siren,
        synthesize_demo_scene,
        lambda: synthesize_room_noise(1),
    ],
)
def test_synthesis_is_deterministic_mono_float32_without_clipping(synthesize):
    samples = synthesize()
    assert (samples.dtype, samples.ndim) == (np.float32, 1)
    assert 0 < np.abs(samples).max() < 1
    assert np.array_equal(samples, synthesize())


def test_synthesis_with_different_seed_gives_different_samples():
    assert not np.array_equal(synthesize_siren(1, seed=1), synthesize_siren(1, seed=2))
    assert not np.array_equal(synthesize_room_noise(1, seed=1), synthesize_room_noise(1, seed=2))


def test_smoke_alarm_has_t3_timing():
    assert measure_spans(synthesize_smoke_alarm(cycles=2)) == pytest.approx(([0.5] * 5 + [1.5]) * 2)


def test_co_alarm_with_time_scale_has_scaled_t4_timing():
    assert measure_spans(synthesize_co_alarm(cycles=1, time_scale=1.1)) == pytest.approx([0.11] * 7 + [5.5])


def test_smoke_alarm_has_requested_frequency_and_peak():
    alarm = synthesize_smoke_alarm(2900, peak_dbfs=-20)
    assert find_peak_frequency(alarm) == pytest.approx(2900, abs=2)
    assert np.abs(alarm).max() == pytest.approx(0.1)


def test_smoke_alarm_at_520_hz_is_square_wave():
    amplitude = np.abs(np.fft.rfft(synthesize_smoke_alarm(520)[:SAMPLE_RATE_HZ]))
    assert amplitude[[1040, 1560]] / amplitude[520] == pytest.approx([0, 1 / 3], abs=0.01)


def test_siren_sweeps_up_and_down():
    frequencies_hz = np.array(
        [find_peak_frequency(part) for part in synthesize_siren(8).reshape(-1, SAMPLE_RATE_HZ // 4)]
    )
    assert frequencies_hz.min() < 850 and frequencies_hz.max() > 1350
    assert np.count_nonzero(np.diff(frequencies_hz > 1100)) >= 3


def test_room_noise_has_requested_level():
    assert np.sqrt(np.mean(synthesize_room_noise(2, level_dbfs=-40) ** 2)) == pytest.approx(0.01, rel=0.001)


def test_demo_scene_starts_quiet_and_has_alarm_within_three_seconds():
    scene = synthesize_demo_scene()
    assert 30 < len(scene) / SAMPLE_RATE_HZ < 40
    assert 0.5 < np.argmax(np.abs(scene) > 0.05) / SAMPLE_RATE_HZ < 3
