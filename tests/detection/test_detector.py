from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeguard.audio_types import STEP_SAMPLES
from edgeguard.detection.detector import Prediction, ScoreMerger
from edgeguard.detection.loudness import LoudnessDetector
from edgeguard.detection.spectrum import FeatureExtractor

LABELS = ("a", "b", "c", "d")
SCORES_BY_LABEL = st.dictionaries(st.sampled_from(LABELS), st.floats(0, 1, width=32), min_size=1)


@given(st.lists(SCORES_BY_LABEL, min_size=1, max_size=4))
def test_merged_score_is_the_highest_and_is_attributed_to_its_detector(outputs):
    detectors = [SimpleNamespace(name=str(index), labels=tuple(scores)) for index, scores in enumerate(outputs)]
    predictions = [
        Prediction(np.float32([list(scores.values())]), descriptions={(0, label): str(index) for label in scores})
        for index, scores in enumerate(outputs)
    ]
    merger = ScoreMerger(detectors, LABELS)
    for label, score in zip(LABELS, merger.merge_scores(predictions)[0], strict=True):
        assert score == max(scores.get(label, 0) for scores in outputs)
        if any(label in scores for scores in outputs):
            attribution = merger.attribute_score(predictions, label, 0)
            assert outputs[int(attribution.detector)][label] == attribution.scores[attribution.detector] == score
            assert attribution.description == attribution.detector


@pytest.mark.parametrize(("level_dbfs", "expected"), [(-60, 0), (-25, 0.25), (-15, 0.5), (10, 1)])
def test_loudness_score_follows_level_and_ignores_dc_offset(level_dbfs, expected):
    samples = (0.3 + 10 ** (level_dbfs / 20) * np.resize([1, -1], STEP_SAMPLES)).astype(np.float32)
    prediction = LoudnessDetector(threshold_dbfs=-15).predict(FeatureExtractor().extract_features(samples))
    assert prediction.scores.tolist() == [[pytest.approx(expected, abs=1e-4)]]
