"""Calibrate the threshold of negative affect, and print the metrics of the model card."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeguard.vision import expressions
from edgeguard.vision.expressions import (
    EXPRESSIONS,
    NEGATIVE_EXPRESSIONS,
    ExpressionClassifier,
    compute_negative_affect,
    resize_crop,
)
from edgeguard.vision.face_detector import FaceDetector
from tools.datasets.fer2013 import Faces

_CALM_EXPRESSIONS = ("neutral", "happy")
_CALM_FALSE_POSITIVE_RATE = 0.09  # On the validation set. It leaves a margin for other faces and cameras.

_Crop: TypeAlias = NDArray[np.uint8]


def calibrate_model(validation: Faces, model_directory: Path) -> None:
    probabilities = expressions.compute_negative_probability(
        ExpressionClassifier(model_directory).predict_probabilities(validation.crops)
    )
    calm_probabilities = probabilities[_select_expressions(validation, _CALM_EXPRESSIONS)]
    threshold = round(float(np.quantile(calm_probabilities, 1 - _CALM_FALSE_POSITIVE_RATE)), 3)
    (model_directory / expressions.CALIBRATION_FILE_NAME).write_text(json.dumps({"negative_share": threshold}) + "\n")


def print_report(faces: Faces, model_directory: Path, yunet_path: Path | None) -> None:
    model, random = ExpressionClassifier(model_directory), np.random.default_rng(0)
    corruptions: dict[str, Callable[[_Crop], _Crop]] = {
        "Unmodified": lambda crop: crop,
        "32 pixels": lambda crop: _downscale_crop(crop, 32),
        "24 pixels": lambda crop: _downscale_crop(crop, 24),
        "16 pixels": lambda crop: _downscale_crop(crop, 16),
        "Blurred by 1.5 pixels": lambda crop: np.asarray(cv2.GaussianBlur(crop, (0, 0), 1.5), np.uint8),
        "20% brightness, noise of 2 levels": lambda crop: _add_noise(crop / 5, 2, random),
        "20% brightness, noise of 5 levels": lambda crop: _add_noise(crop / 5, 5, random),
        "Shifted by up to 5 pixels": lambda crop: _shift_crop(crop, random.integers(0, 11, 2)),
    }
    titles = (f"{names}, classified negative" for names in ("Neutral and happy", "Angry, fear and sad"))
    print(f"| Faces | Count | Accuracy | {' | '.join(titles)} |")
    print("|---|---|---|---|---|")
    for name, corrupt_crop in corruptions.items():
        corrupted_faces = Faces(np.stack([corrupt_crop(crop) for crop in faces.crops]), faces.labels)
        _print_row(name, corrupted_faces, model, model_directory)
    if yunet_path:
        detected_faces = _detect_and_crop(faces, FaceDetector(yunet_path))
        _print_row("Detected by YuNet, and cropped again", detected_faces, model, model_directory)
    start_seconds = time.process_time()
    predictions = model.predict_probabilities(faces.crops).argmax(axis=1)
    print(f"\n{1000 * (time.process_time() - start_seconds) / len(predictions):.2f} ms of CPU time per face")
    recalls = {name: np.mean(predictions[faces.labels == index] == index) for index, name in enumerate(EXPRESSIONS)}
    print("Recall:", ", ".join(f"{name} {recall:.0%}" for name, recall in recalls.items()))


def _print_row(name: str, faces: Faces, model: ExpressionClassifier, model_directory: Path) -> None:
    probabilities = model.predict_probabilities(faces.crops)
    is_negative = compute_negative_affect(probabilities, model_directory) >= 0.5
    columns = (
        probabilities.argmax(axis=1) == faces.labels,
        is_negative[_select_expressions(faces, _CALM_EXPRESSIONS)],
        is_negative[_select_expressions(faces, NEGATIVE_EXPRESSIONS)],
    )
    print(f"| {name} | {len(faces.labels):,} | " + " | ".join(f"{column.mean():.1%}" for column in columns) + " |")


def _select_expressions(faces: Faces, names: tuple[str, ...]) -> NDArray[np.bool_]:
    return np.isin(faces.labels, [EXPRESSIONS.index(name) for name in names])


def _downscale_crop(crop: _Crop, size: int) -> _Crop:
    return resize_crop(np.asarray(cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA), np.uint8))


def _add_noise(levels: NDArray[np.float64], standard_deviation: float, random: np.random.Generator) -> _Crop:
    return random.normal(levels, standard_deviation).round().clip(0, 255).astype(np.uint8)


def _shift_crop(crop: _Crop, offset: NDArray[np.int64]) -> _Crop:
    return np.pad(crop, 5, "edge")[offset[0] :, offset[1] :][: len(crop), : len(crop)]


def _detect_and_crop(faces: Faces, detector: FaceDetector) -> Faces:
    """Paste each face on a gray background at twice its size, and process that image like a camera frame."""
    crops, labels = [], []
    for crop, label in zip(faces.crops, faces.labels, strict=True):
        upscaled = cv2.resize(crop, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
        image = np.asarray(cv2.cvtColor(np.pad(upscaled, 32, constant_values=110), cv2.COLOR_GRAY2BGR), np.uint8)
        detections = detector.detect_faces(image, 0.6)
        if len(detections.boxes):
            crops.append(expressions.crop_face(image, detections.boxes[0], detections.landmarks[0]))
            labels.append(label)
    return Faces(np.stack(crops), np.array(labels))
