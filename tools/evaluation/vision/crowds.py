"""Measures how often crowds of FER-2013 faces form an emotion cluster, with and without a distressed group."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from edgeguard.config.camera import CameraSettings
from edgeguard.detection.crowd import find_emotion_clusters
from edgeguard.video_types import BgrImage, Face, Frame
from edgeguard.vision.analyzer import FrameAnalyzer, VisionModels
from edgeguard.vision.expressions import EXPRESSIONS
from tools.datasets.fer2013 import Faces
from tools.testing.video import COLUMN_COUNT, ROW_COUNT, render_crowd

CALM, DISTRESSED = ("neutral", "happy"), ("sad", "fear")
CELL_COUNT = COLUMN_COUNT * ROW_COUNT

_MIN_FACE_CONFIDENCE = 0.88
_IMAGE_COUNT = 20
_TRIAL_COUNT = 2000


def select_crops(faces: Faces, expressions: tuple[str, ...]) -> NDArray[np.uint8]:
    return faces.crops[np.isin(faces.labels, [EXPRESSIONS.index(name) for name in expressions])]


def select_clear_crops(models: VisionModels, crops: NDArray[np.uint8], count: int) -> list[NDArray[np.uint8]]:
    """Return the first `count` of `crops` that YuNet detects confidently. Many are in profile or tightly cropped."""
    clear_crops = (
        crop
        for crop in crops
        if len(models.face_detector.detect_faces(render_crowd([crop])[:128, :160], _MIN_FACE_CONFIDENCE).boxes)
    )
    return list(itertools.islice(clear_crops, count))


def render_full_crowd(models: VisionModels, faces: Faces) -> BgrImage:
    return render_crowd(select_clear_crops(models, select_crops(faces, ("happy",)), CELL_COUNT))


def analyze_crops(models: VisionModels, crops: NDArray[np.uint8]) -> list[Face]:
    """Return each face as the analyzer reports it after three frames. Undetected faces are omitted."""
    faces: list[Face] = []
    for start in range(0, min(len(crops), _IMAGE_COUNT * CELL_COUNT), CELL_COUNT):
        image, analyzer = (
            render_crowd(crops[start : start + CELL_COUNT]),
            FrameAnalyzer(models, CameraSettings(affect_seconds=0)),
        )
        for seconds in (0.0, 0.2, 0.4):
            analysis = analyzer.analyze_frame(Frame(seconds, *image.shape[1::-1], lambda _, image=image: image))
        faces += analysis.faces
    return faces


def measure_cluster_rate(
    calm: list[Face], distressed: list[Face], count: int, group_size: int, settings: CameraSettings
) -> float:
    """Sample crowds of `count` adjacent faces, `group_size` of them distressed. Return the fraction with a cluster."""
    rng, cluster_count = np.random.default_rng(0), 0
    group_cells = [row * COLUMN_COUNT + column for column in (1, 2, 3, 4) for row in (0, 1)][:group_size]
    for _ in range(_TRIAL_COUNT):
        pools: list[Any] = [distressed if cell in group_cells else calm for cell in range(count)]
        faces = [
            replace(
                pool[rng.integers(len(pool))], track_id=cell, box=(*np.multiply(divmod(cell, COLUMN_COUNT), 1.3), 1, 1)
            )
            for cell, pool in enumerate(pools)
        ]
        cluster_count += bool(find_emotion_clusters(faces, 1.0, settings))
    return cluster_count / _TRIAL_COUNT


def generate_rows(models: VisionModels, faces: Faces) -> Iterator[str]:
    calm, distressed = (analyze_crops(models, select_crops(faces, names)) for names in (CALM, DISTRESSED))
    yield "| Crowd | Calm | With a group of 4 | Of 6 | Of 8 |\n|---|---|---|---|---|"
    for count in (12, CELL_COUNT):
        rates = [
            measure_cluster_rate(calm, distressed, count, group_size, CameraSettings()) for group_size in (0, 4, 6, 8)
        ]
        yield f"| {count} faces | " + " | ".join(f"{rate:.1%}" for rate in rates) + " |"
