"""Dead and healthy inputs, from their samples to the health report."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.detection.signal_faults import SignalFaultDetector
from edgeguard.health import HealthCode
from edgeguard.sources.synthetic import synthesize_room_noise
from tools.evaluation.health.simulation import apply_g711, apply_noise_gate, collect_fault_changes, quantize_samples

LSB = 2.0**-15


def generate_noise(times, level_dbfs):
    return np.random.default_rng(0).standard_normal(len(times), np.float32) * 10 ** (level_dbfs / 20)


def generate_room_tone(times, level_dbfs):
    return np.resize(synthesize_room_noise(65_536 / SAMPLE_RATE_HZ, level_dbfs), len(times))


def generate_tone(times, frequency_hz, level_dbfs):
    return 2**0.5 * 10 ** (level_dbfs / 20) * np.sin(2 * np.pi * frequency_hz * times)


def generate_dither(times):
    return np.random.default_rng(0).integers(-1, 2, len(times)) * LSB


def repeat_buffer(times, seconds):
    return np.resize(generate_room_tone(times[times < seconds], -50), len(times))


def build_times(rate_hz, seconds=60):
    return np.arange(seconds * rate_hz) / rate_hz


DEAD_INPUTS = {
    "dither": (generate_dither, HealthCode.DITHER_ONLY),
    "dither on a DC offset": (lambda times: generate_dither(times) + 0.25, HealthCode.DITHER_ONLY),
    "20 ms buffer": (lambda times: repeat_buffer(times, 0.02), HealthCode.REPEATING_BUFFER),
    "93.1 ms buffer": (lambda times: repeat_buffer(times, 0.0931), HealthCode.REPEATING_BUFFER),
    "256 ms buffer": (lambda times: repeat_buffer(times, 0.256), HealthCode.REPEATING_BUFFER),
    "square noise": (lambda times: np.sign(generate_noise(times, 0)), HealthCode.OVERLOADED),
    "random words": (lambda times: np.random.default_rng(0).uniform(-1, 1, len(times)), HealthCode.OVERLOADED),
    "50 Hz tone": (lambda times: generate_tone(times, 50, -30), HealthCode.REPEATING_BUFFER),
    "49.97 Hz tone": (lambda times: generate_tone(times, 49.97, -10), HealthCode.NO_NOISE_FLOOR),
    "8 s of zeros in 10": (lambda times: generate_room_tone(times, -60) * (times % 10 < 2), HealthCode.DROPOUTS),
    "0.2 s of zeros in 0.25": (lambda times: generate_noise(times, -60) * (times % 0.25 < 0.05), HealthCode.DROPOUTS),
}

HEALTHY_INPUTS = {
    "room at -72 dBFS": lambda times: generate_room_tone(times, -72),
    "room at -90 dBFS": lambda times: generate_room_tone(times, -90),
    "MEMS self-noise": lambda times: generate_noise(times, -91),
    "fridge": lambda times: generate_tone(times, 50, -35) + generate_noise(times, -80),
    "loud buzz over a low floor": lambda times: 0.3 * ((times * 50) % 1) + generate_noise(times, -85),
    "ticking clock": lambda times: generate_tone(times, 3000, -30) * (times % 0.5 < 0.01) + generate_noise(times, -80),
    "overdriven sounder": lambda times: generate_tone(times, 3100, 20) + generate_noise(times, -40),
    "1 s of zeros in 10": lambda times: generate_room_tone(times, -60) * (times % 10 > 1),
}


@pytest.mark.parametrize("rate_hz", [SAMPLE_RATE_HZ, 44_100])
@pytest.mark.parametrize("name", DEAD_INPUTS)
def test_dead_input_is_reported_within_45_seconds_and_stays_reported(name, rate_hz):
    generate, expected_code = DEAD_INPUTS[name]
    [(seconds, code)] = collect_fault_changes(quantize_samples(generate(build_times(rate_hz))), rate_hz)
    assert code is expected_code and seconds < 45


@pytest.mark.parametrize("name", ["20 ms buffer", "256 ms buffer", "square noise", "50 Hz tone", "8 s of zeros in 10"])
def test_dead_input_behind_g711_is_reported(name):
    generate, expected_code = DEAD_INPUTS[name]
    [(_, code)] = collect_fault_changes(apply_g711(generate(build_times(8000)), "alaw"), 8000)
    assert code is expected_code


@pytest.mark.parametrize("name", HEALTHY_INPUTS)
def test_healthy_input_is_never_reported(name):
    assert (
        collect_fault_changes(quantize_samples(HEALTHY_INPUTS[name](build_times(SAMPLE_RATE_HZ))), SAMPLE_RATE_HZ) == []
    )


@pytest.mark.parametrize("law", ["alaw", "mulaw"])
@pytest.mark.parametrize("name", ["room at -72 dBFS", "fridge"])
def test_quiet_room_behind_g711_is_never_reported(name, law):
    assert collect_fault_changes(apply_g711(HEALTHY_INPUTS[name](build_times(8000)), law), 8000) == []


def test_room_that_mulaw_mostly_rounds_to_zero_has_no_dropouts():
    times = build_times(8000)
    samples = apply_g711(generate_noise(times, -100) + generate_noise(times, -84) * (times % 2 < 0.2), "mulaw")
    assert collect_fault_changes(samples, 8000) == []


@pytest.mark.parametrize("level_dbfs", [-72, -62, -60])
def test_gated_room_is_never_reported_if_silence_is_allowed(level_dbfs):
    gated = apply_noise_gate(quantize_samples(generate_room_tone(build_times(SAMPLE_RATE_HZ), level_dbfs)), 320, -60)
    assert collect_fault_changes(gated, SAMPLE_RATE_HZ, silence_is_fault=False) == []


def test_fault_clears_within_5_seconds_of_recovery():
    times = build_times(SAMPLE_RATE_HZ)
    samples = quantize_samples(np.where(times < 45, generate_dither(times), generate_room_tone(times, -72)))
    assert collect_fault_changes(samples, SAMPLE_RATE_HZ)[1:] == [(pytest.approx(47.5, abs=2.5), None)]


@settings(max_examples=20)
@given(st.lists(st.integers(0, 39 * 4000 - 1), max_size=20))
def test_fault_is_set_at_the_same_sample_for_any_block_boundaries(boundaries):
    samples, detector = quantize_samples(generate_dither(build_times(4000, 39))), SignalFaultDetector(4000)
    for block in np.split(samples[:-1], sorted(boundaries)):
        detector.process_samples(block)
    assert detector.fault is None
    detector.process_samples(samples[-1:])
    assert detector.fault is HealthCode.DITHER_ONLY
