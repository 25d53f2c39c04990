"""The values that the Python API returns. Times are in seconds from the start of the audio."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from edgeguard.audio_types import Float32Array


@dataclass(frozen=True)
class Alert:
    """One sound, or a series of sounds of one label that are less than 10 s apart."""

    label: str
    score: float
    """The score that raised the alert, from 0 to 1."""
    start: float
    """The estimated onset of the sound."""
    end: float
    """The estimated end of the sound. In `Analysis.started_alerts`, it equals `offset`."""
    offset: float
    """The time at which the alert was raised."""
    peak_score: float
    detector: str
    reason: str
    caption: str | None = None


@dataclass(frozen=True, eq=False)
class Analysis:
    """The results for consecutive steps of 0.256 s. Each array has one row for each step."""

    alerts: list[Alert]
    """The alerts that ended in these steps, in order of `Alert.start`."""
    started_alerts: list[Alert] = field(repr=False)
    """The alerts that were raised in these steps. Each appears again in `alerts` when it has ended."""
    times: NDArray[np.float64] = field(repr=False)
    """The end of each step. The steps of the silence that is appended to a recording have the recording's end."""
    scores: Mapping[str, Float32Array] = field(repr=False)
    """The scores of each audio label, whether it is on or off, before any second opinion."""
    embeddings: Float32Array = field(repr=False)
    """(steps, width): the classifier's embedding."""


def sort_alerts(alerts: Sequence[Alert]) -> list[Alert]:
    return sorted(alerts, key=lambda alert: (alert.start, alert.offset, alert.label))


def join_analyses(parts: Sequence[Analysis]) -> Analysis:
    """Concatenate one or more consecutive `parts` of a stream."""
    if len(parts) == 1:
        return parts[0]
    return Analysis(
        sort_alerts([alert for part in parts for alert in part.alerts]),
        [alert for part in parts for alert in part.started_alerts],
        np.concatenate([part.times for part in parts]),
        {label: np.concatenate([part.scores[label] for part in parts]) for label in parts[0].scores},
        np.concatenate([part.embeddings for part in parts]),
    )
