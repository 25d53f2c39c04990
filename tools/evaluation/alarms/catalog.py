"""Random alarms and harmless sounds. They are written independently of the detector's table, and vary beyond it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.detection.alarms.signals import CO_ALARM, SMOKE_ALARM

SMOKE, CO, EITHER = (SMOKE_ALARM,), (CO_ALARM,), (SMOKE_ALARM, CO_ALARM)
SINE, PIEZO = (1.0,), (1.0, 0.1)
SQUARE = tuple(1 / order if order % 2 else 0.0 for order in range(1, 16))
SAWTOOTH = tuple(1 / order for order in range(1, 12))
HORN = (0.15, 0.5, 1.0, 0.3, 0.25, 0.1)
"""A small horn radiates its fundamental poorly."""


@dataclass(frozen=True)
class Recipe:
    segments: list[tuple[float, float, float]]
    """(start Hz, end Hz, seconds). 0 Hz is a pause."""
    harmonics: tuple[float, ...] = PIEZO
    """The amplitude of each harmonic."""
    repeats: bool = True
    drift: float = 0.0
    """The standard deviation of a slow random change of pitch, as a fraction."""
    jitter: float = 0.0
    """The standard deviation of each segment's length, as a fraction."""


def render_recipe(recipe: Recipe, seconds: float, random: Generator) -> np.ndarray:
    """Return `seconds` of `recipe`, with an error of up to 1.5% in pitch and 3% in tempo."""
    pitch, tempo = random.uniform(0.985, 1.015), random.uniform(0.97, 1.03)
    sample_count = round(seconds * SAMPLE_RATE_HZ)
    cycle_count = int(seconds / sum(segment[2] for segment in recipe.segments) * 1.3) + 1 if recipe.repeats else 1
    parts = [
        np.linspace(start_hz, end_hz, max(round(length * tempo * SAMPLE_RATE_HZ * random.normal(1, recipe.jitter)), 1))
        for start_hz, end_hz, length in recipe.segments * cycle_count
    ]
    frequency_hz = pitch * np.concatenate([*parts, np.zeros(sample_count)])[:sample_count]
    if recipe.drift:
        knots = random.normal(1, recipe.drift, round(seconds * 1.5))
        frequency_hz *= np.interp(np.linspace(0, len(knots) - 1, sample_count), np.arange(len(knots)), knots)
    cycles = (np.cumsum(frequency_hz / SAMPLE_RATE_HZ) % 1).astype(np.float32)
    tone = np.zeros(sample_count, np.float32)
    for order, gain in enumerate(recipe.harmonics, start=1):
        if gain and (is_audible := (frequency_hz > 0) & (order * frequency_hz < 7800)).any():
            tone += np.float32(gain) * np.sin(np.float32(2 * np.pi * order) * cycles) * is_audible
    return tone * np.convolve(frequency_hz > 0, np.full(32, 1 / 32, np.float32), "same")


def build_pulses(start_hz: float, spans: list[float], end_hz: float | None = None) -> list[tuple[float, float, float]]:
    """Return a tone or sweep, and a pause, in turn."""
    return [(0, 0, span) if index % 2 else (start_hz, end_hz or start_hz, span) for index, span in enumerate(spans)]


def _build_group(frequency_hz: float, count: int, pulse: float, gap: float, pause: float, **options: object) -> Recipe:
    return Recipe(build_pulses(frequency_hz, [pulse, gap] * (count - 1) + [pulse, pause]), **options)


def _build_tones(frequencies_hz: list[float], seconds: float, **options: object) -> Recipe:
    return Recipe([(frequency_hz, frequency_hz, seconds) for frequency_hz in frequencies_hz], **options)


def _build_beeps(frequency_hz: float, period: float, duty_cycle: float, **options: object) -> Recipe:
    return Recipe(build_pulses(frequency_hz, [period * duty_cycle, period * (1 - duty_cycle)]), **options)


def _draw_piezo_hz(random: Generator) -> float:
    return random.uniform(2700, 3700)


def _draw_timbre(random: Generator) -> tuple[float, ...]:
    return (SQUARE, SQUARE, SAWTOOTH, HORN)[random.integers(4)]


def _draw_t3(random: Generator) -> list[float]:
    pulse, gap, pause = random.uniform(0.92, 1.08, 3) * (0.5, 0.5, 1.5)
    return [pulse, gap, pulse, gap, pulse, pause]


def _draw_sounder(*segments: tuple[float, float, float]) -> Callable[[Generator], Recipe]:
    return lambda random: Recipe(list(segments), _draw_timbre(random))


def _draw_voice_alarm(random: Generator) -> Recipe:
    sweep = build_pulses(random.uniform(600, 1500), [random.uniform(0.5, 1), 0.15], random.uniform(3000, 3800))
    return Recipe([*sweep * random.integers(1, 4), (0, 0, random.uniform(0.8, 2))])


def _draw_cricket(random: Generator) -> Recipe:
    frequency_hz, pulse = random.uniform(2800, 4800), random.uniform(0.012, 0.02)
    spans = [pulse, pulse] * random.integers(3, 8) + [0, random.uniform(0.2, 0.5)]
    return Recipe(build_pulses(frequency_hz * 1.02, spans, frequency_hz * 0.98), SINE, drift=0.003, jitter=0.06)


def _draw_bird(random: Generator) -> Recipe:
    start_hz, end_hz = random.uniform(2300, 4500, 2)
    spans = [random.uniform(0.08, 0.3), 0.12] * random.integers(2, 7) + [0, random.uniform(0.5, 2)]
    return Recipe(build_pulses(start_hz, spans, end_hz), SINE, drift=0.02, jitter=0.12)


def _draw_ring_tone(random: Generator) -> Recipe:
    keys = random.choice([0, 2, 4, 5, 7, 9, 11, 12, 14, 16], 8)
    notes = _build_tones(list(random.uniform(400, 1400) * 2 ** (keys / 12)), random.uniform(0.12, 0.35)).segments
    return Recipe([*notes, (0, 0, random.uniform(0.3, 2))], (SINE, SQUARE, SAWTOOTH)[random.integers(3)])


def _draw_vehicle_sweep(min_period: float, max_period: float) -> Callable[[Generator], Recipe]:
    def draw_recipe(random: Generator) -> Recipe:
        low_hz, high_hz = random.uniform(550, 750), random.uniform(1300, 1700)
        period, rise = random.uniform(min_period, max_period), random.uniform(0.35, 0.65)
        return Recipe([(low_hz, high_hz, period * rise), (high_hz, low_hz, period * (1 - rise))], _draw_timbre(random))

    return draw_recipe


def _draw_vehicle_tones(random: Generator) -> Recipe:
    tones = ((435, 488, 1.1), (435, 580, 0.55), (420, 516, 0.55), (440, 585, 0.75), (960, 770, 0.65), (670, 1100, 0.5))
    *frequencies_hz, seconds = tones[random.integers(len(tones))]
    return _build_tones(frequencies_hz, seconds, harmonics=_draw_timbre(random))


_JAPANESE_SEGMENTS = [*build_pulses(2700, [0.95, 0.07]), *build_pulses(520, [0.9, 0.35, 0.9, 1.83], 3820)]

ALARMS: dict[str, tuple[tuple[str, ...], Callable[[Generator], Recipe]]] = {
    "t3_piezo": (SMOKE, lambda r: Recipe(build_pulses(_draw_piezo_hz(r), _draw_t3(r)))),
    "t3_520_hz": (SMOKE, lambda r: Recipe(build_pulses(r.uniform(475, 565), _draw_t3(r)), SQUARE)),
    "t3_any_pitch": (SMOKE, lambda r: Recipe(build_pulses(r.uniform(400, 2500), _draw_t3(r)), _draw_timbre(r))),
    "t3_swept_low": (SMOKE, lambda r: Recipe(build_pulses(500, _draw_t3(r), 1200), _draw_timbre(r))),
    "t3_swept_high": (SMOKE, lambda r: Recipe(build_pulses(r.uniform(1000, 2800), _draw_t3(r), r.uniform(3000, 3800)))),
    "t4_piezo": (CO, lambda r: _build_group(_draw_piezo_hz(r), 4, *r.uniform(0.9, 1.1, 3) * (0.1, 0.1, 5))),
    "t4_uneven": (CO, lambda r: _build_group(_draw_piezo_hz(r), 4, r.uniform(0.1, 0.15), r.uniform(0.03, 0.1), 5)),
    "t4_any_pitch": (CO, lambda r: _build_group(r.uniform(470, 2500), 4, 0.1, 0.1, 5, harmonics=SQUARE)),
    "t4_swept": (CO, lambda r: Recipe(build_pulses(r.uniform(2400, 3000), [0.1] * 7 + [5], r.uniform(3200, 3800)))),
    "three_pulses": (EITHER, lambda r: _build_group(_draw_piezo_hz(r), 3, 0.3, 0.25, 1)),
    "three_rapid_pulses": (EITHER, lambda r: _build_group(_draw_piezo_hz(r), 3, 0.15, 0.1, 0.5)),
    "piezo_beeps": (SMOKE, lambda r: _build_beeps(_draw_piezo_hz(r), r.uniform(0.15, 1.5), r.uniform(0.42, 0.85))),
    "piezo_continuous": (SMOKE, lambda r: _build_tones([_draw_piezo_hz(r)], 1)),
    "piezo_sweep": (SMOKE, lambda r: Recipe([(r.uniform(2600, 2900), r.uniform(3200, 3800), r.uniform(0.08, 0.6))])),
    "japanese": (SMOKE, lambda r: Recipe(_JAPANESE_SEGMENTS)),
    "voice_alarm_sweep": (SMOKE, _draw_voice_alarm),
    "din_33404": (SMOKE, _draw_sounder((1200, 500, 1))),
    "nf_s32_001": (SMOKE, _draw_sounder((554, 554, 0.1), (440, 440, 0.4))),
    "nen_2575": (SMOKE, _draw_sounder((500, 1200, 3.5), (0, 0, 0.5))),
    "as_2220": (SMOKE, _draw_sounder((500, 1200, 3.75), (0, 0, 0.25))),
    "as_1670_alert": (SMOKE, _draw_sounder((420, 420, 0.625), (0, 0, 0.625))),
    "nfpa_whoop": (SMOKE, _draw_sounder((422, 775, 0.85), (0, 0, 1))),
    "ss_031711": (SMOKE, _draw_sounder((500, 500, 0.15), (0, 0, 0.1))),
    "bs_two_tone": (SMOKE, _draw_sounder((800, 800, 0.25), (970, 970, 0.25))),
    "bs_fast_sweep": (SMOKE, _draw_sounder((800, 970, 1 / 7))),
    "bs_slow_sweep": (SMOKE, _draw_sounder((800, 970, 1))),
    "bs_continuous": (SMOKE, _draw_sounder((970, 970, 1))),
    "bs_intermittent": (SMOKE, _draw_sounder((970, 970, 1), (0, 0, 1))),
    "high_sweep": (SMOKE, _draw_sounder((2400, 2850, 1 / 7))),
}
"""By name: the labels of which one is expected, and a function that draws a recipe."""

HARMLESS: dict[str, Callable[[Generator], Recipe]] = {
    "one_beep": lambda r: _build_group(_draw_piezo_hz(r), 1, r.uniform(0.1, 4), 0, 0, repeats=False),
    "washing_machine": lambda r: _build_group(_draw_piezo_hz(r), r.integers(3, 10), 0.5, 0.5, 0, repeats=False),
    "appliance_melody": lambda r: _build_tones(list(2093 * 2 ** (r.integers(0, 12, 40) / 12)), 0.3, repeats=False),
    "microwave": lambda r: _build_group(r.uniform(1900, 3500), r.integers(3, 6), 0.45, 0.5, r.uniform(6, 15)),
    "fridge_door": lambda r: _build_beeps(r.uniform(2000, 4100), r.uniform(1, 3), r.uniform(0.05, 0.15)),
    "alarm_clock": lambda r: _build_group(r.choice([2048, 2730, 3100, 4096]), 4, 0.0625, 0.0625, 0.5625),
    "timer": lambda r: _build_beeps(r.choice([2048, 2300, 4096]), r.uniform(0.25, 1), 0.5),
    "reversing_truck": lambda r: _build_beeps(
        r.uniform(900, 1450), r.uniform(0.7, 1.3), 0.5, harmonics=_draw_timbre(r)
    ),
    "busy_tone": lambda r: _build_beeps(r.choice([400, 425, 450]), r.choice([0.5, 0.75, 1]), 0.5, harmonics=SINE),
    "test_tone": lambda r: _build_tones([r.choice([425, 440, 1000])], 1, harmonics=SINE),
    "medical_three": lambda r: _build_group(r.uniform(400, 1000), 3, 0.15, 0.1, r.uniform(3, 7), harmonics=SAWTOOTH),
    "medical_five": lambda r: Recipe(
        build_pulses(r.uniform(400, 1000), [0.12, 0.08, 0.12, 0.08, 0.12, 0.28, 0.12, 0.08, 0.12, r.uniform(3, 6)]),
        SAWTOOTH,
    ),
    "heart_monitor": lambda r: _build_beeps(r.uniform(500, 3000), r.uniform(0.6, 1.1), 0.12, jitter=0.02),
    "telephone_trill": lambda r: Recipe(
        [*_build_tones(list(r.uniform(700, 2400) * np.array([1, 1.25])), 0.03).segments * 16, (0, 0, r.uniform(2, 4))],
        SQUARE,
    ),
    "ring_tone": _draw_ring_tone,
    "kettle": lambda r: _build_tones([r.uniform(1800, 3700)], 1, harmonics=SINE, drift=r.uniform(0.004, 0.02)),
    "cricket": _draw_cricket,
    "bird": _draw_bird,
    "siren_wail": _draw_vehicle_sweep(2.5, 6),
    "siren_yelp": _draw_vehicle_sweep(0.08, 0.45),
    "siren_two_tone": _draw_vehicle_tones,
}
