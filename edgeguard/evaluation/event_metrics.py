"""Matches alerts to annotated events. The encoded field names are the keys under `events` in `evaluate --json`."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from edgeguard.evaluation.ground_truth import Event
from edgeguard.evaluation.metrics import compute_ratio
from edgeguard.scanning.results import Alert

ONSET_TOLERANCE_SECONDS = 0.25
OFFSET_TOLERANCE_SECONDS = 1.5


class TimedRecording(NamedTuple):
    file: str
    duration_seconds: float
    events: Sequence[Event]
    alerts: Sequence[Alert]


class EventCounts(Struct, frozen=True):
    """A ratio or a latency is None if there is nothing to compute it from."""

    event_count: int = field(name="events")
    true_positives: int = field(name="found")
    recall: float | None
    false_positives: int = field(name="false")
    false_alerts_per_hour: float | None
    median_latency_seconds: float | None = field(name="median_latency")
    max_latency_seconds: float | None = field(name="max_latency")


class Interval(Struct, frozen=True):
    """A missed event, or a false positive."""

    file: str
    label: str
    start: float | None
    end: float | None
    score: float | None = None


class EventMetrics(Struct, frozen=True):
    file_count: int = field(name="files")
    duration_seconds: float = field(name="seconds")
    total: EventCounts
    labels: Mapping[str, EventCounts]
    missed_events: Sequence[Interval] = field(name="missed")
    false_alerts: Sequence[Interval]
    """In descending order of score."""


class _Matches(NamedTuple):
    event_count: int
    missed_events: list[Interval]
    false_alerts: list[Interval]
    latencies: list[float]


def get_event_window(event: Event) -> tuple[float, float]:
    """Return the times between which an alert matches `event`."""
    if event.onset_seconds is None or event.offset_seconds is None:
        return -math.inf, math.inf
    return event.onset_seconds - ONSET_TOLERANCE_SECONDS, event.offset_seconds + OFFSET_TOLERANCE_SECONDS


def compute_event_metrics(recordings: Sequence[TimedRecording], labels: Collection[str]) -> EventMetrics:
    duration_seconds = sum(recording.duration_seconds for recording in recordings)
    matches = {label: [_match_alerts(recording, label) for recording in recordings] for label in labels}
    all_matches = [match for label_matches in matches.values() for match in label_matches]
    false_alerts = [alert for match in all_matches for alert in match.false_alerts]
    return EventMetrics(
        len(recordings),
        round(duration_seconds, 1),
        total=_count_matches(all_matches, duration_seconds),
        labels={label: _count_matches(label_matches, duration_seconds) for label, label_matches in matches.items()},
        missed_events=[event for match in all_matches for event in match.missed_events],
        false_alerts=sorted(false_alerts, key=lambda alert: -(alert.score or 0)),
    )


def _match_alerts(recording: TimedRecording, label: str) -> _Matches:
    events = sorted((event for event in recording.events if event.label == label), key=get_event_window)
    alerts = [alert for alert in recording.alerts if alert.label == label]
    if not events and not alerts:
        return _Matches(0, [], [], [])
    window_starts, window_ends = np.reshape([get_event_window(event) for event in events], (-1, 2)).T
    is_found, false_alerts, latencies = np.zeros(len(events), bool), [], []
    for alert in sorted(alerts, key=lambda alert: alert.offset):
        is_candidate = window_ends >= alert.start
        causes = np.flatnonzero(is_candidate & (window_starts <= alert.offset))
        if not len(causes):
            false_alerts.append(Interval(recording.file, label, alert.start, alert.end, alert.score))
        elif len(new_causes := causes[~is_found[causes]]):
            onset_seconds = events[new_causes[0]].onset_seconds
            latencies += [] if onset_seconds is None else [max(0.0, alert.offset - onset_seconds)]
        # One alert covers a series of events, such as barks.
        is_found |= is_candidate & (window_starts <= max(alert.end, alert.offset))
    missed_events = [Interval(recording.file, *events[index]) for index in np.flatnonzero(~is_found)]
    return _Matches(len(events), missed_events, false_alerts, latencies)


def _count_matches(matches: Sequence[_Matches], duration_seconds: float) -> EventCounts:
    event_count = sum(match.event_count for match in matches)
    found_count = event_count - sum(len(match.missed_events) for match in matches)
    false_count = sum(len(match.false_alerts) for match in matches)
    latencies = [latency for match in matches for latency in match.latencies]
    return EventCounts(
        event_count,
        found_count,
        compute_ratio(found_count, event_count),
        false_count,
        compute_ratio(false_count, duration_seconds / 3600),
        round(float(np.median(latencies)), 3) if latencies else None,
        round(max(latencies), 3) if latencies else None,
    )
