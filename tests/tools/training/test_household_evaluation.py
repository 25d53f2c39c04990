import numpy as np
import pytest

from edgeguard.audio_types import STEP_SAMPLES, STEP_SECONDS
from edgeguard.labels import load_household_labels
from tools.datasets.clips import Recording
from tools.evaluation.household.metrics import (
    choose_threshold,
    compute_false_positives_per_hour,
    compute_oracle_recall,
    compute_recall,
)
from tools.evaluation.household.trials import Trial, generate_trials


def create_trial(group, label=None, negative_labels=(), step_count=10):
    recording = Recording(group, "origin", label or "door", group, "validation", is_weakly_labeled=True)
    return Trial(recording, "dry", label, frozenset(negative_labels), step_count)


def test_only_holdout_origins_give_examples_and_only_source_labels_give_negatives(make_clip):
    labels = set(load_household_labels())
    clips = [
        make_clip("room", "room", samples=np.array([0.9, 0, 0.3])),
        make_clip("holdout knock", "knock", origin="holdout", scores={"doorbell": 0.9}),
        make_clip("known knock", "knock", origin="known"),
        make_clip("flush", "toilet_flush", origin="known"),
        make_clip("unlabeled", "mixed", origin="holdout"),
    ]
    trials = list(generate_trials(clips, labels, ["holdout"]))
    assert {trial.recording.name: (trial.label, labels - trial.negative_labels) for trial, _ in trials} == {
        "holdout knock": ("door_knock", {"door_knock"}),
        "known knock": (None, {"door_knock"}),
        "flush": (None, {"running_water"}),
    }
    assert {trial.condition for trial, _ in trials} == {"dry", "room"}
    assert all(len(samples) == trial.step_count * STEP_SAMPLES for trial, samples in trials)


def test_each_group_weighs_the_same_in_recall():
    trials = [create_trial(group, "doorbell") for group in "aaab"]
    assert compute_recall(trials, np.array([False, False, False, True]), "doorbell") == pytest.approx(0.5)


def test_oracle_threshold_passes_one_percent_of_the_negatives_and_no_tie():
    trials = [create_trial(group, "doorbell") for group in "abcd"] + [create_trial("e", None, ["doorbell"])] * 200
    peaks = np.array([500, 197.5, 197, 0, *range(200)])
    assert compute_oracle_recall(trials, peaks, "doorbell") == 0.5


def test_false_positive_rate_counts_only_the_trials_that_rule_the_label_out():
    trials = [create_trial("a", None, ["doorbell"], round(900 / STEP_SECONDS))] * 2 + [create_trial("b")]
    rate = compute_false_positives_per_hour(trials, np.array([True, False, True]), "doorbell")
    assert rate == pytest.approx(2, rel=0.001)


def test_chosen_threshold_gives_the_requested_false_positive_rate():
    trials, peaks = [create_trial("a", None, ["doorbell"], round(36 / STEP_SECONDS))] * 200, np.arange(200.0)
    is_detected = peaks >= choose_threshold(trials, peaks, "doorbell", false_positives_per_hour=3)
    assert compute_false_positives_per_hour(trials, is_detected, "doorbell") == pytest.approx(3, abs=0.5)
