"""The facial expression classifier. See models/expressions.md for its accuracy."""

import json
import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from edgeguard.audio_types import Float32Array
from edgeguard.errors import ModelError
from edgeguard.inference.onnx import load_onnx_session
from edgeguard.labels import MODEL_DIRECTORY

EXPRESSIONS = ("angry", "disgust", "fear", "happy", "neutral", "sad", "surprise")
NEGATIVE_EXPRESSIONS = ("angry", "fear", "sad")
CROP_SIZE = 48
MODEL_FILE_NAME = "expressions.onnx"
CALIBRATION_FILE_NAME = "expressions.json"

# The median YuNet box in FER-2013's images: the square root of its area, and its offset below the image's center.
_BOX_SIZE_PIXELS = 42.4
_BOX_OFFSET_PIXELS = 1.0
_BATCH_SIZE = 4


def crop_face(image: NDArray[np.uint8], box: ArrayLike, landmarks: ArrayLike) -> NDArray[np.uint8]:
    """Return a grayscale, upright crop of the BGR `image`, aligned like the model's training images.

    `box` is x, y, width and height. `landmarks` are YuNet's five points.
    """
    x, y, width, height = np.asarray(box, float).tolist()
    left_eye, right_eye, _, left_lip, right_lip = np.asarray(landmarks, float).reshape(5, 2)
    x_axis, y_axis = right_eye + right_lip - left_eye - left_lip, left_lip + right_lip - left_eye - right_eye
    roll_radians = math.atan2(x_axis[1] - y_axis[0], x_axis[0] + y_axis[1])
    source_size = CROP_SIZE * math.sqrt(width * height) / _BOX_SIZE_PIXELS
    # `warpAffine` does not antialias. A large face is warped at a larger size and then downscaled, which reduces noise.
    warp_size = CROP_SIZE * min(4, max(1, round(source_size / CROP_SIZE)))
    cos, sin = source_size / warp_size * math.cos(roll_radians), source_size / warp_size * math.sin(roll_radians)
    rotation = np.array([[cos, -sin], [sin, cos]])
    center = np.array([warp_size / 2, warp_size / 2 + _BOX_OFFSET_PIXELS * warp_size / CROP_SIZE]) - 0.5
    transform = np.column_stack([rotation, np.array([x + width / 2, y + height / 2]) - 0.5 - rotation @ center])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(image, transform, (warp_size, warp_size), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return resize_crop(np.asarray(cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY), np.uint8))


def resize_crop(crop: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Resize the aligned grayscale `crop` to the model's input size."""
    interpolation = cv2.INTER_AREA if min(crop.shape) > CROP_SIZE else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(crop, (CROP_SIZE, CROP_SIZE), interpolation=interpolation), np.uint8)


class ExpressionClassifier:
    def __init__(self, model_directory: Path = MODEL_DIRECTORY) -> None:
        self._session = load_onnx_session(model_directory / MODEL_FILE_NAME)

    def predict_probabilities(self, crops: Sequence[NDArray[np.uint8]] | NDArray[np.uint8]) -> Float32Array:
        """Return one row of probabilities per crop, in the order of EXPRESSIONS."""
        logits = np.empty((len(crops), len(EXPRESSIONS)), np.float32)
        # Small batches, because ONNX Runtime never frees the memory of its largest batch.
        for start in range(0, len(crops), _BATCH_SIZE):
            batch = np.array(crops[start : start + _BATCH_SIZE], np.float32)[:, None]
            logits[start : start + len(batch)] = self._session.run(None, {"faces": batch})[0]
        exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(exponentials / exponentials.sum(axis=1, keepdims=True), np.float32)


def compute_negative_probability(probabilities: Float32Array) -> Float32Array:
    """Return the uncalibrated sum of the `probabilities` of NEGATIVE_EXPRESSIONS."""
    return np.asarray(
        probabilities[..., [EXPRESSIONS.index(name) for name in NEGATIVE_EXPRESSIONS]].sum(axis=-1).clip(0, 1)
    )


def compute_negative_affect(probabilities: Float32Array, model_directory: Path = MODEL_DIRECTORY) -> Float32Array:
    """Return each face's negative probability, calibrated so that 0.5 is the threshold for a negative face."""
    probability, threshold = compute_negative_probability(probabilities), _read_negative_threshold(model_directory)
    odds_for, odds_against = probability * (1 - threshold), (1 - probability) * threshold
    return np.asarray(odds_for / (odds_for + odds_against), np.float32)


@cache
def _read_negative_threshold(model_directory: Path) -> float:
    path = model_directory / CALIBRATION_FILE_NAME
    try:
        return float(json.loads(path.read_bytes())["negative_share"])
    except (OSError, ValueError, KeyError) as error:
        raise ModelError(f"cannot read the calibration file {path}: {error}. Reinstall edgeguard.") from error
