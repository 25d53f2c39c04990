"""Signals that are alarms because they persist, and persistent sounds that are not."""

import numpy as np
import pytest

from edgeguard.detection.alarms.table import CONTOUR_SIGNALS
from edgeguard.sources.synthetic import synthesize_beeps, synthesize_demo_scene, synthesize_room_noise, synthesize_siren
from tests.support.alarms import build_silence, detect_labels, find_detections, mix_sounds, predict_alarms
from tests.support.sounds import add_reverberation, synthesize_melody
from tools.evaluation.alarms.catalog import ALARMS, HARMLESS, SQUARE, Recipe, render_recipe


def render_sound(draw_recipe, seconds):
    random = np.random.default_rng(0)
    return np.concatenate([build_silence(1), 0.1 * render_recipe(draw_recipe(random), seconds, random)])


@pytest.mark.parametrize("signal", CONTOUR_SIGNALS, ids=lambda signal: signal.name)
def test_table_entry_is_detected_by_name(signal):
    prediction = predict_alarms(
        add_reverberation(render_sound(lambda _: Recipe(list(signal.segments), SQUARE), 12.5), 0.3)
    )
    assert signal.name in prediction.descriptions.values()
    assert signal.source


@pytest.mark.parametrize("name", ALARMS)
def test_catalog_alarm_is_detected_within_12_seconds(name):
    labels, draw_recipe = ALARMS[name]
    samples = render_sound(draw_recipe, 12.5)
    for rendering in (samples, add_reverberation(samples, 0.4)):
        detections = find_detections(rendering)
        assert {detection.label for detection in detections} <= set(labels)
        assert detections[0].start_seconds <= 1 + 12


@pytest.mark.parametrize("name", HARMLESS)
def test_catalog_harmless_sound_is_not_detected(name):
    samples = render_sound(HARMLESS[name], 16)
    assert detect_labels(samples) == detect_labels(add_reverberation(samples, 0.4)) == []


@pytest.mark.parametrize(
    ("name", "labels"), [("three_pulses", ["smoke_alarm", "co_alarm"]), ("piezo_beeps", ["smoke_alarm"])]
)
def test_ambiguous_alarm_is_described_as_smoke_or_co(name, labels):
    detections = find_detections(render_sound(ALARMS[name][1], 20))
    assert [detection.label for detection in detections] == labels
    assert all("may be a smoke alarm or a CO alarm" in detection.description for detection in detections)


def test_sustained_note_whose_second_harmonic_is_970_hz_is_not_detected():
    assert detect_labels(render_sound(lambda _: Recipe([(485, 485, 1)], (0.3, 1, 0.2, 0.5)), 13)) == []


def test_short_tone_after_brief_beeps_is_not_persistent():
    beeps = synthesize_beeps(3000, [0.15, 0.95] * 7)
    assert detect_labels(np.concatenate([beeps, synthesize_beeps(3650, [0.4, 0.05] * 10 + [0, 3])])) == []


@pytest.mark.parametrize(("depth", "expected"), [(0, ["smoke_alarm"]), (0.8, [])])
def test_continuous_tone_must_have_one_level(depth, expected):
    tone = render_sound(lambda _: Recipe([(805, 805, 1)], SQUARE), 13)
    assert detect_labels(tone * (1 + depth * np.sin(np.linspace(0, 20 * np.pi, len(tone))))) == expected


@pytest.mark.parametrize(("accompaniment_gain", "expected"), [(0, ["smoke_alarm"]), (0.03, [])])
def test_low_sweep_needs_quiet_pause(accompaniment_gain, expected):
    sweeps = render_sound(lambda _: Recipe([(2000, 500, 1.4), (0, 0, 1)], (1.0,)), 14)
    assert detect_labels(mix_sounds(sweeps, accompaniment_gain * synthesize_melody(15))) == expected


@pytest.mark.parametrize(("pulse_seconds", "expected"), [(0.25, []), (0.4, ["smoke_alarm"])])
def test_piezo_beeps_need_duty_cycle_of_one_third(pulse_seconds, expected):
    assert detect_labels(synthesize_beeps(3200, [pulse_seconds, 1 - pulse_seconds] * 14)) == expected


def test_detection_ends_within_seven_seconds_of_tone():
    [detection] = find_detections(synthesize_beeps(3200, [15, 15]))
    assert 15 < detection.end_seconds < 22


def test_alarm_that_starts_over_long_hum_is_detected_within_12_seconds():
    hum = synthesize_beeps(1500, [45], peak_dbfs=-35)
    [detection] = find_detections(
        mix_sounds(hum, synthesize_beeps(3200, [0, 30, *[0.5, 0.5] * 15]), synthesize_room_noise(45))
    )
    assert detection.start_seconds <= 30 + 12


def test_music_siren_noise_and_silence_are_not_detected():
    assert (
        detect_labels(
            np.concatenate(
                [0.1 * synthesize_melody(40), synthesize_siren(20), synthesize_room_noise(12, -20), build_silence(12)]
            )
        )
        == []
    )


def test_demo_scene_has_each_alarm_once_and_none_for_microwave():
    smoke, co = find_detections(synthesize_demo_scene())
    assert (smoke.label, co.label) == ("smoke_alarm", "co_alarm")
    assert smoke.end_seconds < 11.5
