"""Synthesize the household labels' bells, ringers and beeps. Each function draws one of several kinds of device."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from edgeguard.audio_types import SAMPLE_RATE_HZ, Float32Array
from tools.training.audio import synthetic
from tools.training.audio.synthetic import TIMES, build_gate, draw_log_uniform, synthesize_beep_pattern, synthesize_tone

# In semitones: two notes that fall, three-note gongs, and the Westminster chime.
_CHIME_MELODIES = (
    *([0, -4], [0, -4], [0, -4], [0, -3], [0, -3], [0, -5], [0, -2], [0, -4, 0, -4], [0, -3, 0, -3]),
    *([0, -3, -7], [0, -4, -7], [0, -4, -2, -9], [-9, -2, 0, -4], [0, -4, -2, -9, -9, -2, 0, -4]),
)
_MAJOR_SCALE = (0, 2, 4, 5, 7, 9, 11, 12)


def synthesize_doorbell(random: Generator) -> Float32Array:
    """Return a chime, or less often a buzzer or an electric bell."""
    kind = random.choice(["chime", "buzzer", "bell"], p=[0.75, 0.15, 0.1])
    durations = [random.uniform(0.5, 2), random.uniform(0.15, 0.6)] * random.integers(1, 3)
    if kind == "bell":
        bell = _synthesize_struck_bell(random, build_gate(random, durations), random.uniform(1200, 3000), bell_count=1)
        return _cut_to_seconds(bell, sum(durations) + 0.7)
    if kind == "buzzer":
        frequency_hz = random.choice([100, 120, random.uniform(100, 500)])
        pulses = np.exp(-(TIMES * frequency_hz % 1) * draw_log_uniform(random, 2, 40))
        resonance = np.sin(2 * np.pi * random.uniform(600, 2500) * (TIMES % (1 / frequency_hz)))
        return _cut_to_seconds(pulses * resonance * build_gate(random, durations), sum(durations))
    semitones = _CHIME_MELODIES[random.integers(len(_CHIME_MELODIES))]
    base_hz, interval_seconds = draw_log_uniform(random, 420, 1300), draw_log_uniform(random, 0.15, 1.1)
    decay_seconds = draw_log_uniform(random, 0.2, 1.5)
    # A struck bar has inharmonic partials, and an electronic chime has harmonic ones.
    ratios = [(1, 2.76, 5.4), (1, 2.7, 3.9, 5.2, 6.6, 8.4), (1, 2, 3, 5), (1, 3, 5, 7), (1, 1.004, 2, 4)][
        random.integers(5)
    ]
    amplitudes = [1, *(draw_log_uniform(random, 0.01, 1.2) for _ in ratios[1:])]
    damping_exponent, is_monophonic = random.uniform(0, 1.6), random.random() < 0.25
    click_level, tuning = random.choice([0, random.uniform(0, 2)]), random.normal(1, 0.08)
    samples = _cut_to_seconds(np.zeros_like(TIMES), min(len(semitones) * interval_seconds + 2.5 * decay_seconds, 6))
    for index, semitone in enumerate(semitones):
        note = samples[int((index + random.uniform(0, 0.1)) * interval_seconds * SAMPLE_RATE_HZ) :]
        if is_monophonic:
            note[:] = 0
        frequency_hz = base_hz * 2 ** (semitone * tuning / 12)
        partials = _synthesize_partials(len(note), frequency_hz, ratios, amplitudes, decay_seconds, damping_exponent)
        note += _add_click(random, partials, click_level) * random.uniform(0.5, 1)
    return samples


def synthesize_phone_ring(random: Generator) -> Float32Array:
    """Return an electronic trill or a mechanical bell, in a single or a double ring cadence."""
    durations = [0.4, 0.2, 0.4, 2] if random.random() < 0.35 else [random.uniform(0.7, 2), random.uniform(1, 4)]
    gate = build_gate(random, durations * 5)
    if random.random() < 0.35:
        return _synthesize_struck_bell(random, gate, draw_log_uniform(random, 800, 1900))
    pitch_ratios = random.uniform(1.1, 1.45) ** np.arange(random.choice([2, 2, 3]))
    pitch_indices = (TIMES * draw_log_uniform(random, 6, 30) % 1 * len(pitch_ratios)).astype(int)
    frequency_hz = draw_log_uniform(random, 450, 2200) * pitch_ratios[pitch_indices]
    return synthesize_tone(random, frequency_hz.astype(np.float32)) * gate


def synthesize_appliance_beep(random: Generator) -> Float32Array:
    """Return the end-of-cycle signal of a microwave or a washing machine: beeps, a tune, or one bell stroke."""
    kind = random.choice(["beeps", "tune", "bell"], p=[0.7, 0.1, 0.2])
    frequency_hz = random.choice([random.uniform(1800, 2500), draw_log_uniform(random, 950, 4200)])
    if kind == "bell":
        ratios, amplitudes = (1, random.uniform(2.3, 2.8)), (1, random.uniform(0, 0.8))
        decay_seconds = draw_log_uniform(random, 0.1, 0.8)
        samples = _synthesize_partials(32_000, random.uniform(1800, 3200), ratios, amplitudes, decay_seconds, 0.5)
        return _add_click(random, samples, random.uniform(0, 2))
    if kind == "tune":
        note_seconds, note_count = random.uniform(0.12, 0.35), random.integers(4, 16)
        semitones = random.choice(_MAJOR_SCALE, 70)[(TIMES / note_seconds).astype(int)]
        tone = synthesize_tone(random, (random.uniform(1000, 2200) * 2 ** (semitones / 12)).astype(np.float32))
        gate = build_gate(random, [0.8 * note_seconds, 0.2 * note_seconds] * note_count)
        return _cut_to_seconds(tone * gate, note_seconds * note_count)
    on_seconds = draw_log_uniform(random, 0.12, 1.1)
    off_seconds = min(max(on_seconds * draw_log_uniform(random, 0.5, 2.5), 0.2), 1.1)
    beep_count = random.integers(1 if on_seconds > 0.5 else 2, 7)
    return synthesize_beep_pattern(random, frequency_hz, [on_seconds, off_seconds] * beep_count)


def synthesize_alarm_clock(random: Generator) -> Float32Array:
    """Return bursts of short beeps, the buzz of a clock radio, or the twin bells of a mechanical clock."""
    synthesizers: list[Callable[[], Float32Array]] = [
        lambda: synthetic.synthesize_beep_bursts(random),
        lambda: synthesize_beep_pattern(
            random, draw_log_uniform(random, 400, 1300), [random.uniform(0.2, 0.5), random.uniform(0.12, 0.45)] * 25
        ),
        lambda: _synthesize_struck_bell(random, np.ones_like(TIMES), draw_log_uniform(random, 1800, 4000)),
    ]
    return synthesizers[random.choice(len(synthesizers), p=[0.6, 0.2, 0.2])]()


def _synthesize_struck_bell(
    random: Generator, gate: Float32Array, frequency_hz: float, bell_count: int = 2
) -> Float32Array:
    """Return one or two bells that a clapper strikes in turn while `gate` is open."""
    strike_rate_hz, decay_seconds = random.uniform(10, 25) * 2 / bell_count, draw_log_uniform(random, 0.1, 0.6)
    seconds_since_open = TIMES - np.maximum.accumulate(np.where(gate > 0.5, TIMES, 0))
    samples = np.zeros_like(TIMES)
    for phase, bell_hz in ((0, frequency_hz), (0.5, frequency_hz * random.uniform(1.03, 1.3)))[:bell_count]:
        strikes = np.exp(-((TIMES * strike_rate_hz + phase) % 1) * random.uniform(0.3, 2))
        ratios, amplitudes = (1, *random.uniform(1.5, 4.5, 3)), random.uniform(0.2, 1, 4).tolist()
        samples += _synthesize_partials(len(TIMES), bell_hz, ratios, amplitudes, np.inf, 0) * np.maximum(
            strikes, 1 - gate
        )
        samples += random.standard_normal(len(TIMES), np.float32) * strikes**8 * gate * random.uniform(0, 0.3)
    return np.asarray(samples * np.exp(-seconds_since_open / decay_seconds), np.float32)


def _synthesize_partials(
    sample_count: int,
    frequency_hz: float,
    ratios: Sequence[float],
    amplitudes: Sequence[float],
    decay_seconds: float,
    damping_exponent: float,
) -> Float32Array:
    """Return decaying sines at `ratios` of `frequency_hz`. Each decays `ratio ** damping_exponent` times as fast."""
    times, samples = TIMES[:sample_count], np.zeros(sample_count, np.float32)
    for ratio, amplitude in zip(ratios, amplitudes, strict=True):
        if frequency_hz * ratio < SAMPLE_RATE_HZ / 2:
            envelope = np.exp(times * np.float32(-(ratio**damping_exponent) / decay_seconds))
            samples += amplitude * np.sin(times * np.float32(2 * np.pi * frequency_hz * ratio)) * envelope
    return samples


def _add_click(random: Generator, samples: Float32Array, level: float) -> Float32Array:
    """Add the noise of the hammer to the start of `samples`, in place."""
    click = samples[:400]
    click += level * random.standard_normal(len(click)) * np.exp(-np.arange(len(click)) / 80)
    return samples


def _cut_to_seconds(samples: Float32Array, seconds: float) -> Float32Array:
    return samples[: int(seconds * SAMPLE_RATE_HZ)].astype(np.float32)
