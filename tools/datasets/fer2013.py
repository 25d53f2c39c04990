"""Read FER-2013, packed as mosaics with a `labels.csv`, and split off a validation set."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeguard.vision.expressions import CROP_SIZE, EXPRESSIONS

_TILES_PER_ROW = 50
_VALIDATION_FRACTION = 0.06
_MIN_DUPLICATE_CORRELATION = 0.95


@dataclass(frozen=True)
class Faces:
    crops: NDArray[np.uint8]
    labels: NDArray[np.int64]

    def __getitem__(self, index: NDArray[Any]) -> "Faces":
        return Faces(self.crops[index], self.labels[index])


def load_faces(directory: Path, split: str) -> Faces:
    """Return the faces of `split`: `Training`, or `PublicTest` without its copies of training images."""
    with open(directory / "labels.csv", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == split and row["copy_of_training"] == "0"]
    mosaic_names = {row["mosaic"] for row in rows}
    mosaics = {name: np.asarray(cv2.imread(str(directory / name), cv2.IMREAD_GRAYSCALE)) for name in mosaic_names}
    crops = []
    for row in rows:
        y, x = (CROP_SIZE * index for index in divmod(int(row["tile"]), _TILES_PER_ROW))
        crops.append(mosaics[row["mosaic"]][y : y + CROP_SIZE, x : x + CROP_SIZE])
    return Faces(np.stack(crops), np.array([EXPRESSIONS.index(row["emotion"]) for row in rows]))


def split_validation_set(faces: Faces) -> tuple[Faces, Faces]:
    """Return (training, validation). No validation face has a duplicate in `faces`, mirrored or not."""
    face_count = len(faces.labels)
    indices = np.random.default_rng(0).choice(face_count, round(face_count * _VALIDATION_FRACTION), replace=False)
    is_validation = np.zeros(face_count, bool)
    is_validation[indices[_count_matches(faces.crops[indices], faces.crops) == 1]] = True  # Each matches itself.
    return faces[~is_validation], faces[is_validation]


def _count_matches(queries: NDArray[np.uint8], candidates: NDArray[np.uint8]) -> NDArray[np.int64]:
    candidate_vectors = _compute_thumbnails(candidates).T
    matches, mirrored_matches = (
        _compute_thumbnails(crops) @ candidate_vectors > _MIN_DUPLICATE_CORRELATION
        for crops in (queries, queries[:, :, ::-1])
    )
    return np.asarray((matches | mirrored_matches).sum(axis=1))


def _compute_thumbnails(crops: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return zero-mean unit vectors, so that the dot product of two is their correlation."""
    vectors = (
        crops.reshape(-1, CROP_SIZE // 3, 3, CROP_SIZE // 3, 3)
        .mean(axis=(2, 4), dtype=np.float32)
        .reshape(len(crops), -1)
    )
    vectors -= vectors.mean(axis=1, keepdims=True)
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6))
