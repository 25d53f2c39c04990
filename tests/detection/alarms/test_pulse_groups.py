"""T3, T4 and low-battery chirps."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.sources.synthetic import (
    synthesize_beeps,
    synthesize_co_alarm,
    synthesize_room_noise,
    synthesize_smoke_alarm,
)
from tests.support.alarms import build_silence, detect_labels, find_detections, mix_sounds, predict_alarms
from tests.support.sounds import (
    HARMLESS_PATTERNS,
    add_reverberation,
    build_gate,
    build_t3_spans,
    build_t4_spans,
    synthesize_melody,
    synthesize_notes,
)
from tools.evaluation.alarms.conditions import apply_g711, drop_packets

SYNTHESIZERS = {"smoke_alarm": synthesize_smoke_alarm, "co_alarm": synthesize_co_alarm}
SPAN_BUILDERS = {"smoke_alarm": build_t3_spans, "co_alarm": build_t4_spans}
parametrize_label = pytest.mark.parametrize("label", SYNTHESIZERS)
parametrize_frequency = pytest.mark.parametrize("frequency_hz", [520, 3100])
TIME_SCALES = st.floats(0.9, 1.1)
PERSISTENT_PIEZO_PATTERNS = {"four beeps repeated", "reversing lorry"}
"""These sound for over a third of the time, so they are alarms in the piezo band."""


@parametrize_label
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.floats(400, 3900), st.tuples(TIME_SCALES, TIME_SCALES, TIME_SCALES), st.floats(0, 1))
def test_alarm_at_any_pitch_within_tolerance_is_one_detection(label, frequency_hz, time_scales, lead_seconds):
    alarm = synthesize_beeps(frequency_hz, SPAN_BUILDERS[label](*time_scales) * 4)
    assert detect_labels(np.concatenate([build_silence(lead_seconds), alarm])) == [label]


@parametrize_label
@parametrize_frequency
@pytest.mark.parametrize("time_scale", [0.88, 1.12])
def test_alarm_slightly_out_of_tolerance_is_detected(label, frequency_hz, time_scale):
    assert detect_labels(SYNTHESIZERS[label](frequency_hz, cycles=4, time_scale=time_scale)) == [label]


@pytest.mark.parametrize(
    ("label", "max_latency_seconds", "last_pulse_seconds", "description"),
    [("smoke_alarm", 5.3, 10.5, "the T3 pattern (3.1 kHz)"), ("co_alarm", 7.3, 12.1, "the T4 pattern (3.3 kHz)")],
)
def test_detection_starts_in_second_cycle_and_ends_after_last(
    label, max_latency_seconds, last_pulse_seconds, description
):
    [detection] = find_detections(np.concatenate([SYNTHESIZERS[label](cycles=3), build_silence(10)]))
    assert detection.start_seconds < max_latency_seconds
    assert last_pulse_seconds < detection.end_seconds < last_pulse_seconds + 7.5
    assert detection.description == description


def test_score_rises_with_each_cycle():
    scores = predict_alarms(synthesize_smoke_alarm(cycles=5)).scores[:, 0]
    assert np.all(np.diff(scores) >= 0)
    assert np.unique(scores) == pytest.approx([0, 0.7, 0.85, 1])


def test_co_alarm_with_60_second_pause_is_detected_but_not_held():
    detections = find_detections(synthesize_co_alarm(cycles=3, pause_seconds=60))
    assert [detection.label for detection in detections] == ["co_alarm"] * 2
    assert all(detection.end_seconds - detection.start_seconds < 7 for detection in detections)


@parametrize_label
@pytest.mark.parametrize("peak_dbfs", [-100, -50, 0])
def test_alarm_at_any_level_is_detected(label, peak_dbfs):
    assert detect_labels(SYNTHESIZERS[label](peak_dbfs=peak_dbfs)) == [label]


@parametrize_label
@parametrize_frequency
@pytest.mark.parametrize("rt60_seconds", [0.3, 0.6, 0.9])
def test_alarm_with_reverberation_is_detected(label, frequency_hz, rt60_seconds):
    assert detect_labels(add_reverberation(SYNTHESIZERS[label](frequency_hz), rt60_seconds)) == [label]


@parametrize_label
@pytest.mark.parametrize(("frequency_hz", "music_db"), [(3100, 0), (520, -10)])
def test_alarm_with_music_is_detected(label, frequency_hz, music_db):
    alarm = SYNTHESIZERS[label](frequency_hz)
    music = synthesize_melody(len(alarm) / SAMPLE_RATE_HZ) * alarm[alarm != 0].std() * 10 ** (music_db / 20)
    assert set(detect_labels(mix_sounds(alarm, music))) == {label}


@parametrize_label
@parametrize_frequency
def test_alarm_through_g711_is_detected(label, frequency_hz):
    assert detect_labels(apply_g711(SYNTHESIZERS[label](frequency_hz))) == [label]


@pytest.mark.parametrize("packet_seconds", [0.02, 0.04, 0.064, 0.128])
@pytest.mark.parametrize("is_gated", [False, True])
def test_co_alarm_with_20_percent_packet_loss_is_at_most_three_seconds_late(packet_seconds, is_gated):
    alarm = np.concatenate([build_silence(1), synthesize_co_alarm(cycles=2)])
    alarm = alarm if is_gated else add_reverberation(alarm, 0.3)
    [lossless] = find_detections(alarm)
    trials = [find_detections(drop_packets(alarm, packet_seconds, np.random.default_rng(seed))) for seed in range(5)]
    detections = [detection for trial in trials for detection in trial]
    # Behind a noise gate, a burst that has lost all but one of its pulses is a single beep.
    assert len(detections) >= (4 if is_gated and packet_seconds > 0.1 else 5)
    assert {detection.label for detection in detections} == {"co_alarm"}
    assert max(detection.start_seconds for detection in detections) <= lossless.start_seconds + 3


def test_steady_tone_with_packet_loss_is_not_co_alarm():
    tone = add_reverberation(synthesize_beeps(3200, [30]))
    assert "co_alarm" not in detect_labels(drop_packets(tone, 0.128, np.random.default_rng(0)))


@parametrize_label
def test_warbling_alarm_is_detected(label):
    gate = build_gate(SPAN_BUILDERS[label]() * 3)
    radians = 2 * np.pi * np.arange(len(gate)) / SAMPLE_RATE_HZ
    assert detect_labels(0.2 * gate * np.sin(3200 * radians + 120 / 15 * np.sin(15 * radians))) == [label]


@parametrize_label
@pytest.mark.parametrize(
    ("frequency_hz", "harmonic_gains"),
    [(2000, [1]), (1000, [1, 0.3, 0.5]), (1550, [1, 0.5]), (523, [1, 0.5, 0.33, 0.25, 0.2, 0.17])],
)
def test_alarm_with_any_timbre_is_detected(label, frequency_hz, harmonic_gains):
    assert detect_labels(synthesize_notes(SPAN_BUILDERS[label]() * 3, frequency_hz, harmonic_gains)) == [label]


def test_bass_notes_in_t3_rhythm_are_not_detected():
    assert detect_labels(synthesize_beeps(300, build_t3_spans() * 3)) == []


def test_series_of_doorbell_rings_and_later_ring_are_not_t4():
    ring = [0.1] * 7
    assert detect_labels(synthesize_beeps(700, [*ring, 1.4, *ring, 1.4, *ring, 5, *ring, 2])) == []


def test_t3_from_buzzer_without_clear_pitch_is_detected():
    assert detect_labels(add_reverberation(synthesize_notes(build_t3_spans() * 2, 60, np.full(60, 0.1)))) == [
        "smoke_alarm"
    ]


def test_t3_whose_second_group_is_10_db_louder_is_detected():
    groups = [synthesize_smoke_alarm(cycles=1, peak_dbfs=peak_dbfs) for peak_dbfs in (-20, -10)]
    assert detect_labels(np.concatenate(groups)) == ["smoke_alarm"]


@parametrize_label
def test_two_alarms_out_of_step_are_one_source(label):
    samples = mix_sounds(SYNTHESIZERS[label](3100), np.concatenate([build_silence(1.6), SYNTHESIZERS[label](3350)]))
    assert detect_labels(samples) == [label]
    assert len(predict_alarms(samples).new_sources) == 1


def test_two_co_alarms_at_one_pitch_are_detected():
    assert detect_labels(
        mix_sounds(synthesize_co_alarm(), np.concatenate([build_silence(2.1), synthesize_co_alarm()]))
    ) == ["co_alarm"]


def test_simultaneous_smoke_and_co_alarms_are_both_detected():
    assert detect_labels(mix_sounds(synthesize_smoke_alarm(3000, cycles=4), synthesize_co_alarm(3400))) == [
        "smoke_alarm",
        "co_alarm",
    ]


def test_t3_with_damaged_cycle_is_one_source_with_no_gap_that_ends_its_alert():
    samples = synthesize_beeps(3100, build_t3_spans() * 2 + [0.5, 0.5, 0.5, 2.5] + build_t3_spans() * 2)
    prediction = predict_alarms(samples)
    assert len(prediction.new_sources) == 1
    assert np.diff(np.flatnonzero(prediction.scores[:, 0])).max() < 20


def test_co_alarm_with_second_burst_missing_is_detected():
    assert detect_labels(synthesize_co_alarm(cycles=2, pause_seconds=10.7)) == ["co_alarm"]


def test_co_alarm_with_two_second_pause_raises_both_labels():
    assert detect_labels(add_reverberation(synthesize_co_alarm(cycles=5, pause_seconds=2))) == [
        "smoke_alarm",
        "co_alarm",
    ]


def test_sparse_beeps_at_same_pitch_do_not_extend_detection():
    [detection] = find_detections(synthesize_beeps(3100, build_t3_spans() * 2 + [0.5, 2.5] * 15))
    assert detection.end_seconds < 30


@parametrize_frequency
@pytest.mark.parametrize("name", HARMLESS_PATTERNS)
def test_harmless_pattern_is_not_detected(name, frequency_hz):
    samples = synthesize_beeps(frequency_hz, HARMLESS_PATTERNS[name])
    is_alarm = frequency_hz == 3100 and name in PERSISTENT_PIEZO_PATTERNS
    renderings = [samples, add_reverberation(samples)]
    if frequency_hz == 3100 and name == "slow alarm clock with T4's beeps":
        # Reverberation fills its gaps, and it then sounds for over a third of the time.
        renderings.pop()
    for rendering in renderings:
        descriptions = [detection.description.split(" (")[0] for detection in find_detections(rendering)]
        assert descriptions == ["a persistent alarm tone"] * is_alarm


@pytest.mark.parametrize(("chirp_seconds", "interval_seconds"), [(0.01, 30), (0.04, 43), (0.2, 60)])
def test_regular_chirps_are_one_low_battery_detection_from_third(chirp_seconds, interval_seconds):
    chirps = synthesize_beeps(3200, [0, 1, *[chirp_seconds, interval_seconds] * 3, chirp_seconds, 3])
    [detection] = find_detections(add_reverberation(chirps))
    assert detection.label == "low_battery_chirp"
    assert 0 < detection.start_seconds - 1 - 2 * (interval_seconds + chirp_seconds) < 2


@pytest.mark.parametrize(
    ("frequency_hz", "spans_seconds"),
    [
        (3200, [0.05, 30, 0.05, 41, 0.05, 3]),
        (3200, [0.05, 5] * 15),
        (3200, [0.8, 30] * 2 + [0.8, 3]),
        (2000, [0.05, 30] * 2 + [0.05, 3]),
    ],
    ids=["irregular", "frequent", "long", "low"],
)
def test_other_beeps_are_not_low_battery_chirps(frequency_hz, spans_seconds):
    samples = synthesize_beeps(frequency_hz, spans_seconds)
    assert detect_labels(mix_sounds(samples, synthesize_room_noise(len(samples) / SAMPLE_RATE_HZ))) == []


@pytest.mark.parametrize(("accompaniment_db", "expected"), [(0, []), (-15, ["co_alarm"])])
@pytest.mark.parametrize("frequency_hz", [520, 780])
def test_t4_outside_piezo_band_must_be_louder_than_its_accompaniment(frequency_hz, accompaniment_db, expected):
    notes = synthesize_beeps(frequency_hz, build_t4_spans() * 4)
    chord = np.sin(2 * np.pi * np.outer([1100, 1320], np.arange(len(notes))) / SAMPLE_RATE_HZ).sum(axis=0)
    chord *= np.abs(notes).max() / 2 * 10 ** (accompaniment_db / 20)
    assert detect_labels(notes + chord) == expected
