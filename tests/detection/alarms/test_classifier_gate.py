"""The gate alone, on series of scores."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.audio_types import STEP_SECONDS
from edgeguard.detection.alarms.classifier_gate import ClassifierGate
from edgeguard.detection.alarms.detector import AlarmPrediction
from edgeguard.detection.alarms.signals import SoundKind
from edgeguard.detection.detector import Prediction


def filter_scores(scores, kinds, block_steps=1000):
    gate, blocks = ClassifierGate(["smoke_alarm"]), []
    for start in range(0, len(scores), block_steps):
        block = np.array(scores[start : start + block_steps], np.float32)[:, None]
        alarms = AlarmPrediction(block, kinds=tuple(kinds[start : start + block_steps]))
        blocks.append(gate.filter_prediction(Prediction(block), alarms).scores[:, 0])
    return np.concatenate(blocks)


def test_alarm_with_four_second_gaps_is_raised_after_15_seconds_and_held():
    is_raised = filter_scores(([0.9] * 4 + [0] * 16) * 6, [SoundKind.UNKNOWN] * 120) >= 0.5
    assert 15 <= is_raised.argmax() * STEP_SECONDS < 16
    assert is_raised[is_raised.argmax() :].all()


@pytest.mark.parametrize("scores", [[1] * 55 + [0] * 65, ([1] * 20 + [0] * 20) * 3], ids=["14_seconds", "long_gaps"])
def test_sound_that_does_not_persist_is_not_raised(scores):
    assert not filter_scores(scores, [SoundKind.UNKNOWN] * 120).any()


@pytest.mark.parametrize(
    ("kind", "earlier_score", "expected"),
    [
        (SoundKind.REGULAR, 0.15, True),
        (SoundKind.UNKNOWN, 0.15, True),
        (SoundKind.UNKNOWN, 0.05, False),
        (SoundKind.SPARSE, 0.8, False),
        (SoundKind.EXPLAINED, 1, False),
    ],
)
def test_high_score_needs_support_from_earlier_scores(kind, earlier_score, expected):
    assert (filter_scores([earlier_score] * 70 + [1], [kind] * 71)[-1] >= 0.5) == expected


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 1000), st.integers(1, 70))
def test_scores_are_independent_of_block_size(seed, block_steps):
    random = np.random.default_rng(seed)
    scores = random.random(200) ** random.uniform(0.2, 8)
    kinds = [SoundKind(value) for value in random.integers(len(SoundKind), size=200)]
    assert np.array_equal(filter_scores(scores, kinds, block_steps), filter_scores(scores, kinds))
