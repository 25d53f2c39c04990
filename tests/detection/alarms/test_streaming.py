"""The detector as a stream processor."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.audio_types import BIN_COUNT, FRAMES_PER_STEP
from edgeguard.detection.alarms.detector import AlarmDetector
from edgeguard.detection.alarms.signals import SoundKind
from edgeguard.sources.synthetic import synthesize_beeps, synthesize_co_alarm, synthesize_smoke_alarm
from tests.support.alarms import extract_features, mix_sounds
from tests.support.sounds import add_reverberation, synthesize_melody


@pytest.fixture(scope="module")
def features():
    alarms = [
        synthesize_beeps(2500, [13]),
        synthesize_smoke_alarm(520),
        synthesize_co_alarm(cycles=2),
        synthesize_beeps(2900, [0.3, 0.2] * 24),
    ]
    return extract_features(add_reverberation(mix_sounds(np.concatenate(alarms), 0.01 * synthesize_melody(40))))


def predict_blocks(features, block_step_counts):
    """Return everything that the detector reports, as one tuple for each step."""
    ends = np.cumsum(np.resize(block_step_counts, features.step_count))
    detector, steps = AlarmDetector(), []
    for power in np.split(features.power, ends[ends < features.step_count] * FRAMES_PER_STEP):
        prediction = detector.predict(replace(features, power=power))
        for index, scores in enumerate(prediction.scores.tolist()):
            keys = [(index, label) for label in detector.labels]
            details = [(prediction.descriptions.get(key), key in prediction.new_sources) for key in keys]
            steps.append((scores, prediction.kinds[index], details))
    return steps


@pytest.fixture(scope="module")
def expected_steps(features):
    steps = predict_blocks(features, [features.step_count])
    assert np.any([scores[:2] for scores, _, _ in steps], axis=0).all()
    assert any(kind is SoundKind.REGULAR for _, kind, _ in steps)
    return steps


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(block_step_counts=st.lists(st.integers(1, 70), min_size=1, max_size=6))
def test_prediction_is_independent_of_block_size(features, expected_steps, block_step_counts):
    assert predict_blocks(features, block_step_counts) == expected_steps


def test_memory_is_bounded(features):
    detector, allocated_bytes = AlarmDetector(), []
    tracemalloc.start()
    try:
        for _ in range(2):
            for _ in range(3):
                detector.predict(features)
            allocated_bytes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert allocated_bytes[1] - allocated_bytes[0] < 30_000


def test_empty_block_gives_no_scores(features):
    prediction = AlarmDetector().predict(replace(features, power=np.zeros((0, BIN_COUNT), np.float32)))
    assert prediction.scores.shape == (0, 3)


def test_partial_step_is_rejected(features):
    with pytest.raises(ValueError, match="whole steps"):
        AlarmDetector().predict(replace(features, power=np.zeros((17, BIN_COUNT), np.float32)))
