import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES
from edgeguard.detection.spectrum import FeatureExtractor
from edgeguard.errors import ModelError
from edgeguard.inference.classifier import SoundClassifier
from edgeguard.labels import MODEL_DIRECTORY
from tests.support.events import SYNTHESIZERS
from tests.support.pipeline import REGISTRY, predict_scores, trim_to_steps
from tools.testing.audio import build_scene

MODEL_FILE_NAMES = ("mfcc.tflite", "waveform.tflite", "calibration.json", "manifest.json")
SIREN = trim_to_steps(build_scene(1, SYNTHESIZERS["siren"](), 1))
TIMES = np.arange(20 * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ
NOISE = np.random.default_rng(0).standard_normal(len(TIMES))
CAPTURE_FAULTS = {
    "silence": 0 * TIMES,
    "DC offset": 0 * TIMES + 0.05,
    "white noise": NOISE / 20,
    "one LSB of dither": np.rint(NOISE / 2) / 32768,
    "mains hum": sum(np.sin(2 * np.pi * 50 * harmonic * TIMES) / harmonic for harmonic in (1, 3, 5, 7)) / 10,
    "periodic click": NOISE / 1000 + 0.8 * (np.arange(len(TIMES)) % SAMPLE_RATE_HZ == 500),
    "dropouts": NOISE / 20 * (TIMES % 4 < 3),
    "dropout in a DC offset": (NOISE / 1000 + 0.05) * (np.abs(TIMES - 9) > 0.1),
}


def predict_in_blocks(samples, boundary_steps):
    """Return the spectrum and all of the classifier's outputs, side by side, with one row per step."""
    classifier, extractor, rows = SoundClassifier(), FeatureExtractor(), []
    for block in np.split(samples, [step * STEP_SAMPLES for step in sorted(boundary_steps)]):
        prediction = classifier.predict(features := extractor.extract_features(block))
        power = features.power.reshape(features.step_count, -1)
        rows.append(np.hstack([power, prediction.scores, prediction.embedding, *prediction.component_scores.values()]))
    return np.concatenate(rows)


@pytest.fixture
def model_directory(tmp_path):
    for name in MODEL_FILE_NAMES:
        shutil.copy(MODEL_DIRECTORY / name, tmp_path)
    return tmp_path


@settings(max_examples=15)
@given(st.sets(st.integers(1, len(SIREN) // STEP_SAMPLES - 1)))
def test_prediction_is_bit_exact_for_any_block_size(boundary_steps):
    assert np.array_equal(predict_in_blocks(SIREN, boundary_steps), predict_in_blocks(SIREN, ()))


def test_streams_on_several_threads_do_not_affect_each_other():
    streams = [SIREN, trim_to_steps(SYNTHESIZERS["smoke_alarm"]()), trim_to_steps(CAPTURE_FAULTS["mains hum"])]
    boundaries = [
        range(size, len(stream) // STEP_SAMPLES, size) for stream, size in zip(streams, (1, 3, 2), strict=True)
    ]
    expected = list(map(predict_in_blocks, streams, boundaries))
    with ThreadPoolExecutor(len(streams)) as executor:
        assert all(map(np.array_equal, executor.map(predict_in_blocks, streams, boundaries), expected))


@pytest.mark.parametrize("label", [label for label in REGISTRY.model_labels if REGISTRY[label].enabled])
def test_score_rises_for_its_own_label_and_decays_afterwards(label):
    scores = predict_scores(build_scene(1, SYNTHESIZERS[label](), 6))
    assert [name for name, column in scores.items() if column.max() >= 0.5] == [label]
    assert max(column[-1] for column in scores.values()) < 0.1


@pytest.mark.parametrize("name", CAPTURE_FAULTS)
def test_capture_fault_scores_low_from_the_first_step(name):
    assert np.max(list(predict_scores(CAPTURE_FAULTS[name]).values())) < 0.35


@pytest.mark.parametrize("name", MODEL_FILE_NAMES)
def test_truncated_model_file_is_named_in_the_error(model_directory, name):
    (model_directory / name).write_bytes((MODEL_DIRECTORY / name).read_bytes()[:500])
    with pytest.raises(ModelError, match=name):
        SoundClassifier(model_directory)


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("manifest.json", lambda data: data["labels"].reverse(), "tflite has the labels .smoke_alarm"),
        ("manifest.json", lambda data: data["labels"].append({"name": "doorbell", "trained": True}), "doorbell"),
        ("manifest.json", lambda data: data["labels"].append({"name": "siren"}), "must be unique.*siren"),
        ("manifest.json", lambda data: data["labels"].append({"name": "a/b"}), "name"),
        ("manifest.json", lambda data: data.update(embedding_version="other"), "embedding version.*'other'"),
        ("calibration.json", lambda data: data.pop("siren"), "no entry for siren"),
    ],
)
def test_model_that_does_not_match_its_manifest_is_refused(model_directory, name, edit, message):
    data = json.loads((model_directory / name).read_text())
    edit(data)
    (model_directory / name).write_text(json.dumps(data))
    with pytest.raises(ModelError, match=message):
        SoundClassifier(model_directory)
