import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.evaluation.metrics import BACKGROUND_LABEL, FileResult, LabelMetrics, compute_metrics
from edgeguard.evaluation.thresholds import suggest_threshold
from edgeguard.labels import load_registry

REGISTRY = load_registry()


def make_result(label, *alert_labels, score=0.9, seconds=900, near_miss_label=None):
    scores = dict.fromkeys(REGISTRY.audio_labels, score)
    window_scores = np.full((1, len(scores)), score, np.float32)
    prediction = alert_labels[0] if alert_labels else BACKGROUND_LABEL
    return FileResult(
        "a.wav", label, prediction, dict.fromkeys(alert_labels, 2), scores, seconds, window_scores, near_miss_label
    )


def get_suggested_threshold(label, current_threshold, positive_scores, background_scores, **background_options):
    results = [make_result(label, score=score) for score in positive_scores]
    results += [make_result(BACKGROUND_LABEL, score=score, **background_options) for score in background_scores]
    return suggest_threshold(REGISTRY[label], current_threshold, results).threshold


def test_metrics_match_manual_count():
    positives = [make_result("siren", "siren"), make_result("siren", "scream", "siren"), make_result("siren")]
    metrics = compute_metrics(
        "sounds",
        [*positives, make_result(BACKGROUND_LABEL, "siren"), make_result(BACKGROUND_LABEL)],
        {"siren": 0.5, "scream": 0.6},
    )
    assert (metrics.accuracy, len(metrics.misclassifications)) == (0.4, 3)
    assert metrics.labels["siren"] == LabelMetrics(3, 2, 1, 0.6667, 0.6667, 0.6667, 0.5, false_alerts_per_hour=4)
    assert metrics.labels["scream"] == LabelMetrics(0, 0, 1, None, None, None, 0.6, false_alerts_per_hour=0)
    assert metrics.confusion == {
        "siren": {"siren": 1, "scream": 1, BACKGROUND_LABEL: 1},
        BACKGROUND_LABEL: {"siren": 1, "scream": 0, BACKGROUND_LABEL: 1},
    }


@pytest.mark.parametrize(
    ("label", "positive_scores", "background_scores", "threshold"),
    [
        pytest.param("siren", [0.95] * 10, [0.62] * 3, 0.65, id="increased just past the false alerts"),
        pytest.param("siren", [0.95] * 9, [0.62] * 30, 0.5, id="too few recordings"),
        pytest.param("siren", [0.95] * 10, [0.62] * 2, 0.5, id="too few errors"),
        pytest.param("siren", [0.95] * 9 + [0.55], [0.62] * 5, 0.5, id="not worth a miss"),
        pytest.param("smoke_alarm", [0.95] * 10, [0.62] * 30, 0.5, id="smoke never increases"),
        pytest.param("smoke_alarm", [0.42] * 10, [0.1] * 4, 0.4, id="lowered just past the misses"),
        pytest.param("siren", [0.42] * 10, [0.1] * 3, 0.5, id="under an hour of background audio"),
        pytest.param("siren", [0.42] * 10, [], 0.5, id="no background audio"),
    ],
)
def test_suggestion_changes_threshold_only_with_clear_gain(label, positive_scores, background_scores, threshold):
    assert get_suggested_threshold(label, 0.5, positive_scores, background_scores) == threshold


def test_suggestion_ignores_misspelled_directory_of_same_label():
    assert get_suggested_threshold("siren", 0.5, [0.95] * 10, [0.62] * 9, near_miss_label="siren") == 0.5


SCORES = st.lists(st.integers(0, 99).map(lambda percent: percent / 100 + 0.005), min_size=10, max_size=30)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(["siren", *REGISTRY.life_safety_labels]), st.sampled_from([0.01, 0.5, 0.73, 1]), SCORES, SCORES)
def test_suggestion_reduces_errors_and_never_raises_life_safety_threshold(
    label, old_threshold, positive_scores, background_scores
):
    def count_errors(threshold):
        miss_count = sum(score < threshold for score in positive_scores)
        return miss_count + sum(score >= threshold for score in background_scores)

    new_threshold = get_suggested_threshold(label, old_threshold, positive_scores, background_scores)
    assert new_threshold == old_threshold or count_errors(new_threshold) <= count_errors(old_threshold) - 3
    assert new_threshold <= old_threshold or label not in REGISTRY.life_safety_labels
