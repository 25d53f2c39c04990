"""The serialized start and end of an alert. The field names are public JSON keys and stored keys."""

from datetime import UTC, datetime

import msgspec

from edgeguard import labels
from edgeguard.config.schema import Place, Rules
from edgeguard.events import AlertEnded, AlertStarted, Timestamp

_DETECTOR_DESCRIPTIONS = {
    "nets": "the nets",
    "cadence": "the alarm's cadence",
    "level": "its loudness",
    "second_opinion": "the second opinion",
}


class Alert(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    label: str
    score: float
    source: str
    offset: float
    """The position in the source, in seconds."""
    reason: str
    detector: str
    scores: dict[str, float]
    level_dbfs: float | None = None
    caption: str | None = None
    priority: labels.Priority | None = None
    title: str | None = None
    """The label's display name."""
    # The daemon sets the remaining fields. `scan` omits them.
    place: str | None = None
    place_name: str | None = None
    clip_url: str | None = None
    time: str | None = None
    test: bool | None = None
    late: bool | None = None
    event_type: str | None = None
    """A copy of `label`, under the key that Home Assistant's event entity reads."""
    mark: str | None = None
    """The ID of the mark that suppressed the alert, if one did."""
    similarity: float | None = msgspec.field(default=None, name="likeness")
    """The cosine similarity to that mark."""

    @classmethod
    def from_event(cls, start: AlertStarted, source: str) -> "Alert":
        scores = {name: round(score, 3) for name, score in start.scores.items()}
        score_list = ", ".join(f"{name} {score:.2f}" for name, score in scores.items())
        return cls(
            id=start.id,
            label=start.label,
            score=scores[start.detector],
            source=source,
            offset=round(start.offset_seconds, 3),
            reason=f"{start.scene_description or _describe_sound(start)} ({score_list})",
            detector=start.detector,
            scores=scores,
            level_dbfs=None if start.level_dbfs is None else round(start.level_dbfs, 1),
            caption=start.caption,
        )

    @classmethod
    def create_test_alert(cls, alert_id: str, source: str) -> "Alert":
        return cls(alert_id, labels.TEST, 1.0, source, 0.0, "a test that someone asked for", labels.TEST, {})

    def with_place_and_time(self, place: Place, now: Timestamp) -> "Alert":
        """Return a copy with the fields that the daemon adds."""
        is_test = self.label == labels.TEST
        return msgspec.structs.replace(
            self,
            place=place.slug,
            place_name=place.name,
            time=format_timestamp(now),
            test=is_test,
            late=False,
            event_type=self.label,
        )

    def with_title_and_priority(self, registry: labels.LabelRegistry, rules: Rules) -> "Alert":
        """Return a copy with its label's title, and with the priority in `rules` or else the label's default."""
        rule = rules.get(self.label)
        priority = (rule.priority if rule else None) or registry.get_priority(self.label)
        return msgspec.structs.replace(self, title=registry.get_title(self.label), priority=priority)

    def with_mark(self, mark_id: str, similarity: float) -> "Alert":
        """Return a copy that names the mark that suppressed it."""
        return msgspec.structs.replace(self, mark=mark_id, similarity=round(similarity, 3))


class AlertEnd(msgspec.Struct, frozen=True):
    id: str
    label: str
    place: str
    time: str
    test: bool
    peak_score: float
    duration: float | None
    """In seconds. None if detection stopped before the sound did."""
    late: bool = False

    @classmethod
    def from_alert(cls, alert: Alert, now: Timestamp, ended: AlertEnded | None = None) -> "AlertEnd":
        peak_score = round(ended.peak_score, 3) if ended else alert.score
        duration = round(ended.duration_seconds, 3) if ended else None
        return cls(
            alert.id, alert.label, str(alert.place), format_timestamp(now), bool(alert.test), peak_score, duration
        )


def format_timestamp(time: Timestamp) -> str:
    """Return `time` in RFC 3339 format, in UTC."""
    return datetime.fromtimestamp(time.unix_seconds, UTC).isoformat(timespec="milliseconds")


def _describe_sound(start: AlertStarted) -> str:
    description = start.description or f"heard by {_DETECTOR_DESCRIPTIONS.get(start.detector, start.detector)}"
    return f"{description} at {start.level_dbfs:.0f} dBFS"
