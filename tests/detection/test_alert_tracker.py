import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES, STEP_SECONDS
from edgeguard.detection.pipeline import Pipeline
from edgeguard.events import AlertEnded, AlertStarted, AudioBlock, RulesChanged, SourceEnded, SourceFailed, SourceIdle
from tests.support.pipeline import DEFAULT_RULES, REGISTRY, ScriptedClassifier


def build_silence(count):
    return AudioBlock(np.zeros(count * STEP_SAMPLES, np.float32))


def collect_changes(scores, *events, label="gunshot", rules=DEFAULT_RULES):
    pipeline = Pipeline(ScriptedClassifier(label, scores), rules, "id", registry=REGISTRY)
    effects = [effect for event in events or [build_silence(len(scores))] for effect in pipeline.step(event)]
    return [effect for effect in effects if isinstance(effect, AlertStarted | AlertEnded)]


def build_gunshot_rules(**keys):
    return {**DEFAULT_RULES, "gunshot": replace(DEFAULT_RULES["gunshot"], **keys)}


def test_alert_starts_at_first_step_that_reaches_threshold_and_reports_scores():
    [start] = collect_changes([0.49, 0.5, 0.9])
    assert (start.label, start.offset_seconds, start.detector) == ("gunshot", 2 * STEP_SECONDS, "nets")
    assert start.scores == {"nets": 0.5, "waveform": 0.25, "mfcc": 0.125}


def test_alert_reports_level_of_the_sound_and_not_of_the_silence_after_it():
    tone = AudioBlock(0.1 * np.sin(np.arange(STEP_SAMPLES, dtype=np.float32)))
    [start] = collect_changes([0, 0, 0, 0.9], tone, build_silence(1), build_silence(2))
    assert start.level_dbfs == pytest.approx(-23, abs=0.1)


def test_repeated_sound_is_one_alert_that_ends_after_hold_time():
    start, end = collect_changes(([0.75] + [0] * 30) * 3 + [0] * 20)
    assert (end.id, end.peak_score) == (start.id, 0.75)
    assert end.duration_seconds == pytest.approx(62 * STEP_SECONDS)
    assert end.offset_seconds - 63 * STEP_SECONDS == pytest.approx(10, abs=STEP_SECONDS)


def test_score_slightly_below_threshold_extends_alert_but_starts_none():
    assert len(collect_changes([0.6] + [0.4] * 200)) == 1
    assert collect_changes([0.4] * 200) == []


def test_detection_after_hold_time_starts_new_alert():
    first, _, second = collect_changes([0.9] + [0] * 97 + [0.9])
    assert isinstance(second, AlertStarted) and second.id != first.id


def test_rule_controls_enabled_state_and_threshold():
    assert collect_changes([1.0], label="dog_bark") == []
    assert collect_changes([0.7], rules=build_gunshot_rules(threshold=0.8)) == []
    assert len(collect_changes([0.2], rules=build_gunshot_rules(threshold=0.2))) == 1


def test_disabling_label_ends_its_alert():
    _, end = collect_changes(
        [0.9] * 9, build_silence(1), RulesChanged(build_gunshot_rules(enabled=False)), build_silence(8)
    )
    assert end.offset_seconds == STEP_SECONDS


def test_alert_ends_when_source_fails():
    _, end = collect_changes([0.9], build_silence(1), SourceFailed("unplugged"), *[SourceIdle(1)] * 10)
    assert end.quiet_seconds == 10


def test_short_source_failure_does_not_duplicate_alert():
    assert (
        len(collect_changes([0.9] * 2, build_silence(1), SourceFailed("dropped"), SourceIdle(3), build_silence(1))) == 1
    )


def test_alert_at_end_of_recording_has_offset_within_it():
    start, end = collect_changes([0, 0, 0.9], AudioBlock(np.zeros(SAMPLE_RATE_HZ // 5, np.float32)), SourceEnded())
    assert start.offset_seconds == end.offset_seconds == 0.2


@given(
    st.lists(st.sampled_from([[0.9], [0.4] * 5, [0.0] * 25]), min_size=1, max_size=12),
    st.lists(st.floats(0, 1), max_size=8),
)
def test_starts_and_ends_are_paired_and_independent_of_block_size(runs, boundaries):
    scores = [score for run in runs for score in run]
    block = build_silence(len(scores))
    parts = np.split(block.samples, sorted(int(boundary * len(block.samples)) for boundary in boundaries))
    expected = collect_changes(scores, block, SourceEnded())
    assert collect_changes(scores, *map(AudioBlock, parts), SourceEnded()) == expected
    assert [start.id for start in expected[::2]] == [end.id for end in expected[1::2]]


def list_start_steps(changes):
    return [round(change.offset_seconds / STEP_SECONDS) for change in changes if isinstance(change, AlertStarted)]


def test_sound_alerts_only_once_it_has_lasted_min_seconds():
    rules = build_gunshot_rules(min_seconds=5)
    assert collect_changes([0.9] * 19 + [0] * 10 + [0.9] * 19, rules=rules) == []
    assert list_start_steps(collect_changes([0.9] * 40, rules=rules)) == [20]


@pytest.mark.parametrize(("gap_steps", "expected_steps"), [(35, [1172]), (45, [])])
def test_only_a_long_gap_restarts_a_five_minute_wait(gap_steps, expected_steps):
    scores = [0.9] * 600 + [0] * gap_steps + [0.9] * 600
    assert list_start_steps(collect_changes(scores, rules=build_gunshot_rules(min_seconds=300))) == expected_steps


def test_source_outage_restarts_the_wait():
    events = build_silence(15), SourceIdle(60), build_silence(15)
    assert collect_changes([0.9] * 30, *events, rules=build_gunshot_rules(min_seconds=5)) == []


def test_wait_continues_while_label_is_muted():
    muted, unmuted = (build_gunshot_rules(min_seconds=5, enabled=enabled) for enabled in (False, True))
    events = build_silence(30), RulesChanged(unmuted), build_silence(1)
    assert list_start_steps(collect_changes([0.9] * 31, *events, rules=muted)) == [31]


@given(st.lists(st.tuples(st.sampled_from([0, 0.4, 0.9]), st.integers(1, 45)), min_size=1, max_size=6), st.data())
def test_alerts_with_min_seconds_do_not_depend_on_block_size(runs, data):
    scores = [score for score, count in runs for _ in range(count)] + [0]
    split, rules = data.draw(st.integers(1, len(scores) - 1)), build_gunshot_rules(min_seconds=3)
    changes = collect_changes(scores, rules=rules)
    assert changes == collect_changes(scores, build_silence(split), build_silence(len(scores) - split), rules=rules)
    assert all(step * STEP_SECONDS >= 3 for step in list_start_steps(changes))


def test_cooldown_counts_from_the_previous_start_and_during_an_outage():
    rules, burst = build_gunshot_rules(cooldown_seconds=30), [0.9] + [0] * 49
    assert list_start_steps(collect_changes(burst * 4, rules=rules)) == [1, 151]
    events = build_silence(50), SourceIdle(20), build_silence(50)
    assert list_start_steps(collect_changes(burst * 2, *events, rules=rules)) == [1, 51]


def test_life_safety_label_ignores_min_seconds_and_cooldown(ungated_classifier):
    rules = {**DEFAULT_RULES, "smoke_alarm": replace(DEFAULT_RULES["smoke_alarm"], min_seconds=9, cooldown_seconds=99)}
    assert list_start_steps(collect_changes(([0.9] + [0] * 49) * 2, label="smoke_alarm", rules=rules)) == [1, 51]
