import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.optimize import linear_sum_assignment

from edgeguard.vision.assignment import solve_assignment
from edgeguard.vision.tracker import Tracker

FPS = 5


@given(arrays(float, array_shapes(min_dims=2, max_dims=2, min_side=0, max_side=12), elements=st.integers(-5, 40)))
def test_solve_assignment_with_any_costs_matches_total_cost_of_scipy(costs):
    pairs = solve_assignment(costs)
    assert len({row for row, _ in pairs}) == len({column for _, column in pairs}) == min(costs.shape)
    assert sum(costs[pair] for pair in pairs) == costs[linear_sum_assignment(costs)].sum()


def track_frame(tracker, frame_index, *positions, score=0.9):
    """Return the track ID of the detection at each of `positions`, or None if it has no track."""
    boxes = np.float32([(x, y, 40, 50) for x, y in positions]).reshape(-1, 4)
    tracks = tracker.update_tracks(boxes, np.full(len(boxes), score), frame_index / FPS)
    return [tracks[index].id if index in tracks else None for index in range(len(boxes))]


@given(st.randoms(use_true_random=False))
def test_tracker_with_moving_crowd_in_any_detection_order_keeps_ids(random):
    tracker, origins = Tracker(0.7, 1.5), [(70 * (index % 5), 80 * (index // 5)) for index in range(15)]
    track_ids = dict(zip(origins, track_frame(tracker, 0, *origins), strict=True))
    for frame_index in range(1, 6):
        random.shuffle(origins)
        positions = [(x + 20 * frame_index + random.uniform(-4, 4), y + random.uniform(-4, 4)) for x, y in origins]
        assert track_frame(tracker, frame_index, *positions) == [track_ids[origin] for origin in origins]


def test_tracker_with_crossing_faces_keeps_ids():
    tracker = Tracker(0.7, 1.5)
    for frame_index in range(10):
        assert track_frame(tracker, frame_index, (30 * frame_index, 0), (285 - 30 * frame_index, 8)) == [1, 2]


@pytest.mark.parametrize(("occluded_frame_count", "expected_id"), [(5, 1), (10, 2)])
def test_tracker_keeps_id_only_through_occlusion_shorter_than_timeout(occluded_frame_count, expected_id):
    tracker, last_index = Tracker(0.7, 1.5), 3 + occluded_frame_count
    for frame_index in range(last_index):
        track_frame(tracker, frame_index, *([(30 * frame_index, 0)] if frame_index < 3 else []))
    assert track_frame(tracker, last_index, (30 * last_index, 0)) == [expected_id]


def test_low_score_detection_continues_track_but_starts_none():
    tracker = Tracker(0.7, 1.5)
    track_frame(tracker, 0, (0, 0))
    assert track_frame(tracker, 1, (5, 0), (400, 0), score=0.55) == [1, None]
