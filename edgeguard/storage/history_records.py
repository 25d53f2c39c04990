"""The records of history.sqlite that the timeline lists. The field names are stored keys."""

from datetime import datetime
from typing import Literal, TypeAlias

import msgspec

from edgeguard.schemas.alerts import Alert, AlertEnd

ENTRY_KIND, OUTAGE_KIND = "entry", "outage"
OUTAGE_LABEL = "-outage"
"""Stands for an outage in a filter or a count. No label can have this name."""
EVERY_PLACE = "*"
"""The place of an outage of the whole daemon."""


class HistoryEntry(msgspec.Struct, frozen=True):
    alert: Alert
    end: AlertEnd | None = None

    def __post_init__(self) -> None:
        parse_alert_time(self.alert)

    @property
    def id(self) -> str:
        return self.alert.id

    @property
    def place(self) -> str:
        return str(self.alert.place)

    @property
    def label(self) -> str:
        return self.alert.label

    @property
    def time(self) -> datetime:
        return parse_alert_time(self.alert)

    @property
    def peak_score(self) -> float:
        return max(self.alert.score, self.end.peak_score) if self.end else self.alert.score


class Outage(msgspec.Struct, frozen=True):
    """A period in which a place could not hear or see."""

    id: str
    place: str
    place_name: str | None
    source: Literal["microphone", "camera", "daemon"]
    reason: str
    start: str
    end: str | None = None
    """None while it lasts, or if the daemon was killed before it ended."""
    interruption_count: int = 1
    """Failures in quick succession are one outage."""

    def __post_init__(self) -> None:
        parse_time(self.start)
        parse_time(self.end or self.start)

    @property
    def label(self) -> str:
        return OUTAGE_LABEL

    @property
    def time(self) -> datetime:
        """Its position in the timeline. By its end, a long outage is found and retained with the alerts after it."""
        return parse_time(self.end or self.start)

    @property
    def duration_seconds(self) -> float | None:
        return max(0.0, (self.time - parse_time(self.start)).total_seconds()) if self.end else None


TimelineItem: TypeAlias = HistoryEntry | Outage


def parse_time(text: str) -> datetime:
    """Return the time in the local time zone. During decoding, its ValueError marks the record as damaged."""
    try:
        return datetime.fromisoformat(text).astimezone()
    except OverflowError:
        raise ValueError("the time is out of range") from None


def parse_alert_time(alert: Alert) -> datetime:
    return parse_time(str(alert.time))
