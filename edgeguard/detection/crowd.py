"""Crowd-level features: clusters of negative faces, and the visual score."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edgeguard.config.camera import CameraSettings
from edgeguard.video_types import Face

_MAX_NEIGHBOR_SIZE_RATIO = 2.0
"""A face half the size of another is twice as far from the camera, regardless of their distance in the image."""


def find_emotion_clusters(
    faces: Sequence[Face], aspect_ratio: float, settings: CameraSettings
) -> tuple[tuple[int, ...], ...]:
    """Return the track IDs of each DBSCAN cluster of negative `faces`, with distances in face heights.

    `aspect_ratio` is the image's width divided by its height.
    """
    # The minimum grows with the crowd, as does the probability that a few misclassified faces are adjacent.
    classified_count = sum(face.expression is not None for face in faces)
    min_cluster_size = max(settings.cluster_faces, settings.min_cluster_fraction * classified_count)
    negative_faces = [face for face in faces if face.affect >= settings.cluster_affect]
    if len(negative_faces) < min_cluster_size:
        return ()
    boxes = np.array([face.box for face in negative_faces]) * (aspect_ratio, 1, aspect_ratio, 1)
    centers, heights = boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 3]
    distances = np.linalg.norm(centers[:, None] - centers, axis=2) / ((heights[:, None] + heights) / 2)
    has_similar_size = np.abs(np.log(heights[:, None] / heights)) <= np.log(_MAX_NEIGHBOR_SIZE_RATIO)
    clusters = run_dbscan(has_similar_size & (distances <= settings.cluster_radius), settings.cluster_faces)
    return tuple(
        tuple(sorted(negative_faces[index].track_id for index in cluster))
        for cluster in clusters
        if len(cluster) >= min_cluster_size
    )


def run_dbscan(adjacency: NDArray[np.bool_], min_samples: int) -> list[list[int]]:
    """Return the point indices of each cluster. In the square `adjacency` matrix, each point is its own neighbor."""
    is_core = adjacency.sum(axis=1) >= min_samples
    is_unassigned = np.ones(len(adjacency), bool)
    clusters = []
    while (seed_indices := np.flatnonzero(is_unassigned & is_core)).size:
        member_indices: list[int] = []
        frontier = adjacency[seed_indices[0]] & is_unassigned
        while frontier.any():
            member_indices += np.flatnonzero(frontier).tolist()
            is_unassigned &= ~frontier
            frontier = adjacency[frontier & is_core].any(axis=0) & is_unassigned
        clusters.append(member_indices)
    return clusters


def compute_visual_score(faces: Sequence[Face], max_faces: int | None) -> float:
    """Return the higher of the occupancy, which is capped at 1, and the fraction of `faces` that are negative."""
    occupancy = min(len(faces) / max_faces, 1.0) if max_faces else 0.0
    return max(occupancy, sum(face.is_negative for face in faces) / max(len(faces), 1))
