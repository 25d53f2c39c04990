import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES
from edgeguard.detection.spectrum import FeatureExtractor
from edgeguard.errors import ModelError
from edgeguard.inference.classifier import SoundClassifier
from edgeguard.inference.embedding_head import AUDIOSET_FILE_NAME, HOUSEHOLD_FILE_NAME, EmbeddingHead
from edgeguard.labels import MANIFEST_FILE_NAME, MODEL_DIRECTORY, load_household_labels, load_optional_labels
from edgeguard.sources.synthetic import synthesize_beeps, synthesize_room_noise, synthesize_siren
from tests.support.sounds import HARMLESS_PATTERNS, add_reverberation
from tools.testing.audio import build_scene

HOUSEHOLD_LABELS = list(load_household_labels())


def create_head(labels, model_directory=MODEL_DIRECTORY):
    return EmbeddingHead([load_optional_labels()[label] for label in labels], model_directory)


def predict_scores(labels, samples, boundary_steps=(), model_directory=MODEL_DIRECTORY):
    head, extractor, classifier = create_head(labels, model_directory), FeatureExtractor(), SoundClassifier()
    samples = np.asarray(samples[: len(samples) // STEP_SAMPLES * STEP_SAMPLES], np.float32)
    scores = []
    for block in np.split(samples, [step * STEP_SAMPLES for step in sorted(boundary_steps)]):
        features = extractor.extract_features(block)
        scores.append(head.predict(features, classifier.predict(features).embedding).scores)
    return np.concatenate(scores)


def detect_labels(labels, samples):
    return [
        label for label, peak in zip(labels, predict_scores(labels, samples).max(axis=0), strict=True) if peak >= 0.5
    ]


def synthesize_chime():
    times = np.arange(3 * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ
    return sum(
        0.1 * gain * np.sin(2 * np.pi * frequency_hz * ratio * times) * np.exp(-2 * (times - onset)) * (times >= onset)
        for onset, frequency_hz in ((0, 740), (0.5, 587))
        for ratio, gain in ((1, 1), (2.76, 0.3))
    )


def copy_model_files(directory, *file_names):
    for file_name in (MANIFEST_FILE_NAME, *file_names):
        shutil.copy(MODEL_DIRECTORY / file_name, directory)


SOUNDS = {
    "doorbell": synthesize_chime,
    "appliance_beep": lambda: synthesize_beeps(2000, HARMLESS_PATTERNS["microwave, three beeps"]),
    "alarm_clock": lambda: synthesize_beeps(2048, HARMLESS_PATTERNS["alarm clock"]),
}


@pytest.mark.parametrize("label", SOUNDS)
def test_synthesized_sound_is_detected_dry_and_in_a_room(label):
    dry = build_scene(2, SOUNDS[label](), 2)
    for samples in (dry, add_reverberation(dry)):
        # An alarm clock's bursts also score as an appliance's beeps, which the manual lists among the limits.
        tolerated = {"appliance_beep"} if label == "alarm_clock" else set()
        assert set(detect_labels(HOUSEHOLD_LABELS, samples)) - tolerated == {label}


def test_siren_scores_its_audioset_class_and_no_unrelated_one():
    labels = ["thunder", "emergency_vehicle", "bark", "toilet_flush"]
    assert detect_labels(labels, build_scene(2, synthesize_siren(), 2)) == ["emergency_vehicle"]


@pytest.mark.parametrize("level_dbfs", [-np.inf, -70, -45])
def test_silence_and_room_noise_score_no_household_label(level_dbfs):
    assert detect_labels(HOUSEHOLD_LABELS, synthesize_room_noise(12, level_dbfs)) == []


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.sets(st.integers(1, 18), min_size=1))
def test_scores_do_not_depend_on_the_block_size(boundary_steps):
    labels, samples = ["bell", *HOUSEHOLD_LABELS, "thunder"], build_scene(1, synthesize_chime(), 1)
    np.testing.assert_array_equal(predict_scores(labels, samples, boundary_steps), predict_scores(labels, samples))


def test_score_of_a_label_does_not_depend_on_the_other_labels_or_their_order():
    labels, samples = ["bell", "speech", "thunder", "doorbell"], build_scene(1, synthesize_chime(), 1)
    expected = np.hstack([predict_scores([label], samples) for label in labels])
    np.testing.assert_allclose(predict_scores(labels, samples), expected, atol=1e-5)


@pytest.mark.parametrize(("label", "file_name"), [("doorbell", HOUSEHOLD_FILE_NAME), ("bell", AUDIOSET_FILE_NAME)])
class TestModelFiles:
    def test_only_the_file_of_the_label_is_loaded(self, tmp_path, label, file_name):
        copy_model_files(tmp_path, file_name)
        samples = build_scene(1, synthesize_chime(), 1)
        np.testing.assert_array_equal(predict_scores([label], samples, (), tmp_path), predict_scores([label], samples))

    @pytest.mark.parametrize("byte_count", [0, 1000])
    def test_truncated_file_is_a_model_error(self, tmp_path, label, file_name, byte_count):
        copy_model_files(tmp_path)
        (tmp_path / file_name).write_bytes((MODEL_DIRECTORY / file_name).read_bytes()[:byte_count])
        with pytest.raises(ModelError, match=f"cannot load the model .*{file_name}"):
            create_head([label], tmp_path)

    def test_head_of_another_embedding_is_refused(self, tmp_path, label, file_name):
        copy_model_files(tmp_path, file_name)
        manifest = json.loads((tmp_path / MANIFEST_FILE_NAME).read_text())
        (tmp_path / MANIFEST_FILE_NAME).write_text(json.dumps(manifest | {"embedding_version": "newer"}))
        with pytest.raises(ModelError, match="has 'newer'"):
            create_head([label], tmp_path)
