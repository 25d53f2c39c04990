from hypothesis import given
from hypothesis import strategies as st

from edgeguard.evaluation.event_metrics import EventCounts, Interval, TimedRecording, compute_event_metrics
from edgeguard.evaluation.ground_truth import Event
from edgeguard.scanning.results import Alert

LABELS = ("siren", "dog_bark")


def create_alert(label, start, offset, end):
    return Alert(label, 0.7, start, end, offset, 0.9, "nets", "")


def compute_metrics(events, alerts):
    return compute_event_metrics([TimedRecording("a.wav", 1800, events, alerts)], LABELS)


def test_metrics_count_found_missed_and_false_with_latency():
    events = [Event("siren", 10, 20), Event("siren", 100, 110), Event("dog_bark", 200, 201)]
    metrics = compute_metrics(events, [create_alert("siren", 10, 11.5, 20), create_alert("siren", 200, 201, 202)])
    assert metrics.labels["siren"] == EventCounts(2, 1, 0.5, 1, 2.0, 1.5, 1.5)
    assert metrics.total == EventCounts(3, 1, 0.3333, 1, 2.0, 1.5, 1.5)
    assert metrics.missed_events == [Interval("a.wav", "siren", 100, 110), Interval("a.wav", "dog_bark", 200, 201)]
    assert metrics.false_alerts == [Interval("a.wav", "siren", 200, 202, 0.7)]


def test_one_alert_finds_series_of_events_with_one_latency():
    events = [Event("dog_bark", onset, onset + 0.5) for onset in (10, 14, 18, 25)]
    metrics = compute_metrics(events, [create_alert("dog_bark", 10, 10.75, 18.5)])
    assert metrics.total == EventCounts(4, 3, 0.75, 0, 0.0, 0.75, 0.75)


def test_slow_alert_matches_point_label_at_its_onset():
    total = compute_metrics([Event("siren", 10, 10)], [create_alert("siren", 10.1, 17, 30)]).total
    assert total == EventCounts(1, 1, 1.0, 0, 0.0, 7, 7)


def test_alert_raised_before_event_is_false_and_has_no_latency():
    total = compute_metrics([Event("siren", 50, 60)], [create_alert("siren", 5, 6, 55)]).total
    assert (total.false_positives, total.median_latency_seconds) == (1, None)


def test_event_without_times_is_found_anywhere_and_has_no_latency():
    total = compute_metrics([Event("siren", None, None)], [create_alert("siren", 5, 6, 7)]).total
    assert total == EventCounts(1, 1, 1.0, 0, 0.0, None, None)


@given(
    st.lists(
        st.tuples(st.sampled_from(LABELS), st.integers(0, 80), st.booleans(), st.booleans()),
        unique_by=lambda row: row[1],
    )
)
def test_separate_events_and_alerts_are_counted_exactly(rows):
    events = [Event(label, 20 * index, 20 * index + 3) for label, index, has_event, _ in rows if has_event]
    alerts = [
        create_alert(label, 20 * index, 20 * index + 1, 20 * index + 3)
        for label, index, _, has_alert in rows
        if has_alert
    ]
    total, outcomes = compute_metrics(events, alerts).total, [row[2:] for row in rows]
    assert (total.true_positives, total.false_positives) == (
        outcomes.count((True, True)),
        outcomes.count((False, True)),
    )
