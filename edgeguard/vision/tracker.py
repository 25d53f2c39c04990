"""Tracks faces across frames by position and size only. It uses no appearance features, so it identifies nobody."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.detection.smoothing import compute_ema_alpha
from edgeguard.vision.assignment import solve_assignment

CONTINUATION_SCORE_FRACTION = 0.7
"""Continuing a track needs only this fraction of the detection score that starts one."""

# The maximum matching cost, in face heights. It is higher for a new track, whose velocity is unknown.
_MAX_COST, _NEW_TRACK_MAX_COST = 1.0, 2.0
_MAX_COST_GROWTH_PER_SECOND = 1.0
_JITTER_PIXELS = 4
"""Added to each height, because the box of a very small face jitters by a large fraction of its size."""
_MAX_EXTRAPOLATION_SECONDS = 1.0
_VELOCITY_TIME_CONSTANT_SECONDS = 0.2


@dataclass(eq=False)
class Track:
    id: int
    box: Float32Array
    """x, y, width and height."""
    detected_at: float
    velocity: Float32Array = field(default_factory=lambda: np.zeros(2, np.float32))
    detection_count: int = 1


class Tracker:
    def __init__(self, min_new_track_score: float, timeout_seconds: float) -> None:
        self._min_new_track_score, self._timeout_seconds = min_new_track_score, timeout_seconds
        self._track_ids = itertools.count(1)
        self._updated_at = 0.0
        self.tracks: list[Track] = []
        """The visible tracks, and the occluded ones that have not timed out."""

    def update_tracks(self, boxes: Float32Array, scores: Float32Array, now_seconds: float) -> dict[int, Track]:
        """Return the track of each detection that continues or starts one, by the detection's index."""
        self.tracks = [
            track
            for track in self.tracks
            if track.detected_at == self._updated_at or now_seconds - track.detected_at <= self._timeout_seconds
        ]
        self._updated_at = now_seconds
        visible_tracks = self._match_detections(boxes, now_seconds)
        for index, track in visible_tracks.items():
            _update_track(track, boxes[index], now_seconds)
        for index in np.flatnonzero(scores >= self._min_new_track_score).tolist():
            if index not in visible_tracks:
                visible_tracks[index] = Track(next(self._track_ids), boxes[index], now_seconds)
                self.tracks.append(visible_tracks[index])
        return visible_tracks

    def _match_detections(self, boxes: Float32Array, now_seconds: float) -> dict[int, Track]:
        if not (self.tracks and len(boxes)):
            return {}
        track_boxes = np.array([track.box for track in self.tracks], float)
        ages_seconds = np.array([now_seconds - track.detected_at for track in self.tracks])[:, None]
        velocities = np.array([track.velocity for track in self.tracks])
        displacements = velocities * np.minimum(ages_seconds, _MAX_EXTRAPOLATION_SECONDS)
        predicted_centers = track_boxes[:, :2] + track_boxes[:, 2:] / 2 + displacements
        centers = boxes[:, :2] + boxes[:, 2:] / 2
        track_heights, heights = track_boxes[:, 3:] + _JITTER_PIXELS, boxes[:, 3] + _JITTER_PIXELS
        distances = np.linalg.norm(predicted_centers[:, None] - centers, axis=2)
        costs = distances / track_heights + 2 * np.abs(np.log(heights / track_heights))
        max_costs = np.array(
            [[_MAX_COST if track.detection_count > 1 else _NEW_TRACK_MAX_COST] for track in self.tracks]
        )
        is_feasible = costs < max_costs + _MAX_COST_GROWTH_PER_SECOND * ages_seconds
        # Recently detected tracks have priority. Every infeasible pair costs the same as leaving both unmatched.
        costs += ages_seconds
        unmatched_cost = costs[is_feasible].max(initial=0) + _MAX_COST
        pairs = solve_assignment(np.where(is_feasible, costs, unmatched_cost))
        return {index: self.tracks[row] for row, index in pairs if is_feasible[row, index]}


def _update_track(track: Track, box: Float32Array, now_seconds: float) -> None:
    if (elapsed_seconds := now_seconds - track.detected_at) > 0:
        velocity = (box[:2] + box[2:] / 2 - track.box[:2] - track.box[2:] / 2) / elapsed_seconds
        alpha = (
            compute_ema_alpha(elapsed_seconds, _VELOCITY_TIME_CONSTANT_SECONDS) if track.detection_count > 1 else 1.0
        )
        track.velocity += alpha * (velocity - track.velocity)
    track.box, track.detected_at = box, now_seconds
    track.detection_count += 1
