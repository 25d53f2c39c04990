"""Keeps the peak scores of the sounds that raised no alert, to show what a lower threshold would add."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.detection.alert_tracker import HOLD_SECONDS

MIN_SCORE = 0.1
MAX_EPISODES = 50
"""For each label of a place. They are only in memory, because an idle daemon writes nothing."""


@dataclass(slots=True)
class _Episode:
    peak_score: float
    last_scored_at: float
    has_alert: bool = False


class NearMisses:
    """One place's episodes. Its pipeline's thread adds to it, and any thread may read it."""

    def __init__(self) -> None:
        self._episodes: dict[str, deque[_Episode]] = {}

    def add_scores(self, labels: tuple[str, ...], scores: Float32Array, now_seconds: float) -> None:
        """Scores less than HOLD_SECONDS apart are one episode, as they would be one alert."""
        for column in np.flatnonzero(scores >= MIN_SCORE):
            episodes = self._episodes.setdefault(labels[column], deque(maxlen=MAX_EPISODES))
            if not episodes or now_seconds - episodes[-1].last_scored_at >= HOLD_SECONDS:
                episodes.append(_Episode(0.0, now_seconds))
            episode = episodes[-1]
            episode.peak_score, episode.last_scored_at = max(episode.peak_score, float(scores[column])), now_seconds

    def record_alert(self, label: str) -> None:
        """Exclude the current episode of `label`, which the history has."""
        if episodes := self._episodes.get(label):
            episodes[-1].has_alert = True

    def list_peak_scores(self, label: str) -> list[float]:
        episodes = self._episodes.get(label, deque()).copy()
        return [round(episode.peak_score, 3) for episode in episodes if not episode.has_alert]
