"""Recall and precision of face detection on still images."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np

from edgeguard.config.camera import CameraSettings
from edgeguard.video_types import BgrImage
from edgeguard.vision.analyzer import VisionModels
from edgeguard.vision.face_detector import Detections, compute_iou

MIN_FACE_HEIGHT = 20
MIN_IOU = 0.5


def generate_rows(models: VisionModels, photo_directory: Path) -> Iterator[str]:
    yield f"| Input | Recall, faces of {MIN_FACE_HEIGHT} px and more | Precision |\n|---|---|---|"
    detectors = {
        "A still image: three views": models.face_detector.detect_faces_multiscale,
        "A video's frame: one view": lambda image: models.face_detector.detect_faces(
            image, CameraSettings().face_confidence
        ),
    }
    for name, detect_faces in detectors.items():
        true_positives, false_positives, face_count = _count_detections(detect_faces, photo_directory)
        recall, precision = true_positives / face_count, true_positives / (true_positives + false_positives)
        yield f"| {name} | {recall:.3f} ({true_positives} of {face_count}) | {precision:.3f} |"


def _count_detections(detect_faces: Callable[[BgrImage], Detections], photo_directory: Path) -> tuple[int, int, int]:
    """Count true positives, false positives and labeled faces. Small or invalid faces and small boxes are ignored."""
    labeled, invalid = (json.loads((photo_directory / name).read_text()) for name in ("boxes.json", "ignore.json"))
    true_positives = false_positives = face_count = 0
    for name, boxes in labeled.items():
        target_boxes = np.array(boxes + invalid.get(name, []), np.float32).reshape(-1, 4)
        is_counted = (target_boxes[:, 3] >= MIN_FACE_HEIGHT) & (np.arange(len(target_boxes)) < len(boxes))
        detections, matched_indices = detect_faces(cv2.imread(str(photo_directory / name))), set()
        for box, overlap in zip(detections.boxes, compute_iou(detections.boxes, target_boxes), strict=True):
            if overlap.max() >= MIN_IOU and (nearest := overlap.argmax()) not in matched_indices:
                matched_indices.add(nearest)
                true_positives += is_counted[nearest]
            else:
                false_positives += box[3] >= MIN_FACE_HEIGHT
        face_count += is_counted.sum()
    return true_positives, false_positives, face_count
