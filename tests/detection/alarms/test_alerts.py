"""The detector and the classifier's gate in the pipeline."""

import numpy as np
import pytest

from edgeguard.api import create_pipeline
from edgeguard.config.schema import Zone
from edgeguard.detection.cascade import CascadeConfig
from edgeguard.detection.detector import Prediction
from edgeguard.detection.pipeline import Pipeline
from edgeguard.events import AlertEnded, AlertStarted, AudioBlock, SourceEnded, VerificationResult
from edgeguard.sources.synthetic import synthesize_beeps, synthesize_co_alarm, synthesize_smoke_alarm
from tests.support.alarms import build_silence
from tests.support.pipeline import DEFAULT_RULES, REGISTRY
from tests.support.sounds import add_reverberation, synthesize_melody
from tools.evaluation.alarms.catalog import HARMLESS, render_recipe

UNLISTED_ALARM = synthesize_beeps(2500, [0.2, 0.1] * 45)
"""Just under the piezo band, as one real alarm is."""


class ConstantClassifier:
    """Gives `smoke_alarm` one score at every step."""

    name, labels = "nets", REGISTRY.model_labels

    def __init__(self, score):
        self._score = score

    def predict(self, features):
        scores = np.zeros((features.step_count, len(self.labels)), np.float32)
        scores[:, self.labels.index("smoke_alarm")] = self._score
        return Prediction(scores, embedding=scores)


def run_pipeline(pipeline, samples):
    effects = pipeline.step(AudioBlock(add_reverberation(samples, 0.3).astype(np.float32))) + pipeline.step(
        SourceEnded()
    )
    return [effect for effect in effects if isinstance(effect, AlertStarted | AlertEnded)]


def find_starts(pipeline, samples):
    return [effect for effect in run_pipeline(pipeline, samples) if isinstance(effect, AlertStarted)]


@pytest.fixture(params=["classifier", "second_opinion"])
def confident_pipeline(request):
    """A pipeline whose classifier, or whose verifier, takes every sound for a smoke alarm."""
    if request.param == "classifier":
        return Pipeline(ConstantClassifier(1.0), DEFAULT_RULES, "test", registry=REGISTRY)
    cascade_config = CascadeConfig(
        {"smoke_alarm": Zone(0.1, 0.9)},
        1.0,
        False,
        lambda: "id",
        lambda _: VerificationResult("id", {"smoke_alarm": 1.0}),
    )
    return Pipeline(ConstantClassifier(0.3), DEFAULT_RULES, "test", cascade_config=cascade_config, registry=REGISTRY)


def test_classifier_raises_persistent_unlisted_alarm_within_12_seconds(confident_pipeline):
    [start] = find_starts(confident_pipeline, UNLISTED_ALARM)
    assert start.label == "smoke_alarm"
    assert start.detector != "cadence"
    assert 9 < start.offset_seconds <= 12


@pytest.mark.parametrize("name", ["alarm_clock", "cricket", "kettle", "busy_tone"])
def test_classifier_cannot_raise_harmless_sound(confident_pipeline, name):
    random = np.random.default_rng(0)
    assert find_starts(confident_pipeline, 0.1 * render_recipe(HARMLESS[name](random), 22, random)) == []


def test_classifier_cannot_raise_nine_beeps(confident_pipeline):
    assert find_starts(confident_pipeline, synthesize_beeps(3350, [0.5] * 18)) == []


def test_classifier_below_very_high_score_cannot_raise_t4_as_smoke():
    pipeline = Pipeline(ConstantClassifier(0.85), DEFAULT_RULES, "test", registry=REGISTRY)
    starts = find_starts(pipeline, synthesize_co_alarm(cycles=4))
    assert [start.label for start in starts] == ["co_alarm"]


def test_ambiguous_co_alarm_raises_both_labels_without_classifier():
    pipeline = Pipeline(ConstantClassifier(0.0), DEFAULT_RULES, "test", registry=REGISTRY)
    starts = find_starts(pipeline, synthesize_beeps(3200, [0.3, 0.25, 0.3, 0.25, 0.3, 1] * 9))
    assert sorted(start.label for start in starts) == ["co_alarm", "smoke_alarm"]
    assert all("may be a smoke alarm or a CO alarm" in start.description for start in starts)


def test_classifier_raises_irregular_sound_after_15_seconds(confident_pipeline):
    [start] = find_starts(confident_pipeline, 0.1 * synthesize_melody(22))
    assert 15 < start.offset_seconds < 16


@pytest.mark.parametrize(("score", "expected"), [(0.8, []), (0.95, ["smoke_alarm"])])
def test_classifier_raises_brief_beeps_only_with_very_high_score(score, expected):
    pipeline = Pipeline(ConstantClassifier(score), DEFAULT_RULES, "test", registry=REGISTRY)
    assert [start.label for start in find_starts(pipeline, synthesize_beeps(3200, [0.1, 1.9] * 11))] == expected


def test_long_alarm_is_one_alert_that_names_its_pattern(confident_pipeline):
    [start] = find_starts(confident_pipeline, synthesize_smoke_alarm(cycles=8))
    assert (start.detector, start.description) == ("cadence", "the T3 pattern (3.1 kHz)")


@pytest.mark.parametrize("pause_seconds", [0.5, 8])
@pytest.mark.parametrize(
    "false_alarm", [UNLISTED_ALARM, synthesize_beeps(3350, [0.5] * 26)], ids=["classifier", "cadence"]
)
def test_real_alarm_after_false_one_gets_own_alert(confident_pipeline, false_alarm, pause_seconds):
    samples = np.concatenate([false_alarm, build_silence(pause_seconds + 1), synthesize_smoke_alarm()])
    first, first_end, second, _ = run_pipeline(confident_pipeline, samples)
    assert first_end.id == first.id != second.id
    assert second.description == "the T3 pattern (3.1 kHz)"


def test_real_alarm_during_false_one_gets_own_alert(confident_pipeline):
    samples = synthesize_beeps(3500, [0.5] * 60)
    alarm = synthesize_smoke_alarm(2900)
    samples[-len(alarm) :] += alarm
    descriptions = [start.description for start in find_starts(confident_pipeline, samples)]
    assert descriptions[1:] == ["the T3 pattern (2.9 kHz)"]


def test_shipped_models_raise_only_alarms_for_washing_machine_then_co_alarm():
    samples = np.concatenate([synthesize_beeps(3350, [0.5] * 9 + [8]), synthesize_co_alarm(cycles=5)])
    starts = find_starts(create_pipeline(REGISTRY, DEFAULT_RULES, "test"), samples)
    assert [start.label for start in starts] == ["co_alarm"]


def test_low_battery_chirp_is_off_by_default():
    assert not DEFAULT_RULES["low_battery_chirp"].enabled
