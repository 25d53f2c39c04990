import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeguard.audio_types import STEP_SAMPLES, STEP_SECONDS
from edgeguard.config.schema import Rule, Zone
from edgeguard.detection.alert_tracker import AlertTracker
from edgeguard.detection.cascade import MIN_REQUEST_INTERVAL_STEPS, REQUEST_SAMPLES, CascadeConfig
from edgeguard.detection.pipeline import Pipeline
from edgeguard.events import (
    AlertEnded,
    AlertStarted,
    AudioBlock,
    RulesChanged,
    SourceEnded,
    SourceIdle,
    UncertainScore,
    VerificationRequested,
    VerificationResult,
)
from edgeguard.labels import LabelRegistry, load_optional_labels
from tests.support.pipeline import DEFAULT_RULES, REGISTRY
from tests.support.verifier import FakeClassifier, encode_scores_as_audio

ZONES = dict.fromkeys(REGISTRY.model_labels, Zone(0.1, 0.9))
DEADLINE_STEPS = 4
MAX_DELAY_SECONDS = (MIN_REQUEST_INTERVAL_STEPS - 1 + DEADLINE_STEPS) * STEP_SECONDS + 1e-6


class PipelineHarness:
    def __init__(self, label="gunshot", zones=ZONES, parallel=False, verify_synchronously=None):
        ids = map(str, itertools.count())
        config = zones and CascadeConfig(zones, 1.0, parallel, ids.__next__, verify_synchronously)
        self.label, self.effects = label, []
        self._pipeline = Pipeline(
            FakeClassifier(label), DEFAULT_RULES, "test", cascade_config=config, registry=REGISTRY
        )

    def step(self, event):
        self.effects += self._pipeline.step(event)
        return self

    def process_scores(self, *scores):
        return self.step(AudioBlock(encode_scores_as_audio(*scores)))

    def submit_result(self, score):
        return self.step(
            VerificationResult(self.get_effects(VerificationRequested)[-1].id, {self.label: score}, "A caption.")
        )

    def get_effects(self, effect_type=AlertStarted):
        return [effect for effect in self.effects if isinstance(effect, effect_type)]


def test_score_outside_zone_is_decided_without_request():
    harness = PipelineHarness().process_scores(0.05, 0, 0, 0.95, 0.6, 0.2, 0, 0, 0)
    assert [alert.offset_seconds for alert in harness.get_effects()] == [4 * STEP_SECONDS]
    assert harness.get_effects(VerificationRequested) == []


def test_score_that_becomes_confident_alerts_at_once_and_cannot_be_vetoed():
    harness = PipelineHarness().process_scores(0.3, 0.4, 0.95)
    assert len(harness.get_effects()) == 1
    assert len(harness.submit_result(0.0).get_effects()) == 1 and harness.get_effects(AlertEnded) == []


def test_request_has_peak_score_and_last_five_seconds():
    [request] = PipelineHarness().process_scores(*[0] * 30, 0.25, 0.375).get_effects(VerificationRequested)
    assert request.uncertain_scores == {"gunshot": UncertainScore(0.375, 0.1, 0.9)}
    assert np.array_equal(request.samples, encode_scores_as_audio(*[0] * 30, 0.25, 0.375)[-REQUEST_SAMPLES:])


def test_high_result_starts_alert_with_caption_and_scores():
    [alert] = PipelineHarness().process_scores(0.25, 0).submit_result(0.8).get_effects()
    assert (alert.detector, alert.caption, alert.offset_seconds) == ("second_opinion", "A caption.", 2 * STEP_SECONDS)
    assert (alert.scores["second_opinion"], alert.scores["nets"]) == (0.8, 0.25)


def test_low_result_vetoes_alert():
    assert PipelineHarness().process_scores(0.7, 0).submit_result(0.2).process_scores(*[0] * 10).get_effects() == []


def test_result_cannot_raise_label_that_was_not_requested():
    harness = PipelineHarness().process_scores(0.7, 0).step(VerificationResult("0", {"siren": 1.0}))
    assert [(alert.label, alert.detector) for alert in harness.get_effects()] == [("gunshot", "nets")]


def test_late_repeated_and_unknown_results_are_ignored():
    assert PipelineHarness().process_scores(0.3, 0, *[0] * DEADLINE_STEPS).submit_result(1.0).get_effects() == []
    assert PipelineHarness().process_scores(0.3, 0).submit_result(0.0).submit_result(1.0).get_effects() == []
    assert (
        PipelineHarness().process_scores(0.3, 0).step(VerificationResult("unknown", {"gunshot": 1.0})).get_effects()
        == []
    )


@pytest.mark.parametrize(
    "next_event", [AudioBlock(encode_scores_as_audio(*[0] * DEADLINE_STEPS)), SourceIdle(1.0), SourceEnded()]
)
def test_classifier_decides_after_timeout_even_if_source_stops(next_event):
    assert PipelineHarness().process_scores(0.7, 0).get_effects() == []
    assert [
        (alert.detector, alert.caption)
        for alert in PipelineHarness().process_scores(0.7, 0).step(next_event).get_effects()
    ] == [("nets", None)]
    assert PipelineHarness().process_scores(0.3, 0).step(next_event).get_effects() == []


def test_alerts_do_not_wait_after_timeout_until_next_result():
    harness = PipelineHarness().process_scores(0.3, *[0] * 8).process_scores(0.7)
    assert len(harness.get_effects()) == 1
    harness.process_scores(*[0] * 50, 0.3, 0).submit_result(0.0).process_scores(0.7)
    assert len(harness.get_effects()) == 1


def test_smoke_alarm_is_not_delayed_or_vetoed_but_can_be_confirmed(ungated_classifier):
    harness = PipelineHarness("smoke_alarm").process_scores(0.3, 0.3, 0.5)
    assert [alert.offset_seconds for alert in harness.get_effects()] == [3 * STEP_SECONDS]
    assert harness.submit_result(0.0).get_effects(AlertEnded) == []
    assert len(PipelineHarness("smoke_alarm").process_scores(0.3, 0.3).submit_result(0.9).get_effects()) == 1


def test_long_uncertain_sound_is_one_alert_with_few_requests():
    requests = []
    harness = PipelineHarness(
        "siren",
        verify_synchronously=lambda request: requests.append(request) or VerificationResult(request.id, {"siren": 0.9}),
    )
    harness.process_scores(*[0.2] * 240)
    assert len(harness.get_effects()) == 1 and harness.get_effects(AlertEnded) == []
    assert len(requests) <= 240 * STEP_SECONDS / 5 + 1


def test_configured_threshold_applies_to_results():
    strict_rules = RulesChanged(DEFAULT_RULES | {"gunshot": Rule(True, threshold=0.95)})
    assert PipelineHarness().step(strict_rules).process_scores(0.92, 0).submit_result(0.94).get_effects() == []
    assert len(PipelineHarness().step(strict_rules).process_scores(0.92, 0).submit_result(0.96).get_effects()) == 1


def test_disabled_label_is_never_requested_or_raised():
    disabled_rules = RulesChanged(DEFAULT_RULES | {"gunshot": Rule(False)})
    assert PipelineHarness().step(disabled_rules).process_scores(0.7, 0, 0).get_effects(VerificationRequested) == []
    assert (
        PipelineHarness()
        .process_scores(0.7)
        .step(disabled_rules)
        .process_scores(0, 0)
        .get_effects(VerificationRequested)
        == []
    )
    assert PipelineHarness().process_scores(0.7, 0).step(disabled_rules).submit_result(1.0).get_effects() == []


def test_parallel_topology_requests_all_audio_for_labels_with_a_zone():
    requests = (
        PipelineHarness(zones=ZONES | {"siren": Zone(1, 0)}, parallel=True)
        .process_scores(*[0] * 40)
        .get_effects(VerificationRequested)
    )
    assert len(requests) == 40 // MIN_REQUEST_INTERVAL_STEPS
    assert set(requests[0].uncertain_scores) == {"smoke_alarm", "glass_breaking", "gunshot", "scream", "baby_crying"}


SCORE_RUNS = st.lists(
    st.tuples(st.sampled_from([0, 0, 0.2, 0.4, 0.5, 0.7, 0.95]), st.sampled_from([1, 2, 5, 37])), max_size=10
)
SCORE_SEQUENCES = SCORE_RUNS.map(lambda runs: [score for score, steps in runs for _ in range(steps)] + [0] * 10)
INVALID_RESULTS = st.sampled_from(
    [None, VerificationResult(""), VerificationResult("", error="busy"), VerificationResult("", {"siren": 1.0})]
)


@given(SCORE_SEQUENCES, st.lists(INVALID_RESULTS, min_size=1, max_size=5))
def test_failing_worker_neither_loses_nor_adds_alerts(scores, replies):
    baseline, harness, replies = (
        PipelineHarness(zones=None).process_scores(*scores),
        PipelineHarness(),
        itertools.cycle(replies),
    )
    for score in scores:
        if (requests := harness.process_scores(score).get_effects(VerificationRequested)) and (reply := next(replies)):
            harness.step(replace(reply, id=requests[-1].id))
    ends = {end.id: end.offset_seconds for end in harness.get_effects(AlertEnded)}
    spans = [(start.offset_seconds, ends.get(start.id, np.inf)) for start in harness.get_effects()]
    for expected_seconds in (alert.offset_seconds for alert in baseline.get_effects()):
        assert any(start <= expected_seconds + MAX_DELAY_SECONDS and expected_seconds < end for start, end in spans)
    assert all(alert.scores["nets"] >= 0.5 for alert in harness.get_effects())


@given(SCORE_SEQUENCES, st.integers(STEP_SAMPLES // 2, 30 * STEP_SAMPLES))
def test_alerts_and_requests_are_independent_of_block_size(scores, block_samples):
    def run_in_blocks(block_size):
        request_audio = []

        def verify_request(request):
            request_audio.append(request.samples.tobytes())
            return VerificationResult(request.id, {"gunshot": int(request.id) % 2})

        harness, samples = PipelineHarness(verify_synchronously=verify_request), encode_scores_as_audio(*scores)
        for start in range(0, len(samples), block_size):
            harness.step(AudioBlock(samples[start : start + block_size]))
        return harness.get_effects(), request_audio

    alerts, request_audio = run_in_blocks(block_samples)
    assert (alerts, request_audio) == run_in_blocks(len(scores) * STEP_SAMPLES)
    assert len(request_audio) <= len(scores) / MIN_REQUEST_INTERVAL_STEPS + 1


@given(st.lists(st.sampled_from([0.0] * 4 + [0.2, 0.6, 0.95]), min_size=1, max_size=70), st.sampled_from([0, 1]))
def test_effects_are_independent_of_block_size(scores, result_score):
    def run_blocks(blocks):
        requests = []

        def verify(request):
            requests.append((request.samples.tobytes(), request.uncertain_scores))
            return VerificationResult(request.id, {"gunshot": result_score})

        harness = PipelineHarness(verify_synchronously=verify)
        for block in blocks:
            harness.process_scores(*block)
        alerts = harness.get_effects((AlertStarted, AlertEnded))
        return requests, [(type(alert), alert.id, alert.offset_seconds) for alert in alerts]

    assert run_blocks([scores]) == run_blocks([[score] for score in scores])


def run_cascade(registry, label, classifier_score, merged_score, audioset_zone=None):
    """Process two steps with a verifier that vetoes everything. Return the alerts, and the labels that it was sent."""
    rules, requested_labels = dict.fromkeys(registry, Rule(enabled=True)), []

    def veto(request):
        requested_labels.extend(request.uncertain_scores)
        return VerificationResult(request.id, dict.fromkeys(request.uncertain_scores, 0.0))

    tracker = AlertTracker(rules, column_labels=registry.audio_labels)
    cascade = CascadeConfig(ZONES, 1.0, False, str, veto, audioset_zone).create_cascade(tracker, rules, registry)
    effects = cascade.process_steps(
        np.zeros(2 * STEP_SAMPLES, np.float32),
        np.float32([[classifier_score * (name == label) for name in registry.verifiable_labels]] * 2),
        np.float32([[merged_score * (name == label) for name in registry.audio_labels]] * 2),
        [STEP_SECONDS, 2 * STEP_SECONDS],
        lambda name, index: AlertStarted("id", name, (index + 1) * STEP_SECONDS, "nets", {}, 0.0),
    )
    return [(alert.label, alert.offset_seconds) for alert in effects], requested_labels


def test_score_of_another_detector_within_zone_is_neither_delayed_nor_vetoed():
    assert run_cascade(REGISTRY, "gunshot", 0.2, 0.6) == ([("gunshot", STEP_SECONDS)], [])


@pytest.mark.parametrize(("label", "is_verified"), [("thunder", True), ("doorbell", False)])
def test_audioset_zone_applies_only_to_audioset_classes(label, is_verified):
    registry = LabelRegistry([*REGISTRY.values(), load_optional_labels()[label]])
    expected = ([], [label]) if is_verified else ([(label, STEP_SECONDS)], [])
    assert run_cascade(registry, label, 0.6, 0.6, Zone(0.1, 0.9)) == expected
