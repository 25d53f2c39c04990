"""Thresholds, hysteresis, hold time and cooldown: the only module that starts and ends alerts."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from edgeguard.audio_types import STEP_SECONDS, Float32Array
from edgeguard.config.schema import Rule, Rules
from edgeguard.events import AlertEnded, AlertStarted
from edgeguard.labels import CO_ALARM, SMOKE_ALARM

HOLD_SECONDS = 10.0
"""An alert ends after this long without a detection, so consecutive barks or shots are one alert."""

KEEP_ALIVE_FRACTION = 0.7
"""A score of this fraction of the threshold extends an open alert."""

MIN_REPLACED_AGE_SECONDS = 4.0
"""A new source within this time of an alert's start is the same sound, recognized by another rule."""

AlertFactory: TypeAlias = Callable[[str, int], AlertStarted]
"""Builds the alert for a label and a step index of the current block."""


@dataclass
class _OpenAlert:
    start: AlertStarted
    peak_score: float
    last_detected_seconds: float
    quiet_seconds: float = 0.0


class AlertTracker:
    def __init__(
        self,
        rules: Rules,
        should_suppress: Callable[[AlertStarted], bool] = lambda _: False,
        column_labels: Sequence[str] = (),
    ) -> None:
        """`column_labels` names the columns of the scores that `process_steps` takes."""
        self._should_suppress, self._column_labels = should_suppress, column_labels
        self._last_start_seconds: dict[str, float] = {}
        self._open_alerts: dict[str, _OpenAlert] = {}
        self._confident_scores: Mapping[str, float] = {}
        self._new_sources: Collection[tuple[str, float]] = ()
        self.set_rules(rules, offset_seconds=0.0)

    def set_rules(
        self, rules: Rules, offset_seconds: float, column_labels: Sequence[str] | None = None
    ) -> list[AlertEnded]:
        """Apply `rules` and any new `column_labels`. End the open alerts of labels that are disabled or removed."""
        self._rules, self._column_labels = rules, column_labels or self._column_labels
        thresholds = [rules[label].threshold if rules[label].enabled else np.inf for label in self._column_labels]
        self._thresholds = np.array(thresholds, np.float32)
        disabled_labels = [label for label in self.open_labels if label not in rules or not rules[label].enabled]
        return [self._end_alert(label, offset_seconds) for label in disabled_labels]

    @property
    def open_labels(self) -> tuple[str, ...]:
        return tuple(self._open_alerts)

    def set_confident_scores(self, confident_scores: Mapping[str, float]) -> None:
        """Let a score below its label's entry in `confident_scores` start an alert only through `confirm_alert`."""
        self._confident_scores = confident_scores

    def set_new_sources(self, new_sources: Collection[tuple[str, float]]) -> None:
        """Replace the open alert of a label at an offset in `new_sources`, so that a false one hides no real one."""
        self._new_sources = new_sources

    def has_recent_detection(self, label: str) -> bool:
        """Return True if `label` has an open alert with over half of HOLD_SECONDS left."""
        return label in self._open_alerts and self._open_alerts[label].quiet_seconds < HOLD_SECONDS / 2

    def confirm_alert(self, start: AlertStarted, score: float, quiet_seconds: float) -> list[AlertStarted]:
        """Start the alert `start`, or extend its label's open one, for a detection made `quiet_seconds` ago."""
        if alert := self._open_alerts.get(start.label):
            alert.last_detected_seconds = max(alert.last_detected_seconds, start.offset_seconds - quiet_seconds)
            alert.quiet_seconds = min(alert.quiet_seconds, quiet_seconds)
            return []
        if self._is_in_cooldown(start) or self._should_suppress(start):
            return []
        self._last_start_seconds[start.label] = start.offset_seconds
        self._open_alerts[start.label] = _OpenAlert(start, score, start.offset_seconds, quiet_seconds)
        return [start]

    def process_steps(
        self, scores: Float32Array, offsets: Sequence[float], create_alert: AlertFactory
    ) -> list[AlertStarted | AlertEnded]:
        """Process `scores`, shaped (steps, `column_labels`). `offsets` holds each step's end in seconds."""
        reaches_threshold = (scores.max(axis=0) >= self._thresholds).tolist()
        changes: list[tuple[int, AlertStarted | AlertEnded]] = []
        for column, label in enumerate(self._column_labels):
            if not reaches_threshold[column] and label not in self._open_alerts:
                continue
            threshold = float(self._thresholds[column])
            min_start_score = max(threshold, float(np.float32(self._confident_scores.get(label, 0))))
            for index, score in enumerate(scores[:, column].tolist()):
                if score >= min_start_score and self._is_replaced(label, offsets[index]):
                    changes.append((index, self._end_alert(label, offsets[index])))
                if label in self._open_alerts:
                    ends = self._update_open_alert(label, score, threshold, STEP_SECONDS, offsets[index])
                    changes += [(index, end) for end in ends]
                elif score >= min_start_score:
                    changes += [(index, start) for start in self.confirm_alert(create_alert(label, index), score, 0.0)]
        return [change for _, change in sorted(changes, key=lambda pair: pair[0])]

    def process_score(
        self,
        label: str,
        score: float,
        rule: Rule,
        elapsed_seconds: float,
        offset_seconds: float,
        create_alert: Callable[[], AlertStarted],
    ) -> Sequence[AlertStarted | AlertEnded]:
        """Process one `score` that arrives at no fixed rate, `elapsed_seconds` after the previous one."""
        if label in self._open_alerts:
            return self._update_open_alert(label, score, rule.threshold, elapsed_seconds, offset_seconds)
        return self.confirm_alert(create_alert(), score, 0.0) if rule.enabled and score >= rule.threshold else []

    def process_idle_time(self, seconds: float, offset_seconds: float) -> list[AlertEnded]:
        """Count `seconds` without input as quiet time, so that a failed source leaves no alert open."""
        # Offsets stand still without input, but a cooldown continues.
        self._last_start_seconds = {label: start - seconds for label, start in self._last_start_seconds.items()}
        return [end for label in self.open_labels for end in self._add_quiet_time(label, seconds, offset_seconds)]

    def end_all_alerts(self, offset_seconds: float) -> list[AlertEnded]:
        return [self._end_alert(label, offset_seconds) for label in self.open_labels]

    def _is_in_cooldown(self, start: AlertStarted) -> bool:
        if start.label in (SMOKE_ALARM, CO_ALARM) or start.label not in self._last_start_seconds:
            return False
        elapsed_seconds = max(0.0, start.offset_seconds - self._last_start_seconds[start.label])
        return elapsed_seconds < self._rules[start.label].cooldown_seconds

    def _is_replaced(self, label: str, offset_seconds: float) -> bool:
        alert = self._open_alerts.get(label)
        if alert is None or (label, offset_seconds) not in self._new_sources:
            return False
        return offset_seconds - alert.start.offset_seconds >= MIN_REPLACED_AGE_SECONDS

    def _update_open_alert(
        self, label: str, score: float, threshold: float, elapsed_seconds: float, offset_seconds: float
    ) -> list[AlertEnded]:
        if not score >= threshold * KEEP_ALIVE_FRACTION:
            return self._add_quiet_time(label, elapsed_seconds, offset_seconds)
        alert = self._open_alerts[label]
        alert.peak_score = max(alert.peak_score, score)
        alert.last_detected_seconds, alert.quiet_seconds = offset_seconds, 0.0
        return []

    def _add_quiet_time(self, label: str, seconds: float, offset_seconds: float) -> list[AlertEnded]:
        alert = self._open_alerts[label]
        alert.quiet_seconds += seconds
        return [self._end_alert(label, offset_seconds)] if alert.quiet_seconds >= HOLD_SECONDS else []

    def _end_alert(self, label: str, offset_seconds: float) -> AlertEnded:
        alert = self._open_alerts.pop(label)
        duration_seconds = alert.last_detected_seconds - alert.start.offset_seconds
        return AlertEnded(
            alert.start.id, label, offset_seconds, alert.peak_score, duration_seconds, alert.quiet_seconds
        )
