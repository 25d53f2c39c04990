"""The alerts that the shipped models raise with the default thresholds."""

import itertools

import numpy as np
import pytest

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.sources.ffmpeg import read_file
from edgeguard.sources.synthetic import synthesize_beeps
from edgeguard.verifier.calibration import read_calibration
from tests.support.events import SYNTHESIZERS
from tests.support.pipeline import REGISTRY, detect_labels, detect_labels_in_samples, predict_scores
from tests.support.recordings import read_recordings
from tests.support.sounds import HARMLESS_PATTERNS, add_reverberation, synthesize_melody
from tools.testing.audio import build_scene, resample_to_frames, write_audio_file

DEFAULT_LABELS = [label for label in REGISTRY.audio_labels if REGISTRY[label].enabled]


@pytest.mark.parametrize("label", DEFAULT_LABELS)
def test_synthesized_example_raises_its_own_label_only(label):
    assert detect_labels_in_samples(build_scene(2, SYNTHESIZERS[label](), 2)) == [label]


@pytest.mark.parametrize(
    ("name", "frequencies_hz"),
    [
        ("microwave, three beeps", (2000, 2400, 4000)),
        ("microwave, five beeps", (2000, 2400, 4000)),
        ("alarm clock", (2000, 3100, 4000)),
        ("reversing lorry", (1000, 1400, 2400)),
        ("low-battery chirp", (2800, 3100, 3500)),
    ],
)
def test_appliance_beeps_raise_no_alert_and_no_verification_request(name, frequencies_hz):
    # The verifier would classify some of these as a smoke alarm.
    min_uncertain_score = read_calibration().zones["smoke_alarm"].low
    for frequency_hz in frequencies_hz:
        dry = build_scene(2, synthesize_beeps(frequency_hz, HARMLESS_PATTERNS[name]), 3)
        for samples in (dry, add_reverberation(dry)):
            assert detect_labels_in_samples(samples) == [], frequency_hz
            assert predict_scores(samples)["smoke_alarm"].max() < min_uncertain_score, frequency_hz


def test_melody_raises_no_alert():
    assert detect_labels_in_samples(add_reverberation(0.05 * synthesize_melody(60))) == []


def test_reverberant_co_alarm_is_not_also_a_smoke_alarm():
    assert detect_labels_in_samples(add_reverberation(build_scene(1, SYNTHESIZERS["co_alarm"]()))) == ["co_alarm"]


def test_smoke_alarm_without_t3_pattern_is_detected():
    assert detect_labels_in_samples(add_reverberation(build_scene(1, synthesize_beeps(3200, [0.15, 0.1] * 60)))) == [
        "smoke_alarm"
    ]


@pytest.mark.parametrize("label", DEFAULT_LABELS)
def test_label_is_independent_of_capture_format(tmp_path, label):
    samples = build_scene(2, SYNTHESIZERS[label](), 2)
    stereo = resample_to_frames(samples, 48_000, 2)
    captures = {
        "96k.wav": (resample_to_frames(samples, 96_000), 96_000, "pcm_s24le"),
        "a-law.wav": (resample_to_frames(samples, 8000), 8000, "pcm_alaw"),
        "mu-law.wav": (resample_to_frames(samples, 8000), 8000, "pcm_mulaw"),
        "a.flac": (resample_to_frames(samples, 22_050), 22_050, "flac"),
        "a.mp3": (resample_to_frames(samples, 44_100), 44_100, "libmp3lame"),
        "a.m4a": (stereo, 48_000, "aac"),
        "a.opus": (stereo, 48_000, "libopus"),
        "quiet.wav": (samples / 32, SAMPLE_RATE_HZ, "pcm_s16le"),
        "quiet with a DC offset.wav": (stereo / 32 + 0.05, 48_000, "pcm_s32le"),
        "silent channel.wav": (stereo * [0, 1], 48_000, "pcm_f32le"),
        "inverted.wav": (stereo * [1, -1], 48_000, "pcm_s16le"),
    }
    detected = {
        name: detect_labels(read_file(str(write_audio_file(tmp_path / name, *arguments))))
        for name, arguments in captures.items()
    }
    assert detected == {name: [label] for name in captures}


def test_real_music_and_speech_raise_at_most_one_alert(sounds_directory):
    samples = np.concatenate(list(read_recordings(sounds_directory, "music", "child_speech")))
    assert len(samples) > 40 * 60 * SAMPLE_RATE_HZ
    assert len(detect_labels_in_samples(samples)) <= 1


@pytest.mark.parametrize("label", REGISTRY.model_labels)
def test_classifier_detects_most_real_recordings(sounds_directory, label):
    """A regression floor on training clips. `tools.evaluation.audio` measures recall on held-out ones."""
    clips = itertools.islice(read_recordings(sounds_directory, label), 30)
    assert (
        np.mean([predict_scores(build_scene(2, clip[: 10 * SAMPLE_RATE_HZ], 2))[label].max() >= 0.5 for clip in clips])
        >= 0.5
    )
