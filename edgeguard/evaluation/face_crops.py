"""Evaluates the expression model on images that each contain one face. Needs the extra `camera`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edgeguard.errors import SourceError
from edgeguard.evaluation.dataset import Dataset, Example
from edgeguard.evaluation.formatting import MAX_LISTED_NAMES, format_names
from edgeguard.evaluation.label_matcher import LabelMatcher
from edgeguard.evaluation.metrics import DatasetKind, FileResult
from edgeguard.evaluation.task import (
    ProgressCallback,
    assign_labels,
    describe_skipped_files,
)
from edgeguard.sources.display import sanitize_file_name
from edgeguard.vision.expressions import EXPRESSIONS, ExpressionClassifier, resize_crop

MAX_FILE_MEGABYTES = 50

_MAX_ASPECT_RATIO = 1.4
# A progress update opens the current file, which costs more than classifying a face.
_FILES_PER_PROGRESS_UPDATE = 64

_EXPRESSIONS_BY_SYNONYM = {
    "anger": "angry",
    "disgusted": "disgust",
    "fearful": "fear",
    "happiness": "happy",
    "sadness": "sad",
    "surprised": "surprise",
}


class FaceTask:
    """An `EvaluationTask`. An image in a directory that names no expression is skipped."""

    kind: DatasetKind = "faces"

    def __init__(self, dataset: Dataset) -> None:
        self._model = ExpressionClassifier()
        self.known_labels: Sequence[str] = EXPRESSIONS
        self.thresholds: Mapping[str, float | None] = dict.fromkeys(EXPRESSIONS)
        matcher = LabelMatcher(EXPRESSIONS, _EXPRESSIONS_BY_SYNONYM)
        self._labels, unlabeled, notes = assign_labels(dataset, dataset.image_examples, matcher)
        self.examples: Sequence[Example] = list(self._labels)
        other_files = [*dataset.audio_examples, *dataset.text_files]
        self._notes = [*describe_skipped_files(dataset, "image", other_files), *notes]
        for directories in list(dict.fromkeys(example.directories for example in unlabeled))[:MAX_LISTED_NAMES]:
            hint = f" Did you mean {match.label}?" if (match := matcher.find_near_miss(directories)) else ""
            self._notes.append(
                f"Skipped {sanitize_file_name('/'.join(directories))}, which is not an expression.{hint}"
            )
        self._non_square_names: list[str] = []
        self._evaluated_count = 0

    @property
    def notes(self) -> Sequence[str]:
        if not self._non_square_names:
            return self._notes
        names = format_names(self._non_square_names)
        return [*self._notes, f"Each whole image is classified as one face, but these are far from square: {names}."]

    def evaluate_example(self, example: Example, report_progress: ProgressCallback) -> FileResult:
        image = _read_grayscale_image(example.path)
        if max(image.shape) > _MAX_ASPECT_RATIO * min(image.shape):
            self._non_square_names.append(example.name)
        if self._evaluated_count % _FILES_PER_PROGRESS_UPDATE == 0:
            report_progress(0)
        self._evaluated_count += 1
        probabilities = self._model.predict_probabilities([resize_crop(image)])[0].astype(float).round(3).tolist()
        scores = dict(zip(EXPRESSIONS, probabilities, strict=True))
        prediction = max(scores, key=scores.__getitem__)
        return FileResult(example.name, self._labels[example], prediction, {prediction: 1}, scores)


def _read_grayscale_image(path: Path) -> NDArray[np.uint8]:
    try:
        if path.stat().st_size > MAX_FILE_MEGABYTES << 20:
            raise SourceError(f"it is larger than {MAX_FILE_MEGABYTES} MB")
        # cv2.imread cannot open a path that is not UTF-8.
        image = cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), cv2.IMREAD_GRAYSCALE)
    except OSError as error:
        raise SourceError(str(error.strerror).lower()) from None
    except cv2.error:
        image = None
    if image is None:
        raise SourceError("it is empty, truncated, or not an image in a known format")
    return np.asarray(image, np.uint8)
