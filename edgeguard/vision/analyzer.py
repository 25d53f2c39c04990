"""Analyzes one camera's frames: face detection, tracking, expressions and clusters. Needs the extra `camera`."""

import math
from pathlib import Path

import cv2
import numpy as np
from msgspec.structs import replace

from edgeguard.config.camera import CameraSettings
from edgeguard.detection.crowd import find_emotion_clusters
from edgeguard.video_types import BgrImage, Face, Frame, FrameAnalysis
from edgeguard.vision.expression_state import ExpressionState, compute_classifiable_mask
from edgeguard.vision.expressions import EXPRESSIONS, ExpressionClassifier, compute_negative_affect, crop_face
from edgeguard.vision.face_detector import Detections, FaceDetector
from edgeguard.vision.frame_statistics import FrameStatistics
from edgeguard.vision.tracker import CONTINUATION_SCORE_FRACTION, Track, Tracker

MAX_DETECTION_INTERVAL_SECONDS = 3.0
"""The face detector runs at least this often, even without motion."""
MAX_CLASSIFICATIONS_PER_SECOND = 60
"""Above this rate, the faces are classified in round-robin order."""
MAX_STILL_IMAGE_SIDE = 4096

_MAX_UPSCALE = 2.0
_EXPRESSION_IMAGE_SCALE = 2
"""Expressions are classified in an image of up to this many times `settings.size`."""
_EXPRESSION_TIMEOUT_SECONDS = 2.0


class VisionModels:
    """Thread-safe, so one instance serves all cameras."""

    def __init__(self, yunet_path: Path) -> None:
        cv2.setNumThreads(0)
        self.face_detector = FaceDetector(yunet_path)
        self.expression_classifier = ExpressionClassifier()


class FrameAnalyzer:
    def __init__(self, models: VisionModels, settings: CameraSettings) -> None:
        self._models, self._settings = models, settings
        self._tracker = Tracker(settings.face_confidence, settings.track_timeout_seconds)
        self._expression_states: dict[Track, ExpressionState] = {}
        self.due_at = -math.inf
        """The caller skips frames with an earlier timestamp."""
        self._previous_statistics: FrameStatistics | None = None
        # The results of the last face detection, which are reused while there is no motion.
        self._detected_at = -math.inf
        self._detection_statistics: FrameStatistics | None = None
        self._detections = Detections(*(np.empty(shape, np.float32) for shape in ((0, 4), (0, 5, 2), (0,))))
        self._image_quality = (1.0, False)

    def analyze_frame(self, frame: Frame) -> FrameAnalysis:
        """Analyze the next `frame` of a video, and advance `due_at`."""
        settings, now_seconds = self._settings, frame.seconds
        period_seconds = 1 / settings.detection_fps
        # Keeps the average rate if frames are slightly late, and resynchronizes after a gap.
        self.due_at = max(self.due_at + period_seconds, now_seconds + period_seconds / 2)
        image = frame.get_image(settings.size)
        statistics, previous_statistics = FrameStatistics.from_image(image), self._previous_statistics
        self._previous_statistics = statistics
        self._refresh_detections(image, statistics, now_seconds)
        visible_tracks = self._tracker.update_tracks(self._detections.boxes, self._detections.scores, now_seconds)
        states = self._expression_states
        self._expression_states = {track: states[track] for track in self._tracker.tracks if track in states}
        classified_tracks: set[Track] = set()
        if settings.expressions and visible_tracks:
            classified_tracks = self._classify_due_faces(frame, image, visible_tracks)
        faces = [self._build_face(track, image, track in classified_tracks) for track in visible_tracks.values()]
        is_duplicate = previous_statistics is not None and statistics.is_duplicate_of(previous_statistics)
        quality, is_dark = self._image_quality
        return self._add_faces(
            FrameAnalysis(now_seconds, quality=quality, is_dark=is_dark, is_duplicate=is_duplicate), faces, frame
        )

    def analyze_still_image(self, frame: Frame) -> FrameAnalysis:
        """Analyze a single image, with multiscale detection and no smoothing of expressions."""
        image = frame.get_image(MAX_STILL_IMAGE_SIDE)
        detections = self._models.face_detector.detect_faces_multiscale(image)
        tracks = [Track(track_id, box, 0.0) for track_id, box in enumerate(detections.boxes, start=1)]
        if self._settings.expressions:
            indices = np.flatnonzero(self._find_classifiable(detections, _get_image_size(image))).tolist()
            self._classify_faces(image, detections[indices], [tracks[index] for index in indices], math.inf, math.inf)
        faces = [self._build_face(track, image, track in self._expression_states) for track in tracks]
        quality, is_dark = self._measure_quality(FrameStatistics.from_image(image), detections)
        return self._add_faces(FrameAnalysis(0.0, quality=quality, is_dark=is_dark, is_still_image=True), faces, frame)

    def _refresh_detections(self, image: BgrImage, statistics: FrameStatistics, now_seconds: float) -> None:
        """Run the face detector on `image` if there is motion, or after MAX_DETECTION_INTERVAL_SECONDS."""
        is_overdue = now_seconds - self._detected_at >= MAX_DETECTION_INTERVAL_SECONDS
        if is_overdue or not self._detection_statistics or statistics.has_motion_since(self._detection_statistics):
            self._detection_statistics, self._detected_at = statistics, now_seconds
            scale = min(_MAX_UPSCALE, self._settings.size / max(image.shape))
            min_score = CONTINUATION_SCORE_FRACTION * self._settings.face_confidence
            self._detections = self._models.face_detector.detect_faces(image, min_score, scale)
            self._image_quality = self._measure_quality(statistics, self._detections)

    def _measure_quality(self, statistics: FrameStatistics, detections: Detections) -> tuple[float, bool]:
        """Return the image's quality, and whether it is dark."""
        brightness, dark_level = statistics.compute_brightness(detections.boxes), self._settings.dark_level
        return statistics.compute_quality(brightness, dark_level), brightness < dark_level

    def _add_faces(self, analysis: FrameAnalysis, faces: list[Face], frame: Frame) -> FrameAnalysis:
        faces.sort(key=lambda face: face.track_id)
        clusters = find_emotion_clusters(faces, frame.width / frame.height, self._settings)
        return replace(analysis, faces=tuple(faces), size=(frame.width, frame.height), clusters=clusters)

    def _find_classifiable(self, detections: Detections, image_size: tuple[int, int]) -> list[bool]:
        min_height = self._settings.min_face_height
        return compute_classifiable_mask(
            detections.boxes, detections.landmarks, detections.scores, image_size, min_height
        )

    def _classify_due_faces(self, frame: Frame, image: BgrImage, visible_tracks: dict[int, Track]) -> set[Track]:
        """Classify the least recently classified faces. Return the tracks that have a current expression."""
        settings, now_seconds, states = self._settings, frame.seconds, self._expression_states
        max_side = _EXPRESSION_IMAGE_SCALE * settings.size
        scale = min(max_side, max(frame.width, frame.height)) / max(image.shape)
        detections = Detections(
            self._detections.boxes * scale, self._detections.landmarks * scale, self._detections.scores
        )
        width, height = (round(side * scale) for side in _get_image_size(image))
        is_classifiable = self._find_classifiable(detections, (width, height))
        updated_at = {
            index: states[track].updated_at if track in states else -math.inf
            for index, track in visible_tracks.items()
            if is_classifiable[index]
        }
        period_seconds = 1 / min(settings.expressions_per_second, settings.detection_fps)
        min_age_seconds = period_seconds - 0.5 / settings.detection_fps
        oldest_first = sorted(updated_at, key=updated_at.__getitem__)
        due_indices = [index for index in oldest_first if now_seconds - updated_at[index] > min_age_seconds]
        if due_indices := due_indices[: math.ceil(MAX_CLASSIFICATIONS_PER_SECOND / settings.detection_fps)]:
            scaled_image = image if scale == 1 else frame.get_image(max_side)
            due_tracks = [visible_tracks[index] for index in due_indices]
            self._classify_faces(scaled_image, detections[due_indices], due_tracks, now_seconds, period_seconds)
        # A face that is briefly unclassifiable keeps its expression for two periods.
        return {
            track
            for index, track in visible_tracks.items()
            if track in states
            and (is_classifiable[index] or now_seconds - states[track].updated_at <= 2 * period_seconds)
        }

    def _classify_faces(
        self, image: BgrImage, detections: Detections, tracks: list[Track], now_seconds: float, period_seconds: float
    ) -> None:
        """Update the expression state of each of `tracks` from the corresponding one of `detections`."""
        crops = [crop_face(image, *face) for face in zip(detections.boxes, detections.landmarks, strict=True)]
        predictions = self._models.expression_classifier.predict_probabilities(crops)
        for track, probabilities, affect in zip(
            tracks, predictions, compute_negative_affect(predictions).tolist(), strict=True
        ):
            state = self._expression_states.get(track)
            if state is None or now_seconds - state.updated_at > period_seconds + _EXPRESSION_TIMEOUT_SECONDS:
                state, elapsed_seconds = ExpressionState(probabilities, now_seconds), period_seconds
            else:
                elapsed_seconds = min(now_seconds - state.updated_at, 2 * period_seconds)
            state.update_averages(probabilities, affect, elapsed_seconds, self._settings.affect_seconds)
            state.updated_at, self._expression_states[track] = now_seconds, state

    def _build_face(self, track: Track, image: BgrImage, has_expression: bool) -> Face:
        image_size = _get_image_size(image)
        x, y, width, height = (track.box / (*image_size, *image_size)).tolist()
        velocity_x, velocity_y = (track.velocity / image_size).tolist()
        face = Face(track.id, (x, y, width, height), (velocity_x, velocity_y))
        if not has_expression:
            return face
        state = self._expression_states[track]
        return replace(face, expression=EXPRESSIONS[state.probabilities.argmax()], affect=state.affect)


def _get_image_size(image: BgrImage) -> tuple[int, int]:
    return image.shape[1], image.shape[0]
