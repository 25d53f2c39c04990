import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from edgeguard.config.camera import CameraSettings
from edgeguard.detection.crowd import compute_visual_score, find_emotion_clusters
from edgeguard.video_types import Face

SETTINGS = CameraSettings(cluster_faces=3, cluster_radius=2.5)
POSITIONS = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), max_size=20)


def make_faces(*positions, size=1.0, affect=1.0):
    return [Face(index, (x, y, size, size), expression="sad", affect=affect) for index, (x, y) in enumerate(positions)]


@given(POSITIONS)
def test_clusters_at_any_positions_satisfy_dbscan_definition(positions):
    neighbors = [
        {index for index, other in enumerate(positions) if np.hypot(*np.subtract(position, other)) <= 2.5}
        for position in positions
    ]
    cores = {index for index in range(len(positions)) if len(neighbors[index]) >= 3}
    clusters = find_emotion_clusters(make_faces(*positions), 1.0, SETTINGS)
    cluster_ids = {member: cluster_id for cluster_id, cluster in enumerate(clusters) for member in cluster}
    assert sum(map(len, clusters)) == len(cluster_ids)
    assert all(cluster_ids.get(core) == cluster_ids.get(other) for core in cores for other in neighbors[core] & cores)
    assert all(neighbors[core] <= cluster_ids.keys() for core in cores if core in cluster_ids)
    assert bool(clusters) == bool(cores)
    for member, cluster_id in cluster_ids.items():
        assert cluster_id in {cluster_ids.get(core) for core in neighbors[member] & cores}


@given(POSITIONS, st.sampled_from([1 / 64, 1 / 4, 8]))
def test_clusters_are_scale_invariant(positions, size):
    scaled_faces = make_faces(*((x * size, y * size) for x, y in positions), size=size)
    assert find_emotion_clusters(scaled_faces, 1.0, SETTINGS) == find_emotion_clusters(
        make_faces(*positions), 1.0, SETTINGS
    )


def test_clusters_exclude_face_of_very_different_size():
    faces = make_faces((0, 0), (1.5, 0), (3, 0))
    assert find_emotion_clusters(faces, 1.0, SETTINGS) == ((0, 1, 2),)
    assert find_emotion_clusters([*faces[:2], replace(faces[2], box=(2, -1, 3, 3))], 1.0, SETTINGS) == ()


def test_min_cluster_size_grows_with_crowd_size():
    negative_faces, neutral_face = make_faces((0, 0), (1, 0), (2, 0)), make_faces((9, 9), affect=0.0)
    crowds = [negative_faces + neutral_face * neutral_count for neutral_count in (9, 27)]
    assert [len(find_emotion_clusters(crowd, 1.0, CameraSettings())) for crowd in crowds] == [1, 0]


def test_visual_score_is_maximum_of_occupancy_and_negative_fraction():
    faces = make_faces((0, 0)) + make_faces((1, 0), (2, 0), (3, 0), affect=0.1)
    assert [compute_visual_score(faces, max_faces) for max_faces in (None, 100, 8, 2)] == [0.25, 0.25, 0.5, 1.0]
    assert compute_visual_score([], None) == 0
