"""Detects faces with YuNet, in an image of any size."""

import re
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.config.camera import MAX_FACES
from edgeguard.inference.onnx import load_onnx_session
from edgeguard.video_types import BgrImage

_STRIDES = (8, 16, 32)
_NMS_IOU_THRESHOLD = 0.3
_MAX_NMS_CANDIDATES = 5000

_MULTISCALE_VIEWS = ((1, False), (2, True), (3, False))
"""The scale of each view of a still image, and whether it is mirrored."""
_MAX_MULTISCALE_PIXELS = 400_000
"""A larger image is first downscaled to this, so that no view needs more than a few hundred MB."""
_MIN_VOTE_SCORE = 0.2
_MIN_MEAN_VOTE_SCORE = 0.48
_MIN_SINGLE_VIEW_SCORE = 0.85

# The protobuf encoding of an ONNX `Dimension`, up to its value of 20, 40, 80, 160, 320, 400, 640, 1600 or 6400.
_FIXED_DIMENSION_PATTERN = re.compile(
    rb"(\n[\x02\x03])\x08(?=[\x14\x28\x50]|\xa0\x01|\xc0\x02|\x90\x03|\x80\x05|\xc0\x0c|\x80\x32)"
)


@dataclass(frozen=True)
class Detections:
    boxes: Float32Array
    """(faces, 4): x, y, width and height."""
    landmarks: Float32Array
    """(faces, 5, 2): the eyes, the nose and the corners of the mouth. Each pair is ordered by the image's x."""
    scores: Float32Array

    def __getitem__(self, index: Any) -> "Detections":
        return Detections(self.boxes[index], self.landmarks[index], self.scores[index])


class FaceDetector:
    def __init__(self, model_path: Path) -> None:
        self._session = load_onnx_session(model_path, make_dimensions_dynamic)

    def detect_faces(self, image: BgrImage, min_score: float, scale: float = 1.0) -> Detections:
        """Run the model on `image` resized by `scale`. Return coordinates in `image`, by descending score."""
        image_size = np.array(image.shape[1::-1])
        width, height = np.maximum(1, np.rint(image_size * scale)).astype(int).tolist()
        if scale != 1:
            interpolation = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
            image = np.asarray(cv2.resize(image, (width, height), interpolation=interpolation), np.uint8)
        padded_input = np.zeros((1, 3, height + -height % _STRIDES[-1], width + -width % _STRIDES[-1]), np.float32)
        padded_input[0, :, :height, :width] = image.transpose(2, 0, 1)
        outputs = self._session.run(None, {"input": padded_input})
        levels = [
            _decode_outputs(outputs[level_index::3], stride, padded_input.shape[3] // stride, min_score)
            for level_index, stride in enumerate(_STRIDES)
        ]
        boxes, landmarks, scores = map(np.concatenate, zip(*levels, strict=True))
        indices = _suppress_non_maxima(boxes, scores)
        inverse_scale = (image_size / (width, height)).astype(np.float32)
        return Detections(
            boxes[indices] * np.tile(inverse_scale, 2), landmarks[indices] * inverse_scale, scores[indices]
        )

    def detect_faces_multiscale(self, image: BgrImage) -> Detections:
        """Return the faces that several scaled views of `image` agree on. Many times slower than `detect_faces`."""
        height, width = image.shape[:2]
        base_scale = min(1.0, (_MAX_MULTISCALE_PIXELS / (width * height)) ** 0.5)
        views = [
            self._detect_in_view(image, scale * base_scale, is_mirrored) for scale, is_mirrored in _MULTISCALE_VIEWS
        ]
        candidates = Detections(*map(np.concatenate, zip(*map(astuple, views), strict=True)))
        maxima = candidates[_suppress_non_maxima(candidates.boxes, candidates.scores)]
        votes = (compute_iou(maxima.boxes, candidates.boxes) > _NMS_IOU_THRESHOLD) * candidates.scores
        mean_votes = votes.sum(axis=1) / len(views)
        has_consensus = np.minimum(mean_votes, maxima.scores) >= _MIN_MEAN_VOTE_SCORE
        # A face that fills the image is too large for the upscaled views, so one high score is sufficient.
        is_accepted = has_consensus | (maxima.scores >= _MIN_SINGLE_VIEW_SCORE)
        mean_boxes = votes @ candidates.boxes / votes.sum(axis=1, keepdims=True)
        return Detections(mean_boxes, maxima.landmarks, maxima.scores)[is_accepted]

    def _detect_in_view(self, image: BgrImage, scale: float, is_mirrored: bool) -> Detections:
        if not is_mirrored:
            return self.detect_faces(image, _MIN_VOTE_SCORE, scale)
        detections, width = (
            self.detect_faces(np.ascontiguousarray(image[:, ::-1]), _MIN_VOTE_SCORE, scale),
            image.shape[1],
        )
        boxes, landmarks = detections.boxes.copy(), detections.landmarks[:, [1, 0, 2, 4, 3]]
        boxes[:, 0] = width - boxes[:, 0] - boxes[:, 2]
        landmarks[..., 0] = width - landmarks[..., 0]
        return Detections(boxes, landmarks, detections.scores)


def compute_iou(boxes_a: Float32Array, boxes_b: Float32Array) -> Float32Array:
    """Return the intersection over union of each of `boxes_a` (rows) with each of `boxes_b` (columns)."""
    boxes_a = boxes_a[:, None]
    bottom_right = np.minimum(boxes_a[..., :2] + boxes_a[..., 2:], boxes_b[:, :2] + boxes_b[:, 2:])
    intersections = (bottom_right - np.maximum(boxes_a[..., :2], boxes_b[:, :2])).clip(0).prod(axis=2)
    unions = boxes_a[..., 2:].prod(axis=2) + boxes_b[:, 2:].prod(axis=1) - intersections
    return np.asarray(intersections / unions, np.float32)


def make_dimensions_dynamic(serialized_model: bytes) -> bytes:
    """Remove the fixed heights and widths from `serialized_model`.

    The model is fully convolutional, but declares 640 by 640, and padding to that would nearly double the CPU time.
    Each such dimension is retagged as protobuf field 15, which ONNX does not define, so that it is left unspecified.
    """
    return _FIXED_DIMENSION_PATTERN.sub(rb"\1\170", serialized_model)


def _suppress_non_maxima(boxes: Float32Array, scores: Float32Array) -> list[int]:
    indices = cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), 0, _NMS_IOU_THRESHOLD, top_k=_MAX_NMS_CANDIDATES)
    return list(indices)[:MAX_FACES]


def _decode_outputs(
    outputs: list[Float32Array], stride: int, column_count: int, min_score: float
) -> tuple[Float32Array, Float32Array, Float32Array]:
    """Return boxes, landmarks and scores in pixels. `outputs` has one row per grid cell, in units of `stride`."""
    class_scores, objectness, boxes, landmarks = (output[0] for output in outputs)
    scores = np.sqrt(class_scores[:, 0] * objectness[:, 0])
    cell_indices = np.flatnonzero(scores >= min_score)
    anchors = np.stack([cell_indices % column_count, cell_indices // column_count], axis=1).astype(np.float32)
    centers, sizes = (anchors + boxes[cell_indices, :2]) * stride, np.exp(boxes[cell_indices, 2:]) * stride
    points = (anchors[:, None] + landmarks[cell_indices].reshape(-1, 5, 2)) * stride
    return np.hstack([centers - sizes / 2, sizes]), points, scores[cell_indices]
